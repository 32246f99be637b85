"""The thresholds that a model's test rows set for sets, intervals, "unknown" and abstention.

The test rows can calibrate them since the model never saw those. After a split by time or a refit,
they give only estimates. One threshold would mostly miss a rare class, so classes with enough test
rows (9 for 90% coverage) are also calibrated alone, and the rest together, as in Mondrian conformal
prediction. Each such set of classes is a stratum.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers, Mask
from vicinal.base.checks import check_probability
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, exact_percent, percent, shortened
from vicinal.data.dataset import Examples, Features
from vicinal.learning.decision import NEVER, Decision
from vicinal.learning.predictor import Answers, Predictor
from vicinal.model import abstention, conformal
from vicinal.model.conformal import Classes, Novelty, fewest_rows, threshold
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.uncertainty import fold_splits
from vicinal.model.split.groups import members

Samples = Sequence[Integers]

_COVERAGE, _REJECTIONS = "The coverage", "The rate of false rejections"
_MOST_NAMED_CLASSES = 3
_MOST_TRAINING_ROWS = 200


class Stratum(NamedTuple):
    """Classes that share a threshold, and the positions of their test rows in one sample."""

    classes: Classes
    rows: Integers


class Calibration:
    """The tested predictor scores the test rows, on first use. The saved one answers new rows."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self._found: dict[tuple[str, float], tuple[list[Stratum], dict[Classes, float]]] = {}
        self._least_confidence: dict[float, float] = {}

    def sets(self, saved: Predictor, rows: Features, coverage: float) -> conformal.ClassSets:
        """For each row, classes that hold the true one with this probability."""
        fitted, coverage = self._fitted, check_probability(_COVERAGE, coverage)
        most = np.full(
            len(fitted.schema.target.classes), self._threshold(self._nonconformity, coverage)
        )
        by_stratum = self._stratum_thresholds(
            _COVERAGE,
            coverage,
            fewest_rows(coverage),
            lambda each: self._nonconformity[each.rows],
            lambda voting, asked, _: conformal.calibration_scores(voting, asked),
        )
        for classes, own in by_stratum.items():
            np.maximum.at(most, list(classes), own)
        return conformal.class_sets(saved, rows, most)

    def intervals(self, answers: Answers, coverage: float) -> Floats:
        """For each row, two ends that hold the true value with this probability."""
        scores, limits = self._within_limits
        most = self._threshold(scores, check_probability(_COVERAGE, coverage))
        return conformal.intervals(self._fitted.saved, answers, most).clip(*limits)

    def unknown(self, rows: Features, answers: Answers, rate: float) -> Mask:
        """Mark strange rows. One of a known class is marked with a chance of at most `rate`."""
        fitted, test, usual = self._fitted, self._fitted.test, self._fitted.tuning.usual
        if fitted.schema.target.task == "regression":
            raise InputError('This model predicts a quantity, so it has no "unknown" class.')
        coverage = round(1 - check_probability(_REJECTIONS, rate), 12)
        known, needed = np.isin(test.targets, fitted.training.targets), fewest_rows(coverage)
        samples = [sample[known[sample]] for sample in self._samples('"unknown"', needed)]
        most = threshold(self._strangeness, samples, coverage)
        if most == np.inf:
            least = math.ceil(1e4 / (min(map(len, samples)) + 1)) / 1e4
            raise InputError(
                f"{self._can_guarantee(samples)} a rate of false rejections of {least} or more. "
                "Allow more, or fit on more rows."
            )
        self._qualify(_REJECTIONS)
        by_stratum = self._stratum_thresholds(
            _REJECTIONS,
            coverage,
            # A stranger passes if any class accepts it, so many classes need steadier thresholds.
            max(needed, 2 * len(fitted.schema.target.classes)),
            lambda each: self._tested.from_classes(test.features.take(each.rows), each.classes),
            lambda voting, asked, own: Novelty(voting, usual).from_classes(asked.features, own),
        )
        strange = self._saved.strangeness(rows, answers.distances[:, 0]) > most
        suspects = np.flatnonzero(strange)
        strange[suspects] = self._saved.beyond(rows.take(suspects), by_stratum)
        return strange

    def sure(self, rows: Features, answers: Answers, max_error: float) -> Mask:
        """Mark rows on which at most `max_error` of the answers are wrong, and say how many."""
        fitted, guarantee = self._fitted, self._fitted.evaluation.guarantee
        max_error, unit = check_probability("The largest error", max_error), guarantee.unit
        # The answers may themselves depend on the test rows, by a recall's threshold.
        delta = (1 - guarantee.confidence) / (fitted.predictor.decision or Decision()).candidates
        needed, asked = abstention.fewest_rows(max_error, delta), exact_percent(max_error)
        samples = self._samples("an error rate", needed)
        cure = f"Allow a larger error, or fit on more {unit}s."
        if (count := min(map(len, samples))) < needed:
            least = percent(1 - delta ** (1 / count), upward=True)
            raise InputError(
                f"To guarantee an error of {asked} takes at least {needed:,} independent test "
                f"{unit}s, and the model has {count:,}, which could show {least} at best. {cure}"
            )
        if (found := self._least_confidence.get(max_error)) is None:
            with progress.task("Finding the confidence threshold"):
                found = abstention.confidence_threshold(fitted, samples, max_error, delta)
            self._least_confidence[max_error] = found
        sure = abstention.is_sure(fitted.saved, rows, answers, found)
        share = f"Answered {sure.sum():,} of {counted(len(sure), unit)}"
        if found == NEVER:
            progress.notice(f"{share}: no threshold can guarantee an error of {asked}. {cure}")
            return sure
        scope = f" for a random {unit} of a new group" * guarantee.by_group
        promise = (
            f"With {exact_percent(guarantee.confidence)} confidence, at most {asked} of such "
            f"answers are wrong{scope}, if {guarantee.assumes}"
        )
        if guarantee.scope == "test_period" or fitted.refitted:
            promise = f"In the test, under {asked} of such answers were wrong"
        progress.notice(f"{share} ({percent(sure.sum() / max(1, len(sure)))}). {promise}.")
        self._qualify("The error of these answers")
        return sure

    def _threshold(self, scores: Floats, coverage: float) -> float:
        """The score that a new row's true target stays within, with this probability."""
        samples = self._samples("a coverage", fewest_rows(coverage))
        most = threshold(scores, samples, coverage)
        if most == np.inf:
            reached = min(np.isfinite(scores[s]).sum() / (len(s) + 1) for s in samples)
            raise InputError(
                f"{self._can_guarantee(samples)} a coverage of at most "
                f"{math.floor(1e4 * reached) / 1e4}. Ask for less, or fit on more rows."
            )
        self._qualify(_COVERAGE)
        return most

    def _stratum_thresholds(
        self,
        promise: str,
        coverage: float,
        enough: int,
        test_scores: Callable[[Stratum], Floats],
        held_out_scores: Callable[[Predictor, Examples, Classes], Floats],
    ) -> dict[Classes, float]:
        """Each stratum's threshold, where a class with `enough` test rows is one by itself.

        Too few rows promise less than was asked, by their largest score. Training rows then help to
        estimate the rest: `held_out_scores` scores some of them, under a predictor that lacks them.
        """
        if (promise, coverage) not in self._found:
            strata, thresholds = list(_strata(self._fitted, enough)), dict[Classes, float]()
            for each in strata:
                scores, floor = test_scores(each), thresholds.get(each.classes, -np.inf)
                if len(scores) < fewest_rows(coverage):
                    floor, folds = scores.max(initial=floor), _held_out(self._fitted, each.classes)
                    more = [held_out_scores(*fold, each.classes) for fold in folds]
                    scores = np.concatenate([scores, *more])
                most = threshold(scores, [np.arange(len(scores))], coverage)
                thresholds[each.classes] = max(floor, min(most, scores.max(initial=-np.inf)))
            self._found[promise, coverage] = strata, thresholds
        strata, thresholds = self._found[promise, coverage]
        self._name_pool(promise, strata, fewest_rows(coverage), enough)
        return thresholds

    @cached_property
    def _nonconformity(self) -> Floats:
        return conformal.calibration_scores(self._fitted.predictor, self._fitted.test)

    @cached_property
    def _within_limits(self) -> tuple[Floats, tuple[float, float]]:
        return conformal.within_limits(self._fitted, self._nonconformity)

    @cached_property
    def _strangeness(self) -> Floats:
        rows = self._fitted.test.features
        distances, _ = self._fitted.predictor.neighbors(rows, 1)
        return self._tested.strangeness(rows, distances[:, 0])

    @cached_property
    def _tested(self) -> Novelty:
        return Novelty(self._fitted.predictor, self._fitted.tuning.usual)

    @cached_property
    def _saved(self) -> Novelty:
        fitted = self._fitted
        return Novelty(fitted.saved, fitted.tuning.usual) if fitted.refitted else self._tested

    def _samples(self, purpose: str, needed: int) -> Samples:
        if not self._fitted.calibration:
            raise InputError(
                "This model's test rows are all equal or linked to its training rows, so they "
                f"cannot calibrate {purpose}. Fit it again with test rows that it has not seen."
            )
        samples = self._fitted.calibration
        # Too few guessed groups are no reason to refuse what is an estimate anyway.
        if self._fitted.refitted and min(map(len, samples)) < needed:
            return [np.arange(len(self._fitted.test))]
        return samples

    def _can_guarantee(self, samples: Samples) -> str:
        return f"The model's {min(map(len, samples)):,} independent test rows can guarantee"

    def _qualify(self, promise: str) -> None:
        if self._fitted.evaluation.guarantee.scope == "test_period":
            progress.notice(f"{promise} is an estimate: later rows may differ from those tested.")
        elif self._fitted.refitted:
            progress.notice(f"{promise} is an estimate: the model was refitted after its test.")

    def _name_pool(self, promise: str, strata: list[Stratum], needed: int, enough: int) -> None:
        """Say which classes have too few test rows for a promise of their own."""
        labels = self._fitted.schema.target.classes
        pools = [each for each in strata if len(each.classes) > 1 or len(each.rows) < needed]
        if not pools:
            return
        classes, rows = pools[-1]  # The last sample is the smallest.
        names = ", ".join(shortened(repr(labels[each])) for each in classes)
        names = f"class {names}" if len(classes) == 1 else f"classes {names}"
        if len(classes) > _MOST_NAMED_CLASSES:
            names = f"{len(classes):,} classes"
        if len(rows) < needed:
            progress.notice(
                f"{promise} is an estimate for {names}, with {counted(len(rows), 'test row')}. "
                f"A guarantee needs {needed:,}."
            )
        else:
            progress.notice(
                f"{promise} is guaranteed only for {names} taken together. A guarantee for one "
                f"class needs {enough:,} test rows of that class."
            )


def _strata(fitted: Fitted, enough: int) -> Iterator[Stratum]:
    """For each sample: each trained class that has `enough` test rows, and then the rest."""
    if not fitted.predictor.by_class:
        return
    trained = np.unique(fitted.training.targets)
    for sample in fitted.calibration:
        labels = fitted.test.targets[sample]
        rows = members(labels)
        counts = np.array([len(rows.get(each, ())) for each in trained])
        yield from (Stratum((int(each),), sample[rows[each]]) for each in trained[counts >= enough])
        if (counts < enough).any():
            # Classes with just enough rows join too. Counting the new row, they are no larger than
            # its class may be, and exchangeability needs a rule that treats all rows alike.
            pooled = trained[counts <= enough]
            yield Stratum(tuple(pooled.tolist()), sample[np.isin(labels, pooled)])


def _held_out(fitted: Fitted, classes: Classes) -> Iterator[tuple[Predictor, Examples]]:
    """Folds of these classes' training rows, each with a predictor that lacks their groups."""
    labels, separation = fitted.training.targets, fitted.separation
    rows = np.flatnonzero(np.isin(labels, classes))
    for _, queries in fold_splits(separation, rows, _MOST_TRAINING_ROWS):
        voters = np.flatnonzero(~np.isin(separation.groups, separation.groups[queries]))
        # A class's only row would look as strange as a row can.
        queries = queries[np.isin(labels[queries], labels[voters])]
        if len(queries):
            yield from fitted.predictor.held_out(voters, queries)
