"""Would more rows help?"""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from vicinal.base.wording import counted
from vicinal.findings.finding import Finding
from vicinal.findings.learning_curve.measure import (
    HARDLY,
    METHOD,
    CurvePoint,
    Forecast,
    LearningCurve,
    learning_curve,
)
from vicinal.findings.wording import because, table, unit_of
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import describe_error
from vicinal.render.charts import INK, PALETTE, error_axis, log_ticks, report_chart
from vicinal.render.page.content import Block, Plot, Statement, TableBlock
from vicinal.render.text import METRICS, Line, capital

_NOTABLE_GAP = 0.05
_VERDICTS = {
    "a_lot": "More {}s would probably help a lot.",
    "a_little": "More {}s would probably help a little.",
    "hardly": "More {}s are unlikely to help much.",
    "cannot_tell": "The gain from more {}s is unclear.",
}


def summary(curve: LearningCurve, fitted: Fitted) -> list[Line]:
    return [("More data", headline(curve, fitted))]


def headline(curve: LearningCurve, fitted: Fitted) -> str:
    unit = unit_of(fitted)
    if curve.reason not in (None, "noisy"):
        return f"It is unknown whether more {unit}s would help, {because(curve.reason, fitted)}."
    last, left = curve.forecasts[-1], ""
    verdict = _VERDICTS[curve.verdict].format("group" if last.groups else unit)
    if curve.verdict == "a_lot" and last.least_gain < HARDLY:
        verdict = verdict.replace("would probably", "may")
    # A range that reaches past today's error would read as if more rows did harm.
    if last.high < curve.points[-1].error:
        left = (
            f", leaving {_range(curve, last)}{' without duplicates' * bool(curve.repeats_left_out)}"
        )
    return (
        f"{verdict} Ten times as many would remove an estimated {_gain(last)} of the "
        f"{METRICS[curve.metric]}{left}."
    )


def advice(curve: LearningCurve, fitted: Fitted) -> Iterator[str]:
    if curve.verdict == "hardly":
        is_wide = fitted.predictor.distance.takes_wide_rows
        other = "cleaner labels or a better embedding" if is_wide else "new columns"
        yield f"Look for {other} before you collect more {unit_of(fitted)}s of the same kind."
    elif curve.verdict == "a_lot" and curve.forecasts[-1].least_gain >= HARDLY:
        yield (
            f"Collect more {_what_to_add(fitted)}: twice as many would remove an estimated "
            f"{_gain(curve.forecasts[0])} of the error."
        )


def blocks(curve: LearningCurve, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    yield Statement(headline(curve, fitted), "Estimate" if curve.reason in (None, "noisy") else "")
    if not curve.points:
        return
    first, last, unit = curve.points[0], curve.points[-1], unit_of(fitted)
    seen = (
        f"The {METRICS[curve.metric]} is {_error(curve, first.error)} with "
        f"{counted(first.rows, f'training {unit}')}, and {_error(curve, last.error)} with all "
        f"{last.rows:,}."
    )
    if curve.repeats_left_out:
        seen += f" That leaves out {counted(curve.repeats_left_out, f'duplicate test {unit}')}."
    if curve.forecasts:
        seen += (
            f" The forecasts are for more {_what_to_add(fitted)}. They cannot foresee a pattern "
            f"that only shows with more {unit}s."
        )
    yield Plot(_chart(curve, unit), seen)
    if curve.today and abs(curve.today - last.error) > _NOTABLE_GAP * curve.today:
        yield Statement(
            f"The forecasts start from {_error(curve, curve.today)}, and not from this model's "
            f"{_error(curve, last.error)}. One test is noisy, so the smaller models count too.",
            "Estimate",
        )
    if not all(leak.dropped for leak in fitted.leaks):
        yield Statement("A column may leak the target. If it does, this curve is too low.")
    yield _table(curve, unit)


def _error(curve: LearningCurve, error: float) -> str:
    """Round an RMSE to three digits, since these estimates are rough."""
    return describe_error(curve.metric, float(f"{error:.3g}") if curve.metric == "rmse" else error)


def _range(curve: LearningCurve, estimate: CurvePoint | Forecast) -> str:
    low, high = _error(curve, estimate.low), _error(curve, estimate.high)
    return f"{high} or less" if estimate.low < estimate.high / 50 else f"{low} to {high}"


def _gain(forecast: Forecast) -> str:
    least, most = (round(100 * each) for each in (forecast.least_gain, forecast.most_gain))
    return f"{min(least, 98)}% to {min(max(most, least + 1), 99)}%"


def _what_to_add(fitted: Fitted) -> str:
    unit, group = unit_of(fitted), fitted.provenance.group
    if group is not None:
        return f"groups (new values of {group!r})"
    if fitted.evaluation.guarantee.by_group:
        return "unrelated groups"
    return f"{unit}s of the same {'classes' if len(fitted.schema.target.classes) > 2 else 'kind'}"


def _table(curve: LearningCurve, unit: str) -> TableBlock:
    kinds = ["Measured" if each.refitted else "Measured, corrected" for each in curve.points[:-1]]
    kinds += ["This model", *["Forecast"] * len(curve.forecasts)]
    rows = [
        [
            kind,
            f"{e.rows:,}",
            f"{e.groups:,}" if e.groups else "",
            _error(curve, e.error),
            _range(curve, e),
        ]
        for kind, e in zip(kinds, curve.estimates, strict=True)
    ]
    header = ["Point", f"Training {unit}s", "Groups", capital(METRICS[curve.metric]), "Range"]
    return table("The learning curve's estimates", header, rows)


@report_chart
def _chart(axes: Axes, curve: LearningCurve, unit: str) -> None:
    sizes, count = np.array([e.groups or e.rows for e in curve.estimates]), len(curve.points)
    figures = np.transpose([(each.error, each.low, each.high) for each in curve.estimates])
    errors, low, high = figures / error_axis(axes, curve.metric, figures.max())
    axes.plot(sizes[:count], errors[:count], "o-", color=PALETTE[0], ms=4, label="Measured")
    axes.vlines(sizes[:count], low[:count], high[:count], PALETTE[0])
    axes.plot(sizes[count - 1], errors[count - 1], "o", color=INK, label="This model")
    if curve.forecasts:
        axes.vlines(sizes[count:], low[count:], high[count:], PALETTE[1], lw=6, label="Forecast")
    log_ticks(axes, {size: _short(size) for size in sizes})
    axes.set_xlabel(f"Training {'group' if curve.points[0].groups else unit}s")


def _short(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.3g}M"


FINDING = Finding(
    "learning_curve",
    "Would more {unit}s help?",
    learning_curve,
    blocks,
    METHOD,
    summary,
    advice,
    urgency=4,
    subject="vote",
)
