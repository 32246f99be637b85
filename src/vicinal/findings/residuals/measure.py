"""How a regression errs on the test rows. A residual is the true value less the prediction.

Rows are sorted by their prediction, never by their true value. Even a perfect model answers the
highest true values too low, since those are the rows whose noise happened to be positive.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers, error_unit
from vicinal.findings.residuals.caps import Cap, find_caps
from vicinal.findings.residuals.patterns import sign_of_mean, sign_of_trend, sizes_differ
from vicinal.findings.study import Study
from vicinal.model.split.groups import group_means

FEWEST_TO_TEST = 50

_MOST_BANDS, _ROWS_PER_BAND = 8, 25
_MOST_POINTS = 800
_MOST_BINS = 41
# With enough rows any pattern is clear, so it must also be this large: beside the root mean
# squared error, and as the ratio of two bands' mean errors.
_SIZABLE, _UNEVEN = 0.1, 1.5


@dataclass(frozen=True)
class Band:
    """Test rows with similar predictions. All figures are estimates.

    Attributes
    ----------
    rows : int
    lowest, highest, predicted : float
        The range and the mean of their predictions.
    mean : float
        Their mean residual.
    below, above : float
        The 5th and 95th percentiles of their residuals.
    size : float
        Their mean absolute residual.
    within : float or None
        The share within the guaranteed bound, which promises nothing for a single band.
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
    """Patterns that are clear on the independent test rows, and sizable on all of them.

    Attributes
    ----------
    rows : int
        The independent test rows.
    biased : bool
        Whether the mean residual differs from 0.
    tilted : bool
        Whether the slope of the truth on the prediction differs from 1.
    uneven : bool
        Whether the size of the errors differs between the bands.
    """

    rows: int
    biased: bool
    tilted: bool
    uneven: bool


@dataclass(frozen=True)
class Errors:
    """The residuals of all test rows. All figures are estimates.

    Attributes
    ----------
    mean : float
    median_size : float
        The median absolute residual.
    slope : float or None
        Of the true value on the prediction, ideally 1. None if all predictions are equal.
    within : float or None
        The share within the guaranteed bound.
    out_of_range : int
        The rows whose true value lies outside the training rows' range, as no prediction does.
    bands : tuple of Band
        From low predictions to high ones.
    edges, counts : array
        A histogram. Its outer bins also hold all residuals beyond them.
    predicted, true : array of float
        At most 800 random rows, for drawing.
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
    """How the predictions differ from the true values.

    Attributes
    ----------
    rows : int
        The test rows.
    bound : float or None
        The guarantee's bound on the size of an error.
    caps : tuple of Cap
    errors : Errors or None
    patterns : Patterns or None
    withheld : {"reused", "dependent", "few rows"} or None
        Why there are no `patterns`. For "reused" test rows there are no `errors` either.
    """

    rows: int
    bound: float | None
    caps: tuple[Cap, ...]
    errors: Errors | None = None
    patterns: Patterns | None = None
    withheld: Literal["reused", "dependent", "few rows"] | None = None


def study_residuals(study: Study) -> Residuals | None:
    """None for classification."""
    fitted = study.fitted
    if fitted.schema.target.task != "regression":
        return None
    guarantee, truth = fitted.evaluation.guarantee, fitted.test.targets
    bound = None if guarantee.warnings else guarantee.bound
    record = Residuals(len(truth), bound, find_caps(fitted))
    if fitted.evaluation.reused:
        return replace(record, withheld="reused")
    with progress.task("Studying the residuals"):
        predicted, independent = study.test_answers.values, study.independent_test_rows
        record = replace(record, errors=_errors(study, predicted, bound))
        if guarantee.scope == "test_period" or not len(independent):
            return replace(record, withheld="dependent")
        if len(independent) < FEWEST_TO_TEST:
            return replace(record, withheld="few rows")
        return replace(record, patterns=find_patterns(predicted, truth, independent))


def find_patterns(predicted: Floats, truth: Floats, independent: Integers) -> Patterns:
    bands = _band_numbers(predicted)
    predicted, residuals, _ = _in_one_unit(predicted, truth)
    least = _SIZABLE * np.sqrt(np.mean(residuals**2))
    mean, tilt = residuals.mean(), _tilt(predicted, residuals) * predicted.std()
    own, own_bands = residuals[independent], bands[independent]
    uneven = _look_uneven(residuals, bands) and _look_uneven(own, own_bands)
    return Patterns(
        len(independent),
        bool(mean * sign_of_mean(own) > least),
        bool(tilt * sign_of_trend(predicted[independent], own) > least),
        uneven and sizes_differ(np.abs(own), own_bands),
    )


def _look_uneven(residuals: Floats, bands: Integers) -> bool:
    sizes = group_means(np.abs(residuals), bands)
    return bool(sizes.max() > _UNEVEN * sizes.min())


def _errors(study: Study, answers: Floats, bound: float | None) -> Errors:
    truth, known = study.fitted.test.targets, study.fitted.training.targets
    predicted, residuals, unit = _in_one_unit(answers, truth)
    limit, numbers = None if bound is None else bound / unit, _band_numbers(answers)
    bands = tuple(
        _band(predicted[numbers == number], residuals[numbers == number], limit, unit)
        for number in range(numbers.max() + 1)
    )
    sizes = np.abs(residuals)
    reach = max(np.quantile(sizes, 0.99), 1.25 * (limit or 0)) or sizes.max() or 1.0
    edges = np.linspace(-reach, reach, min(_MOST_BINS, 2 * int(len(truth) ** 0.5) + 1) + 1)
    drawn = study.rng().permutation(len(truth))[:_MOST_POINTS]
    return Errors(
        float(residuals.mean() * unit),
        float(np.median(sizes) * unit),
        1 + _tilt(predicted, residuals) if np.ptp(predicted) else None,
        None if limit is None else float(np.mean(sizes <= limit)),
        int(np.count_nonzero((truth < known.min()) | (truth > known.max()))),
        bands,
        edges * unit,
        np.histogram(residuals.clip(-reach, reach), edges)[0],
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


def _tilt(predicted: Floats, residuals: Floats) -> float:
    """The slope of the residual on the prediction."""
    centered = predicted - predicted.mean()
    squares = np.sum(centered**2) if np.ptp(predicted) else 0.0
    return float(np.sum(centered * (residuals - residuals.mean())) / squares) if squares else 0.0
