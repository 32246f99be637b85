"""vicinal theory growth and sauer."""

from pathlib import Path
from typing import Annotated

import typer

from vicinal.base.errors import InputError
from vicinal.cli import options
from vicinal.cli.theory.classes import CLASS_NAMES, ClassTable, Dimension
from vicinal.cli.theory.count_options import count_option, rows_option
from vicinal.cli.theory.showing import PlotOut, show


def growth(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CLASS]...", help=f"{CLASS_NAMES}. [default: all]"),
    ] = None,
    n: Annotated[int, rows_option("The most points.")] = 12,
    dimension: Dimension = None,
    table: ClassTable = None,
    header: options.Header = None,
    out: PlotOut = Path("growth.png"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Plot growth functions against 2^N and Sauer's bound.

    A class's growth function m(N) is the most dichotomies that it has on any N points. Once it
    falls short of 2^N, at the break point, it stays below a polynomial.
    """
    from vicinal.data.options import FileFormat
    from vicinal.experiments.class_inputs import named_class, read_finite_class
    from vicinal.experiments.growth import growth_curves

    def compute() -> object:
        chosen = names or (["half-spaces"] if dimension else [])
        classes = [named_class(name, dimension) for name in chosen]
        if dimension and all(each.dimension != dimension for each in classes):
            raise InputError("Only half-spaces take a --dimension. Name them, or leave it out.")
        if table:
            classes.append(read_finite_class(table, FileFormat(header=header)))
        return growth_curves(classes or None, n)

    show(compute, as_json, out, overwrite)


def sauer(
    n: Annotated[int | None, rows_option("The number of points. [default: 3]")] = None,
    break_point: Annotated[
        int | None,
        count_option("No K are shattered. [default: 2]", "-k", "--break-point", metavar="K"),
    ] = None,
    table: ClassTable = None,
    header: options.Header = None,
    as_json: options.Json = False,
) -> None:
    """Count B(N, k), the most dichotomies that shatter no k points.

    Shows Sauer's sum, the recursion, the polynomial bounds, and a set of dichotomies that attains
    the count, split by its last point as the proof does. --table splits one of your own.
    """
    from vicinal.data.options import FileFormat
    from vicinal.experiments.class_inputs import read_finite_class
    from vicinal.experiments.sauer import sauer_counts

    def compute() -> object:
        given = read_finite_class(table, FileFormat(header=header)) if table else None
        return sauer_counts(n, break_point, table=given)

    show(compute, as_json)
