"""The shape of the rows in the model's own space, and what it means for the rows needed.

The shared graph does not serve here. It lists duplicates as separate neighbors and hides a row's
own group, and both would distort the ratios of distances.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array, Floats, Integers, error_unit, midranks
from vicinal.base.threads import one_blas_thread
from vicinal.data.dataset import Label
from vicinal.data.pictures.files import picture_shape
from vicinal.findings.context import ReportContext
from vicinal.findings.dimension.intrinsic import IntrinsicDimension, depth_for, intrinsic_dimension
from vicinal.learning.pca.solvers import Decomposition, decompose
from vicinal.model.fitted import Fitted
from vicinal.search.index import Index

METHOD = """
Everything is measured in the model's own space, on at most 30,000 training rows, with equal points
merged. Noise columns count as dimensions as far as they have weight. A learned distance, and rows
of one group or period, make neighbors look nearer than a new row would find them.

The intrinsic dimension is Levina and Bickel's estimate from 20 neighbors. If many distances are
tied, or if it differs by a factor of over 1.5 from TwoNN or from a line through the log distances
of ranks 5 to 100, that line is used instead. The estimates run low: by about a fifth at 10
dimensions, and by more above that or with few rows. The rows needed assume independent points of
smooth density, whose nearest distance shrinks as n^(-1/d).
"""

MOST_OF_THE_VARIANCE = 0.9

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 500, 30_000, 4_000_000
_WIDTH_OF_WORDS = 400
_QUERIES = 2000
_FEWEST_TO_CONTRAST = 10
_BINS = 40
_MAPPED_ROWS, _FEWEST_TEST_ROWS_TO_MAP = 800, 50
_FEWEST_TO_COMPARE = 30
# Numbers of principal components.
_ALL_IF_FEWER, _SOUGHT_OF_MANY, _MOST_LISTED = 1000, 30, 200
_EIGENPICTURES = 7
_FEWEST_PICTURES, _MOST_PICTURES, _MOST_PIXELS = 100, 2000, 5_000_000


@dataclass(frozen=True)
class Concentration:
    """Distances between distinct rows, in units of the median distance between two random ones.

    `ratio` is the median distance to the nearest row. `nearest` and `random` are histograms of
    shares with these `edges`, and their last bin also holds all larger distances.
    """

    ratio: float
    edges: Floats
    nearest: Floats
    random: Floats


@dataclass(frozen=True)
class RowsNeeded:
    """Textbook figures for a whole dimension d, which describe distances only.

    Halving the nearest distance takes d `doublings` of the rows. Ten times the rows shorten it by
    the share `nearer_at_ten_times`.
    """

    doublings: int
    nearer_at_ten_times: float


@dataclass(frozen=True)
class Spectrum:
    """The variance `shares` of up to 200 principal components, and the number `needed` for 90%."""

    shares: Floats
    needed: int | None


@dataclass(frozen=True)
class Map:
    """The `points` and `targets` of some rows of a `part`, on the first two principal components.

    They are `flattered` if their own targets shaped the space. `agreement` is the share of points
    whose nearest point has their class, averaged over the classes, or for regression the rank
    correlation with the nearest point's value. With shuffled targets it would be `chance`.
    """

    part: Literal["training", "test"]
    flattered: bool
    points: Floats
    targets: tuple[Label | None, ...]
    agreement: float | None
    chance: float | None


@dataclass(frozen=True)
class Dimension:
    """How a sample of training `rows` fills the space in which the model measures distance.

    They make `distinct_rows` points, which differ in so many `coordinates`. A part is None where
    there are too few points or directions for it.
    """

    rows: int
    distinct_rows: int
    coordinates: int
    intrinsic: IntrinsicDimension
    rows_needed: RowsNeeded | None = None
    concentration: Concentration | None = None
    spectrum: Spectrum | None = None
    map: Map | None = None


def measure_dimension(context: ReportContext) -> Dimension:
    fitted, rng = context.fitted, context.rng()
    with progress.task("Measuring the dimension"), one_blas_thread():
        most = np.clip(
            _MOST_CELLS // context.search_width(_WIDTH_OF_WORDS), _FEWEST_ROWS, _MOST_ROWS
        )
        sample = rng.permutation(len(fitted.training))[:most]
        vectors = context.distance.transform(fitted.training.features.take(sample))
        unit = error_unit(vectors if isinstance(vectors, np.ndarray) else vectors.data)
        vectors = vectors.astype(np.float64) / unit  # so that no square overflows
        firsts = _distinct(vectors)
        points, width = vectors[firsts], int((vectors.max(axis=0) != vectors.min(axis=0)).sum())
        if len(firsts) == 1:
            return Dimension(len(sample), 1, 0, IntrinsicDimension(None, reason="few rows"))
        metric = context.distance.metric
        # Each query finds itself first.
        near = Index(points, metric).query(points[:_QUERIES], depth_for(len(firsts)) + 1)[0][:, 1:]
        intrinsic = intrinsic_dimension(near, len(firsts), width)
        found, d = _leading_axes(vectors, fitted.provenance.seed), intrinsic.whole
        return Dimension(
            len(sample),
            len(firsts),
            width,
            intrinsic,
            RowsNeeded(d, 1 - 10 ** (-1 / d)) if d else None,
            _concentration(points, near[:, 0], metric, rng),
            _spectrum(found) if found.shares[0] else None,
            _map(context, found, points, sample[firsts], unit),
        )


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
    context: ReportContext, found: Decomposition, vectors: Any, rows: Integers, unit: float
) -> Map | None:
    """Map the test rows instead where training rows were drawn toward their own targets."""
    fitted, classes = context.fitted, context.fitted.schema.target.classes
    if np.count_nonzero(found.shares) < 2:
        return None
    learned = context.distance.is_learned
    part: Literal["training", "test"] = "training"
    vectors, targets = vectors[:_MAPPED_ROWS], fitted.training.targets[rows[:_MAPPED_ROWS]]
    if learned and not fitted.evaluation.reused and len(fitted.test) >= _FEWEST_TEST_ROWS_TO_MAP:
        test = fitted.test.take(context.rng().permutation(len(fitted.test))[:_MAPPED_ROWS])
        vectors = context.distance.transform(test.features).astype(np.float64) / unit
        firsts = _distinct(vectors)
        vectors, targets, part = vectors[firsts], test.targets[firsts], "test"
    axes = found.components[:2].T / found.spreads[0]
    if isinstance(vectors, np.ndarray):
        points = (vectors - found.mean) @ axes
    else:
        points = vectors @ axes - found.mean @ axes
    names = targets.tolist()
    if classes:
        names = [classes[number] if number >= 0 else None for number in names]
    agreement = _agreement(points, targets, bool(classes))
    return Map(part, learned and part == "training", points.round(4), tuple(names), *agreement)


def _leading_axes(vectors: Any, seed: int) -> Decomposition:
    """All axes where that is cheap, and else the first few."""
    side = min(vectors.shape)
    if side <= (_ALL_IF_FEWER if isinstance(vectors, np.ndarray) else _SOUGHT_OF_MANY):
        return decompose(vectors, side)
    return decompose(vectors, _SOUGHT_OF_MANY, solver="randomized", seed=seed)


def _spectrum(found: Decomposition) -> Spectrum:
    shares = found.shares[found.shares > 0]
    needed = int(np.searchsorted(shares.cumsum(), MOST_OF_THE_VARIANCE)) + 1
    return Spectrum(shares[:_MOST_LISTED], needed if needed <= len(shares) else None)


def _agreement(
    points: Floats, targets: Array, are_classes: bool
) -> tuple[float, float] | tuple[None, None]:
    n = len(points)
    if n < _FEWEST_TO_COMPARE or targets.min() == targets.max():
        return None, None
    gaps = np.hypot(*(points[:, None] - points).T)
    np.fill_diagonal(gaps, np.inf)
    nearest = gaps.argmin(axis=1)
    if are_classes:
        # Classes count equally, or a rare one could not move the figure.
        _, which, counts = np.unique(targets, return_inverse=True, return_counts=True)
        shares, paired = np.bincount(which, targets[nearest] == targets) / counts, counts > 1
        if np.count_nonzero(paired) < 2:
            return None, None
        return float(shares[paired].mean()), float((counts[paired].mean() - 1) / (n - 1))
    ranks = midranks(targets)
    own, others = ranks - ranks.mean(), ranks[nearest] - ranks[nearest].mean()
    return float(own @ others / (np.linalg.norm(own) * np.linalg.norm(others) or 1)), 0.0


def eigenpictures(fitted: Fitted) -> tuple[Floats, Floats, bool] | None:
    """The mean picture, the leading components, and whether those are the model's own.

    They can show people, so no record holds them.
    """
    if picture_shape(fitted.schema.row_shape or ()) is None:
        return None
    stored = fitted.training.features.numbers
    count = np.clip(_MOST_PIXELS // stored.shape[1], _FEWEST_PICTURES, _MOST_PICTURES)
    pixels = stored[:count]
    if pixels.dtype.kind == "f":
        pixels = np.where(np.isnan(pixels), np.nanmin(pixels), pixels)
    own = None if fitted.schema.embedder else fitted.predictor.distance.principal_axes()
    if own:
        return own[0], own[1].T[:_EIGENPICTURES].astype(np.float64), True
    with one_blas_thread():
        wanted = min(_EIGENPICTURES, *pixels.shape)
        found = decompose(pixels, wanted, solver="randomized", seed=fitted.provenance.seed)
    return found.mean, found.components[found.spreads > 0], False
