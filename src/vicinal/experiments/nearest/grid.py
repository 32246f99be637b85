"""Any estimator against the grid with coin-flip labels, where none can learn from few rows."""

import math
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.experiments import trials
from vicinal.experiments.trials import Measured, Steps
from vicinal.experiments.wording import COUNTED_DIGITS, at_least, table, text_lines
from vicinal.render.text import Line
from vicinal.theory.bounds.nearest import log10_grid_points
from vicinal.theory.distributions import Grid
from vicinal.theory.distributions.base import Labels, Seed, generator

_LEARNERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "1-nn": ("vicinal.estimators.classifier", "KNeighborsClassifier", {"n_neighbors": 1}),
    "k-nn": ("vicinal.estimators.tuned", "KNeighborsClassifierCV", {}),
    "logistic": ("sklearn.linear_model", "LogisticRegression", {}),
    "svm": ("sklearn.svm", "SVC", {}),
    "tree": ("sklearn.tree", "DecisionTreeClassifier", {}),
    "forest": ("sklearn.ensemble", "RandomForestClassifier", {"n_estimators": 20}),
}
_USUAL_MOST_ROWS = 2000
# Microseconds on one core for a fit, and then for each row and for each column of a row. The last
# two are multiplied by the depth of a tree, or by the number of rows where all pairs are compared.
_COSTS = {
    "1-nn": (2000, 0.3, 0.02),
    "k-nn": (3000, 0, 1.5e-5),
    "logistic": (4000, 0.3, 0.03),
    "svm": (2000, 0.03, 3e-4),
    "tree": (2000, 0.3, 0.07),
    "forest": (25_000, 2.5, 0.07),
}


@dataclass(frozen=True)
class HardGrid:
    """The result of `hard_grid`. Each array has one value for each of `rows`.

    Attributes
    ----------
    floor : ndarray
        The exact mean risk from the grid points that are not in the training set, whose labels any
        learner can only guess. See `theory.curse_risk_floor`.
    risk : Measured
        The floor, plus the measured risk from the points that are in the training set. This is an
        unbiased estimate of the risk averaged over labelings. It is never below the floor by
        construction, so it does not test the theorem.
    test_error : Measured
        The plain error rate on `test_rows` new rows. It estimates the same risk with more noise,
        but does not use the floor, so it is the independent test of the theorem.
    threshold : int or None
        Half of the grid's points, up to which the floor is at least 1/4. None above 4,000 digits.
    """

    estimator: str
    lipschitz: int
    dimension: int
    threshold: int | None
    repeats: int
    test_rows: int
    rows: Integers
    risk: Measured
    test_error: Measured
    floor: Floats


def hard_grid(
    estimator: Any = "1-nn",
    lipschitz: float = 2,
    dimension: int = 5,
    rows: Steps | None = None,
    *,
    repeats: int = 100,
    test_rows: int = 500,
    seed: Seed = 0,
) -> HardGrid:
    """Fit an estimator on `distributions.Grid`, with new labels in each repeat, and find its risk.

    The theorem bounds the mean over all labelings. So for each estimator and each number of rows
    up to the threshold, at least one labeling has a mean risk of 1/4 or more. It does not say
    that every labeling has, or that one serves for all estimators or sizes. A learner that fits its
    training set without error, as 1-NN does, is exactly at the floor.

    Parameters
    ----------
    estimator : classifier or str, default="1-nn"
        An object with `fit` and `predict`, of which each trial fits a copy; or "1-nn", "k-nn"
        (k by leave-one-out), "logistic", "svm", "tree" or "forest", for which work of more than
        about five minutes is refused. Training rows of one class get that class as the prediction.
    lipschitz, dimension
        As for `distributions.Grid`.
    rows : int or list of int, optional
        The numbers of training rows, or the largest of 10, 20, 50, ..., with the threshold among
        them. The default is 4 for each point of the grid, but at most 2,000.
    repeats, test_rows, seed
        As for `one_nn_convergence`.

    Examples
    --------
    >>> result = hard_grid("tree", lipschitz=2, dimension=5, rows=[121])
    >>> result.threshold, result.floor.round(2), result.risk.mean.round(1)
    (121, array([0.3]), array([0.3]))
    """
    grid, rng = Grid(lipschitz, dimension), generator(seed)
    c, d = grid.steps, grid.dimension
    log10_points = log10_grid_points(c, d)
    threshold = grid.points // 2 if log10_points < COUNTED_DIGITS else None
    if rows is None:
        rows = _USUAL_MOST_ROWS if threshold is None else min(4 * grid.points, _USUAL_MOST_ROWS)
    sizes = trials.checked_steps("rows", rows, 10)
    if np.isscalar(rows) and threshold is not None and threshold < int(sizes[-1]):
        sizes = np.union1d(sizes, [threshold])
    repeats, test_rows = trials.checked_repeats(repeats), whole("test_rows", test_rows)
    trials.check_work(repeats, ((n, d) for n in sizes), test_rows)
    name = estimator.strip().lower() if isinstance(estimator, str) else type(estimator).__name__
    if (kind := "svm" if name == "SVC" else name) in _COSTS:
        seconds = repeats * _seconds(kind, grid, sizes, test_rows)
        trials.check_time(f"These {repeats * len(sizes):,} fits of {kind}", seconds, "repeats")
    learner, (tested, on_seen) = _learner(estimator, name), np.empty((2, repeats, len(sizes)))
    with task(f"Fitting {name}", tested.size) as advance:
        for repeat in range(repeats):
            labeled = Grid(c, d, rng)
            (X, y), queries = labeled.sample(sizes[-1], rng), labeled.sample_rows(test_rows, rng)
            distinct = np.unique(X.view(f"V{X[0].nbytes}"), return_index=True)[1]
            for step, n in enumerate(sizes):
                # Drawn for every estimator, so that with one seed they all meet the same rows.
                fit_seed, seen = int(rng.integers(2**31)), distinct[distinct < n]
                some = generator(fit_seed).permutation(seen)[:test_rows]
                asked = np.vstack([queries, X[some]])
                answers = _fit_and_predict(learner, X[:n], y[:n], asked, fit_seed)
                tested[repeat, step] = labeled.risk(queries, answers[:test_rows])
                seen_mass = len(seen) * 10**-log10_points
                on_seen[repeat, step] = seen_mass * np.mean(answers[test_rows:] != y[some])
                advance(1)
    floor = np.array([theory.curse_risk_floor(c, d, n) for n in sizes])
    excess = Measured.over(on_seen)
    return HardGrid(
        estimator=name,
        lipschitz=c,
        dimension=d,
        threshold=threshold,
        repeats=repeats,
        test_rows=test_rows,
        rows=sizes,
        risk=Measured(floor + excess.mean, excess.standard_error),
        test_error=Measured.over(tested),
        floor=floor,
    )


def _seconds(name: str, grid: Grid, rows: Integers, test_rows: int) -> float:
    """Estimate the time of one repeat, which fits a named learner on each number of `rows`."""
    (a_fit, a_row, a_column), d, bits = _COSTS[name], grid.dimension, math.log2(grid.steps + 1)
    read = rows + 2 * test_rows
    if name in ("tree", "forest"):
        # Random labels make a tree deeper than a balanced one, and few values make a column cheap.
        depth = np.minimum(np.log2(rows), d * bits) ** 2 / 12
        fitting = depth * (a_row + a_column * d * min(1, bits / 10))
    else:
        fitting = (read if name in ("k-nn", "svm") else 1) * (a_row + a_column * d)
    drawing, voting = 1.5 + 0.03 * d, 15 if name == "k-nn" else 0
    return 1e-6 * float(np.sum(a_fit + read * drawing + rows * (voting + fitting)))


def _learner(estimator: Any, name: str) -> Any:
    if isinstance(estimator, str) and name in _LEARNERS:
        module, class_name, settings = _LEARNERS[name]
        return getattr(import_module(module), class_name)(**settings)
    if isinstance(estimator, type):
        raise InputError(f"Give an instance such as {estimator.__name__}(), not the class.")
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise InputError(
            f"The estimator must be one of {', '.join(_LEARNERS)}, or in Python an object with "
            f"fit and predict, not {estimator!r}."
        )
    return estimator


def _fit_and_predict(learner: Any, X: Floats, y: Labels, queries: Floats, seed: int) -> Any:
    from sklearn.base import clone

    if y.min() == y.max():  # Many estimators refuse rows of one class.
        return np.full(len(queries), y[0])
    copy = clone(learner, safe=False)
    for setting, value in getattr(copy, "get_params", dict)().items():
        if setting.rpartition("__")[2] == "random_state" and value is None:
            copy.set_params(**{setting: seed})
    try:
        # Copies, since an estimator may scale its input in place.
        copy.fit(X.copy(), y.copy())
        return np.asarray(copy.predict(queries))
    except ValueError as error:
        raise InputError(
            f"{type(learner).__name__} failed on {len(X):,} rows: {error} "
            "If it needs more, give rows as a list of larger numbers."
        ) from error


@text_lines.register
def _lines(record: HardGrid) -> list[Line]:
    risks = zip(trials.estimates(record.risk), record.risk.mean > record.floor, strict=True)
    columns = {
        "Floor": [at_least(each) for each in record.floor],
        "Test error": trials.estimates(record.test_error),
        "Risk": [text if is_above else "at the floor" for text, is_above in risks],
    }
    return [
        (
            "Source",
            f"The {points_text(record)} points of a grid in the unit cube, labeled by coin "
            f"flips. The Bayes error is 0, and the Lipschitz constant is {record.lipschitz:,}.",
        ),
        (
            "Textbook",
            "Averaged over all labelings, any learner is wrong on half of the unseen points, so "
            "its risk on m rows is at least the floor, (1 - 1/points)^m / 2. Up to m = "
            f"{_threshold_text(record)} that is 1/4 or more, so some labeling is at least that "
            "hard for it. Others may be easy.",
        ),
        (
            "Estimate",
            f"The test error and the risk of {record.estimator}, with a new labeling in each "
            f"trial: {trials.how_measured(record.repeats, record.test_rows)}",
        ),
        *table("Rows", record.rows, columns),
        (
            "Note",
            "The test error counts mistakes on new rows and does not use the floor, so it is the "
            "independent check of the theorem. It falls below the floor only by chance. The risk "
            "is the floor plus the measured error on the training points, weighted by their "
            "probability. It is less noisy, but by construction it cannot fall below the floor.",
        ),
    ]


def points_text(record: HardGrid) -> str:
    return f"{record.lipschitz + 1}^{record.dimension}"


def _threshold_text(record: HardGrid) -> str:
    is_short = record.threshold is not None and record.threshold < 10**15
    return f"{record.threshold:,}" if is_short else f"{points_text(record)} / 2"
