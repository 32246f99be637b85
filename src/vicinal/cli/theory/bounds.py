"""vicinal theory hoeffding, vc and holdout: give two quantities, and get the third."""

from typing import Annotated, Literal

import typer

from vicinal.base.errors import InputError
from vicinal.cli import options
from vicinal.cli.theory.classes import CLASS_NAMES
from vicinal.cli.theory.count_options import count_option, rows_option
from vicinal.cli.theory.showing import show

Rows = Annotated[int | None, rows_option("The number of rows. [default: 1000, or solved for]")]
Epsilon = Annotated[
    float | None, typer.Option(metavar="E", help="The margin. [default: solved for]")
]
Delta = Annotated[
    float | None,
    typer.Option(metavar="P", help="The chance of a wider gap. [default: 0.05, or solved for]"),
]


def hoeffding(
    rows: Rows = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    hypotheses: Annotated[int, count_option("How many the bound covers.")] = 1,
    sides: Annotated[
        int, typer.Option(metavar="1|2", help="With 1, only a sample error that is too low counts.")
    ] = 2,
    as_json: options.Json = False,
) -> None:
    """Solve Hoeffding's inequality, for one hypothesis or many.

    It bounds the gap between the sample error and the true error of hypotheses that were fixed
    before the rows were drawn. Give two of --rows, --epsilon and --delta, and get the third.
    """
    from vicinal.experiments import solve_hoeffding

    show(lambda: solve_hoeffding(rows, epsilon, delta, hypotheses=hypotheses, sides=sides), as_json)


def vc(
    hypothesis_class: Annotated[
        str | None, typer.Argument(metavar="[CLASS]", help=f"{CLASS_NAMES}.")
    ] = None,
    rows: Rows = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    vc_dimension: Annotated[
        int | None, count_option("In place of a class. [default: 3]", least=0)
    ] = None,
    dimension: Annotated[
        int | None, count_option("For half-spaces. [default: 2]", metavar="D")
    ] = None,
    growth: Annotated[
        Literal["sauer", "polynomial"] | None,
        typer.Option(
            help="Bound the growth function by Sauer's sum or by N^d + 1. "
            "[default: a class's own, or else sauer]"
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Solve the VC inequality, for a class or a VC dimension.

    It bounds the gap between the sample error and the true error of every hypothesis in a class
    at once, and so of the one that was learned. Give two of --rows, --epsilon and --delta, and get
    the third.
    """
    from vicinal.experiments import solve_vc
    from vicinal.experiments.class_inputs import named_class

    if hypothesis_class is not None and vc_dimension is not None:
        raise InputError("A class has its own VC dimension. Give CLASS or --vc-dimension.")
    family = None if hypothesis_class is None else named_class(hypothesis_class, dimension)
    if dimension and (family is None or family.dimension != dimension):
        raise InputError(
            "--dimension is the number of coordinates for half-spaces. For a VC dimension, "
            "give --vc-dimension."
        )
    source = family if family is not None else 3 if vc_dimension is None else vc_dimension
    show(lambda: solve_vc(source, rows, epsilon, delta, growth=growth), as_json)


def holdout(
    rows: Rows = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    errors: Annotated[int | None, count_option("The mistakes on those rows.", least=0)] = None,
    error_rate: Annotated[
        float | None, typer.Option(metavar="Q", help="Or their share. [default: 0.1]")
    ] = None,
    method: Annotated[
        Literal["clopper-pearson", "kl"],
        typer.Option(help="KL is looser, but holds for the mean of any loss between 0 and 1."),
    ] = "clopper-pearson",
    as_json: options.Json = False,
) -> None:
    """Solve the bound that a test gives a frozen model.

    The true error is at most the observed rate plus --epsilon, however complex the model is. Give
    two of --rows, --epsilon and --delta, and get the third.
    """
    from vicinal.experiments import solve_holdout

    show(
        lambda: solve_holdout(
            rows, epsilon, delta, errors=errors, error_rate=error_rate, method=method
        ),
        as_json,
    )
