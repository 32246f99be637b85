"""How low the error of any model could be: a ceiling, two floors, and the user's goal."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from vicinal import theory
from vicinal.base import progress
from vicinal.base.arrays import Floats
from vicinal.findings.baselines.measure import Baselines, bound_of, compare_baselines, errors_of
from vicinal.findings.baselines.models import one_quiet_thread
from vicinal.findings.best_error.cross_validation import (
    FEWEST_VALIDATED_ROWS,
    ONE_SIDED,
    STANDARD_ERRORS,
    CrossValidation,
    ModelName,
)
from vicinal.findings.best_error.floors import ConflictFloor, conflict_floor, noise_variance
from vicinal.findings.context import ReportContext, first_reason
from vicinal.findings.losses import FEWEST_SCORED_ROWS
from vicinal.model.guarantee.records import ErrorMetric

METHOD = """
Neighbors and up to three baselines are cross-validated within the training rows. Groups and
duplicates stay in one fold, and the distance and k are learned again in each. The floor is
estimated only if the best model clearly beats the constant baseline and the error has leveled off:
with a quarter of the rows, the least loss is at most 1.15 times as large. It is no bound, since a
pattern that no model finds looks like noise, and no method can rule that out.

For classification, the 1-nearest-neighbor error with unlimited rows is less than twice the Bayes
error (Cover and Hart, 1967). The estimated floor assumes that the best model is no worse, and
inverts that limit at the lower 95% limit of its error, or at a test error below that. The
achievable error is the model's own bound or, if another model led in cross-validation, the lesser
of their two bounds, each at half the risk.

For classification, any model also gets at least the minority wrong among equal rows. A lower
confidence limit on that share is a guaranteed floor. It is given only if no row is repeated with
its label, or if the columns allow so few different rows that repeats are natural.

For regression, the 1-nearest-neighbor squared error with unlimited rows is twice the noise. The
estimated floor assumes that the best model is no worse, and halves the lower 95% limit of its
squared error, or goes lower if the noise does. The noise comes from the Gamma test on ten
neighbors, is capped at the best error found, and is often somewhat too high. No RMSE can be
guaranteed, since one unseen outlier could spoil it.
"""

Withheld = Literal[
    "reused",
    "dependent",
    "time_order",
    "groups_unknown",
    "constant_target",
    "too_few_rows",
    "no_better_than_guessing",
    "still_falling",
    "maybe_falling",
    "near_zero",
]
GoalVerdict = Literal["reached", "plausible", "unlikely", "unknown"]
Basis = Literal[
    "guarantee",
    "ceiling",
    "test_error",
    "conflict_floor",
    "low_estimate",
    "near_best",
    "near_noise",
    "no_floor",
    "warning",
    "too_few_rows",
]

# The error is still falling if a quarter of the rows gives more than this times the loss.
_STILL_FALLING = 1.15
# The p-values for a lead of about one standard error, and for a clear difference.
_LEADS, _CLEARLY = 0.32, 0.1
_FEWEST_MISTAKES = 5
_NEGLIGIBLE_SHARE = 1e-4
_LOOSEST_NOISE = 0.25
# An RMSE this close to the goal may reach it on another test, or with some tuning.
_NEARLY = 0.97


@dataclass(frozen=True)
class CrossValidated:
    """One kind of model's estimated `error` on training rows that it did not learn from.

    `quarter_error` is the same with a quarter of the rows to learn from, where that was needed.
    """

    name: ModelName
    error: float
    quarter_error: float | None = None


@dataclass(frozen=True)
class Lowest:
    """The `model` with the lowest test `error`, beside the neighbors' `own_error` on the same rows.

    It is an estimate, and as the least of several a slightly optimistic one.
    """

    model: str
    error: float
    own_error: float
    without_repeats: bool


@dataclass(frozen=True)
class Goal:
    """The `verdict` on whether a goal of this `error` is within reach.

    `basis` says what decided it. "guarantee", "ceiling" and "conflict_floor" are `guaranteed`.
    "test_error", "low_estimate", "near_best" and "near_noise" are estimates. The others say why it
    is unknown. `model` names the model that reached the goal, or came near.
    """

    error: float
    verdict: GoalVerdict
    basis: Basis
    guaranteed: bool = False
    model: str | None = None


@dataclass(frozen=True)
class BestError:
    """What is known of the least error that any model could have with these columns.

    The `candidates` were cross-validated on `compared_rows` training rows. `best_model` is
    "neighbors", the model itself, unless another led there. Its test error is `best_error`, and
    `best_fresh_error` without duplicates. `lowest` is the least test error of any model.

    `ceiling` is an error that `ceiling_model` is guaranteed to achieve, and `no_ceiling` says why
    there is none. For classes, `conflict_floor` may hold a guaranteed floor. `low_estimate` is an
    estimated floor, and `withheld` says why there is none. Beside it, for regression, `noise_floor`
    estimates the noise's standard deviation, if the Gamma test is steady.
    """

    metric: ErrorMetric
    baselines: Baselines = field(repr=False, metadata={"json": False})
    candidates: tuple[CrossValidated, ...] = ()
    compared_rows: int = 0
    best_model: ModelName = "neighbors"
    best_error: float | None = None
    best_fresh_error: float | None = None
    ceiling: float | None = None
    ceiling_model: ModelName = "neighbors"
    no_ceiling: Literal["regression", "no_bound"] | None = None
    conflict_floor: ConflictFloor | None = None
    low_estimate: float | None = None
    noise_floor: float | None = None
    withheld: Withheld | None = None
    lowest: Lowest | None = None
    goal: Goal | None = None

    @property
    def proven_floor(self) -> float:
        """The conflict floor's bound, or 0 without one."""
        return (self.conflict_floor and self.conflict_floor.bound) or 0.0

    @property
    def test_errors(self) -> dict[str, list[float]]:
        """Each tested model's error on all test rows and, where some repeat, on the others."""
        pairs: dict[str, tuple[float | None, float | None]] = {
            self.best_model: (self.best_error, self.best_fresh_error),
            "neighbors": (self.baselines.error, self.baselines.fresh_error),
        }
        pairs |= {each.name: (each.error, each.fresh_error) for each in self.baselines.rivals}
        return {
            name: [error] if fresh is None else [error, fresh]
            for name, (error, fresh) in pairs.items()
            if error is not None
        }


def measure_best_error(context: ReportContext) -> BestError:
    """Bound and estimate the best possible error, and judge the goal if there is one."""
    fitted, baselines = context.fitted, context.record(compare_baselines)
    obstacles: dict[Withheld, bool] = {
        "reused": fitted.evaluation.reused,
        "constant_target": bool(np.all(fitted.training.targets == fitted.training.targets[0])),
        "time_order": fitted.evaluation.guarantee.scope == "test_period",
        "dependent": context.seems_dependent,
        "groups_unknown": fitted.groups_unknown,
    }
    record, cv = BestError(baselines.metric, baselines, withheld=first_reason(obstacles)), None
    if record.withheld in (None, "dependent", "time_order"):
        with progress.task("Estimating the best possible error"), one_quiet_thread():
            if not fitted.groups_unknown and len(fitted.training) >= FEWEST_VALIDATED_ROWS:
                cv = CrossValidation(context)
            if cv is None or cv.is_too_small:
                record = replace(record, withheld=record.withheld or "too_few_rows")
            else:
                record = _with_candidates(record, context, cv)
    record = _with_ceiling(record, context, cv)
    floor = None if record.metric == "rmse" else conflict_floor(context)
    record = replace(record, lowest=_lowest(record), conflict_floor=floor)
    goal = None if context.goal is None else judge_goal(context.goal, record, context)
    return replace(record, goal=goal)


def _with_candidates(record: BestError, context: ReportContext, cv: CrossValidation) -> BestError:
    """Choose the best model, and estimate a floor if its error has leveled off."""
    scorer, losses = cv.scorer, {name: cv.losses(name) for name in cv.models}
    leader = min(losses, key=lambda name: scorer.mean(losses[name]))
    best, withheld = losses[leader], record.withheld
    if not withheld and not cv.clearly_beats_guessing(best):
        withheld = "no_better_than_guessing"
    # Beside a test with no mistake, the error cannot be said to be still falling.
    if not withheld and (_is_near_zero(cv, best) or record.baselines.error == 0):
        withheld = "near_zero"
    quarters: dict[ModelName, Floats] = {}
    if not withheld:
        # One model that does about as well on a quarter settles it, so the slowest goes last.
        for name in (*cv.models[1:], "neighbors"):
            quarters[name] = cv.losses(name, quarter=True)
            if scorer.mean(quarters[name]) <= _STILL_FALLING * scorer.mean(best):
                break
        else:
            _, p_value = scorer.paired_test(min(quarters.values(), key=scorer.mean), best)
            withheld = "still_falling" if p_value < _CLEARLY else "maybe_falling"

    def error(each: Floats) -> float:
        return float(scorer.as_error(scorer.mean(each)))

    candidates = tuple(
        CrossValidated(name, error(each), error(quarters[name]) if name in quarters else None)
        for name, each in losses.items()
    )
    leads = scorer.paired_test(losses["neighbors"], best)[1] < _LEADS
    record = replace(record, candidates=candidates, best_model=leader if leads else "neighbors")
    record = replace(record, compared_rows=len(cv.training), withheld=withheld)
    return record if withheld else _with_floor(record, context, cv, best)


def _is_near_zero(cv: CrossValidation, best: Floats) -> bool:
    if cv.scorer.metric == "rmse":
        return cv.scorer.mean(best) < _NEGLIGIBLE_SHARE * cv.scorer.mean(cv.losses("guess"))
    return bool(best.sum() < _FEWEST_MISTAKES)


def _with_floor(
    record: BestError, context: ReportContext, cv: CrossValidation, best: Floats
) -> BestError:
    """Take the best model to be no worse than 1-NN with unlimited rows, and invert that limit."""
    scorer, lower = cv.scorer, cv.limits(best)[0]
    # The tested models learned from more rows, so they may do better. No floor may lie above them.
    tested = scorer.as_loss(min(min(errors) for errors in record.test_errors.values()))
    cautious = scorer.as_loss(min(max(errors) for errors in record.test_errors.values()))
    # A sample can level off where all the rows do not. Allow the test about two standard errors.
    variance = 2 * cautious * cautious if record.metric == "rmse" else cautious
    upper_limit = cautious + 2 * (variance / max(1, len(context.independent_test_rows))) ** 0.5
    if record.compared_rows < len(context.fitted.training) and lower > _STILL_FALLING * upper_limit:
        return replace(record, withheld="still_falling")
    if not (least := min(lower, tested)):
        return replace(record, withheld="near_zero" if not tested else "too_few_rows")
    if record.metric != "rmse":
        n_classes = len(np.unique(cv.training.targets))
        return replace(record, low_estimate=theory.cover_hart_lower(least, n_classes))
    # With unlimited rows, 1-NN's squared error is twice the noise.
    noise, standard_error = noise_variance(context, scorer.unit)
    low, most = least / 2, min(scorer.mean(best), cautious)
    if not standard_error <= _LOOSEST_NOISE * most:
        return replace(record, low_estimate=float(scorer.as_error(low)))
    if noise <= 2 * standard_error:
        return replace(record, withheld="near_zero")
    low, noise = scorer.as_error([min(low, noise - 2 * standard_error), min(noise, most)]).tolist()
    return replace(record, low_estimate=low, noise_floor=noise)


def _with_ceiling(
    record: BestError, context: ReportContext, cv: CrossValidation | None
) -> BestError:
    fitted, baselines = context.fitted, record.baselines
    own = fitted.evaluation.guarantee.bound
    if record.best_model == "neighbors":
        error, fresh, bound = baselines.error, baselines.fresh_error, own
    elif record.best_model == "quadratic" and cv:
        with one_quiet_thread():
            answers = cv.trainer.predict("quadratic", fitted.test.features)
        (error, fresh), bound = errors_of(context, answers), bound_of(fitted, answers, 2)
    else:
        best = next(each for each in baselines.rivals if each.name == record.best_model)
        error, fresh, bound = best.error, best.fresh_error, best.half_risk_bound
    record = replace(record, best_error=error, best_fresh_error=fresh)
    if record.metric == "rmse":
        return replace(record, no_ceiling="regression")
    if bound is None or own is None or fitted.evaluation.guarantee.warnings:
        return replace(record, no_ceiling="no_bound")
    if record.best_model != "neighbors":
        # The test rows choose the lesser of two bounds, so each may take only half of the risk.
        own = max(own, bound_of(fitted, context.fitted.test_answers, 2) or 1.0)
    if bound < own:
        return replace(record, ceiling=bound, ceiling_model=record.best_model)
    return replace(record, ceiling=own)


def _lowest(record: BestError) -> Lowest | None:
    flattered = record.baselines.is_flattered
    chosen = record.best_fresh_error if flattered else record.best_error
    tested = record.baselines.fair_errors | {record.best_model: chosen}
    if not (errors := {name: error for name, error in tested.items() if error is not None}):
        return None
    name = min(errors, key=errors.__getitem__)
    return Lowest(name, errors[name], errors["neighbors"], flattered)


def judge_goal(goal: float, record: BestError, context: ReportContext) -> Goal:
    """Take guarantees before estimates, and what was seen before what is inferred."""
    goal, guarantee = float(goal), context.fitted.evaluation.guarantee
    if guarantee.warnings or record.baselines.error is None:
        return Goal(goal, "unknown", "warning")
    if goal < record.proven_floor:
        return Goal(goal, "unlikely", "conflict_floor", True)
    if guarantee.bound is None:
        return Goal(goal, "unknown", "too_few_rows")
    if record.metric != "rmse" and guarantee.bound <= goal:
        return Goal(goal, "reached", "guarantee", True, "neighbors")
    if record.ceiling is not None and record.ceiling <= goal:
        return Goal(goal, "reached", "ceiling", True, record.ceiling_model)
    errors = {name: max(each) for name, each in record.test_errors.items()}
    for name in ("neighbors", record.best_model, record.baselines.winner):
        if name and errors[name] <= goal:
            return Goal(goal, "reached", "test_error", False, name)
    if record.low_estimate is not None and goal < record.low_estimate:
        return Goal(goal, "unlikely", "low_estimate")
    nearest = min(errors, key=errors.__getitem__)
    n = context.scorer(context.independent_test_rows).effective_rows
    if goal >= _lower_limit(errors[nearest], n, record.metric):
        # So small a test would make any goal look near.
        if n < FEWEST_SCORED_ROWS:
            return Goal(goal, "unknown", "too_few_rows")
        return Goal(goal, "plausible", "near_best", False, nearest)
    if record.low_estimate is None:
        return Goal(goal, "unknown", "no_floor")
    if record.noise_floor is not None and goal < record.noise_floor:
        return Goal(goal, "unknown", "near_noise")
    return Goal(goal, "plausible", "low_estimate")


def _lower_limit(error: float, n: int, metric: ErrorMetric) -> float:
    """The least true error that could well have given this one on `n` test rows."""
    if metric == "rmse":
        return error * min(_NEARLY, 1 - STANDARD_ERRORS / (2 * n) ** 0.5)
    return theory.clopper_pearson_lower(round(error * n), n, ONE_SIDED)
