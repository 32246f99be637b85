"""Any estimator against the grid with coin-flip labels, where none can learn from few rows."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.experiments import trials
from vicinal.experiments.growth import COUNTED_DIGITS
from vicinal.experiments.trials import Counts, Measured, Steps
from vicinal.theory.distributions import Grid
from vicinal.theory.distributions.interface import Labels, Seed, generator
from vicinal.theory.nearest_sizes import curse_risk_floor, log10_grid_points

_LEARNERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "1-nn": ("vicinal.estimators.classifier", "KNeighborsClassifier", {"n_neighbors": 1}),
    "k-nn": ("vicinal.estimators.tuned", "KNeighborsClassifierCV", {}),
    "logistic": ("sklearn.linear_model", "LogisticRegression", {}),
    "svm": ("sklearn.svm", "SVC", {}),
    "tree": ("sklearn.tree", "DecisionTreeClassifier", {}),
    "forest": ("sklearn.ensemble", "RandomForestClassifier", {"n_estimators": 20}),
}
_USUAL_MOST_ROWS = 2000
_MOST_KERNEL_PAIRS = 2 * 10**10


@dataclass(frozen=True)
class HardGrid:
    """For each of `rows`: the estimator's estimated `risk`, and the textbook `floor` under it.

    Both are means over the labelings. The floor is at least 1/4 up to `threshold` rows, half of
    the grid's points. That is None where it has more than 4,000 digits.
    """

    estimator: str
    lipschitz: int
    dimension: int
    threshold: int | None
    repeats: int
    test_rows: int
    rows: Counts
    risk: Measured
    floor: Floats


def hard_grid(
    estimator: Any = "1-nn",
    lipschitz: float = 2,
    dimension: int = 5,
    rows: Steps | None = None,
    *,
    repeats: int = 20,
    test_rows: int = 500,
    seed: Seed = 0,
) -> HardGrid:
    """Fit an estimator on `distributions.Grid`, with new labels in each repeat, and test it.

    The theorem bounds the mean over all labelings. So for each estimator and each number of rows
    up to the threshold, at least one labeling has a mean risk of 1/4 or more. It does not say
    that every labeling has, or that one serves for all estimators or sizes.

    Parameters
    ----------
    estimator : classifier or str, default="1-nn"
        An object with `fit` and `predict`, of which each trial fits a copy; or "1-nn", "k-nn"
        (k by leave-one-out), "logistic", "svm", "tree" or "forest". Where the training rows
        have one class, that class is the answer, since many estimators refuse them.
    lipschitz, dimension
        As for `distributions.Grid`.
    rows : int or list of int, optional
        The numbers of training rows, or the largest of 10, 20, 50, ..., with the threshold among
        them. The default is 4 for each point of the grid, but at most 2,000.
    repeats, test_rows, seed
        As for `one_nn_convergence`.

    Returns
    -------
    HardGrid

    Examples
    --------
    >>> result = hard_grid("tree", lipschitz=2, dimension=5, rows=[121])
    >>> result.threshold, result.floor.round(2), result.risk.mean.round(1)
    (121, array([0.3]), array([0.3]))
    """
    grid, rng = Grid(lipschitz, dimension), generator(seed)
    c, d = grid.steps, grid.dimension
    threshold = grid.points // 2 if log10_grid_points(c, d) < COUNTED_DIGITS else None
    if rows is None:
        rows = _USUAL_MOST_ROWS if threshold is None else min(4 * grid.points, _USUAL_MOST_ROWS)
    sizes = trials.steps("rows", rows, 10)
    if np.isscalar(rows) and threshold is not None and threshold < int(sizes[-1]):
        sizes = np.union1d(sizes, [threshold])
    repeats, test_rows = trials.checked_repeats(repeats), whole("test_rows", test_rows)
    trials.check_work(repeats, ((n, d) for n in sizes), test_rows)
    learner, risks = _learner(estimator), np.empty((repeats, len(sizes)))
    name = type(learner).__name__
    if name == "SVC" and (pairs := repeats * sum(int(n) ** 2 for n in sizes)) > _MOST_KERNEL_PAIRS:
        raise InputError(
            f"An SVM compares all pairs of its rows, here {pairs:,} in all, and the limit is "
            f"{_MOST_KERNEL_PAIRS:,}. Ask for fewer rows or repeats."
        )
    with task(f"Fitting {name}", risks.size) as advance:
        for repeat in range(repeats):
            labeled = Grid(c, d, rng)
            (X, y), queries = labeled.sample(sizes[-1], rng), labeled.sample_rows(test_rows, rng)
            for step, n in enumerate(sizes):
                answers = _answers(learner, X[:n], y[:n], queries, rng)
                risks[repeat, step] = labeled.risk(queries, answers)
                advance(1)
    return HardGrid(
        estimator=estimator.strip().lower() if isinstance(estimator, str) else name,
        lipschitz=c,
        dimension=d,
        threshold=threshold,
        repeats=repeats,
        test_rows=test_rows,
        rows=sizes,
        risk=Measured.over(risks),
        floor=np.array([curse_risk_floor(c, d, n) for n in sizes]),
    )


def _learner(estimator: Any) -> Any:
    if isinstance(estimator, str) and estimator.strip().lower() in _LEARNERS:
        module, name, settings = _LEARNERS[estimator.strip().lower()]
        return getattr(import_module(module), name)(**settings)
    if isinstance(estimator, type):
        raise InputError(f"Give an instance such as {estimator.__name__}(), not the class.")
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise InputError(
            f"The estimator must be one of {', '.join(_LEARNERS)}, or in Python an object with "
            f"fit and predict, not {estimator!r}."
        )
    return estimator


def _answers(learner: Any, X: Floats, y: Labels, queries: Floats, rng: np.random.Generator) -> Any:
    from sklearn.base import clone

    # Drawn for every estimator, so that with one seed they all meet the same rows.
    seed = int(rng.integers(2**31))
    if y.min() == y.max():
        return np.full(len(queries), y[0])
    copy = clone(learner, safe=False)
    for setting, value in getattr(copy, "get_params", dict)().items():
        if setting.rpartition("__")[2] == "random_state" and value is None:
            copy.set_params(**{setting: seed})
    try:
        # Copies, since an estimator may scale its input in place.
        copy.fit(X.copy(), y.copy())
        return copy.predict(queries.copy())
    except ValueError as error:
        raise InputError(
            f"{type(learner).__name__} failed on {len(X):,} rows: {error} "
            "If it needs more, give rows as a list of larger numbers."
        ) from error
