"""Versions of one picture: saved again, resized, brightened, cropped, turned, mirrored or filmed.

1. A search on short descriptors, which such edits hardly change, proposes pairs.
2. Each pair is aligned in position and tone, and compared as small blurred sketches.
3. It is linked if it correlates highly, and is much nearer than its pictures are to their crowd:
   the pictures that merely resemble it, as trousers resemble trousers.
4. Two shots of one sitting can pass too, so the weaker links count only if versions are common.
5. In a slow film, a frame's crowd is only more frames. There the order of the rows tells.

benchmarks/copies.py measures the rule.
"""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.threads import spans
from vicinal.data.dataset import Examples, Schema
from vicinal.data.pictures.shapes import Shape
from vicinal.model.split.alignment import Singles, aligned_distances, blur, descriptors
from vicinal.model.split.chains import connect_without_chains
from vicinal.model.split.groups import Codes, connect, renumbered
from vicinal.search.index import Index

Rows = NDArray[np.intp]
Thumbnails = NDArray[np.uint8]
Distance = Callable[[Rows, Rows], Singles]

_FARTHEST = 0.25  # between sketches of unit length, which is a correlation of 0.97
_UNCORRELATED = np.sqrt(2)
_NEARER_THAN_CROWD = 0.35
_CERTAIN = 0.11  # times the root of the distance to the crowd
_COMMON_IF_CERTAIN, _COMMON_IF_LINKED = 0.25, 0.7  # shares of the pictures
_FEWEST_VERSIONS, _MOST_VERSIONS = 4, 64
_FEWEST_TESTS, _TESTS_PER_LINK = 4000, 10
_FILM_WINDOW, _CUT = 15, 4  # frames, and the multiple of their usual step that ends a film
_EXACT_SEARCH_ROWS = 20_000
_SHORTEST_SIDE, _THUMBNAIL_SIDE = 8, 32
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_NO_TINT, _SAME_HUE = 0.2, np.pi / 4
_LEAST_SMOOTHNESS = 0.05
_VALUES_PER_BLOCK = 1 << 18


def picture_groups(parts: Sequence[Examples], schema: Schema) -> Codes:
    """Give a code to each picture of the `parts`, taken in turn, that all its versions share.

    Rows that are too small to tell, or are no pictures, share a code only if they are equal.
    """
    shape = schema.row_shape or ()
    pixels = [part.features.numbers for part in parts if len(part)]
    with progress.task("Looking for copies"), progress.silenced():
        digests = b"".join(_digest(row) for rows in pixels for row in rows)
        _, firsts, which = np.unique(np.frombuffer(digests, np.uint64), True, True)
        which, firsts = np.argsort(np.argsort(firsts))[which], np.sort(firsts)
        if len(firsts) < 2 or not _is_picture_shape(shape):
            return which
        if not (schema.pictures or _are_smooth(pixels[0], shape)):
            return which
        thumbnails, tints = (each[firsts] for each in _thumbnails(pixels, shape))
        targets = np.concatenate([part.targets for part in parts if len(part)])[firsts]
        classes = targets if schema.target.classes else np.zeros(len(firsts))
        return _near_groups(thumbnails, tints, renumbered(classes))[which]


def _digest(row: NDArray[Any]) -> bytes:
    return blake2b(row.tobytes(), digest_size=8).digest()


def _is_picture_shape(shape: Shape) -> bool:
    return (len(shape) == 2 or shape[2:] in ((1,), (3,))) and min(shape[:2]) >= _SHORTEST_SIDE


def _are_smooth(rows: NDArray[Any], shape: Shape) -> bool:
    """In pictures, unlike most other arrays, adjacent cells vary together along both axes."""
    sample = rows[:: len(rows) // 100 + 1].astype(np.float64)
    sample[~np.isfinite(sample)] = 0
    sample -= np.median(sample, axis=0)
    cells = np.sign(sample - np.median(sample, axis=1, keepdims=True)).reshape(-1, *shape)
    down, across = cells[:, 1:] * cells[:, :-1], cells[:, :, 1:] * cells[:, :, :-1]
    return min(down.mean(), across.mean()) > _LEAST_SMOOTHNESS * np.abs(cells).mean()


def _near_groups(thumbnails: Thumbnails, tints: NDArray[Any], classes: Rows) -> Codes:
    even, odd = descriptors(thumbnails)

    def distance(ours: Rows, theirs: Rows) -> Singles:
        mirrored = np.sum(odd[ours] * odd[theirs], axis=1) < 0
        apart = aligned_distances(thumbnails, ours, theirs, mirrored)
        apart[_recolored(tints[ours], tints[theirs])] = _UNCORRELATED
        return apart

    points, count = np.hstack([even, np.abs(odd)]), len(classes)
    versions, frames = _versions(points, classes, distance), _frames(points, classes, distance)
    order = np.argsort(np.append(versions[1], frames[1]), kind="stable")
    first, second = np.hstack([versions[0], frames[0]])[:, order]
    return connect_without_chains(count, first, second, min(count // 2, _MOST_VERSIONS))


def _versions(points: Singles, classes: Rows, distance: Distance) -> tuple[Rows, Singles]:
    """Test the likeliest pairs while that keeps finding links. Give the links and their lengths."""
    count = len(points)
    # Where a whole class looks alike, that is the nature of the class and no copying.
    crowd_ranks = (3 * np.bincount(classes)[classes] // 4).clip(_FEWEST_VERSIONS, _MOST_VERSIONS)
    candidates, crowd = _candidates(points, crowd_ranks)
    to_crowd = np.where(crowd_ranks < count, np.nan, _UNCORRELATED)
    links, lengths = np.empty((2, 0), np.intp), np.empty(0, np.float32)
    groups, start, tests_left = np.arange(count), 0, _FEWEST_TESTS + count // 20
    while start < candidates.shape[1] and tests_left > 0:
        stop = start + 500 + start // 4
        pairs, start = _one_per_pair_of_groups(candidates[:, start:stop], groups), stop
        pairs = pairs[:, :tests_left]
        apart = distance(*pairs)
        ends = np.unique(pairs[:, apart <= _FARTHEST])
        unknown = ends[np.isnan(to_crowd[ends])]
        to_crowd[unknown] = distance(unknown, crowd[unknown])
        # The mean, since the picture that stands for one crowd may be a distant version.
        linked = apart < np.minimum(_FARTHEST, _NEARER_THAN_CROWD * to_crowd[pairs].mean(axis=0))
        links, lengths = np.hstack([links, pairs[:, linked]]), np.append(lengths, apart[linked])
        groups = connect(count, *groups[pairs[:, linked]])[groups]
        tests_left += _TESTS_PER_LINK * int(linked.sum()) - len(linked)
    certain = lengths < _CERTAIN * np.sqrt(to_crowd[links].mean(axis=0))
    common = (
        len(np.unique(links[:, certain])) >= _COMMON_IF_CERTAIN * count
        or len(np.unique(links)) >= _COMMON_IF_LINKED * count
    )
    return links[:, certain | common], lengths[certain | common]


def _frames(points: Singles, classes: Rows, distance: Distance) -> tuple[Rows, Singles]:
    """Link along the stretches where the next row is much nearer than a random one of the class."""
    from scipy.ndimage import median_filter

    classmates = np.empty_like(classes)
    shuffled = np.lexsort((np.random.default_rng(0).random(len(classes)), classes))
    classmates[np.argsort(classes, kind="stable")] = shuffled
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    slow = steps < _NEARER_THAN_CROWD * np.linalg.norm(points - points[classmates], axis=1)[1:]
    cut = steps > _CUT * median_filter(steps, _FILM_WINDOW)
    rows = np.flatnonzero((median_filter(slow.astype(np.uint8), _FILM_WINDOW) > 0) & ~cut)
    apart = distance(rows, rows + 1)
    return np.stack([rows, rows + 1])[:, apart < _FARTHEST], apart[apart < _FARTHEST]


def _candidates(points: Singles, crowd_ranks: Rows) -> tuple[Rows, Rows]:
    """Give pairs of neighbors, first those that stand out most, and one of each point's crowd."""
    count = len(points)
    k = min(_MOST_VERSIONS, count - 1)
    index = Index(points, recall=0.95 if count > _EXACT_SEARCH_ROWS else None)
    distances, neighbors = index.query(k=k)
    reach = (distances[:, -1] if k == _MOST_VERSIONS else 2 * distances.max(axis=1)) + 1e-9
    first, rank = np.nonzero(distances < 0.85 * reach[:, None])
    order = np.argsort(distances[first, rank] / reach[first])
    pairs = np.stack([first, neighbors[first, rank]])[:, order]
    return pairs, neighbors[np.arange(count), crowd_ranks.clip(max=k) - 1]


def _one_per_pair_of_groups(pairs: Rows, groups: Codes) -> Rows:
    lower, upper = np.minimum(*groups[pairs]), np.maximum(*groups[pairs])
    firsts = np.sort(np.unique(lower * len(groups) + upper, return_index=True)[1])
    return pairs[:, firsts[lower[firsts] != upper[firsts]]]


def _recolored(ours: NDArray[Any], theirs: NDArray[Any]) -> NDArray[np.bool_]:
    colored = np.minimum(np.abs(ours), np.abs(theirs)) > _NO_TINT
    return colored & (np.abs(np.angle(ours * theirs.conj())) > _SAME_HUE)


def _thumbnails(pixels: Sequence[NDArray[Any]], shape: Shape) -> tuple[Thumbnails, NDArray[Any]]:
    """Give small gray pictures at full contrast, and mean colors as complex numbers."""
    down, across = (_shrinking(side) for side in shape[:2])
    thumbnails, tints = [], []
    for rows in pixels:
        for block in spans(len(rows), _VALUES_PER_BLOCK // rows.shape[1]):
            values = _finite(rows[block].reshape(-1, *shape[:2], int(np.prod(shape[2:]))))
            gray, tint = values[..., 0], np.zeros(len(values), complex)
            if values.shape[3] == 3:
                gray = values @ _LUMA
                red, green, blue = (values[..., c].mean(axis=(1, 2)) for c in range(3))
                tint = (red - green + 1j * (blue - green)) / (gray.std(axis=(1, 2)) + 1e-9)
            if max(shape[:2]) > _THUMBNAIL_SIDE:
                gray = down @ gray @ across.T
            gray -= gray.min(axis=(1, 2), keepdims=True)
            gray *= 255.5 / (gray.max(axis=(1, 2), keepdims=True) + 1e-4)
            thumbnails.append(gray.astype(np.uint8))
            tints.append(tint)
    return np.concatenate(thumbnails), np.concatenate(tints)


def _shrinking(side: int) -> Singles:
    cells = min(side, _THUMBNAIL_SIDE)
    return blur(side, (np.arange(cells) + 0.5) / cells, 0.4 / cells)


def _finite(pictures: NDArray[Any]) -> Singles:
    """Bring any scale within single precision, and fill missing cells from those around them."""
    if pictures.dtype == np.uint8:
        return pictures.astype(np.float32)
    from scipy.ndimage import uniform_filter

    known = np.isfinite(pictures)
    values = np.where(known, pictures, 0).astype(np.float64)
    if not known.all():
        for side in (3, 9, 2 * max(pictures.shape[1:3])):
            total, share = (
                uniform_filter(each, (1, side, side, 1)) for each in (values, known * 1.0)
            )
            filled = ~known & (share > 0.5 / side**2)
            values[filled] = total[filled] / share[filled]
            known |= filled
    values -= values.min(axis=(1, 2, 3), keepdims=True)
    span = values.max(axis=(1, 2, 3), keepdims=True)
    return (values / np.where(span > 0, span / 255, 1)).astype(np.float32)
