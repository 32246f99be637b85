"""What the commands of vicinal theory share: their options, and how they give a result."""

import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from decimal import Decimal
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

import vicinal
from vicinal.base.errors import InputError
from vicinal.base.files import check_destination, open_input, replacing
from vicinal.base.progress import notice
from vicinal.base.wording import options_spelled
from vicinal.cli import options
from vicinal.cli.output import print_json, text_width

Command = Callable[..., object]

_COUNT = re.compile(r"(\d{1,3}(,\d{3})+|\d+(_\d+)*|\d+(\.\d+)?[eE]\+?\d{1,3})")
# A plot's metadata says that we drew it, so that a later run may replace it.
_MARK = "Drawn by vicinal theory"
_MARKED_IN = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
_METADATA_BYTES = 1 << 14  # The metadata lies within this distance of one end of the file.
_Out = Annotated[Path, options.output("--out FILE", "The plot, as .png, .svg or .pdf.")]


def command(app: typer.Typer, draws: bool = False) -> Callable[[Command], Command]:
    """Add a command, which returns a record. This prints it, and adds the options that say how.

    An option group is an argument whose default is a dataclass. Typer sees each of its fields as
    an option, and the command gets them back as one record.
    """

    def add(function: Command) -> Command:
        groups: dict[str, Any] = {}
        parameters: list[Parameter] = []
        for own in signature(function).parameters.values():
            if is_dataclass(own.default):
                groups[own.name] = own.default
                parameters += [
                    own.replace(name=f.name, annotation=f.type, default=f.default)
                    for f in fields(own.default)
                ]
            else:
                parameters.append(own)

        @wraps(function)
        def run(
            as_json: bool, out: Path | None = None, overwrite: bool = False, **given: Any
        ) -> None:
            for name, group in groups.items():
                given[name] = replace(group, **{f.name: given.pop(f.name) for f in fields(group)})
            if out:
                _check_plot_destination(out, overwrite)
            _show(partial(function, **given), given.get("in_full"), as_json, out)

        added = partial(Parameter, kind=Parameter.KEYWORD_ONLY, default=False)
        if draws:
            picture = Path(f"{function.__name__.replace('_', '-')}.png")
            parameters.append(added("out", annotation=_Out, default=picture))
            parameters.append(added("overwrite", annotation=options.Overwrite))
        parameters.append(added("as_json", annotation=options.Json))
        vars(run)["__signature__"] = Signature(parameters)
        return app.command(cls=options.CommandWithPanels)(run)

    return add


def count_option(
    text: str, *names: str, metavar: str = "N", least: int = 1, panel: str | None = None
) -> Any:
    """An option that takes a count, typed as 1000000, 1,000,000 or 1e6."""

    def count(given: str | int) -> int:
        if _COUNT.fullmatch(written := str(given).strip()):
            value = Decimal(written.replace(",", ""))
            if value == int(value) >= least:
                return int(value)
        raise typer.BadParameter(
            f"Give a whole number from {least} up, such as 5000 or 1e6, not {given!r}."
        )

    return typer.Option(*names, metavar=metavar, parser=count, help=text, rich_help_panel=panel)


def value_option(text: str, metavar: str = "P", panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


def rows_option(text: str, metavar: str = "N") -> Any:
    """The size of a sample has the same two names in every command."""
    return count_option(text, "-n", "--rows", metavar=metavar)


RepeatsOption = Annotated[int, count_option("The number of independent trials.", "--repeats")]
SeedOption = Annotated[int, typer.Option(metavar="N", min=0, help="The seed of the random draws.")]


def _show(compute: Command, in_full: bool | None, as_json: bool, out: Path | None) -> None:
    """Compute a record, print it and draw it. `in_full` is --all, where that is offered."""
    from vicinal.experiments.wording import json_data, text_lines
    from vicinal.render.progress import showing_progress
    from vicinal.render.text import layout

    def as_flag(name: str, value: object) -> str:
        return options.as_flag("rows" if name == "n" else name, value)

    # The text can be slow or be refused, so it is made before the plot is written.
    with showing_progress(), options_spelled(as_flag):
        record, listing = compute(), () if in_full is None else (in_full,)
        shown = json_data(record) if as_json else layout(text_lines(record, *listing), text_width())
    if out:
        suffix, figure = out.suffix.lower(), vicinal.plot(record)
        with replacing(out) as stream:
            figure.savefig(stream, format=suffix[1:], metadata={_MARKED_IN[suffix]: _MARK})
    if isinstance(shown, str):
        print(shown, flush=True)
    else:
        print_json(shown)
    if out:
        notice(f"Drew {out}")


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
