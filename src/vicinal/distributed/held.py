"""A shard in a worker's memory, and the tasks that run beside it."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.threads import in_threads, spans
from vicinal.distributed.chunks import Form
from vicinal.distributed.turns import turn
from vicinal.search.gpu.devices import checked_device
from vicinal.search.shards.ranked import Ranked, merged
from vicinal.search.shards.shard import Recipe, Shard
from vicinal.search.values import stored_type

Finish = Callable[[Ranked], Any] | None

_SCREEN_BYTES_A_VALUE, _SCREEN_BYTES_A_ROW = 1.5, 16
_SUMMED_VALUES = 1 << 20


class HeldShard:
    """Some runs of the index's rows, end to end. Its answers number them as the index does.

    A pickle, as when Dask spills or moves it, holds the rows alone. They are indexed again when
    they are next searched.
    """

    def __init__(self, recipe: Recipe, rows: Array, runs: list[slice], checksum: int) -> None:
        self.recipe, self.rows, self.runs, self.checksum = recipe, rows, runs, checksum
        self._starts = np.array([run.start for run in runs])
        self._stops = np.array([run.stop for run in runs])
        self._local_stops = np.cumsum(self._stops - self._starts)
        self._shifts = self._stops - self._local_stops
        self._shard: Shard | None = None
        self._nbytes = rows.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldShard, (self.recipe, self.rows, self.runs, self.checksum)

    def __sizeof__(self) -> int:
        """Dask asks only once, so this counts the screen that the first large query builds."""
        screen = _SCREEN_BYTES_A_VALUE * self.rows.size + _SCREEN_BYTES_A_ROW * len(self.rows)
        return self._nbytes + int(screen if self.recipe.space else 0)

    def __repr__(self) -> str:
        return f"<Shard of {len(self.rows):,} rows>"

    def check(self, first_checksum: int) -> None:
        if self.checksum != first_checksum:
            raise InputError(
                "A worker was lost, and its rows of X came out differently when they were computed "
                "again, as when a file has changed. Build the index again."
            )

    def indexed(self, threads: int) -> Shard:
        if self._shard is None:
            device = self.recipe.device and checked_device(self.recipe.device)
            self._shard = self.recipe._replace(device=device).shard(self.rows, 0, threads)
            self._nbytes += self._shard.nbytes
        return self._shard

    def renumbered(self, found: Ranked) -> Ranked:
        runs = np.searchsorted(self._local_stops[:-1], found.indices, "right")
        return found._replace(indices=found.indices + self._shifts[runs])

    def among(self, numbers: Integers) -> tuple[Integers, Array]:
        """Those of some ascending row numbers that are here, and their rows."""
        runs = np.searchsorted(self._starts, numbers, "right") - 1
        here = (runs >= 0) & (numbers < self._stops[runs])
        return numbers[here], self.rows[numbers[here] - self._shifts[runs[here]]]


def build(
    recipe: Recipe, form: Form, parts: list[Any], sizes: list[int], runs: list[slice]
) -> HeldShard:
    space = recipe.space
    # Joined in the type that the search stores, the rows need no second copy.
    as_stored = space and not space.row_map and recipe.scale.offsets is None
    with turn() as threads:
        rows = form.joined(parts, sizes, stored_type(form.dtype) if as_stored else None)
        shard = HeldShard(recipe, rows, runs, _checksum(rows, threads))
        try:
            shard.indexed(threads)
        except InputError:
            _name_what_is_not_finite(shard)
            raise
    return shard


def _checksum(rows: Array, threads: int) -> int:
    def of_piece(span: slice) -> int:
        with np.errstate(all="ignore"):  # a long double has padding, which holds anything
            return zlib.crc32((rows[span].astype(float) if rows.itemsize > 8 else rows[span]).data)

    pieces = spans(len(rows), _SUMMED_VALUES // rows.shape[1])
    sums = in_threads(of_piece, pieces, threads, 4e-10 * rows.nbytes)
    return zlib.crc32(np.fromiter(sums, np.uint32).data)


def _name_what_is_not_finite(shard: HeldShard) -> None:
    """The error also gets a `place`, by which the client picks the first of all the shards'."""
    stops = np.cumsum([run.stop - run.start for run in shard.runs])
    for run, rows in zip(shard.runs, np.split(shard.rows, stops[:-1]), strict=True):
        try:
            shard.recipe.check(rows, "X", run.start)
        except InputError as error:
            vars(error)["place"] = run.start
            raise error from None


def checksum_of(shard: HeldShard) -> int:
    return shard.checksum


def take(shard: HeldShard, checksum: int, numbers: range | Integers) -> tuple[Integers, Array]:
    shard.check(checksum)
    return shard.among(
        np.arange(numbers.start, numbers.stop) if type(numbers) is range else numbers
    )


def nearest(
    shard: HeldShard, checksum: int, queries: Array, k: int, so_far: Ranked | None, finish: Finish
) -> Any:
    shard.check(checksum)
    with turn() as threads:
        thresholds = None if so_far is None else so_far.thresholds(k)
        found = shard.renumbered(shard.indexed(threads).nearest(queries, k, thresholds))
        return merge([found] if so_far is None else [so_far, found], k, finish)


def within(
    shard: HeldShard,
    checksum: int,
    queries: Array,
    radii: Floats,
    so_far: Ranked | None,
    finish: Finish,
) -> Any:
    shard.check(checksum)
    with turn() as threads:
        found = shard.renumbered(shard.indexed(threads).within(queries, radii))
        return merge([found] if so_far is None else [so_far, found], None, finish)


def merge(parts: list[Ranked], k: int | None, finish: Finish) -> Any:
    found = merged(parts, k)
    return finish(found) if finish else found
