"""A linear classifier's VC bound beside its hold-out bound."""

from collections.abc import Iterator

from vicinal.base.wording import counted, exact_percent, percent
from vicinal.experiments.linear_bounds import USEFUL_MARGIN, VCModel
from vicinal.experiments.shown.exhibit import lines, plot
from vicinal.model.guarantee.wording import findings
from vicinal.render.charts import INK, MUTED, PALETTE, Chart, chart, label
from vicinal.render.lines import Line, listing

_TEST_HEADINGS = {"Estimate": "Test", "Guarantee": "Hold-out"}


@lines.register
def _lines(result: VCModel) -> list[Line]:
    return list(_all_lines(result))


def _all_lines(result: VCModel) -> Iterator[Line]:
    holdout = result.holdout
    yield from (("Warning", each) for each in holdout.guarantee.warnings)
    yield from (("Note", each) for each in holdout.notes)
    yield "Data", f"{result.source}, predicting {result.target!r}: {listing(result.classes)}"
    yield "Columns", listing(result.used)
    if result.dropped:
        yield "Dropped", listing([f"{name} ({why})" for name, why in result.dropped.items()])
    yield (
        "Class",
        f"Half-spaces of {counted(result.features, 'feature')}, with VC dimension "
        f"{result.vc_dimension:,} and Cover's exact growth function. To fix the class before "
        f"training, {counted(result.design_rows, 'other row')} chose the levels, words and fill "
        "values."
        + (
            " The margin also pays for guessing what each column is." if result.log_readings else ""
        ),
    )
    yield "Training", _training(result)
    yield "VC bound", _vc_bound(result)
    if not result.dependence and result.training.margin > USEFUL_MARGIN:
        yield (
            "",
            f"A margin of {exact_percent(USEFUL_MARGIN)} would take "
            f"{result.rows_needed:,} training rows with these features.",
        )
    yield from ((_TEST_HEADINGS.get(heading, heading), text) for heading, text in findings(holdout))
    if not result.vacuous and None not in (result.vc_bound, holdout.guarantee.bound):
        yield "Both", "Each bound holds singly. To rely on whichever is lower, add their risks."


def _training(result: VCModel) -> str:
    training, distinct = result.training, result.distinct
    text = f"Logistic regression is wrong on {percent(training.error)} of its "
    text += counted(training.rows, "training row")
    if distinct:
        text += f", and on {percent(distinct.error)} of the {distinct.rows:,} left without repeats"
    return f"{text}."


def _vc_bound(result: VCModel) -> str:
    if result.vc_bound is None:
        anyway = " It would be vacuous even if they were." if result.vacuous else ""
        return (
            "None. Its condition fails, since the rows are not independent: "
            f"{'; '.join(result.dependence)}.{anyway}"
        )
    scores = filter(None, (result.training, result.distinct))
    score = max(scores, key=lambda each: each.error + each.margin)
    bound = percent(result.vc_bound, upward=True)
    parts = (
        f"training error {percent(score.error)} plus margin {percent(score.margin, upward=True)}"
    )
    parts += ", without repeats, which may be copies" if score is result.distinct else ""
    if result.vacuous:
        return f"Vacuous: {bound} ({parts}) says nothing, since no error is above 100%."
    text = (
        f"With {exact_percent(result.confidence)} confidence, the model is wrong on at most "
        f"{bound} of new rows ({parts}), if all rows come from the same source, independently."
    )
    if result.vc_bound >= result.holdout.guess_error:
        text += " That is too weak to show that it beats guessing."
    return text


@plot.register
def _plot(result: VCModel) -> Chart:
    holdout, training = result.holdout, result.training
    vacuous = result.vc_bound is not None and result.vacuous
    bars = (
        (f"VC bound\n{training.rows:,} training rows", training.error, result.vc_bound),
        (f"Hold-out bound\n{holdout.rows:,} test rows", holdout.error, holdout.guarantee.bound),
    )
    reasons = ("no bound: the rows are not independent", "no bound: too few test rows")
    widest = max(holdout.guess_error, *(min(1, bound or error) for _, error, bound in bars))
    with chart(height=2.9) as figure:
        axes = figure.subplots()
        names, errors = [each[0] for each in bars], [each[1] for each in bars]
        reaches = [min(1, bound or 0) for _, _, bound in bars]
        axes.barh(names, reaches, 0.5, color=PALETTE[0], alpha=0.3, label="Up to the bound")
        axes.barh(names, errors, 0.5, color=PALETTE[0], label="Observed error")
        for y, ((_, error, bound), reason) in enumerate(zip(bars, reasons, strict=True)):
            text = reason if bound is None else f"at most {percent(bound, upward=True)}"
            text += ": vacuous" if vacuous and not y else ""
            axes.text(
                0,
                y - 0.29,
                f" {percent(error)} wrong, {text}",
                color=INK,
                va="bottom",
                backgroundcolor="white",
                zorder=0.9,
            )
        axes.vlines(
            [holdout.guess_error] * 2,
            [-0.27, 0.73],
            [0.27, 1.27],
            MUTED,
            ":",
            label="Guessing the commonest class",
        )
        axes.set(xlim=(0, min(1, 1.1 * widest) or 1), ylim=(1.4, -0.6), xlabel="Error")
        axes.xaxis.set_major_formatter(lambda x, _: f"{round(100 * x, 4):g}%")
        axes.grid(False, axis="y")
        figure.suptitle(
            f"A linear classifier for '{label(result.target, 16)}': VC dimension "
            f"{result.vc_dimension:,}, {exact_percent(result.confidence)} confidence"
        )
        figure.legend(loc="outside lower center", ncols=3)
    return figure
