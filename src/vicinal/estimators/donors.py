"""The donors of missing cells: the nearest training rows that have a value in the cell's column.

Each column filters the rows differently, and a search for each would measure the same pairs again.
So a query here is a cell, and the cells of one row share its distances.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.base.threads import spans
from vicinal.estimators.voters import Voters
from vicinal.kernels.pairwise import spread_to_cells
from vicinal.kernels.row_filter import EVERY_ROW
from vicinal.search.metrics.columns import NanEuclideanSearch
from vicinal.search.metrics.given import FunctionSearch
from vicinal.search.metrics.pairwise import PairwiseSearch, Wanted

_DONORS_PER_SEARCH = 1 << 20


class Cells(NamedTuple):
    """Some cells of a table, in the order of their rows."""

    table: Any
    rows: Integers
    columns: Integers

    @property
    def shape(self) -> tuple[int]:
        return (len(self.rows),)


def missing_cells(table: Array, marker: float) -> Mask:
    return np.isnan(table) if np.isnan(marker) else table == marker


class DonorSearch(PairwiseSearch):
    """Searches by "nan_euclidean" or a function, among rows whose missing cells hold `marker`."""

    checks_values = True
    tile_queries, tile_rows = 128, 1024

    def __init__(self, table: Array, metric: Any, marker: float, n_jobs: int | None) -> None:
        super().__init__(table, n_jobs)
        self._settings = metric, marker, n_jobs
        options = {"missing_values": marker}
        self._pairs = (
            FunctionSearch(table, metric, options)
            if callable(metric)
            else NanEuclideanSearch(table, options, n_jobs)
        )
        self.pair_seconds = self._pairs.pair_seconds
        # Added to the keys, NaN rules out the rows that lack a column.
        self._penalties = np.zeros(table.shape[::-1], np.float32)
        self._penalties[missing_cells(table, marker).T] = np.nan

    def __reduce__(self) -> tuple[Any, ...]:
        return DonorSearch, (self.rows(), *self._settings)

    def rows(self) -> Array:
        return self._pairs.rows()

    def voters(self, cells: Cells, k: int) -> Iterator[Voters]:
        """Yield the cells that have a donor at a finite distance, with their k nearest such."""
        k = min(k, self.size)
        for span in spans(len(cells.rows), _DONORS_PER_SEARCH // k):
            some = Cells(cells.table, cells.rows[span], cells.columns[span])
            distances, indices = self.nearest(some, k, EVERY_ROW)
            usable = distances < np.inf
            indices = np.where(usable, indices, indices[:, :1])
            positions = np.arange(span.start, span.stop)
            found = Voters(positions, distances, indices, usable.astype(float))
            yield from found.select(usable[:, 0]).blocks()

    def prepare(self, queries: Cells, span: slice) -> Cells:
        distinct, rows = np.unique(queries.rows[span], return_inverse=True)
        table = self._pairs.prepare(queries.table[distinct], slice(0, len(distinct)))
        return Cells(table, rows, queries.columns[span].copy())

    def measure(self, batch: Cells, rows: slice, wanted: Wanted, keys: Floats) -> None:
        self._pairs.measure(batch.table, rows, wanted, keys[: batch.rows[-1] + 1])
        spread_to_cells(batch.rows, batch.columns, self._penalties, rows.start, keys)

    def distances(self, batch: Cells, keys: Floats, owners: Integers) -> Floats:
        return self._pairs.distances(batch.table, keys, batch.rows[owners])
