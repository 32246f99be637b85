"""vicinal predict."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from vicinal.base.errors import InputError
from vicinal.base.files import check_destination, open_input, replacing
from vicinal.cli import options
from vicinal.cli.output import check_not_an_input


def predict(
    model: options.ModelFile,
    data: options.DataFile,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write. [default: standard output]")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Copy this column only. Repeatable. [default: all]"),
    ] = None,
    proba: Annotated[
        bool, typer.Option("--proba", help="Add each class's share of the vote, an estimate.")
    ] = False,
    encoding: options.Encoding = None,
) -> None:
    """Write new rows as CSV, with a prediction added to each."""
    from vicinal import api
    from vicinal.base.figures import printable
    from vicinal.base.progress import notice
    from vicinal.data.spelling import counted
    from vicinal.report.display import showing_progress
    from vicinal.report.predictions import csv_blocks

    if out:
        check_not_an_input(out, [model, data])
        check_destination(out)
    with showing_progress():
        kept, added = api.prediction_columns(api.load(model), data, keep, proba, encoding)
    blocks = csv_blocks(kept, added)
    if out:
        _write(blocks, out)
        notice(printable(f"Wrote {counted(len(added[0][1]), 'prediction')} to {out}"))
    else:
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()


def _write(blocks: Iterator[bytes], out: Path) -> None:
    """Write the CSV. A CSV bears no maker's mark, so only the same header shows that it is ours."""
    header = next(blocks)
    if out.exists():
        with open_input(out) as existing:
            if existing.read(len(header)) != header:
                raise InputError(
                    f"{out} exists and is not an earlier output with these columns. "
                    "Choose another name for --out, or move that file."
                )
    with replacing(out) as stream:
        stream.write(header)
        stream.writelines(blocks)
