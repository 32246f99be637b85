"""A metric that is a Minkowski distance, perhaps once each row has been mapped."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.threads import run, spans, thread_count
from vicinal.search.backend import Backend, Neighborhoods
from vicinal.search.engine import Form
from vicinal.search.minkowski import MinkowskiSearch
from vicinal.search.scale import RowMap, integer_offsets
from vicinal.search.survey import Survey
from vicinal.search.values import check_finite, less_offsets

_PIECE_VALUES = 1 << 16
_CENTER_SAMPLE = 255


class Bend(NamedTuple):
    """From distances between mapped rows to the metric's own, and generously back."""

    distances: Callable[[Floats], Floats]
    radii: Callable[[Floats], Floats]


class Space(NamedTuple):
    """`row_map` must give a row the same bits in any batch. All of it can be pickled."""

    power: float
    form: Form = "root"
    row_map: RowMap | None = None
    bend: Bend | None = None

    def search(self, matrix: Array, n_jobs: int | None, device: str | None, copy: bool) -> Backend:
        if self.row_map:
            return MappedSearch(matrix, self, n_jobs, device, copy)
        return MinkowskiSearch(matrix, self.power, n_jobs, self.form, device=device, copy=copy)

    def mapped(self, rows: Array, name: str, threads: int, first_row: int = 0) -> Array:
        if (row_map := self.row_map) is None:
            return rows
        width = row_map(rows[:0]).shape[1]
        mapped = np.empty((len(rows), width))

        def fill(span: slice) -> None:
            check_finite(rows[span], name, first_row + span.start)
            with np.errstate(all="ignore"):
                mapped[span] = row_map(rows[span])
            if not np.isfinite(mapped[span]).all():
                raise InputError(f"{name} has values too large for this metric. Rescale them.")

        pieces = spans(len(rows), _PIECE_VALUES // width)
        run(fill, pieces, threads, mapped.size * (3e-9 + 1e-10 * width))
        return mapped

    def distances(self, between_mapped: Floats) -> Floats:
        """Convert in place."""
        return self.bend.distances(between_mapped) if self.bend else between_mapped

    def mapped_radii(self, radii: Floats) -> Floats:
        return self.bend.radii(radii) if self.bend else radii

    def within(
        self, search: MinkowskiSearch, points: Array | None, radii: Floats, by_index: bool
    ) -> Neighborhoods:
        """Search around mapped queries by the metric's own radii."""
        found = search.within(points, self.mapped_radii(radii), by_index)
        if not self.bend:
            return found
        return found.keeping(self.distances(found.distances) <= radii[found.owners()])


def centering(survey: Survey) -> RowMap:
    """Subtract a typical value from each column, so that scaling does not round an offset."""
    offsets = integer_offsets(survey)
    sample = less_offsets(survey.sample(_CENTER_SAMPLE), offsets)
    # A value that occurs, unlike a mean, leaves whole numbers whole.
    center = np.sort(sample.astype(np.float64), axis=0)[len(sample) // 2]
    return partial(_centered, offsets, center)


def scaling(centered: RowMap, scales: Floats) -> RowMap:
    return partial(_scaled, centered, scales)


def _centered(offsets: Array | None, center: Floats, rows: Array) -> Floats:
    gaps = np.subtract(less_offsets(rows, offsets), center, order="C")
    return gaps.astype(np.float64, copy=False)  # from long doubles


def _scaled(centered: RowMap, scales: Floats, rows: Array) -> Floats:
    return centered(rows) * scales


class MappedSearch:
    def __init__(
        self, matrix: Array, space: Space, n_jobs: int | None, device: str | None, copy: bool
    ) -> None:
        self._rows, self.space = matrix.copy() if copy else matrix, space
        self._threads = thread_count(n_jobs)
        mapped = space.mapped(matrix, "X", self._threads)
        self.search = MinkowskiSearch(
            mapped, space.power, n_jobs, space.form, device=device, copy=False
        )

    def rows(self) -> Array:
        return self._rows

    def nearest(self, queries: Array | None, k: int) -> tuple[Floats, Integers]:
        distances, ids = self.search.nearest(self.mapped_queries(queries), k)
        return self.space.distances(distances), ids

    def within(self, queries: Array | None, radii: Floats, by_index: bool) -> Neighborhoods:
        return self.space.within(self.search, self.mapped_queries(queries), radii, by_index)

    def mapped_queries(self, queries: Array | None) -> Floats | None:
        return None if queries is None else self.space.mapped(queries, "Q", self._threads)
