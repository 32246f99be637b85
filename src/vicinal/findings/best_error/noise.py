"""The Gamma test: how much targets would differ between rows that were no distance apart."""

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.findings.study import Study

_NEIGHBORS = 10
_KEPT_SHARE = 0.99


def noise_variance(study: Study, unit: float) -> tuple[float, float]:
    """Estimate the noise's variance in squares of `unit`, and give its standard error."""
    graph = study.graph
    # Test rows may be copies of their neighbors. Training rows were kept apart from theirs.
    own = ~graph.in_test
    distances, indices = graph.distances[own, :_NEIGHBORS], graph.indices[own, :_NEIGHBORS]
    # A few far rows would otherwise set the mean distances alone.
    near = distances[:, -1] <= np.quantile(distances[:, -1], _KEPT_SHARE, method="lower")
    targets, neighbors = graph.rows.targets[own] / unit, study.fitted.training.targets / unit
    return gamma_test(distances[near], (neighbors[indices] - targets[:, None])[near])


def gamma_test(distances: Floats, gaps: Floats) -> tuple[float, float]:
    """Regress half the mean squared gap to the j-th neighbor on its mean squared distance.

    Returns the intercept and a rough standard error (Stefánsson, Končar and Jones, 1997).
    """
    reach = np.square(distances / (distances.max() or 1.0)).mean(axis=0)
    centered = reach - reach.mean()
    weights = np.full(len(reach), 1 / len(reach))
    if np.ptp(reach) > 1e-9:
        weights -= reach.mean() * centered / np.square(centered).sum()
    intercepts = np.square(gaps) / 2 @ weights
    # Most pairs are counted from both ends.
    return float(intercepts.mean()), float(intercepts.std() * np.sqrt(2 / len(intercepts)))
