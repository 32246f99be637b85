"""The seasonal naive forecast, which a forecasting model should beat.

It repeats the last training row a whole number of seasons earlier. With dates the season is a day,
a week or a year, and otherwise the autocorrelation suggests it. The training rows choose it.
"""

from dataclasses import replace

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.data.dataset import Dataset
from vicinal.model.guarantee.certify import estimate
from vicinal.model.guarantee.records import Evaluation
from vicinal.model.split.plan import SplitPlan
from vicinal.model.split.time import times_of

_DAY = 86_400.0
_CALENDAR = {_DAY: "the last day", 7 * _DAY: "the last week", 365.2425 * _DAY: "the last year"}
_FEWEST_ROWS = 8
_ORIGINS = np.linspace(0.6, 0.9, 7)  # of the trial forecasts, as shares of the known rows
_GAIN = 0.95  # A longer season must bring the error down to this share.
_SEASONS_TRIED = 4


def with_baseline(evaluation: Evaluation, plan: SplitPlan, given: Dataset | None) -> Evaluation:
    timeline, name = plan.structure.timeline, plan.structure.time
    if timeline is None or evaluation.reused:
        return evaluation
    times, targets = timeline.times, plan.data.examples.targets
    earlier, later = plan.split.training, plan.split.test
    if given is not None:
        later = len(times) + np.arange(len(given.examples))
        times = np.r_[times, later if name is None else times_of(given, name)]
        targets = np.r_[targets, given.examples.targets]
    earlier, later = (rows[~np.isnan(times[rows])] for rows in (earlier, later))
    earlier, later = (rows[np.lexsort((rows, times[rows]))] for rows in (earlier, later))
    if not (len(earlier) and len(later)) or times[later[0]] <= times[earlier[-1]]:
        return evaluation
    known = times[earlier], targets[earlier]
    if not (naive := seasonal_naive(*known, times[later], calendar=timeline.calendar)):
        return evaluation
    n_classes = len(plan.data.schema.target.classes)
    score = estimate(naive[0], targets[later], evaluation.metric, n_classes)
    return replace(evaluation, naive_error=score.error, naive_season=naive[1])


def seasonal_naive(
    known_times: Floats, known_targets: Array, times: Floats, *, calendar: bool
) -> tuple[Array, str] | None:
    """Forecast the targets at the later `times`, and say what was repeated.

    Both sets of rows are sorted by time, in seconds if `calendar`. Rows of one instant are matched
    by their order.
    """
    count, instants = len(known_times), np.unique(known_times)
    if count < _FEWEST_ROWS or len(instants) < 2:
        return None
    step = float(np.quantile(np.diff(instants), 0.5, method="lower"))
    seasons = {0.0: "the last value"}
    if count > 1.5 * len(instants):
        seasons[step] = "the last step"
    if calendar:
        seasons |= {s: name for s, name in _CALENDAR.items() if s in seasons or s > 1.5 * step}
    else:
        lags = _likely_lags(known_times, known_targets, step)
        seasons |= {lag * step: f"the last {lag:,} steps" for lag in lags}
    joined = np.r_[known_times, times]
    slots = np.arange(len(joined)) - np.searchsorted(joined, joined)

    def forecast(start: int, stop: int, season: float) -> Array:
        if not season:
            return np.full(stop - start, known_targets[start - 1])
        past, later = joined[:start], joined[start:stop]
        fewest = np.maximum(1, np.ceil((later - past[-1] - step / 2) / season))
        shifts = (fewest + np.arange(_SEASONS_TRIED)[:, None]) * season
        wanted = later - (np.round(shifts / _DAY) * _DAY if calendar and season > _DAY else shifts)
        nearest = past[np.searchsorted((past[1:] + past[:-1]) / 2, wanted)]
        rows = np.searchsorted(past, nearest) + slots[start:stop]
        last = np.searchsorted(past, nearest, "right") - 1
        # Take the latest season that has both the instant and the row, or else the nearest miss.
        misses = np.abs(nearest - wanted).clip(min=step / 2) + (rows > last) * step / 4
        return known_targets[np.minimum(rows, last)[misses.argmin(axis=0), np.arange(len(later))]]

    origins = np.unique((_ORIGINS * count).astype(int))
    best, least = 0.0, np.inf
    for season in sorted(seasons):
        if season > known_times[origins[len(origins) // 2]] - known_times[0] + step / 2:
            break
        trials = [(start, min(count, start + count // 4)) for start in origins]
        gaps = np.concatenate([forecast(a, b, season) - known_targets[a:b] for a, b in trials])
        error = np.mean(gaps**2 if gaps.dtype.kind == "f" else gaps != 0)
        if error < _GAIN * least:
            best, least = season, error
    return forecast(count, len(joined), best), seasons[best]


def _likely_lags(times: Floats, targets: Array, step: float) -> set[int]:
    """The steps at which the autocorrelation rebounds most, for the series and for its changes."""
    ticks = np.r_[0, np.cumsum(np.round(np.diff(times) / step))]
    if ticks[-1] > 8 * len(times):  # The grid must stay about as long as the rows.
        ticks = np.unique(times, return_inverse=True)[1]
    present, at, counts = np.unique(ticks, return_inverse=True, return_counts=True)
    grid = np.arange(present[-1] + 1)
    series = [targets]
    if targets.dtype.kind != "f":
        series = [targets == label for label in np.argsort(-np.bincount(targets))[:3]]
    power = np.zeros((2, len(grid) + 1))
    for values in series:
        means = np.interp(grid, present, np.bincount(at, values) / counts)
        means -= np.polyval(np.polyfit(grid, means, 1), grid)
        power += np.abs(np.fft.rfft([means, np.gradient(means)], 2 * len(grid))) ** 2
    covariances = np.fft.irfft(power)[:, : len(grid) // 2 + 1]
    rebounds = covariances - np.minimum.accumulate(covariances, axis=1)
    # Noise can favor a multiple of the season, so try its least divisor that is nearly as good.
    peaks, lags = rebounds.argmax(axis=1), np.arange(rebounds.shape[1])
    divides = peaks[:, None] % lags.clip(min=1) == 0
    least = (divides & (rebounds >= 0.9 * rebounds.max(axis=1, keepdims=True))).argmax(axis=1)
    return {int(lag) for lag in (*peaks, *least) if lag > 1}
