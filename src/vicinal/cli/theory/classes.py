"""vicinal theory: hypothesis classes, their dichotomies, and how many they can have."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import typer

import vicinal
from vicinal.base.errors import InputError
from vicinal.base.progress import notice
from vicinal.cli import options
from vicinal.cli.theory.common import (
    SeedOption,
    command,
    count_option,
    rows_option,
    value_option,
)
from vicinal.data.options import FileFormat, FileOptions

if TYPE_CHECKING:
    from vicinal.theory import HypothesisClass

app = typer.Typer()

_PANEL = "Class and points"
CLASS_NAMES = "positive-rays, rays, intervals, half-planes, half-spaces, rectangles or convex-sets"
DimensionOption = Annotated[
    int | None,
    count_option("For half-spaces and classifiers. [default: 2]", metavar="D", panel=_PANEL),
]
ClassTable = Annotated[
    Path | None,
    value_option(
        "A finite class: 1 and 0, in a row for each hypothesis and a column for each point.",
        "FILE",
        _PANEL,
    ),
]
DropFromData = Annotated[
    list[str] | None, value_option("Leave a column of --data out. Repeatable.", "COL", _PANEL)
]
All = Annotated[bool, options.output("--all", "List every dichotomy, not just the first 32.")]

_USUAL_POINTS = 4


@dataclass(frozen=True)
class ClassAndPoints:
    """The options that choose a hypothesis class, and the points to label."""

    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[CLASS]",
            help=f"{CLASS_NAMES}; or a scikit-learn classifier: logistic, linear-svm, rbf-svm, "
            "stump, tree (of depth 2) or 1-nn. [default: half-spaces]",
        ),
    ] = None
    points: Annotated[
        str | None,
        value_option(
            'Such as "0,0 1,0 0,1", or "1 2 3" on a line. 0.1 and 1/3 are exact. '
            "With --table, the names of columns.",
            "TEXT",
            _PANEL,
        ),
    ] = None
    data: Annotated[
        Path | None, value_option("A table of points, one in each row.", "FILE", _PANEL)
    ] = None
    random: Annotated[
        int | None, count_option("Draw this many points.", "-n", "--random", panel=_PANEL)
    ] = None
    dimension: DimensionOption = None
    table: ClassTable = None

    def read(
        self, seed: int, drop: list[str] | None, file_format: FileFormat
    ) -> tuple["HypothesisClass", Any]:
        """Give the class, and the points if there are any."""
        from vicinal.experiments.vc import inputs

        if sum(each is not None for each in (self.points, self.data, self.random)) > 1:
            raise InputError("Give only one of --points, --data and --random.")
        if self.points is not None and not self.points.strip(" ,;\t\n"):
            raise InputError('Give one or more points, as in --points "0,0 1,0".')
        if drop and not self.data:
            raise InputError("--drop names a column of --data. Give that file, or leave it out.")
        if self.table:
            if self.name or self.data or self.random or self.dimension:
                raise InputError(
                    "A --table is a class with points of its own. Leave out CLASS, --data, "
                    "--random and --dimension; --points picks among its columns."
                )
            finite = inputs.read_finite_class(self.table, file_format)
            if self.points is None:
                return finite, None
            names = self.points.split("," if "," in self.points else None)
            return finite, [each.strip() for each in names]
        name = self.name or "half-spaces"
        hypotheses = inputs.named_class(name, self.dimension, seed)
        if self.dimension not in (None, hypotheses.dimension):
            raise InputError(
                f"The dimension of {hypotheses.name} is {hypotheses.dimension}. "
                "Leave out --dimension."
            )
        points: Any = None
        if self.random:
            points = inputs.random_points(self.random, hypotheses.dimension, seed)
        elif self.points is not None:
            points = inputs.typed_points(self.points, on_a_line=hypotheses.dimension == 1)
        elif self.data:
            notes: list[str] = []
            points = inputs.file_points(self.data, drop or (), file_format, notes)
            for note in notes:
                notice(note)
        if points is not None and len(points) and not self.dimension:
            hypotheses = inputs.named_class(name, len(points[0]), seed)
        return hypotheses, points


@command(app, draws=True)
@options.with_file_options(dates=False)
def dichotomies(
    chosen: ClassAndPoints = ClassAndPoints(),
    in_full: All = False,
    seed: SeedOption = 0,
    drop: DropFromData = None,
    **file_options: Unpack[FileOptions],
) -> Any:
    """List and draw the labelings that a class gives some points.

    Each of these dichotomies comes with a hypothesis that gives it. With no points given, four
    are drawn at random.
    """
    if chosen.points is None and not (chosen.data or chosen.random or chosen.table):
        chosen = replace(chosen, random=_USUAL_POINTS)
    hypotheses, points = chosen.read(seed, drop, FileFormat(**file_options))
    return hypotheses.dichotomies(points)


@command(app, draws=True)
@options.with_file_options(dates=False)
def shatter(
    chosen: ClassAndPoints = ClassAndPoints(),
    most: Annotated[
        int, typer.Option(metavar="N", min=1, help="The largest set to search for, up to 12.")
    ] = 8,
    tries: Annotated[int, count_option("Sets to try at each size.")] = 60,
    in_full: All = False,
    seed: SeedOption = 0,
    drop: DropFromData = None,
    **file_options: Unpack[FileOptions],
) -> Any:
    """Test whether points are shattered, or find some that are.

    Points are shattered if the class gives them every labeling. With no points given, the
    search's largest shattered set proves a lower bound on the VC dimension.
    """
    hypotheses, points = chosen.read(seed, drop, FileFormat(**file_options))
    if points is not None:
        return hypotheses.shattering(points)
    return vicinal.theory.find_shattered_set(hypotheses, most=most, tries=tries, seed=seed)


@command(app, draws=True)
def growth(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CLASS]...", help=f"{CLASS_NAMES}. [default: all]"),
    ] = None,
    n: Annotated[int, rows_option("The largest number of points.")] = 12,
    dimension: DimensionOption = None,
    table: ClassTable = None,
    header: options.Header = None,
) -> Any:
    """Plot growth functions against 2^N and Sauer's bound.

    A class's growth function m(N) is the most dichotomies that it has on any N points. Once it
    falls short of 2^N, at the break point, it stays below a polynomial.
    """
    from vicinal.experiments.vc.inputs import named_class

    chosen = names or (["half-spaces"] if dimension else [])
    classes = [named_class(name, dimension) for name in chosen]
    if dimension and all(each.dimension != dimension for each in classes):
        raise InputError("Only half-spaces take a --dimension. Name them, or leave it out.")
    if table:
        classes.append(vicinal.experiments.read_finite_class(table, FileFormat(header=header)))
    return vicinal.experiments.growth_curves(classes or None, n)


@command(app)
def sauer(
    n: Annotated[int | None, rows_option("The number of points. [default: 3]")] = None,
    break_point: Annotated[
        int | None,
        count_option("No K points are shattered. [default: 2]", "-k", "--break-point", metavar="K"),
    ] = None,
    table: ClassTable = None,
    header: options.Header = None,
) -> Any:
    """Work out Sauer's bound B(N, k), and show its proof.

    B(N, k) is the most dichotomies on N points that shatter no k of them. This gives its sum, its
    recursion, the polynomial bounds, and a set of dichotomies that attains it, split by the last
    point as the proof does. --table splits one of your own.
    """
    given = (
        vicinal.experiments.read_finite_class(table, FileFormat(header=header)) if table else None
    )
    return vicinal.experiments.sauer_counts(n, break_point, table=given)
