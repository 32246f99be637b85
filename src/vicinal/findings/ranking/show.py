"""The scores, the cumulative gains chart and the calibration chart."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from vicinal.base.wording import counted, exact_percent, percent, quantity
from vicinal.findings.finding import Finding
from vicinal.findings.ranking.measure import (
    FEWEST_ROWS,
    METHOD,
    TOPS,
    Gains,
    Ranking,
    measure_ranking,
    seeks_one_class,
    sought_class,
)
from vicinal.findings.wording import table, unit_of
from vicinal.model.fitted import Fitted
from vicinal.render.charts import INK, MUTED, PALETTE, report_chart
from vicinal.render.page.content import Block, Plot, Statement, TableBlock
from vicinal.render.text import ON_AN_AXIS, Line, quoted, short

_SCORES = {
    "auc": ("ROC AUC", "{:.3f}".format),
    "average_precision": ("Average precision", "{:.3f}".format),
    "precision": ("Precision", percent),
    "recall": ("Recall", percent),
    "log_loss": ("Log loss", "{:.3f}".format),
    "cost": ("Mean cost", quantity),
}
# Below this share of the rows, a class's curve would hug the edge of a linear axis.
_RARE = 0.05


def summary(record: Ranking, fitted: Fitted) -> Iterator[Line]:
    if record.gains and seeks_one_class(fitted):
        yield "Ranking", _lift(record.gains, record.rows, unit_of(fitted))


def blocks(record: Ranking, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    unit = unit_of(fitted)
    name = f"class {short(fitted.schema.target.classes[sought_class(fitted)], ON_AN_AXIS)}"
    if record.scores:
        yield _scores(record, name, unit)
    if gains := record.gains:
        text = (
            f"{_lift(gains, record.rows, unit)} The model flags "
            f"{percent(gains.flagged / record.rows)} of the test {unit}s, and so finds "
            f"{percent(gains.hits / gains.rows)} of the class."
        )
        if gains.rows < FEWEST_ROWS:
            text += f" With {counted(gains.rows, f'test {unit}')} of the class, this is rough."
        yield Plot(_gains_chart(gains, record.rows, name, unit), text)
        header = [f"Top {unit}s", "Recall", "Precision", "Lift"]
        rows = (_top(gains, record.rows, taken) for taken in TOPS)
        yield table(f"Estimated recall, precision and lift for {name}", header, rows)
    else:
        yield Statement(f"No gains can be drawn without test {unit}s of {name} and of others.")
    subject = name if record.reliability_of == "class" else "the likeliest class"
    yield Plot(_calibration_chart(record, subject, unit), _calibration(record, unit))


def _scores(record: Ranking, name: str, unit: str) -> TableBlock:
    columns = {f"For {name}" if record.is_binary else "All classes": record.scores}
    if record.gains and not record.is_binary:
        columns[f"For {name}"] = record.gains.scores
    rows = [
        [title, *(written(each[key]) if key in each else "" for each in columns.values())]
        for key, (title, written) in _SCORES.items()
        if any(key in each for each in columns.values())
    ]
    caption = f"Estimates on {counted(record.rows, f'test {unit}')}"
    return table(caption, ["Score", *columns], rows, folded=False)


def _top(gains: Gains, rows: int, taken: float) -> list[str]:
    """This share of the rows, with its recall, precision and lift."""
    found = gains.found[gains.taken.index(taken)]
    precision = min(1, found * gains.rows / (taken * rows))
    return [exact_percent(taken), percent(found), percent(precision), f"{found / taken:.1f}"]


def _lift(gains: Gains, rows: int, unit: str) -> str:
    """Speak of the top tenth, or of a shorter list that has room for the whole class."""
    share = next(each for each in TOPS if each >= min(0.1, gains.rows / rows))
    taken, recall, _, lift = _top(gains, rows, share)
    return (
        f"The {taken} of the {unit}s that are likeliest to be {quoted(gains.label)} hold an "
        f"estimated {recall} of that class, a lift of {lift}."
    )


def _calibration(record: Ranking, unit: str) -> str:
    worst = max(record.bands, key=lambda each: (each.is_off, abs(each.observed - each.probability)))
    verdict = f"There are too few independent test {unit}s to test the calibration."
    if record.bands_tested:
        verdict = f"The probabilities are {'' if worst.is_off else 'not clearly '}miscalibrated."
    return (
        f"{verdict} In the worst bin, of {counted(worst.rows, f'test {unit}')}, the model "
        f"predicted {percent(worst.probability)} and {percent(worst.observed)} was observed."
    )


@report_chart
def _gains_chart(axes: Axes, gains: Gains, rows: int, name: str, unit: str) -> None:
    taken, share, flagged = np.array(gains.taken), gains.rows / rows, gains.flagged / rows
    axes.plot(taken, gains.found, color=PALETTE[0], label="By probability", zorder=3)
    axes.plot(taken, np.minimum(1, taken / share), ":", color=MUTED, label="Perfect")
    axes.plot(taken, taken, "--", color=MUTED, linewidth=1, label="At random")
    left = 0.0
    if share < _RARE:
        left = min(max(share / 10, 1 / rows), flagged or 1)
        axes.set_xscale("log")
        axes.minorticks_off()
    point = max(flagged, left), gains.hits / gains.rows
    axes.plot(*point, "o", color=INK, label="The model's predictions", zorder=4, clip_on=False)
    across = f"Test {unit}s, likeliest first{' (log scale)' * bool(left)}"
    _share_axes(axes, across, f"Recall of {name}", left)


@report_chart
def _calibration_chart(axes: Axes, record: Ranking, subject: str, unit: str) -> None:
    bands = [(each.probability, each.observed, each.low, each.high) for each in record.bands]
    said, observed, low, high = np.transpose(bands)
    axes.plot([0, 1], [0, 1], "--", color=MUTED, linewidth=1, label="Perfect")
    axes.vlines(said, low, high, PALETTE[0], alpha=0.5, label="95% interval")
    axes.plot(said, observed, "o-", color=PALETTE[0], ms=4, clip_on=False, label=f"Test {unit}s")
    _share_axes(axes, f"Predicted probability of {subject}", "Observed frequency")


def _share_axes(axes: Axes, across: str, up: str, left: float = 0) -> None:
    axes.set(xlabel=across, ylabel=up, xlim=(left, 1), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.yaxis.set_major_formatter(PercentFormatter(1))


FINDING = Finding(
    "ranking",
    "Ranking and calibration",
    measure_ranking,
    blocks,
    METHOD,
    summary,
    subject="answers",
)
