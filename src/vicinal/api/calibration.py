"""The thresholds that a model's test rows set for prediction sets, intervals and "unknown"."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, shortened
from vicinal.data.dataset import Features
from vicinal.learning.predictor import Answers
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee import conformal
from vicinal.model.guarantee.conformal import (
    Stratum,
    fewest_rows,
    fewest_rows_for_unknown,
    strata,
    stratum_threshold,
)
from vicinal.model.guarantee.novelty import Classes, Novelty

Samples = Sequence[Integers]

_MOST_NAMED_CLASSES = 3


class Calibration:
    """The tested predictor scores the test rows, on first use. The saved one answers new rows."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self._found_strata: dict[int, list[Stratum]] = {}
        self._set_thresholds: dict[float, Floats] = {}
        self._unknown_thresholds: dict[float, dict[Classes, float]] = {}

    def sets(self, rows: Features, coverage: float) -> conformal.ClassSets:
        """For each row, classes that hold the true one with this probability."""
        most = self._threshold(self._misfits, coverage)
        coverage = float(coverage)
        if coverage not in self._set_thresholds:
            self._set_thresholds[coverage] = self._class_thresholds(coverage)
        self._name_pool("The coverage", coverage, fewest_rows(coverage))
        thresholds = np.maximum(self._set_thresholds[coverage], most)
        return conformal.class_sets(self._fitted.saved, rows, thresholds)

    def intervals(self, answers: Answers, coverage: float) -> Floats:
        """For each row, two ends that hold the true value with this probability."""
        scores, limits = self._within_limits
        most = self._threshold(scores, coverage)
        return conformal.intervals(self._fitted.saved, answers, most).clip(*limits)

    def unknown(self, rows: Features, answers: Answers, rate: float) -> NDArray[np.bool_]:
        """Mark strange rows. One of a known class is marked with a chance of at most `rate`."""
        fitted = self._fitted
        if fitted.schema.target.task == "regression":
            raise InputError('This model predicts a quantity, so it has no "unknown" class.')
        if not isinstance(rate, Real) or not 0 < float(rate) < 1:
            raise InputError(
                f"The rate of false rejections must be between 0 and 1, not {rate!r}. "
                "For 5%, give 0.05."
            )
        known = np.isin(fitted.test.targets, fitted.training.targets)
        coverage = round(1 - float(rate), 12)
        samples = [sample[known[sample]] for sample in self._samples('"unknown"', coverage)]
        most = conformal.threshold(self._strangeness, samples, coverage)
        if most == np.inf:
            least = math.ceil(1e4 / (min(map(len, samples)) + 1)) / 1e4
            raise InputError(
                f"{self._can_promise(samples)} a rate of false rejections of {least} or more. "
                "Allow more, or fit on more rows."
            )
        promise = "The rate of false rejections"
        self._qualify(promise)
        self._name_pool(promise, coverage, fewest_rows_for_unknown(fitted, coverage))
        if coverage not in self._unknown_thresholds:
            self._unknown_thresholds[coverage] = self._stratum_strangeness(coverage)
        strange = self._saved.strangeness(rows, answers.distances[:, 0]) > most
        suspects = np.flatnonzero(strange)
        strange[suspects] = self._saved.beyond(
            rows.take(suspects), self._unknown_thresholds[coverage]
        )
        return strange

    def _threshold(self, scores: Floats, coverage: float) -> float:
        """The score that a new row's true target stays within, with this probability."""
        if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
            raise InputError(
                f"The coverage must be between 0 and 1, not {coverage!r}. For 90%, give 0.9."
            )
        samples = self._samples("a coverage", float(coverage))
        most = conformal.threshold(scores, samples, float(coverage))
        if most == np.inf:
            reached = min(np.isfinite(scores[s]).sum() / (len(s) + 1) for s in samples)
            raise InputError(
                f"{self._can_promise(samples)} a coverage of at most "
                f"{math.floor(1e4 * reached) / 1e4}. Ask for less, or fit on more rows."
            )
        self._qualify("The coverage")
        return most

    def _strata(self, enough: int) -> list[Stratum]:
        if enough not in self._found_strata:
            self._found_strata[enough] = list(strata(self._fitted, enough))
        return self._found_strata[enough]

    def _class_thresholds(self, coverage: float) -> Floats:
        fitted = self._fitted

        def held_out(voters: Integers, queries: Integers) -> Floats:
            voting = fitted.predictor.among(voters)
            return conformal.calibration_scores(voting, fitted.training.take(queries))

        thresholds = np.full(len(fitted.schema.target.classes), -np.inf)
        for each in self._strata(fewest_rows(coverage)):
            most = stratum_threshold(fitted, each, self._misfits[each.rows], coverage, held_out)
            np.maximum.at(thresholds, list(each.classes), most)
        return thresholds

    def _stratum_strangeness(self, coverage: float) -> dict[Classes, float]:
        fitted, thresholds = self._fitted, dict[Classes, float]()
        for each in self._strata(fewest_rows_for_unknown(fitted, coverage)):
            scores = self._tested.from_classes(fitted.test.features.take(each.rows), each.classes)
            held_out = partial(self._tested.held_out, each.classes)
            most = stratum_threshold(fitted, each, scores, coverage, held_out)
            thresholds[each.classes] = max(most, thresholds.get(each.classes, most))
        return thresholds

    @cached_property
    def _misfits(self) -> Floats:
        return conformal.calibration_scores(self._fitted.predictor, self._fitted.test)

    @cached_property
    def _within_limits(self) -> tuple[Floats, tuple[float, float]]:
        return conformal.within_limits(self._fitted, self._misfits)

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

    def _samples(self, purpose: str, coverage: float) -> Samples:
        if not self._fitted.calibration:
            raise InputError(
                f"This model's test rows are all equal or linked to its training rows, so they "
                f"cannot calibrate {purpose}. Fit it again with test rows that it has not seen."
            )
        samples = self._fitted.calibration
        # Too few guessed groups are no reason to refuse what is an estimate anyway.
        if self._fitted.refitted and min(map(len, samples)) < fewest_rows(coverage):
            return [np.arange(len(self._fitted.test))]
        return samples

    def _can_promise(self, samples: Samples) -> str:
        return f"The model's {min(map(len, samples)):,} independent test rows can promise"

    def _qualify(self, promise: str) -> None:
        if self._fitted.evaluation.guarantee.scope == "test_period":
            progress.notice(f"{promise} is an estimate: later rows may differ from those tested.")
        elif self._fitted.refitted:
            progress.notice(f"{promise} is an estimate: the model was refitted after its test.")

    def _name_pool(self, promise: str, coverage: float, enough: int) -> None:
        """Say which classes have too few test rows for a promise of their own."""
        needed, labels = fewest_rows(coverage), self._fitted.schema.target.classes
        found = self._strata(enough)
        pools = [each for each in found if len(each.classes) > 1 or len(each.rows) < needed]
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
                f"{promise} holds for {names} together. To hold for one class by itself, it "
                f"needs {enough:,} test rows of that class."
            )
