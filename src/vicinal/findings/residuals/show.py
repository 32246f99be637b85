"""How the predictions of a regression differ from the true values.

Each chart has the prediction, and never the truth, across.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from vicinal.base.wording import counted, percent, quantity
from vicinal.findings.finding import Finding
from vicinal.findings.residuals.measure import (
    FEWEST_TO_TEST,
    Band,
    Cap,
    Errors,
    Residuals,
    measure_residuals,
)
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import describe_scores
from vicinal.render.charts import HEIGHT, INK, MUTED, PALETTE, WIDTH, Chart, chart, dots
from vicinal.render.page.content import Block, Method, Plot, Statement, TableBlock
from vicinal.render.summary import target_name
from vicinal.render.text import quoted, short

_NOTABLE = 0.02
# Below this share within the bound, a band's errors break it at least twice as often as promised.
_POORLY_COVERED = 0.8
_METHOD = (
    "A residual is the true value less the prediction. Rows are put in bands by their prediction, "
    "and never by their true value: even a perfect model answers the highest true values too low, "
    "since those are the rows whose noise happened to be positive.",
    "Three patterns are tested, each at the 1% level, on the test rows that count as independent: "
    "without possible copies, and one from each group. The mean residual and its covariance with "
    "the prediction get t tests that allow for skew. The bands' absolute residuals get a "
    "Kruskal-Wallis test. A pattern is named only if "
    "it is also sizable: a tenth of the root mean squared error, or 1.5 times between two bands. "
    "Other patterns, such as a bias within one category, are not looked for.",
    "The histogram's outer bars also hold all residuals beyond them. Correcting the model by what "
    "these rows show would use up the test, and a new one would be needed.",
)
_BOUND = "Guaranteed bound"


def advice(record: Residuals, fitted: Fitted) -> list[str]:
    steps = [
        f"Check whether {quoted(fitted.schema.target.name)} was cut off at {_exactly(cap.value)}, "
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
        reused = "No residuals can be given, since the model was trained on the test rows."
        exact = f"The prediction was exact on each of {counted(record.rows, 'test row')}."
        yield Statement(exact if errors else reused)
        yield from caps
        return
    yield Statement(describe_scores(replace(fitted.evaluation, scores=record.scores)), "Estimate")
    # Without the rows, a single band would leave one point to draw.
    if with_rows or len(errors.bands) > 1:
        sampled = with_rows and len(errors.true) < record.rows
        dots = [f"The dots are {len(errors.true):,} random test rows."] * sampled
        yield Plot(
            _against_truth(errors, record.caps, target, with_rows),
            " ".join([*_bias(record, errors), *dots]),
        )
        yield Plot(
            _against_prediction(errors, record.bound, target, with_rows),
            " ".join(_spread(record, errors)),
        )
    yield Plot(_histogram(errors, record.bound), _sizes(record, errors))
    if record.withheld:
        yield Statement(_untested(record, fitted))
    if fresh := fitted.evaluation.fresh_rows:
        repeats = counted(record.rows - fresh.rows, "repeated row")
        yield Statement(f"These plots include {repeats}, which can make the errors look smaller.")
    yield from caps
    if errors.out_of_range:
        yield Statement(
            "The model never predicts outside the range of its training targets, and the true "
            f"value lies outside it in {errors.out_of_range:,} of the {record.rows:,} test rows."
        )
    if len(errors.bands) > 1:
        yield _table(errors, record.bound is not None)
    yield Method(_METHOD)


def _bias(record: Residuals, errors: Errors) -> Iterator[str]:
    patterns, first, last = record.patterns, errors.bands[0], errors.bands[-1]
    if patterns is None:
        yield f"On these test rows, the predictions were {_off(errors.mean)} on average."
        return
    if patterns.biased:
        yield f"The predictions are biased: on average they are {_off(errors.mean)}."
    if patterns.tilted and errors.slope is not None:
        how = "stay too near the middle" if errors.slope > 1 else "swing too widely"
        yield (
            f"{'They also' if patterns.biased else 'The predictions'} {how}: where they rise by 1, "
            f"the true value changes by {errors.slope:z.2f} on average."
        )
        if first is not last:
            yield f"The lowest are {_off(first.mean)}, and the highest {_off(last.mean)}."
    if not (patterns.biased or patterns.tilted):
        yield (
            "No clear and sizable bias shows, overall or from low predictions to high ones. In "
            f"this test they averaged {_off(errors.mean)}."
        )


def _off(residual: float) -> str:
    if not residual:
        return "right"
    return f"{quantity(abs(residual))} too {'low' if residual > 0 else 'high'}"


def _spread(record: Residuals, errors: Errors) -> Iterator[str]:
    best, worst = (pick(errors.bands, key=lambda band: band.size) for pick in (min, max))
    if best is worst:
        yield f"The mean size of an error was {quantity(best.size)}."
    elif record.patterns and not record.patterns.uneven:
        yield (
            "No clear and sizable change shows in the size of the errors, from low predictions to "
            "high ones."
        )
    else:
        opening = "The errors are uneven. Their" if record.patterns else "The errors'"
        yield (
            f"{opening} mean size was {quantity(best.size)} for predictions {_range(best, errors)}"
            f", and {quantity(worst.size)} for predictions {_range(worst, errors)}."
        )
        if worst.within is not None and worst.within < (errors.within or 0):
            yield (
                f"Of the latter, {percent(worst.within)} were within the bound, which is a promise "
                "about all predictions together."
            )


def _range(band: Band, errors: Errors) -> str:
    """The outer ends are left open, since they are single rows' values."""
    low, high = quantity(band.lowest), quantity(band.highest)
    if low == high:
        return f"of about {low}"
    if band is errors.bands[0]:
        return f"up to {high}"
    return f"from {low} up" if band is errors.bands[-1] else f"from {low} to {high}"


def _sizes(record: Residuals, errors: Errors) -> str:
    half = f"Half of the test predictions were within {quantity(errors.median_size)} of the truth"
    if record.bound is None or errors.within is None:
        return f"{half}. These test rows allow no guaranteed bound."
    bound = quantity(record.bound, upward=True)
    return f"{half}, and {percent(errors.within)} within the guaranteed bound of {bound}."


def _untested(record: Residuals, fitted: Fitted) -> str:
    why = f"that takes {FEWEST_TO_TEST} independent test rows"
    if fitted.evaluation.guarantee.scope == "test_period":
        why = "the test rows follow each other in time, so a passing spell could look like either"
    elif record.withheld == "dependent":
        why = "the test rows cannot be taken as independent"
    return f"Bias and uneven errors were not tested for: {why}."


def _cap(cap: Cap, target: str) -> str:
    pile = (
        f"In {percent(cap.share)} of the training rows, {quoted(target)} is exactly "
        f"{_exactly(cap.value)}, its {cap.side} value."
    )
    if cap.side == "lowest" and not cap.value:
        return f"{pile} A prediction is an average, so it can fall between 0 and the usual amounts."
    beyond = "higher" if cap.side == "highest" else "lower"
    return (
        f"{pile} Unless that is a natural limit, {beyond} values were cut off. The errors and the "
        "guarantee are then about the recorded values, and the real errors may be larger."
    )


def _exactly(value: float) -> str:
    return f"{value:,.12g}"


def _table(errors: Errors, bounded: bool) -> TableBlock:
    width = 5 if bounded else 4
    rows = [
        [
            _range(band, errors).removeprefix("of "),
            f"{band.rows:,}",
            quantity(band.mean),
            quantity(band.size),
            percent(band.within or 0),
        ][:width]
        for band in errors.bands
    ]
    header = ["Prediction", "Test rows", "Mean residual", "Mean size", "Within the bound"][:width]
    caption = "The errors by the size of the prediction (estimates)"
    return TableBlock(caption, header, rows, numeric=range(1, width), folded=True)


def _against_truth(errors: Errors, caps: tuple[Cap, ...], target: str, with_rows: bool) -> Chart:
    middles = np.array([band.predicted for band in errors.bands])
    ends = [errors.bands[0].lowest, errors.bands[-1].highest] if with_rows else middles[[0, -1]]
    name = short(target, 26)
    with chart(WIDTH, HEIGHT + 0.3) as figure:
        axes = figure.subplots()
        if with_rows:
            dots(axes, errors.predicted, errors.true, len(errors.true), color=PALETTE[0], alpha=0.6)
        else:
            # Means alone would fill the chart, and make chance look like bias.
            below, above = middles + np.array([(band.below, band.above) for band in errors.bands]).T
            axes.vlines(middles, below, above, PALETTE[0], label="90% of errors")
        axes.plot(ends, ends, color=INK, linewidth=1, label="Perfect")
        means = middles + [band.mean for band in errors.bands]
        axes.plot(middles, means, "o-", color=PALETTE[2], markersize=4, label="Mean true value")
        for cap in caps:
            axes.axhline(cap.value, color=MUTED, linestyle=":", label=f"{cap.side.title()} value")
        axes.set(xlabel=f"Predicted {name}", ylabel=f"True {name}")
        _finish(axes)
    return figure


def _against_prediction(errors: Errors, bound: float | None, target: str, with_rows: bool) -> Chart:
    middles, means, below, above = np.array(
        [(band.predicted, band.mean, band.below, band.above) for band in errors.bands]
    ).T
    with chart(WIDTH, HEIGHT + 0.3) as figure:
        axes = figure.subplots()
        if with_rows:
            residuals = errors.true - errors.predicted
            dots(axes, errors.predicted, residuals, len(residuals), color=PALETTE[0], alpha=0.6)
        axes.axhline(0, color=INK, linewidth=1)
        axes.plot(middles, means, "o", color=PALETTE[2], markersize=4, label="Mean")
        axes.vlines(middles, below, above, PALETTE[2], label="Middle 90%")
        if bound is not None:
            axes.axhline(bound, color=INK, linestyle="--", linewidth=1, label=_BOUND)
            axes.axhline(-bound, color=INK, linestyle="--", linewidth=1)
        axes.set(xlabel=f"Predicted {short(target, 26)}", ylabel="True less predicted")
        _finish(axes)
    return figure


def _histogram(errors: Errors, bound: float | None) -> Chart:
    with chart(WIDTH, HEIGHT - 0.4) as figure:
        axes = figure.subplots()
        axes.stairs(errors.counts, errors.edges, fill=True, color=PALETTE[0])
        if bound is not None:
            axes.axvline(bound, color=INK, linestyle="--", linewidth=1, label=_BOUND)
            axes.axvline(-bound, color=INK, linestyle="--", linewidth=1)
        axes.set(xlabel="True less predicted", ylabel="Test rows")
        _finish(axes)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def _finish(axes: Axes) -> None:
    axes.locator_params(nbins=5, steps=[1, 2, 2.5, 5, 10])
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        # Thousands read better with commas, as long as four digits tell the ticks apart.
        if 1e4 <= max(-low, high) < min(1e8, 20 * (high - low)):
            axis.set_major_formatter(lambda value, _: quantity(value))
    if names := axes.get_legend_handles_labels()[1]:
        columns = 2 if len(names) > 3 else 3
        axes.figure.legend(loc="outside lower center", ncols=columns, columnspacing=1.2)


FINDING = Finding(
    "residuals",
    "Where the predictions go wrong",
    measure_residuals,
    blocks,
    advice=advice,
    urgency=2,
)
