"""Neighbors as a table with one line for each pair."""

import numpy as np

from vicinal.data.table import Origin
from vicinal.report.predictions import Column
from vicinal.search.backend import Neighborhoods


def neighbor_columns(found: Neighborhoods, queries: Origin, rows: Origin) -> list[Column]:
    """Rows are counted from 0, as in an `Index`. Those of a text file also get their line,
    and pictures their file.
    """
    owners = found.owners()
    columns: list[Column] = [
        ("query", owners),
        ("rank", np.arange(1, len(owners) + 1) - found.offsets[owners]),
        ("neighbor", found.indices),
        ("distance", found.distances),
    ]
    if queries.separator:
        columns.append(("query_line", queries.lines[owners]))
    if rows.separator:
        columns.append(("neighbor_line", rows.lines[found.indices]))
    if queries.files is not None:
        columns.append(("query_file", queries.files[owners]))
    if rows.files is not None:
        columns.append(("neighbor_file", rows.files[found.indices]))
    return columns
