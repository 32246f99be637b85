"""How the predictions of a regression differ from the true values."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from vicinal.base.arrays import Floats
from vicinal.base.wording import counted, percent, quantity
from vicinal.findings.finding import Finding
from vicinal.findings.residuals.measure import (
    METHOD,
    Band,
    Cap,
    Errors,
    Residuals,
    measure_residuals,
)
from vicinal.findings.wording import because, table
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import describe_scores
from vicinal.render.charts import INK, MUTED, PALETTE, light_dots, report_chart
from vicinal.render.page.content import Block, Plot, Statement, TableBlock
from vicinal.render.summary import target_name
from vicinal.render.text import quoted, short

_NOTABLE = 0.02
# Below this share within the bound, a band's errors break it at least twice as often as promised.
_POORLY_COVERED = 0.8
_RESIDUAL = "Residual (true - predicted)"


def advice(record: Residuals, fitted: Fitted) -> list[str]:
    steps = [
        f"Check whether {quoted(fitted.schema.target.name)} was cut off at {cap.value:,.12g}, "
        f"as {percent(cap.share)} of the training rows suggest. If so, get the real values."
        for cap in record.caps
        if cap.side == "highest"
    ]
    errors, patterns = record.errors, record.patterns
    if errors and errors.out_of_range >= max(_NOTABLE * record.rows, 5):
        share = percent(errors.out_of_range / record.rows)
        steps.append(
            f"Add training rows with more extreme targets: {share} of the test rows lie outside "
            "the range that the model can predict."
        )
    if errors and patterns and patterns.uneven:
        worst = max(errors.bands, key=lambda band: band.size)
        if worst.within is not None and worst.within < _POORLY_COVERED:
            steps.append(
                f"Allow more than the bound for predictions {_range(worst, errors)}: there an "
                f"estimated {percent(1 - worst.within)} of the errors exceed it."
            )
    return steps[:2]


def blocks(record: Residuals, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    errors, target = record.errors, target_name(fitted.schema)
    caps = [Statement(_cap(cap, target)) for cap in record.caps]
    if errors is None or not fitted.evaluation.error:
        reused = f"No residuals can be given, {because('reused', fitted)}."
        yield from [Statement("Every test prediction was exact." if errors else reused), *caps]
        return
    yield Statement(describe_scores(replace(fitted.evaluation, scores=record.scores)), "Estimate")
    # Without the rows, a single band would leave one point to draw.
    if with_rows or len(errors.bands) > 1:
        name = short(target, 26)
        yield Plot(_against_truth(errors, record.caps, name, with_rows), _bias(record, errors))
        yield Plot(_residuals(errors, record.bound, name, with_rows), _spread(record, errors))
    sizes = f"The median absolute error was {quantity(errors.median_size)}."
    if record.bound is not None and errors.within is not None:
        bound = quantity(record.bound, upward=True)
        sizes += f" {percent(errors.within)} of the errors were within the bound of {bound}."
    yield Plot(_histogram(errors, record.bound), sizes)
    if reason := record.withheld:
        is_period = fitted.evaluation.guarantee.scope == "test_period"
        why = because("time_order" if is_period else reason, fitted)
        yield Statement(f"Bias and heteroscedasticity were not tested for, {why}.")
    yield from caps
    if errors.out_of_range:
        yield Statement(
            f"In {counted(errors.out_of_range, 'test row')}, the true value lies outside the range "
            "of the training targets, where the model never predicts."
        )
    if len(errors.bands) > 1:
        yield _table(errors)


def _bias(record: Residuals, errors: Errors) -> str:
    patterns, how = record.patterns, "low" if errors.mean > 0 else "high"
    text = f"On average, the test predictions were {quantity(abs(errors.mean))} too {how}."
    if patterns:
        text += " That is a clear bias." if patterns.biased else " Any bias is small or uncertain."
    if patterns and patterns.tilted and errors.slope is not None:
        how = "stay too near the middle" if errors.slope > 1 else "swing too widely"
        text += f" They {how}: the slope of the truth on the prediction is {errors.slope:z.2f}."
    return text


def _spread(record: Residuals, errors: Errors) -> str:
    best, worst = (pick(errors.bands, key=lambda band: band.size) for pick in (min, max))
    if best is worst:
        return f"The mean absolute error was {quantity(best.size)}."
    if record.patterns and not record.patterns.uneven:
        return "The size of the errors does not clearly change with the prediction."
    return "The errors are heteroscedastic. " * bool(record.patterns) + (
        f"The mean absolute error was {quantity(best.size)} for predictions {_range(best, errors)},"
        f" and {quantity(worst.size)} for predictions {_range(worst, errors)}."
    )


def _range(band: Band, errors: Errors) -> str:
    """The outer ends are left open, since they are single rows' values."""
    low, high = quantity(band.lowest), quantity(band.highest)
    if low == high:
        return f"near {low}"
    if band is errors.bands[0]:
        return f"up to {high}"
    return f"from {low} up" if band is errors.bands[-1] else f"from {low} to {high}"


def _cap(cap: Cap, target: str) -> str:
    pile = (
        f"In {percent(cap.share)} of the training rows, {quoted(target)} is exactly "
        f"{cap.value:,.12g}, its {cap.side} value."
    )
    if cap.side == "lowest" and not cap.value:
        return f"{pile} A prediction is an average, so it can fall between 0 and the usual amounts."
    return (
        f"{pile} Unless that is a natural limit, the target is censored. The errors and the "
        "guarantee then describe the recorded values, and the real errors may be larger."
    )


def _table(errors: Errors) -> TableBlock:
    rows = [
        [
            _range(band, errors),
            f"{band.rows:,}",
            *map(quantity, (band.mean, band.size)),
            "" if band.within is None else percent(band.within),
        ]
        for band in errors.bands
    ]
    header = ["Prediction", "Test rows", "Mean residual", "Mean absolute error", "Within the bound"]
    return table("Estimated errors by the size of the prediction", header, rows)


@report_chart
def _against_truth(
    axes: Axes, errors: Errors, caps: tuple[Cap, ...], name: str, rows: bool
) -> None:
    middles, means, below, above = _band_figures(errors)
    ends = [errors.bands[0].lowest, errors.bands[-1].highest] if rows else middles[[0, -1]]
    if rows:
        axes.scatter(errors.predicted, errors.true, alpha=0.6, **light_dots(len(errors.true)))
    else:  # Means alone would fill the chart, and make chance look like bias.
        axes.vlines(middles, middles + below, middles + above, PALETTE[0], label="Middle 90%")
    axes.plot(ends, ends, color=INK, linewidth=1, label="Perfect")
    axes.plot(middles, middles + means, "o-", color=PALETTE[2], ms=4, label="Mean true value")
    for cap in caps:
        axes.axhline(cap.value, color=MUTED, linestyle=":", label=f"{cap.side.title()} value")
    _label(axes, f"Predicted {name}", f"True {name}")


@report_chart
def _residuals(axes: Axes, errors: Errors, bound: float | None, name: str, rows: bool) -> None:
    middles, means, below, above = _band_figures(errors)
    if rows:
        residuals = errors.true - errors.predicted
        axes.scatter(errors.predicted, residuals, alpha=0.6, **light_dots(len(residuals)))
    axes.axhline(0, color=INK, linewidth=1)
    axes.plot(middles, means, "o", color=PALETTE[2], markersize=4, label="Mean")
    axes.vlines(middles, below, above, PALETTE[2], label="Middle 90%")
    _mark_bound(axes.axhline, bound)
    _label(axes, f"Predicted {name}", _RESIDUAL)


@report_chart
def _histogram(axes: Axes, errors: Errors, bound: float | None) -> None:
    axes.stairs(errors.counts, errors.edges, fill=True, color=PALETTE[0])
    _mark_bound(axes.axvline, bound)
    _label(axes, _RESIDUAL, "Test rows")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _band_figures(errors: Errors) -> Floats:
    return np.transpose([(e.predicted, e.mean, e.below, e.above) for e in errors.bands])


def _mark_bound(line: Callable[..., object], bound: float | None) -> None:
    if bound is not None:
        line(bound, color=INK, linestyle="--", linewidth=1, label="Guaranteed bound")
        line(-bound, color=INK, linestyle="--", linewidth=1)


def _label(axes: Axes, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up)
    axes.locator_params(nbins=5, steps=[1, 2, 2.5, 5, 10])
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        # Thousands read better with commas, as long as four digits tell the ticks apart.
        if 1e4 <= max(-low, high) < min(1e8, 20 * (high - low)):
            axis.set_major_formatter(lambda value, _: quantity(value))


FINDING = Finding(
    "residuals", "Residuals", measure_residuals, blocks, METHOD, advice=advice, urgency=2
)
