"""vicinal predict."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from vicinal.base.errors import InputError
from vicinal.base.files import check_destination, replacing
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
    coverage: Annotated[
        float | None,
        typer.Option(
            metavar="P", help="Add a set or interval that is right this often, as in 0.9."
        ),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the lines and targets of the rows that voted.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the --out file if it exists.")
    ] = False,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    skip: options.Skip = None,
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
        # A CSV bears no maker's mark, so even one with our header may hold someone's work.
        if out.exists() and not overwrite:
            raise InputError(f"{out} exists. Choose another name for --out, or add --overwrite.")
    with showing_progress():
        kept, added = api.prediction_columns(
            api.load(model),
            data,
            keep=keep,
            proba=proba,
            coverage=coverage,
            explain=explain,
            file_options={
                "encoding": encoding,
                "sheet": sheet,
                "header": header,
                "separator": separator,
                "decimal": decimal,
                "day_first": day_first,
                "skip": skip,
            },
        )
    blocks = csv_blocks(kept, added)
    if out:
        with replacing(out) as stream:
            stream.writelines(blocks)
        notice(printable(f"Wrote {counted(len(added[0][1]), 'prediction')} to {out}"))
    else:
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
