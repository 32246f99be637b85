"""scikit-learn's linear, quadratic and boosted models, set up as a careful user would."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array
from scipy.stats import Covariance, multivariate_normal
from sklearn.base import is_classifier
from sklearn.covariance import empirical_covariance
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import LabelBinarizer, PolynomialFeatures, TargetEncoder
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from vicinal.base.arrays import Array, Floats, Integers, Mask, error_unit
from vicinal.base.threads import one_blas_thread, spans
from vicinal.data.dataset import Features
from vicinal.findings.baselines.encoding import MOST_LEVELS, Encoder, Inputs, fit_if_any
from vicinal.findings.context import ReportContext
from vicinal.findings.losses import guesses
from vicinal.learning.training_set import TrainingSet, numbered_groups

BaselineKind = Literal["linear", "quadratic", "boosting"]
Rule = Callable[[Inputs], Array]
"""A trained model's `predict`."""

MOST_CLASSES: dict[BaselineKind, int] = {"linear": 1000, "quadratic": 1000, "boosting": 100}
# Rows times columns times outputs that take some ten seconds. A row's fixed cost counts as columns.
_WORK: dict[BaselineKind, float] = {"linear": 6e7, "quadratic": 6e7, "boosting": 1.5e7}
_FIXED_COLUMNS, _TERMS_PER_TEXT = 15, 50
_MOST_CELLS, _FEWEST_ROWS = 20_000_000, 2000
_ROWS_PER_BLOCK = 10_000
_PERIODS = 18
_FEWEST_TO_VALIDATE, _ENOUGH_TO_VALIDATE = 20, 1500
_PENALTIES = (100, 10, 1, 0.1, 0.01, 0.001)
_ROWS_FOR_A_PENALTY = 10_000
_MOST_SQUARED = 24
_TREE_COLUMNS, _TREE_COMPONENTS = 300, 48
_MOST_TREES = 1200
_MOST_TO_REFIT = 6_000_000  # Trees times rows.
_CLASSES_WITH_MEANS, _PRIOR_ROWS = 4, 10


class BaselineTrainer:
    """Encodes up to `most` training `rows` once, and trains on as many of them as time allows."""

    def __init__(self, context: ReportContext, most: int) -> None:
        fitted, training = context.fitted, context.training_set
        width = 256 if context.distance.takes_wide_rows else training.n_columns
        width += 256 * bool(fitted.schema.texts)
        most = min(most, max(_FEWEST_ROWS, _MOST_CELLS // max(width, 1)))
        self.rows = training.first(np.arange(len(training)), most)
        self.training = training.take(self.rows)
        self._n_classes = len(np.unique(training.targets)) if training.n_classes else 0
        self._seed = int(context.rng().integers(2**31))
        features = fitted.training.features.take(self.rows)
        self._encoder = Encoder(fitted, features, self._seed)
        self._inputs = self._encoder.transform(features)

    def affordable_rows(self, kind: BaselineKind) -> int:
        """How many of the rows this kind of model can learn from in time. It may be none."""
        if self._n_classes > MOST_CLASSES[kind]:
            return 0
        inputs = self._inputs
        numbers, components = inputs.numbers.shape[1], inputs.components.shape[1]
        words = _TERMS_PER_TEXT * bool(inputs.words.shape[1])
        if kind == "boosting":
            numbers, components = min(numbers, _TREE_COLUMNS), min(components, _TREE_COMPONENTS)
        width = numbers + components + words + inputs.levels.shape[1] + _FIXED_COLUMNS
        outputs = self._n_classes if self._n_classes > 2 else 1
        rows = max(int(_WORK[kind] / (width * outputs)), _FEWEST_ROWS, 10 * self._n_classes)
        return min(len(self.rows), rows)

    def predict(self, kind: BaselineKind, rows: Features) -> Array:
        """Train on all that is affordable, and answer new rows."""
        rule = self._train(kind, np.arange(len(self.rows)), quickly=False)
        blocks = (rows.take(block) for block in spans(len(rows), _ROWS_PER_BLOCK))
        return np.concatenate([rule(self._encoder.transform(each)) for each in blocks])

    def predict_fold(self, kind: BaselineKind, known: Integers, queries: Integers) -> Array:
        """Train with quick settings on some positions within `rows`, and answer others."""
        return self._train(kind, known, quickly=True)(self._inputs.take(queries))

    def _train(self, kind: BaselineKind, known: Integers, *, quickly: bool) -> Rule:
        rows = self.training.first(known, self.affordable_rows(kind))
        inputs, training = self._inputs.take(rows), self.training.take(rows)
        y, has_columns = training.targets, any(block.shape[1] for block in inputs)
        if y.min() == y.max() or not has_columns:
            return lambda new: guesses(y, len(new.scores))
        if (times := self.training.times) is not None:
            # Settings that were chosen among a row's own moments would not carry over to later.
            ranks = np.searchsorted(np.sort(times), times[rows])
            periods = (ranks * _PERIODS // len(times)).astype(np.float64)
            training = replace(training, groups=numbered_groups(periods), times=periods)
        if not training.n_classes:
            training = replace(training, targets=training.standard_targets)
        if kind == "boosting":
            rule = _boosting(inputs, training, self._seed, quickly)
        elif kind == "linear":
            rule = _linear(inputs, training, _side_by_side)
        elif training.n_classes:
            rule = _quadratic_discriminant(inputs, training)
        else:
            rule = _linear(inputs, training, _with_products)
        if training.n_classes:
            return rule
        scaled = y / (unit := error_unit(y))
        return lambda new: np.nan_to_num((rule(new) * scaled.std() + scaled.mean()) * unit)


@contextmanager
def one_quiet_thread() -> Iterator[None]:
    """OpenMP and BLAS threads spin on a busy machine, and their number changes a sum's bits."""
    openmp = ThreadpoolController().select(internal_api="openmp")
    with (
        one_blas_thread(),
        openmp.limit(limits=1),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.simplefilter("ignore")
        yield


def _validation_rows(training: TrainingSet) -> Mask:
    """Up to a sixth of the groups, on which to choose a setting. None if they are too few."""
    groups, y = training.groups, training.targets
    aside = (groups % 6 == 5) & (groups < max(6 * _ENOUGH_TO_VALIDATE, len(groups) // 5))
    if training.n_classes:
        aside &= np.isin(y, y[~aside])
    return aside & (_FEWEST_TO_VALIDATE <= aside.sum() <= len(aside) / 2)


def _side_by_side(rows: Inputs) -> Any:
    dense = rows.scores if rows.words.shape[1] else np.hstack([rows.scores, rows.components])
    blocks = [csr_array(each) for each in (rows.flags, rows.words)]
    # A ridge fit to dense rows is solved directly, and to sparse ones only by many iterations.
    if sum(each.shape[1] for each in blocks) <= dense.shape[1]:
        return np.hstack([dense, *(each.toarray() for each in blocks)], dtype=np.float64)
    return sparse.hstack([csr_array(dense), *blocks], "csr", np.float64)


def _with_products(rows: Inputs) -> Any:
    leading = np.hstack([rows.scores, rows.components])[:, :_MOST_SQUARED].clip(-4, 4)
    products = fit_if_any(PolynomialFeatures((2, 2), include_bias=False), leading)(leading)
    return _side_by_side(rows._replace(scores=np.hstack([rows.scores, products / 2])))


def _linear(inputs: Inputs, training: TrainingSet, matrix_of: Callable[[Inputs], Any]) -> Rule:
    """Logistic or ridge regression. The penalty falls until the validation rows stop gaining."""
    X, y, weights = matrix_of(inputs), training.targets, training.row_weights
    classify, aside = training.n_classes > 0, _validation_rows(training)
    model = LogisticRegression(max_iter=200, warm_start=True) if classify else Ridge()

    def fit(penalty: float, rows: Any) -> None:
        model.set_params(**{"C": 1 / penalty} if classify else {"alpha": penalty})
        model.fit(X[rows], y[rows], sample_weight=weights[rows])

    if training.times is not None:
        # A line can run away where the columns drift, and only later rows show that.
        late = training.times > np.quantile(training.times, 2 / 3)
        aside = late if late.sum() >= _FEWEST_TO_VALIDATE and np.ptp(y[late]) else aside
    known = np.flatnonzero(~aside)[:_ROWS_FOR_A_PENALTY]
    if classify:
        aside &= np.isin(y, y[known])
    best, least = 1.0, np.inf
    for penalty in _PENALTIES if aside.any() and np.ptp(y[known]) else ():
        fit(penalty, known)
        if classify:
            chances = model.predict_proba(X[aside])
            losses = np.square(chances - (y[aside, None] == model.classes_)).sum(axis=1)
        else:
            losses = np.square(model.predict(X[aside]) - y[aside])
        if (loss := np.average(losses, weights=weights[aside])) > least:
            break
        best, least = penalty, loss
    if classify:
        model.set_params(warm_start=len(np.unique(y[known])) == len(np.unique(y)))
    fit(best, slice(None))
    return lambda rows: model.predict(matrix_of(rows))


def _quadratic_discriminant(inputs: Inputs, training: TrainingSet) -> Rule:
    def points(rows: Inputs) -> Floats:
        return np.hstack([rows.scores, rows.components], dtype=np.float64)[:, :_TREE_COMPONENTS]

    X, y = points(inputs), training.targets
    if not X.shape[1]:
        return lambda rows: guesses(y, len(rows.scores))
    classes, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
    centers = np.array([X[y == each].mean(axis=0) for each in classes])
    pooled = empirical_covariance(X - centers[labels]) + 1e-3 * np.eye(X.shape[1])
    normals, width = [], X.shape[1]
    for each, center, n in zip(classes, centers, counts, strict=True):
        # A class's covariance is moved toward the pooled one, so that the class may be tiny.
        shrunk = (n * empirical_covariance(X[y == each]) + width * pooled) / (n + width)
        covariance = Covariance.from_cholesky(np.linalg.cholesky(shrunk))
        normals.append(multivariate_normal(center, covariance))
    log_priors = 0 if training.balanced else np.log(counts)

    def rule(rows: Inputs) -> Array:
        new = points(rows)
        log_densities = np.column_stack([normal.logpdf(new) for normal in normals])
        return classes[(log_densities + log_priors).argmax(axis=1)]

    return rule


def _boosting(inputs: Inputs, training: TrainingSet, seed: int, quickly: bool) -> Rule:
    """With `quickly`, it takes longer steps, and never learns from the rows that stopped it."""
    X, matrix_of = _for_trees(inputs, training)
    y, weights, aside = training.targets, training.row_weights, _validation_rows(training)
    # A column with no value at all cannot be cut into bins.
    X[:, np.isnan(X[~aside]).all(axis=0)] = 0
    n_classes = len(np.unique(y)) if training.n_classes else 0
    rounds = int(np.clip(_MOST_TREES // max(n_classes, 1), 25, 400)) // (2 if quickly else 1)
    model = (HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor)(
        learning_rate=float(np.clip(12 / rounds, 0.2 if quickly else 0.1, 0.4)),
        max_iter=rounds if aside.any() else min(rounds, 50),
        max_leaf_nodes=int(np.clip(len(y) // 50, 6, 31)),
        # The default of 20 rows a leaf could not split a tiny table.
        min_samples_leaf=int(np.clip(len(y) // 15, 2, 20)),
        # Without a penalty, a leaf of nearly certain rows takes a huge step.
        l2_regularization=1.0 if n_classes <= 2 or len(y) < 30 * n_classes else 0.05,
        # Many classes leave few rows to each, and a draw of the columns then averages better.
        max_features=0.25 if n_classes > 5 and X.shape[1] >= 12 else 1.0,
        categorical_features=np.arange(X.shape[1]) < inputs.levels.shape[1],
        n_iter_no_change=(10 if quickly else 20) // (2 if n_classes > 5 else 1),
        random_state=seed,
    )

    def part(rows: Any) -> tuple[Any, Any, Any]:
        return X[rows], y[rows], weights[rows] if training.balanced else None

    if aside.any() and np.ptp(y[~aside]):
        best = _boost_while_gaining(model, part(~aside), *part(aside))
        if quickly or model.n_iter_ * model.n_trees_per_iteration_ * len(y) > _MOST_TO_REFIT:
            return lambda rows: model.predict(matrix_of(rows))
        model.set_params(max_iter=best)
    model.set_params(early_stopping=False).fit(*part(slice(None)))
    return lambda rows: model.predict(matrix_of(rows))


def _boost_while_gaining(model: Any, known: Any, X: Floats, y: Array, weights: Any) -> int:
    """Fit on `known` until the validation rows stop gaining. Return their best count of rounds."""
    if has_fit_parameter(model, "X_val"):
        model.set_params(early_stopping=True)
        model.fit(*known, X_val=X, y_val=y, sample_weight_val=weights)
        return max(1, int(np.argmax(model.validation_score_)))
    # scikit-learn 1.6 takes no validation rows. Growing in steps takes up to twice as long.
    model.set_params(early_stopping=False, warm_start=True)
    most, grown, best = model.max_iter, 0, 0
    while (rounds := min(most, best + model.n_iter_no_change)) > grown:
        grown = model.set_params(max_iter=rounds).fit(*known).n_iter_
        if is_classifier(model):
            is_true = y[:, None] == model.classes_
            losses = [-np.log(each[is_true]) for each in model.staged_predict_proba(X)]
        else:
            losses = [np.square(each - y) for each in model.staged_predict(X)]
        best = 1 + int(np.average(losses, axis=1, weights=weights).argmin())
    model.set_params(warm_start=False)
    return best


def _for_trees(inputs: Inputs, training: TrainingSet) -> tuple[Floats, Callable[[Inputs], Floats]]:
    """The rows' matrix, with its categories first, and a function that gives one for new rows."""
    y = training.targets

    def select_best(block: Any, most: int) -> Array:
        if block.shape[1] <= _TREE_COLUMNS:
            return np.arange(block.shape[1])
        selector = SelectKBest(f_classif if training.n_classes else f_regression, k=most)
        return selector.fit(block, y).get_support(indices=True)

    numbers = select_best(inputs.scores[:, : inputs.numbers.shape[1]], _TREE_COLUMNS)
    words = select_best(inputs.words, _TREE_COLUMNS // 2)

    def matrix_of(rows: Inputs) -> Floats:
        wide = rows.components[:, :_TREE_COMPONENTS], rows.words[:, words].toarray()
        return np.hstack([rows.levels, rows.numbers[:, numbers], *wide], dtype=np.float64)

    # Trees take few levels, so a column with more also enters as each level's mean target.
    many = inputs.levels.max(axis=0) >= MOST_LEVELS - 1
    if not (many.any() and np.ptp(training.folds)):
        return matrix_of(inputs), matrix_of
    categories, targets = inputs.categories[:, many], y[:, None]
    if training.n_classes:
        ranks = np.argsort(-np.bincount(y), kind="stable").argsort()
        targets = LabelBinarizer().fit_transform(ranks[y].clip(max=_CLASSES_WITH_MEANS))
    means_of = _level_means(categories, targets)
    means = means_of(categories)
    # The folds keep the targets of a row and of its group out of that row's mean.
    for known, aside in PredefinedSplit(training.folds).split():
        means[aside] = _level_means(categories[known], targets[known])(categories[aside])
    X = np.hstack([matrix_of(inputs), means])
    return X, lambda rows: np.hstack([matrix_of(rows), means_of(rows.categories[:, many])])


def _level_means(categories: Array, targets: Array) -> Callable[[Array], Floats]:
    """Give a function from categories to their levels' means of each column of `targets`."""
    encoders = [
        TargetEncoder(target_type="continuous", smooth=_PRIOR_ROWS).fit(categories, column)
        for column in targets.T
    ]
    return lambda new: np.dstack([each.transform(new) for each in encoders]).reshape(len(new), -1)
