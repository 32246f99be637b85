"""vicinal add."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from vicinal.cli import options
from vicinal.cli.output import check_not_an_input, print_lines
from vicinal.data.options import FileOptions


@options.with_file_options()
def add(
    model: options.ModelFile,
    data: options.DataFile,
    labels: options.Labels = None,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Where to save. [default: in MODEL]")
    ] = None,
    embed: options.MovedEmbedder = None,
    **file_options: Unpack[FileOptions],
) -> None:
    """Test a saved model on new labeled rows, and then add them to it without retraining."""
    from vicinal import api
    from vicinal.base.archive import check_replaceable
    from vicinal.render.progress import showing_progress

    out = out or model
    check_not_an_input(out, [data, labels])
    check_replaceable(out)
    with showing_progress():
        bigger = api.load(model, embed=embed).add(data, labels, **file_options)
        bigger.save(out)
    if addition := bigger.addition:
        print_lines([*addition.lines(), ("Saved", str(out))])
