"""What each column weighs in the distance."""

from collections.abc import Iterator, Sequence

from vicinal.base.wording import counted, percent
from vicinal.findings.column_weights.measure import ColumnWeight, ColumnWeights, weigh_columns
from vicinal.findings.finding import Finding
from vicinal.model.fitted import Fitted
from vicinal.render.charts import ranked_bars
from vicinal.render.page.content import Block, Method, Plot, Statement, TableBlock
from vicinal.render.text import IN_A_TABLE, ON_AN_AXIS, in_words, quoted, short_names

_MOST_BARS, _MOST_LISTED, _MOST_NAMED, _LEADERS = 16, 300, 20, 3
_NOT_CAUSE = (
    "Weight is not cause. A heavy column helps to find similar rows, but changing it need not "
    "change the outcome. A light one may still matter, if another column carries the same "
    "information."
)
_METHOD = (
    "A column's share is the standard deviation that it alone gives the training rows in the "
    "model's space, divided by the sum over all columns. Its rank curve, missing flag, levels, "
    "date parts or words count together. A large table is sampled. Shares can change with the "
    "seed, above all among columns that resemble each other."
)


def blocks(record: ColumnWeights, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    columns = record.columns
    if len(columns) == 1:
        yield Statement(f"The distance depends on one column alone: {quoted(columns[0].name)}.")
    elif columns:
        yield _plot(record, fitted)
    leaks = {name for leak in fitted.leaks for name in leak.columns}
    if suspects := [each for each in columns if each.name in leaks]:
        names = in_words([quoted(each.name) for each in suspects])
        yield Statement(
            f"{percent(sum(each.share for each in suspects))} of the weight rests on what nearly "
            f"decides the target: {names}. See the caveat at the top."
        )
    if record.unweighted:
        names = in_words([quoted(name) for name in record.unweighted], _MOST_NAMED)
        yield Statement(f"No weight at all, so no effect on any answer: {names}.")
    if record.dropped:
        dropped = [f"{quoted(name)} ({why})" for name, why in record.dropped.items()]
        yield Statement(f"Left out before learning: {in_words(dropped, _MOST_NAMED)}.")
    if len(columns) > 1:
        yield Statement(_NOT_CAUSE)
        yield _table(columns)
        yield Method([_METHOD])


def _plot(record: ColumnWeights, fitted: Fitted) -> Plot:
    shown = record.columns[:_MOST_BARS]
    figure = ranked_bars(
        short_names([each.name for each in shown], ON_AN_AXIS),
        [each.share for each in shown],
        "Share of the distance",
    )
    sentences = [_leaders(record.columns), *_origin(fitted)]
    if len(shown) < len(record.columns):
        sentences.append(f"The heaviest {len(shown)} of {len(record.columns):,} are shown.")
    return Plot(figure, " ".join(sentences), "")


def _leaders(columns: Sequence[ColumnWeight]) -> str:
    first, last = columns[0].share, columns[-1].share
    if first <= 1.25 * last:
        return f"The {len(columns):,} columns count about equally."
    leaders = columns[: min(_LEADERS, len(columns) - 1)]
    if first <= 1.05 * columns[len(leaders)].share:
        return f"No column stands out: the shares run from {percent(last)} to {percent(first)}."
    shares = in_words([f"{quoted(each.name)} ({percent(each.share)})" for each in leaders])
    return f"The most weight lies on {shares}."


def _origin(fitted: Fitted) -> Iterator[str]:
    distance = fitted.predictor.distance
    if not distance.width or distance.takes_wide_rows:
        yield "A text counts by how much it varies between rows."
    elif not distance.is_learned:
        yield from distance.describe_coordinates(fitted.schema, {})
        these = "Apart from the text's, these" if distance.uses_texts else "These"
        yield f"{these} shares were not learned, and do not say which columns predict the target."
    else:
        yield "The weights were learned from the training rows."


def _table(columns: Sequence[ColumnWeight]) -> TableBlock:
    shown = columns[:_MOST_LISTED]
    names = short_names([each.name for each in shown], IN_A_TABLE)
    which = "The" if len(shown) == len(columns) else f"The heaviest {len(shown)} of the"
    return TableBlock(
        f"{which} {counted(len(columns), 'column')} with any weight",
        ["Column", "Share of the distance"],
        [[name, f"{each.share:.1%}"] for name, each in zip(names, shown, strict=True)],
        numeric=[1],
        folded=True,
    )


FINDING = Finding("column_weights", "What each column weighs", weigh_columns, blocks)
