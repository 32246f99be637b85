"""The rows in float16, a tile at a time, and the candidates that their scores give.

With u a row's codes and v a query's, the score is ‖u‖²/2 - u·v, less the row's share of what the
product may err by. Three more columns carry the first term, so one matrix product gives it all.

A tile of scores is written once and read once, for the least score in each small group of rows.
Only the groups that can matter are read again.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from vicinal.base.arrays import Array, Floats, Integers, column_medians, round_up
from vicinal.kernels.rows import Rows, as_array, read_rows, some_rows
from vicinal.kernels.screen.device import Bound, Candidates
from vicinal.search.gpu import card

_STEP = 256  # tiles start and end at multiples of this, which every group's size divides
_LONGEST_TILE, _LARGEST_GROUP = 1 << 20, 64
_SAMPLE = 1024
_MOST_CANDIDATES = 1 << 20  # on their way to the host at once
# A product errs by at most this, times its terms' count and their magnitudes' sum. Tensor cores
# truncate their sums, so the textbook 2**-24 for rounded ones would not do.
TERM_ERROR = 2.0**-21
_ROUNDING = 1.01 * 2.0**-11  # float16's, with room for the float32 and float64 steps around it
_LEAST_NORMAL = 2.0**-14
_WEIGHTS = (2.0**14, 2.0**3, 2.0**-8)  # of the three parts of ‖u‖²/2
_LOST_FROM_PARTS = 2.0**-21
_LONGEST_EXPONENT = 15  # no code vector is longer than 2**15, so each part fits
_HEADROOM_EXPONENT = 8  # between a usual row's largest value and the edge of the box
_CENTER_SAMPLE = 255


class Codebook:
    """A center, a scale and a box, chosen from a sample. Any choice keeps the search exact."""

    def __init__(self, rows: Rows, device: torch.device) -> None:
        self.device, self.width = device, rows.width
        self.coordinates = rows.width + (len(rows.factors) > 0)
        self.columns = round_up(self.coordinates + len(_WEIGHTS), 16)
        self.product_error = TERM_ERROR * (self.coordinates + len(_WEIGHTS))
        edge_exponent = _LONGEST_EXPONENT - math.ceil(math.log2(self.coordinates) / 2)
        center, peak = _center_and_peak(rows)
        exponent = edge_exponent - _HEADROOM_EXPONENT - math.frexp(peak)[1]
        self.edge, self.scale = 2.0**edge_exponent, 2.0 ** min(max(exponent, -900), 900)
        self._center = torch.tensor(center, device=device)

    def write_rows(self, rows: Rows, span: slice, out: Tensor) -> None:
        """Fill in the codes of some rows. `out` holds zeros."""
        values = torch.tensor(as_array(rows)[span], device=self.device).double()
        if len(rows.factors):
            factors = torch.tensor(rows.factors[span], device=self.device)
            values *= factors[:, None]
            # A row with no direction is at right angles to every query.
            out[:, self.width] = self._rounded((factors == 0).double())
        values -= self._center
        out[:, : self.width] = self._rounded(values)
        rest = _squared_lengths(out) * (0.5 - self.product_error)
        for column, weight in enumerate(_WEIGHTS, self.coordinates):
            part = _to_half(rest / weight)
            out[:, column] = part
            rest -= part.double() * weight

    def queries(self, points: Floats) -> tuple[Tensor, Bound]:
        """The left factor of the product, and the bound on its scores."""
        values = torch.tensor(points, device=self.device)[:, : self.width] - self._center
        codes = values.new_zeros((len(points), self.columns), dtype=torch.float16)
        codes[:, : self.width] = -self._rounded(values)
        squares = _squared_lengths(codes)
        for column, weight in enumerate(_WEIGHTS, self.coordinates):
            codes[:, column].fill_(weight)
        return codes, self._bound(squares.cpu().numpy())

    def _bound(self, squares: Floats) -> Bound:
        errors = _ROUNDING * np.sqrt(squares) + _LEAST_NORMAL * math.sqrt(self.coordinates)
        offsets = squares * (1 - self.product_error) / 2 - _LOST_FROM_PARTS
        return Bound(self.scale / (1 - _ROUNDING), 2 * errors / (1 - _ROUNDING), offsets)

    def _rounded(self, gaps: Tensor) -> Tensor:
        return _to_half(gaps.mul_(self.scale).clamp_(-self.edge, self.edge))


def _to_half(values: Tensor) -> Tensor:
    """Round to float16 with no subnormal numbers, which devices treat in different ways."""
    halves = values.half()
    return halves.masked_fill_(halves.abs() < _LEAST_NORMAL, 0)


def _squared_lengths(codes: Tensor) -> Tensor:
    return codes.double().square_().sum(dim=1)


def _center_and_peak(rows: Rows) -> tuple[Floats, float]:
    """Each column's median, and the most that a usual row differs from it in any column."""
    ids = np.random.default_rng(0).choice(rows.size, min(rows.size, _CENTER_SAMPLE), replace=False)
    sample = read_rows(rows, ids)[:, : rows.width]
    center = column_medians(sample)
    with np.errstate(over="ignore"):
        peaks = np.abs(sample - center).max(axis=1)
    peaks = np.sort(peaks[(peaks > 0) & (peaks < np.inf)])
    return center, float(peaks[len(peaks) * 7 // 8]) if len(peaks) else 1.0


class Tiles:
    """Keeps the codes of as many rows as fit on the device, and makes the others on each pass."""

    def __init__(self, rows: Rows, device: torch.device) -> None:
        self.rows, self.device, self._end = rows, device, round_up(rows.size, _STEP)
        ids = np.random.default_rng(1).choice(rows.size, min(rows.size, _SAMPLE), replace=False)
        with card.exclusive_use(device):
            self.codebook = Codebook(rows, device)
            self.sample = self._encoded(some_rows(rows, np.sort(ids)), range(len(ids)))
            fitting = card.resident_bytes(device) // (2 * self.codebook.columns) // _STEP * _STEP
            self.resident = self._encoded(rows, range(min(self._end, fitting)))

    @property
    def streams(self) -> bool:
        return len(self.resident) < self._end

    def least(self, queries: Tensor, count: int, stop: Array) -> tuple[Array, Integers]:
        """Each query's `count` least scores in order, and their rows. The host waits only once."""
        with card.exclusive_use(self.device):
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

        with card.exclusive_use(self.device):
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
        with card.exclusive_use(self.device):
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
        """Make the codes of a tile of rows. Zeros stand for rows past the last."""
        columns, end = self.codebook.columns, min(tile.stop, rows.size)
        codes = torch.zeros((len(tile), columns), dtype=torch.float16, device=self.device)
        step = max(1, card.workspace_bytes(self.device) // (64 * columns))
        for start in range(tile.start, end, step):
            stop = min(start + step, end)
            out = codes[start - tile.start : stop - tile.start]
            self.codebook.write_rows(rows, slice(start, stop), out)
        return codes


def _grouped(scores: Tensor, size: int) -> Tensor:
    """View scores by query, member and group. Strided groups let their minima be read in order."""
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
