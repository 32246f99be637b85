"""Copies of a picture: equal to it, or saved again, resized or turned gray.

Pictures are compared as small blurred sketches, which such changes leave almost as they were.
docs/guarantee.md gives the rule, and benchmarks/copies.py measures it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.data.dataset import Examples, Schema
from vicinal.data.picture_shapes import Shape
from vicinal.model.split.duplicates import Fingerprints
from vicinal.search.index import Index
from vicinal.search.threads import spans

Floats = NDArray[np.float32]
Rows = NDArray[np.intp]

_SKETCH_SIDE = 16
_TINT_SIDE = 4
_BLUR = 0.6  # of a sketch's cell
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Sketches may differ by these shares of their contrast: on the whole, and in any one cell.
_WHOLE_SHARE, _CELL_SHARE = 0.05, 0.07
# In a faint picture, JPEG's rounding is more than that. These are in gray levels.
_WHOLE_ROUNDING, _CELL_ROUNDING = 0.6, 2.5
_MOST_ROUNDING_SHARE = 0.15
_NO_TINT, _SAME_TINT = 2.0, 6.0
_FEWEST_VERSIONS, _MOST_VERSIONS = 4, 20
_NEARER_THAN_CROWD = 0.5
_VALUES_PER_BLOCK = 1 << 22


@dataclass(frozen=True)
class Copies:
    """`keys` are equal for a picture and its copies, and mean nothing outside this record.

    `alike` marks the pictures that look like too many others for all to be taken as copies.
    """

    keys: Fingerprints
    alike: NDArray[np.bool_]


def find_copies(parts: Sequence[Examples], schema: Schema) -> Copies:
    """Find the copies among the pictures of all the `parts`, taken in turn."""
    shape = schema.row_shape or ()
    with progress.task("Looking for copies"):
        pixels = [part.features.numbers for part in parts]
        digests = b"".join(_digest(row) for rows in pixels for row in rows)
        _, firsts, which = np.unique(np.frombuffer(digests, np.uint64), True, True)
        if len(firsts) == 1:
            return Copies(which.astype(np.uint64), np.zeros(len(which), bool))
        sketches, tints = (each[firsts] for each in _sketches(pixels, shape))
        targets = np.concatenate([part.targets for part in parts])[firsts]
        groups, alike = _near_groups(sketches, tints, _most_versions(targets, schema))
    return Copies(groups[which].astype(np.uint64), alike[which])


def _digest(row: NDArray[Any]) -> bytes:
    return blake2b(row.tobytes(), digest_size=8).digest()


def _most_versions(targets: NDArray[Any], schema: Schema) -> Rows:
    """Where a whole class looks alike, that is the nature of the class and no copying."""
    if not schema.target.classes:
        return np.full(len(targets), _MOST_VERSIONS)
    _, classes, sizes = np.unique(targets, return_inverse=True, return_counts=True)
    return (sizes[classes] - 1).clip(_FEWEST_VERSIONS, _MOST_VERSIONS)


def _near_groups(
    sketches: Floats, tints: Floats, most_versions: Rows
) -> tuple[Rows, NDArray[np.bool_]]:
    count = len(sketches)
    k = min(int(most_versions.max()), count - 1)
    distances, neighbors = Index(sketches).query(k=k)
    here, ranks = np.nonzero(distances <= _reach(sketches)[:, None])
    there, distance = neighbors[here, ranks], distances[here, ranks]
    gaps = np.empty(len(here))
    for block in spans(len(here), _VALUES_PER_BLOCK // sketches.shape[1]):
        gaps[block] = _gaps(sketches, tints, here[block], there[block])
    # Shots from a fixed camera all look alike, so a copy must also stand out from the crowd.
    crowd = distances[np.arange(count), most_versions.clip(max=k) - 1]
    crowd[most_versions > k] = np.inf
    stands_out = distance <= _NEARER_THAN_CROWD * np.minimum(crowd[here], crowd[there])
    linked = (gaps <= 1) & stands_out
    groups = _unchained(count, here[linked], there[linked], gaps[linked])
    alike = np.zeros(count, bool)
    alike[here[(gaps <= 1) & (groups[here] != groups[there])]] = True
    return groups, alike


def _reach(sketches: Floats) -> Floats:
    """How far from each sketch a copy may lie."""
    allowed = _allowed(sketches.std(axis=1), _WHOLE_SHARE, _WHOLE_ROUNDING)
    return allowed * np.sqrt(sketches.shape[1])


def _gaps(sketches: Floats, tints: Floats, here: Rows, there: Rows) -> Floats:
    """How much each pair differs, as a multiple of what a copy may."""
    ours, theirs = sketches[here], sketches[there]
    differences = np.abs(ours - theirs)
    whole = np.linalg.norm(differences, axis=1) / _reach(ours)
    cell = differences.max(axis=1) / _allowed(np.ptp(ours, axis=1), _CELL_SHARE, _CELL_ROUNDING)
    ours, theirs, tint_gap = (
        np.abs(each).max(axis=1, initial=0)
        for each in (tints[here], tints[there], tints[here] - tints[there])
    )
    recolored = (np.minimum(ours, theirs) > _NO_TINT) & (tint_gap > _SAME_TINT)
    return np.where(recolored, np.inf, np.maximum(whole, cell))


def _allowed(contrast: Floats, share: float, rounding: float) -> Floats:
    for_rounding = np.minimum(rounding, _MOST_ROUNDING_SHARE * contrast)
    return np.maximum(share * contrast, for_rounding) + np.finfo(np.float32).eps


def _unchained(count: int, here: Rows, there: Rows, gaps: NDArray[Any]) -> Rows:
    """Join linked pictures. Where slow change chains many, as in a film, keep only closer links."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    limit = 1.0
    while True:
        links = coo_array((np.ones(len(here)), (here, there)), (count, count))
        groups = connected_components(links, directed=False)[1]
        chained = (np.bincount(groups) > _MOST_VERSIONS)[groups[here]]
        if not chained.any():
            return groups
        limit /= 2
        kept = ~chained | (gaps < limit)
        here, there, gaps = here[kept], there[kept], gaps[kept]


def _sketches(pixels: Sequence[NDArray[Any]], shape: Shape) -> tuple[Floats, Floats]:
    """Blur and shrink each picture's brightness, and more coarsely its departure from gray."""
    sketches, tints = [], []
    for rows in pixels:
        for block in spans(len(rows), _VALUES_PER_BLOCK // rows.shape[1]):
            gray = values = rows[block].reshape(-1, *shape).astype(np.float32)
            tint = np.empty((len(values), 0), np.float32)
            if len(shape) == 3:
                gray = values @ _LUMA
                tint = np.hstack([_shrunk(values[..., c] - gray, _TINT_SIDE) for c in (0, 2)])
            sketches.append(_shrunk(gray, _SKETCH_SIDE))
            tints.append(tint)
    return np.concatenate(sketches), np.concatenate(tints)


def _shrunk(pictures: Floats, cells: int) -> Floats:
    down, across = (_blur(side, min(cells, side)) for side in pictures.shape[1:])
    return (down @ pictures @ across.T).reshape(len(pictures), -1)


def _blur(side: int, cells: int) -> Floats:
    offsets = np.arange(side) + 0.5 - (np.arange(cells)[:, None] + 0.5) * side / cells
    weights = np.exp(-0.5 * (offsets / max(1.0, _BLUR * side / cells)) ** 2)
    weights[weights < 1e-6] = 0  # Subnormal numbers are slow to multiply.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
