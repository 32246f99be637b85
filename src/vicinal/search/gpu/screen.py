"""The searcher that screens on one of PyTorch's devices, and verifies on the host."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.threads import spans
from vicinal.kernels.rows import Norm, Rows, read_rows, some_rows
from vicinal.kernels.screen.device import Bound, Candidates, ceilings, offer_candidates
from vicinal.kernels.topk import PADDING, Collector, new_pairs
from vicinal.search.exact.searcher import Searcher
from vicinal.search.gpu import card
from vicinal.search.gpu.tiles import Tiles

_RESIDENT_TASK, _RESIDENT_VALUES, _LEAST_TASK = 2048, 1 << 21, 512
_STREAMED_TASK = 16384  # each task sends the streamed rows again
_CROWD_SHARE, _LEAST_CROWD = 64, 2048  # past one row in this many, the CPU's screen is cheaper
_PROBES = 64


class DeviceQueries(NamedTuple):
    points: Floats
    codes: Tensor
    bound: Bound
    found: Collector

    def ceilings(self, some: Integers) -> Floats:
        with np.errstate(over="ignore"):
            return ceilings(self.bound, some, self.found.radii[some])

    def codes_of(self, some: Integers) -> Tensor:
        with card.exclusive_use(self.codes.device):
            return self.codes[torch.tensor(some, device=self.codes.device)]


class DeviceScreen(Searcher):
    """For a norm of power 2 and up to 32,768 columns, on a device that `checked_device` named.

    One pass gives each query a shortlist, which most often holds its answer. A second pass lists
    all rows in range of the other queries. Those for which float16 is too coarse go to the CPU,
    whose searcher `on_host` gives for a number of queries and a k.
    """

    route = "device"

    def __init__(
        self,
        rows: Rows,
        norm: Norm,
        device: str,
        on_host: Callable[[int, int], tuple[Searcher, float]],
    ) -> None:
        self.rows, self.norm, self.device = rows, norm, device
        self._on_host = on_host
        self._tiles = Tiles(rows, card.torch_device(device))
        # Each task passes over all the rows, and the device does one at a time.
        if self._tiles.streams:
            self.task_size = self.least_task = _STREAMED_TASK
        else:
            self.task_size = min(_RESIDENT_TASK, _RESIDENT_VALUES // rows.width)
            self.least_task = _LEAST_TASK
        held = self._tiles.sample, self._tiles.resident
        self.nbytes = sum(codes.nbytes for codes in held if codes.is_cpu)
        self._probe()

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Collector, stop: Array
    ) -> None:
        points, left = read_rows(queries, members), np.arange(len(members))
        with card.exclusive_use(self._tiles.device):
            batch = DeviceQueries(points, *self._tiles.codebook.queries(points), found)
        if found.k and len(left):
            left = self._search_shortlists(batch, stop)
        if len(left):
            left = self._sweep(batch, left, stop)
        if len(left) and not stop[0]:
            self._search_on_host(some_rows(queries, members[left]), left, found, stop)

    def _search_shortlists(self, batch: DeviceQueries, stop: Array) -> Integers:
        """Return the queries that need more than a shortlist. They keep only their search radii."""
        found, everyone = batch.found, np.arange(len(batch.points))
        count = self._shortlist_size(found.k)
        scores, ids = self._tiles.least(batch.codes, count, stop)
        if stop[0]:
            return everyone[:0]
        self._require(bool(np.isfinite(scores).all()))
        before = [part.copy() for part in _heaps(found)]
        self._offer(batch, Candidates(np.repeat(everyone, count), ids.ravel(), scores.ravel()))
        left = everyone[(scores[:, -1] <= batch.ceilings(everyone)) & (count < self.rows.size)]
        for part, saved in zip(_heaps(found), before, strict=True):
            part[left] = saved[left]
        return left

    def _shortlist_size(self, k: int) -> int:
        """The bound loosens with the width, so that more rows pass it."""
        return min(self.rows.size, 2 * k + 16 + self.rows.width // 64)

    def _sweep(self, batch: DeviceQueries, some: Integers, stop: Array) -> Integers:
        """Answer these queries, but return those that too many rows would pass for."""
        crowd = max(self.rows.size // _CROWD_SHARE, _LEAST_CROWD, 16 * batch.found.k)
        crowded = self._tiles.passing(batch.codes_of(some), batch.ceilings(some)) > crowd
        swept = some[~crowded]

        def take(candidates: Candidates) -> None:
            self._offer(batch, candidates._replace(owners=swept[candidates.owners]))

        if len(swept):
            self._tiles.sweep(batch.codes_of(swept), batch.ceilings(swept), take, stop)
        return some[crowded]

    def _offer(self, batch: DeviceQueries, candidates: Candidates) -> None:
        held = offer_candidates(
            self.rows, self.norm, batch.points, batch.bound, candidates, new_pairs(1), batch.found
        )
        self._require(held)

    def _search_on_host(
        self, queries: Rows, places: Integers, found: Collector, stop: Array
    ) -> None:
        """Search on the CPU. Query i has the place places[i] in `found`."""
        searcher, _ = self._on_host(queries.size, max(1, found.k))
        order, homes = searcher.arrange(queries, 1)
        for span in spans(queries.size, searcher.task_size):
            own = places[order[span]]
            part, listed = _part_of(found, own), int(found.counts[0])
            searcher.search(queries, order[span], homes[span], part, stop)
            if found.k:
                for whole, values in zip(_heaps(found), _heaps(part), strict=True):
                    whole[own] = values[: len(own)]
                found.radii[own] = part.radii[: len(own)]
            else:
                owners = found.pairs.owners[listed : found.counts[0]]
                owners[:] = own[owners]

    def _probe(self) -> None:
        """Compare one product with float64's, before any answer rests on it."""
        tiles = self._tiles
        points = read_rows(self.rows, np.arange(_PROBES) * self.rows.size // _PROBES)
        with card.exclusive_use(tiles.device):
            queries = tiles.codebook.queries(points)[0]
            left, right = queries.double(), tiles.sample.double().T
            errors = (card.product(queries, tiles.sample) - left @ right).abs()
            allowed = tiles.codebook.product_error * (left.abs() @ right.abs())
            self._require(bool((errors <= allowed).all()))

    def _require(self, bound_held: bool) -> None:
        if not bound_held:
            raise RuntimeError(
                f"The matrix product on {self.device} is less accurate than the exact search "
                "needs, so it gives no answer. Leave the device out to search on the CPU."
            )


def _heaps(found: Collector) -> tuple[Array, ...]:
    """The arrays that record which rows each query has taken."""
    return found.limits, found.last_ids, found.keys, found.ids, found.counts


def _part_of(found: Collector, queries: Integers) -> Collector:
    """Copies of some queries' heaps, or their view of a list that stays shared."""
    padded = np.pad(queries, (0, PADDING), mode="edge")
    part = found._replace(
        limits=found.limits[padded],
        last_ids=found.last_ids[queries],
        radii=found.radii[padded],
        row_filter=found.row_filter.for_queries(queries),
    )
    if not found.k:
        return part
    return part._replace(
        keys=found.keys[queries], ids=found.ids[queries], counts=found.counts[queries]
    )
