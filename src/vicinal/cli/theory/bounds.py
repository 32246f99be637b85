"""vicinal theory hoeffding, vc and holdout: give two quantities, and get the third."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

import typer

from vicinal.base.errors import InputError
from vicinal.cli import options
from vicinal.cli.theory.classes import CLASS_NAMES
from vicinal.cli.theory.showing import show

_COUNT = re.compile(r"(\d{1,3}(,\d{3})+|\d+(_\d+)*|\d+(\.\d+)?[eE]\+?\d{1,3})")


def count_option(name: str, text: str, **settings: Any) -> Any:
    """An option that takes 1000000, 1,000,000 or 1e6."""
    return typer.Option(name, metavar="N", parser=_count, help=text, **settings)


def _count(text: str | int) -> int:
    if _COUNT.fullmatch(written := str(text).strip()):
        value = Decimal(written.replace(",", ""))
        if value == int(value):
            return int(value)
    raise typer.BadParameter(f"Give a whole number such as 5000 or 1e9, not {text!r}.")


Rows = Annotated[
    int | None, count_option("--rows", "The number of rows. [default: 1000, or solved for]")
]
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
    hypotheses: Annotated[int, count_option("--hypotheses", "How many the bound covers.")] = 1,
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
    rows: Rows = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    vc_dimension: Annotated[
        int | None, count_option("--vc-dimension", "The VC dimension d. [default: 3]")
    ] = None,
    hypothesis_class: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help=f"Or a class: {CLASS_NAMES}.")
    ] = None,
    dimension: Annotated[
        int | None, typer.Option(metavar="D", min=1, help="For half-spaces. [default: 2]")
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
        raise InputError("A class has its own VC dimension. Give --class or --vc-dimension.")
    family = None if hypothesis_class is None else named_class(hypothesis_class, dimension)
    if dimension and (family is None or family.dimension != dimension):
        raise InputError(
            "--dimension is the number of coordinates for --class half-spaces. For a VC dimension, "
            "give --vc-dimension."
        )
    source = family if family is not None else 3 if vc_dimension is None else vc_dimension
    show(lambda: solve_vc(source, rows, epsilon, delta, growth=growth), as_json)


def holdout(
    rows: Rows = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    errors: Annotated[int | None, count_option("--errors", "The mistakes on those rows.")] = None,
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
