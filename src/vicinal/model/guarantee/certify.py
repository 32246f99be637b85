"""Testing a frozen model once, and bounding its error. docs/guarantee.md gives the reasoning."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.wording import counted
from vicinal.data.dataset import Examples, Features, Target
from vicinal.model.guarantee.records import (
    ClassScore,
    Evaluation,
    Guarantee,
    Metric,
    Score,
    Unit,
    assumption,
)
from vicinal.model.guarantee.scoring import (
    COVERAGE,
    Outcomes,
    class_scores,
    estimate,
    fewest_needed,
    score,
)
from vicinal.model.split.groups import Codes, Rows, count_groups, one_row_each

RepeatRule = Literal["bound twice", "natural", "reused"]
"""What test rows with a duplicate mean: possible copies, chance repeats, or the training data over
again."""

_MOST_GROUPS_PER_ROW = 0.3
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
    """Test rows. The `fresh` ones are distinct, and neither equal nor linked to a training row.

    `groups` are independent where rows are not, and may come from the column `group`. `ordered`
    rows may depend on earlier ones. `related` rows are linked to training rows. A `refusal` says
    why the rows can give an estimate but no bound.
    """

    examples: Examples
    fresh: Rows
    rule: RepeatRule
    caveats: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    group: str | None = None
    groups: Codes | None = None
    ordered: bool = False
    refusal: str | None = None
    unit: Unit = "row"
    related: Rows = field(default_factory=lambda: np.arange(0))

    @property
    def reused(self) -> bool:
        """Whether the model was trained on all of these rows, so that they test nothing."""
        all_repeat = self.rule == "bound twice" and not (len(self.fresh) or self.refusal)
        return self.rule == "reused" or all_repeat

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


def counts_by_group(groups: NDArray[Any], duplicates: NDArray[Any]) -> bool:
    """Tell whether to bound the groups' mean errors. Where groups have few different rows, one
    row of each loses little and gives the tighter binomial bound."""
    return count_groups(groups) <= _MOST_GROUPS_PER_ROW * count_groups(duplicates)


def metric_for(target: Target, balanced: bool) -> Metric:
    if target.task == "regression":
        return "rmse"
    return "balanced_error_rate" if balanced else "error_rate"


def certify(predictor: Frozen, trial: Trial, confidence: float, balanced: bool) -> Evaluation:
    """Score the test rows and bound the error on new ones."""
    target, truth, delta = predictor.target, trial.examples.targets, 1 - confidence
    regression, n_classes = target.task == "regression", len(target.classes)
    metric = metric_for(target, balanced)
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
    warnings = tuple(reasons) if trial.reused or trial.refusal else ()
    caveats, grouped = [*reasons, *trial.caveats], trial.groups is not None
    if bound is not None:
        caveats += [_LATER_ROWS] if trial.ordered else []
        caveats += _uneven_groups(everything, bound)
        caveats += _balance_caveats(classes, len(truth)) if balanced else ()
    guarantee = Guarantee(
        "absolute_error" if metric == "rmse" else metric,
        confidence,
        bound,
        COVERAGE if regression else None,
        assumption(grouped, trial.ordered, trial.unit),
        tuple(caveats),
        "test_period" if trial.ordered else "new_groups" if grouped else "new_rows",
        trial.group,
        warnings,
        trial.unit,
    )
    trained = predictor.training.targets
    guess = np.full(len(truth), trained.mean() if regression else np.bincount(trained).argmax())
    guess_error = score(replace(outcomes, answers=guess), metric, n_classes, delta).error
    second = fresh if trial.rule == "bound twice" else None
    return Evaluation(
        metric, everything, second, guess_error, guarantee, trial.notes, trial.reused, classes
    )


def related_score(predictor: Frozen, trial: Trial, metric: Metric) -> Score | None:
    """Estimate the error on the test rows that are linked to training rows, if others are not."""
    if not (len(trial.related) and len(trial.fresh)):
        return None
    rows, n_classes = trial.examples.take(trial.related), len(predictor.target.classes)
    found = estimate(predictor.answer(rows.features).values, rows.targets, metric, n_classes)
    return replace(found, groups=found.rows)


def _headline(
    trial: Trial, everything: Score, fresh: Score | None, metric: Metric, delta: float
) -> tuple[float | None, list[str]]:
    """Choose the bound to stand by, with the caveats that duplicates or too few rows call for."""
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
    unit = trial.unit
    repeats = (
        f"{everything.rows - fresh.rows:,} of the {everything.rows:,} test {unit}s repeat a "
        f"training or test {unit}"
    )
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


def _uneven_groups(everything: Score, bound: float) -> Iterator[str]:
    if everything.group_error is not None and everything.error > bound:
        yield (
            "The bound counts each group once, whatever its size. The model does worse "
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
