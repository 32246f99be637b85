"""Measuring the loss with a half, a quarter, ... of the training rows.

The model's distance was learned from all rows, so it would make a smaller model look too good.
Small parts are therefore fitted from scratch. Large ones borrow the model's distance, and their
loss is raised by what that gains on a part that is fitted both ways.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.findings.context import ReportContext
from vicinal.findings.losses import guesses
from vicinal.learning.ensemble.tuning import MOST_ROWS
from vicinal.learning.predictor import Predictor
from vicinal.learning.training_set import TrainingSet, places_among_equals
from vicinal.learning.vote_tuning import tune_vote
from vicinal.model.fitted import Fitted
from vicinal.model.fitting import tune
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.groups import one_row_each

MOST_REFITTED_ROWS = 1700

_FEWEST_REFITTED_ROWS, _MOST_REFITTED_CELLS = 200, 10_000_000
_ROWS_FOR_REPEATS, _MOST_REPEATS = 700, 3
_MOST_QUERIES, _ENOUGH_QUERIES = 10_000, 3000
# A fit learns its distance from about this many rows at most, so borrowing gains nothing there.
_ROWS_FOR_A_DISTANCE = 40_000
_LEAST_LOSS = 1e-60
_QUERIES_FOR_A_VOTE = 1500


class CurveLosses(NamedTuple):
    """The mean loss at each share of the rows, with its standard error.

    `logs` and `covariance` are what to extrapolate: they also allow for the sampling noise of the
    test rows and of the parts. `borrowing` is the factor by which the model's distance lowered a
    small part's loss. `scored` counts the test rows and the training rows that were predicted.
    """

    losses: Floats
    noise: Floats
    logs: Floats
    covariance: Floats
    refitted: tuple[bool, ...]
    borrowing: float | None
    beats_guessing: bool
    scored: tuple[int, int]


def measure_points(context: ReportContext, shares: Floats) -> CurveLosses:
    """Measure at these `shares` of the groups, which rise to 1."""
    sizes, most = shares * len(context.training_set), _most_refitted_rows(context)
    from_scratch = sizes[:-1] <= most
    evaluator = _Evaluator(context, bool(from_scratch.all()))
    scorer = evaluator.scorer
    places = subsample_order(context.training_set, context.rng())
    parts = [_parts(places, share, once=context.is_ordered) for share in shares[:-1]]
    with progress.task("Fitting to fewer rows", sum(map(len, parts))) as advance:
        repeats = []
        for own, afresh in zip(parts, from_scratch, strict=True):
            fit = _refitted if afresh else _retuned
            repeats.append(np.array([evaluator.losses(fit, part) for part in own]))
            advance(len(own))
        own_losses = scorer.losses(context.fitted.test_answers[evaluator.test], evaluator.in_test)
        series = [*map(_mean_where_asked, repeats), own_losses]
        count, fading = len(series), np.zeros(len(series))
        if from_scratch.all():
            series.append(np.where(evaluator.in_test, series[-2], np.nan))
        else:
            last = max(0, int(from_scratch.sum()) - 1)
            part = parts[last][0] if from_scratch.any() else parts[0][0][:most]
            fading[:-1] = _fading(sizes[:-1], min(sizes[last], most), sizes[-1]) * ~from_scratch
            if fading.any():
                afresh = repeats[last][0] if from_scratch.any() else None
                series.append(evaluator.losses(_refitted, part) if afresh is None else afresh)
                series.append(evaluator.losses(_retuned, part))
    means, spread = scorer.means(np.array(series[:count]))
    logs, covariance = evaluator.logs(np.array(series))
    raised, borrowing = np.ones(count), None
    if fading.any():
        gain = logs[-2] - logs[-1]
        raised, borrowing = np.exp(fading * gain), float(np.exp(-gain))
        logs, covariance = _without_borrowing(logs, covariance, fading)
    elif len(evaluator.training):
        logs, covariance = _with_control_variate(logs, covariance)
    # The half-size models count too, since they answer many more rows.
    guessed = scorer.losses(guesses(context.fitted.training.targets, len(evaluator.rows)))
    gains, gain_covariance = scorer.means(guessed - np.array(series[count - 2 : count]))
    return CurveLosses(
        means * raised,
        np.sqrt(spread.diagonal()) * raised,
        logs[:count],
        covariance[:count, :count] + np.diag(_subsample_variance(evaluator, repeats, shares)),
        (*from_scratch.tolist(), True),
        borrowing,
        bool((gains > 2 * np.sqrt(gain_covariance.diagonal())).any()),
        (len(evaluator.test), len(evaluator.training)),
    )


class _Evaluator:
    """Scores models on unseen test rows, and on some training rows that they did not see."""

    def __init__(self, context: ReportContext, from_scratch: bool) -> None:
        fitted, origin, self.context = context.fitted, context.fitted.provenance, context
        self.test = context.unseen_test_rows[: context.affordable_queries(_MOST_QUERIES)]
        self.training = np.empty(0, np.intp)
        # Training rows help only if no distance has seen them, and the test rows are like them.
        if from_scratch and origin.split != "file" and not context.is_ordered:
            self.training = _distinct_rows(fitted)[: max(0, _ENOUGH_QUERIES - len(self.test))]
        self.rows = fitted.test.take(self.test).followed_by(fitted.training.take(self.training))
        self.in_test = np.arange(len(self.rows)) < len(self.test)
        self.scorer = context.scorer(self.test, self.training)

    def losses(self, fit: Callable[[ReportContext, Integers], Predictor], part: Integers) -> Floats:
        unseen = np.r_[np.ones(len(self.test), bool), ~np.isin(self.training, part)]
        answers = fit(self.context, part).answer(self.rows.features.take(unseen))
        return self.scorer.losses(answers.values, unseen)

    def logs(self, series: Floats) -> tuple[Floats, Floats]:
        """The logarithms of the mean losses, and their covariance."""
        means, covariance = self.scorer.means(series)
        half = np.zeros(len(means))
        if self.scorer.metric != "rmse":
            # Half a mistake is added, so that a test with none still leaves some uncertainty.
            weights = np.array([self.scorer.weights(~np.isnan(each)) for each in series])
            half = np.square(weights * self.scorer.inflation).sum(axis=1) / 2
        means = np.maximum(means + half, _LEAST_LOSS)
        return np.log(means), covariance / np.outer(means, means) + np.diag(2 * (half / means) ** 2)


def _distinct_rows(fitted: Fitted) -> Integers:
    """The training rows that are like the unseen test rows to a model that lacks their group."""
    if fitted.provenance.coarse:
        return np.arange(len(fitted.training))
    if fitted.provenance.group is None:
        return one_row_each(fitted.separation.groups)
    return one_row_each(fingerprints(fitted.training.features))


def _most_refitted_rows(context: ReportContext) -> int:
    features = context.fitted.training.features
    width = features.embedded.shape[1] or features.numbers.shape[1] + features.categories.shape[1]
    affordable = max(_FEWEST_REFITTED_ROWS, _MOST_REFITTED_CELLS // max(1, width))
    return min(MOST_REFITTED_ROWS, affordable)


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


def _without_borrowing(logs: Floats, covariance: Floats, fading: Floats) -> tuple[Floats, Floats]:
    """The last two logs are of one part, fitted from scratch and with the model's distance."""
    mix = np.column_stack([np.eye(len(fading)), fading, -fading])
    uncertainty = fading * (logs[-2] - logs[-1]) / 2
    return mix @ logs, mix @ covariance @ mix.T + np.outer(uncertainty, uncertainty)


def _with_control_variate(logs: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Test rows that were easy for the half-size models were easy for the whole model too.

    The last log is of the half-size models on the test rows alone: a control variate.
    """
    shared = covariance[:, -1] - covariance[:, -3]
    slopes = shared / max(shared[-1] - shared[-3], _LEAST_LOSS)
    return logs - slopes * (logs[-1] - logs[-3]), covariance - np.outer(slopes, shared)


def _subsample_variance(evaluator: _Evaluator, repeats: list[Floats], shares: Floats) -> Floats:
    """The variance of each log loss from which rows were drawn, taken to fall as 1 / rows."""
    seen = [
        evaluator.logs(each)[0].var(ddof=1) * share
        for each, share in zip(repeats, shares[:-1], strict=True)
        if len(each) > 1
    ]
    return sum(seen) / max(1, len(seen)) / shares / [*map(len, repeats), 1]


def subsample_order(training: TrainingSet, rng: np.random.Generator) -> Floats:
    """A number from 0 to 1 for each row, so that the rows in any stretch make a smaller sample.

    A group has one place, and each class is spread evenly. With times, the latest rows are first.
    """
    if training.times is not None:
        return (np.argsort(-training.times, kind="stable").argsort() + 0.5) / len(training)
    firsts = np.unique(training.groups, return_index=True)[1]
    order = rng.permutation(len(firsts))
    classes = training.targets[firsts[order]] if training.n_classes else np.zeros_like(order)
    counts = np.bincount(classes)
    spread = (places_among_equals(classes) + rng.random(len(counts))[classes]) / counts[classes]
    places = np.empty(len(order))
    places[order[np.argsort(spread)]] = (np.arange(len(order)) + 0.5) / len(order)
    return places[training.groups]


def _refitted(context: ReportContext, rows: Integers) -> Predictor:
    """What a fit would learn from these rows alone."""
    fitted, seed = context.fitted, context.fitted.provenance.seed
    part, separation = fitted.training.take(rows), fitted.separation.take(rows)
    with progress.shown_by(lambda *_: nullcontext(lambda _done: None)):
        return tune(part, fitted.schema, separation, balanced=fitted.balanced, seed=seed)[0]


def _retuned(context: ReportContext, rows: Integers) -> Predictor:
    """The model's own distance, with a vote and an ensemble that these rows have shaped."""
    training, distance = context.training_set.take(rows), context.distance
    vote = tune_vote(training, distance, _QUERIES_FOR_A_VOTE).vote
    model = replace(context.with_voters(rows), vote=vote)
    if len(rows) >= MOST_ROWS:  # as many as the model's own ensemble has learned from
        return model
    return replace(model, ensemble=context.ensemble_from(training, distance, vote))
