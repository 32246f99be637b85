"""The VC margin and the observed gaps, as a table and as a plot."""

from vicinal.base.wording import exact_percent, quantity
from vicinal.experiments.gaps import Gaps, VCGap
from vicinal.experiments.shown.exhibit import lines, plot
from vicinal.render.charts import FAINT, INK, MUTED, PALETTE, Chart, chart, log_scale
from vicinal.render.lines import Line

_COLUMN = 17


def _gaps(result: VCGap) -> dict[str, Gaps]:
    return {
        "worst, true": result.worst_to_truth,
        "worst, second": result.worst_to_second,
        "learned, true": result.learned_to_truth,
        "learned, second": result.learned_to_second,
    }


@lines.register
def _lines(result: VCGap) -> list[Line]:
    gaps = _gaps(result)
    table = [("N", _row("VC margin", list(gaps)))]
    for i, (n, margin) in enumerate(zip(result.sizes, result.margins, strict=True)):
        cells = [f"{each.mean[i]:.4f} ({each.standard_error[i]:.4f})" for each in gaps.values()]
        table.append(
            (f"{n:,}", _row("vacuous" if margin >= 1 else quantity(margin, upward=True), cells))
        )
    ratio = result.margins[-1] / result.worst_to_truth.mean[-1]
    return [
        (
            "Class",
            f"{result.hypothesis_class}, on uniform x with {exact_percent(result.noise)} of the "
            f"labels flipped. {result.repeats:,} trials at each N.",
        ),
        (
            "Guarantee",
            f"Except with a chance of {result.delta}, no hypothesis's sample error misses its true "
            "error by more than the VC margin.",
        ),
        (
            "Estimates",
            "Mean gaps (and standard errors) from the sample error to the true error, and to the "
            "error on a second sample. Worst is the exact supremum over the class. Learned is for "
            "a hypothesis with the least sample error.",
        ),
        *table,
        (
            "Observed",
            f"The worst gap exceeded the margin in {result.exceeded.sum():,} of "
            f"{result.repeats * len(result.sizes):,} trials. At N = {result.sizes[-1]:,} the "
            f"margin is about {ratio:.0f} times its mean.",
        ),
    ]


def _row(margin: str, cells: list[str]) -> str:
    return (margin.ljust(11) + "".join(each.ljust(_COLUMN) for each in cells)).rstrip()


@plot.register
def _plot(result: VCGap) -> Chart:
    curves = (
        (result.worst_to_second, "Worst in the class, to a second sample", PALETTE[2], "o--"),
        (result.worst_to_truth, "Worst in the class, to the true error", PALETTE[2], "o-"),
        (result.learned_to_second, "Learned, to a second sample", PALETTE[0], "o--"),
        (result.learned_to_truth, "Learned, to the true error", PALETTE[0], "o-"),
    )
    with chart(height=4.6) as figure:
        axes, top = figure.subplots(), 1.5 * max(1, result.margins.max())
        axes.axhspan(1, top, color=FAINT, alpha=0.6, lw=0)
        axes.text(
            0.99, 0.98, "vacuous", color=MUTED, ha="right", va="top", transform=axes.transAxes
        )
        name = f"VC margin at δ = {result.delta}"
        axes.plot(result.sizes, result.margins, "o-", color=INK, ms=3, lw=2, label=name)
        for gaps, name, color, style in curves:
            axes.plot(result.sizes, gaps.mean, style, color=color, ms=3, label=name)
        log_scale(axes, "xy")
        axes.set_ylim(top=top)
        axes.set(
            title=f"The VC margin and the gaps observed: {result.hypothesis_class}",
            xlabel="Rows N",
            ylabel=f"Gap from the sample error (mean of {result.repeats:,} trials)",
        )
        axes.xaxis.set_major_formatter("{x:,.0f}")
        figure.legend(loc="outside lower center", ncols=2)
    return figure
