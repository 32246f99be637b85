"""What the commands of vicinal theory share: their options, and how they give a result."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass, replace
from decimal import Decimal
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from vicinal.base.errors import InputError
from vicinal.base.files import check_destination, open_input, replacing
from vicinal.base.progress import notice
from vicinal.base.wording import options_spelled
from vicinal.cli import options
from vicinal.cli.output import print_json, text_width

ToLines = Callable[[Any], Iterable[tuple[str, str]]]

_COUNT = re.compile(r"(\d{1,3}(,\d{3})+|\d+(_\d+)*|\d+(\.\d+)?[eE]\+?\d{1,3})")
# A plot's metadata says that we drew it, so that a later run may replace it.
_MARK = "Drawn by vicinal theory"
_MARKED_IN = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
_METADATA_BYTES = 1 << 14  # It is this near to one end of the file.


def command(app: typer.Typer) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add a command that may take option groups.

    An option group is an argument whose default is a dataclass. Typer sees each of its fields as
    an option, and the command gets them back as one record.
    """

    def add(function: Callable[..., None]) -> Callable[..., None]:
        groups: dict[str, Any] = {}
        parameters: list[Parameter] = []
        for own in signature(function).parameters.values():
            if is_dataclass(group := own.default):
                groups[own.name] = group
                parameters += [
                    own.replace(name=f.name, annotation=f.type, default=getattr(group, f.name))
                    for f in fields(group)
                ]
            else:
                parameters.append(own)

        @wraps(function)
        def run(**given: Any) -> None:
            for name, group in groups.items():
                given[name] = replace(group, **{f.name: given.pop(f.name) for f in fields(group)})
            function(**given)

        vars(run)["__signature__"] = Signature(parameters)
        return app.command()(run)

    return add


def count_option(text: str, *names: str, metavar: str = "N", least: int = 1) -> Any:
    """An option that takes a count, typed as 1000000, 1,000,000 or 1e6."""

    def count(given: str | int) -> int:
        if _COUNT.fullmatch(written := str(given).strip()):
            value = Decimal(written.replace(",", ""))
            if value == int(value) >= least:
                return int(value)
        raise typer.BadParameter(
            f"Give a whole number from {least} up, such as 5000 or 1e6, not {given!r}."
        )

    return typer.Option(*names, metavar=metavar, parser=count, help=text)


def rows_option(text: str, metavar: str = "N") -> Any:
    """The size of a sample has the same two names in every command."""
    return count_option(text, "-n", "--rows", metavar=metavar)


RepeatsOption = Annotated[int, count_option("How many independent trials to make.", "--repeats")]
SeedOption = Annotated[int, typer.Option(metavar="N", min=0, help="Fixes the random draws.")]


@dataclass(frozen=True)
class TextOutput:
    """The option group of a command that only prints."""

    as_json: options.Json = False

    def show(self, compute: Callable[[], object]) -> None:
        _, shown = _computed(compute, self.as_json)
        _print(shown)


@dataclass(frozen=True)
class PlotOutput:
    """The option group of a command that prints and draws."""

    out: Annotated[Path, typer.Option(metavar="FILE", help="The plot, as .png, .svg or .pdf.")]
    overwrite: options.Overwrite = False
    as_json: options.Json = False

    def show(self, compute: Callable[[], object], to_lines: ToLines | None = None) -> None:
        from vicinal.experiments.display import plot

        _check_plot_destination(self.out, self.overwrite)
        # The text can be slow or be refused, so it is made before the plot is written.
        record, shown = _computed(compute, self.as_json, to_lines)
        suffix = self.out.suffix.lower()
        with replacing(self.out) as stream:
            plot(record).savefig(stream, format=suffix[1:], metadata={_MARKED_IN[suffix]: _MARK})
        _print(shown)
        notice(f"Drew {self.out}")


def _computed(
    compute: Callable[[], object], as_json: bool, to_lines: ToLines | None = None
) -> tuple[object, str | dict[str, Any]]:
    """Give the record, and its text or its data for JSON."""
    from vicinal.experiments.display import json_data, text_lines
    from vicinal.render.progress import showing_progress
    from vicinal.render.text import layout

    with showing_progress(), options_spelled(_as_flag):
        record = compute()
        if as_json:
            return record, json_data(record)
        return record, layout((to_lines or text_lines)(record), text_width())


def _as_flag(name: str, value: object) -> str:
    return options.as_flag("rows" if name == "n" else name, value)


def _print(shown: str | dict[str, Any]) -> None:
    if isinstance(shown, str):
        print(shown, flush=True)
    else:
        print_json(shown)


def _check_plot_destination(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() not in _MARKED_IN:
        raise InputError(f"Give --out a name that ends in .png, .svg or .pdf, not {out}.")
    check_destination(out, overwrite=overwrite)
    if out.exists() and not overwrite and not _is_ours(out):
        raise InputError(
            f"{out} exists and vicinal did not draw it. Choose another --out, or add --overwrite."
        )


def _is_ours(path: Path) -> bool:
    with open_input(path) as stream:
        start = stream.read(_METADATA_BYTES)
        stream.seek(max(0, path.stat().st_size - _METADATA_BYTES))
        return _MARK.encode() in start + stream.read()
