"""Two floors under the error of any model.

For classes, equal rows with different labels force mistakes. For values, the Gamma test estimates
how much targets would differ between rows that were no distance apart.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.findings.context import ReportContext
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.time import follows_predecessor

Void = Literal["no_conflicts", "copies", "dependent", "row_order"]

_NEIGHBORS = 10
_KEPT_SHARE = 0.99


@dataclass(frozen=True)
class ConflictFloor:
    """A guarantee that no model that reads these columns has an error below `bound`.

    Even the best answer to each distinct row makes `mistakes` on these `rows`. The bound holds by
    itself at the guarantee's confidence, if the rows are independent. `void` says why there is
    none.
    """

    rows: int
    mistakes: int
    bound: float | None
    void: Void | None


def conflict_floor(context: ReportContext) -> ConflictFloor:
    """Compare all rows of the training file. No model is chosen, so its test rows count too."""
    fitted = context.fitted
    parts = [fitted.training] + ([] if fitted.provenance.split == "file" else [fitted.test])
    prints = np.concatenate([fingerprints(part.features) for part in parts])
    labels = np.concatenate([part.targets for part in parts]).astype(np.int64)
    n_classes = len(fitted.schema.target.classes)
    pairs = np.unique(prints, return_inverse=True)[1] * n_classes + labels
    pairs, counts = np.unique(pairs, return_counts=True)
    cells, classes = np.divmod(pairs, n_classes)
    mistakes = round(_minority_weight(cells, counts))
    origin = fitted.provenance
    if not mistakes:
        return ConflictFloor(len(labels), 0, None, "no_conflicts")
    in_file_order = labels[np.argsort(np.concatenate([part.lines for part in parts]))]
    linked = origin.group or origin.links or (origin.coarse and origin.split == "group")
    if linked or context.is_ordered or context.seems_dependent:
        return ConflictFloor(len(labels), mistakes, None, "dependent")
    if fitted.schema.pictures or (counts.max() > 1 and not origin.coarse):
        return ConflictFloor(len(labels), mistakes, None, "copies")
    if follows_predecessor(in_file_order, "classification"):
        return ConflictFloor(len(labels), mistakes, None, "row_order")
    # A coarse table that was pasted in several times shows it by a factor common to all counts.
    counts //= np.gcd.reduce(counts)
    delta = 1 - fitted.evaluation.guarantee.confidence
    if fitted.balanced:
        bound = balanced_floor(cells, classes, counts, n_classes, delta)
    else:
        bound = plain_floor(cells, counts, delta)
    return ConflictFloor(len(labels), mistakes, bound, None)


def plain_floor(cells: Integers, counts: Integers, delta: float) -> float:
    """Bound the error, given the count of each class in each cell of equal rows. Cells ascend.

    The best rule errs at least as often as each cell's majority, and its mistakes are binomial.
    """
    return theory.clopper_pearson_lower(
        round(_minority_weight(cells, counts)), int(counts.sum()), delta
    )


def balanced_floor(
    cells: Integers, classes: Integers, counts: Integers, n_classes: int, delta: float
) -> float:
    """The same for the balanced error, by Hoeffding's inequality given each class's size."""
    sizes = np.bincount(classes, counts)
    present = sizes[sizes > 0].astype(int).tolist()
    least = _minority_weight(cells, counts / sizes[classes]) / len(present)
    margin = theory.balanced_error_upper(0.0, present, delta)
    return max(0.0, least - margin) * len(present) / n_classes


def _minority_weight(cells: Integers, weights: Integers | Floats) -> float:
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    return float(weights.sum() - np.maximum.reduceat(weights, starts).sum())


def noise_variance(context: ReportContext, unit: float) -> tuple[float, float]:
    """Estimate the noise's variance in squares of `unit`, and give its standard error."""
    graph = context.graph
    # Test rows may be duplicates of their neighbors. Training rows were kept apart from theirs.
    own = ~graph.in_test
    distances, indices = graph.distances[own, :_NEIGHBORS], graph.indices[own, :_NEIGHBORS]
    # A few far rows would otherwise set the mean distances alone.
    near = distances[:, -1] <= np.quantile(distances[:, -1], _KEPT_SHARE, method="lower")
    targets, neighbors = graph.rows.targets[own] / unit, context.fitted.training.targets / unit
    return gamma_test(distances[near], (neighbors[indices] - targets[:, None])[near])


def gamma_test(distances: Floats, gaps: Floats) -> tuple[float, float]:
    """Regress half the mean squared gap to the j-th neighbor on its mean squared distance.

    Returns the intercept and a rough standard error (Stefánsson, Končar and Jones, 1997).
    """
    squares = np.square(distances / (distances.max() or 1.0)).mean(axis=0)
    centered = squares - squares.mean()
    weights = np.full(len(squares), 1 / len(squares))
    if np.ptp(squares) > 1e-9:
        weights -= squares.mean() * centered / np.square(centered).sum()
    intercepts = np.square(gaps) / 2 @ weights
    # Most pairs are counted from both ends.
    return float(intercepts.mean()), float(intercepts.std() * np.sqrt(2 / len(intercepts)))
