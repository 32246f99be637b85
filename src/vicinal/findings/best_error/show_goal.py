"""The verdict on a goal, and why a floor is withheld, in plain words."""

from decimal import ROUND_FLOOR, Decimal

from vicinal.base.wording import exact_percent, quantity
from vicinal.findings.baselines.show import NAMES
from vicinal.findings.best_error.records import BestError
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import describe_error
from vicinal.render.text import METRICS

_WITHHELD = {
    "reused": "the test {unit}s were trained on",
    "dependent": "the {unit}s may not be independent",
    "time_order": "the rows are in time order, and the best error can change with time",
    "groups_unknown": "this older model file does not keep its rows' groups, so fit it again",
    "constant_target": "every training {unit} has the same target",
    "too_few_rows": "there are too few independent {unit}s",
    "no_better_than_guessing": "no model clearly beat guessing within the training {unit}s",
    "still_falling": "error is still falling with more {unit}s",
    "maybe_falling": "error may still be falling with more {unit}s",
    "near_zero": "the best possible error cannot be told from zero",
}


def why_withheld(record: BestError, fitted: Fitted) -> str:
    return _WITHHELD[record.withheld or ""].format(unit=fitted.evaluation.guarantee.unit)


def floor_text(share: float) -> str:
    """Write a lower bound as a percentage, rounded downward so that it stays true in print."""
    value = Decimal(repr(float(share))) * 100
    place = min(-1, value.adjusted() - 1) if value else -1
    return f"{value.quantize(Decimal(1).scaleb(place), ROUND_FLOOR):f}%"


def goal_sentence(record: BestError, fitted: Fitted) -> str | None:
    if record.goal is None:
        return None
    error = record.goal.error
    size = quantity(error) if record.metric == "rmse" else exact_percent(error)
    return f"The goal of {size} {METRICS[record.metric]} {_verdict(record, fitted)}."


def _verdict(record: BestError, fitted: Fitted) -> str:
    goal, guarantee = record.goal, fitted.evaluation.guarantee
    assert goal
    model, confidence = NAMES[goal.model or "neighbors"], exact_percent(guarantee.confidence)
    where = " on average in a new group" if guarantee.by_group and goal.guaranteed else ""
    if guarantee.scope == "test_period":
        where = " over the test period only"
    low = describe_error(record.metric, record.low_estimate or 0.0)
    match goal.basis:
        case "guarantee" | "ceiling":
            return f"is reached by {model}{where}, and that is guaranteed ({confidence})"
        case "test_error":
            return f"is reached by {model}{where}, but that is an estimate and no guarantee"
        case "conflict_floor":
            assert record.conflict_floor and record.conflict_floor.bound
            return (
                f"is unlikely: it is guaranteed ({confidence}) that no model can beat "
                f"{floor_text(record.conflict_floor.bound)} using these columns"
            )
        case "low_estimate" if goal.verdict == "unlikely":
            return f"is unlikely with these columns: it is below the low estimate of {low}"
        case "low_estimate":
            return f"is not reached, but plausible: the low estimate of {low} does not rule it out"
        case "near_best":
            return f"is plausible: given the test's margin of error, {model} may reach it{where}"
        case "near_noise":
            noise = describe_error(record.metric, record.noise_floor or 0.0)
            return (
                f"is not reached, and is doubtful: it is below the estimated noise of {noise}, "
                "but too near it to rule out"
            )
        case "no_floor":
            why = why_withheld(record, fitted)
            return f"is not reached, and whether any model could is unknown: {why}"
        case "warning":
            return "cannot be judged until the warning is dealt with"
    return f"cannot be judged on so few independent test {guarantee.unit}s"
