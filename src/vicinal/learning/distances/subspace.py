"""Pixels or embeddings as a few principal components: eigenfaces, and maps on top of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats
from vicinal.base.threads import in_threads, spans, thread_count
from vicinal.learning.distances.products import product

Method = Literal["none", "principal", "softened", "whitened", "within-class", "discriminant"]
Singles = NDArray[np.float32]

_CELLS_PER_BLOCK = 1 << 20
_SECONDS_PER_PRODUCT = 1e-10
# Far beyond any training row, and its square still fits in float32.
_FARTHEST = 1e12


@dataclass(frozen=True)
class Subspace:
    """A frozen map from rows to points. A row's point does not depend on the other rows.

    A row's codes are `(row - mean) / scale @ axes`, with `mean` for a missing cell. Its point is
    `codes @ mix`, scaled to length 1 if `cosine`. Under the method "none" it is the row itself.
    `shrinkage` records how `mix` was learned.
    """

    method: Method
    cosine: bool
    shrinkage: float
    scale: float
    mean: Floats
    axes: Singles
    mix: Singles

    @property
    def components(self) -> int:
        return self.axes.shape[1]

    @property
    def width(self) -> int:
        """The number of a point's coordinates."""
        return len(self.mean) if self.method == "none" else self.mix.shape[1]

    def points(self, rows: NDArray[Any]) -> NDArray[Any]:
        if self.method == "none":
            return rows
        return self._in_blocks(rows, lambda part: self.mixed(product(part, self.axes)))

    def codes(self, rows: NDArray[Any]) -> Singles:
        return self._in_blocks(rows, lambda part: product(part, self.axes))

    def mixed(self, codes: Singles) -> Singles:
        points = product(codes, self.mix)
        if self.cosine:
            lengths = np.sqrt(_squared_lengths(points))
            points /= np.where(lengths > 0, lengths, 1)[:, None]
        return points

    def residuals(self, rows: NDArray[Any]) -> Floats:
        """Each row's distance from the subspace, in units of `scale`."""

        def left_over(part: Singles) -> Floats:
            kept = _squared_lengths(product(part, self.axes))
            return np.sqrt(np.maximum(_squared_lengths(part) - kept, 0))

        return self._in_blocks(rows, left_over)

    def _in_blocks(
        self, rows: NDArray[Any], work: Callable[[Singles], NDArray[Any]]
    ) -> NDArray[Any]:
        def centered(span: slice) -> NDArray[Any]:
            with np.errstate(over="ignore"):
                part = (rows[span] - self.mean) / self.scale
            if rows.dtype.kind == "f":
                part = np.nan_to_num(part, copy=False).clip(-_FARTHEST, _FARTHEST)
            return work(part.astype(np.float32))

        blocks = spans(len(rows), _CELLS_PER_BLOCK // rows.shape[1]) or [slice(0)]
        seconds = len(rows) * self.axes.size * _SECONDS_PER_PRODUCT
        return np.concatenate(list(in_threads(centered, blocks, thread_count(None), seconds)))


def _squared_lengths(rows: Singles) -> Floats:
    # A running sum has one order, whatever the shape of the batch.
    return np.square(rows, dtype=np.float64).cumsum(axis=1)[:, -1]
