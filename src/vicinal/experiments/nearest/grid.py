"""Any estimator against the grid with coin-flip labels, where none can learn from few rows."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.wording import counted
from vicinal.experiments.display import plot, text_lines
from vicinal.experiments.magnitudes import COUNTED_DIGITS, at_least
from vicinal.experiments.nearest import trials
from vicinal.experiments.nearest.trials import Measured, Steps
from vicinal.render.text import Line
from vicinal.theory.bounds.nearest_sizes import log10_grid_points
from vicinal.theory.distributions import Grid
from vicinal.theory.distributions.base import Labels, Seed, generator

if TYPE_CHECKING:
    from vicinal.render.charts import Chart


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
    rows: Integers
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
    sizes = trials.checked_steps("rows", rows, 10)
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
                answers = _fit_and_predict(learner, X[:n], y[:n], queries, rng)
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
        floor=np.array([theory.curse_risk_floor(c, d, n) for n in sizes]),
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


def _fit_and_predict(
    learner: Any, X: Floats, y: Labels, queries: Floats, rng: np.random.Generator
) -> Any:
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


@text_lines.register
def _lines(record: HardGrid) -> list[Line]:
    columns = {
        "Risk": trials.estimates(record.risk),
        "Floor": [at_least(each) for each in record.floor],
    }
    return [
        (
            "Source",
            f"The {_points_text(record)} points of a grid in the unit cube, labeled by coin "
            f"flips. The Bayes error is 0, and the Lipschitz constant is {record.lipschitz:,}.",
        ),
        (
            "Estimate",
            f"The risk of {record.estimator}: the mean of {record.repeats:,} labelings, each "
            f"tested on {counted(record.test_rows, 'row')}, with its standard error.",
        ),
        *trials.table("Rows", record.rows, columns),
        (
            "Textbook",
            "Averaged over all labelings, any learner's risk on m rows is at least the floor, "
            f"(1 - 1/points)^m / 2. Up to m = {_threshold_text(record)} that is 1/4 or more, so "
            "some labeling is at least that hard for it. Others may be easy, and an estimate can "
            "fall below the floor by chance.",
        ),
    ]


@plot.register(HardGrid)
def _plot(record: HardGrid) -> "Chart":
    from vicinal.experiments.nearest import plotting
    from vicinal.render.charts import MUTED, chart, label

    with chart(6.4, 4.4) as figure:
        axes, rows, name = figure.subplots(), record.rows, label(record.estimator)
        plotting.draw_measured(axes, rows, record.risk, label=f"Measured risk of {name}")
        floor = "Floor for any learner: half of the unseen share"
        axes.plot(rows, record.floor, color=plotting.BOUND, label=floor)
        plotting.draw_level(axes, 0.25, "A quarter")
        if record.threshold is not None and int(rows[0]) <= record.threshold <= int(rows[-1]):
            half = f"Half of the points: {counted(record.threshold, 'row')}"
            axes.axvline(record.threshold, color=MUTED, linestyle="--", linewidth=1.2, label=half)
        axes.set_title(
            f"A grid of {_points_text(record)} points with coin-flip labels and no noise"
        )
        axes.set(ylabel="Risk, averaged over labelings", ylim=(0, max(0.6, axes.get_ylim()[1])))
        plotting.log_steps(axes, "Training rows m")
        figure.legend(loc="outside lower center", ncols=2)
    return figure


def _points_text(record: HardGrid) -> str:
    return f"{record.lipschitz + 1}^{record.dimension}"


def _threshold_text(record: HardGrid) -> str:
    is_short = record.threshold is not None and record.threshold < 10**15
    return f"{record.threshold:,}" if is_short else f"{_points_text(record)} / 2"
