"""The scores, the gains chart and the reliability chart."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from vicinal.base.wording import counted, exact_percent, percent, quantity
from vicinal.findings.finding import Finding
from vicinal.findings.ranking.measure import (
    FEWEST_ROWS,
    SIZABLE,
    TOPS,
    Gains,
    Ranking,
    is_a_search,
    measure_ranking,
)
from vicinal.model.fitted import Fitted
from vicinal.render.charts import HEIGHT, INK, MUTED, PALETTE, WIDTH, Chart, chart
from vicinal.render.page.content import Block, Method, Plot, Statement, TableBlock
from vicinal.render.text import ON_AN_AXIS, Line, quoted, short

_SCORES = {
    "auc": ("AUC", "How often a {unit} of the class outranks another. Chance gives 0.5."),
    "average_precision": ("Average precision", "Chance gives the class's share of the {unit}s."),
    "precision": ("Precision", "How often the model is right when it answers the class."),
    "recall": ("Recall", "How much of the class it finds."),
    "log_loss": ("Log loss", "Its mean surprise at the true class. Less is better."),
    "cost": ("Mean cost", "What its misses cost for each {unit}, at the given costs."),
}
# Below this share of the rows, a class's curve would hug the edge of a linear axis.
_RARE = 0.05


def summary(record: Ranking, fitted: Fitted) -> Iterator[Line]:
    if record.gains and is_a_search(fitted):
        yield "Ranking", _top(record, record.gains, fitted.evaluation.guarantee.unit)


def blocks(record: Ranking, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    unit = fitted.evaluation.guarantee.unit
    if record.scores:
        yield _scores(record, fitted)
    if gains := record.gains:
        said = [_top(record, gains, unit), _operating_point(record, gains)]
        if gains.rows < FEWEST_ROWS:
            said.append(f"With {counted(gains.rows, f'test {unit}')} of the class, this is rough.")
        yield Plot(_gains_chart(record, gains, unit), " ".join(said))
        yield _gains_table(record, gains, unit)
    else:
        yield Statement(f"No gains can be drawn without test {unit}s of the class and of others.")
    yield Plot(_reliability_chart(record, unit), _reliability(record, unit))
    yield Method(list(_method(record, fitted)))


def _scores(record: Ranking, fitted: Fitted) -> TableBlock:
    def spelled(name: str, value: float | None) -> str:
        if value is None:
            return ""
        if name in ("precision", "recall"):
            return percent(value)
        return quantity(value) if name == "cost" else f"{value:.3f}"

    unit, gains = fitted.evaluation.guarantee.unit, record.gains
    caption, columns = (
        f"Estimates on {counted(record.rows, f'test {unit}')}",
        {"All classes": record.scores},
    )
    if gains and record.is_binary:
        caption, columns = f"{caption}, for {quoted(gains.label)}", {"Estimate": record.scores}
    elif gains:
        columns[f"Class {short(gains.label, ON_AN_AXIS)}"] = gains.scores
    rows = [
        [title, *cells, meaning.format(unit=unit)]
        for name, (title, meaning) in _SCORES.items()
        if any(cells := [spelled(name, each.get(name)) for each in columns.values()])
    ]
    return TableBlock(caption, ["Score", *columns, "Meaning"], rows, range(1, 1 + len(columns)))


def _found(gains: Gains, taken: float) -> float:
    return gains.found[gains.taken.index(taken)]


def _top(record: Ranking, gains: Gains, unit: str) -> str:
    """Speak of the top tenth, or of a shorter list that has room for the whole class."""
    taken = next(each for each in TOPS if each >= min(0.1, gains.rows / record.rows))
    found = _found(gains, taken)
    return (
        f"The {exact_percent(taken)} of the {unit}s that are likeliest to be {quoted(gains.label)} "
        f"hold an estimated {percent(found)} of that class, {found / taken:.1f} times as much as a "
        "random pick."
    )


def _operating_point(record: Ranking, gains: Gains) -> str:
    if not gains.flagged:
        return "The model never gave that answer in the test."
    return (
        f"The model gives that answer to {percent(gains.flagged / record.rows)} of them all, and "
        f"so finds {percent(gains.hits / gains.rows)}."
    )


def _gains_table(record: Ranking, gains: Gains, unit: str) -> TableBlock:
    rows = [
        [
            exact_percent(taken),
            percent(found := _found(gains, taken)),
            percent(min(1, found * gains.rows / (taken * record.rows))),
            f"{found / taken:.1f}",
        ]
        for taken in TOPS
    ]
    caption = f"Taking the {unit}s that are likeliest to be {quoted(gains.label)} (estimates)"
    return TableBlock(caption, ["Taken", "Recall", "Precision", "Lift"], rows, range(4), True)


def _reliability(record: Ranking, unit: str) -> str:
    worst = max(record.bands, key=lambda each: (each.is_off, abs(each.observed - each.probability)))
    verdict = f"There are too few independent test {unit}s to judge the probabilities."
    if worst.is_off:
        verdict = "The probabilities are off by more than chance."
    elif record.bands_tested:
        verdict = "The probabilities show no clear and sizable fault."
    return (
        f"{verdict} In the worst band, of {counted(worst.rows, f'test {unit}')}, they averaged "
        f"{percent(worst.probability)}, and {percent(worst.observed)} came true."
    )


def _method(record: Ranking, fitted: Fitted) -> Iterator[str]:
    unit = fitted.evaluation.guarantee.unit
    yield (
        f"All test {unit}s count, repeated ones too. In the gains chart, {unit}s of equal "
        "probability are taken at random, so a model that settles such ties by distance can lie "
        "off the curve. A threshold that is picked from this chart has no guarantee."
    )
    if not record.is_binary:
        yield (
            'Under "All classes", the AUC, the average precision, the precision and the recall '
            "are means over the tested classes, each against the rest. The gains are for the "
            f"class that was sought or costs most, or else the rarest with {FEWEST_ROWS} "
            f"or more test {unit}s."
        )
    yield (
        f"The reliability chart has a band for each tenth of probability, and joins those with "
        f"under {FEWEST_ROWS} {unit}s. Its bars are 95% intervals if the {unit}s are independent. "
        f"A band is called off if its gap is {100 * SIZABLE:g} points or more, and a binomial test "
        f"of all bands together, on the independent test {unit}s, rejects it at the 5% level."
    )


def _gains_chart(record: Ranking, gains: Gains, unit: str) -> Chart:
    taken, share = np.array(gains.taken), gains.rows / record.rows
    with chart(WIDTH, HEIGHT + 0.3) as figure:
        axes = figure.subplots()
        axes.plot(taken, gains.found, color=PALETTE[0], label="By probability", zorder=3)
        axes.plot(taken, np.minimum(1, taken / share), ":", color=MUTED, label="Perfect")
        axes.plot(taken, taken, "--", color=MUTED, linewidth=1, label="At random")
        point = gains.flagged / record.rows, gains.hits / gains.rows
        left = 0.0
        if share < _RARE:
            left = max(share / 10, 1 / record.rows)
            left = min(left, point[0]) if gains.flagged else left
            axes.set_xscale("log")
            axes.minorticks_off()
        at = max(point[0], left), point[1]
        axes.plot(*at, "o", color=INK, label="The model's answers", zorder=4, clip_on=False)
        axes.set_xlabel(f"Test {unit}s taken, likeliest first{' (log scale)' * bool(left)}")
        axes.set_ylabel(f"Share of class {short(gains.label, ON_AN_AXIS)} found")
        _finish(axes, left, 2)
    return figure


def _reliability_chart(record: Ranking, unit: str) -> Chart:
    said, observed, low, high = np.array(
        [(each.probability, each.observed, each.low, each.high) for each in record.bands]
    ).T
    subject = "the likeliest class"
    if record.gains and record.reliability_of == "class":
        subject = f"class {short(record.gains.label, ON_AN_AXIS)}"
    with chart(WIDTH, HEIGHT + 0.3) as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], "--", color=MUTED, linewidth=1, label="Perfect")
        axes.vlines(said, low, high, PALETTE[0], alpha=0.5, label="95% interval")
        axes.plot(
            said, observed, "o-", color=PALETTE[0], ms=4, clip_on=False, label=f"Test {unit}s"
        )
        axes.set(xlabel=f"Probability of {subject}", ylabel="Share that came true")
        _finish(axes, 0, 3)
    return figure


def _finish(axes: Axes, left: float, columns: int) -> None:
    axes.set(xlim=(left, 1), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.figure.legend(loc="outside lower center", ncols=columns, columnspacing=1.2)


FINDING = Finding(
    "ranking", "How good the probabilities are", measure_ranking, blocks, summary, subject="answers"
)
