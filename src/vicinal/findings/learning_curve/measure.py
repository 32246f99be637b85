"""Would more rows help? The error with fewer rows, and a range for the error with more."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Mask
from vicinal.findings.context import ReportContext
from vicinal.findings.learning_curve.points import measure_points
from vicinal.findings.losses import FEWEST_SCORED_ROWS, Scorer, counts_in_error
from vicinal.model.guarantee.records import ErrorMetric

METHOD = """
Each point is a new fit to a part of the training rows, scored on rows that it has not seen, without
duplicates. A part keeps groups whole and classes in proportion or, in time order, takes the latest
rows. The bars are two standard errors. To save time, large parts reuse the model's distance, and
their error is corrected approximately by what that reuse gains on a small part.

The forecasts weight many curves a + b / rows^c by how well they explain the points, and a range
spans 92% of them. The current error is uncertain too, so a range can reach above it. "A lot" means
that ten times the rows would probably remove 20% of the error or more, and "unlikely to help much"
less than 7%. The ranges are estimates: on ten public data sets they held the true error in 43 of 50
trials. Where the curve levels off is not the best possible error.
"""

Gain = Literal["a_lot", "a_little", "hardly", "cannot_tell"]
NoForecast = Literal[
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

HARDLY, _A_LOT = 0.07, 0.2  # shares of the error that ten times the rows would remove
_FACTORS, _RANGE = (2, 10), 0.92
_SHARES = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 1], np.float64)
_FEWEST_SIZES, _FEWEST_GROUPS = 3, 4
_MOST_ROWS_OF_LOST_CLASSES = 0.25
_SURE, _LEEWAY = 0.8, 1.5
# A squared error this far below the largest target's square is rounding.
_ROUNDING = 1e-28
# What follows was chosen on pendigits, spambase, bank, abalone, california and adult.
_CURVES, _DRAWS = 40_000, 8000
_EXPONENTS = (0.1, 0.9)
# Well separated classes lose their errors faster than any theory of smooth noise allows.
_STEEP_EXPONENTS, _STEEP_SHARE = (0.9, 2.5), 0.1
# A beta distribution for the share of today's loss that rows can remove. Both ends are common.
_REMOVABLE = (0.5, 0.5)
# Real curves are not power laws. A point may miss by this share of its height above the last.
_MISFIT = 0.1
# The spread of the logarithm of a factor on the fall to come, as when a better distance is found.
_BEND = 0.35
# Two fits to equally many rows differ by about this share of their loss, however many rows.
_REFIT_NOISE = 0.015
# Degrees of freedom. The noise is itself estimated, and squared errors have long tails.
_FREEDOM = 6


@dataclass(frozen=True)
class CurvePoint:
    """The estimated `error` with so many training `rows` and, if they are grouped, `groups`.

    `low` and `high` are two standard errors to each side. Unless the model was `refitted` from
    scratch, it reused the model's distance, and the error is corrected for that.
    """

    rows: int
    groups: int | None
    error: float
    low: float
    high: float
    refitted: bool


@dataclass(frozen=True)
class Forecast:
    """The estimated `error` of a fit to `factor` times the rows, of the same source and classes.

    That takes so many `rows` and `groups`. The range from `low` to `high` is meant to hold the
    error nine times in ten, and `least_gain` to `most_gain` the share of the error that would go.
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
    """The `verdict` on how much ten times the rows would help, or the `reason` for none.

    The `points` rise to the model itself, and were scored on `test_rows` and unseen
    `training_rows`, without the `repeats_left_out`. The `forecasts`, for two and ten times the
    rows, start from `today`: the model's error as the whole curve suggests it. `borrowing` is a
    small part's error with the model's distance over that with its own. Every number is an
    estimate.
    """

    metric: ErrorMetric
    verdict: Gain = "cannot_tell"
    reason: NoForecast | None = None
    points: tuple[CurvePoint, ...] = ()
    forecasts: tuple[Forecast, ...] = ()
    today: float | None = None
    test_rows: int = 0
    training_rows: int = 0
    repeats_left_out: int = 0
    borrowing: float | None = None

    @property
    def estimates(self) -> list[CurvePoint | Forecast]:
        return [*self.points, *self.forecasts]


class LossDraws(NamedTuple):
    """Equally likely log losses: `today`, and `later` with one row for each factor on the rows."""

    today: Floats
    later: Floats


def learning_curve(context: ReportContext) -> LearningCurve:
    """Fit to 1/16, 1/8, ... of the training rows, and extrapolate to two and ten times as many."""
    fitted = context.fitted
    curve = LearningCurve(fitted.evaluation.metric)
    if fitted.groups_unknown:
        return replace(curve, reason="groups_unknown")
    if not fitted.calibration:
        return replace(curve, reason="reused_test")
    shares, shortage = _possible_shares(context)
    if shortage:
        return replace(curve, reason=shortage)
    if len(test := context.unseen_test_rows) < FEWEST_SCORED_ROWS:
        return replace(curve, reason="few_test_rows")
    points, scorer = measure_points(context, shares), context.scorer(test)
    power = 0.5 if curve.metric == "rmse" else 1.0
    errors = scorer.as_error(points.losses[:, None] + np.outer(points.noise, [0, -2, 2])).tolist()
    measured = zip(shares, errors, points.refitted, strict=True)
    curve = replace(
        curve,
        points=tuple(
            CurvePoint(*_size(context, share), error, low, high, refitted)
            for share, (error, low, high), refitted in measured
        ),
        test_rows=points.scored[0],
        training_rows=points.scored[1],
        repeats_left_out=int(counts_in_error(curve.metric, fitted.test.targets).sum()) - len(test),
        borrowing=None if points.borrowing is None else points.borrowing**power,
    )
    if context.is_ordered:
        return replace(curve, reason="time")
    if points.losses[-1] <= _ROUNDING:
        return replace(curve, reason="no_error")
    factors = np.array(_FACTORS, np.float64)
    draws = extrapolate(shares, points.logs, points.covariance, factors, context.rng())
    gains = -np.expm1(power * (draws.later - draws.today))
    today = float(scorer.as_error(np.exp(np.median(draws.today))))
    curve = replace(curve, forecasts=_forecasts(context, scorer, draws, gains), today=today)
    if not points.beats_guessing:
        # A flat curve is also what a pattern looks like before there are enough rows to find it.
        return replace(curve, reason="no_better_than_guessing")
    verdict = _verdict(gains[-1])
    return replace(curve, verdict=verdict, reason="noisy" if verdict == "cannot_tell" else None)


def _possible_shares(context: ReportContext) -> tuple[Floats, NoForecast | None]:
    """The shares that leave enough to learn from, and what is short if those are too few."""
    training, named = context.training_set, context.fitted.provenance.group is not None
    n_groups = training.groups.max() + 1
    enough: dict[NoForecast, Mask] = {
        "few_rows": _SHARES * (len(training) if named else n_groups) >= FEWEST_SCORED_ROWS,
        "few_groups": _SHARES * n_groups >= _FEWEST_GROUPS,
    }
    if training.n_classes:
        # A part that has lost many classes poses another problem, not the same with fewer rows.
        sizes = np.bincount(training.targets)
        lost = np.array([sizes[sizes * share < 1].sum() / len(training) for share in _SHARES])
        enough["few_rows_a_class"] = lost <= _MOST_ROWS_OF_LOST_CLASSES
    short = (reason for reason, fits in enough.items() if fits.sum() < _FEWEST_SIZES)
    return _SHARES[np.all(list(enough.values()), axis=0)], next(short, None)


def _size(context: ReportContext, factor: float) -> tuple[int, int | None]:
    fitted = context.fitted
    by_group = fitted.evaluation.guarantee.by_group
    groups = round(factor * (context.training_set.groups.max() + 1)) if by_group else None
    return round(factor * len(fitted.training)), groups


def _forecasts(
    context: ReportContext, scorer: Scorer, draws: LossDraws, gains: Floats
) -> tuple[Forecast, ...]:
    ends, forecasts = [(1 - _RANGE) / 2, (1 + _RANGE) / 2], []
    for factor, logs, gain in zip(_FACTORS, draws.later, gains, strict=True):
        error, low, high = scorer.as_error(np.exp(np.quantile(logs, [0.5, *ends]))).tolist()
        least, most = np.quantile(gain, ends).clip(0).tolist()
        forecasts.append(Forecast(factor, *_size(context, factor), error, low, high, least, most))
    return tuple(forecasts)


def _verdict(gains: Floats) -> Gain:
    """The verdict of the middle gain, if few gains are far past that verdict's border."""
    middle = np.median(gains)
    verdict: Gain
    if middle >= _A_LOT:
        verdict, agreeing = "a_lot", gains >= _A_LOT / _LEEWAY
    elif middle < HARDLY:
        verdict, agreeing = "hardly", gains < HARDLY * _LEEWAY
    else:
        verdict, agreeing = "a_little", gains < _A_LOT * _LEEWAY
    return verdict if agreeing.mean() >= _SURE else "cannot_tell"


def extrapolate(
    shares: Floats, logs: Floats, covariance: Floats, factors: Floats, rng: np.random.Generator
) -> LossDraws:
    """Draw many curves a + b * rows**-gamma, and weight each by how well it explains the points.

    `logs` are the logarithms of the mean loss with these `shares` of the rows, which rise to 1. In
    logarithms, the level of a curve is one added constant.
    """
    usual, steep = (rng.uniform(*ends, _CURVES) for ends in (_EXPONENTS, _STEEP_EXPONENTS))
    exponents = np.where(rng.random(_CURVES) < _STEEP_SHARE, steep, usual)
    removable = rng.beta(*_REMOVABLE, _CURVES)

    def heights(sizes: Floats) -> Floats:
        return np.log1p(removable * (sizes[:, None] ** -exponents - 1))

    misfit = _MISFIT * np.abs(logs - logs[-1])
    # A covariance from few mistakes is itself rough. Trusted fully, it can pull the level outside
    # all the points. A variance of v rests on about 1 / v mistakes.
    roughness = covariance.diagonal() ** 1.5 / 2
    precision = np.linalg.inv(covariance + np.diag(misfit**2 + roughness + _REFIT_NOISE**2))
    gaps, pull = logs[:, None] - heights(shares), precision.sum(axis=0)
    levels = np.einsum("i,ic->c", pull, gaps) / pull.sum()
    gaps -= levels
    misses = np.einsum("ic,ij,jc->c", gaps, precision, gaps)
    freedom = _FREEDOM + len(logs) - 1
    weights = (1 + misses / _FREEDOM) ** (-freedom / 2)
    drawn = rng.choice(_CURVES, _DRAWS, p=weights / weights.sum())
    # Points that no curve explains well were noisier than they claimed, but never less so.
    noise = np.sqrt(np.maximum(1, (_FREEDOM + misses[drawn]) / freedom) / pull.sum())
    today = levels[drawn] + noise * rng.standard_t(freedom, _DRAWS)
    falls = heights(factors)[:, drawn] * rng.lognormal(0, _BEND, _DRAWS)
    return LossDraws(today, today + falls + rng.normal(0, _REFIT_NOISE, _DRAWS))
