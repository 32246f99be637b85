"""Points in float16, laid out so that one matrix product gives each pair's score.

With u a row's codes and v a query's, the score is ‖u‖²/2 - u·v, less the row's share of what the
product may err by. Three more columns carry the first term.
"""

import math

import numpy as np
import torch
from torch import Tensor

from vicinal.base.arrays import Floats, round_up
from vicinal.search.gpu.bound import Bound
from vicinal.search.rows import Rows, as_array, read_rows

TERM_ERROR = 2.0**-21  # a product errs by this, times its terms' count and their magnitudes' sum
_ROUNDING = 1.01 * 2.0**-11  # float16's, with room for the float32 and float64 steps around it
_LEAST_NORMAL = 2.0**-14
_WEIGHTS = (2.0**14, 2.0**3, 2.0**-8)  # of the three parts of ‖u‖²/2
_LOST_FROM_PARTS = 2.0**-21
_LONGEST_EXPONENT = 15  # no code vector is longer than 2**15, so each part fits
_HEADROOM_EXPONENT = 8  # between a usual row's largest value and the edge of the box
_SAMPLE = 255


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
    """Without subnormal numbers, so that the bound need not know what a device does with them."""
    halves = values.half()
    return halves.masked_fill_(halves.abs() < _LEAST_NORMAL, 0)


def _squared_lengths(codes: Tensor) -> Tensor:
    return codes.double().square_().sum(dim=1)


def _center_and_peak(rows: Rows) -> tuple[Floats, float]:
    """Each column's median, and the most that a usual row differs from it in any column."""
    ids = np.random.default_rng(0).choice(rows.size, min(rows.size, _SAMPLE), replace=False)
    sample = read_rows(rows, ids)[:, : rows.width]
    center = np.sort(sample, axis=0)[len(sample) // 2]
    with np.errstate(over="ignore"):
        peaks = np.abs(sample - center).max(axis=1)
    peaks = np.sort(peaks[(peaks > 0) & (peaks < np.inf)])
    return center, float(peaks[len(peaks) * 7 // 8]) if len(peaks) else 1.0
