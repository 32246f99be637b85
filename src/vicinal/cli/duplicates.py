"""vicinal duplicates."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

import typer

from vicinal.base.errors import InputError
from vicinal.base.files import replacing
from vicinal.cli import options
from vicinal.cli.output import check_csv_name, check_output_file, print_lines
from vicinal.data.options import Expected, FileFormat, FileOptions, Kind, checked_kinds

if TYPE_CHECKING:
    from vicinal.render.duplicates import Duplicates


@options.with_file_options()
def duplicates(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="A table (CSV, Excel, Parquet, JSON), an array (.npy, .npz, IDX, LIBSVM), or a "
            "folder of pictures or texts. It is only read.",
        ),
    ],
    radius: Annotated[
        float | None,
        typer.Option(
            metavar="R",
            help="Link the rows within this distance, as vicinal neighbors measures it. "
            "[default: find copies, near-copies, templates and edited pictures]",
        ),
    ] = None,
    metric: options.Metric = None,
    drop: options.Drop = None,
    size: options.Size = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to write the CSV. [default: standard output]"),
    ] = None,
    overwrite: options.Overwrite = False,
    kinds: options.Kinds = None,
    **file_options: Unpack[FileOptions],
) -> None:
    """List the rows that repeat other rows, and which one of each group to keep."""
    from vicinal.api.duplicates import find_duplicates
    from vicinal.render.progress import showing_progress

    if metric is not None and radius is None:
        raise InputError("--metric needs a radius. Give --radius too, or leave out --metric.")
    if out:
        check_csv_name(out, "--out")
        check_output_file(out, [data], overwrite)
    column_kinds = checked_kinds(options.kinds_by_column(kinds))
    with showing_progress():
        if radius is None:
            found = find_duplicates(
                data, drop=drop or (), kinds=column_kinds, size=size, **file_options
            )
        else:
            file_format = FileFormat(**file_options)
            found = _within_radius(
                data, radius, metric, drop or [], column_kinds, file_format, size
            )
    if out:
        with replacing(out) as stream:
            stream.writelines(found.csv_blocks())
        print_lines([*found.lines(), ("Wrote", str(out))])
    else:
        sys.stdout.buffer.writelines(found.csv_blocks())
        sys.stdout.flush()
        print_lines(found.lines(), stream=sys.stderr)


def _within_radius(
    data: Path,
    radius: float,
    metric: str | None,
    drop: list[str],
    kinds: dict[str, Kind],
    file_format: FileFormat,
    size: str | None,
) -> "Duplicates":
    from vicinal.api.duplicates import file_sizes, identifiers_in
    from vicinal.cli import neighbor_search as search
    from vicinal.data.formats.detect import read_file
    from vicinal.data.table import Table
    from vicinal.model.split.copies import Copies
    from vicinal.render.duplicates import Duplicates
    from vicinal.search.duplicates import checked_radius

    radius, notes = checked_radius(radius), list[str]()
    settings = search.Settings()
    rows = search.open_rows(data, drop, kinds, file_format, notes, size, settings)
    vectors, _ = search.texts_as_vectors(rows, None)
    metric = search.choose_metric(metric, vectors, None, settings, notes)
    with search.open_index(vectors, metric, settings) as index:
        copies = [Copies("radius", index.duplicates(radius))]
    identifiers = []
    if names := identifiers_in(rows.schema):  # The search kept none of their cells.
        table = read_file(data, file_format, Expected(verbatim=True))
        identifiers = table.select(names) if isinstance(table, Table) else []
    texts = rows.values[:, 0] if rows.schema.texts else None
    files = rows.origin.files if rows.schema.pictures else None
    sizes = None if files is None else file_sizes([data / each for each in files])
    return Duplicates(copies, rows.origin, notes, identifiers, texts, sizes)
