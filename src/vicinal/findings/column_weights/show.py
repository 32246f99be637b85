"""What each column weighs in the distance."""

from collections.abc import Iterator

from vicinal.base.wording import percent
from vicinal.findings.column_weights.measure import METHOD, ColumnWeights, weigh_columns
from vicinal.findings.finding import Finding
from vicinal.findings.wording import table
from vicinal.model.fitted import Fitted
from vicinal.render.charts import ranked_bars
from vicinal.render.page.content import Block, Plot, Statement
from vicinal.render.text import IN_A_TABLE, ON_AN_AXIS, in_words, quoted, short_names

_MOST_BARS, _MOST_NAMED, _LEADERS = 16, 20, 3


def blocks(record: ColumnWeights, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    shares = {each.name: each.share for each in record.columns}
    names, sizes = list(shares), list(shares.values())
    if len(names) == 1:
        yield Statement(f"The distance depends on one column alone: {quoted(names[0])}.")
    elif names:
        shown = short_names(names[:_MOST_BARS], ON_AN_AXIS)
        figure = ranked_bars(shown, sizes[:_MOST_BARS], "Share of the distance")
        yield Plot(figure, " ".join(_conclusion(names, sizes, fitted)), "")
        rows = zip(short_names(names, IN_A_TABLE), map(percent, sizes), strict=True)
        yield table("Each column's share", ["Column", "Share"], rows, total=len(names))
    if leaks := [name for name in names if any(name in each.columns for each in fitted.leaks)]:
        yield Statement(
            f"{percent(sum(shares[name] for name in leaks))} of the weight rests on a suspected "
            f"target leak: {in_words([quoted(name) for name in leaks])}. See the top of the page."
        )
    if unweighted := [quoted(name) for name in record.unweighted]:
        yield Statement(f"No weight at all: {in_words(unweighted, _MOST_NAMED)}.")
    if dropped := [f"{quoted(name)} ({why})" for name, why in record.dropped.items()]:
        yield Statement(f"Dropped before training: {in_words(dropped, _MOST_NAMED)}.")


def _conclusion(names: list[str], shares: list[float], fitted: Fitted) -> Iterator[str]:
    distance, leaders = fitted.predictor.distance, min(_LEADERS, len(names) - 1)
    if shares[0] <= max(1.25 * shares[-1], 1.05 * shares[leaders]):
        yield f"No column stands out: the largest share is {percent(shares[0])}."
    else:
        heaviest = [f"{quoted(names[i])} ({percent(shares[i])})" for i in range(leaders)]
        yield f"The most weight lies on {in_words(heaviest)}."
    if len(names) > _MOST_BARS:
        yield f"The chart shows {_MOST_BARS} of the {len(names):,} columns."
    if not distance.width or distance.takes_wide_rows:
        yield "A text counts by how much it varies between rows."
    elif not distance.is_learned:
        yield from distance.describe_coordinates(fitted.schema, {})
        these = "Apart from the text's, these" if distance.uses_texts else "These"
        yield f"{these} shares were not learned, and do not say which columns predict the target."


FINDING = Finding("column_weights", "Column weights", weigh_columns, blocks, METHOD)
