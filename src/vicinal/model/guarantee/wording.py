"""A test's result in plain sentences, which Python and the command line both print."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from vicinal.base.wording import counted, exact_percent, percent, quantity, shortened

if TYPE_CHECKING:
    from vicinal.model.guarantee.records import ClassScore, Evaluation, Guarantee

_MOST_CLASSES = 7
_WORST_CLASSES = 5


def describe_error(metric: str, error: float, *, upward: bool = False) -> str:
    """Write an error, or with `upward` a bound, in the form that suits its metric."""
    return (quantity if metric == "rmse" else percent)(error, upward=upward)


def promise(guarantee: "Guarantee") -> str:
    if guarantee.bound is None or guarantee.warnings:
        return "No bound can be given."
    opening = f"With {exact_percent(guarantee.confidence)} confidence"
    if guarantee.scope == "test_period":
        claim = _period_claim(guarantee, guarantee.bound)
        return f"{opening}, {claim}. Nothing is promised for later {guarantee.unit}s."
    return f"{opening}, {_claim(guarantee, guarantee.bound)}, if {guarantee.assumes}."


def group_column(guarantee: "Guarantee") -> str:
    return "" if guarantee.group is None else f" (column {guarantee.group!r})"


def _model(guarantee: "Guarantee") -> str:
    return "the model" if guarantee.covers == "saved_model" else "the tested model"


def _claim(guarantee: "Guarantee", bound: float) -> str:
    grouped = f"in a new group{group_column(guarantee)}, on average"
    if guarantee.coverage is not None:
        share, size = exact_percent(guarantee.coverage), quantity(bound, upward=True)
        which = f"the predictions {grouped}," if guarantee.by_group else "new predictions"
        return f"at least {share} of {which} are within {size} of the true value"
    most = percent(bound, upward=True)
    rows = f"the {guarantee.unit}s {grouped}" if guarantee.by_group else f"new {guarantee.unit}s"
    if guarantee.kind == "balanced_error_rate":
        return f"{_model(guarantee)}'s balanced error is at most {most} for {rows}"
    return f"{_model(guarantee)} is wrong on at most {most} of {rows}"


def _period_claim(guarantee: "Guarantee", bound: float) -> str:
    period = "over the test period"
    period += "" if guarantee.group is None else f"'s groups (column {guarantee.group!r})"
    if guarantee.coverage is not None:
        return (
            f"a prediction's chance of being within {quantity(bound, upward=True)} of the true "
            f"value averaged at least {exact_percent(guarantee.coverage)} {period}"
        )
    most = percent(bound, upward=True)
    period += ", counting each class equally" if guarantee.kind == "balanced_error_rate" else ""
    return f"{_model(guarantee)}'s chance of being wrong averaged at most {most} {period}"


def findings(evaluation: "Evaluation") -> Iterator[tuple[str, str]]:
    """Give headings and their text. The warnings, which go before all else, are left out."""
    guarantee = evaluation.guarantee
    yield "Estimate", _estimate(evaluation)
    everything, fresh, unit = evaluation.all_rows, evaluation.fresh_rows, guarantee.unit
    if (
        fresh
        and fresh.bound is not None
        and everything.bound is not None
        and not guarantee.warnings
    ):
        first, second = (
            describe_error(evaluation.metric, bound, upward=True)
            for bound in (everything.bound, fresh.bound)
        )
        repeats = (
            f"Copied {unit}s can flatter a test, so the guarantee takes the larger of the bounds "
            f"with the repeated {unit}s ({first}) and without them ({second})."
        )
        yield "Repeats", repeats
    see_above = " See the warning above." if guarantee.warnings else ""
    yield "Guarantee", guarantee.sentence + see_above
    if known := known_error(evaluation):
        yield "Known", known
    yield from (("Caveat", each) for each in guarantee.caveats if each not in guarantee.warnings)
    if evaluation.classes:
        yield from _classes(evaluation)


def _estimate(evaluation: "Evaluation") -> str:
    if evaluation.reused:
        return measured_error(evaluation)
    guess = describe_error(evaluation.metric, evaluation.guess_error)
    guess += " wrong" * (evaluation.metric == "error_rate")
    usual = "the mean" if evaluation.metric == "rmse" else "the commonest class"
    text = f"{measured_error(evaluation)} Always guessing {usual}: {guess}."
    if evaluation.naive_error is None:
        return text
    naive = describe_error(evaluation.metric, evaluation.naive_error)
    return f"{text} Repeating {evaluation.naive_season}: {naive}."


def known_error(evaluation: "Evaluation") -> str | None:
    """Give the error where the model knows a row's group, to stand beside that on new groups."""
    if (known := evaluation.known_rows) is None:
        return None
    error, unit = describe_error(evaluation.metric, known.error), evaluation.guarantee.unit
    error += {"error_rate": " wrong", "rmse": " RMSE"}.get(evaluation.metric, " balanced error")
    rows = counted(known.rows, f"test {unit}")
    if known.groups is None:
        return f"With all other {unit}s as voters: {error}, a leave-one-out estimate on {rows}."
    return f"On more {unit}s of the groups that the model knows: {error}, an estimate on {rows}."


def measured_error(evaluation: "Evaluation") -> str:
    """Give the error with and without repeats in one sentence, so that neither is quoted alone."""
    if evaluation.reused:
        return "No estimate can be given."
    metric, everything = evaluation.metric, evaluation.all_rows
    error = describe_error(metric, evaluation.error)
    unit = evaluation.guarantee.unit
    rows = counted(evaluation.rows, f"test {unit}")
    if everything.groups is not None:
        rows += f" in {counted(everything.groups, 'group')}"
    if everything.group_error is not None:
        rows += f" ({percent(everything.group_error)} with each group counted equally)"
    if fresh := evaluation.fresh_rows:
        repeats = counted(evaluation.rows - fresh.rows, f"repeated {unit}")
        rows += f", and {describe_error(metric, fresh.error)} without the {repeats}"
    if metric == "rmse":
        return f"Root mean squared error {error} on {rows}."
    if metric == "balanced_error_rate":
        return f"Balanced error (the mean over classes) {error} on {rows}."
    return f"{error} wrong on {rows}."


def _classes(evaluation: "Evaluation") -> Iterator[tuple[str, str]]:
    """List few classes in full. Of many, list the worst and count the untested."""
    shown, guarantee = list(evaluation.classes), evaluation.guarantee
    opening = "Each class's estimated error"
    bounded = guarantee.bound is not None and not guarantee.warnings
    if bounded:
        opening += f", and a bound that holds singly at {exact_percent(guarantee.confidence)}"
    untested = sum(not each.rows for each in shown)
    if len(shown) > _MOST_CLASSES:
        tested = sorted((each for each in shown if each.rows), key=lambda each: -(each.error or 0))
        opening += f". The worst {len(tested[:_WORST_CLASSES])} of {len(shown):,}"
        opening += f" ({untested:,} untested)" if untested else ""
        shown = tested[:_WORST_CLASSES]
    yield "Classes", f"{opening}:"
    yield from (("", _class_line(each, guarantee.unit, bounded)) for each in shown)


def _class_line(score: "ClassScore", unit: str, bounded: bool) -> str:
    label = shortened(score.label)
    if score.error is None:
        return f"{label}: no test {unit}s, so no estimate or bound"
    bound = (
        f"at most {percent(score.bound, upward=True)}" if bounded and score.bound else "no bound"
    )
    return f"{label}: {percent(score.error)} wrong on {counted(score.rows, unit)}, {bound}"
