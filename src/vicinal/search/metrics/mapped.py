"""A metric that is a Minkowski distance once each row has been mapped."""

from collections.abc import Callable

import numpy as np

from vicinal.base.errors import InputError
from vicinal.search.arrays import Array, Floats, Integers
from vicinal.search.backend import Neighborhoods
from vicinal.search.engine import Form
from vicinal.search.minkowski import MinkowskiSearch
from vicinal.search.threads import run, spans, thread_count
from vicinal.search.values import check_finite, integer_offsets, less_offsets

RowMap = Callable[[Array], Floats]

_PIECE_VALUES = 1 << 16
_CENTER_SAMPLE = 255


def centering(matrix: Array) -> RowMap:
    """Subtract a typical value from each column, so that scaling does not round an offset."""
    offsets = integer_offsets(matrix)
    sample = less_offsets(matrix[:: -(-len(matrix) // _CENTER_SAMPLE)], offsets)
    # A value that occurs, unlike a mean, leaves whole numbers whole.
    center = np.sort(sample.astype(np.float64), axis=0)[len(sample) // 2]
    return lambda rows: np.subtract(less_offsets(rows, offsets), center, order="C")


class MappedSearch:
    """`row_map` must give a row the same bits in any batch."""

    def __init__(
        self, matrix: Array, row_map: RowMap, power: float, n_jobs: int | None, form: Form = "root"
    ) -> None:
        self._rows, self._row_map, self._threads = matrix.copy(), row_map, thread_count(n_jobs)
        self._width = row_map(matrix[:0]).shape[1]
        self.search = MinkowskiSearch(self._mapped(matrix, "X"), power, n_jobs, form)

    def rows(self) -> Array:
        return self._rows

    def nearest(self, queries: Array | None, k: int) -> tuple[Floats, Integers]:
        return self.search.nearest(self.mapped_queries(queries), k)

    def within(self, queries: Array | None, radii: Floats, by_index: bool) -> Neighborhoods:
        return self.search.within(self.mapped_queries(queries), radii, by_index)

    def mapped_queries(self, queries: Array | None) -> Floats | None:
        return None if queries is None else self._mapped(queries, "Q")

    def _mapped(self, rows: Array, name: str) -> Floats:
        mapped = np.empty((len(rows), self._width))

        def fill(span: slice) -> None:
            check_finite(rows[span], name, span.start)
            with np.errstate(all="ignore"):
                mapped[span] = self._row_map(rows[span])
            if not np.isfinite(mapped[span]).all():
                raise InputError(f"{name} has values too large for this metric. Rescale them.")

        pieces = spans(len(rows), _PIECE_VALUES // self._width)
        run(fill, pieces, self._threads, mapped.size * (3e-9 + 1e-10 * self._width))
        return mapped
