"""Estimates from a sample: the data's center, its principal axes, and how many are worth keeping.

They decide only how fast the search is. Any center and any axes give the same answers.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, column_medians
from vicinal.base.threads import in_threads, spans
from vicinal.kernels.rows import INT16_LENGTH, Rows, read_rows
from vicinal.kernels.screen.sketches import AXES_IN_PANEL, sketch_width

GUIDE_WIDTH = AXES_IN_PANEL  # coordinates that the partition and the boxes use
_WIDEST, _FEW_AXES = 256, 48
_SAMPLE_VALUES, _PIECE_VALUES = 1 << 21, 1 << 16
_PROBES, _PROBED = 48, 1024
_PARTS = 4  # into which a sample is cut for the threads


def _sample(rows: Rows, size: int, seed: int) -> Integers:
    size = min(size, rows.size, max(64, _SAMPLE_VALUES // rows.width))
    return np.random.default_rng(seed).choice(rows.size, size, replace=False)


def find_center(rows: Rows) -> tuple[Floats, float]:
    """The mean of the rows that are no outliers, padded for sketches, and their usual distance."""
    sample, center = read_rows(rows, _sample(rows, 256, seed=0)), np.zeros(sketch_width(rows.width))
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(sample - column_medians(sample[:31]), axis=1)
        usual = float(np.median(lengths))
        mean = sample[lengths <= 4 * usual].mean(axis=0)
    center[: len(mean)] = np.nan_to_num(mean, posinf=0, neginf=0)
    return center, usual


@np.errstate(all="ignore")
def _standard_sample(rows: Rows, size: int, seed: int, center: Floats, usual: float) -> Array:
    """Centered rows of about unit length in float32, without the outliers."""
    ids = _sample(rows, size, seed)
    standard = np.empty((len(ids), rows.width), np.float32)
    for span in spans(len(ids), _PIECE_VALUES // rows.width):
        gaps = read_rows(rows, ids[span])[:, : rows.width] - center[: rows.width]
        np.multiply(gaps, 1 / usual, out=standard[span])
    return standard[np.einsum("ij,ij->i", standard, standard) < 64]


def _is_flat(sample: Array) -> bool:
    """Are the rows as nearly orthogonal as random directions? Then a projection cannot help."""
    products, width = sample[:48] @ sample[48:96].T, sample.shape[1]
    return bool(np.mean(products**2) * width < 1.25 * np.mean(sample[:96] ** 2 * width) ** 2)


def few_axes_suffice(rows: Rows) -> bool:
    """Do the rows lie so near a few axes that a projection on them loses next to nothing?"""
    center, usual = find_center(rows)
    if rows.width < 2 * _FEW_AXES or not 2.0**-400 < usual < 2.0**400:
        return False
    sample = _standard_sample(rows, 2 * _FEW_AXES, 3, center, usual)
    whole = np.einsum("ij,ij", sample[_FEW_AXES:], sample[_FEW_AXES:])
    for row in sample[:_FEW_AXES]:  # Gram-Schmidt by einsum, which is the same under any BLAS
        axis = row / max(np.sqrt(np.einsum("j,j", row, row)), 1e-3)
        sample -= np.einsum("ij,j->i", sample, axis)[:, None] * axis
    return bool(np.einsum("ij,ij", sample[_FEW_AXES:], sample[_FEW_AXES:]) < 0.02 * whole)


def _principal_axes(sample: Array, count: int, threads: int) -> Array:
    def summed(product: Callable[[Array], Array]) -> Any:
        parts = np.array_split(sample, _PARTS)
        return sum(in_threads(product, parts, threads, 2e-11 * sample.size * count))

    if sample.shape[1] <= 1.5 * count:
        return np.linalg.eigh(summed(_gram))[1][:, : -count - 1 : -1].T
    # One round of subspace iteration from some of the rows, then the best axes within that space.
    basis = np.linalg.qr(summed(lambda part: (sample[:count] @ part.T) @ part).T)[0].T
    return np.linalg.eigh(summed(lambda part: _gram(part @ basis.T)))[1][:, ::-1].T @ basis


def _gram(rows: Array) -> Array:
    return rows.T @ rows


def _best_width(sample: Array, axes: Array, size: int, queries: int, k: int, share: float) -> int:
    """The width with the least estimated nanoseconds a query, or 0 if none beats no projection."""
    columns, probed = sample.shape[1], len(sample) - _PROBES
    rank = min(probed, -(-k * probed // size))
    coordinates, squares = sample @ axes.T, np.einsum("ij,ij->i", sample, sample)
    both_squares = squares[:_PROBES, None] + squares[_PROBES:]
    squared_gaps = both_squares - 2 * sample[:_PROBES] @ sample[_PROBES:].T
    nearest = np.partition(squared_gaps, rank - 1, axis=1)[:, rank - 1 : rank]
    squared_radius = (np.sqrt(np.maximum(nearest, 0)) + 2 * np.sqrt(columns) / INT16_LENGTH) ** 2

    def bounds() -> Iterator[Array]:
        """The squared distances under ever more panels of axes."""
        products, left = np.float32(0), squares
        for width in range(AXES_IN_PANEL, len(axes) + 2, AXES_IN_PANEL):
            more = coordinates[:, max(0, width - 1 - AXES_IN_PANEL) : width - 1]
            products = products + more[:_PROBES] @ more[_PROBES:].T
            left = left - np.einsum("ij,ij->i", more, more)
            residuals = np.sqrt(np.maximum(left, 0))
            yield both_squares - 2 * (products + residuals[:_PROBES, None] * residuals[_PROBES:])

    widening = bounds()
    screened = share * size * np.mean(next(widening) <= 3 * squared_radius)
    # The true neighbors are nearer than the sample's. If the rows within a distance grow as a
    # power of it, with and without the projection, its excess of rows grows by this exponent.
    # The 4 is measured: without it, tens of thousands of rows are projected too widely.
    deepening = max(1, np.log(max(size / k / 4, 2)) / np.log(max(probed / rank, 2)))
    passed, refining = 4 * k, 20 + columns / 12
    costs = {0: np.sqrt(screened * share * size) * columns / 150 + passed * refining}
    for panels, gaps in enumerate(widening, 2):
        width = panels * AXES_IN_PANEL
        within = int(np.count_nonzero(gaps <= squared_radius))
        excess = max(within / (_PROBES * rank), 1) ** deepening
        projecting = (size / queries + 1) * columns * (width + 3 * GUIDE_WIDTH) / 75
        costs[width] = screened * width / 150 + min(size, excess * passed) * refining + projecting
    return min(costs, key=costs.__getitem__)


def choose_axes(
    rows: Rows, center: Floats, usual: float, queries: int, k: int, share: float, threads: int
) -> Floats | None:
    """The axes to project on, as rows, or None where the spectrum is too flat to gain."""
    if not 2.0**-400 < usual < 2.0**400:
        return None
    sample = _standard_sample(rows, 2048, 1, center, usual)
    fresh = _standard_sample(rows, _PROBES + _PROBED, 2, center, usual)
    if len(fresh) < 2 * _PROBES or _is_flat(fresh):
        return None
    axes = _principal_axes(sample, min(_WIDEST, rows.width * 3 // 4, len(sample)), threads)
    width = _best_width(fresh, axes, rows.size, queries, k, share)
    return axes[: width - 1].astype(np.float64) if width else None


def leading_axes(rows: Rows, center: Floats, usual: float) -> tuple[Floats, float]:
    """Give the fewest axes that a projection can have, and a usual length, to force that route."""
    count, usual = 2 * AXES_IN_PANEL - 1, float(np.clip(usual, 2.0**-400, 2.0**400))
    sample = _standard_sample(rows, 2048, 1, center, usual)
    if len(sample) < count:
        return np.eye(count, rows.width), usual
    return _principal_axes(sample, count, 1).astype(np.float64), usual
