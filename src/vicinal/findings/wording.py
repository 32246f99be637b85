"""The phrases and the table that several sections share."""

from collections.abc import Iterable, Sequence
from itertools import compress, islice

from vicinal.base.wording import exact_percent, percent
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Guarantee, describe_error, group_column
from vicinal.render.page.content import TableBlock
from vicinal.render.text import capital

_MOST_LISTED = 300
# Why a record withholds a figure. The JSON has several spellings of some reasons.
_REASONS = {
    "groups_unknown": "this older model file does not record its groups or times (fit it again)",
    "reused": "the model was trained on the test {unit}s",
    "reused_test": "the test {unit}s are not independent of the training {unit}s",
    "dependent": "the {unit}s may not be independent",
    "time_order": "{unit}s in time order are not independent",
    "copies": "some {unit}s may be duplicates",
    "row_order": "adjacent {unit}s have similar labels and may not be independent",
    "too_few_rows": "there are too few independent {unit}s",
    "few_test_rows": "there are too few distinct test {unit}s",
    "few_distinct_rows": "there are too few distinct {unit}s",
    "few_groups": "there are too few groups",
    "few_rows_a_class": "many classes would be missing from a smaller training set",
    "constant_target": "all training {unit}s have the same target",
    "no_error": "the model made no error in its test",
    "no_better_than_guessing": "none of the models tried clearly beat the constant baseline",
    "still_falling": "the error is still falling with more {unit}s",
    "maybe_falling": "the error may still be falling with more {unit}s",
    "near_zero": "the best possible error cannot be distinguished from zero",
    "discrete": "the distances between {unit}s take only a few different values",
}
_SAME_AS = {"time": "time_order", "few_rows": "too_few_rows", "constant": "constant_target"}


def unit_of(fitted: Fitted) -> str:
    return fitted.evaluation.guarantee.unit


def because(reason: str | None, fitted: Fitted) -> str:
    key = (reason or "few_rows").replace(" ", "_")
    return f"because {_REASONS[_SAME_AS.get(key, key)].format(unit=unit_of(fitted))}"


def error_text(error: float | None, fitted: Fitted) -> str:
    return "" if error is None else describe_error(fitted.evaluation.metric, error)


def floor_text(share: float) -> str:
    """Write a lower bound as a percentage, rounded downward so that it stays true in print."""
    return percent(-share, upward=True).removeprefix("-")


def with_confidence(guarantee: Guarantee) -> str:
    return f"with {exact_percent(guarantee.confidence)} confidence"


def scope(guarantee: Guarantee) -> str:
    """What a bound describes, as the end of a clause."""
    if guarantee.scope == "test_period":
        groups = f", with each group{group_column(guarantee)} counted once" * guarantee.by_group
        return f"on average over the test period only{groups}"
    if guarantee.by_group:
        return f"on average in a new group{group_column(guarantee)}"
    return f"on new {guarantee.unit}s"


def tested_scope(guarantee: Guarantee) -> str:
    """The scope of a bound on the model's own errors, which does not cover a later refit."""
    return scope(guarantee) + ", as the model was tested" * (guarantee.covers != "saved_model")


def guaranteed(claim: str, guarantee: Guarantee) -> str:
    """Make a claim into a sentence with all the conditions of the model's guarantee."""
    sentence = f"{capital(with_confidence(guarantee))}, {claim} {tested_scope(guarantee)}"
    if guarantee.scope == "test_period":
        return f"{sentence}. Nothing is promised for later {guarantee.unit}s."
    return f"{sentence}, if {guarantee.assumes}."


def table(
    caption: str,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    total: int = 0,
    names: int = 1,
    folded: bool = True,
) -> TableBlock:
    """Make a table whose first `names` columns are text, and whose others are numbers.

    Empty columns are left out. Only the first few hundred rows are shown, of this `total`.
    """
    shown = list(islice(rows, _MOST_LISTED))
    caption += f" (the first {len(shown)} of {total:,})" * (total > len(shown))
    filled = [i < names or any(column) for i, column in enumerate(zip(*shown, strict=True))]
    top, *body = (list(compress(row, filled)) for row in (header, *shown))
    return TableBlock(caption, top, body, range(names, len(top)), folded)
