"""vicinal theory coins, polynomial and vc-gap."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from vicinal.cli import options
from vicinal.cli.theory.count_options import Repeats, count_option, rows_option
from vicinal.cli.theory.showing import PlotOut, Seed, show

Delta = Annotated[float, typer.Option(metavar="P", help="The chance of a wider gap.")]


def coins(
    coins: Annotated[int, count_option("The number of coins, or hypotheses.")] = 1000,
    rows: Annotated[int, rows_option("The flips of each coin.")] = 100,
    repeats: Repeats = 2000,
    delta: Delta = 0.05,
    seed: Seed = 0,
    out: PlotOut = Path("coins.png"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Flip coins to see when Hoeffding's inequality applies.

    It holds for a coin that was chosen before the flips. For the coin with the fewest heads, as
    for a learned hypothesis, it fails unless a union bound pays for the choice.
    """
    from vicinal.experiments import coin_flips

    show(
        lambda: coin_flips(coins, rows, repeats=repeats, delta=delta, seed=seed),
        as_json,
        out,
        overwrite,
    )


def polynomial(
    degree: Annotated[
        list[int] | None,
        typer.Option(metavar="D", help="Draw this d. Repeatable. [default: 5, 10, ..., 30]"),
    ] = None,
    delta: Annotated[float, typer.Option(metavar="P", help="What counts as small.")] = 0.05,
    out: PlotOut = Path("polynomial.png"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Plot N^d exp(-N), the shape of the VC bound.

    A higher VC dimension d raises the peak and delays the fall, but the exponential always wins.
    """
    from vicinal.experiments import polynomial_decay

    show(lambda: polynomial_decay(degree or range(5, 31, 5), delta=delta), as_json, out, overwrite)


def vc_gap(
    hypothesis_class: Annotated[
        Literal["intervals", "positive-rays"],
        typer.Argument(metavar="CLASS", help="One whose worst gap can be computed exactly."),
    ] = "intervals",
    rows: Annotated[int, rows_option("The largest sample size.")] = 10_000,
    noise: Annotated[float, typer.Option(metavar="P", help="The chance of a flipped label.")] = 0.1,
    repeats: Repeats = 200,
    delta: Delta = 0.05,
    seed: Seed = 0,
    out: PlotOut = Path("vc-gap.png"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Plot the VC margin beside the gaps that really occur.

    The gap from the sample error is measured to the true error and to a second sample, which the
    proof puts in its place: for the worst hypothesis in the class, and for the learned one.
    """
    from vicinal import experiments

    show(
        lambda: experiments.vc_gap(
            hypothesis_class, rows, noise=noise, repeats=repeats, delta=delta, seed=seed
        ),
        as_json,
        out,
        overwrite,
    )
