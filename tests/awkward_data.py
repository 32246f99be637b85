"""Seeded data that strains a search: a shape of cloud, then distortions stacked at random."""

import numpy as np


def low_rank(rng, n, d):
    spectrum = 0.8 ** np.arange(d)
    return rng.normal(size=(n, d)) * spectrum @ np.linalg.qr(rng.normal(size=(d, d)))[0]


def clusters(rng, n, d):
    centers = rng.normal(size=(6, d)) * 10.0 ** rng.integers(0, 9)
    return centers[rng.integers(0, 6, n)] + rng.normal(size=(n, d))


def sphere(rng, n, d):
    rows = rng.normal(size=(n, d))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


CLOUDS = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "cauchy": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "lattice": lambda rng, n, d: rng.integers(0, 3, (n, d)).astype(float),
    "tenths": lambda rng, n, d: rng.integers(0, 6, (n, d)) / 10,
    "rare ones": lambda rng, n, d: (rng.random((n, d)) < 0.03).astype(float),
    "few rows": lambda rng, n, d: rng.normal(size=(3, d))[rng.integers(0, 3, n)],
    "line": lambda rng, n, d: np.outer(rng.integers(0, n, n), rng.normal(size=d)),
    "many scales": lambda rng, n, d: rng.normal(size=(n, d)) * np.exp(8 * rng.normal(size=(n, 1))),
    "low rank": low_rank,
    "clusters": clusters,
    "sphere": sphere,
}


def with_outliers(rng, rows):
    return rows * np.where(rng.random((len(rows), 1)) < 0.02, 10.0 ** rng.integers(1, 13), 1)


def with_copies(rng, rows):
    return np.where(rng.random((len(rows), 1)) < 0.6, rows[0], rows)


def with_near_copies(rng, rows):
    return np.where(
        rng.random((len(rows), 1)) < 0.5, rows[0] * (1 + 1e-13 * rows.clip(-9, 9)), rows
    )


DISTORTIONS = (
    with_outliers,
    with_copies,
    with_near_copies,
    lambda rng, rows: rows + 10.0 ** rng.integers(0, 10),
    lambda rng, rows: rows * 10.0 ** rng.uniform(-3, 3, rows.shape[1]),
    lambda rng, rows: rows * (rng.random(rows.shape[1]) < 0.5),
    lambda rng, rows: rows.astype(np.float32),
)


def draw(seed, width, size=None, queries=21):
    """Rows, and queries of which some are rows and some are far away."""
    rng = np.random.default_rng([seed, width])
    size = size or int(rng.integers(200, 1500))
    points = list(CLOUDS.values())[seed % len(CLOUDS)](rng, size + queries, width)
    for distortion in DISTORTIONS:
        if rng.random() < 0.2:
            points = distortion(rng, points)
    rows, asked = points[:size], points[size:].copy()
    asked[:4] = rows[rng.integers(0, size, 4)]
    asked[4:7] *= np.array([[3], [100], [1e7]], asked.dtype)
    return rows, asked


NARROW_TYPES = [np.uint8, np.int8, np.float16]


def narrow(dtype, width, size=400, queries=20):
    """Rows and queries from all of a type's range, with copies and rows of zeros."""
    rng, shape = np.random.default_rng(width), (size + queries, width)
    if dtype == np.float16:  # from subnormal numbers to the largest
        scales = rng.choice([2.0**-22, 2.0**-14, 1, 30_000], (size + queries, 1))
        points = (rng.normal(size=shape) * scales).clip(-65_504, 65_504).astype(dtype)
    else:
        points = rng.integers(0, 256, shape, np.uint8).view(dtype)
    points[rng.random(len(points)) < 0.2] = points[0]
    points[[3, 11]] = 0
    return points[:size], points[size:]
