"""The shape of the rows in the model's own space, and what it means for the rows needed.

The shared graph does not serve here. It lists duplicates as separate neighbors and hides a row's
own group, and both would distort the ratios of distances.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers, error_unit
from vicinal.findings.dimension.growth import IntrinsicDimension, depth_for, intrinsic_dimension
from vicinal.findings.dimension.spectrum import Map, Spectrum, leading_axes, map_of, spectrum_of
from vicinal.findings.graph import search_width
from vicinal.findings.study import Study
from vicinal.learning.pca.solvers import Decomposition
from vicinal.search.index import Index

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 500, 30_000, 4_000_000
_WIDTH_OF_WORDS = 400
_QUERIES = 2000
_FEWEST_TO_CONTRAST = 10
_BINS = 40
_MAPPED_ROWS, _FEWEST_TEST_ROWS_TO_MAP = 800, 50


@dataclass(frozen=True)
class Concentration:
    """Distances between distinct rows, in units of the median distance between two random ones.

    Attributes
    ----------
    ratio : float
        The median distance to the nearest row. Near 1, no row is much nearer than any other.
    edges : array of float
        The edges of equal bins. The last bin also holds all larger distances.
    nearest, random : array of float
        The share in each bin of the distances to the nearest row, and to a random one.
    """

    ratio: float
    edges: Floats
    nearest: Floats
    random: Floats


@dataclass(frozen=True)
class RowsNeeded:
    """Textbook figures for the dimension d, as a whole number. They describe distances only.

    Attributes
    ----------
    doublings : int
        How often the rows must double to halve the distance to the nearest one: d times.
    nearer_at_ten_times : float
        The share by which ten times the rows shorten that distance: 1 - 10^(-1/d).
    """

    doublings: int
    nearer_at_ten_times: float


@dataclass(frozen=True)
class Dimension:
    """How the training rows fill the space in which the model measures distance.

    Attributes
    ----------
    rows : int
        The training rows that were looked at: all, or a random sample.
    distinct_rows : int
        How many different points they make.
    coordinates : int
        The number of coordinates in which they differ.
    intrinsic : IntrinsicDimension
    rows_needed : RowsNeeded or None
        None without an estimate of the dimension.
    concentration : Concentration or None
        None for under 10 distinct rows.
    spectrum : Spectrum or None
        None if all rows are at one point.
    map : Map or None
        None if all rows lie on one line.
    """

    rows: int
    distinct_rows: int
    coordinates: int
    intrinsic: IntrinsicDimension
    rows_needed: RowsNeeded | None = None
    concentration: Concentration | None = None
    spectrum: Spectrum | None = None
    map: Map | None = None


def measure_dimension(study: Study) -> Dimension:
    fitted, rng = study.fitted, study.rng()
    with progress.task("Measuring the dimension"), threadpool_limits(1):
        sample = rng.permutation(len(fitted.training))[: _affordable_rows(study)]
        vectors = study.distance.transform(fitted.training.features.take(sample))
        unit = error_unit(vectors if isinstance(vectors, np.ndarray) else vectors.data)
        vectors = _in_units(vectors, unit)
        firsts = _distinct(vectors)
        points, width = vectors[firsts], _varying_columns(vectors)
        if len(firsts) == 1:
            return Dimension(len(sample), 1, 0, IntrinsicDimension(None, reason="few rows"))
        metric = study.distance.metric
        # Each query finds itself first.
        near = Index(points, metric).query(points[:_QUERIES], depth_for(len(firsts)) + 1)[0][:, 1:]
        intrinsic = intrinsic_dimension(near, len(firsts), width)
        found = leading_axes(vectors, fitted.provenance.seed)
        return Dimension(
            len(sample),
            len(firsts),
            width,
            intrinsic,
            _rows_needed(intrinsic.whole),
            _concentration(points, near[:, 0], metric, rng),
            spectrum_of(found) if found.shares[0] else None,
            _map(study, found, points, sample[firsts], unit),
        )


def _affordable_rows(study: Study) -> int:
    width = search_width(study.fitted, _WIDTH_OF_WORDS)
    return int(np.clip(_MOST_CELLS // width, _FEWEST_ROWS, _MOST_ROWS))


def _in_units(vectors: Any, unit: float) -> Any:
    """Divide by a power of two, so that no square overflows."""
    return vectors.astype(np.float64) / unit


def _distinct(vectors: Any) -> Integers:
    """The first of each set of equal vectors. Rows that differ can still give equal vectors."""
    if isinstance(vectors, np.ndarray):
        keys = [row.tobytes() for row in vectors + 0.0]
    else:
        vectors.sort_indices()
        cells = np.column_stack([vectors.indices, vectors.data])
        keys = [cells[start:end].tobytes() for start, end in pairwise(vectors.indptr)]
    firsts: dict[bytes, int] = {}
    for row, key in enumerate(keys):
        firsts.setdefault(key, row)
    return np.fromiter(firsts.values(), np.intp)


def _varying_columns(vectors: Any) -> int:
    return int((vectors.max(axis=0) != vectors.min(axis=0)).sum())


def _rows_needed(dimension: int | None) -> RowsNeeded | None:
    return None if dimension is None else RowsNeeded(dimension, 1 - 10 ** (-1 / dimension))


def _concentration(
    points: Any, nearest: Floats, metric: str, rng: np.random.Generator
) -> Concentration | None:
    n = points.shape[0]
    if n < _FEWEST_TO_CONTRAST:
        return None
    pairs = np.clip(n, _FEWEST_ROWS, _QUERIES)
    ones = rng.integers(n, size=pairs)
    gaps = abs(points[ones] - points[(ones + rng.integers(1, n, size=pairs)) % n])
    apart = gaps.sum(axis=1) if metric == "manhattan" else np.sqrt((gaps * gaps).sum(axis=1))
    if not (typical := np.median(apart)):
        return None
    nearest, apart = nearest / typical, apart / typical
    edges = np.linspace(0, np.clip(np.quantile(apart, 0.99), 1.2, 3), _BINS + 1)
    near, far = (np.histogram(a.clip(max=edges[-1]), edges)[0] / len(a) for a in (nearest, apart))
    return Concentration(float(np.median(nearest)), edges, near, far)


def _map(
    study: Study, found: Decomposition, points: Any, rows: Integers, unit: float
) -> Map | None:
    """Map the test rows where training rows were drawn toward their own targets."""
    fitted = study.fitted
    if np.count_nonzero(found.shares) < 2:
        return None
    target, learned = fitted.schema.target, study.distance.is_learned
    if not learned or fitted.evaluation.reused or len(fitted.test) < _FEWEST_TEST_ROWS_TO_MAP:
        targets = fitted.training.targets[rows[:_MAPPED_ROWS]]
        return map_of(found, points[:_MAPPED_ROWS], targets, target, "training", learned)
    test = fitted.test.take(study.rng().permutation(len(fitted.test))[:_MAPPED_ROWS])
    vectors = _in_units(study.distance.transform(test.features), unit)
    firsts = _distinct(vectors)
    return map_of(found, vectors[firsts], test.targets[firsts], target, "test", False)
