"""Would more rows help? The error with fewer rows, and a range for the error with more."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.findings.learning_curve.extrapolation import Futures, extrapolate
from vicinal.findings.learning_curve.points import Points, measure_points
from vicinal.findings.study import Study
from vicinal.findings.unseen_rows import (
    FEWEST_ROWS,
    as_error,
    counts_in_error,
    is_ordered,
    unseen_test_rows,
)
from vicinal.model.guarantee.records import Metric

Verdict = Literal["a_lot", "a_little", "hardly", "cannot_tell"]
Reason = Literal[
    "groups_unknown",
    "reused_test",
    "few_test_rows",
    "few_rows",
    "few_groups",
    "few_rows_a_class",
    "time",
    "no_error",
    "no_better_than_guessing",
    "noisy",
]

FACTORS = (2, 10)
RANGE = 0.92
"""The share of the weighted curves that a range spans."""
A_LOT, HARDLY = 0.2, 0.07
"""The shares of the error, removed by ten times the rows, that part the verdicts."""

_SHARES = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 1], np.float64)
_FEWEST_SIZES, _FEWEST_GROUPS = 3, 4
_MOST_ROWS_OF_LOST_CLASSES = 0.25
_SURE, _LEEWAY = 0.8, 1.5
# A squared error this far below the largest target's square is rounding.
_ROUNDING = 1e-28


@dataclass(frozen=True)
class CurvePoint:
    """The estimated error of a model fitted to a share of the training rows.

    Attributes
    ----------
    rows : int
        That share of the training rows. Whole groups are drawn, so a part holds about as many.
    groups : int or None
        That share of the groups, where a column groups the rows.
    error, low, high : float
        The error, and two standard errors to each side for the luck of the scored rows.
    refitted : bool
        Whether all was learned from these rows alone. If not, the distance is the model's own,
        and the error is corrected for that.
    """

    rows: int
    groups: int | None
    error: float
    low: float
    high: float
    refitted: bool


@dataclass(frozen=True)
class Forecast:
    """An estimate of the error of a new fit to more rows of the same source and classes.

    Attributes
    ----------
    factor, rows : int
        How many times the training rows, and how many that is.
    groups : int or None
        How many groups those rows must come from.
    error, low, high : float
        The middle estimate, and a range that is meant to hold the error nine times in ten.
    least_gain, most_gain : float
        The like range for the share of today's error that would go.
    """

    factor: int
    rows: int
    groups: int | None
    error: float
    low: float
    high: float
    least_gain: float
    most_gain: float


@dataclass(frozen=True)
class LearningCurve:
    """Whether more rows would help. Every number is an estimate.

    Attributes
    ----------
    metric : {"error_rate", "balanced_error_rate", "rmse"}
    verdict : {"a_lot", "a_little", "hardly", "cannot_tell"}
        How much ten times the rows would help.
    reason : str or None
        Why one cannot tell. There are no points for "groups_unknown", "reused_test",
        "few_test_rows", "few_rows", "few_groups" and "few_rows_a_class"; no forecasts for "time"
        and "no_error"; and both for "no_better_than_guessing" and "noisy".
    points : tuple of CurvePoint
        By rising size. The last is the model itself, on test rows.
    forecasts : tuple of Forecast
        For two and ten times the rows.
    today : float or None
        The model's error as the whole curve suggests it, from which the forecasts start.
    test_rows, training_rows : int
        How many of each were scored. No model is scored on a row or group that it has seen.
    repeats_left_out : int
        The test rows that were not scored, because they repeat a training or test row.
    borrowing : float or None
        The error of a small part under the model's distance, over that under its own. None if no
        point needed that correction.
    """

    metric: Metric
    verdict: Verdict = "cannot_tell"
    reason: Reason | None = None
    points: tuple[CurvePoint, ...] = ()
    forecasts: tuple[Forecast, ...] = ()
    today: float | None = None
    test_rows: int = 0
    training_rows: int = 0
    repeats_left_out: int = 0
    borrowing: float | None = None


def learning_curve(study: Study) -> LearningCurve:
    """Fit to 1/16, 1/8, ... of the training rows, and extrapolate to two and ten times as many."""
    fitted = study.fitted
    curve = LearningCurve(fitted.evaluation.metric)
    if fitted.groups_unknown:
        return replace(curve, reason="groups_unknown")
    if not fitted.calibration:
        return replace(curve, reason="reused_test")
    shares, shortage = _possible_shares(study)
    if shortage:
        return replace(curve, reason=shortage)
    if len(test := unseen_test_rows(study)) < FEWEST_ROWS:
        return replace(curve, reason="few_test_rows")
    points = measure_points(study, shares, test)
    power = 0.5 if curve.metric == "rmse" else 1.0
    curve = replace(
        curve,
        points=_curve_points(study, shares, points),
        test_rows=points.scored[0],
        training_rows=points.scored[1],
        repeats_left_out=int(counts_in_error(fitted, fitted.test.targets).sum()) - len(test),
        borrowing=None if points.borrowing is None else points.borrowing**power,
    )
    if is_ordered(study):
        return replace(curve, reason="time")
    if points.losses[-2:].max() <= _ROUNDING:
        return replace(curve, reason="no_error")
    factors = np.array(FACTORS, np.float64)
    futures = extrapolate(shares, points.logs, points.covariance, factors, study.rng())
    gains = -np.expm1(power * (futures.later - futures.today))
    today = float(as_error(fitted, np.exp(np.median(futures.today))))
    curve = replace(curve, forecasts=_forecasts(study, futures, gains), today=today)
    if not points.beats_guessing:
        # A flat curve is also what a pattern looks like before there are rows enough to find it.
        return replace(curve, reason="no_better_than_guessing")
    verdict = _verdict(gains[-1])
    return replace(curve, verdict=verdict, reason="noisy" if verdict == "cannot_tell" else None)


def _possible_shares(study: Study) -> tuple[Floats, Reason | None]:
    """The shares that leave enough to learn from, and what is short if those are too few."""
    training, named = study.training_set, study.fitted.provenance.group is not None
    n_groups = training.groups.max() + 1
    enough: dict[Reason, np.ndarray] = {
        "few_rows": _SHARES * (len(training) if named else n_groups) >= FEWEST_ROWS,
        "few_groups": _SHARES * n_groups >= _FEWEST_GROUPS,
    }
    if training.n_classes:
        # A part that has lost many classes poses another problem, not the same with fewer rows.
        sizes = np.bincount(training.targets)
        lost = np.array([sizes[sizes * share < 1].sum() / len(training) for share in _SHARES])
        enough["few_rows_a_class"] = lost <= _MOST_ROWS_OF_LOST_CLASSES
    short = (reason for reason, fits in enough.items() if fits.sum() < _FEWEST_SIZES)
    return _SHARES[np.all(list(enough.values()), axis=0)], next(short, None)


def _size(study: Study, factor: float) -> tuple[int, int | None]:
    fitted = study.fitted
    by_group = fitted.evaluation.guarantee.by_group
    groups = round(factor * (study.training_set.groups.max() + 1)) if by_group else None
    return round(factor * len(fitted.training)), groups


def _curve_points(study: Study, shares: Floats, points: Points) -> tuple[CurvePoint, ...]:
    errors = as_error(study.fitted, points.losses[:, None] + np.outer(points.noise, [0, -2, 2]))
    return tuple(
        CurvePoint(*_size(study, share), error, low, high, refitted)
        for share, (error, low, high), refitted in zip(
            shares, errors.tolist(), points.refitted, strict=True
        )
    )


def _forecasts(study: Study, futures: Futures, gains: Floats) -> tuple[Forecast, ...]:
    ends, forecasts = [(1 - RANGE) / 2, (1 + RANGE) / 2], []
    for factor, logs, gain in zip(FACTORS, futures.later, gains, strict=True):
        error, low, high = as_error(study.fitted, np.exp(np.quantile(logs, [0.5, *ends]))).tolist()
        least, most = np.quantile(gain, ends).clip(0).tolist()
        forecasts.append(Forecast(factor, *_size(study, factor), error, low, high, least, most))
    return tuple(forecasts)


def _verdict(gains: Floats) -> Verdict:
    """The verdict of the middle gain, if few gains are far past that verdict's border."""
    middle = np.median(gains)
    verdict: Verdict
    if middle >= A_LOT:
        verdict, agreeing = "a_lot", gains >= A_LOT / _LEEWAY
    elif middle < HARDLY:
        verdict, agreeing = "hardly", gains < HARDLY * _LEEWAY
    else:
        verdict, agreeing = "a_little", gains < A_LOT * _LEEWAY
    return verdict if agreeing.mean() >= _SURE else "cannot_tell"
