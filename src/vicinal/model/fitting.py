"""The protocol: split first, learn on the training part, freeze the model, and test it once.

Before the split, the data only decides what each column is and which rows are related. Trying
several seeds, columns or options and keeping the best result voids the bound.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vicinal.base.errors import InputError
from vicinal.base.wording import option
from vicinal.data.assembly import without_columns
from vicinal.data.dataset import Dataset, Examples, Schema
from vicinal.learning.decision import Decision
from vicinal.learning.predictor import Predictor
from vicinal.learning.training_set import TrainingSet
from vicinal.learning.tuning import Tuning, learn_predictor
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.baseline import with_baseline
from vicinal.model.guarantee.certify import (
    Tested,
    answers_to,
    certify,
    estimate,
    metric_for,
    related_score,
)
from vicinal.model.guarantee.drift import check_guarantee
from vicinal.model.guarantee.recall import RecallGoal
from vicinal.model.guarantee.records import Evaluation, describe_error
from vicinal.model.guarantee.trials import Known, Trial, held_out_trial, new_trial
from vicinal.model.guarantee.uncertainty import with_uncertainty
from vicinal.model.privacy import left_out, uninformative_texts, without_folders, without_unweighted
from vicinal.model.refit import known_score, refit, refit_reason, rows_held
from vicinal.model.split.groups import Separation
from vicinal.model.split.leaks import Leak, leak_caveats, leaking_columns
from vicinal.model.split.plan import SplitPlan, plan_split, split_notes
from vicinal.model.split.structure import Order
from vicinal.model.split.time import instant_columns

_ROWS_WITHOUT_A_LEAK = 10_000
_BALANCED_INSTEAD = "The classes were balanced by weight instead of by oversampling."


@dataclass(frozen=True)
class Choices:
    """What the user asked of a fit."""

    confidence: float = 0.95
    seed: int = 0
    order: Order | None = None
    balanced: bool = False
    search_recall: float | None = None
    refit: bool | None = None
    trust: Collection[str] = ()
    costs: tuple[float, ...] = ()
    min_recall: tuple[int, float] | None = None
    """The number of a class, and the share of it to find."""

    @property
    def recall_goal(self) -> RecallGoal | None:
        return self.min_recall and RecallGoal(*self.min_recall, (1 - self.confidence) / 2)


class Setup(NamedTuple):
    """What is settled before any model is trained. `given` holds the rows of a separate test."""

    plan: SplitPlan
    leaks: tuple[Leak, ...]
    given: Dataset | None
    trial: Trial


def set_aside(
    data: Dataset, choices: Choices, read_test: Callable[[Dataset], Dataset] | None = None
) -> Setup:
    """Leave out the leaks, and hold out test rows or take those that are read to match the data."""

    def planned(rows: Dataset) -> SplitPlan:
        plan = plan_split(rows, choices.seed, choices.order, hold_out=read_test is None)
        return goal.with_enough_test_rows(plan) if (goal := choices.recall_goal) else plan

    data = without_folders(data)
    plan = planned(data)
    leaks = plan.leaks(choices.trust)
    if dropped := leaking_columns(leaks, dropped=True):
        # Without those columns, other rows may be equal or alike.
        first, plan = plan, planned(without_columns(data, dict.fromkeys(dropped, "leak")))
        if first.structure.ignored_identifier in dropped and not plan.structure.ignored:
            plan.structure.ignored.extend(first.structure.ignored)  # The rows are still related.
    if read_test is None:
        return Setup(plan, leaks, None, held_out_trial(plan))
    given = without_folders(read_test(plan.data))
    known = Known(plan.data.examples, plan.training_groups(), plan.provenance(given))
    trial = new_trial(given, known)
    return Setup(plan, leaks, given, replace(trial, notes=split_notes(plan) + trial.notes))


def fit_and_certify(
    data: Dataset, choices: Choices, read_test: Callable[[Dataset], Dataset] | None = None
) -> Fitted:
    """Fit on `data`, and test on a held-out part, or on rows that are read to match the data."""
    if choices.balanced and data.schema.target.task == "regression":
        raise InputError(
            f"{data.schema.target.name!r} was read as a quantity, so it has no classes to balance. "
            f"Leave out {option('class_weight')}, or add {option('task', 'classification')}."
        )
    plan, leaks, given, trial = set_aside(data, choices, read_test)
    origin, groups, goal = plan.provenance(given), plan.training_groups(), choices.recall_goal
    if plan.synthetic and not choices.balanced:
        trial = replace(trial, notes=(*trial.notes, _BALANCED_INSTEAD))

    levelless = tuple(replace(each, levels=()) for each in plan.data.schema.categories)
    as_read = replace(plan.data.schema, categories=levelless)
    if texts := uninformative_texts(plan, choices.trust):
        narrowed = left_out(replace(plan.data, examples=trial.examples), texts)
        plan = replace(plan, data=left_out(plan.data, texts))
        given = given and left_out(given, texts)
        trial = replace(trial, examples=narrowed.examples)

    schema, seed, balanced = plan.data.schema, choices.seed, choices.balanced or plan.synthetic > 0
    if goal:
        goal.check(trial, schema.target)
    predictor, tuning = tune(plan.training, schema, plan.separation, balanced=balanced, seed=seed)
    predictor = with_uncertainty(predictor, plan.separation, schema, seed)
    if choices.search_recall is not None:
        predictor = predictor.with_recall(choices.search_recall, seed)

    caveats = leak_caveats(leaks, _error_without(plan, trial, leaks, balanced))
    trial = replace(trial, caveats=(*caveats, *trial.caveats))

    def test(model: Predictor) -> tuple[Tested, Evaluation]:
        tested = answers_to(model, trial.examples)
        candidates = model.decision.candidates if model.decision else 1
        result = certify(tested, trial, choices.confidence, balanced, candidates=candidates)
        known = result.known_rows or known_score(plan, model, result.metric)
        recall = goal.guarantee(tested, trial, candidates) if goal and model.decision else None
        return tested, replace(with_baseline(result, plan, given), known_rows=known, recall=recall)

    (tested, evaluation), vote_evaluation = test(predictor), None
    if goal or choices.costs:
        decision = goal.decision(predictor, plan, trial) if goal else Decision(choices.costs)
        predictor, vote_evaluation = replace(predictor, decision=decision), evaluation
        tested, evaluation = test(predictor)
    fitted = Fitted(
        schema=schema,
        as_read=as_read,
        predictor=predictor,
        tuning=tuning,
        provenance=origin,
        test=trial.examples,
        evaluation=evaluation,
        calibration=trial.samples,
        trained_groups=groups,
        leaks=leaks,
        separation=plan.separation,
        vote_evaluation=vote_evaluation,
    )
    reason = refit_reason(plan, choices.refit, goal is not None)
    fitted = without_unweighted(refit(fitted, plan, given, reason) if reason else fitted)
    # The report needs them, and on a large table they are the longest search of the fit.
    vars(fitted)["test_answers"] = tested.answers
    return fitted


def tune(
    rows: Examples, schema: Schema, separation: Separation, *, balanced: bool, seed: int
) -> tuple[Predictor, Tuning]:
    """Learn a predictor from rows in random order. With `balanced`, every class counts equally."""
    distance, vote, ensemble, tuning = learn_predictor(
        TrainingSet.of(rows, schema.target, separation.groups, separation.times, balanced),
        schema,
        certain_groups=separation.certain,
        instants=instant_columns(rows, schema),
        seed=seed,
    )
    return Predictor(rows, distance, vote, schema.target, ensemble=ensemble), tuning


def evaluate_on(fitted: Fitted, data: Dataset, confidence: float) -> Evaluation:
    """Test a saved model and its guarantee. Rows linked to its own get a separate estimate."""
    first_test = None if fitted.has_test_voters else fitted.test
    known = Known(fitted.saved.training, fitted.trained_groups, fitted.provenance, first_test)
    data = left_out(data, fitted.unweighted)
    trial = new_trial(data, known, np.any([*rows_held(fitted, data.examples)], axis=0))
    kept = leak_caveats([leak for leak in fitted.leaks if not leak.dropped])
    trial = replace(trial, caveats=(*kept, *trial.caveats))
    tested, target = answers_to(fitted.saved, trial.examples), fitted.schema.target
    known_rows = related_score(tested, trial, fitted.evaluation.metric)
    if (related := trial.related) is not None:
        trial = trial.without(related, f"equal or linked to a training {trial.unit}")
        tested = tested.take(~related)
    checks = check_guarantee(fitted.evaluation, tested.answers, trial, target, 1 - confidence)
    evaluation = certify(tested, trial, confidence, fitted.balanced)
    return replace(evaluation, known_rows=known_rows, checks=checks)


def _error_without(
    plan: SplitPlan, trial: Trial, leaks: Sequence[Leak], balanced: bool
) -> str | None:
    """Test a second model, which lacks the columns that nearly decide the target."""
    names = dict.fromkeys(leaking_columns(leaks, dropped=False), "")
    if not names or trial.reused or {*plan.data.schema.used} <= {*names}:
        return None

    def lacking(examples: Examples) -> Dataset:
        some = examples.take(np.arange(min(len(examples), _ROWS_WITHOUT_A_LEAK)))
        return without_columns(replace(plan.data, examples=some), names)

    training, test = lacking(plan.training), lacking(trial.examples).examples
    schema, separation = training.schema, plan.separation.take(np.arange(len(training.examples)))
    other, _ = tune(training.examples, schema, separation, balanced=balanced, seed=plan.seed)
    metric, answers = metric_for(schema.target, balanced), other.answer(test.features).values
    score = estimate(answers, test.targets, metric, len(schema.target.classes))
    return describe_error(metric, score.error)
