"""Testing a frozen model once, and bounding its error. docs/guarantee.md gives the reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal import theory
from vicinal.base import progress
from vicinal.data.dataset import Examples
from vicinal.data.spelling import counted
from vicinal.estimators.leave_one_out import error_unit
from vicinal.model.guarantee import ASSUMPTION, Evaluation, Guarantee, Score, describe_error
from vicinal.model.predictor import Predictor

COVERAGE = 0.9
FEWEST_CLASSIFIED_ROWS = 10

TwinRule = Literal["bound twice", "natural", "as given", "reused"]
"""What test rows with a twin mean: possible copies, chance repeats, the user's own choice, or
the training data over again."""


@dataclass(frozen=True)
class Trial:
    """Test rows. `fresh` lists the distinct ones that have no twin in training."""

    examples: Examples
    fresh: NDArray[np.intp]
    rule: TwinRule
    caveats: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def reused(self) -> bool:
        """Whether the model was trained on all of these rows, so that they test nothing."""
        return self.rule == "reused" or (self.rule != "natural" and not len(self.fresh))


def certify(predictor: Predictor, trial: Trial, confidence: float) -> Evaluation:
    """Score the test rows and bound the error on new ones."""
    truth, delta = trial.examples.targets, 1 - confidence
    regression = predictor.target.task == "regression"
    metric: Any = "rmse" if regression else "error_rate"
    with progress.task("Testing"):
        answers = predictor.answer(trial.examples.features).values
    score = _score_values if regression else _score_classes
    everything = score(answers, truth, delta)
    fresh = None
    if 0 < len(trial.fresh) < len(truth):
        fresh = score(answers[trial.fresh], truth[trial.fresh], delta)
    needed = theory.tolerance_sample_size(COVERAGE, delta) if regression else FEWEST_CLASSIFIED_ROWS
    bound, caveats = _headline(trial, everything, fresh, needed, metric)
    guarantee = Guarantee(
        "absolute_error" if regression else "error_rate",
        confidence,
        bound,
        COVERAGE if regression else None,
        ASSUMPTION,
        (*caveats, *trial.caveats),
    )
    known = predictor.training.targets
    guess = known.mean() if regression else np.bincount(known).argmax()
    guess_error = score(np.full(len(truth), guess), truth, delta).error
    second = fresh if trial.rule == "bound twice" else None
    notes = tuple(trial.notes)
    return Evaluation(metric, everything, second, guess_error, guarantee, notes, trial.reused)


def _headline(
    trial: Trial, everything: Score, fresh: Score | None, needed: int, metric: str
) -> tuple[float | None, list[str]]:
    """Choose the bound to stand by, with the caveats that twins or too few rows call for."""
    n_twins = everything.rows - len(trial.fresh)
    if trial.reused:
        return None, [
            "These test rows repeat the rows that the model was trained on, so their error says "
            "nothing about new rows. Test on rows that it has not seen."
        ]
    if everything.bound is None:
        return None, [
            f"A bound needs at least {needed} test rows, and there are only {everything.rows}. "
            "Add more rows."
        ]
    if fresh is None or trial.rule == "natural":
        return everything.bound, []
    repeats = f"{n_twins:,} of the {everything.rows:,} test rows repeat a training or test row"
    if trial.rule == "as given":
        return everything.bound, [
            f"{repeats}. If they are copies, the bound may be too low. On the other "
            f"{counted(fresh.rows, 'row')} the error is {describe_error(metric, fresh.error)} "
            "(an estimate)."
        ]
    if fresh.bound is None:
        return None, [f"{repeats}, and a bound needs at least {needed} that do not. Add more rows."]
    # The larger of two bounds fails only when both do, so the risk need not be divided.
    return max(everything.bound, fresh.bound), []


def _score_classes(answers: NDArray[Any], truth: NDArray[Any], delta: float) -> Score:
    n, errors = len(truth), int(np.count_nonzero(answers != truth))
    enough = n >= FEWEST_CLASSIFIED_ROWS
    return Score(n, errors / n, theory.clopper_pearson_upper(errors, n, delta) if enough else None)


def _score_values(answers: NDArray[Any], truth: NDArray[Any], delta: float) -> Score:
    errors = np.sort(np.abs(answers - truth))
    unit = error_unit(errors)
    rmse = float(np.sqrt(np.mean(np.square(errors / unit))) * unit)
    rank = theory.tolerance_rank(len(errors), COVERAGE, delta)
    return Score(len(errors), rmse, None if rank is None else float(errors[rank - 1]))
