"""The options that several commands take, and the panels in which --help lists them."""

import shlex
from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer
from typer.core import TyperCommand

from vicinal.base.errors import InputError
from vicinal.data.options import Kind, checked_kinds

Command = TypeVar("Command", bound=Callable[..., None])


class CommandWithPanels(TyperCommand):
    """Plain help that keeps Typer's panels, which it otherwise draws only with the slow Rich."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {}
        for each in self.get_params(ctx):
            if record := each.get_help_record(ctx):
                title = getattr(each, "rich_help_panel", None) or f"{each.param_type_name}s".title()
                usage = record[0].partition(" <")[0]  # without a Python type, as in <list[Path]>
                panels.setdefault(title, []).append((usage, record[1]))
        for title, records in panels.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _panel(title: str) -> Callable[..., Any]:
    """Give a maker of the panel's options, from their usage, as in "--drop COL", and their help."""

    def option(usage: str, text: str, **settings: Any) -> Any:
        flag, _, value = usage.partition(" ")
        return typer.Option(
            flag, metavar=value or None, help=text, rich_help_panel=title, **settings
        )

    return option


columns = _panel("Columns")
testing = _panel("Test")
learning = _panel("Model")
answering = _panel("Predictions")
searching = _panel("Search")
media = _panel("Pictures and text")
output = _panel("Output")
_reading = _panel("File format (detected by default)")


def data_argument(text: str) -> Any:
    return typer.Argument(metavar="DATA", help=text)


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by vicinal fit.")]
DataFile = Annotated[
    Path,
    data_argument(
        "A table (CSV, Excel, Parquet, JSON, ARFF), an array (.npy, .npz, IDX, LIBSVM), or a "
        "folder with one subfolder of pictures or .txt files for each class."
    ),
]
Target = Annotated[
    str | None,
    columns(
        "--target COL", "The column to predict, by default the last. Unnamed ones count from 1."
    ),
]
Labels = Annotated[
    Path | None, columns("--labels FILE", "One label for each row, if DATA does not hold them.")
]
Drop = Annotated[list[str] | None, columns("--drop COL", "Leave a column out. Repeatable.")]
Kinds = Annotated[
    list[str] | None,
    columns("--kind COL=KIND", "Read a column as a number, category, text or date. Repeatable."),
]
Group = Annotated[
    str | None,
    testing(
        "--group COL",
        "Keep rows that share a value, such as a patient's number, on one side of the split. The "
        "bound is then for new groups. By default, related rows are detected.",
    ),
]
Time = Annotated[
    str | None,
    testing(
        "--time COL",
        "Test on the latest rows by this column of dates or numbers. The bound is then for that "
        "period. This is the default if the target changes with a date.",
    ),
]
Split = Annotated[
    Literal["random", "ordered"] | None,
    testing(
        "--split random|ordered", "Test on random rows or on the last ones, whatever is detected."
    ),
]
Confidence = Annotated[
    float, testing("--confidence P", "The probability that the bound is true, from 0.5 to below 1.")
]
Task = Annotated[
    Literal["classification", "regression"] | None,
    columns("--task TASK", "classification or regression. By default the target's values decide."),
]
Size = Annotated[
    str | None,
    media(
        "--size N|WxH",
        "Resize pictures to this longer side, or width and height. By default they get their "
        "typical size, reduced if it is large.",
    ),
]
Overwrite = Annotated[
    bool, output("--overwrite", "Replace an existing output, but never an input.")
]
Json = Annotated[bool, output("--json", "Print one JSON object instead of text.")]
Header = Annotated[
    bool | None, _reading("--header/--no-header", "Whether the first row names the columns.")
]

_FILE_OPTIONS = {
    "encoding": Annotated[
        str | None, _reading("--encoding NAME", "The text encoding, such as cp1251.")
    ],
    "sheet": Annotated[
        str | None, _reading("--sheet NAME", "A workbook's sheet, by name or by number from 1.")
    ],
    "header": Header,
    "separator": Annotated[
        str | None, _reading("--separator CHAR", "The delimiter: one character, tab or space.")
    ],
    "decimal": Annotated[Literal[".", ","] | None, _reading("--decimal .|,", "The decimal mark.")],
    "day_first": Annotated[
        bool | None, _reading("--day-first/--month-first", "How to read a date such as 01/02/2024.")
    ],
    "skip": Annotated[
        int | None, _reading("--skip N", "The number of lines above the header or first row.")
    ],
    "missing": Annotated[
        list[str] | None,
        _reading("--missing CODE", "A value that means missing, such as -9999. Repeatable."),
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


def kinds_by_column(pairs: list[str] | None) -> dict[str, Kind]:
    kinds = {}
    for pair in pairs or ():
        name, _, kind = pair.rpartition("=")
        if not name:
            raise InputError(f"--kind takes a column and a kind, as in zip=category, not {pair!r}.")
        kinds[name.strip()] = kind.strip().lower()
    return checked_kinds(kinds)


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
