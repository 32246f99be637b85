"""vicinal predict."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from vicinal.base.errors import InputError
from vicinal.base.files import replacing
from vicinal.base.progress import notice
from vicinal.cli import options
from vicinal.cli.output import check_csv_destination, write_csv
from vicinal.data.options import FileOptions


@options.with_file_options()
def predict(
    model: options.ModelFile,
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA", help="A table or an array; or pictures, .txt files or a folder of them."
        ),
    ],
    out: options.CsvOut = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Copy this column only. Repeatable. [default: all]"),
    ] = None,
    proba: Annotated[
        bool, typer.Option("--proba", help="Add each class's probability, an estimate.")
    ] = False,
    coverage: Annotated[
        float | None,
        typer.Option(
            metavar="P", help="Add a set or interval that is right this often, as in 0.9."
        ),
    ] = None,
    unknown: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            help='Answer "unknown" to strange rows, wrongly at most this often, as in 0.05.',
        ),
    ] = None,
    explain: Annotated[
        bool,
        typer.Option(
            "--explain", help="Add where the rows that voted are from, and their targets."
        ),
    ] = False,
    show: Annotated[
        Path | None,
        typer.Option(metavar="PNG", help="Draw each picture beside the nearest training pictures."),
    ] = None,
    embed: options.MovedEmbedder = None,
    overwrite: options.Overwrite = False,
    **file_options: Unpack[FileOptions],
) -> None:
    """Write new rows as CSV, with a prediction added to each."""
    from vicinal import api
    from vicinal.base.wording import counted
    from vicinal.render.display import showing_progress
    from vicinal.render.predictions import csv_blocks

    if out:
        check_csv_destination(out, [model, *data], overwrite)
        options.check_csv_name(out, "--out")
    if show:
        check_csv_destination(show, [model, *data], overwrite, "--show")
        if show.suffix.lower() != ".png" or (out and out.resolve() == show.resolve()):
            raise InputError("--show writes a PNG file. Give it a name of its own, ending in .png.")
    with showing_progress():
        kept, added, drawing = api.prediction_columns(
            api.load(model, embed=embed),
            data,
            keep=keep,
            proba=proba,
            coverage=coverage,
            unknown=unknown,
            explain=explain,
            draw=show is not None,
            file_options=file_options,
        )
    if show and drawing:
        with replacing(show) as stream:
            drawing.save(stream, "PNG")
        notice(f"Drew the nearest training pictures in {show}")
    blocks = csv_blocks(kept, added)
    write_csv(blocks, out, counted(len(added[0][1]), "prediction"))
