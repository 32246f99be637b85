"""Tight clusters of rows with like targets: near-copies, subjects with no id, sampling sites.

Among independent rows, the count of neighbors grows with the distance as a power, the intrinsic
dimension, which only falls as the neighborhood widens. Past the edge of a cluster the count stalls
and then grows faster again. docs/dependence.md gives the rule.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples, Features, Schema
from vicinal.model.split.groups import Codes, Rows, connect, group_means, renumbered, sample_rows
from vicinal.model.split.resemblance import (
    Floats,
    adjacent_pairs,
    comparable,
    differences,
    standard_errors,
)
from vicinal.search.index import Index

Points = NDArray[np.float32]

_NEIGHBORS = 64
_QUERIES = 500
_FEWEST_ROWS, _SMALLEST_SAMPLE, _THINNING = 40, 200, 8
_ROWS_FOR_SCALES = 5000
_FEWEST_MEASURED_VALUES = 12
_WIDEST_TABLE, _PROJECTED_WIDTH = 200, 128
_FEWEST_GROUPS = 10
_LARGEST_SHARE, _LARGEST_SHARE_OF_A_CLASS = 0.25, 0.6
_COORDINATE = re.compile(
    r"(?i)(^|[\W_])(lat|latitude|lon|lng|long|longitude|easting|northing)($|[\W_])|coord|utm"
)


class _Evidence(NamedTuple):
    """What clusters must show: by what factor the dimension stalls, the share of rows that they
    link, and by what share they lower the difference from the nearest row's target."""

    stall: float
    linked: float
    optimism: float


_EVIDENCE = [_Evidence(1.5, 0.5, 0.3), _Evidence(1.8, 0.9, 0.2)]
_WEAK_EVIDENCE = [_Evidence(1.1, 0.5, 0.4), _Evidence(1.25, 0.05, 0.15), _Evidence(2, 0.02, 0.03)]


class _View(NamedTuple):
    """The rows in some `columns`, or in all. Clusters on a map are sites, whatever the targets."""

    points: Points
    columns: tuple[str, ...] = ()
    is_a_map: bool = False


class Clusters(NamedTuple):
    """Each row's group, and the `columns` in which the groups showed, unless they are all."""

    groups: Codes
    columns: tuple[str, ...]


def find_clusters(examples: Examples, schema: Schema, asked: Rows) -> Clusters | None:
    """Look for clusters around the `asked` rows. No two of the `examples` may be equal."""
    if len(examples) < _FEWEST_ROWS or len(asked) < _FEWEST_GROUPS:
        return None
    targets = comparable(examples.targets)
    found = [
        Clusters(groups, view.columns)
        for view in _views(examples, schema)
        if (groups := _clusters_in(view, targets, asked)) is not None
    ]
    return min(found, key=lambda each: each.groups.max(), default=None)


def _views(examples: Examples, schema: Schema) -> Iterator[_View]:
    """The sets of columns to look in. Columns that vary within a cluster can hide it."""
    features = examples.features
    if features.embedded.shape[1]:
        yield _View(_projected(features.embedded))
    if features.numbers.shape[1] > _WIDEST_TABLE and schema.row_shape:
        yield _View(_projected(features.numbers))
        return
    names = [*schema.number_sources, *(column.name for column in schema.categories)]
    sample = examples.take(sample_rows(len(examples), _ROWS_FOR_SCALES))
    columns = _columns(sample.features)
    values = [np.unique(each[~np.isnan(each)]) for each in columns]
    varying = [j for j, each in enumerate(values) if len(each) > 1]
    numbers = [j for j in varying if j < schema.n_numbers]
    measured = [j for j in numbers if len(values[j]) >= _FEWEST_MEASURED_VALUES]
    targets = comparable(sample.targets)
    places = [j for j in measured if _COORDINATE.search(names[j])]
    views = [
        measured,
        places,
        [j for j in measured[:_WIDEST_TABLE] if _tells_in_fine_detail(columns[j], targets)],
        varying if len(varying) > 2 * len(measured) else [],
    ]
    whole, rng = _columns(features), np.random.default_rng(0)
    for i, view in enumerate(views):
        if len(view) > (i > 0) and view not in views[:i]:
            points = np.stack([_coordinate(whole[j], columns[j], rng) for j in view], axis=1)
            named = () if view in (measured, varying) else dict.fromkeys(names[j] for j in view)
            yield _View(_projected(points), tuple(named), view == places and len(view) == 2)


def _columns(features: Features) -> list[NDArray[Any]]:
    return [*features.numbers.T, *features.categories.T]


def _coordinate(column: NDArray[Any], sample: NDArray[Any], rng: np.random.Generator) -> Points:
    """Standardize a column, with its tails compressed and its rounding undone by dither."""
    present = sample[~np.isnan(sample)].astype(np.float64)
    unit = np.abs(present).max()
    center = np.median(present / unit)
    spread = 2 * np.abs(present / unit - center).mean()

    def compressed(values: NDArray[Any]) -> Points:
        with np.errstate(over="ignore"):
            scaled = ((values / unit - center) / spread).clip(-1e30, 1e30)
        return np.arcsinh(np.nan_to_num(scaled.astype(np.float32), copy=False))

    known = compressed(present)
    step = np.median(np.diff(np.unique(known)))
    return (compressed(column) + step * rng.random(len(column), np.float32)) / known.std()


def _projected(points: NDArray[Any]) -> Points:
    """Keep wide rows' distances roughly, in fewer columns."""
    if points.shape[1] <= _WIDEST_TABLE:
        return points
    axes = np.random.default_rng(0).standard_normal((points.shape[1], _PROJECTED_WIDTH), np.float32)
    unit = max(abs(float(np.nanmin(points))), abs(float(np.nanmax(points)))) or 1.0
    blocks = np.array_split(points, 1 + points.size // 2**20)
    return np.concatenate([np.nan_to_num(each / unit).astype(np.float32) @ axes for each in blocks])


def _tells_in_fine_detail(column: NDArray[Any], targets: NDArray[Any]) -> bool:
    """Tell whether the nearest value predicts the target better than one a little farther off."""
    first, second = adjacent_pairs(column)
    lag = len(first) // 20
    rows = first[: -lag - 3]
    gains = sum(
        differences(targets, rows, second[lag + step :][: len(rows)])
        - differences(targets, rows, second[step:][: len(rows)])
        for step in range(3)
    )
    return standard_errors(np.asarray(gains)) > 2


def _clusters_in(view: _View, targets: NDArray[Any], asked: Rows) -> Codes | None:
    """Try ever larger samples of the rows, since a small one shows the edges of large clusters."""
    points, sizes = view.points, [len(targets)]
    while sizes[0] > 2 * _SMALLEST_SAMPLE:
        sizes.insert(0, max(_SMALLEST_SAMPLE, sizes[0] // _THINNING))
    queries = asked[sample_rows(len(asked), _QUERIES)]
    for size in sizes:
        rows = sample_rows(len(points), size) if size < len(points) else np.arange(size)
        k = min(_NEIGHBORS, size // 2)
        distances, found = Index(points[rows]).query(points[queries], k + 1)
        others = np.arange(k) + (rows[found[:, :1]] == queries[:, None])
        distances = np.take_along_axis(distances, others, 1)
        found = np.take_along_axis(found, others, 1)
        stall, radius = _stall(distances, 1 if size == len(points) else 4)
        # Each further place to look is a further chance of a false alarm.
        is_first_place = size == len(points) and not view.columns and points.shape[1] > 2
        enough = [e for e in _EVIDENCE + _WEAK_EVIDENCE * is_first_place if stall >= e.stall]
        if not enough:
            continue
        groups = _clustered(points, radius, 2 * _THINNING * size)
        linked, optimism = _optimism(groups, targets, queries, rows[found])
        if any(linked >= e.linked and (view.is_a_map or optimism >= e.optimism) for e in enough):
            return groups
    return None


def _stall(distances: Floats, smallest: int) -> tuple[float, float]:
    """Give the factor by which the neighborhoods' growth stalls, and a distance just past there."""
    distances = distances + 1e-4 * distances[:, -1:] + 1e-30
    gaps = np.diff(np.log(distances))
    # Among independent rows, each of these has the mean 1 / dimension.
    scaled = gaps * np.arange(1, gaps.shape[1] + 1)
    stalls = {}
    for rank in (1, 2, 4, 8, 16):
        if smallest <= rank <= gaps.shape[1] / 3:
            here = scaled[:, rank - 1 : 2 * rank - 1].mean(axis=1)
            beyond = scaled[:, 2 * rank - 1 :].mean(axis=1)
            if standard_errors(here - beyond) > 4:
                stalls[rank] = here.mean() / (beyond.mean() + 1e-30)
    if not stalls:
        return 1.0, 0.0
    rank, rows = max(stalls, key=stalls.__getitem__), np.arange(len(gaps))
    edges = rank - 1 + scaled[:, rank - 1 : 3 * rank].argmax(axis=1)
    inner, outer = distances[rows, edges], distances[rows, edges + 1]
    radii = np.maximum(1.25 * inner, np.sqrt(inner * outer))
    weights = gaps[rows, edges] ** 2
    return stalls[rank], float(np.quantile(radii, 0.6, weights=weights, method="inverted_cdf"))


def _clustered(points: Points, radius: float, most_rows: int) -> Codes:
    """Cluster a sample, and let each other row join its nearest row in that, if it is near."""
    if len(points) <= most_rows:
        return average_linkage(points, radius)
    sample = points[sample_rows(len(points), most_rows)]
    distances, nearest = Index(sample).query(points, 1)
    joins = average_linkage(sample, radius)[nearest[:, 0]]
    return renumbered(np.where(distances[:, 0] <= radius, joins, -1 - np.arange(len(points))))


def average_linkage(points: Points, radius: float) -> Codes:
    """Merge clusters while the root mean square distance between their rows is within `radius`.

    Each round merges the clusters that are each other's nearest. Unlike chains of near rows, such
    clusters cannot grow wider than the radius allows.
    """
    centers, variances = points.astype(np.float64), np.zeros(len(points))
    sizes, groups = np.ones(len(points)), np.arange(len(points))
    active, merges = np.arange(len(points)), []
    while len(active) > 1:
        # The mean squared distance is that of the centers, plus both variances.
        own, spreads = centers[active], np.sqrt(variances[active])
        index = Index(np.column_stack([own, spreads]).astype(np.float32))
        distances, found = index.query(np.column_stack([own, 0 * spreads]).astype(np.float32), 2)
        places = np.arange(len(active))
        other = (found[:, 0] == places).astype(np.intp)
        nearest, near = found[places, other], np.hypot(distances[places, other], spreads) <= radius
        mutual = near & (nearest[nearest] == places) & (places < nearest)
        if not mutual.any():
            break
        kept, gone = active[mutual], active[nearest[mutual]]
        share, shift = sizes[gone] / (sizes[kept] + sizes[gone]), centers[gone] - centers[kept]
        variances[kept] += share * (variances[gone] - variances[kept])
        variances[kept] += share * (1 - share) * np.square(shift).sum(axis=1)
        centers[kept] += share[:, None] * shift
        sizes[kept] += sizes[gone]
        merges.append((kept, gone))
        near[nearest[mutual]] = False
        active = active[near]
    return connect(len(points), *np.concatenate(merges, axis=1)) if merges else groups


def _optimism(
    groups: Codes, targets: NDArray[Any], queries: Rows, neighbors: Rows
) -> tuple[float, float]:
    """Give the share of queries that the clusters link, and of their error that the links remove.

    The error is that of the nearest row's target, against that of the nearest in another cluster.
    """
    sizes = np.bincount(groups)
    outside = groups[neighbors] != groups[queries, None]
    linked = ~outside[:, 0] & outside.any(axis=1)
    if (
        np.count_nonzero(sizes > 1) < _FEWEST_GROUPS
        or sizes.max() > _LARGEST_SHARE * len(groups)
        or _are_the_classes(groups, targets)
    ):
        return 0.0, 0.0
    near = differences(targets, queries, neighbors[:, 0])
    far = differences(targets, queries, neighbors[np.arange(len(queries)), outside.argmax(axis=1)])
    gains = group_means((far - near)[linked], groups[queries[linked]])
    return linked.mean(), 1 - near.mean() / far.mean() if standard_errors(gains) > 2 else 0.0


def _are_the_classes(groups: Codes, targets: NDArray[Any]) -> bool:
    if targets.dtype.kind == "f":
        return False
    classes = renumbered(targets)
    pairs, counts = np.unique(classes * len(groups) + groups, return_counts=True)
    largest = np.zeros(classes.max() + 1, np.intp)
    np.maximum.at(largest, pairs // len(groups), counts)
    return bool(largest.sum() > _LARGEST_SHARE_OF_A_CLASS * len(groups))
