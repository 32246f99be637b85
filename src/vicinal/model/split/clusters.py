"""Tight clusters of rows with like targets: near-copies, subjects with no id, sampling sites.

Among independent rows, the count of neighbors grows with the distance as a power, the intrinsic
dimension, which only falls as the neighborhood widens. Past the edge of a cluster the count stalls
and then grows faster again. docs/dependence.md gives the rule.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats
from vicinal.data.dataset import Examples, Schema
from vicinal.model.split.groups import (
    Codes,
    Rows,
    count_groups,
    group_means,
    group_sizes,
    one_row_each,
    renumbered,
    sample_rows,
)
from vicinal.model.split.linkage import average_linkage
from vicinal.model.split.resemblance import (
    are_the_classes,
    chance_difference,
    comparable,
    differences,
    standard_errors,
)
from vicinal.model.split.views import Points, View, views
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
# Clusters that overlap barely stall. In few columns a grid of settings would pass for them, and
# so would classes, where those are many or have little noise.
_OVERLAP_EVIDENCE, _COLUMNS_FOR_OVERLAP = [_Evidence(1.06, 0.5, 0.27, noise=0.4)], 5
_MOST_CLASSES_FOR_OVERLAP = 10


class _Stall(NamedTuple):
    """The `factor` by which growth stalls, at what `radius`, and after how many `mates`."""

    factor: float
    radius: float
    mates: float


class Clusters(NamedTuple):
    """Each row's group, and the `columns` in which the groups showed, unless they are all."""

    groups: Codes
    columns: tuple[str, ...]


def find_clusters(examples: Examples, schema: Schema, asked: Rows) -> Clusters | None:
    """Look for clusters around the `asked` rows. No two of the `examples` may be equal.

    Clusters may nest, as copies do in subjects, so one row of each is looked at once more.
    """
    if (inner := _clearest_clusters(examples, schema, asked, True)) is None:
        return None
    rows = one_row_each(inner.groups)
    asked = np.flatnonzero(np.isin(inner.groups[rows], inner.groups[asked]))
    if (outer := _clearest_clusters(examples.take(rows), schema, asked, False)) is None:
        return inner
    return Clusters(outer.groups[np.argsort(inner.groups[rows])][inner.groups], outer.columns)


def _clearest_clusters(
    examples: Examples, schema: Schema, asked: Rows, is_first: bool
) -> Clusters | None:
    if len(examples) < _FEWEST_ROWS or len(asked) < _FEWEST_GROUPS:
        return None
    targets, clearest, least = comparable(examples.targets), None, 0.0
    if targets.dtype.kind != "f" and np.median(group_sizes(targets)) < _ROWS_OF_A_SMALL_CLASS:
        least = _STALL_IN_SMALL_CLASSES  # Such a class stalls the growth by itself.
    for view in views(examples, schema):
        view = view._replace(is_first=view.is_first and is_first)
        if found := _clusters_in(view, targets, asked, least):
            least, clearest = found[0], Clusters(found[1], view.columns)
    return clearest


def _clusters_in(
    view: View, targets: NDArray[Any], asked: Rows, least: float
) -> tuple[float, Codes] | None:
    """Give the factor and the clusters of a stall that is clearer than the `least` one.

    Ever larger samples are tried, since a small one shows the edges of large clusters.
    """
    points, sizes = view.points, [len(targets)]
    while sizes[0] > 2 * _SMALLEST_SAMPLE:
        sizes.insert(0, max(_SMALLEST_SAMPLE, sizes[0] // _THINNING))
    few_classes = targets.dtype.kind == "f" or int(targets.max()) < _MOST_CLASSES_FOR_OVERLAP
    queries = asked[sample_rows(len(asked), min(_QUERIES, max(400, len(asked) // 4)))]
    for size in sizes:
        rows = sample_rows(len(points), size) if size < len(points) else np.arange(size)
        k = min(_NEIGHBORS, size // 2)
        distances, found = Index(points[rows]).query(points[queries], k + 1)
        others = np.arange(k) + (rows[found[:, :1]] == queries[:, None])
        distances = np.take_along_axis(distances, others, 1)
        found = np.take_along_axis(found, others, 1)
        stall = _stall(distances, 1 if size == len(points) else 4)
        # Each further place to look is a further chance of a false alarm.
        is_first_place = size == len(points) and view.is_first and points.shape[1] > 2
        may_overlap = (
            size == len(points) and points.shape[1] >= _COLUMNS_FOR_OVERLAP and few_classes
        )
        kinds = _EVIDENCE + _WEAK_EVIDENCE * is_first_place + _OVERLAP_EVIDENCE * may_overlap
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


def _stall(distances: Floats, smallest: int) -> _Stall:
    """Find where the neighborhoods' growth stalls most, from the `smallest` rank on."""
    distances = distances + 1e-4 * distances[:, -1:] + 1e-30
    gaps = np.diff(np.log(distances))
    # Among independent rows, each of these has the mean 1 / dimension.
    scaled = gaps * np.arange(1, gaps.shape[1] + 1)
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


def _widening_clusters(points: Points, stall: _Stall, size: int) -> Iterator[Codes]:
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
        mates = np.median(sizes[sizes > 1]) - 1 if sizes.max() > 1 else 0
        # Many clusters give a tight bound, in which even a few parted rows would show.
        is_delicate = groups.max() > _MANY_GROUPS and stall.factor < _CLEAR_STALL
        most = (_DELICATE_OVERSIZE if is_delicate else _OVERSIZE) * stall.mates * count / size + 2
        if groups.max() > _FEW_MERGES * before or mates >= most:
            return
        before = groups.max()


def _optimism(
    groups: Codes, targets: NDArray[Any], queries: Rows, neighbors: Rows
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
