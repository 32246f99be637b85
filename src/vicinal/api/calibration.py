"""The thresholds that a model's test rows set for prediction sets, intervals and "unknown"."""

import math
from collections.abc import Sequence
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.data.dataset import Features
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee import conformal
from vicinal.model.guarantee.novelty import strangeness
from vicinal.model.predictor import Answers

Samples = Sequence[NDArray[np.intp]]


class Calibration:
    """The test rows are scored once, on first use."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    def threshold(self, coverage: float) -> float:
        """The score that a new row's true target stays within, with this probability."""
        if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
            raise InputError(
                f"The coverage must be between 0 and 1, not {coverage!r}. For 90%, give 0.9."
            )
        samples = self._samples("a coverage")
        most = conformal.threshold(self._misfits, samples, float(coverage))
        if most == np.inf:
            reached = min(np.isfinite(self._misfits[s]).sum() / (len(s) + 1) for s in samples)
            raise InputError(
                f"{self._can_promise(samples)} a coverage of at most "
                f"{math.floor(1e4 * reached) / 1e4}. Ask for less, or fit on more rows."
            )
        self._qualify("The coverage")
        return most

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
        samples = [sample[known[sample]] for sample in self._samples('"unknown"')]
        most = conformal.threshold(self._strangeness, samples, round(1 - float(rate), 12))
        if most == np.inf:
            least = math.ceil(1e4 / (min(map(len, samples)) + 1)) / 1e4
            raise InputError(
                f"{self._can_promise(samples)} a rate of false rejections of {least} or more. "
                "Allow more, or fit on more rows."
            )
        self._qualify("The rate of false rejections")
        return strangeness(fitted, rows, answers.distances[:, 0]) > most

    @cached_property
    def _misfits(self) -> NDArray[np.float64]:
        return conformal.calibration_scores(self._fitted.predictor, self._fitted.test)

    @cached_property
    def _strangeness(self) -> NDArray[np.float64]:
        rows = self._fitted.test.features
        distances, _ = self._fitted.predictor.space.neighbors(rows, 1)
        return strangeness(self._fitted, rows, distances[:, 0])

    def _samples(self, purpose: str) -> Samples:
        if not self._fitted.calibration:
            raise InputError(
                f"This model's test rows repeat its training rows, so they cannot calibrate "
                f"{purpose}. Fit it again with test rows that it has not seen."
            )
        return self._fitted.calibration

    def _can_promise(self, samples: Samples) -> str:
        return f"The model's {min(map(len, samples)):,} independent test rows can promise"

    def _qualify(self, promise: str) -> None:
        if self._fitted.evaluation.guarantee.scope == "test_period":
            progress.notice(f"{promise} is an estimate: later rows may differ from those tested.")
