"""Measuring the loss with a half, a quarter, ... of the training rows.

The model's distance was learned from all rows, so it would flatter a smaller model. Small parts are
therefore fitted from scratch. Large ones borrow the distance, and their loss is raised by what
borrowing is seen to gain on a part that is fitted both ways.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.findings.baselines.measure import guess
from vicinal.findings.smaller_models import places_in_line, refitted, retuned
from vicinal.findings.study import Study
from vicinal.findings.unseen_rows import (
    affordable_queries,
    distinct_training_rows,
    is_ordered,
    row_losses,
    scoring_of,
)
from vicinal.learning.predictor import Predictor

MOST_REFITTED_ROWS = 1700
_FEWEST_REFITTED_ROWS, _MOST_REFITTED_CELLS = 200, 10_000_000
_ROWS_FOR_REPEATS, _MOST_REPEATS = 700, 3
_MOST_QUERIES, _ENOUGH_QUERIES = 10_000, 3000
# A fit learns its distance from about this many rows at most, so borrowing gains nothing there.
_ROWS_FOR_A_DISTANCE = 40_000
_LEAST_LOSS = 1e-60


class Points(NamedTuple):
    """The mean loss at each share of the rows, with its standard error.

    `logs` and `covariance` are what to extrapolate: they also allow for the luck of the test rows
    and of the parts. `borrowing` is the factor by which the model's distance lowered a small part's
    loss. `scored` counts the test and training rows that were asked about.
    """

    losses: Floats
    noise: Floats
    logs: Floats
    covariance: Floats
    refitted: tuple[bool, ...]
    borrowing: float | None
    beats_guessing: bool
    scored: tuple[int, int]


class _Examiner:
    """Asks models about the test rows, and about the `training` rows that they did not see."""

    def __init__(self, study: Study, test: Integers, training: Integers) -> None:
        fitted = study.fitted
        self.study, self.test, self.training = study, test, training
        self.rows = fitted.test.take(test).followed_by(fitted.training.take(training))
        self.scoring = scoring_of(study, test, training)

    def losses(self, make: Callable[[Study, Integers], Predictor], part: Integers) -> Floats:
        asked = np.r_[np.ones(len(self.test), bool), ~np.isin(self.training, part)]
        rows, losses = self.rows.take(asked), np.full(len(asked), np.nan)
        answers = make(self.study, part).answer(rows.features).values
        losses[asked] = row_losses(self.study.fitted, answers, rows.targets)
        return losses

    def on_test_rows(self, losses: Floats) -> Floats:
        return np.r_[losses[: len(self.test)], np.full(len(self.training), np.nan)]

    def own_losses(self) -> Floats:
        fitted, answers = self.study.fitted, self.study.test_answers.values[self.test]
        return self.on_test_rows(row_losses(fitted, answers, fitted.test.targets[self.test]))

    def guess_losses(self) -> Floats:
        fitted, truth = self.study.fitted, self.rows.targets
        return row_losses(fitted, np.full(len(truth), guess(fitted.training.targets)), truth)

    def logs(self, series: Floats) -> tuple[Floats, Floats]:
        """The logarithms of the mean losses, and their covariance."""
        means, covariance = self.scoring.means(series)
        half = np.zeros(len(means))
        if self.study.training_set.n_classes:
            # Half a mistake is added, so that a test with none still leaves doubt.
            weights = np.array([self.scoring.weights(~np.isnan(each)) for each in series])
            half = np.square(weights * self.scoring.inflation).sum(axis=1) / 2
        means = np.maximum(means + half, _LEAST_LOSS)
        doubt = np.diag(2 * (half / means) ** 2)
        return np.log(means), covariance / np.outer(means, means) + doubt


def measure_points(study: Study, shares: Floats, test: Integers) -> Points:
    """Measure at these `shares` of the groups, which rise to 1, on these unseen test rows."""
    sizes, most = shares * len(study.training_set), _most_refitted_rows(study)
    from_scratch = sizes[:-1] <= most
    examiner = _examiner(study, test, bool(from_scratch.all()))
    places = places_in_line(study.training_set, study.rng())
    parts = [_parts(places, share, once=is_ordered(study)) for share in shares[:-1]]
    with progress.task("Fitting to fewer rows", sum(map(len, parts))) as advance:
        repeats = []
        for own, afresh in zip(parts, from_scratch, strict=True):
            make = refitted if afresh else retuned
            repeats.append(np.array([examiner.losses(make, part) for part in own]))
            advance(len(own))
        series = [*map(_mean_where_asked, repeats), examiner.own_losses()]
        count, fading = len(series), np.zeros(len(series))
        if from_scratch.all():
            series.append(examiner.on_test_rows(series[-2]))
        else:
            last = max(0, int(from_scratch.sum()) - 1)
            part = parts[last][0] if from_scratch.any() else parts[0][0][:most]
            fading[:-1] = _fading(sizes[:-1], min(sizes[last], most), sizes[-1]) * ~from_scratch
            if fading.any():
                afresh = repeats[last][0] if from_scratch.any() else None
                series.append(examiner.losses(refitted, part) if afresh is None else afresh)
                series.append(examiner.losses(retuned, part))
    means, spread = examiner.scoring.means(np.array(series[:count]))
    logs, covariance = examiner.logs(np.array(series))
    raised, borrowing = np.ones(count), None
    if fading.any():
        gain = logs[-2] - logs[-1]
        raised, borrowing = np.exp(fading * gain), float(np.exp(-gain))
        logs, covariance = _without_flattery(logs, covariance, fading)
    elif len(examiner.training):
        logs, covariance = _without_test_luck(logs, covariance)
    return Points(
        means * raised,
        np.sqrt(spread.diagonal()) * raised,
        logs[:count],
        covariance[:count, :count] + np.diag(_luck_of_parts(examiner, repeats, shares)),
        (*from_scratch.tolist(), True),
        borrowing,
        _beats_guessing(examiner, np.array(series[count - 2 : count])),
        (len(examiner.test), len(examiner.training)),
    )


def _most_refitted_rows(study: Study) -> int:
    features = study.fitted.training.features
    width = features.embedded.shape[1] or features.numbers.shape[1] + features.categories.shape[1]
    affordable = max(_FEWEST_REFITTED_ROWS, _MOST_REFITTED_CELLS // max(1, width))
    return min(MOST_REFITTED_ROWS, affordable)


def _examiner(study: Study, test: Integers, from_scratch: bool) -> _Examiner:
    """Training rows help only if no distance has seen them, and the test rows are like them."""
    test, training = test[: affordable_queries(study, _MOST_QUERIES)], np.empty(0, np.intp)
    if from_scratch and study.fitted.provenance.split != "file" and not is_ordered(study):
        training = distinct_training_rows(study)[: max(0, _ENOUGH_QUERIES - len(test))]
    return _Examiner(study, test, training)


def _parts(places: Floats, share: float, *, once: bool) -> list[Integers]:
    """Disjoint parts of one size: several where they are small, as those are cheap and erratic."""
    wanted = min(_ROWS_FOR_REPEATS // (share * len(places)), _MOST_REPEATS, 1 / share)
    count = 1 if once else max(1, int(wanted))
    return [np.flatnonzero(places // share == each) for each in range(count)]


def _mean_where_asked(losses: Floats) -> Floats:
    counts = np.count_nonzero(~np.isnan(losses), axis=0)
    return np.where(counts, np.nansum(losses, axis=0) / np.maximum(counts, 1), np.nan)


def _fading(sizes: Floats, measured_at: float, all_rows: float) -> Floats:
    """The share of borrowing's gain that is left at each size, if it fades as noise does."""
    end = min(all_rows, _ROWS_FOR_A_DISTANCE) ** -0.5
    return ((sizes**-0.5 - end) / (measured_at**-0.5 - end)).clip(0, 1)


def _without_flattery(logs: Floats, covariance: Floats, fading: Floats) -> tuple[Floats, Floats]:
    """The last two logs are of one part, fitted from scratch and with the model's distance."""
    mix = np.column_stack([np.eye(len(fading)), fading, -fading])
    doubt = fading * (logs[-2] - logs[-1]) / 2
    return mix @ logs, mix @ covariance @ mix.T + np.outer(doubt, doubt)


def _without_test_luck(logs: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Test rows that were easy for the half-size models were easy for the whole model too.

    The last log is of the half-size models on the test rows alone: a control variate.
    """
    shared = covariance[:, -1] - covariance[:, -3]
    slopes = shared / max(shared[-1] - shared[-3], _LEAST_LOSS)
    return logs - slopes * (logs[-1] - logs[-3]), covariance - np.outer(slopes, shared)


def _luck_of_parts(examiner: _Examiner, repeats: list[Floats], shares: Floats) -> Floats:
    """The variance of each log loss from which rows were drawn, taken to fall as 1 / rows."""
    seen = [
        examiner.logs(each)[0].var(ddof=1) * share
        for each, share in zip(repeats, shares[:-1], strict=True)
        if len(each) > 1
    ]
    return sum(seen) / max(1, len(seen)) / shares / [*map(len, repeats), 1]


def _beats_guessing(examiner: _Examiner, largest: Floats) -> bool:
    """Whether the model, or the half-size ones with their many more rows, clearly do."""
    gains, covariance = examiner.scoring.means(examiner.guess_losses() - largest)
    return bool((gains > 2 * np.sqrt(covariance.diagonal())).any())
