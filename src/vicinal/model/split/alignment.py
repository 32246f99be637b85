"""Comparisons of small gray pictures that allow for changes of position and tone.

Positions are shares of a picture's side. A motion is five numbers: the shifts down and across,
the stretches down and across, and the angle of rotation.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.threads import spans

Singles = NDArray[np.float32]

_MARGIN = 0.12  # Crops and turns lose the border, or fill it with black.
_COARSE, _FINE = (12, 0.06), (16, 0.035)  # a sketch's cells a side, and its blur
_USUAL_MOTION = 0.025
_DAMPING = 0.02
_LINEAR_RANGE = 0.9  # Beyond it the regression explains too much, even a blank picture.
_EVEN_AXES, _ODD_AXES = 20, 12
_SAMPLE = 1000
_BLOCK = 128


def descriptors(pictures: NDArray[Any]) -> tuple[Singles, Singles]:
    """Project on the axes along which pictures differ most, relative to what small motions do.

    Mirroring leaves the first array as it is, and negates the second.
    """
    from scipy.linalg import eigh

    rng = np.random.default_rng(0)
    sample = pictures[rng.integers(len(pictures), size=_SAMPLE)].astype(np.float32)
    motions = rng.normal(0, _USUAL_MOTION, (_SAMPLE, 5)).astype(np.float32)
    still, moved = (_sketches(each, *_COARSE) for each in (sample, _warped(sample, motions)))
    cells = np.eye(still[0].size, dtype=np.float32).reshape(-1, *still.shape[1:])
    axes = []
    for sign, count in ((1, _EVEN_AXES), (-1, _ODD_AXES)):
        fold = (cells + sign * cells[..., ::-1])[..., : _COARSE[0] // 2].reshape(len(cells), -1)
        spread, change = (np.cov((x.reshape(_SAMPLE, -1) @ fold).T) for x in (still, moved - still))
        noise = (0.1 * change.diagonal().mean() + 1e-9) * np.eye(len(change))
        axes.append(fold @ eigh(spread, change + noise)[1][:, -count:].astype(np.float32))
    projection = np.hstack(axes)
    blocks = (_sketches(pictures[block], *_COARSE) for block in spans(len(pictures), 16 * _BLOCK))
    points = np.concatenate([block.reshape(len(block), -1) @ projection for block in blocks])
    return points[:, :_EVEN_AXES], points[:, _EVEN_AXES:]


def aligned_distances(
    pictures: NDArray[Any], first: NDArray[Any], second: NDArray[Any], mirrored: NDArray[np.bool_]
) -> Singles:
    """Measure each pair's sketches after two Lucas-Kanade steps: sqrt(2 - 2 * correlation)."""
    distances = np.empty(len(first), np.float32)
    for block in spans(len(first), _BLOCK):
        ours, theirs = (pictures[rows[block]].astype(np.float32) for rows in (first, second))
        theirs[mirrored[block]] = theirs[mirrored[block], :, ::-1]
        motions, _ = _step(ours, theirs, *_COARSE)
        _, distances[block] = _step(ours, _warped(theirs, motions), *_FINE)
    return distances


def blur(side: int, centers: NDArray[Any], width: float) -> Singles:
    """Give a row of Gaussian weights on the `side` cells for each of the `centers`."""
    offsets = (np.arange(side) + 0.5) / side - centers[:, None]
    weights = np.exp(-0.5 * (offsets / max(width, 0.4 / side)) ** 2)
    weights[weights < 1e-6] = 0  # Subnormal numbers are slow to multiply.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _sketches(pictures: NDArray[Any], cells: int, width: float) -> Singles:
    """Blur and shrink the pictures, and give each a mean of 0 and a length of 1."""
    centers = np.linspace(_MARGIN, 1 - _MARGIN, cells)
    down, across = (blur(side, centers, width) for side in pictures.shape[1:])
    sketches = down @ pictures.astype(np.float32, copy=False) @ across.T
    sketches -= sketches.mean(axis=(1, 2), keepdims=True)
    return sketches / np.sqrt(np.einsum("ijk,ijk->i", sketches, sketches) + 1e-3)[:, None, None]


def _step(ours: Singles, theirs: Singles, cells: int, width: float) -> tuple[Singles, Singles]:
    """Regress the difference on changes of position, tone and sharpness. Give motion and rest."""
    aspect = ours.shape[1] / ours.shape[2]
    ours, theirs = _sketches(ours, cells, width), _sketches(theirs, cells, width)
    mean = (ours + theirs) / 2
    x = np.linspace(_MARGIN - 0.5, 0.5 - _MARGIN, cells, dtype=np.float32)
    y = x[:, None]
    slope = np.asarray(np.gradient(np.eye(cells, dtype=np.float32), x[1] - x[0], axis=0))
    down, across = slope @ mean, mean @ slope.T
    motions = [down, across, down * y, across * x, down * x / aspect - across * y * aspect]
    tones = [np.full_like(mean, 1 / cells), mean, cells * mean**2]
    bend = np.diff(np.eye(cells, dtype=np.float32), axis=0)
    sharpness = 3 * (bend.T @ bend @ mean + mean @ (bend.T @ bend))
    terms = np.stack([*motions, *tones, sharpness], axis=1).reshape(len(mean), -1, cells**2)
    difference = (ours - theirs).reshape(len(mean), -1, 1)
    gram = terms @ terms.swapaxes(1, 2) + _DAMPING * np.eye(terms.shape[1], dtype=np.float32)
    weights = np.linalg.solve(gram, terms @ difference)
    residuals = difference - terms.swapaxes(1, 2) @ weights
    before, after = (np.linalg.norm(each, axis=(1, 2)) for each in (difference, residuals))
    return weights[:, : len(motions), 0], np.where(before < _LINEAR_RANGE, after, before)


def _warped(pictures: Singles, motions: Singles) -> Singles:
    """Move the pictures by bilinear interpolation."""
    count, height, width = pictures.shape
    y, x = np.indices((height, width), np.float32).reshape(2, -1)
    grid = np.stack([np.ones_like(y), y - (height - 1) / 2, x - (width - 1) / 2])
    down, across, taller, wider, angle = motions.T
    y = (y + np.column_stack([height * down, taller, angle]) @ grid).clip(0, height - 1.001)
    x = (x + np.column_stack([width * across, -angle, wider]) @ grid).clip(0, width - 1.001)
    top, left = np.floor(y), np.floor(x)
    corners = (top * width + left).astype(np.intp) + height * width * np.arange(count)[:, None]
    a, b, c, d = (pictures.ravel()[step:].take(corners) for step in (0, 1, width, width + 1))
    upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
    return (upper + (y - top) * (lower - upper)).reshape(pictures.shape)
