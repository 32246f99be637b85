"""vicinal predict."""

from typing import Annotated

import typer

from vicinal.cli import options
from vicinal.cli.output import check_csv_destination, write_csv


def predict(
    model: options.ModelFile,
    data: options.DataFile,
    out: options.CsvOut = None,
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
    overwrite: options.Overwrite = False,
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
    from vicinal.data.spelling import counted
    from vicinal.report.display import showing_progress
    from vicinal.report.predictions import csv_blocks

    if out:
        check_csv_destination(out, [model, data], overwrite)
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
    write_csv(blocks, out, counted(len(added[0][1]), "prediction"))
