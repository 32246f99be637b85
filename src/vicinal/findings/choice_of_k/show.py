"""The error against k, and its split into variance and the rest."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from vicinal.base.wording import counted
from vicinal.findings.choice_of_k.measure import (
    ErrorAgainstK,
    ErrorsByK,
    VarianceSplit,
    error_against_k,
)
from vicinal.findings.finding import Finding
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import describe_error
from vicinal.render.charts import INK, MUTED, PALETTE, Chart, chart, error_axis, log_ticks
from vicinal.render.page.content import Block, Method, Plot, Statement
from vicinal.render.text import METRICS

_REASONS = {
    "groups_unknown": "this model's file does not keep its groups or times",
    "reused_test": "the test {unit}s are not independent of the training {unit}s",
    "few_rows": "there are too few different {unit}s or groups",
    "time": "{unit}s that follow each other in time do not give two independent halves",
    "constant": "all training {unit}s have the same target",
}
_TICKS = (1, 2, 5, 10, 20, 50, 100)


def blocks(record: ErrorAgainstK, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    unit, k = fitted.evaluation.guarantee.unit, record.chosen
    text = f"The model asks {counted(k, 'neighbor')}. This number, k, was chosen in training."
    if record.test:
        text += (
            " The curve explains that choice and must not replace it: a k picked on the test "
            f"{unit}s would look better than it is, and have no guarantee."
        )
    yield Statement(text)
    if shown := record.test or record.training:
        yield Plot(_error_chart(record, unit), _error_conclusion(record, shown, fitted))
        yield Statement(" ".join(_agreement(record, fitted)), "Estimate")
    if record.split:
        yield Plot(_split_chart(record, record.split), _split_conclusion(record.split, unit))
    else:
        reason = _REASONS[record.reason or ""].format(unit=unit)
        yield Statement(f"The error is not split into variance and the rest: {reason}.")
    yield Method(list(_method(record, fitted)))


def _error_conclusion(record: ErrorAgainstK, curve: ErrorsByK, fitted: Fitted) -> str:
    """Compare with the two ends, which were fixed beforehand. Never name the test's best k."""
    at, guarantee = record.ks.index(record.chosen), fitted.evaluation.guarantee
    errors = [describe_error(record.metric, each) for each in curve.errors]
    opening = (
        f"On the {'test' if curve is record.test else 'training'} {guarantee.unit}s the "
        f"{METRICS[record.metric]} is {errors[at]} at the model's k."
    )
    others = sorted({0, len(errors) - 1} - {at})
    if not others:
        return opening
    words = {-1: "lower", 0: "about the same", 1: "higher"}
    if guarantee.scope == "test_period":
        # Rows in time err together, so what chance allows is not known.
        ends = [f"{errors[end]} at k = {record.ks[end]}" for end in others]
    elif any(signs := curve.against_chosen):
        ends = [f"{words[signs[end]]} at k = {record.ks[end]} ({errors[end]})" for end in others]
    else:
        return f"{opening} No other k differs from that by more than chance."
    return f"{opening} It is {', and '.join(ends)}."


def _agreement(record: ErrorAgainstK, fitted: Fitted) -> Iterator[str]:
    """Say how each curve stands to the model's test error."""
    test, training, at = record.test, record.training, record.ks.index(record.chosen)
    evaluation, unit = fitted.evaluation, fitted.evaluation.guarantee.unit
    tested = describe_error(record.metric, evaluation.error)
    if test is None:
        yield f"The test {unit}s are not independent. The training curve is optimistic."
        return
    if describe_error(record.metric, test.errors[at]) == tested:
        yield f"At k = {record.chosen} the test curve is the model's test error, {tested}."
    else:
        yield (
            f"The test curve is from a sample of {test.rows:,} of the {evaluation.rows:,} test "
            f"{unit}s, so it is a little off the model's test error, {tested}."
        )
    if training is None:
        return
    # Each half-width is two standard errors.
    chance = np.hypot(test.high - test.low, training.high - training.low) / 2
    gap = training.errors[at] - test.errors[at]
    text = f"The training curve has {describe_error(record.metric, training.errors[at])} there"
    if abs(gap) <= chance:
        yield f"{text}, which agrees within chance."
    elif fitted.provenance.split == "file":
        yield f"{text}. The test file may differ from the training {unit}s."
    elif gap < 0:
        yield f"{text}. It is optimistic, since those {unit}s shaped the distance."
    elif evaluation.fresh_rows:
        yield f"{text}. It lets no {unit} be answered by its duplicate, and the test does."
    else:
        yield f"{text}. The test {unit}s were easier than the others."


def _split_conclusion(split: VarianceSplit, unit: str) -> str:
    at = split.ks.index(split.k)
    variance, rest = split.variance[at], max(0.0, split.rest[at])
    if variance + rest <= 1e-20:
        return f"Both halves of the training {unit}s answer without error."
    text = (
        f"With half the training {unit}s and k = {split.k}, {variance / (variance + rest):.0%} of "
        f"the loss is variance: the luck of which {unit}s were drawn. The rest is bias (neighbors "
        "that differ from the case at hand) and noise (what the data cannot tell)."
    )
    if (bias := split.least_bias / (variance + rest)) >= 0.01:
        return f"{text} Bias alone is probably {bias:.0%} of the loss or more."
    return f"{text} These two cannot be told apart here."


def _method(record: ErrorAgainstK, fitted: Fitted) -> Iterator[str]:
    unit, model = fitted.evaluation.guarantee.unit, fitted.predictor
    text = "Only k changes. The distance, the vote's weights and the tie rule are the model's."
    if model.vote.power or model.neural_share:
        text += " Far neighbors weigh little, so a large k costs less than in an unweighted vote."
    if model.has_plane:
        rows = model.vote.plane_rows
        text += f" At every k, a plane through {rows} neighbors corrects the answer."
    if model.trend_share:
        text += " At every k, the voters move along the model's trend."
    if record.metric != "rmse":
        text += " The fit chose k by the Brier score, so the error need not be lowest there."
    if record.training:
        text += (
            f" For the training curve, each of {counted(record.training.rows, unit)} is left out "
            "with its duplicates and its group."
        )
    yield f"{text} Chance means two standard errors, for independent {unit}s or groups."
    if split := record.split:
        loss = "squared error" if record.metric == "rmse" else "Brier score (a squared error)"
        averaged = f", in {split.splits} random ways" if split.splits > 1 else ""
        yield (
            f"The training {unit}s are split into two halves of about {split.half_rows:,}"
            f"{averaged}, with duplicates and groups whole. Each answers "
            f"{counted(split.test_rows, f'test {unit}')} with no duplicate in training. Half the "
            f"squared gap between the two answers estimates the variance, and the rest of their "
            f"{loss} is squared bias plus noise. Noise is the same at every k, so what the "
            "rest gains from k = 1 is bias. Both halves use all that the model has learned, such "
            "as its distance, so the luck in that learning counts as bias."
        )


def _k_axis(axes: Axes, ks: Sequence[int], chosen: int) -> None:
    axes.axvline(chosen, color=INK, linestyle=":", label=f"k = {chosen}")
    log_ticks(axes, {k: str(k) for k in _TICKS if k <= ks[-1]})
    axes.set_xlabel("Neighbors (k)")


def _error_chart(record: ErrorAgainstK, unit: str) -> Chart:
    curves = [
        (record.training, f"training {unit}s", MUTED, "--"),
        (record.test, f"test {unit}s", PALETTE[0], "-"),
    ]
    largest = max(max(*each.errors, each.high) for each in (record.test, record.training) if each)
    with chart(5, 3.2) as figure:
        axes = figure.subplots()
        scale = error_axis(axes, record.metric, largest)
        for curve, name, color, line in curves:
            if curve:
                axes.plot(record.ks, np.divide(curve.errors, scale), line, color=color, label=name)
        if test := record.test:
            error = test.errors[record.ks.index(record.chosen)]
            bar = np.array([[error - test.low], [test.high - error]]).clip(0) / scale
            axes.errorbar(record.chosen, error / scale, bar, fmt="o", color=PALETTE[0], zorder=3)
        _k_axis(axes, record.ks, record.chosen)
        figure.legend(loc="outside upper center", ncols=3)
    return figure


def _split_chart(record: ErrorAgainstK, split: VarianceSplit) -> Chart:
    with chart(5, 3.2) as figure:
        axes = figure.subplots()
        layers = np.clip([split.rest, split.variance], 0, None)
        names = ["bias and noise", "variance"]
        axes.stackplot(split.ks, layers, labels=names, colors=PALETTE[:2], alpha=0.75)
        _k_axis(axes, split.ks, split.k)
        axes.set_ylim(bottom=0)
        relative = record.metric == "rmse"
        axes.set_ylabel("Squared error / target's variance" if relative else "Brier score")
        figure.legend(loc="outside upper center", ncols=3)
    return figure


FINDING = Finding("neighbor_count", "How many neighbors?", error_against_k, blocks, subject="vote")
