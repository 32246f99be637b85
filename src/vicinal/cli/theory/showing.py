"""How every command of vicinal theory gives its result."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from vicinal.base.errors import InputError
from vicinal.base.files import check_destination, open_input, replacing
from vicinal.base.progress import notice
from vicinal.cli.output import print_json, text_width

PlotOut = Annotated[Path, typer.Option(metavar="FILE", help="The plot, as .png, .svg or .pdf.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="Fixes the random draws.")]

_MARK = "Drawn by vicinal theory"
_MARKED_IN = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
_NEAR_AN_END = 1 << 14


def show(
    compute: Callable[[], object],
    as_json: bool,
    out: Path | None = None,
    overwrite: bool = False,
    as_lines: Callable[[Any], list[tuple[str, str]]] | None = None,
) -> None:
    """Compute a record, print it, and draw it in `out` if there is one."""
    from vicinal.experiments.shown.exhibit import data, lines, plot
    from vicinal.render.display import showing_progress
    from vicinal.render.lines import layout

    if out:
        _check_plot_destination(out, overwrite)
    with showing_progress():
        record = compute()
        # These can be slow or refuse, so they come before the plot is written.
        summary, text = (data(record), []) if as_json else ({}, (as_lines or lines)(record))
    if out:
        suffix = out.suffix.lower()
        with replacing(out) as stream:
            plot(record).savefig(stream, format=suffix[1:], metadata={_MARKED_IN[suffix]: _MARK})
    if as_json:
        print_json(summary)
    else:
        print(layout(text, text_width()), flush=True)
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
        start = stream.read(_NEAR_AN_END)
        stream.seek(max(0, path.stat().st_size - _NEAR_AN_END))
        return _MARK.encode() in start + stream.read()
