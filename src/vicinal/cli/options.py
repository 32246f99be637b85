"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by vicinal fit.")]
DataFile = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A delimited table, or an .npy, .npz or IDX array."),
]
Labels = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="One label for each row, if DATA does not hold them."),
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The text encoding, if not UTF-8, UTF-16 or Windows-1252."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
