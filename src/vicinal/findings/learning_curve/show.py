"""Would more rows help?"""

from collections.abc import Iterator

import numpy as np

from vicinal.base.wording import counted, exact_percent
from vicinal.findings.finding import Finding
from vicinal.findings.learning_curve.measure import (
    A_LOT,
    HARDLY,
    RANGE,
    CurvePoint,
    Forecast,
    LearningCurve,
    learning_curve,
)
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import describe_error
from vicinal.render.charts import INK, PALETTE, Chart, chart, error_axis, log_ticks
from vicinal.render.page.content import Block, Method, Plot, Statement, TableBlock
from vicinal.render.text import METRICS, Line, capital

_OPENINGS = {
    "a_lot": "More {unit}s would probably help a lot.",
    "a_little": "More {unit}s would probably help a little.",
    "hardly": "More {unit}s are unlikely to help much.",
    "cannot_tell": "Cannot tell how far more {unit}s would help.",
}
_REASONS = {
    "groups_unknown": "this model's file does not keep its groups or times. Fit it again",
    "reused_test": "the test {unit}s are not independent of the training {unit}s",
    "few_test_rows": "there are too few different test {unit}s to compare models on",
    "few_rows": "there are too few different training {unit}s to try with fewer",
    "few_groups": "there are too few groups to try with fewer",
    "few_rows_a_class": "with fewer {unit}s many classes would have none, so there is no trend",
    "time": "the {unit}s follow each other in time, and the past gives no trend for later ones",
    "no_error": "the model made no error beyond rounding in its test, so no gain can show",
    "no_better_than_guessing": (
        "the error is not clearly below that of guessing. Any pattern may need more {unit}s to "
        "show in it"
    ),
}
_TIMES = {2: "twice", 10: "ten times"}


def summary(curve: LearningCurve, fitted: Fitted) -> list[Line]:
    return [("More data", headline(curve, fitted))]


def headline(curve: LearningCurve, fitted: Fitted) -> str:
    unit = fitted.evaluation.guarantee.unit
    if curve.reason in _REASONS:
        why = _REASONS[curve.reason].format(unit=unit)
        return f"Cannot tell whether more {unit}s would help: {why}."
    last = curve.forecasts[-1]
    opening = _OPENINGS[curve.verdict].format(unit="group" if last.groups else unit)
    if curve.verdict == "a_lot" and last.least_gain < HARDLY:
        opening = opening.replace("would probably", "may")
    tested, left = curve.points[-1].error, ""
    # A range that reaches past today's error would read as if more rows did harm.
    if last.high < tested:
        flattered = curve.repeats_left_out and _differ(tested, fitted.evaluation.error)
        left = f", leaving {_range(curve, last)}"
        left += f" on {unit}s that repeat no other" * bool(flattered)
    return (
        f"{opening} Ten times as many would remove an estimated {_gain(last)} of today's "
        f"{METRICS[curve.metric]}{left}."
    )


def advice(curve: LearningCurve, fitted: Fitted) -> list[str]:
    guarantee = fitted.evaluation.guarantee
    if guarantee.warnings:
        return []
    if curve.verdict == "hardly":
        is_wide = fitted.predictor.distance.takes_wide_rows
        other = "cleaner labels or a better embedding" if is_wide else "new columns"
        return [f"Look for {other} before you collect more {guarantee.unit}s of the same kind."]
    if curve.verdict != "a_lot" or curve.forecasts[-1].least_gain < HARDLY:
        return []
    twice = curve.forecasts[0]
    return [
        f"Collect more {_what_to_add(fitted)}: twice as many would remove an estimated "
        f"{_gain(twice)} of the error."
    ]


def blocks(curve: LearningCurve, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    yield Statement(headline(curve, fitted), "" if curve.reason in _REASONS else "Estimate")
    if curve.points:
        yield Plot(_chart(curve, fitted), _conclusion(curve, fitted))
        yield from _conditions(curve, fitted)
        yield _table(curve, fitted)
        yield Method(list(_method(curve, fitted)))


def _error(curve: LearningCurve, error: float) -> str:
    """Three digits are as many as an estimate of a size deserves."""
    return describe_error(curve.metric, float(f"{error:.3g}") if curve.metric == "rmse" else error)


def _range(curve: LearningCurve, estimate: CurvePoint | Forecast) -> str:
    low, high = _error(curve, estimate.low), _error(curve, estimate.high)
    return f"{high} or less" if estimate.low < estimate.high / 50 else f"{low} to {high}"


def _gain(forecast: Forecast) -> str:
    least, most = (round(100 * each) for each in (forecast.least_gain, forecast.most_gain))
    return f"{min(least, 98)}% to {min(max(most, least + 1), 99)}%"


def _differ(first: float, second: float) -> bool:
    return abs(first - second) > 0.05 * max(first, second)


def _what_to_add(fitted: Fitted) -> str:
    unit, group = fitted.evaluation.guarantee.unit, fitted.provenance.group
    if group is not None:
        return f"groups (new values of {group!r})"
    if fitted.evaluation.guarantee.by_group:
        return "unrelated groups"
    return f"{unit}s of the same classes" if len(fitted.schema.target.classes) > 2 else f"{unit}s"


def _conclusion(curve: LearningCurve, fitted: Fitted) -> str:
    first, last, unit = curve.points[0], curve.points[-1], fitted.evaluation.guarantee.unit
    latest = "the latest " if curve.reason == "time" else ""
    seen = (
        f"The {METRICS[curve.metric]} is {_error(curve, first.error)} with {latest}"
        f"{counted(first.rows, f'training {unit}')}, and {_error(curve, last.error)} with all "
        f"{last.rows:,}."
    )
    if not curve.forecasts:
        return seen
    twice, tenfold = curve.forecasts
    unless = ", unless a new pattern shows" if curve.reason == "no_better_than_guessing" else ""
    return (
        f"{seen} Twice as many would remove {_gain(twice)} of it, and ten times as many "
        f"{_gain(tenfold)}{unless}."
    )


def _conditions(curve: LearningCurve, fitted: Fitted) -> Iterator[Statement]:
    unit, group = fitted.evaluation.guarantee.unit, fitted.provenance.group
    if not all(leak.dropped for leak in fitted.leaks):
        yield Statement("A column may give the target away. If it does, this curve is too low.")
    if curve.repeats_left_out:
        yield Statement(
            f"The curve is for {unit}s unlike any seen before, so it leaves out "
            f"{counted(curve.repeats_left_out, f'repeated test {unit}')}."
        )
    if not curve.forecasts:
        return
    meaning = f"More {unit}s means new ones from the same source, labeled as well as these."
    if group is not None:
        meaning += f" They must come from new values of {group!r}, not from those already here."
    if len(fitted.schema.target.classes) > 2:
        meaning += f" It means more {unit}s of each class: more classes would raise the error."
    yield Statement(meaning)
    today, tested = curve.today or 0, curve.points[-1].error
    if _differ(today, tested):
        yield Statement(
            f"The ranges start from {_error(curve, today)}, not from this model's "
            f"{_error(curve, tested)}. One test can be lucky or unlucky, so the "
            "smaller models' results are weighed in too.",
            "Estimate",
        )
    if curve.forecasts[-1].high >= tested:
        yield Statement(
            f"The ranges reach above this model's {_error(curve, tested)} because today's true "
            f"{METRICS[curve.metric]} is uncertain too, not because more {unit}s would do harm."
        )


def _table(curve: LearningCurve, fitted: Fitted) -> TableBlock:
    kinds = ["measured" if each.refitted else "measured, corrected" for each in curve.points[:-1]]
    kinds += ["this model", *(f"{_TIMES[each.factor]} as many" for each in curve.forecasts)]
    rows = [
        [
            f"{each.rows:,}" + (f" in {counted(each.groups, 'group')}" if each.groups else ""),
            _error(curve, each.error),
            _range(curve, each),
            kind,
        ]
        for each, kind in zip(curve.estimates, kinds, strict=True)
    ]
    unit, name = fitted.evaluation.guarantee.unit, capital(METRICS[curve.metric])
    header = [f"Training {unit}s", name, "Range", "Kind"]
    return TableBlock("The curve's estimates", header, rows, (0, 1, 2), folded=True)


def _method(curve: LearningCurve, fitted: Fitted) -> Iterator[str]:
    unit = fitted.evaluation.guarantee.unit
    drawn = "Duplicates and groups stay whole, and each class keeps its share."
    also = f" and up to {curve.training_rows:,} training {unit}s that it had not seen"
    yield (
        f"Each point is a new fit to a part of the training {unit}s, scored on "
        f"{counted(curve.test_rows, f'test {unit}')}{also if curve.training_rows else ''}. "
        f"{'A part is the latest rows.' if curve.reason == 'time' else drawn} The bars are two "
        "standard errors, for independent rows or groups. Nothing was chosen on the test."
    )
    if not all(each.refitted for each in curve.points):
        correction = "Parts so large would have learned as good a distance."
        if curve.borrowing is not None:
            correction = (
                f"On a small part that made the error {curve.borrowing:.2f} times that of a fit "
                "from scratch. The points are corrected by a share of this that fades with size."
            )
        yield f"To save time, large parts borrow the model's distance. {correction}"
    if curve.forecasts:
        yield (
            "Many curves a + b / size^c are weighted by how well they explain the points, and "
            f"are allowed to bend, as a larger fit may also learn a better distance. A range spans "
            f"{exact_percent(RANGE)} of them. It is no guarantee: a pattern too fine for this many "
            f"{unit}s leaves no trace in the curve. Where the curve levels off is not the best "
            "possible error: another model may do better."
        )
        yield (
            f'"A lot" means that ten times the {unit}s would probably remove '
            f'{exact_percent(A_LOT)} of the error or more, and "hardly" less than '
            f"{exact_percent(HARDLY)}."
        )


def _chart(curve: LearningCurve, fitted: Fitted) -> Chart:
    everything = curve.estimates
    sizes = np.array([each.groups or each.rows for each in everything])
    table = np.array([(each.error, each.low, each.high) for each in everything]).T
    count, unit = len(curve.points), fitted.evaluation.guarantee.unit
    with chart(5, 3.2) as figure:
        axes = figure.subplots()
        scale = error_axis(axes, curve.metric, table.max())
        errors, low, high = table / scale
        bars = np.array([errors - low, high - errors])
        measured = sizes[:count], errors[:count], bars[:, :count]
        axes.errorbar(*measured, fmt="o-", color=PALETTE[0], markersize=4, label="measured")
        axes.plot(sizes[count - 1], errors[count - 1], "o", color=INK, label="this model", zorder=3)
        if curve.forecasts:
            ahead = sizes[count:], errors[count:], bars[:, count:]
            axes.errorbar(*ahead, fmt="none", color=PALETTE[1], lw=6, label="estimated range")
        log_ticks(axes, {size: _short(size) for size in sizes})
        axes.set_xlabel("Training groups" if everything[0].groups else f"Training {unit}s")
        figure.legend(loc="outside upper center", ncols=3)
    return figure


def _short(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.3g}M"


FINDING = Finding(
    "learning_curve",
    "Would more {unit}s help?",
    learning_curve,
    blocks,
    summary,
    advice,
    urgency=4,
    subject="vote",
)
