"""vicinal predict."""

import sys
from pathlib import Path
from typing import Annotated, Unpack

import typer

from vicinal.base.errors import InputError
from vicinal.base.files import replacing
from vicinal.base.progress import notice
from vicinal.base.wording import counted
from vicinal.cli import options
from vicinal.cli.output import check_csv_name, check_output_file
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
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write. [default: standard output]")
    ] = None,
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
    max_error: Annotated[
        float | None,
        typer.Option(
            metavar="P", help="Answer only where at most this share is wrong, as in 0.02."
        ),
    ] = None,
    leave_one_out: Annotated[
        bool,
        typer.Option("--leave-one-out", help="Answer each training row without itself."),
    ] = False,
    reasons: Annotated[
        bool, typer.Option("--reasons", help="Add the columns that most moved each answer.")
    ] = False,
    explain: Annotated[
        bool,
        typer.Option(
            "--explain", help="Add where the five nearest rows are from, and their targets."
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
    from vicinal.data.pictures.files import is_picture
    from vicinal.render.export import csv_blocks
    from vicinal.render.progress import showing_progress

    if out:
        check_output_file(out, [model, *data], overwrite)
        check_csv_name(out, "--out")
    if show:
        check_output_file(show, [model, *data], overwrite, "--show")
        if show.suffix.lower() != ".png" or (out and out.resolve() == show.resolve()):
            raise InputError("--show writes a PNG file. Give it a name of its own, ending in .png.")
    if len(data) > 1 and not all(
        path.suffix.lower() == ".txt" or is_picture(path) for path in data
    ):
        raise InputError(
            "Give one DATA. Only pictures or .txt files can be given several at a time."
        )
    with showing_progress():
        table = api.load(model, embed=embed).predict_table(
            data[0] if len(data) == 1 else list(data),
            keep=keep or None,
            proba=proba,
            coverage=coverage,
            unknown=unknown,
            max_error=max_error,
            leave_one_out=leave_one_out,
            reasons=reasons,
            explain=explain,
            show=show is not None,
            **file_options,
        )
    if show and table.drawing:
        with replacing(show) as stream:
            table.drawing.save(stream, "PNG")
        notice(f"Drew the nearest training pictures in {show}")
    blocks = csv_blocks([], list(table.items()), table.row_lines)
    if out:
        with replacing(out) as stream:
            stream.writelines(blocks)
        notice(f"Wrote {counted(len(table['prediction']), 'prediction')} to {out}")
    else:
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
