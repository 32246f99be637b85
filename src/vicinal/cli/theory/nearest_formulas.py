"""The calculators for the nearest-neighbor theorems."""

from typing import Annotated

import typer

from vicinal.cli.options import Json
from vicinal.cli.theory.count_options import count_option, rows_option
from vicinal.cli.theory.showing import show


def one_nn_bound(
    bayes_error: Annotated[
        float, typer.Option(metavar="R", help="The least error that any rule can have.")
    ] = 0.05,
    lipschitz: Annotated[
        float, typer.Option(metavar="C", help="The steepest slope of the chance of class 1.")
    ] = 1,
    dimension: Annotated[int, count_option("The number of columns.", metavar="D")] = 2,
    rows: Annotated[int, rows_option("The number of training rows.", "M")] = 10_000,
    epsilon: Annotated[
        float, typer.Option(metavar="E", help="Count the rows that get this near twice the best.")
    ] = 0.1,
    as_json: Json = False,
) -> None:
    """Compute 1-NN's bounds, and the rows that they demand.

    For two classes in the unit cube, 1-NN's mean risk is at most twice the Bayes error, plus C
    times the mean distance to the nearest row. That distance falls like M^(-1/(D+1)).
    """
    from vicinal.experiments import one_nn_bounds

    show(lambda: one_nn_bounds(bayes_error, lipschitz, dimension, rows, epsilon), as_json)


def cover_hart(
    bayes_error: Annotated[
        float | None,
        typer.Option(metavar="R", help="Bound 1-NN's limit by this Bayes error. [default: 0.1]"),
    ] = None,
    nn_error: Annotated[
        float | None,
        typer.Option(metavar="E", help="Or bound the Bayes error by this limit of 1-NN's error."),
    ] = None,
    classes: Annotated[int, count_option("The number of classes.", metavar="C")] = 2,
    as_json: Json = False,
) -> None:
    """Bound 1-NN's limit by the Bayes error, or the reverse.

    With unlimited rows and C classes, 1-NN's error lies from R to R (2 - R C / (C - 1)), where R is
    the Bayes error.
    """
    from vicinal.experiments import cover_hart as bounds

    best = 0.1 if bayes_error is None and nn_error is None else bayes_error
    show(lambda: bounds(bayes_error=best, nn_error=nn_error, n_classes=classes), as_json)
