"""A linear model, a quadratic one and gradient boosting, set up as a careful user would."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.findings.baselines.inputs import MOST_LEVELS, Inputs
from vicinal.learning.training_set import balancing_weights, numbered_groups

Kind = Literal["linear", "quadratic", "boosting"]
Rule = Callable[[Inputs], NDArray[Any]]

MOST_CLASSES: dict[Kind, int] = {"linear": 1000, "quadratic": 1000, "boosting": 100}
TREE_COLUMNS, TREE_COMPONENTS = 300, 48
_PENALTIES = (100, 10, 1, 0.1, 0.01, 0.001)
_ROWS_FOR_A_PENALTY = 10_000
_FEWEST_TO_CHECK, _ENOUGH_TO_CHECK = 20, 1500
_MOST_TO_REFIT = 6_000_000  # Trees times rows.
_MOST_TREES = 1200
_MOST_SQUARED = 24
_CLASSES_WITH_MEANS = 4
_PRIOR_ROWS = 10


class LabeledInputs(NamedTuple):
    """Rows in random order, with class numbers or else values of about unit size as `targets`.

    If they are `ordered`, the groups are periods, numbered from the earliest.
    """

    inputs: Inputs
    targets: NDArray[Any]
    groups: Integers
    classify: bool
    balanced: bool
    ordered: bool
    seed: int

    def take(self, rows: NDArray[Any]) -> "LabeledInputs":
        return self._replace(
            inputs=self.inputs.take(rows), targets=self.targets[rows], groups=self.groups[rows]
        )

    @property
    def weights(self) -> Floats:
        if self.balanced:
            return balancing_weights(self.targets, 0)[self.targets]
        return np.ones(len(self.targets))

    @property
    def checked(self) -> NDArray[np.bool_]:
        """Up to a sixth of the groups, on which to choose a setting. None if they are too few."""
        groups = numbered_groups(self.groups)
        aside = (groups % 6 == 5) & (groups < max(6 * _ENOUGH_TO_CHECK, len(groups) // 5))
        if self.classify:
            aside &= np.isin(self.targets, self.targets[~aside])
        return aside & (_FEWEST_TO_CHECK <= aside.sum() <= len(aside) / 2)


@contextmanager
def one_quiet_thread() -> Iterator[None]:
    """OpenMP and BLAS threads spin on a busy machine, and their number changes a sum's bits."""
    import sklearn.ensemble  # noqa: F401 (only a loaded library can be limited)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def train(kind: Kind, labeled: LabeledInputs, *, quickly: bool = False) -> Rule:
    """With `quickly`, boosting takes longer steps, and leaves out the rows that stopped it."""
    inputs = labeled.inputs
    blocks = inputs.scores, inputs.flags, inputs.components
    if not np.ptp(labeled.targets) or not any(block.shape[1] for block in blocks):
        targets = labeled.targets
        usual = np.bincount(targets).argmax() if labeled.classify else targets.mean()
        return lambda rows: np.full(len(rows.scores), usual)
    if kind == "boosting":
        return _boosting(labeled, quickly)
    if kind == "linear":
        return _linear(labeled, _side_by_side)
    return _discriminant(labeled) if labeled.classify else _linear(labeled, _with_products)


def _side_by_side(rows: Inputs) -> Any:
    from scipy import sparse

    dense = rows.scores if rows.words.shape[1] else np.hstack([rows.scores, rows.components])
    if not rows.flags.shape[1] + rows.words.shape[1]:
        return dense.astype(np.float64)
    return sparse.hstack([sparse.csr_array(dense), rows.flags, rows.words], "csr", np.float64)


def _with_products(rows: Inputs) -> Any:
    leading = np.hstack([rows.scores, rows.components])[:, :_MOST_SQUARED].clip(-4, 4)
    first, second = np.triu_indices(leading.shape[1])
    products = leading[:, first] * leading[:, second] / 2
    return _side_by_side(rows._replace(scores=np.hstack([rows.scores, products])))


def _linear(labeled: LabeledInputs, matrix_of: Callable[[Inputs], Any]) -> Rule:
    """Logistic or ridge regression. The penalty falls until held-out rows stop gaining."""
    from sklearn.linear_model import LogisticRegression, Ridge

    X, y, weights, checked = (
        matrix_of(labeled.inputs),
        labeled.targets,
        labeled.weights,
        labeled.checked,
    )
    model = LogisticRegression(max_iter=200, warm_start=True) if labeled.classify else Ridge()

    def fit(penalty: float, rows: Any) -> None:
        model.set_params(**{"C": 1 / penalty} if labeled.classify else {"alpha": penalty})
        model.fit(X[rows], y[rows], sample_weight=weights[rows])

    best, least = 1.0, np.inf
    late = labeled.groups > np.quantile(labeled.groups, 2 / 3)
    # A line can run away where the columns drift, and only later rows show that.
    if labeled.ordered and late.sum() >= _FEWEST_TO_CHECK and np.ptp(y[late]):
        checked = late
    known = np.flatnonzero(~checked)[:_ROWS_FOR_A_PENALTY]
    if labeled.classify:
        checked &= np.isin(y, y[known])
    for penalty in _PENALTIES if checked.any() and np.ptp(y[known]) else ():
        fit(penalty, known)
        if labeled.classify:
            chances = model.predict_proba(X[checked])
            own = chances[np.arange(len(chances)), np.searchsorted(model.classes_, y[checked])]
            losses = 1 - 2 * own + np.square(chances).sum(axis=1)
        else:
            losses = np.square(model.predict(X[checked]) - y[checked])
        loss = np.average(losses, weights=weights[checked])
        if loss > least:
            break
        best, least = penalty, loss
    if labeled.classify:
        model.set_params(warm_start=len(np.unique(y[known])) == len(np.unique(y)))
    fit(best, slice(None))
    return lambda rows: model.predict(matrix_of(rows))


def _discriminant(labeled: LabeledInputs) -> Rule:
    """One Gaussian a class. Its spread is shrunk toward the pooled one, so a class may be tiny."""

    def points(rows: Inputs) -> Floats:
        both = np.hstack([rows.scores, rows.components], dtype=np.float64)
        return both[:, :TREE_COMPONENTS]

    X = points(labeled.inputs)
    classes, labels, counts = np.unique(labeled.targets, return_inverse=True, return_counts=True)
    centers = np.array([X[labels == each].mean(axis=0) for each in range(len(classes))])
    residuals, width = X - centers[labels], X.shape[1]
    pooled = residuals.T @ residuals / len(X) + 1e-3 * np.eye(width)
    whiteners, offsets = [], np.zeros(len(classes)) if labeled.balanced else np.log(counts)
    for each, count in enumerate(counts):
        own = residuals[labels == each]
        root = np.linalg.cholesky((own.T @ own + width * pooled) / (count + width))
        whiteners.append(np.linalg.inv(root).T)
        offsets[each] -= np.log(root.diagonal()).sum()

    def answer(rows: Inputs) -> Integers:
        new, pairs = points(rows), zip(centers, whiteners, strict=True)
        squares = [np.square((new - center) @ whitener).sum(axis=1) for center, whitener in pairs]
        return classes[np.argmax(offsets - np.transpose(squares) / 2, axis=1)]

    return answer


def _boosting(labeled: LabeledInputs, quickly: bool) -> Rule:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    X, matrix_of = _for_trees(labeled)
    y, checked = labeled.targets, labeled.checked
    n_classes = len(np.unique(y)) if labeled.classify else 0
    rounds = int(np.clip(_MOST_TREES // max(n_classes, 1), 25, 400)) // (2 if quickly else 1)
    model = (HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor)(
        learning_rate=float(np.clip(12 / rounds, 0.2 if quickly else 0.1, 0.4)),
        max_iter=rounds if checked.any() else min(rounds, 50),
        max_leaf_nodes=int(np.clip(len(y) // 50, 6, 31)),
        # The default of 20 rows a leaf could not split a tiny table.
        min_samples_leaf=int(np.clip(len(y) // 15, 2, 20)),
        # Without a penalty, a leaf of nearly certain rows takes a huge step.
        l2_regularization=1.0 if n_classes <= 2 or len(y) < 30 * n_classes else 0.05,
        # Many classes leave few rows to each, and a draw of the columns then averages better.
        max_features=0.25 if n_classes > 5 and X.shape[1] >= 12 else 1.0,
        categorical_features=np.arange(X.shape[1]) < labeled.inputs.levels.shape[1],
        n_iter_no_change=(10 if quickly else 20) // (2 if n_classes > 5 else 1),
        random_state=labeled.seed,
    )
    weights = labeled.weights

    def part(rows: Any) -> tuple[Any, Any, Any]:
        return X[rows], y[rows], weights[rows] if labeled.balanced else None

    if not (checked.any() and np.ptp(y[~checked])):
        model.set_params(early_stopping=False).fit(*part(slice(None)))
        return lambda rows: model.predict(matrix_of(rows))
    aside = dict(zip(("X_val", "y_val", "sample_weight_val"), part(checked), strict=True))
    model.set_params(early_stopping=True).fit(*part(~checked), **aside)
    trees = model.n_iter_ * model.n_trees_per_iteration_
    if not quickly and trees * len(y) <= _MOST_TO_REFIT:
        best = max(1, int(np.argmax(model.validation_score_)))
        model.set_params(early_stopping=False, max_iter=best).fit(*part(slice(None)))
    return lambda rows: model.predict(matrix_of(rows))


def _for_trees(labeled: LabeledInputs) -> tuple[Floats, Callable[[Inputs], Floats]]:
    """The rows' matrix, with its categories first, and a function that gives one for new rows.

    Trees take few levels, so a column with more also enters as each level's mean target.
    """
    inputs, y = labeled.inputs, labeled.targets
    numbers, words = (_most_telling(block, labeled) for block in (inputs.numbers, inputs.words))
    codes = y[:, None]
    if labeled.classify:
        codes = codes == np.argsort(-np.bincount(y), kind="stable")[:_CLASSES_WITH_MEANS]
    codes = (codes - codes.mean(axis=0)).T
    many = np.flatnonzero(inputs.levels.max(axis=0) >= MOST_LEVELS)

    def means(levels: Integers, known: Any) -> Floats:
        found = np.empty((len(many), len(codes), len(levels)))
        for at, (old, new) in enumerate(zip(inputs.levels.T[many], levels.T[many], strict=True)):
            size, old = max(old.max(), new.max(initial=0)) + 2, old[known] + 1
            counts = np.bincount(old, minlength=size) + _PRIOR_ROWS
            found[at] = [(np.bincount(old, each[known], size) / counts)[new + 1] for each in codes]
        return found.reshape(len(many) * len(codes), len(levels)).T

    def matrix_of(rows: Inputs) -> Floats:
        levels = np.where(rows.levels < 0, np.nan, np.minimum(rows.levels, MOST_LEVELS))
        wide = rows.components[:, :TREE_COMPONENTS], rows.words[:, words].toarray()
        return np.hstack([levels, rows.numbers[:, numbers], *wide, means(rows.levels, slice(None))])

    X, folds = matrix_of(inputs), numbered_groups(labeled.groups) % 5
    # A row's own target must not be in its level's mean.
    for fold in range(5 if len(many) else 0):
        own = folds == fold
        X[own, -len(many) * len(codes) :] = means(inputs.levels[own], ~own)
    # A column with no value at all cannot be cut into bins.
    X[:, np.isnan(X[~labeled.checked]).all(axis=0)] = 0
    return X, matrix_of


def _most_telling(block: Any, labeled: LabeledInputs) -> Integers:
    """All columns if they are few, or else those that alone say most about the target."""
    from sklearn.feature_selection import f_classif, f_regression

    if block.shape[1] <= TREE_COLUMNS:
        return np.arange(block.shape[1])
    most = TREE_COLUMNS
    if isinstance(block, np.ndarray):
        block = labeled.inputs.scores[:, : block.shape[1]]
    else:
        most //= 2
    strengths = (f_classif if labeled.classify else f_regression)(block, labeled.targets)[0]
    return np.sort(np.argsort(-np.nan_to_num(strengths), kind="stable")[:most])
