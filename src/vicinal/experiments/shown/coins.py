"""The coin-flip experiment in words and as a plot."""

from vicinal.base.wording import counted, exact_percent, percent, quantity
from vicinal.experiments.coins import CoinFlips, Misses
from vicinal.experiments.shown.exhibit import lines, plot
from vicinal.render.charts import MUTED, PALETTE, Chart, chart, log_scale
from vicinal.render.lines import Line


@lines.register
def _lines(result: CoinFlips) -> list[Line]:
    def outcome(misses: Misses) -> str:
        verdict = "holds" if misses.chance <= result.delta else "fails"
        return (
            f"missed it in {percent(misses.share)} of the trials (an estimate, standard error "
            f"{percent(misses.standard_error)}; the exact chance is {percent(misses.chance)}). "
            f"The margin {verdict}."
        )

    def margin(misses: Misses) -> str:
        vacuous = " (vacuous, since no gap is above 0.5)" if misses.margin >= 0.5 else ""
        return quantity(misses.margin, upward=True) + vacuous

    coins, risk = counted(result.coins, "fair coin"), exact_percent(result.delta)
    return [
        (
            "Coins",
            f"{coins}, {counted(result.flips, 'flip')} each, in {result.repeats:,} trials. A coin "
            "is a hypothesis whose true error is 0.5, and heads is an error.",
        ),
        (
            "Guarantee",
            f"For one coin chosen beforehand, Hoeffding's margin of {margin(result.first)} is "
            f"missed with a chance of at most {risk}.",
        ),
        ("First", f"The first coin {outcome(result.first)}"),
        ("Best", f"The coin with the fewest heads, chosen afterward, {outcome(result.best)}"),
        (
            "Guarantee",
            f"A union bound over all the coins widens the margin to "
            f"{margin(result.best_with_union)}, at the same {risk}.",
        ),
        ("Best", f"The coin with the fewest heads {outcome(result.best_with_union)}"),
    ]


@plot.register
def _plot(result: CoinFlips) -> Chart:
    coins, margins = f"{result.coins:,}", result.margins
    curves = (
        (result.first_shares, "First coin", result.single_bounds, "Hoeffding, one coin"),
        (
            result.best_shares,
            f"Best of {coins}",
            result.union_bounds,
            f"Union bound, {coins} coins",
        ),
    )
    with chart() as figure:
        axes = figure.subplots()
        for (shares, seen, bounds, promised), color in zip(curves, PALETTE[::2], strict=False):
            some = shares > 0
            axes.plot(
                margins[some], shares[some], "o", color=color, ms=4, label=f"{seen}, observed"
            )
            axes.plot(margins, bounds, color=color, label=promised)
        axes.axhline(result.delta, color=MUTED, ls=":", label=f"δ = {result.delta}")
        axes.set_ylim(min(0.5 / result.repeats, result.delta / 2), 1.5)
        log_scale(axes, "y")
        axes.set(
            title=f"Hoeffding, one coin, and the best of {coins} (N = {result.flips:,} flips)",
            xlabel="Margin ε between the share of heads and 1/2",
            ylabel="Chance of a gap above ε",
            xlim=(0, None),
        )
        figure.legend(loc="outside lower center", ncols=3)
    return figure
