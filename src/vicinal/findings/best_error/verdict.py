"""Whether a goal is reached, plausible or unlikely."""

import numpy as np

from vicinal import theory
from vicinal.findings.baselines.measure import Rivals
from vicinal.findings.baselines.paired import row_weights
from vicinal.findings.best_error.records import BestError
from vicinal.findings.goal import Goal
from vicinal.findings.study import Study

_ONE_SIDED = 0.05
_FEWEST_ROWS = 10
# An RMSE this close to the goal is within a test's luck, or some tuning, of it.
_NEARLY = 0.97


def judge_goal(goal: float, record: BestError, rivals: Rivals, study: Study) -> Goal:
    """Take guarantees before estimates, and what was seen before what is inferred."""
    goal, guarantee = float(goal), study.fitted.evaluation.guarantee
    if guarantee.warnings or rivals.error is None:
        return Goal(goal, "unknown", "warning")
    if record.conflict_floor and goal < (record.conflict_floor.bound or 0.0):
        return Goal(goal, "unlikely", "conflict_floor", True)
    if guarantee.bound is None:
        return Goal(goal, "unknown", "too_few_rows")
    errors = tested_errors(record, rivals)
    if record.metric != "rmse" and guarantee.bound <= goal:
        return Goal(goal, "reached", "guarantee", True, "neighbors")
    if record.ceiling is not None and record.ceiling <= goal:
        return Goal(goal, "reached", "ceiling", True, record.ceiling_model)
    for name in ("neighbors", record.best_model, rivals.winner):
        if name and errors[name] <= goal:
            return Goal(goal, "reached", "test_error", False, name)
    nearest = min(errors, key=errors.__getitem__)
    if record.low_estimate is not None and goal < record.low_estimate:
        return Goal(goal, "unlikely", "low_estimate")
    if goal >= _with_luck(errors[nearest], study):
        # So small a test would make any goal look near.
        if _effective_rows(study) < _FEWEST_ROWS:
            return Goal(goal, "unknown", "too_few_rows")
        return Goal(goal, "plausible", "near_best", False, nearest)
    if record.low_estimate is None:
        return Goal(goal, "unknown", "no_floor")
    if record.noise_floor is not None and goal < record.noise_floor:
        return Goal(goal, "unknown", "near_noise")
    return Goal(goal, "plausible", "low_estimate")


def tested_errors(record: BestError, rivals: Rivals) -> dict[str, float]:
    """Each model's test error: the larger of those with and without repeated rows."""
    pairs: dict[str, tuple[float | None, float | None]] = {
        record.best_model: (record.best_error, record.best_fresh_error),
        "neighbors": (rivals.error, rivals.fresh_error),
    }
    pairs |= {each.name: (each.error, each.fresh_error) for each in rivals.rivals}
    return {name: max(a, b or 0.0) for name, (a, b) in pairs.items() if a is not None}


def _with_luck(error: float, study: Study) -> float:
    """The least true error that could well have given this one on the test rows."""
    n = _effective_rows(study)
    if study.fitted.evaluation.metric == "rmse":
        return error * min(_NEARLY, 1 - 1.645 / (2 * n) ** 0.5)
    return theory.clopper_pearson_lower(round(error * n), n, _ONE_SIDED)


def _effective_rows(study: Study) -> int:
    metric, truth = study.fitted.evaluation.metric, study.fitted.test.targets
    weights = row_weights(truth[study.independent_test_rows], metric)
    return max(1, round(1 / (np.square(weights).sum() or 1.0)))
