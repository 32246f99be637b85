"""Dense rows as they are stored, and the way from queries to keys and from keys to distances.

A query is marked `extreme` as soon as it is seen to have no direction, or a key that overflows or
vanishes. Such queries are answered again at the end, one at a time.
"""

from collections.abc import Callable, Iterator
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
from vicinal.kernels.topk import (
    NO_ROW,
)
from vicinal.search.exact.overflow import (
    rank_widely,
    scaled,
    times_power_of_two,
    unequal_pairs,
    wide_ranks,
)
from vicinal.search.exact.scaling import ArraySource, MinkowskiSpace, Scale, scale_of
from vicinal.search.validation import check_finite, is_readable, readable, stored_type

_FEW_VALUES = 1 << 14  # so few are not worth asking how many threads there are
_PIECE_KEYS, _RANKED_VALUES = 1 << 18, 1 << 17
_SURELY = 1 - 2.0**-14
_TIER_GAP = 1 << 14  # more than any exponent of a wide key


class QueryBlock(NamedTuple):
    values: Array  # mapped, and less the offsets
    scaled: Rows  # as the kernels read them
    extreme: Mask  # the queries that the kernels cannot answer, as far as is known
    row_filter: RowFilter


class StoredRows:
    def __init__(
        self,
        matrix: Array,
        space: MinkowskiSpace,
        most_threads: Callable[[], int],
        copy: bool,
        scale: Scale | None,
        first_row: int,
    ) -> None:
        self.space, self._most_threads = space, most_threads
        threads = self.threads_for(matrix)
        mapped = space.mapped(matrix, "X", threads, first_row)
        self.is_cosine = space.form == "cosine"
        as_it_is = self.is_cosine or stored_type(mapped.dtype) != np.float64
        self._scale = scale or (Scale() if as_it_is else scale_of(ArraySource(mapped)))
        # A map or an offset can round a value, so only then are the rows kept twice.
        rounds = space.row_map or self._scale.offsets is not None
        self._given = np.array(matrix, copy=copy or None) if rounds else None
        array = self._scale.stored(mapped, threads, copy and not space.row_map, first_row)
        self.stored = as_unit_rows(array, threads) if self.is_cosine else as_rows(array)
        self.takes_queries_as_given = not (rounds or self._scale.exponent)
        self.norm = norm_for(space.power, array.shape[1])

    @property
    def threads(self) -> int:
        return self._most_threads()

    def threads_for(self, values: Array) -> int:
        return self.threads if values.size > _FEW_VALUES else 1

    def rows(self) -> Array:
        return self.unscaled() if self._given is None else self._given

    def unscaled(self) -> Array:
        array, exponent = as_array(self.stored), self._scale.exponent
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
        values = readable(values, "Q", threads, self._scale.offsets, first)
        if self.is_cosine:
            rows = as_unit_rows(values, threads)
            extreme = rows.factors == 0
        elif self._scale.exponent:
            fitted, extreme = scaled(values, self._scale.exponent)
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
        form, exponent = self.space.form, self._scale.exponent
        if form == "root":
            distances_from(keys, self.norm.power)
        elif form == "cosine":
            np.minimum(keys / 2, 2, out=keys)
        if exponent:
            with np.errstate(over="ignore"):
                np.ldexp(keys, -exponent * (1 if form == "root" else 2), out=keys)
        if self.space.distance_map:
            self.space.distance_map.to_metric(keys)

    def key_limits(self, radii: Floats) -> Floats:
        """Keys past those of all rows within the radii, and past all that may have underflowed."""
        if self.space.distance_map:
            radii = self.space.distance_map.from_metric(radii)
        with np.errstate(over="ignore"):
            # A distance that rounds to the radius may be a denormal step above it.
            radii = radii * MARGIN + 2.0**-1074
            if self.space.form != "root":
                keys = np.ldexp(radii, 1 if self.is_cosine else 2 * self._scale.exponent)
            else:
                power = 1 if self.norm.power == np.inf else self.norm.power
                keys = np.ldexp(radii, self._scale.exponent) ** power
            return np.maximum(keys * MARGIN, TINY_KEY)

    def sure_keys(self, radii: Floats, limits: Floats) -> Floats:
        """Keys a little under the limits, up to which a row is within its radius, or else 0."""
        self.to_distances(distances := limits * _SURELY)
        sure = (distances <= radii / MARGIN) & (limits > 2 * TINY_KEY)
        return np.where(sure, limits * _SURELY, 0.0)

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
        pieces = [distances[span] for span in spans(len(distances), _PIECE_KEYS // k)]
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
            self._rank(self.block(queries, some), owners, found.indices[entries], ranks[entries])

        pieces = spans(len(answered), _RANKED_VALUES // max(32, self.stored.width))
        run(rank, pieces, self.threads, 1e-9 * len(ranks) * self.stored.width)
        return ranks

    # The rest is for keys that overflow or vanish, and for queries with no direction.

    def may_underflow(self, block: QueryBlock) -> bool:
        narrow = max(self.stored.itemsize, block.scaled.itemsize) < 8 and self.norm.power <= 2
        return not (narrow or self.is_cosine or self.norm.power in (1, np.inf))

    def mark_underflow(self, block: QueryBlock, owners: Integers, ids: Integers) -> None:
        """These pairs have tiny keys, which are true only of equal rows."""
        unequal = unequal_pairs(as_array(self.stored), as_array(block.scaled), owners, ids)
        block.extreme[owners[unequal]] = True

    def answer_alone(self, block: QueryBlock, query: int, count: int) -> tuple[Floats, Integers]:
        """At least the `count` nearest permitted rows of an extreme query, or all that it has."""
        ids = np.flatnonzero(permitted(block.row_filter, query, np.arange(self.stored.size)))
        if self.is_cosine or not len(ids):
            return np.full(len(ids[:count]), ZERO_ROW_KEY / 2), ids[:count]
        tiers = self._tiers(block.values[query], ids, min(count, len(ids)))
        distances, ids = map(np.concatenate, zip(*tiers, strict=True))
        return distances, ids

    def _tiers(self, query: Array, ids: Integers, count: int) -> Iterator[tuple[Floats, Integers]]:
        """Rows whose keys vanish, then those with ordinary keys, then those whose keys overflow."""
        exponent, power, rooted = self._scale.exponent, self.norm.power, self.space.form == "root"
        fitted, unfit = scaled(query[None], exponent)
        keys = np.full(self.stored.size, np.inf)
        if not unfit[0]:
            keys = keys_from(self.stored, fitted[0], power)
        ids = ids[keys[ids] <= max(TINY_KEY, np.partition(keys[ids], count - 1)[count - 1])]
        ordinary = ids[(keys[ids] >= TINY_KEY) & (keys[ids] < np.inf)]
        for tier in (ids[keys[ids] < TINY_KEY], ordinary, ids[keys[ids] == np.inf]):
            if tier is ordinary:
                order = ordinary[np.argsort(keys[ordinary], kind="stable")]
                self.to_distances(distances := keys[order])
                yield distances, order
            elif len(tier):
                yield rank_widely(as_array(self.stored), exponent, tier, query, power, rooted)

    def _rank(self, block: QueryBlock, owners: Integers, ids: Integers, ranks: Floats) -> None:
        points, power = read_rows(block.scaled, np.arange(len(block.values))), self.norm.power
        keys = ranks[:, 1]
        keys[:] = keys_of(self.stored, points, owners, ids, power)
        keys[block.extreme[owners]] = ZERO_ROW_KEY if self.is_cosine else np.inf
        if not self.is_cosine:  # in the order of `_tiers`
            wide = np.flatnonzero((keys < TINY_KEY) | (keys == np.inf))
            tiers = np.where(keys[wide] == np.inf, _TIER_GAP, -_TIER_GAP)
            rows, exponent = as_array(self.stored), self._scale.exponent
            ranks[wide] = wide_ranks(rows, exponent, ids[wide], block.values, owners[wide], power)
            ranks[wide, 0] += tiers
