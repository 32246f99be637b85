"""How a regression errs on the test rows. A residual is the true value less the prediction."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import stdtrit
from scipy.stats import kruskal

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers, error_unit
from vicinal.findings.context import ReportContext
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.scores import value_scores
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.groups import group_means

METHOD = """
Rows are binned by their prediction, and not by their true value: even a perfect model predicts the
highest true values too low, since their noise happened to be positive. The plots include any
duplicates, which can make the errors look smaller. The dots are at most 800 random rows, and the
histogram's outer bars hold all residuals beyond them. The bound covers all predictions together,
and not each bin.

Given 50 independent test rows, three patterns are tested, each at the 1% level: bias and a slope
other than 1 by t tests that allow for skew, and heteroscedasticity by a Kruskal-Wallis test. A
pattern is named only if it is also sizable: a tenth of the RMSE, or a factor of 1.5 between two
bins. Correcting the model by what these rows show would call for a new test.
"""

_FEWEST_TO_TEST = 50
_MOST_BANDS, _ROWS_PER_BAND = 8, 25
_MOST_POINTS = 800
_MOST_BINS = 41
# With enough rows any pattern is clear, so it must also be this large: beside the root mean
# squared error, and as the ratio of two bands' mean errors.
_SIZABLE, _UNEVEN = 0.1, 1.5
_SIGNIFICANCE = 0.01  # of each test for a pattern

# A cap needs many values, since a rating from 1 to 5 may well be 5 most often.
_FEWEST_VALUES = 20
_FEWEST_CAPPED, _LEAST_SHARE = 10, 0.01
_NEXT_VALUES, _TIMES_THE_NEXT = 5, 5
_ROWS_TO_TELL_APART = 5000


@dataclass(frozen=True)
class Cap:
    """A `share` of the training rows has exactly this `value`, and no row lies beyond it."""

    side: Literal["highest", "lowest"]
    value: float
    share: float


@dataclass(frozen=True)
class Band:
    """Test `rows` with predictions from `lowest` to `highest`, and `predicted` on average.

    Their residuals have this `mean`, the 5th and 95th percentiles `below` and `above`, and the mean
    absolute `size`. `within` is the share within the bound, which promises nothing for one band.
    """

    rows: int
    lowest: float
    highest: float
    predicted: float
    mean: float
    below: float
    above: float
    size: float
    within: float | None


@dataclass(frozen=True)
class Patterns:
    """What is significant on the independent test `rows`, and sizable on all of them.

    `biased` is a mean residual other than 0, `tilted` a slope other than 1, and `uneven` a size of
    error that differs between the bands.
    """

    rows: int
    biased: bool
    tilted: bool
    uneven: bool


@dataclass(frozen=True)
class Errors:
    """Estimates from all test rows: the `mean` residual, and the median absolute error.

    `slope` is that of the truth on the prediction, ideally 1. `within` is the share within the
    bound, and `out_of_range` counts the true values outside the training range. `edges` and
    `counts` make a histogram of residuals, and `predicted` and `true` hold at most 800 random rows.
    """

    mean: float
    median_size: float
    slope: float | None
    within: float | None
    out_of_range: int
    bands: tuple[Band, ...]
    edges: Floats
    counts: Integers
    predicted: Floats
    true: Floats


@dataclass(frozen=True)
class Residuals:
    """The `errors` on the test `rows`, beside the guarantee's `bound` on an error's size.

    `withheld` says why there are no `patterns`, and "reused" rows give no errors either. `scores`
    has estimates of "mae" and "r2". `caps` are values at which the target may have been cut off.
    """

    rows: int
    bound: float | None
    caps: tuple[Cap, ...]
    errors: Errors | None = None
    patterns: Patterns | None = None
    withheld: Literal["reused", "dependent", "few rows"] | None = None
    scores: dict[str, float] = field(default_factory=dict)


def measure_residuals(context: ReportContext) -> Residuals | None:
    """None for classification."""
    fitted = context.fitted
    if fitted.schema.target.task != "regression":
        return None
    guarantee, truth = fitted.evaluation.guarantee, fitted.test.targets
    bound = None if guarantee.warnings else guarantee.bound
    record = Residuals(len(truth), bound, find_caps(fitted))
    if fitted.evaluation.reused:
        return replace(record, withheld="reused")
    with progress.task("Studying the residuals"):
        predicted, independent = fitted.test_answers, context.independent_test_rows
        record = replace(
            record, errors=_errors(context, predicted, bound), scores=value_scores(predicted, truth)
        )
        if guarantee.scope == "test_period" or not len(independent):
            return replace(record, withheld="dependent")
        if len(independent) < _FEWEST_TO_TEST:
            return replace(record, withheld="few rows")
        return replace(record, patterns=find_patterns(predicted, truth, independent))


def find_patterns(predicted: Floats, truth: Floats, independent: Integers) -> Patterns:
    bands = _band_numbers(predicted)
    predicted, residuals, _ = _in_one_unit(predicted, truth)
    least = _SIZABLE * np.sqrt(np.mean(residuals**2))
    mean, tilt = residuals.mean(), _residual_slope(predicted, residuals) * predicted.std()
    own, own_bands = residuals[independent], bands[independent]
    uneven = _look_uneven(residuals, bands) and _look_uneven(own, own_bands)
    return Patterns(
        len(independent),
        bool(mean * _sign_of_mean(own) > least),
        bool(tilt * _sign_of_mean(_cross_products(predicted[independent], own)) > least),
        uneven and sizes_differ(np.abs(own), own_bands),
    )


def _look_uneven(residuals: Floats, bands: Integers) -> bool:
    sizes = group_means(np.abs(residuals), bands)
    return bool(sizes.max() > _UNEVEN * sizes.min())


def _errors(context: ReportContext, answers: Floats, bound: float | None) -> Errors:
    truth, known = context.fitted.test.targets, context.fitted.training.targets
    predicted, residuals, unit = _in_one_unit(answers, truth)
    limit, numbers = None if bound is None else bound / unit, _band_numbers(answers)
    bands = tuple(
        _band(predicted[numbers == number], residuals[numbers == number], limit, unit)
        for number in range(numbers.max() + 1)
    )
    sizes = np.abs(residuals)
    extent = max(np.quantile(sizes, 0.99), 1.25 * (limit or 0)) or sizes.max() or 1.0
    edges = np.linspace(-extent, extent, min(_MOST_BINS, 2 * int(len(truth) ** 0.5) + 1) + 1)
    drawn = context.rng().permutation(len(truth))[:_MOST_POINTS]
    return Errors(
        float(residuals.mean() * unit),
        float(np.median(sizes) * unit),
        1 + _residual_slope(predicted, residuals) if np.ptp(predicted) else None,
        None if limit is None else float(np.mean(sizes <= limit)),
        int(np.count_nonzero((truth < known.min()) | (truth > known.max()))),
        bands,
        edges * unit,
        np.histogram(residuals.clip(-extent, extent), edges)[0],
        answers[drawn],
        truth[drawn],
    )


def _band(predicted: Floats, residuals: Floats, limit: float | None, unit: float) -> Band:
    sizes = np.abs(residuals)
    figures = [predicted.min(), predicted.max(), predicted.mean(), residuals.mean()]
    figures += [*np.quantile(residuals, [0.05, 0.95]), sizes.mean()]
    lowest, highest, middle, mean, below, above, size = (float(each * unit) for each in figures)
    within = None if limit is None else float(np.mean(sizes <= limit))
    return Band(len(sizes), lowest, highest, middle, mean, below, above, size, within)


def _band_numbers(predicted: Floats) -> Integers:
    """Cut the rows into bands of about equal size. Equal predictions stay together."""
    n, ordered = len(predicted), np.sort(predicted)
    count = min(_MOST_BANDS, n // _ROWS_PER_BAND)
    starts = [0]
    for wanted in n * np.arange(1, count) // max(count, 1):
        cut = ordered[wanted]
        for start in (int(ordered.searchsorted(cut)), int(ordered.searchsorted(cut, "right"))):
            if start - starts[-1] >= _ROWS_PER_BAND and n - start >= _ROWS_PER_BAND:
                starts.append(start)
                break
    return ordered[starts[1:]].searchsorted(predicted, "right")


def _in_one_unit(predicted: Floats, truth: Floats) -> tuple[Floats, Floats, float]:
    """The predictions and residuals in units of a power of two, in which no square overflows."""
    unit = max(error_unit(predicted), error_unit(truth))
    return predicted / unit, truth / unit - predicted / unit, unit


def _residual_slope(predicted: Floats, residuals: Floats) -> float:
    """The slope of the residual on the prediction."""
    squares = _cross_products(predicted, predicted).sum()
    return float(_cross_products(predicted, residuals).sum() / squares) if squares else 0.0


def _cross_products(predicted: Floats, values: Floats) -> Floats:
    """The terms of their covariance, which are all 0 if the predictions are equal."""
    return (predicted - predicted.mean()) * (values - values.mean()) * bool(np.ptp(predicted))


def _sign_of_mean(values: Floats) -> int:
    """1 or -1 if the mean is clearly above or below 0, and else 0.

    Skewed values fool a plain t test, so the first Edgeworth term widens its threshold.
    """
    n, mean, spread = len(values), values.mean(), values.std(ddof=1)
    if not spread:
        return int(np.sign(mean))
    usual = stdtrit(n - 1, 1 - _SIGNIFICANCE / 2)
    skew = np.mean(((values - mean) / spread) ** 3)
    threshold = usual + abs(skew) * (2 * usual**2 + 1) / (6 * np.sqrt(n))
    return int(np.sign(mean)) if abs(mean) > threshold * spread / np.sqrt(n) else 0


def sizes_differ(sizes: Floats, bands: Integers) -> bool:
    samples = [sizes[bands == each] for each in np.unique(bands)]
    return bool(len(samples) > 1 and np.ptp(sizes) and kruskal(*samples).pvalue < _SIGNIFICANCE)


def find_caps(fitted: Fitted) -> tuple[Cap, ...]:
    """Find a target that piles up at its highest or lowest value, as where it was cut off."""
    values, counts = np.unique(fitted.training.targets, return_counts=True)
    if len(values) < _FEWEST_VALUES:
        return ()
    tested, caps = fitted.test.targets, []
    if tested.max() <= values[-1] and _piles_up(fitted, values[-1], counts[::-1]):
        caps.append(Cap("highest", float(values[-1]), float(counts[-1] / counts.sum())))
    if tested.min() >= values[0] and _piles_up(fitted, values[0], counts):
        caps.append(Cap("lowest", float(values[0]), float(counts[0] / counts.sum())))
    return tuple(caps)


def _piles_up(fitted: Fitted, value: float, counts: Integers) -> bool:
    """`counts` holds the rows of each value, from that end inward."""
    beside = counts[1 : 1 + _NEXT_VALUES].max()
    if counts[0] < max(_FEWEST_CAPPED, _LEAST_SHARE * counts.sum(), _TIMES_THE_NEXT * beside):
        return False
    # Many duplicates of one row are no cap.
    rows = np.flatnonzero(fitted.training.targets == value)[:_ROWS_TO_TELL_APART]
    distinct = len(np.unique(fingerprints(fitted.training.features.take(rows))))
    return fitted.provenance.coarse or distinct >= _FEWEST_CAPPED
