"""vicinal theory: the generalization bounds, and the experiments that test them."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

import typer

import vicinal
from vicinal.base.errors import InputError
from vicinal.cli import options
from vicinal.cli.theory.classes import CLASS_NAMES
from vicinal.cli.theory.common import (
    RepeatsOption,
    SeedOption,
    command,
    count_option,
    rows_option,
    value_option,
)
from vicinal.data.options import FileOptions

app = typer.Typer()

Delta = Annotated[float, value_option("The probability that the bound fails.")]


@dataclass(frozen=True)
class Quantities:
    """The three quantities of a bound. A calculator solves for the one that is left out."""

    rows: Annotated[
        int | None, rows_option("The number of rows. [default: 1000, or solved for]")
    ] = None
    epsilon: Annotated[
        float | None,
        value_option("The margin between sample and true error. [default: solved for]", "E"),
    ] = None
    delta: Annotated[
        float | None, value_option("The failure probability. [default: 0.05, or solved for]")
    ] = None


@command(app)
def hoeffding(
    given: Quantities = Quantities(),
    hypotheses: Annotated[int, count_option("The number of hypotheses covered.")] = 1,
    sides: Annotated[int, value_option("With 1, only too low a sample error counts.", "1|2")] = 2,
) -> Any:
    """Solve Hoeffding's inequality, for one hypothesis or many.

    It bounds the gap between the sample error and the true error of hypotheses that were fixed
    before the rows were drawn. Give two of --rows, --epsilon and --delta, and get the third.
    """
    return vicinal.experiments.solve_hoeffding(*astuple(given), hypotheses=hypotheses, sides=sides)


@command(app, draws=True)
def coins(
    coins: Annotated[int, count_option("The number of coins, or hypotheses.")] = 1000,
    rows: Annotated[int, rows_option("The number of flips of each coin.")] = 100,
    repeats: RepeatsOption = 2000,
    delta: Delta = 0.05,
    seed: SeedOption = 0,
) -> Any:
    """Flip coins to see when Hoeffding's inequality applies.

    It holds for a coin that was chosen before the flips. For the coin with the fewest heads, as
    for a learned hypothesis, it fails unless a union bound covers all the coins.
    """
    return vicinal.experiments.coin_flips(coins, rows, repeats=repeats, delta=delta, seed=seed)


@command(app)
def vc(
    hypothesis_class: Annotated[
        str | None, typer.Argument(metavar="[CLASS]", help=f"{CLASS_NAMES}.")
    ] = None,
    given: Quantities = Quantities(),
    vc_dimension: Annotated[
        int | None, count_option("In place of a class. [default: 3]", least=0)
    ] = None,
    dimension: Annotated[
        int | None, count_option("For half-spaces. [default: 2]", metavar="D")
    ] = None,
    growth: Annotated[
        Literal["sauer", "polynomial"] | None,
        value_option(
            "Bound the growth function by Sauer's sum or by N^d + 1. "
            "[default: a class's own, or else sauer]",
            "sauer|polynomial",
        ),
    ] = None,
) -> Any:
    """Solve the VC inequality, for a class or a VC dimension.

    It bounds the gap between the sample error and the true error of every hypothesis in a class
    at once, and so of the one that was learned. Give two of --rows, --epsilon and --delta, and get
    the third.
    """
    from vicinal.experiments.vc.inputs import named_class

    if hypothesis_class is not None and vc_dimension is not None:
        raise InputError("A class has its own VC dimension. Give CLASS or --vc-dimension.")
    family = None if hypothesis_class is None else named_class(hypothesis_class, dimension)
    if dimension and (family is None or family.dimension != dimension):
        raise InputError(
            "--dimension is the number of coordinates for half-spaces. For a VC dimension, "
            "give --vc-dimension."
        )
    source = family if family is not None else 3 if vc_dimension is None else vc_dimension
    return vicinal.experiments.solve_vc(source, *astuple(given), growth=growth)


@command(app, draws=True)
def polynomial(
    degree: Annotated[
        list[int] | None, value_option("Draw this d. Repeatable. [default: 5, 10, ..., 30]", "D")
    ] = None,
    delta: Annotated[float, value_option("Report when each curve falls below this.")] = 0.05,
) -> Any:
    """Plot N^d exp(-N), the shape of the VC bound.

    A higher VC dimension d raises the peak and delays the fall, but the exponential always wins.
    """
    return vicinal.experiments.polynomial_decay(degree or range(5, 31, 5), delta=delta)


@command(app, draws=True)
def vc_gap(
    hypothesis_class: Annotated[
        Literal["intervals", "positive-rays"],
        typer.Argument(metavar="CLASS", help="A class whose worst gap can be computed exactly."),
    ] = "intervals",
    rows: Annotated[int, rows_option("The largest sample size.")] = 10_000,
    noise: Annotated[float, value_option("The probability of a flipped label.")] = 0.1,
    repeats: RepeatsOption = 200,
    delta: Delta = 0.05,
    seed: SeedOption = 0,
) -> Any:
    """Plot the VC margin beside the gaps that really occur.

    The gap from the sample error is measured to the true error and to a second sample, which the
    proof puts in its place: for the worst hypothesis in the class, and for the learned one.
    """
    return vicinal.experiments.vc_gap(
        hypothesis_class, rows, noise=noise, repeats=repeats, delta=delta, seed=seed
    )


@command(app)
def holdout(
    given: Quantities = Quantities(),
    errors: Annotated[int | None, count_option("The number of test errors.", least=0)] = None,
    error_rate: Annotated[
        float | None, value_option("The test error rate, instead of --errors. [default: 0.1]", "Q")
    ] = None,
    method: Annotated[
        Literal["clopper-pearson", "kl"],
        value_option("KL is looser, but holds for any loss between 0 and 1.", "clopper-pearson|kl"),
    ] = "clopper-pearson",
) -> Any:
    """Solve the hold-out bound for a fixed model.

    The true error is at most the observed rate plus --epsilon, however complex the model is. Give
    two of --rows, --epsilon and --delta, and get the third.
    """
    return vicinal.experiments.solve_holdout(
        *astuple(given), errors=errors, error_rate=error_rate, method=method
    )


@command(app, draws=True)
@options.with_file_options()
def vc_model(
    data: Annotated[Path, options.data_argument("A table or an array, with two classes.")],
    target: options.Target = None,
    labels: options.Labels = None,
    drop: options.Drop = None,
    kinds: options.Kinds = None,
    group: options.Group = None,
    time: options.Time = None,
    split: options.Split = None,
    confidence: options.Confidence = 0.95,
    seed: SeedOption = 0,
    **file_options: Unpack[FileOptions],
) -> Any:
    """Compare a linear classifier's VC and hold-out bounds.

    The VC bound needs no test rows, but must cover every hypothesis that might be learned.
    The hold-out bound covers one. DATA is read and split as by vicinal fit.
    """
    return vicinal.experiments.vc_model(
        data,
        labels,
        target=target,
        drop=drop or (),
        kinds=options.kinds_by_column(kinds),
        group=group,
        time=time,
        split=split,
        confidence=confidence,
        seed=seed,
        **file_options,
    )
