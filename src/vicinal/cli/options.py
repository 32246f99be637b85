"""The arguments that several commands take."""

import shlex
from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer

from vicinal.base.errors import InputError

Command = TypeVar("Command", bound=Callable[..., None])

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by vicinal fit.")]
DataFile = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A table (CSV, Excel, Parquet, JSON, ARFF), an array (.npy, .npz, IDX, LIBSVM), or a "
        "folder with one folder of pictures or .txt files for each class.",
    ),
]
Size = Annotated[
    str | None,
    typer.Option(
        metavar="N|WxH",
        help="Bring pictures to this longer side, or width and height. [default: by their own]",
    ),
]
Metric = Annotated[
    str | None,
    typer.Option(
        metavar="M",
        help="Such as cosine, manhattan or haversine. "
        "[default: euclidean; cosine for text; gower with categories or missing values]",
    ),
]
MovedEmbedder = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="Where the model's embedder is, if it has moved."),
]
Target = Annotated[
    str | None, typer.Option(metavar="COL", help="The column to predict. [default: the last]")
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="Leave a column out. Repeatable.")
]
Group = Annotated[
    str | None,
    typer.Option(metavar="COL", help="Keep rows that share this column's value together."),
]
Time = Annotated[
    str | None, typer.Option(metavar="COL", help="Test on the latest rows by this column.")
]
Split = Annotated[
    Literal["random", "ordered"] | None,
    typer.Option(help="Test on random rows, or on the last. [default: follows the data]"),
]
Labels = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="One label for each row, if DATA does not hold them."),
]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the first row names the columns."),
]
Kinds = Annotated[
    list[str] | None,
    typer.Option(
        "--kind",
        metavar="COL=KIND",
        help="Use a column as a number, category, text or date. Repeatable.",
    ),
]
Goal = Annotated[
    float | None,
    typer.Option(metavar="ERROR", help="Ask whether this error is in reach: 0.05, or an RMSE."),
]
NoRows = Annotated[
    bool, typer.Option("--no-rows", help="Leave sample rows and pictures out of the page.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace an output file if it exists.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]

_FILE_OPTIONS = {
    "encoding": Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The text encoding, if not UTF-8, UTF-16 or Windows-1252."
        ),
    ],
    "sheet": Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A workbook's sheet, by name or by number from 1."),
    ],
    "header": Header,
    "separator": Annotated[
        str | None, typer.Option(metavar="CHAR", help="What is between cells, such as ; or tab.")
    ],
    "decimal": Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark.")],
    "day_first": Annotated[
        bool | None,
        typer.Option("--day-first/--month-first", help="How to read a date such as 01/02/2024."),
    ],
    "skip": Annotated[
        int | None,
        typer.Option(metavar="N", help="The number of lines above the header or first row."),
    ],
    "missing": Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODE", help="A cell that stands for no value, such as -9999. Repeatable."
        ),
    ],
}


def with_file_options(*, dates: bool = True) -> Callable[[Command], Command]:
    """Show Typer a command's `**file_options` as the options that say how a file is written."""

    def spell_out(command: Command) -> Command:
        *own, _ = signature(command).parameters.values()
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=option)
            for name, option in _FILE_OPTIONS.items()
            if dates or name != "day_first"
        ]
        vars(command)["__signature__"] = signature(command).replace(parameters=[*own, *added])
        return command

    return spell_out


def kinds_by_column(pairs: list[str] | None) -> dict[str, Any]:
    kinds = {}
    for pair in pairs or ():
        name, _, kind = pair.rpartition("=")
        if not name:
            raise InputError(f"--kind takes a column and a kind, as in zip=category, not {pair!r}.")
        kinds[name.strip()] = kind.strip().lower()
    return kinds


def numbers_by_class(pairs: list[str] | None, flag: str, example: str) -> dict[str, float] | None:
    numbers: dict[str, float] = {}
    for pair in pairs or ():
        label, _, number = pair.rpartition("=")
        try:
            numbers[label.strip()] = float(number if label.strip() not in {"", *numbers} else "")
        except ValueError:
            raise InputError(
                f"{flag} takes a class, once, and a number, as in {example}, not {pair!r}."
            ) from None
    return numbers or None


# The flags that are not their Python arguments with dashes.
_FLAGS = {"y": "--labels", "kinds": "--kind", "costs": "--cost"}
_NEGATIONS = {"day_first": "--month-first"}


def as_flag(name: str, value: object) -> str:
    """Spell a Python argument as its flag, for the messages of the layers below."""
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    if value is ... or value is True:
        return flag
    if value is False:
        return _NEGATIONS.get(name, f"--no-{flag[2:]}")
    if isinstance(value, dict):
        value = [f"{key}={each}" for key, each in value.items()]
    values = value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {shlex.quote(str(each))}" for each in values)
