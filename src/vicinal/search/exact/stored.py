"""Dense rows as they are stored, and the way from queries to keys and from keys to distances.

A query is marked `extreme` as soon as it is seen to have no direction, or a key that overflows or
vanishes. Such a query is answered again at the end, alone, with each pair at its own scale.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.base.threads import run, spans
from vicinal.kernels.neighborhoods import Neighborhoods
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter, own_rows, permitted
from vicinal.kernels.rows import (
    MARGIN,
    TINY_KEY,
    ZERO_ROW_KEY,
    Rows,
    as_array,
    as_rows,
    as_unit_rows,
    distances_from,
    keys_from,
    keys_of,
    norm_for,
    read_rows,
)
from vicinal.kernels.topk import NO_ROW
from vicinal.search.exact.scaling import (
    ArraySource,
    MinkowskiSpace,
    Scale,
    scale_of,
    times_power_of_two,
)
from vicinal.search.validation import as_stored, check_finite, is_readable, stored_type

_FEW_VALUES = 1 << 14  # for fewer, looking up the number of threads costs too much
_PIECE_VALUES, _RANKED_VALUES = 1 << 18, 1 << 17
_SAFE_SHARE = 1 - 2.0**-14
_PAST_ANY_EXPONENT = 1 << 14
_CHORD_SLACK = 1 + 1e-6


class QueryBlock(NamedTuple):
    values: Array  # mapped, and less the offsets
    scaled: Rows  # as the kernels read them
    extreme: Mask  # the queries that the kernels cannot answer, as far as is known
    row_filter: RowFilter


class StoredRows(ABC):
    """Rows for the kernels, read in place if possible unless `copy`. Errors call them `name`."""

    space: MinkowskiSpace

    def __init__(
        self, matrix: Array, space: MinkowskiSpace, copy: bool, name: str, scale: Scale | None
    ) -> None:
        self.space, self.is_cosine = space, space.form == "cosine"
        threads = self.threads_for(matrix)
        mapped = space.mapped(matrix, name, threads)
        if not (scale or self.is_cosine or stored_type(mapped.dtype) != np.float64):
            scale = scale_of(ArraySource(mapped, name))
        offsets, exponent = self.scale = scale or Scale()
        # A map or an offset can round a value, so only then are the rows kept twice.
        rounds = space.row_map or offsets is not None
        self._given = np.array(matrix, copy=copy or None) if rounds else None
        copy = bool(exponent) or (copy and not space.row_map)
        array = as_stored(mapped, name, threads, copy, offsets)
        if exponent:
            times_power_of_two(array, exponent, array)
        self.stored = as_unit_rows(array, threads) if self.is_cosine else as_rows(array)
        self.takes_queries_as_given = not (rounds or exponent)
        self.norm = norm_for(space.power, array.shape[1])

    @property
    @abstractmethod
    def threads(self) -> int: ...

    def threads_for(self, values: Array) -> int:
        return self.threads if values.size > _FEW_VALUES else 1

    def rows(self) -> Array:
        return self.unscaled() if self._given is None else self._given

    def unscaled(self) -> Array:
        array, exponent = as_array(self.stored), self.scale.exponent
        return times_power_of_two(array, -exponent) if exponent else array

    def block(
        self, queries: Array, chosen: slice | Integers, row_filter: RowFilter = EVERY_ROW
    ) -> QueryBlock:
        """Check some of the queries, and bring them to the rows' space and scale."""
        values, first = queries[chosen], chosen.start if isinstance(chosen, slice) else 0
        if not (isinstance(chosen, slice) or np.isfinite(values).all()):
            check_finite(queries, "Q")  # names the first such row by its number among them all
        threads = self.threads_for(values)
        if self.space.row_map:
            values = self.space.mapped(values, "Q", threads, first)
        values = as_stored(values, "Q", threads, False, self.scale.offsets, first)
        if self.is_cosine:
            rows = as_unit_rows(values, threads)
            extreme = rows.factors == 0
        elif self.scale.exponent:
            fitted, extreme = self._scaled(values)
            fitted[extreme] = 0
            rows = as_rows(fitted)
        else:
            rows, extreme = as_rows(values), np.zeros(len(values), bool)
        return QueryBlock(values, rows, extreme, row_filter.for_queries(chosen))

    def ordinary_rows(self, queries: Array) -> Rows | None:
        """The queries as kernels read them, unless one is extreme. They may not be finite."""
        if self.takes_queries_as_given and not self.is_cosine and is_readable(queries):
            return as_rows(queries)
        block = self.block(queries, slice(0, len(queries)))
        return None if np.count_nonzero(block.extreme) else block.scaled

    def to_distances(self, keys: Floats) -> None:
        form, exponent = self.space.form, self.scale.exponent
        is_rooted = form in ("root", "angle")
        if is_rooted:
            distances_from(keys, self.norm.power)
        elif form == "cosine":
            np.minimum(keys / 2, 2, out=keys)
        if exponent:
            with np.errstate(over="ignore"):
                np.ldexp(keys, -exponent * (1 if is_rooted else 2), out=keys)
        if form == "angle":
            keys /= 2
            np.arcsin(np.minimum(keys, 1, out=keys), out=keys)
            keys *= 2

    def key_limits(self, radii: Floats) -> Floats:
        """Give keys above those of all rows within the radii, and above all that may underflow."""
        if self.space.form == "angle":
            radii = 2 * np.sin(np.minimum(radii, np.pi) / 2) * _CHORD_SLACK
        with np.errstate(over="ignore"):
            # A distance that rounds to the radius may be a denormal step above it.
            radii = radii * MARGIN + 2.0**-1074
            if self.space.form in ("squared", "cosine"):
                keys = np.ldexp(radii, 1 if self.is_cosine else 2 * self.scale.exponent)
            else:
                power = 1 if self.norm.power == np.inf else self.norm.power
                keys = np.ldexp(radii, self.scale.exponent) ** power
            return np.maximum(keys * MARGIN, TINY_KEY)

    def safe_keys(self, radii: Floats, limits: Floats) -> Floats:
        """Give keys just under the limits, up to which a row is surely within its radius, or 0."""
        self.to_distances(distances := limits * _SAFE_SHARE)
        safe = (distances <= radii / MARGIN) & (limits > 2 * TINY_KEY)
        return np.where(safe, limits * _SAFE_SHARE, 0.0)

    def finish(
        self, block: QueryBlock, distances: Floats, ids: Integers, ordinary: bool = False
    ) -> None:
        """Turn keys into distances, and answer the queries that no searcher can.

        If the keys are known to be `ordinary`, none has overflowed or vanished.
        """
        k, extreme = ids.shape[1], block.extreme
        distances[extreme] = 1
        if not (ordinary or self.is_cosine):  # there, only a place that no row fills is infinite
            extreme |= distances[:, -1] == np.inf
        if not ordinary and self.may_underflow(block):
            owners, ranks = np.nonzero(distances < TINY_KEY)
            self.mark_underflow(block, owners, ids[owners, ranks])
        pieces = [distances[span] for span in spans(len(distances), _PIECE_VALUES // k)]
        run(self.to_distances, pieces, self.threads_for(distances), 1e-9 * distances.size)
        for query in np.flatnonzero(extreme).tolist():
            own_distances, own_ids = (part[:k] for part in self.answer_alone(block, query, k))
            ids[query] = NO_ROW
            distances[query, : len(own_ids)], ids[query, : len(own_ids)] = own_distances, own_ids

    def finish_own_graph(self, keys: Floats, ids: Integers) -> tuple[Floats, Integers]:
        """Turn the keys that another search found among the rows into distances."""
        size = self.stored.size
        extreme = self.stored.factors == 0 if self.is_cosine else np.zeros(size, bool)
        block = QueryBlock(self.unscaled(), self.stored, extreme, own_rows(slice(0, size)))
        self.finish(block, keys, ids)
        return keys, ids

    def ranks(self, queries: Array, found: Neighborhoods) -> Floats:
        """For each neighbor found, two numbers that order it as its key does, at any magnitude."""
        counts = np.diff(found.offsets)
        answered, ranks = np.flatnonzero(counts), np.zeros((len(found.indices), 2))

        def rank(span: slice) -> None:
            some = answered[span]
            entries = slice(found.offsets[some[0]], found.offsets[some[-1] + 1])
            owners = np.repeat(np.arange(len(some)), counts[some])
            block, ids = self.block(queries, some), found.indices[entries]
            points = read_rows(block.scaled, np.arange(len(some)))
            keys = keys_of(self.stored, points, owners, ids, self.norm.power)
            keys[block.extreme[owners]] = ZERO_ROW_KEY if self.is_cosine else np.inf
            ranks[entries, 1] = keys
            if not self.is_cosine:
                self._rank_extremes(block.values, owners, ids, ranks[entries])

        pieces = spans(len(answered), _RANKED_VALUES // max(32, self.stored.width))
        run(rank, pieces, self.threads, 1e-9 * len(ranks) * self.stored.width)
        return ranks

    # The remaining methods are for keys that overflow or vanish, and for queries with no direction.

    def may_underflow(self, block: QueryBlock) -> bool:
        narrow = max(self.stored.itemsize, block.scaled.itemsize) < 8 and self.norm.power <= 2
        return not (narrow or self.is_cosine or self.norm.power in (1, np.inf))

    def mark_underflow(self, block: QueryBlock, owners: Integers, ids: Integers) -> None:
        """These pairs have tiny keys. Mark each query that differs from its row as extreme."""
        rows, queries = as_array(self.stored), as_array(block.scaled)
        for span in spans(len(ids), _PIECE_VALUES // rows.shape[1]):
            unequal = (rows[ids[span]] != queries[owners[span]]).any(axis=1)
            block.extreme[owners[span][unequal]] = True

    def answer_alone(self, block: QueryBlock, query: int, count: int) -> tuple[Floats, Integers]:
        """At least the `count` nearest permitted rows of an extreme query, or all that it has."""
        ids = np.flatnonzero(permitted(block.row_filter, query, np.arange(self.stored.size)))
        if self.is_cosine or not len(ids):
            return np.full(len(ids[:count]), ZERO_ROW_KEY / 2), ids[:count]
        keys, last = np.full(len(ids), np.inf), min(count, len(ids)) - 1
        fitted, unfit = self._scaled(block.values[query, None])
        if not unfit[0]:
            keys = keys_from(self.stored, fitted[0], self.norm.power)[ids]
        near = keys <= max(TINY_KEY, np.partition(keys, last)[last])
        keys, ids = keys[near], ids[near]
        ranks = np.column_stack([np.zeros(len(ids)), keys])
        self.to_distances(keys)
        self._rank_extremes(block.values, np.full(len(ids), query), ids, ranks, keys)
        order = np.lexsort((ranks[:, 1], ranks[:, 0]))
        return keys[order], ids[order]

    def _scaled(self, values: Array) -> tuple[Floats, Mask]:
        """The values at the rows' scale, and which rows that changed by rounding or overflow."""
        with np.errstate(all="ignore"):
            scaled = times_power_of_two(values, self.scale.exponent)
            return scaled, (times_power_of_two(scaled, -self.scale.exponent) != values).any(axis=1)

    def _rank_extremes(
        self,
        queries: Array,
        owners: Integers,
        ids: Integers,
        ranks: Floats,
        distances: Floats | None = None,
    ) -> None:
        """Each pair's rank is (0, key). Correct it, and any distance, where the key is extreme.

        Keys that vanish come before all ordinary ones, and those that overflow come after.
        """
        rows, keys = as_array(self.stored), ranks[:, 1]
        extreme = np.flatnonzero((keys < TINY_KEY) | (keys == np.inf))
        for span in spans(len(extreme), _PIECE_VALUES // rows.shape[1]):
            some = extreme[span]
            tiers = np.where(keys[some] == np.inf, _PAST_ANY_EXPONENT, -_PAST_ANY_EXPONENT)
            with np.errstate(all="ignore"):
                given = times_power_of_two(rows[ids[some]], -self.scale.exponent)
                points = queries[owners[some]].astype(np.float64, copy=False)
                measured, exponents, keys[some] = _at_own_scale(given, points, self.space)
            ranks[some, 0] = exponents + tiers
            if distances is not None:
                distances[some] = measured


def _at_own_scale(
    rows: Floats, queries: Floats, space: MinkowskiSpace
) -> tuple[Floats, Floats, Floats]:
    """Each row's distance from its query, and the exponent and mantissa that order it."""
    gaps, power = rows - queries, float(space.power)
    halved = np.isinf(gaps).any(axis=1)
    gaps[halved] = rows[halved] / 2 - queries[halved] / 2
    peaks, shifts = np.frexp(np.abs(gaps).max(axis=1))
    gaps, shifts = np.ldexp(gaps, -shifts[:, None]), shifts + halved
    origin = np.zeros(rows.shape[1])
    if power in (1, 2, np.inf):
        keys, degree = keys_from(as_rows(gaps), origin, power), 2 if power == 2 else 1
    else:  # a high power of even one half would vanish, so these go by their distances
        gaps /= np.maximum(peaks, 0.5)[:, None]
        keys, degree = distances_from(keys_from(as_rows(gaps), origin, power), power) * peaks, 1
    mantissas, exponents = np.frexp(keys)
    exponents = np.where(mantissas, exponents + degree * shifts, -np.inf)
    if degree == 2 and space.form != "squared":
        return np.ldexp(np.sqrt(keys), shifts), exponents, mantissas
    return np.ldexp(keys, degree * shifts), exponents, mantissas
