"""The room that is left for any model, and the verdict on a goal."""

from collections.abc import Iterator

from vicinal.base.wording import counted, exact_percent, percent, quantity
from vicinal.findings.baselines.show import NAMES, name_of, title_of
from vicinal.findings.best_error.measure import (
    STILL_FALLING,
    BestError,
    Goal,
    Lowest,
    measure_best_error,
)
from vicinal.findings.finding import Finding
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import describe_error
from vicinal.render.charts import INK, MUTED, PALETTE, chart, error_axis
from vicinal.render.page.content import Block, Grade, Method, Plot, Statement, TableBlock
from vicinal.render.text import METRICS, Line, capital

_VOID = {
    "copies": "some {unit}s may be copies",
    "dependent": "the {unit}s are not independent",
    "row_order": "adjacent {unit}s have similar labels, and may not be independent",
}
# A conflict floor this near the model's error leaves little to gain.
_LITTLE_ROOM = 0.85
_WORTH_A_WORD = 0.001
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


def summary(record: BestError, fitted: Fitted) -> Iterator[Line]:
    yield "Room left", headline(record, fitted)
    if record.goal:
        yield "Goal", goal_sentence(record, record.goal, fitted)


def headline(record: BestError, fitted: Fitted) -> str:
    sentences = [*_achieved(record, fitted), _floor_sentence(record, fitted)]
    if fitted.unweighted and (record.low_estimate is not None or record.proven_floor):
        sentences.append("The columns with no weight are not counted.")
    return " ".join(sentences)


def _achieved(record: BestError, fitted: Fitted) -> Iterator[str]:
    """The ceiling and the lowest error, unless a warning puts them in doubt."""
    guarantee, lowest = fitted.evaluation.guarantee, record.lowest
    if guarantee.warnings or guarantee.bound is None or lowest is None:
        return
    if (ceiling := record.ceiling) is not None and ceiling < fitted.evaluation.guess_error:
        where = " on average in a new group" * guarantee.by_group
        where = " over the test period" if guarantee.scope == "test_period" else where
        yield (
            f"Guaranteed ({_confidence(fitted)}): {_an(record.metric)} of "
            f"{describe_error(record.metric, ceiling, upward=True)} or less is achievable{where}."
        )
    yield f"Best found: {_found(record, lowest)}."


def _found(record: BestError, lowest: Lowest) -> str:
    repeats = " without repeats" * lowest.without_repeats
    name = name_of(lowest.model, record.baselines)
    return f"{describe_error(record.metric, lowest.error)}{repeats}, by {name}"


def _floor_sentence(record: BestError, fitted: Fitted) -> str:
    floor = record.proven_floor
    if floor and floor >= (record.low_estimate or 0.0):
        return f"{_conflict_sentence(record, fitted)} Equal rows have different labels."
    if record.low_estimate is None:
        return _no_floor(record, fitted)
    return f"Estimate: {_estimate(record, record.low_estimate)}"


def _no_floor(record: BestError, fitted: Fitted) -> str:
    return f"No floor can be estimated: {_why_withheld(record, fitted)}."


def _estimate(record: BestError, low_estimate: float) -> str:
    low = describe_error(record.metric, low_estimate)
    unless = "unless there is a pattern that none of our models found"
    if record.noise_floor is None:
        return f"with these columns, {_an(record.metric)} much below {low} is unlikely, {unless}."
    noise = describe_error(record.metric, record.noise_floor)
    return (
        f"noise alone gives an RMSE of about {noise} with these columns. Much below {low} is "
        f"unlikely, {unless}."
    )


def advice(record: BestError, fitted: Fitted) -> list[str]:
    if fitted.evaluation.guarantee.warnings:
        return []
    # The test has more say than the smaller cross-validation within the training rows.
    guessing_lost = any(r.name == "guess" and r.verdict == "worse" for r in record.baselines.rivals)
    if record.withheld == "no_better_than_guessing" and guessing_lost:
        return []
    source = "pictures" if fitted.schema.pictures else "columns"
    if record.goal and record.goal.verdict == "unlikely":
        return [f"For the goal, look for more telling {source} or cleaner targets."]
    if record.withheld == "no_better_than_guessing":
        if record.metric == "error_rate" and fitted.evaluation.guess_error < 0.2:
            return []  # The errors by class say more of a rare class, and have the advice.
        return [f"Look for more telling {source}: no model clearly beat guessing with these."]
    floor = record.proven_floor
    if floor and floor >= _LITTLE_ROOM * fitted.evaluation.error:
        return ["To do much better, add columns that tell equal rows apart."]
    return []


def blocks(record: BestError, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    if goal := record.goal:
        grade: Grade = "" if goal.verdict == "unknown" else "Estimate"
        yield Statement(
            goal_sentence(record, goal, fitted), "Guarantee" if goal.guaranteed else grade
        )
    if record.candidates and record.best_error is not None:
        yield _best_found(record, record.best_error, fitted)
    yield _ceiling(record, fitted)
    yield from _floors(record, fitted)
    low = max(record.low_estimate or 0.0, record.proven_floor)
    if record.lowest and 0 < low < record.lowest.error:
        yield _scale(record, record.lowest, low, fitted)
    if record.candidates:
        yield _candidates(record, fitted)
    yield Method(_method(record, fitted))


def _an(metric: str) -> str:
    return f"{'a' if metric == 'balanced_error_rate' else 'an'} {METRICS[metric]}"


def _confidence(fitted: Fitted) -> str:
    return exact_percent(fitted.evaluation.guarantee.confidence)


def _conflict_sentence(record: BestError, fitted: Fitted) -> str:
    return (
        f"Guaranteed ({_confidence(fitted)}): no model can beat {_an(record.metric)} of "
        f"{floor_text(record.proven_floor)} using these columns, if the rows are "
        "independent and none was copied."
    )


def _best_found(record: BestError, best_error: float, fitted: Fitted) -> Statement:
    unit, error = fitted.evaluation.guarantee.unit, describe_error(record.metric, best_error)
    if record.best_fresh_error is not None:
        error += f", and {describe_error(record.metric, record.best_fresh_error)} without repeats"
    lead = f"{NAMES[record.best_model]} did best"
    if record.best_model == "neighbors":
        lead = "no other model was clearly ahead of this one"
    text = f"Within the training {unit}s, {lead}. Its test {METRICS[record.metric]} is {error}."
    return Statement(text, "Estimate")


def _ceiling(record: BestError, fitted: Fitted) -> Statement:
    guarantee = fitted.evaluation.guarantee
    if record.no_ceiling == "regression":
        return Statement("No RMSE can be guaranteed, since one unseen outlier could spoil it.")
    if record.ceiling is None:
        return Statement("The test allows no bound, so no error is guaranteed to be achievable.")
    name, bound = record.ceiling_model, describe_error(record.metric, record.ceiling, upward=True)
    where = f", if {guarantee.assumes}"
    if guarantee.scope == "test_period":
        where = " on average over the test period. Nothing is promised for later rows"
    elif guarantee.by_group:
        where = f" on average in a new group{where}"
    text = (
        f"With {_confidence(fitted)} confidence, {_an(record.metric)} of {bound} or less is "
        f"achievable, by {name_of(name, record.baselines)}{where}."
    )
    if record.best_model != "neighbors":
        text += (
            f" That is the lesser of the bounds of {name_of('neighbors', record.baselines)} and of "
            f"{NAMES[record.best_model]}, each at half the risk."
        )
    return Statement(text, "Guarantee")


def _floors(record: BestError, fitted: Fitted) -> Iterator[Statement]:
    conflicts, unit = record.conflict_floor, fitted.evaluation.guarantee.unit
    if conflicts and (conflicts.bound or conflicts.mistakes >= _WORTH_A_WORD * conflicts.rows):
        seen = (
            f"Some equal {unit}s have different labels, which forces "
            f"{counted(conflicts.mistakes, 'mistake')} on these {conflicts.rows:,} {unit}s."
        )
        if conflicts.bound:
            sentence = _conflict_sentence(record, fitted)
            yield Statement(f"{seen} {sentence} This holds singly.", "Guarantee")
        else:
            why = _VOID.get(conflicts.void or "", "they are too few").format(unit=unit)
            yield Statement(f"{seen} That proves no floor for new {unit}s, since {why}.")
    if record.low_estimate is None:
        yield Statement(_no_floor(record, fitted))
    elif record.proven_floor < record.low_estimate:
        text = _estimate(record, record.low_estimate)
        if record.metric == "rmse" and record.noise_floor is None:
            text += " The noise itself could not be measured steadily."
        yield Statement(capital(text), "Estimate")


def _scale(record: BestError, lowest: Lowest, low: float, fitted: Fitted) -> Plot:
    own = title_of("neighbors", record.baselines)
    marks = {
        "Guessing": None if lowest.without_repeats else fitted.evaluation.guess_error,
        "Your goal": record.goal.error if record.goal else None,
        "Noise (estimate)": record.noise_floor,
        "Low estimate": record.low_estimate,
        "Guaranteed floor": record.proven_floor or None,
        title_of(lowest.model, record.baselines): lowest.error,
        own: lowest.own_error,
    }
    shown = sorted((value, name) for name, value in marks.items() if value is not None)
    with chart(5, 0.9 + 0.33 * len(shown)) as figure:
        axes = figure.subplots()
        unit = error_axis(axes, record.metric, 1.2 * shown[-1][0], "x")
        axes.axvspan(low / unit, lowest.error / unit, color=PALETTE[0], alpha=0.15, linewidth=0)
        for place, (value, name) in enumerate(shown):
            position = value / unit, place
            color = PALETTE[0] if name == own else MUTED
            axes.plot(*position, "o", color=color, clip_on=False)
            text = floor_text(value) if "floor" in name else describe_error(record.metric, value)
            axes.annotate(text, position, (7, -3), textcoords="offset points", color=INK)
        axes.set_yticks(range(len(shown)), [name for _, name in shown])
        axes.set_ylim(-0.6, len(shown) - 0.4)
        axes.locator_params(axis="x", nbins=5, steps=[1, 2, 2.5, 5, 10])
        axes.set_xlabel(f"{axes.get_xlabel()} (shaded: room that may be left)")
        axes.grid(False)
    low_end = floor_text(low) if low == record.proven_floor else describe_error(record.metric, low)
    conclusion = (
        f"The lowest test {METRICS[record.metric]} so far is {_found(record, lowest)}. A "
        f"better model may go lower, but probably not below {low_end}. That end is cautious, so "
        "expect to gain less."
    )
    return Plot(figure, conclusion)


def _candidates(record: BestError, fitted: Fitted) -> TableBlock:
    unit, total = fitted.evaluation.guarantee.unit, len(fitted.training)
    header = ["Model", capital(METRICS[record.metric])]
    if any(each.quarter_error is not None for each in record.candidates):
        header.append(f"With a quarter of the {unit}s")
    rows = []
    for each in record.candidates:
        name = "Nearest neighbors" if each.name == "neighbors" else title_of(each.name)
        errors = (each.error, each.quarter_error)[: len(header) - 1]
        cells = ["Not needed" if e is None else describe_error(record.metric, e) for e in errors]
        rows.append([name, *cells])
    among = "the" if record.compared_rows == total else "a sample of"
    caption = (
        f"Estimates by cross-validation within {among} {record.compared_rows:,} training {unit}s, "
        "with quick settings"
    )
    return TableBlock(caption, header, rows, range(1, len(header)), folded=True)


def _method(record: BestError, fitted: Fitted) -> list[str]:
    folds = (
        "Up to four kinds of model learn from three quarters of the training rows, or from the "
        "earlier ones, and answer the rest. Groups and copies stay on one side. The neighbors' "
        "distance and k are learned again each time, since the model's own have seen those labels."
    )
    gate = (
        "It is given only if that model clearly beats guessing, and the least loss with a quarter "
        f"of the rows is at most {STILL_FALLING} times as large. It is no bound: a pattern that no "
        "model finds looks like noise, and no method can rule that out."
    )
    if record.metric == "rmse":
        return [
            folds,
            "With unlimited rows, the nearest neighbor's squared error is twice the noise. The low "
            "estimate takes the best model to be no worse, and halves the lower 95% limit of its "
            f"squared error, or goes lower if the Gamma test does. {gate}",
            "The Gamma test extrapolates the squared differences between the targets of ten "
            "neighbors to a distance of zero. It is capped at the best error found, and is often "
            "somewhat too high.",
        ]
    return [
        f"{folds} The winner is chosen before the test rows are read, so its bound is valid.",
        "With unlimited rows, the nearest neighbor's error is less than twice the best possible "
        "(Cover and Hart, 1967). The low estimate takes the best model to be no worse, and inverts "
        f"that limit at the lower 95% limit of its error, or at a test error below that. {gate}",
        "Among equal rows, any model gets at least the minority wrong. A lower confidence limit on "
        "that share is the conflict floor. It is given only where no row is repeated with its "
        "label, or where the columns allow so few different rows that repeats are natural.",
    ]


def _why_withheld(record: BestError, fitted: Fitted) -> str:
    return _WITHHELD[record.withheld or ""].format(unit=fitted.evaluation.guarantee.unit)


def floor_text(share: float) -> str:
    """Write a lower bound as a percentage, rounded downward so that it stays true in print."""
    return percent(-share, upward=True).removeprefix("-")


def goal_sentence(record: BestError, goal: Goal, fitted: Fitted) -> str:
    size = quantity(goal.error) if record.metric == "rmse" else exact_percent(goal.error)
    return f"The goal of {size} {METRICS[record.metric]} {_verdict(record, goal, fitted)}."


def _verdict(record: BestError, goal: Goal, fitted: Fitted) -> str:
    guarantee = fitted.evaluation.guarantee
    model, confidence = name_of(goal.model or "neighbors", record.baselines), _confidence(fitted)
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
            return (
                f"is unlikely: it is guaranteed ({confidence}) that no model can beat "
                f"{floor_text(record.proven_floor)} using these columns"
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
            why = _why_withheld(record, fitted)
            return f"is not reached, and whether any model could is unknown: {why}"
        case "warning":
            return "cannot be judged until the warning is dealt with"
    return f"cannot be judged on so few independent test {guarantee.unit}s"


FINDING = Finding(
    "best_error",
    "How good any model could be",
    measure_best_error,
    blocks,
    summary,
    advice,
    urgency=3,
    subject="vote",
)
