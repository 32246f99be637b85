"""Tight clusters of rows with like targets: near-copies, subjects with no id, sampling sites.

Among independent rows, the count of neighbors grows with the distance as a power, the intrinsic
dimension, which only falls as the neighborhood widens. Past the edge of a cluster the count stalls
and then grows faster again. The stall is looked for in several sets of columns, the views, and
average linkage at its radius gives the clusters. They count if there are at least 8, they are not
the classes, and a row's own cluster predicts its target clearly better than the next one does.
Subjects that overlap heavily are missed, and so is any cluster in a table of under 40 rows.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Singles
from vicinal.data.dataset import Examples, Features, Schema
from vicinal.kernels.row_filter import own_rows
from vicinal.model.split.groups import (
    adjacent_pairs,
    are_the_classes,
    chance_difference,
    comparable,
    count_groups,
    differences,
    group_means,
    group_sizes,
    one_row_each,
    places_among,
    renumbered,
    sample_rows,
    standard_errors,
)
from vicinal.search.index import Index

_NEIGHBORS = 64
_QUERIES = 1000
_FEWEST_ROWS, _SMALLEST_SAMPLE, _THINNING = 40, 200, 8
_FEWEST_GROUPS = 8
_CLEARER = 1.05
_WIDENING, _WIDENINGS_JUDGED, _MOST_WIDENINGS = 0.2, 3, 9
_FEW_MERGES, _OVERSIZE = 0.96, 1.4
_MANY_GROUPS, _CLEAR_STALL, _DELICATE_OVERSIZE = 200, 2, 4
_ROWS_OF_A_SMALL_CLASS, _STALL_IN_SMALL_CLASSES = 30, 3

# The views.
_ROWS_FOR_SCALES = 20_000
_FEWEST_MEASURED_VALUES, _VALUES_OF_A_FINE_COLUMN = 12, 100
_WIDEST_TABLE, _PROJECTED_WIDTH = 200, 128
_REWEIGHTINGS, _ROWS_FOR_WEIGHTS, _QUERIES_FOR_WEIGHTS = 12, 30_000, (600, 5000)
_STANDARD_ERRORS, _MOST_WEIGHT, _LEAST_WEIGHT = 5, 30, 0.45
_COORDINATE = re.compile(
    r"(?i)(^|[\W_])(lat|latitude|lon|lng|long|longitude|easting|northing)($|[\W_])|coord|utm|^[xyz]$"
)


class _Evidence(NamedTuple):
    """The least that clusters must show.

    Growth must `stall` by this factor, and the clusters must hold the `linked` share of the rows.
    They must remove the share `optimism` of the nearest row's error, and without them that error
    must be the share `noise` of a random row's.
    """

    stall: float
    linked: float
    optimism: float
    noise: float = 0.0


_EVIDENCE = [_Evidence(1.5, 0.5, 0.3), _Evidence(1.8, 0.9, 0.2)]
_WEAK_EVIDENCE = [_Evidence(1.25, 0.05, 0.15), _Evidence(2, 0.02, 0.03)]
_WEAK_EVIDENCE_IN_A_PLANE = [_Evidence(2.5, 0.05, 0.15)]  # where uneven density stalls it too
# Clusters that overlap barely stall. In few columns a grid of settings would pass for them, and
# so would classes, where those are many or have little noise.
_OVERLAP_EVIDENCE, _COLUMNS_FOR_OVERLAP = [_Evidence(1.06, 0.5, 0.27, noise=0.4)], 5
_MOST_CLASSES_FOR_OVERLAP = 10


class _Stall(NamedTuple):
    """The `factor` by which growth stalls, at what `radius`, and after how many `neighbors`."""

    factor: float
    radius: float
    neighbors: float


class _View(NamedTuple):
    """The rows in some `columns`, or in all. Clusters on a map are sites, whatever the targets."""

    points: Singles
    columns: tuple[str, ...] = ()
    is_first: bool = True
    is_a_map: bool = False


class Clusters(NamedTuple):
    """Each row's group, and the `columns` in which the groups showed, unless they are all."""

    groups: Integers
    columns: tuple[str, ...]


def find_clusters(examples: Examples, schema: Schema, asked: Integers) -> Clusters | None:
    """Look for clusters around the `asked` rows. No two of the `examples` may be equal.

    Clusters may nest, as copies do in subjects, so one row of each is looked at once more.
    """
    if (inner := _clearest_clusters(examples, schema, asked, True)) is None:
        return None
    rows = one_row_each(inner.groups)
    asked = np.flatnonzero(np.isin(inner.groups[rows], inner.groups[asked]))
    if (outer := _clearest_clusters(examples.take(rows), schema, asked, False)) is None:
        return inner
    return Clusters(outer.groups[places_among(rows, inner.groups)], outer.columns)


def _clearest_clusters(
    examples: Examples, schema: Schema, asked: Integers, is_first: bool
) -> Clusters | None:
    if len(examples) < _FEWEST_ROWS or len(asked) < _FEWEST_GROUPS:
        return None
    targets, clearest, least = comparable(examples.targets), None, 0.0
    if targets.dtype.kind != "f" and np.median(group_sizes(targets)) < _ROWS_OF_A_SMALL_CLASS:
        least = _STALL_IN_SMALL_CLASSES  # Such a class stalls the growth by itself.
    for view in _views(examples, schema):
        view = view._replace(is_first=view.is_first and is_first)
        if found := _clusters_in(view, targets, asked, least):
            least, clearest = found[0], Clusters(found[1], view.columns)
    return clearest


def _clusters_in(
    view: _View, targets: Array, asked: Integers, least: float
) -> tuple[float, Integers] | None:
    """Give the factor and the clusters of a stall that is clearer than the `least` one.

    Ever larger samples are tried, since a small one shows the edges of large clusters.
    """
    points, sizes = view.points, [len(targets)]
    while sizes[0] > 2 * _SMALLEST_SAMPLE:
        sizes.insert(0, max(_SMALLEST_SAMPLE, sizes[0] // _THINNING))
    few_classes = targets.dtype.kind == "f" or int(targets.max()) < _MOST_CLASSES_FOR_OVERLAP
    # Each further place to look is a further chance of a false alarm.
    weaker = (_WEAK_EVIDENCE if points.shape[1] > 2 else _WEAK_EVIDENCE_IN_A_PLANE) * view.is_first
    weaker += _OVERLAP_EVIDENCE * (points.shape[1] >= _COLUMNS_FOR_OVERLAP and few_classes)
    queries = asked[sample_rows(len(asked), min(_QUERIES, max(400, len(asked) // 4)))]
    for size in sizes:
        rows = sample_rows(len(points), size) if size < len(points) else np.arange(size)
        k = min(_NEIGHBORS, size // 2)
        distances, found = Index(points[rows]).query(points[queries], k + 1)
        # A query's own row is dropped only where it comes first. The thresholds were set that way.
        others = np.arange(k) + (rows[found[:, :1]] == queries[:, None])
        distances = np.take_along_axis(distances, others, 1)
        found = np.take_along_axis(found, others, 1)
        stall = _stall(distances, 1 if size == len(points) else 4)
        kinds = _EVIDENCE + weaker if size == len(points) else _EVIDENCE
        enough = [each for each in kinds if stall.factor >= each.stall]
        if not enough or stall.factor < _CLEARER * least:
            continue
        widening = _widening_clusters(points, stall, size)
        # Any smooth target would seem to be flattered by clusters that are wide enough.
        *_, groups = islice(widening, _WIDENINGS_JUDGED)
        linked, optimism, noise = _optimism(groups, targets, queries, rows[found])
        if any(
            linked >= each.linked
            and (view.is_a_map or (optimism >= each.optimism and noise >= each.noise))
            for each in enough
        ):
            # Where few rows are linked, a wider radius would only gather the densest regions.
            return stall.factor, [groups, *(widening if linked > 0.5 else ())][-1]
    return None


def neighbor_gaps(distances: Floats) -> tuple[Floats, Floats, Floats]:
    """Give the distances lifted off 0, the log ratio of each to the next, and that times its rank.

    Among independent rows, the last are exponential with the mean 1 / dimension.
    """
    distances = distances + 1e-4 * distances[:, -1:] + 1e-30
    gaps = np.diff(np.log(distances))
    return distances, gaps, gaps * np.arange(1, gaps.shape[1] + 1)


def _stall(distances: Floats, smallest: int) -> _Stall:
    """Find where the neighborhoods' growth stalls most, from the `smallest` rank on."""
    distances, gaps, scaled = neighbor_gaps(distances)
    stalls = {}
    for rank in (1, 2, 4, 8, 16):
        if smallest <= rank <= gaps.shape[1] / 3:
            here = scaled[:, rank - 1 : 2 * rank - 1].mean(axis=1)
            beyond = scaled[:, 2 * rank - 1 :].mean(axis=1)
            if standard_errors(here - beyond) > 3:
                stalls[rank] = here.mean() / (beyond.mean() + 1e-30)
    if not stalls:
        return _Stall(1.0, 0.0, 1.0)
    rank, rows = max(stalls, key=stalls.__getitem__), np.arange(len(gaps))
    edges = rank - 1 + scaled[:, rank - 1 : 3 * rank].argmax(axis=1)
    inner, outer = distances[rows, edges], distances[rows, edges + 1]
    weights = gaps[rows, edges] ** 2
    radius, edge = (
        float(np.quantile(each, 0.6, weights=weights, method="inverted_cdf"))
        for each in (np.sqrt(inner * outer), edges)
    )
    return _Stall(stalls[rank], radius, edge + 1)


def _widening_clusters(points: Singles, stall: _Stall, size: int) -> Iterator[Integers]:
    """Cluster a sample some times as large as the `size` of the one that showed the stall.

    Where clusters overlap, a row that is parted from its own would flatter the test. So the radius
    widens until few more clusters merge, or they are well past the size that the stall suggests.
    """
    count = min(len(points), 2 * _THINNING * size)
    rows = sample_rows(len(points), count) if count < len(points) else np.arange(count)
    distances, nearest = np.zeros((count, 1)), rows[:, None]
    if count < len(points):
        distances, nearest = Index(points[rows]).query(points, 1)
    step = 1 + _WIDENING / np.sqrt(max(points.shape[1], 8))  # Distances vary less in wide rows.
    radii, before = stall.radius * step ** np.arange(_MOST_WIDENINGS), np.inf
    for radius, groups in zip(radii, average_linkage(points[rows], radii), strict=True):
        if groups.max() < before / 2 < np.inf:  # In many dimensions, all clusters merge at once.
            return
        alone = -1 - np.arange(len(points))
        yield renumbered(np.where(distances[:, 0] <= radius, groups[nearest[:, 0]], alone))
        sizes = np.bincount(groups)[groups]
        neighbors = np.median(sizes[sizes > 1]) - 1 if sizes.max() > 1 else 0
        # Many clusters give a tight bound, in which even a few parted rows would show.
        is_delicate = groups.max() > _MANY_GROUPS and stall.factor < _CLEAR_STALL
        oversize = _DELICATE_OVERSIZE if is_delicate else _OVERSIZE
        most = oversize * stall.neighbors * count / size + 2
        if groups.max() > _FEW_MERGES * before or neighbors >= most:
            return
        before = groups.max()


def _optimism(
    groups: Integers, targets: Array, queries: Integers, neighbors: Integers
) -> tuple[float, float, float]:
    """Give the share of queries that are linked, the share of error removed, and the noise.

    The error is that of the nearest row's target, against that of the nearest in another cluster.
    """
    sizes = np.bincount(groups)
    outside = groups[neighbors] != groups[queries, None]
    linked = ~outside[:, 0] & outside.any(axis=1)
    n_classes = 2 if targets.dtype.kind == "f" else count_groups(targets)
    if (
        np.count_nonzero(sizes > 1) < _FEWEST_GROUPS + n_classes - 2
        or sizes.max() > len(groups) / 2
        or are_the_classes(groups, targets)
    ):
        return 0.0, 0.0, 0.0
    near = differences(targets, queries, neighbors[:, 0])
    far = differences(targets, queries, neighbors[np.arange(len(queries)), outside.argmax(axis=1)])
    gains = group_means((far - near)[linked], groups[queries[linked]])
    optimism = 1 - near.mean() / (far.mean() or 1.0)
    # A few clusters cannot show more than that each has one target, and some next one another.
    if standard_errors(gains) <= (1 if optimism > 0.9 else 2):
        return linked.mean(), 0.0, 0.0
    return linked.mean(), optimism, far.mean() / chance_difference(targets)


class _Columns:
    """The numbers and categories of some rows, with their distinct `values` in a `sample`."""

    def __init__(self, features: Features) -> None:
        self.rows = sample_rows(len(features), _ROWS_FOR_SCALES)
        self._whole, self.sample = (
            [*each.numbers.T, *each.categories.T] for each in (features, features.take(self.rows))
        )
        self.values = [np.unique(each[~np.isnan(each)]) for each in self.sample]
        numbers = enumerate(self.values[: features.numbers.shape[1]])
        self.measured = [j for j, each in numbers if len(each) >= _FEWEST_MEASURED_VALUES]
        self._rng = np.random.default_rng(0)

    def points(self, view: list[int]) -> Singles:
        return np.stack([_coordinate(self._whole[j], self.sample[j], self._rng) for j in view], 1)


def _are_wide_vectors(features: Features, schema: Schema) -> bool:
    is_wide = features.numbers.shape[1] > _WIDEST_TABLE
    return is_wide and bool(schema.row_shape or len(schema.used) == 1)


def measurements(features: Features, schema: Schema) -> tuple[Singles | None, list[int]]:
    """Give the measured columns on a common scale, if any, and those in which copies may differ.

    A column with few values for its rows holds settings or labels, and noise would have added more.
    """
    if _are_wide_vectors(features, schema):
        numbers = features.numbers
        ranges = np.fmax.reduce(numbers).astype(float) - np.fmin.reduce(numbers)
        return _projected(numbers, np.where(ranges > 0, ranges, np.inf)), [*range(len(ranges))]
    columns = _Columns(features)
    fewest = min(len(features) ** 0.5, _VALUES_OF_A_FINE_COLUMN)
    fine = [j for j in columns.measured if len(columns.values[j]) >= fewest]
    return _projected(columns.points(columns.measured)) if fine else None, fine


def _views(examples: Examples, schema: Schema) -> Iterator[_View]:
    """Columns that vary within a cluster can hide it, so several sets are tried."""
    features = examples.features
    if features.embedded.shape[1]:
        yield _View(_projected(features.embedded))
    if _are_wide_vectors(features, schema):
        yield _View(_projected(features.numbers))
        return
    names = [*schema.number_sources, *(column.name for column in schema.categories)]
    columns = _Columns(features)
    values, measured, points = columns.values, columns.measured, columns.points
    varying = [j for j, each in enumerate(values) if len(each) > 1]

    def named(view: list[int]) -> tuple[str, ...]:
        return () if view == measured else tuple(dict.fromkeys(names[j] for j in view))

    if measured:
        yield _View(_projected(plain := points(measured)))
        if 2 < len(measured) <= _WIDEST_TABLE and (weights := _weights(plain)) is not None:
            heavy = weights > _LEAST_WEIGHT
            if heavy.sum() > 1:
                yield _View((plain * weights)[:, heavy], named([*compress(measured, heavy)]), False)
    # A subject's fixed attributes repeat, while its measurements vary.
    targets, narrow = comparable(examples.targets[columns.rows]), measured[:_WIDEST_TABLE]
    repeating = [j for j in narrow if len(values[j]) <= len(targets) / 3]
    telling = [j for j in repeating if _repeats_with_target(columns.sample[j], targets)]
    for view in [repeating] if telling == repeating else [repeating, telling]:
        if 1 < len(view) < len(measured):
            yield _View(points(view), named(view), False)
    if len(places := [j for j in measured if _COORDINATE.search(names[j])]) == 2:
        yield _View(points(places), named(places), False, is_a_map=True)
    if len(coarse := [j for j in varying if j not in measured]) > 3:
        yield _View(_projected(points(coarse)), named(coarse) if measured else (), not measured)


def _weights(points: Singles) -> Singles | None:
    """Weigh the columns in which near rows agree most, or give None if all are alike in that.

    Each round scales the columns by the differences between the nearest rows of the last one.
    """
    points = points[sample_rows(len(points), _ROWS_FOR_WEIGHTS)]
    weights = np.ones(points.shape[1], np.float32)
    queries = points[: int(np.clip(len(points) // 4, *_QUERIES_FOR_WEIGHTS))]
    for done in range(_REWEIGHTINGS):
        nearest = Index(points * weights).query(queries * weights, 3)[1][:, 1:]
        squares = np.square(points[nearest] - queries[:, None]).mean(axis=(0, 1)) + 1e-12
        squares = np.maximum(squares, squares.max() / _MOST_WEIGHT**2)
        change = squares * weights**2
        weights = np.sqrt(squares.min() / squares)
        if change.max() < (1 + _STANDARD_ERRORS / np.sqrt(len(queries))) * change.min():
            if not done:
                return None
            break
    # Squared, since a column that tells nothing should count for less than its spread.
    return np.minimum(weights / np.quantile(weights, 0.75, method="higher"), 1) ** 2


def _coordinate(column: Array, sample: Array, rng: np.random.Generator) -> Singles:
    """Standardize a column, with its tails compressed and its rounding undone by dither."""
    present = sample[~np.isnan(sample)].astype(np.float64)
    unit = np.abs(present).max()
    center = np.median(present / unit)
    spread = 2 * np.abs(present / unit - center).mean()

    def compressed(values: Array) -> Singles:
        with np.errstate(over="ignore"):
            scaled = ((values / unit - center) / spread).clip(-1e30, 1e30)
        return np.arcsinh(np.nan_to_num(scaled.astype(np.float32), copy=False))

    known = compressed(present)
    step = np.median(np.diff(np.unique(known)))
    return (compressed(column) + step * rng.random(len(column), np.float32)) / known.std()


def _projected(points: Array, units: Floats | float | None = None) -> Singles:
    """Keep wide rows' distances roughly, in fewer columns, after dividing them by `units`."""
    if points.shape[1] <= _WIDEST_TABLE:
        return points
    axes = np.random.default_rng(0).standard_normal((points.shape[1], _PROJECTED_WIDTH), np.float32)
    if units is None:
        units = max(abs(float(np.nanmin(points))), abs(float(np.nanmax(points)))) or 1.0
    blocks = np.array_split(points, 1 + points.size // 2**20)
    scaled = (each / units for each in blocks)
    return np.concatenate([np.nan_to_num(each).astype(np.float32) @ axes for each in scaled])


def _repeats_with_target(column: Array, targets: Array) -> bool:
    """Tell whether equal values predict the target better than values a little apart do."""
    first, second = adjacent_pairs(column)
    lag = len(first) // 20
    gains = differences(targets, first[:-lag], second[lag:])
    gains -= differences(targets, first, second)[:-lag]
    return standard_errors(gains[(column[first] == column[second])[:-lag]]) > 2


def average_linkage(points: Array, radii: Iterable[float]) -> Iterator[Integers]:
    """Give the clusters at each of some rising radii.

    Clusters merge while the root mean square distance between their rows is within the radius, so
    unlike chains of near rows they cannot spread. Each round merges all mutual nearest pairs.
    """
    centers, variances = points.astype(np.float64), np.zeros(len(points))
    sizes, parents = np.ones(len(points)), np.arange(len(points))
    for radius in radii:
        active = np.flatnonzero(parents == np.arange(len(points)))
        while len(active) > 1:
            nearest, distances = _nearest_clusters(centers[active], np.sqrt(variances[active]))
            places, near = np.arange(len(active)), distances <= radius
            mutual = near & (nearest[nearest] == places) & (places < nearest)
            if not mutual.any():
                break
            kept, gone = active[mutual], active[nearest[mutual]]
            share, shift = sizes[gone] / (sizes[kept] + sizes[gone]), centers[gone] - centers[kept]
            variances[kept] += share * (variances[gone] - variances[kept])
            variances[kept] += share * (1 - share) * np.square(shift).sum(axis=1)
            centers[kept] += share[:, None] * shift
            sizes[kept] += sizes[gone]
            parents[gone], near[nearest[mutual]] = kept, False
            active = active[near]
        while (parents != (grandparents := parents[parents])).any():
            parents = grandparents
        yield (np.cumsum(parents == np.arange(len(points))) - 1)[parents]


def _nearest_clusters(centers: Array, spreads: Array) -> tuple[Integers, Array]:
    """The mean squared distance of two clusters is that of their centers, plus both variances."""
    rows = np.column_stack([centers, spreads]).astype(np.float32)
    queries = np.column_stack([centers, np.zeros(len(centers))]).astype(np.float32)
    distances, found = Index(rows).nearest(queries, 1, own_rows(slice(0, len(rows))))
    return found[:, 0], np.hypot(distances[:, 0], spreads)
