"""vicinal neighbors."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vicinal.base.errors import InputError
from vicinal.base.figures import printable
from vicinal.base.progress import notice
from vicinal.cli import options
from vicinal.cli.output import check_csv_destination, write_csv

if TYPE_CHECKING:
    from vicinal.data.points import Points
    from vicinal.search.backend import Neighborhoods
    from vicinal.search.index import Index

_USUAL_K = 10


def neighbors(
    data: options.DataFile,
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
            help="Such as cosine, manhattan or haversine. "
            "[default: euclidean, or gower if there are categories or missing values]",
        ),
    ] = None,
    recall: Annotated[
        float | None,
        typer.Option(metavar="R", help="Find at least this share of the neighbors, faster: 0.95."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Fixes --recall's choices.")] = 0,
    drop: options.Drop = None,
    size: options.Size = None,
    out: options.CsvOut = None,
    overwrite: options.Overwrite = False,
    kinds: options.Kinds = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    skip: options.Skip = None,
) -> None:
    """Write each row's nearest neighbors as CSV. They are exact without --recall."""
    from vicinal.data.options import GUESSED, FileFormat, checked_kinds
    from vicinal.data.points import read_points, read_queries
    from vicinal.data.spelling import counted
    from vicinal.report.display import showing_progress
    from vicinal.report.neighbors import neighbor_columns
    from vicinal.report.predictions import csv_blocks
    from vicinal.search.approximate.recall import check_recall

    if k is not None and radius is not None:
        raise InputError("Both -k and --radius were given. Give only one.")
    if check_recall(recall) and radius is not None:
        raise InputError("A search by --radius is always exact. Leave out --recall.")
    if out:
        check_csv_destination(out, [data, queries], overwrite)
    notes: list[str] = []
    file_format = FileFormat(encoding, sheet, header, separator, decimal, skip=skip)
    column_kinds = checked_kinds(options.kinds_by_column(kinds))
    with showing_progress():
        rows = read_points(data, drop or (), column_kinds, file_format, notes, size)
        asked = read_queries(queries, rows.schema, GUESSED, notes) if queries else None
        index = _index(rows, _fitting_metric(metric, rows, asked, notes), recall, seed)
        found = _search(index, asked, k, radius)
    notes += [str(index.recall_bound)] if recall else []
    for note in notes:
        notice(printable(note))
    blocks = csv_blocks([], neighbor_columns(found, (asked or rows).origin, rows.origin))
    write_csv(blocks, out, counted(len(found.indices), "pair"))


def _fitting_metric(
    metric: str | None, rows: "Points", asked: "Points | None", notes: list[str]
) -> str:
    from vicinal.search.metrics.catalog import NAN_METRICS, main_name

    categories = rows.schema.categories
    mixed = categories and f"{rows.origin.name}: column {categories[0].name!r} holds categories"
    missing = rows.first_missing()
    if metric is None:
        # The queries play no part in the choice, so that a row's answer is the same in any file.
        metric = "gower" if mixed or missing else "euclidean"
        reason = f"{mixed or missing}, so the" if metric == "gower" else "The"
        notes.append(f"{reason} metric is {metric}. --metric picks another.")
    if main_name(metric) == "pyfunc":
        raise InputError("A function can be the metric only in Python. Give a metric's name.")
    if mixed and metric not in ("gower", "hamming"):
        raise InputError(
            f"{mixed}, which {metric} cannot measure. Use --metric gower, or leave the column out "
            "with --drop."
        )
    missing = missing or (asked.first_missing() if asked else None)
    if missing and metric not in NAN_METRICS:
        raise InputError(
            f"{missing}, which {metric} cannot measure. Fill it in, or use --metric gower"
            + ("." if mixed else " or nan_euclidean.")
        )
    return metric


def _index(rows: "Points", metric: str, recall: float | None, seed: int) -> "Index":
    from vicinal.search.index import Index

    parameters = {"categorical": rows.categorical} if metric == "gower" else None
    return Index(rows.values, metric, metric_params=parameters, recall=recall, seed=seed)


def _search(
    index: "Index", asked: "Points | None", k: int | None, radius: float | None
) -> "Neighborhoods":
    from vicinal.search.backend import flattened

    queries = asked.values if asked else None
    if radius is not None:
        return index.neighborhoods(queries, radius)
    k = k or max(1, min(_USUAL_K, len(index) - (asked is None)))
    return flattened(*index.query(queries, k))
