"""vicinal theory dichotomies and shatter."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import typer

from vicinal.base.errors import InputError
from vicinal.base.progress import notice
from vicinal.cli import options
from vicinal.cli.theory.count_options import count_option
from vicinal.cli.theory.showing import PlotOut, Seed, show
from vicinal.data.options import FileFormat, FileOptions

if TYPE_CHECKING:
    from vicinal.theory import HypothesisClass

CLASS_NAMES = "positive-rays, rays, intervals, half-planes, half-spaces, rectangles or convex-sets"
ClassName = Annotated[
    str | None,
    typer.Argument(
        metavar="[CLASS]",
        help=f"{CLASS_NAMES}; or a scikit-learn classifier: logistic, linear-svm, rbf-svm, stump, "
        "tree (of depth 2) or 1-nn. [default: half-spaces]",
    ),
]
Typed = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT",
        help='Such as "0,0 1,0 0,1", or "1 2 3" on a line. 0.1 and 1/3 are exact. '
        "With --table, the names of columns.",
    ),
]
Data = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A table with a point in each row.")
]
Random = Annotated[int | None, count_option("Draw this many points.", "-n", "--random")]
Dimension = Annotated[
    int | None,
    count_option("For half-spaces and classifiers. [default: 2]", metavar="D"),
]
ClassTable = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A finite class: 1 and 0, in a row for each hypothesis and a column for each point.",
    ),
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="Leave a column of --data out. Repeatable.")
]
All = Annotated[bool, typer.Option("--all", help="List every dichotomy, not just the first 32.")]

_USUAL_POINTS = 4


@options.with_file_options(dates=False)
def dichotomies(
    name: ClassName = None,
    points: Typed = None,
    data: Data = None,
    random: Random = None,
    dimension: Dimension = None,
    table: ClassTable = None,
    in_full: All = False,
    seed: Seed = 0,
    out: PlotOut = Path("dichotomies.png"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    drop: Drop = None,
    **file_options: Unpack[FileOptions],
) -> None:
    """List and draw the labelings that a class gives some points.

    Each of these dichotomies comes with a hypothesis that gives it. With no points given, four
    are drawn at random.
    """
    from vicinal.experiments.class_inputs import random_points
    from vicinal.experiments.shown.dichotomies import answer_lines

    file_format = FileFormat(**file_options)
    request = _Request(name, table, points, data, random, dimension, drop, file_format, seed)

    def compute() -> object:
        hypotheses, chosen = request.read()
        if chosen is None and not table:
            chosen = random_points(_USUAL_POINTS, hypotheses.dimension, seed)
        return hypotheses.dichotomies(chosen)

    show(compute, as_json, out, overwrite, partial(answer_lines, in_full=in_full))


@options.with_file_options(dates=False)
def shatter(
    name: ClassName = None,
    points: Typed = None,
    data: Data = None,
    random: Random = None,
    dimension: Dimension = None,
    table: ClassTable = None,
    most: Annotated[
        int, typer.Option(metavar="N", min=1, help="The largest set to search for, up to 12.")
    ] = 8,
    tries: Annotated[int, count_option("Sets to try at each size.")] = 60,
    in_full: All = False,
    seed: Seed = 0,
    out: PlotOut = Path("shatter.png"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    drop: Drop = None,
    **file_options: Unpack[FileOptions],
) -> None:
    """Test whether points are shattered, or search for some that are.

    Points are shattered if the class gives them every labeling. With no points given, the
    search's largest shattered set proves a lower bound on the VC dimension.
    """
    from vicinal.experiments.shown.dichotomies import answer_lines
    from vicinal.theory import find_shattered_set

    file_format = FileFormat(**file_options)
    request = _Request(name, table, points, data, random, dimension, drop, file_format, seed)

    def compute() -> object:
        hypotheses, chosen = request.read()
        if chosen is not None:
            return hypotheses.shattering(chosen)
        return find_shattered_set(hypotheses, most=most, tries=tries, seed=seed)

    show(compute, as_json, out, overwrite, partial(answer_lines, in_full=in_full))


@dataclass(frozen=True)
class _Request:
    name: str | None
    table: Path | None
    typed: str | None
    data: Path | None
    random: int | None
    dimension: int | None
    drop: list[str] | None
    file_format: FileFormat
    seed: int

    def read(self) -> tuple["HypothesisClass", Any]:
        """Give the class, and the points if there are any."""
        from vicinal.experiments import class_inputs as inputs

        if sum(each is not None for each in (self.typed, self.data, self.random)) > 1:
            raise InputError("Give only one of --points, --data and --random.")
        if self.typed is not None and not self.typed.strip(" ,;\t\n"):
            raise InputError('Give one or more points, as in --points "0,0 1,0".')
        if self.drop and not self.data:
            raise InputError("--drop names a column of --data. Give that file, or leave it out.")
        if self.table:
            if self.name or self.data or self.random or self.dimension:
                raise InputError(
                    "A --table is a class with points of its own. Leave out CLASS, --data, "
                    "--random and --dimension; --points picks among its columns."
                )
            names = None
            if self.typed is not None:
                names = [
                    each.strip() for each in self.typed.split("," if "," in self.typed else None)
                ]
            return inputs.read_finite_class(self.table, self.file_format), names
        name = self.name or "half-spaces"
        hypotheses = inputs.named_class(name, self.dimension, self.seed)
        if self.dimension not in (None, hypotheses.dimension):
            raise InputError(
                f"The dimension of {hypotheses.name} is {hypotheses.dimension}. "
                "Leave out --dimension."
            )
        points: Any = None
        if self.random:
            points = inputs.random_points(self.random, hypotheses.dimension, self.seed)
        elif self.typed is not None:
            points = inputs.typed_points(self.typed, on_a_line=hypotheses.dimension == 1)
        elif self.data:
            notes: list[str] = []
            points = inputs.file_points(self.data, self.drop or (), self.file_format, notes)
            for note in notes:
                notice(note)
        if points is not None and len(points) and not self.dimension:
            hypotheses = inputs.named_class(name, len(points[0]), self.seed)
        return hypotheses, points
