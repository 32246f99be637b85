"""The error against k, and its split into variance and the rest."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from vicinal.base.wording import counted
from vicinal.findings.choice_of_k.measure import ErrorAgainstK, ErrorsByK
from vicinal.findings.choice_of_k.variance import VarianceSplit
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import describe_error
from vicinal.render.charts import INK, MUTED, PALETTE, Chart, chart, error_axis
from vicinal.render.page.content import Block, Method, Plot, Section, Statement
from vicinal.render.text import METRICS

_REASONS = {
    "groups_unknown": "this model's file does not keep its groups or times",
    "reused_test": "the test {unit}s are not independent of the training {unit}s",
    "few_rows": "there are too few different {unit}s or groups",
    "time": "{unit}s that follow each other in time do not give two independent halves",
    "constant": "all training {unit}s have the same target",
}
_TICKS = (1, 2, 5, 10, 20, 50, 100)


def section(found: ErrorAgainstK, fitted: Fitted, with_rows: bool) -> Section:
    unit, k = fitted.evaluation.guarantee.unit, found.chosen
    text = f"The model asks {counted(k, 'neighbor')}. This number, k, was chosen in training."
    if found.test:
        text += (
            " The curve explains that choice and must not replace it: a k picked on the test "
            f"{unit}s would look better than it is, and have no guarantee."
        )
    blocks: list[Block] = [Statement(text)]
    if shown := found.test or found.training:
        blocks.append(Plot(_error_chart(found, unit), _error_conclusion(found, shown, fitted)))
        blocks.append(Statement(" ".join(_agreement(found, fitted)), "Estimate"))
    if found.split:
        blocks.append(Plot(_split_chart(found, found.split), _split_conclusion(found.split, unit)))
    else:
        reason = _REASONS[found.reason or ""].format(unit=unit)
        blocks.append(Statement(f"The error is not split into variance and the rest: {reason}."))
    blocks.append(Method(list(_method(found, fitted))))
    return Section("neighbor_count", "How many neighbors?", blocks)


def _error_conclusion(found: ErrorAgainstK, curve: ErrorsByK, fitted: Fitted) -> str:
    """Compare with the two ends, which were fixed beforehand. Never name the test's best k."""
    at, guarantee = found.ks.index(found.chosen), fitted.evaluation.guarantee
    errors = [describe_error(found.metric, each) for each in curve.errors]
    opening = (
        f"On the {'test' if curve is found.test else 'training'} {guarantee.unit}s the "
        f"{METRICS[found.metric]} is {errors[at]} at the model's k."
    )
    others = sorted({0, len(errors) - 1} - {at})
    if not others:
        return opening
    if guarantee.scope == "test_period":
        # Rows in time err together, so what chance allows is not known.
        ends = [f"{errors[end]} at k = {found.ks[end]}" for end in others]
        return f"{opening} It is {', and '.join(ends)}."
    if not any(curve.against_chosen):
        return f"{opening} No other k differs from that by more than chance."
    words = {-1: "lower", 0: "about the same", 1: "higher"}
    ends = [
        f"{words[curve.against_chosen[end]]} at k = {found.ks[end]} ({errors[end]})"
        for end in others
    ]
    return f"{opening} It is {', and '.join(ends)}."


def _agreement(found: ErrorAgainstK, fitted: Fitted) -> Iterator[str]:
    """Say how each curve stands to the model's test error."""
    test, training, at = found.test, found.training, found.ks.index(found.chosen)
    evaluation, unit = fitted.evaluation, fitted.evaluation.guarantee.unit
    tested = describe_error(found.metric, evaluation.error)
    if test is None:
        yield f"The test {unit}s are not independent. The training curve is optimistic."
        return
    if describe_error(found.metric, test.errors[at]) == tested:
        yield f"At k = {found.chosen} the test curve is the model's test error, {tested}."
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
    text = f"The training curve has {describe_error(found.metric, training.errors[at])} there"
    if abs(gap) <= chance:
        yield f"{text}, which agrees within chance."
    elif fitted.provenance.split == "file":
        yield f"{text}. The test file may differ from the training {unit}s."
    elif gap < 0:
        yield f"{text}. It is optimistic, since those {unit}s shaped the distance."
    elif evaluation.fresh_rows:
        yield f"{text}. It lets no {unit} be answered by its twin, and the test does."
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


def _method(found: ErrorAgainstK, fitted: Fitted) -> Iterator[str]:
    unit, vote = fitted.evaluation.guarantee.unit, fitted.predictor.vote
    text = "Only k changes. The distance, the vote's weights and the tie rule are the model's."
    if vote.power:
        text += " Far neighbors weigh little, so a large k costs less than in a plain vote."
    if vote.plane_rows:
        text += f" At every k, a plane through {vote.plane_rows} neighbors corrects the answer."
    if found.metric != "rmse":
        text += " The fit chose k by the Brier score, so the error need not be lowest there."
    if found.training:
        text += (
            f" For the training curve, each of {counted(found.training.rows, unit)} is left out "
            "with its twins and its group."
        )
    yield f"{text} Chance means two standard errors, for independent {unit}s or groups."
    if split := found.split:
        loss = "squared error" if found.metric == "rmse" else "Brier score (a squared error)"
        averaged = f", in {split.splits} random ways" if split.splits > 1 else ""
        yield (
            f"The training {unit}s are split into two halves of about {split.half_rows:,}"
            f"{averaged}, with twins and groups whole. Each answers "
            f"{counted(split.test_rows, f'test {unit}')} with no twin in training. Half the "
            f"squared gap between the two answers estimates the variance, and the rest of their "
            f"{loss} is squared bias plus noise. Noise is the same at every k, so what the "
            "rest gains from k = 1 is bias. Both halves use the model's distance, so the "
            "luck in learning that counts as bias."
        )


def _k_axis(axes: Axes, ks: Sequence[int], chosen: int) -> None:
    axes.axvline(chosen, color=INK, linestyle=":", label=f"k = {chosen}")
    axes.set_xscale("log")
    axes.minorticks_off()
    ticks = [k for k in _TICKS if k <= ks[-1]]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_xlabel("Neighbors (k)")


def _error_chart(found: ErrorAgainstK, unit: str) -> Chart:
    curves = [
        (found.training, f"training {unit}s", MUTED, "--"),
        (found.test, f"test {unit}s", PALETTE[0], "-"),
    ]
    largest = max(max(*each.errors, each.high) for each in (found.test, found.training) if each)
    with chart(5, 3.2) as figure:
        axes = figure.subplots()
        scale = error_axis(axes, found.metric, largest)
        for curve, name, color, line in curves:
            if curve:
                axes.plot(found.ks, np.divide(curve.errors, scale), line, color=color, label=name)
        if test := found.test:
            error = test.errors[found.ks.index(found.chosen)]
            bar = np.array([[error - test.low], [test.high - error]]).clip(0) / scale
            axes.errorbar(found.chosen, error / scale, bar, fmt="o", color=PALETTE[0], zorder=3)
        _k_axis(axes, found.ks, found.chosen)
        figure.legend(loc="outside upper center", ncols=3)
    return figure


def _split_chart(found: ErrorAgainstK, split: VarianceSplit) -> Chart:
    with chart(5, 3.2) as figure:
        axes = figure.subplots()
        layers, names = (
            np.clip([split.rest, split.variance], 0, None),
            ["bias and noise", "variance"],
        )
        axes.stackplot(split.ks, layers, labels=names, colors=PALETTE[:2], alpha=0.75)
        _k_axis(axes, split.ks, split.k)
        axes.set_ylim(bottom=0)
        relative = found.metric == "rmse"
        axes.set_ylabel("Squared error / target's variance" if relative else "Brier score")
        figure.legend(loc="outside upper center", ncols=3)
    return figure
