"""The confusion matrix: a table for a few classes, a chart for dozens, and a list for any more."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from vicinal.base.wording import counted, percent
from vicinal.findings.confusion.measure import Confusion, Pair
from vicinal.render import charts, text
from vicinal.render.charts import PALETTE, Chart, chart
from vicinal.render.page.content import Block, Plot, Statement, Table
from vicinal.render.text import quoted

_MOST_IN_THE_OPEN, _MOST_IN_A_MATRIX = 6, 30
_COMMONEST, _MOST_LISTED = 8, 300
_UNKNOWN = "(not in training)"


def blocks(record: Confusion, unit: str) -> Iterator[Block]:
    count = len(record.classes)
    mistakes = [pair for pair in record.pairs if pair.true not in (None, pair.predicted)]
    if count <= _MOST_IN_THE_OPEN:
        if mistakes and count > 2:
            yield Statement(_commonest(mistakes, unit), "Estimate")
        yield _matrix_table(record, unit)
        return
    if not mistakes:
        return
    if count <= _MOST_IN_A_MATRIX:
        areas = "Each square's area shows how often that mistake was made."
        yield Plot(_matrix_chart(record), f"{_commonest(mistakes, unit)} {areas}")
    else:
        yield Statement(_commonest(mistakes, unit), "Estimate")
    if repeated := [pair for pair in mistakes[:_COMMONEST] if pair.rows > 1]:
        yield _pair_table("The commonest confusions", repeated, record, unit, folded=False)
    if count <= _MOST_IN_A_MATRIX:
        yield _matrix_table(record, unit)
    elif len(mistakes) > len(repeated):
        caption = "Every confusion"
        if len(mistakes) > _MOST_LISTED:
            caption = f"The commonest {_MOST_LISTED} of {len(mistakes):,} confusions"
        yield _pair_table(caption, mistakes[:_MOST_LISTED], record, unit, folded=True)


def _commonest(mistakes: list[Pair], unit: str) -> str:
    first, total = mistakes[0], sum(pair.rows for pair in mistakes)
    taken = f"{quoted(first.true)} for {quoted(first.predicted)}"
    if len(mistakes) == 1:
        return f"The only confusion was to take {taken}, in {counted(total, f'test {unit}')}."
    if first.rows == 1:
        return f"None of the {total:,} confusions between classes occurred twice."
    which = (
        "One of the commonest mistakes"
        if mistakes[1].rows == first.rows
        else "The commonest mistake"
    )
    return (
        f"{which} was to take {taken}: {first.rows:,} of the {total:,} confusions between classes."
    )


def _matrix(record: Confusion) -> NDArray[np.int64]:
    """True classes down and answers across. The last row is for unknown classes."""
    places = {each.label: place for place, each in enumerate(record.classes)}
    counts = np.zeros((len(places) + 1, len(places)), np.int64)
    for pair in record.pairs:
        counts[-1 if pair.true is None else places[pair.true], places[pair.predicted]] = pair.rows
    return counts


def _matrix_table(record: Confusion, unit: str) -> Table:
    names = text.short_names([each.label for each in record.classes], text.ON_AN_AXIS)
    lines = [*names, _UNKNOWN] if record.unknown_rows else names
    return Table(
        f"The confusion matrix: test {unit}s by true class (down) and answer (across)",
        ["True class", *names],
        [
            [name, *(f"{count:,}" for count in counts)]
            for name, counts in zip(lines, _matrix(record).tolist(), strict=False)
        ],
        numeric=range(1, len(names) + 1),
        folded=len(names) > _MOST_IN_THE_OPEN,
    )


def _matrix_chart(record: Confusion) -> Chart:
    """Leave out the right answers, which would dwarf the mistakes."""
    counts = _matrix(record)[:-1]
    np.fill_diagonal(counts, 0)
    names = text.short_names([each.label for each in record.classes], 14)
    (true, answered), count, longest = counts.nonzero(), len(names), max(map(len, names))
    side = (290 - 4.5 * longest) / count
    with chart(charts.WIDTH, 4.6) as figure:
        axes = figure.subplots()
        areas = counts[true, answered] / counts.max() * (0.9 * side) ** 2
        axes.scatter(answered, true, areas, color=PALETTE[2], marker="s", lw=0, rasterized=True)
        axes.set_xticks(range(count), names, size=8, rotation=90 * (5.5 * longest > side))
        axes.set_yticks(range(count), names, size=8)
        axes.set(xlabel="Answer", ylabel="True class")
        axes.set(xlim=(-0.6, count - 0.4), ylim=(count - 0.4, -0.6))
        axes.tick_params(bottom=False, left=False)
    return figure


def _pair_table(
    caption: str, pairs: list[Pair], record: Confusion, unit: str, *, folded: bool
) -> Table:
    sizes = {each.label: each.rows for each in record.classes}
    labels = list(dict.fromkeys(label for pair in pairs for label in (pair.true, pair.predicted)))
    names = dict(zip(labels, text.short_names(labels, text.IN_A_TABLE), strict=True))
    rows = [
        [names[true], names[pair.predicted], f"{pair.rows:,}", percent(pair.rows / sizes[true])]
        for pair in pairs
        if (true := pair.true) is not None
    ]
    header = ["True class", "Answer", f"Test {unit}s", "Share of the class"]
    return Table(caption, header, rows, numeric=(2, 3), folded=folded)
