"""The rows' codes, a tile at a time, and the candidates that their scores give.

A tile of scores is written once and read once, for the least score in each small group of rows.
Only the groups that can matter are read again.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from vicinal.base.arrays import Array, Floats, Integers, round_up
from vicinal.search.gpu import card
from vicinal.search.gpu.bound import Candidates
from vicinal.search.gpu.codes import Codebook
from vicinal.search.rows import Rows, some_rows

_STEP = 256  # tiles start and end at multiples of this, which every group's size divides
_LONGEST_TILE, _LARGEST_GROUP = 1 << 20, 64
_SAMPLE = 1024
_MOST_CANDIDATES = 1 << 20  # on their way to the host at once


class Tiles:
    """Keeps the codes of as many rows as fit on the device, and makes the others on each pass."""

    def __init__(self, rows: Rows, device: torch.device) -> None:
        self.rows, self.device, self._end = rows, device, round_up(rows.size, _STEP)
        ids = np.random.default_rng(1).choice(rows.size, min(rows.size, _SAMPLE), replace=False)
        with card.turn(device):
            self.codebook = Codebook(rows, device)
            self.sample = self._encoded(some_rows(rows, np.sort(ids)), range(len(ids)))
            fitting = card.resident_bytes(device) // (2 * self.codebook.columns) // _STEP * _STEP
            self.resident = self._encoded(rows, range(min(self._end, fitting)))

    @property
    def streams(self) -> bool:
        return len(self.resident) < self._end

    def least(self, queries: Tensor, count: int, stop: Array) -> tuple[Array, Integers]:
        """Each query's `count` least scores in order, and their rows. The host waits only once."""
        with card.turn(self.device):
            best = queries.new_empty((len(queries), 0), dtype=torch.float32)
            ids = torch.empty_like(best, dtype=torch.int64)
            for tile in self._tiles(len(queries)):
                scores, places = _least_in(self._scores(queries, tile), count)
                best, ids = torch.cat([best, scores], 1), torch.cat([ids, places + tile.start], 1)
                best, kept = _least_of(best, count)
                ids = ids.gather(1, kept)
                if stop[0]:
                    break
            best, order = best.sort(dim=1)
            return best.cpu().numpy(), ids.gather(1, order).cpu().numpy()

    def sweep(
        self, queries: Tensor, ceilings: Floats, take: Callable[[Candidates], None], stop: Array
    ) -> None:
        """Hand over, in pieces, every pair whose score is at most its query's ceiling."""
        waiting: list[Candidates] = []

        def hand_over() -> None:
            while waiting:
                take(waiting.pop())

        with card.turn(self.device):
            limits = self._limits(ceilings)
            for tile in self._tiles(len(queries)):
                if stop[0]:
                    return
                groups = _grouped(self._scores(queries, tile), _LARGEST_GROUP // 2)
                hits = (groups.amin(dim=1) <= limits).nonzero()
                for piece in hits.split(max(1, _MOST_CANDIDATES // groups.shape[1])):
                    waiting.append(_candidates(groups, piece, limits, tile.start))
                    if sum(len(each.ids) for each in waiting) > _MOST_CANDIDATES:
                        hand_over()
                del groups  # before the next tile is made
        hand_over()  # while another thread has the device

    def passing(self, queries: Tensor, ceilings: Floats) -> Floats:
        """An estimate of how many rows a sweep would give for each query."""
        with card.turn(self.device):
            passed = (card.product(queries, self.sample) <= self._limits(ceilings)).sum(dim=1)
            return passed.cpu().numpy() * (self.rows.size / len(self.sample))

    def _limits(self, ceilings: Floats) -> Tensor:
        # Rounding keeps order, and scores are float32 already. Only padding is above the largest.
        limits = np.minimum(ceilings, np.finfo(np.float32).max).astype(np.float32)
        return torch.tensor(limits, device=self.device)[:, None]

    def _tiles(self, queries: int) -> list[range]:
        row_bytes = 8 * (queries + self.codebook.columns)  # twice its scores, and room for a copy
        fitting = card.workspace_bytes(self.device) // row_bytes // _STEP * _STEP
        size = min(max(fitting, _STEP), _LONGEST_TILE)
        parts = (0, len(self.resident)), (len(self.resident), self._end)
        return [
            range(start, min(start + size, end))
            for first, end in parts
            for start in range(first, end, size)
        ]

    def _scores(self, queries: Tensor, tile: range) -> Tensor:
        if tile.stop <= len(self.resident):
            codes = self.resident[tile.start : tile.stop]
        else:
            codes = self._encoded(self.rows, tile)
        scores = card.product(queries, codes)
        if tile.stop > self.rows.size:
            scores[:, self.rows.size - tile.start :].fill_(math.inf)
        return scores

    def _encoded(self, rows: Rows, tile: range) -> Tensor:
        """Zeros stand for rows past the last."""
        columns, end = self.codebook.columns, min(tile.stop, rows.size)
        codes = torch.zeros((len(tile), columns), dtype=torch.float16, device=self.device)
        step = max(1, card.workspace_bytes(self.device) // (64 * columns))
        for start in range(tile.start, end, step):
            stop = min(start + step, end)
            out = codes[start - tile.start : stop - tile.start]
            self.codebook.write_rows(rows, slice(start, stop), out)
        return codes


def _grouped(scores: Tensor, size: int) -> Tensor:
    """By query, member and group. A group's rows lie far apart, so its minimum reads in order."""
    return scores.view(len(scores), size, -1)


def _least_of(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    least = scores.topk(min(count, scores.shape[1]), dim=1, largest=False, sorted=False)
    return least.values, least.indices


def _least_in(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The least scores and their columns, which lie in as many groups with the least minima."""
    # With groups of about this size, the two selections below look at equally many scores.
    size = min(_LARGEST_GROUP, 1 << math.isqrt(scores.shape[1] // count).bit_length() >> 1)
    if size < 4:
        return _least_of(scores, count)
    groups = _grouped(scores, size)
    chosen = _least_of(groups.amin(dim=1), count)[1]
    members = groups.gather(2, chosen[:, None, :].expand(-1, size, -1))
    least, places = _least_of(members.flatten(1), count)
    return least, places // count * groups.shape[2] + chosen.gather(1, places % count)


def _candidates(groups: Tensor, hits: Tensor, limits: Tensor, first: int) -> Candidates:
    """The members of these (query, group) pairs whose scores are within their limits."""
    owners, chosen = hits.unbind(1)
    scores = groups[owners, :, chosen]
    hit, member = (scores <= limits[owners]).nonzero().unbind(1)
    ids = first + member * groups.shape[2] + chosen[hit]
    return Candidates(*(part.cpu().numpy() for part in (owners[hit], ids, scores[hit, member])))
