"""Versions of one picture: saved again, resized, brightened, cropped, turned, mirrored or filmed.

1. A search on short descriptors, which such edits hardly change, proposes pairs.
2. Each pair is aligned in position and tone, and compared as small blurred sketches.
3. It is linked if it correlates highly, and is much nearer than its pictures are to their crowd:
   the pictures that merely resemble it, as trousers resemble trousers.
4. Two shots of one sitting can pass too, so the weaker links count only if versions are common.
5. In a slow film, a frame's crowd is only more frames. There the order of the rows tells.

Heavy edits are missed, and so are most crops and halvings of pictures as small as 28 x 28.
Positions are shares of a picture's side. A motion is five numbers: the shifts down and across,
the stretches down and across, and the angle of rotation. benchmarks/copies.py measures the rule.
"""

from collections.abc import Callable, Sequence

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array, Bytes, Integers, Mask, Singles
from vicinal.base.threads import spans
from vicinal.data.dataset import Examples, Schema
from vicinal.data.pictures.files import Shape
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.groups import connect_without_chains, first_rows, renumbered
from vicinal.search.duplicates import connect
from vicinal.search.index import Index

_PairDistance = Callable[[Integers, Integers], Singles]

_FARTHEST = 0.25  # between sketches of unit length, which is a correlation of 0.97
_UNCORRELATED = np.sqrt(2)
_NEARER_THAN_CROWD = 0.35
_CERTAIN, _STRICT = 0.11, 0.07  # times the root of the distance to the crowd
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

# The sketches and their alignment.
_MARGIN = 0.12  # Crops and turns lose the border, or fill it with black.
_COARSE, _FINE = (12, 0.06), (16, 0.035)  # a sketch's cells a side, and its blur
_USUAL_MOTION = 0.025
_DAMPING = 0.02
_LINEAR_RANGE = 0.9  # Beyond it the regression explains too much, even a blank picture.
_EVEN_AXES, _ODD_AXES = 20, 12
_SAMPLE = 1000
_BLOCK = 128


def picture_groups(parts: Sequence[Examples], schema: Schema, strict: bool = False) -> Integers:
    """Give a code to each picture of the `parts`, taken in turn, that all its versions share.

    Rows that are too small to tell, or are no pictures, share a code only if they are equal.
    A `strict` search passes over the weaker links, which also join two shots of one sitting.
    """
    shape = schema.row_shape or ()
    pixels = [part.features.numbers for part in parts if len(part)]
    with progress.task("Looking for copies"), progress.silenced():
        prints = np.concatenate([fingerprints(part.features) for part in parts])
        firsts, which = first_rows(prints)
        if len(firsts) < 2 or not _is_picture_shape(shape):
            return which
        if not (schema.pictures or _are_smooth(pixels[0], shape)):
            return which
        thumbnails, tints = (each[firsts] for each in _thumbnails(pixels, shape))
        targets = np.concatenate([part.targets for part in parts if len(part)])[firsts]
        classes = targets if schema.target.classes else np.zeros(len(firsts))
        return _near_groups(thumbnails, tints, renumbered(classes), strict)[which]


def _is_picture_shape(shape: Shape) -> bool:
    return (len(shape) == 2 or shape[2:] in ((1,), (3,))) and min(shape[:2]) >= _SHORTEST_SIDE


def _are_smooth(rows: Array, shape: Shape) -> bool:
    """In pictures, unlike most other arrays, adjacent cells vary together along both axes."""
    sample = rows[:: len(rows) // 100 + 1].astype(np.float64)
    sample[~np.isfinite(sample)] = 0
    sample -= np.median(sample, axis=0)
    cells = np.sign(sample - np.median(sample, axis=1, keepdims=True)).reshape(-1, *shape)
    down, across = cells[:, 1:] * cells[:, :-1], cells[:, :, 1:] * cells[:, :, :-1]
    return min(down.mean(), across.mean()) > _LEAST_SMOOTHNESS * np.abs(cells).mean()


def _near_groups(thumbnails: Bytes, tints: Array, classes: Integers, strict: bool) -> Integers:
    even, odd = _descriptors(thumbnails)

    def distance(ours: Integers, theirs: Integers) -> Singles:
        mirrored = np.sum(odd[ours] * odd[theirs], axis=1) < 0
        apart = _aligned_distances(thumbnails, ours, theirs, mirrored)
        apart[_recolored(tints[ours], tints[theirs])] = _UNCORRELATED
        return apart

    points, count = np.hstack([even, np.abs(odd)]), len(classes)
    versions = _versions(points, classes, distance, strict)
    if strict:
        return connect(count, *versions[0])
    frames = _frames(points, classes, distance)
    order = np.argsort(np.append(versions[1], frames[1]), kind="stable")
    first, second = np.hstack([versions[0], frames[0]])[:, order]
    return connect_without_chains(count, first, second, min(count // 2, _MOST_VERSIONS))


def _versions(
    points: Singles, classes: Integers, distance: _PairDistance, strict: bool
) -> tuple[Integers, Singles]:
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
    certain = lengths < (_STRICT if strict else _CERTAIN) * np.sqrt(to_crowd[links].mean(axis=0))
    common = not strict and (
        len(np.unique(links[:, certain])) >= _COMMON_IF_CERTAIN * count
        or len(np.unique(links)) >= _COMMON_IF_LINKED * count
    )
    return links[:, certain | common], lengths[certain | common]


def _frames(
    points: Singles, classes: Integers, distance: _PairDistance
) -> tuple[Integers, Singles]:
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


def _candidates(points: Singles, crowd_ranks: Integers) -> tuple[Integers, Integers]:
    """Give pairs of neighbors, first those that stand out most, and one of each point's crowd."""
    count = len(points)
    k = min(_MOST_VERSIONS, count - 1)
    index = Index(points, recall=0.95 if count > _EXACT_SEARCH_ROWS else None)
    distances, neighbors = index.query(k=k)
    radius = (distances[:, -1] if k == _MOST_VERSIONS else 2 * distances.max(axis=1)) + 1e-9
    first, rank = np.nonzero(distances < 0.85 * radius[:, None])
    order = np.argsort(distances[first, rank] / radius[first])
    pairs = np.stack([first, neighbors[first, rank]])[:, order]
    return pairs, neighbors[np.arange(count), crowd_ranks.clip(max=k) - 1]


def _one_per_pair_of_groups(pairs: Integers, groups: Integers) -> Integers:
    lower, upper = np.minimum(*groups[pairs]), np.maximum(*groups[pairs])
    firsts = np.sort(np.unique(lower * len(groups) + upper, return_index=True)[1])
    return pairs[:, firsts[lower[firsts] != upper[firsts]]]


def _recolored(ours: Array, theirs: Array) -> Mask:
    colored = np.minimum(np.abs(ours), np.abs(theirs)) > _NO_TINT
    return colored & (np.abs(np.angle(ours * theirs.conj())) > _SAME_HUE)


def _thumbnails(pixels: Sequence[Array], shape: Shape) -> tuple[Bytes, Array]:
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
    return _blur(side, (np.arange(cells) + 0.5) / cells, 0.4 / cells)


def _finite(pictures: Array) -> Singles:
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


def _descriptors(pictures: Array) -> tuple[Singles, Singles]:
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


def _aligned_distances(pictures: Array, first: Array, second: Array, mirrored: Mask) -> Singles:
    """Measure each pair's sketches after two Lucas-Kanade steps: sqrt(2 - 2 * correlation)."""
    distances = np.empty(len(first), np.float32)
    for block in spans(len(first), _BLOCK):
        ours, theirs = (pictures[rows[block]].astype(np.float32) for rows in (first, second))
        theirs[mirrored[block]] = theirs[mirrored[block], :, ::-1]
        motions, _ = _step(ours, theirs, *_COARSE)
        _, distances[block] = _step(ours, _warped(theirs, motions), *_FINE)
    return distances


def _blur(side: int, centers: Array, width: float) -> Singles:
    """Give a row of Gaussian weights on the `side` cells for each of the `centers`."""
    offsets = (np.arange(side) + 0.5) / side - centers[:, None]
    weights = np.exp(-0.5 * (offsets / max(width, 0.4 / side)) ** 2)
    weights[weights < 1e-6] = 0  # Subnormal numbers are slow to multiply.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _sketches(pictures: Array, cells: int, width: float) -> Singles:
    """Blur and shrink the pictures, and give each a mean of 0 and a length of 1."""
    centers = np.linspace(_MARGIN, 1 - _MARGIN, cells)
    down, across = (_blur(side, centers, width) for side in pictures.shape[1:])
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
