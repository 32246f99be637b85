"""How much better any model could be, and the verdict on a goal."""

from collections.abc import Iterator

from vicinal.base.wording import counted, exact_percent, percent, quantity
from vicinal.findings.baselines.show import error_bars, name_of, title_of
from vicinal.findings.best_error.measure import METHOD, BestError, Goal, Lowest, measure_best_error
from vicinal.findings.finding import Finding
from vicinal.findings.wording import (
    because,
    error_text,
    floor_text,
    guaranteed,
    scope,
    table,
    unit_of,
    with_confidence,
)
from vicinal.model.fitted import Fitted
from vicinal.render.page.content import Block, Grade, Plot, Statement, TableBlock
from vicinal.render.text import METRICS, Line, capital

# A conflict floor this near the model's error leaves little to gain.
_LITTLE_ROOM = 0.85
_NOTABLE_SHARE = 0.001  # of the rows, for conflicts that give no bound
_RARE_CLASS = 0.2


def summary(record: BestError, fitted: Fitted) -> Iterator[Line]:
    yield "Best error", headline(record, fitted)
    if record.goal:
        yield "Goal", goal_sentence(record, record.goal, fitted)


def headline(record: BestError, fitted: Fitted) -> str:
    guarantee, said = fitted.evaluation.guarantee, []
    if record.lowest and guarantee.bound is not None and not guarantee.warnings:
        if record.ceiling is not None and record.ceiling < fitted.evaluation.guess_error:
            claim = _achievable(record, record.ceiling)
            said.append(f"{capital(with_confidence(guarantee))}, {claim} {scope(guarantee)}.")
        said.append(_lowest(record, record.lowest, fitted))
    if record.proven_floor and record.proven_floor >= (record.low_estimate or 0):
        said.append(f"Equal rows have different labels. {_proven_floor(record, fitted)}")
    else:
        said.append(_estimated_floor(record, fitted))
    if fitted.unweighted and (record.low_estimate is not None or record.proven_floor):
        said.append("The columns with no weight are not counted.")
    return " ".join(said)


def advice(record: BestError, fitted: Fitted) -> Iterator[str]:
    evaluation, source = fitted.evaluation, "pictures" if fitted.schema.pictures else "columns"
    no_signal = record.withheld == "no_better_than_guessing"
    # The test outweighs the smaller cross-validation within the training rows.
    guessing_lost = any(r.name == "guess" and r.verdict == "worse" for r in record.baselines.rivals)
    if no_signal and guessing_lost:
        return
    if record.goal and record.goal.verdict == "unlikely":
        yield f"To reach the goal, look for more informative {source} or cleaner targets."
    elif no_signal:
        # For a rare class, the finding on the errors by class has better advice.
        if record.metric != "error_rate" or evaluation.guess_error >= _RARE_CLASS:
            yield f"Look for more informative {source}: no model clearly beat a constant baseline."
    elif record.proven_floor and record.proven_floor >= _LITTLE_ROOM * evaluation.error:
        yield "To do much better, add columns that tell equal rows apart."


def blocks(record: BestError, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    conflicts, unit = record.conflict_floor, unit_of(fitted)
    if goal := record.goal:
        grade: Grade = "" if goal.verdict == "unknown" else "Estimate"
        grade = "Guarantee" if goal.guaranteed else grade
        yield Statement(goal_sentence(record, goal, fitted), grade)
    if record.ceiling is not None:
        model = name_of(record.ceiling_model, record.baselines)
        claim = f"{_achievable(record, record.ceiling)} by {model}"
        yield Statement(guaranteed(claim, fitted.evaluation.guarantee), "Guarantee")
    if conflicts and (conflicts.bound or conflicts.mistakes >= _NOTABLE_SHARE * conflicts.rows):
        seen = (
            f"Equal {unit}s with different labels force {counted(conflicts.mistakes, 'mistake')} "
            f"on these {conflicts.rows:,} {unit}s."
        )
        if conflicts.bound:
            yield Statement(f"{seen} {_proven_floor(record, fitted)}", "Guarantee")
        else:
            yield Statement(
                f"{seen} That proves no error floor, {because(conflicts.void, fitted)}."
            )
    if record.low_estimate is None or record.proven_floor < record.low_estimate:
        yield Statement(_estimated_floor(record, fitted), "" if record.withheld else "Estimate")
    low, lowest = max(record.low_estimate or 0, record.proven_floor), record.lowest
    if lowest and 0 < low < lowest.error:
        yield _range_chart(record, lowest, low, fitted)
    elif lowest:
        yield Statement(_lowest(record, lowest, fitted), "Estimate")
    if record.candidates:
        yield _candidates(record, fitted)


def _an(metric: str) -> str:
    return f"{'a' if metric == 'balanced_error_rate' else 'an'} {METRICS[metric]}"


def _achievable(record: BestError, ceiling: float) -> str:
    return f"{_an(record.metric)} of {percent(ceiling, upward=True)} or less is achievable"


def _lowest(record: BestError, lowest: Lowest, fitted: Fitted) -> str:
    return (
        f"The lowest test {METRICS[record.metric]}{' without duplicates' * lowest.without_repeats} "
        f"is {error_text(lowest.error, fitted)}, by {name_of(lowest.model, record.baselines)}."
    )


def _proven_floor(record: BestError, fitted: Fitted) -> str:
    return (
        f"{capital(with_confidence(fitted.evaluation.guarantee))}, no model can beat "
        f"{_an(record.metric)} of {floor_text(record.proven_floor)} using these columns, if the "
        "rows are independent and none was copied."
    )


def _estimated_floor(record: BestError, fitted: Fitted) -> str:
    if record.low_estimate is None:
        return f"No error floor can be estimated, {because(record.withheld, fitted)}."
    noise = f"Noise alone gives an estimated RMSE of {error_text(record.noise_floor, fitted)}. "
    return noise * (record.noise_floor is not None) + (
        f"With these columns, {_an(record.metric)} much below an estimated floor of "
        f"{error_text(record.low_estimate, fitted)} is unlikely, unless there is a pattern that "
        "none of the models found."
    )


def _range_chart(record: BestError, lowest: Lowest, low: float, fitted: Fitted) -> Plot:
    guess_error = fitted.evaluation.guess_error
    marks = {
        title_of("guess", record.baselines): None if lowest.without_repeats else guess_error,
        "Your goal": record.goal.error if record.goal else None,
        "Estimated noise": record.noise_floor,
        "Estimated floor": record.low_estimate,
        title_of(lowest.model, record.baselines): lowest.error,
        title_of("neighbors", record.baselines): lowest.own_error,
    }
    bars = [(at, name, error_text(at, fitted)) for name, at in marks.items() if at is not None]
    if floor := record.proven_floor:
        bars.append((floor, "Guaranteed floor", floor_text(floor)))
    return Plot(
        error_bars(sorted(bars, reverse=True), record.baselines, (low, lowest.error)),
        f"{_lowest(record, lowest, fitted)} The shading shows the errors that a better model "
        "might reach. The floor is set low on purpose, so expect to gain less.",
    )


def _candidates(record: BestError, fitted: Fitted) -> TableBlock:
    unit, rows = unit_of(fitted), []
    for each in record.candidates:
        name = "Neighbors" if each.name == "neighbors" else title_of(each.name, record.baselines)
        tested = record.best_error if each.name == record.best_model else None
        errors = each.error, each.quarter_error, tested
        rows.append([name, *(error_text(error, fitted) for error in errors)])
    header = ["Model", "Cross-validated", f"With a quarter of the {unit}s", "Test (chosen model)"]
    caption = (
        f"Estimated {METRICS[record.metric]} in cross-validation on {record.compared_rows:,} "
        f"training {unit}s, with quick settings"
    )
    return table(caption, header, rows)


def goal_sentence(record: BestError, goal: Goal, fitted: Fitted) -> str:
    guarantee, low = fitted.evaluation.guarantee, error_text(record.low_estimate, fitted)
    model = name_of(goal.model or "neighbors", record.baselines)
    period = " over the test period only" * (guarantee.scope == "test_period")
    match goal.basis:
        case "guarantee" | "ceiling":
            verdict = f"is reached by {model} {scope(guarantee)}, {with_confidence(guarantee)}"
        case "test_error":
            verdict = f"is reached by {model}{period}, but that is an estimate and no guarantee"
        case "conflict_floor":
            verdict = (
                f"is unlikely: {with_confidence(guarantee)}, no model can beat "
                f"{floor_text(record.proven_floor)} using these columns"
            )
        case "low_estimate" if goal.verdict == "unlikely":
            verdict = f"is unlikely with these columns: it is below the estimated floor of {low}"
        case "low_estimate":
            verdict = f"is not reached, but plausible: the estimated floor is {low}"
        case "near_best":
            verdict = (
                f"is plausible: given the test's margin of error, {model} may reach it{period}"
            )
        case "near_noise":
            noise = error_text(record.noise_floor, fitted)
            verdict = f"is not reached, and doubtful: it is below the estimated noise of {noise}"
        case "no_floor":
            verdict = "is not reached, and it is unknown whether any model could reach it"
        case "warning":
            verdict = "cannot be judged until the warning is resolved"
        case "too_few_rows":
            verdict = f"cannot be judged on so few independent test {guarantee.unit}s"
    size = quantity(goal.error) if record.metric == "rmse" else exact_percent(goal.error)
    return f"The goal of {size} {METRICS[record.metric]} {verdict}."


FINDING = Finding(
    "best_error",
    "The best possible error",
    measure_best_error,
    blocks,
    METHOD,
    summary,
    advice,
    urgency=3,
    subject="vote",
)
