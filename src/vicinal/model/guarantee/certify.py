"""Testing a frozen model once, and bounding its error. docs/guarantee.md gives the reasoning."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.data.dataset import Examples, Features, Target
from vicinal.data.spelling import counted
from vicinal.model.guarantee import (
    ClassScore,
    Evaluation,
    Guarantee,
    Metric,
    Score,
    Unit,
    assumption,
)
from vicinal.model.guarantee.scoring import COVERAGE, Outcomes, class_scores, fewest_needed, score
from vicinal.model.guarantee.wording import describe_error
from vicinal.model.split.groups import Codes, one_row_each
from vicinal.model.split.planning import Remarks

TwinRule = Literal["bound twice", "natural", "as given", "reused"]
"""What test rows with a twin mean: possible copies, chance repeats, the user's own choice, or
the training data over again."""

_REUSED = (
    "These test {unit}s repeat the {unit}s that the model was trained on, so their error says "
    "nothing about new {unit}s. Test on {unit}s that it has not seen."
)
_LATER_ROWS = (
    "The test rows come from one period, so the error on later rows may be higher. "
    "Check the model on them with vicinal evaluate."
)


class Frozen(Protocol):
    """Any model that will not change again. Its answers have `values`."""

    @property
    def target(self) -> Target: ...
    @property
    def training(self) -> Examples: ...
    def answer(self, rows: Features, /) -> Any: ...


@dataclass(frozen=True)
class Trial:
    """Test rows. `fresh` lists the distinct ones that have no twin in training.

    `groups` codes the column `group`. `ordered` rows may depend on earlier ones. A `refusal` says
    why the rows can give an estimate but no bound.
    """

    examples: Examples
    fresh: NDArray[np.intp]
    rule: TwinRule
    remarks: Remarks
    group: str | None = None
    groups: Codes | None = None
    ordered: bool = False
    refusal: str | None = None
    unit: Unit = "row"

    @property
    def reused(self) -> bool:
        """Whether the model was trained on all of these rows, so that they test nothing."""
        return self.rule == "reused" or (self.rule != "natural" and not len(self.fresh))

    @property
    def has_repeats(self) -> bool:
        return 0 < len(self.fresh) < len(self.examples)

    @property
    def samples(self) -> tuple[NDArray[np.intp], ...]:
        """Samples of the rows, of which at least one is as good as independent."""
        if self.reused or self.refusal:
            return ()
        samples = [np.arange(len(self.examples))]
        samples += [self.fresh] if self.rule == "bound twice" and self.has_repeats else []
        groups = self.groups
        return tuple(
            each if groups is None else each[one_row_each(groups[each])] for each in samples
        )


def certify(predictor: Frozen, trial: Trial, confidence: float, balanced: bool) -> Evaluation:
    """Score the test rows and bound the error on new ones."""
    target, truth, delta = predictor.target, trial.examples.targets, 1 - confidence
    regression, n_classes = target.task == "regression", len(target.classes)
    metric: Metric = "rmse" if regression else "balanced_error_rate" if balanced else "error_rate"
    with progress.task("Testing"):
        answers = predictor.answer(trial.examples.features).values
    outcomes = Outcomes(answers, truth, trial.groups, trial.ordered)
    everything = score(outcomes, metric, n_classes, delta)
    fresh = None
    if trial.has_repeats:
        fresh = score(outcomes.take(trial.fresh), metric, n_classes, delta)
    if trial.reused or trial.refusal:
        everything, fresh = replace(everything, bound=None), None
    bound, reasons = _headline(trial, everything, fresh, metric, delta)
    classes = () if trial.reused else _classes(outcomes, trial, target, delta, bound is not None)
    warnings = (*(reasons if trial.reused or trial.refusal else ()), *trial.remarks.warnings)
    caveats = [*reasons, *trial.remarks.warnings, *trial.remarks.caveats]
    if bound is not None:
        caveats += [_LATER_ROWS] if trial.ordered else []
        caveats += _uneven_groups(trial, everything, bound)
        caveats += _balance_caveats(classes, len(truth)) if balanced else ()
    guarantee = Guarantee(
        "absolute_error" if metric == "rmse" else metric,
        confidence,
        bound,
        COVERAGE if regression else None,
        assumption(trial.group, trial.ordered, trial.unit),
        tuple(caveats),
        "test_period" if trial.ordered else "new_groups" if trial.group else "new_rows",
        trial.group,
        warnings,
        trial.unit,
    )
    known = predictor.training.targets
    guess = np.full(len(truth), known.mean() if regression else np.bincount(known).argmax())
    guess_error = score(replace(outcomes, answers=guess), metric, n_classes, delta).error
    second = fresh if trial.rule == "bound twice" else None
    notes = tuple(trial.remarks.notes)
    return Evaluation(
        metric, everything, second, guess_error, guarantee, notes, trial.reused, classes
    )


def _headline(
    trial: Trial, everything: Score, fresh: Score | None, metric: Metric, delta: float
) -> tuple[float | None, list[str]]:
    """Choose the bound to stand by, with the caveats that twins or too few rows call for."""
    if trial.reused:
        return None, [_REUSED.format(unit=trial.unit)]
    if trial.refusal:
        return None, [trial.refusal]
    needed = fewest_needed(metric, trial.ordered, delta)
    units = "groups" if everything.groups and metric == "rmse" else f"{trial.unit}s"
    if everything.bound is None:
        count = everything.groups if units == "groups" else everything.rows
        return None, [
            f"A bound needs at least {needed} test {units}, and there are only {count}. "
            f"Add more {units}."
        ]
    if fresh is None or trial.rule == "natural":
        return everything.bound, []
    n_twins = everything.rows - fresh.rows
    unit = trial.unit
    repeats = (
        f"{n_twins:,} of the {everything.rows:,} test {unit}s repeat a training or test {unit}"
    )
    if trial.rule == "as given":
        return everything.bound, [
            f"{repeats}. If they are copies, the bound may be too low. On the other "
            f"{counted(fresh.rows, 'row')} the error is {describe_error(metric, fresh.error)} "
            "(an estimate)."
        ]
    if fresh.bound is None:
        return None, [
            f"{repeats}, and a bound needs at least {needed} {units} that do not. Add more {units}."
        ]
    # The larger of two bounds fails only when both do, so the risk need not be divided.
    return max(everything.bound, fresh.bound), []


def _classes(
    outcomes: Outcomes, trial: Trial, target: Target, delta: float, bounded: bool
) -> tuple[ClassScore, ...]:
    """Score every class, bounding it twice where the headline is."""
    if target.task == "regression":
        return ()
    everything = fresh = class_scores(outcomes, delta)
    if trial.rule == "bound twice" and trial.has_repeats:
        fresh = class_scores(outcomes.take(trial.fresh), delta)
    scores = []
    for number, label in enumerate(target.classes):
        first, second = everything.get(number), fresh.get(number)
        bound = None
        if bounded and first and second:
            bound = max(first.bound or 1.0, second.bound or 1.0)
        rows, error = (first.rows, first.error) if first else (0, None)
        scores.append(ClassScore(label, rows, error, bound))
    return tuple(scores)


def _uneven_groups(trial: Trial, everything: Score, bound: float) -> Iterator[str]:
    if everything.group_error is not None and everything.error > bound:
        yield (
            f"The bound counts each {trial.group!r} once, whatever its size. The model does worse "
            "on the large groups, so its error over all rows is above the bound."
        )


def _balance_caveats(classes: tuple[ClassScore, ...], n_rows: int) -> Iterator[str]:
    if untested := sum(not each.rows for each in classes):
        yield (
            f"No test row belongs to {untested:,} of the {len(classes):,} classes. The estimate "
            "leaves those out, and the bound takes them as always wrong."
        )
    if unknown := n_rows - sum(each.rows for each in classes):
        yield (
            f"The balanced error leaves out {counted(unknown, 'test row')} of classes that the "
            "model does not know."
        )
