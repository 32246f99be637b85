"""vicinal neighbors."""

from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path
from typing import Annotated, Unpack

import typer

from vicinal.base.errors import InputError
from vicinal.base.memory import checked_memory
from vicinal.base.progress import notice
from vicinal.base.wording import counted
from vicinal.cli import options
from vicinal.cli.output import check_output_file
from vicinal.data.options import GUESSED, FileFormat, FileOptions, checked_kinds

_USUAL_K = 10


@options.with_file_options(dates=False)
def neighbors(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="A table (CSV, Excel, Parquet, JSON), an array (.npy of any size, .npz, IDX, "
            "LIBSVM), a folder of pictures or texts, or with --scheduler a folder of .npy shards.",
        ),
    ],
    queries: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The rows to find neighbors for. [default: DATA's own]"),
    ] = None,
    k: Annotated[
        int | None,
        typer.Option("-k", metavar="N", min=1, help="Neighbors for each query. [default: 10]"),
    ] = None,
    radius: Annotated[
        float | None,
        typer.Option(metavar="R", help="List all rows within this distance, in place of -k."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="M",
            help="Such as cosine, inner_product, manhattan or haversine. "
            "[default: euclidean; cosine for text; gower with categories or missing values]",
        ),
    ] = None,
    recall: Annotated[
        float | None,
        typer.Option(metavar="R", help="Find at least this share of the neighbors, faster: 0.95."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Fixes --recall's choices.")] = 0,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="What the search of an .npy file may use, such as 2GB. "
            "[default: half of what is free]",
        ),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="cuda or cuda:N searches on a GPU. [default: cpu]"),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Search on this Dask cluster: tcp://HOST:8786."),
    ] = None,
    drop: options.Drop = None,
    size: options.Size = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where to write. NAME.npz gets arrays, not CSV. [default: standard output]",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    kinds: options.Kinds = None,
    **file_options: Unpack[FileOptions],
) -> None:
    """Write each row's nearest neighbors as CSV or arrays. They are exact without --recall."""
    from vicinal.cli import neighbor_search as search
    from vicinal.data.points import read_queries
    from vicinal.render.neighbors import PairTable
    from vicinal.render.progress import showing_progress

    given: dict[str, object] = {"-k": k, "--radius": radius, "--recall": recall, "--memory": memory}
    given |= {"--device": None if device == "cpu" else device, "--scheduler": scheduler}
    given |= {"--drop": drop or None, "--kind": kinds or None, "--size": size}
    _refuse_conflicts({name for name, value in given.items() if value is not None})
    settings = search.Settings(recall, seed, checked_memory(memory), device, scheduler)
    settings.check()
    if out:
        check_output_file(out, [data, queries], overwrite)
    notes: list[str] = []
    file_format = FileFormat(**file_options)
    column_kinds = checked_kinds(options.kinds_by_column(kinds))
    with showing_progress() as paused, ExitStack() as stack:
        rows = search.open_rows(data, drop or (), column_kinds, file_format, notes, size, settings)
        asked = read_queries(queries, rows.schema, GUESSED, notes) if queries else None
        rows, asked = search.texts_as_vectors(rows, asked)
        metric = search.choose_metric(metric, rows, asked, settings, notes)
        index = stack.enter_context(search.open_index(rows, metric, settings))
        if radius is None:
            k = k or max(1, min(_USUAL_K, len(index) - (asked is None)))
        batches = stack.enter_context(closing(search.batches(index, asked, k, radius)))
        answers = search.with_notes(batches, index, notes, paused)
        table = PairTable((asked or rows).origin, rows.origin)
        pairs = search.write_pairs(answers, out, table, k, paused)
    if out:
        notice(f"Wrote {counted(pairs, 'pair')} to {out}")


def _refuse_conflicts(given: set[str]) -> None:
    if {"-k", "--radius"} <= given:
        raise InputError("Both -k and --radius were given. Give only one.")
    for option in ("--radius", "--device", "--scheduler"):
        if {option, "--recall"} <= given:
            raise InputError(f"A search by {option} is always exact. Leave out --recall.")
    if {"--memory", "--recall"} <= given:
        raise InputError(
            "--recall holds all the rows and answers in memory, so it cannot keep to --memory. "
            "Give only one."
        )
    if {"--memory", "--scheduler"} <= given:
        raise InputError("A cluster's workers have their own limits. Leave out --memory.")
    for option, other in product(("--memory", "--scheduler"), ("--drop", "--kind", "--size")):
        if {option, other} <= given:
            raise InputError(
                f"{option} searches arrays as they are stored, so {other} does not apply. "
                "Leave one out, or save just the numbers to measure with numpy.save."
            )
