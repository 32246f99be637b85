"""The error against k, and its bias-variance decomposition."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from vicinal.base.wording import counted
from vicinal.findings.choice_of_k.measure import (
    METHOD,
    ErrorAgainstK,
    ErrorsByK,
    VarianceSplit,
    error_against_k,
)
from vicinal.findings.finding import Finding
from vicinal.findings.wording import because, error_text, unit_of
from vicinal.model.fitted import Fitted
from vicinal.render.charts import INK, MUTED, PALETTE, error_axis, log_ticks, report_chart
from vicinal.render.page.content import Block, Plot, Statement
from vicinal.render.text import METRICS, in_words

_TICKS = (1, 2, 5, 10, 20, 50, 100)


def blocks(record: ErrorAgainstK, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    unit = unit_of(fitted)
    yield Statement(
        f"The model uses k = {record.chosen}, which was chosen on the training {unit}s. A k picked "
        f"on the test {unit}s must not replace it: that k would have no guarantee."
    )
    if curve := record.test or record.training:
        yield Plot(_error_chart(record, unit), _errors(record, curve, fitted))
    if record.split:
        yield Plot(_split_chart(record.split, record.metric), _decomposition(record.split, unit))
    else:
        yield Statement(f"Bias and variance are not separated, {because(record.reason, fitted)}.")


def _errors(record: ErrorAgainstK, curve: ErrorsByK, fitted: Fitted) -> str:
    """Compare with the two ends, which were fixed beforehand. Never name the test's best k."""
    places = dict.fromkeys([record.ks.index(record.chosen), 0, len(record.ks) - 1])
    errors = [f"{error_text(curve.errors[i], fitted)} at k = {record.ks[i]}" for i in places]
    part, unit = "test" if curve is record.test else "training", unit_of(fitted)
    text = f"On {counted(curve.rows, f'{part} {unit}')}, the {METRICS[record.metric]} is "
    text += f"{in_words(errors)}."
    # Rows in time order err together, so what chance allows is not known.
    is_period = fitted.evaluation.guarantee.scope == "test_period"
    if len(places) > 1 and not is_period and not any(curve.against_chosen):
        text += " No other k differs from the model's by more than chance."
    if record.training:
        text += f" The training curve can be optimistic, as those {unit}s shaped the distance."
    return text


def _decomposition(split: VarianceSplit, unit: str) -> str:
    at = split.ks.index(split.k)
    loss = split.variance[at] + max(0.0, split.rest[at])
    if loss <= 1e-20:
        return f"Models with either half of the training {unit}s make no error."
    text = (
        f"With half the training {unit}s and k = {split.k}, variance makes up "
        f"{split.variance[at] / loss:.0%} of the loss. The rest is bias and noise"
    )
    if (bias := split.least_bias / loss) >= 0.01:
        return f"{text}, and bias alone is probably {bias:.0%} of the loss or more."
    return f"{text}, which cannot be told apart here."


@report_chart
def _error_chart(axes: Axes, record: ErrorAgainstK, unit: str) -> None:
    test, training = record.test, record.training
    largest = max(max(*each.errors, each.high) for each in (test, training) if each)
    scale = error_axis(axes, record.metric, largest)
    if training:
        errors = np.divide(training.errors, scale)
        axes.plot(record.ks, errors, "--", color=MUTED, label=f"Training {unit}s")
    if test:
        errors, at = np.divide(test.errors, scale), [record.ks.index(record.chosen)]
        axes.plot(record.ks, errors, "o-", color=PALETTE[0], markevery=at, label=f"Test {unit}s")
        axes.vlines(record.chosen, test.low / scale, test.high / scale, PALETTE[0], zorder=3)
    _k_axis(axes, record.ks, record.chosen)


@report_chart
def _split_chart(axes: Axes, split: VarianceSplit, metric: str) -> None:
    layers, names = np.clip([split.rest, split.variance], 0, None), ["Bias and noise", "Variance"]
    axes.stackplot(split.ks, layers, labels=names, colors=PALETTE[:2], alpha=0.75)
    _k_axis(axes, split.ks, split.k)
    loss = "Squared error / target's variance" if metric == "rmse" else "Brier score"
    axes.set(ylabel=loss, ylim=(0, None))


def _k_axis(axes: Axes, ks: Sequence[int], chosen: int) -> None:
    axes.axvline(chosen, color=INK, linestyle=":", label=f"k = {chosen}")
    log_ticks(axes, {k: str(k) for k in _TICKS if k <= ks[-1]})
    axes.set_xlabel("Neighbors (k)")


FINDING = Finding(
    "neighbor_count", "How many neighbors?", error_against_k, blocks, METHOD, subject="vote"
)
