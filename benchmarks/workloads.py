"""The headline workloads, and the kinds of data for the sweep."""

import numpy as np

from benchmarks.datasets import definition_vectors, fashion_images


def images():
    return *(fashion_images(part).astype(np.float32) for part in ("train", "t10k")), "euclidean"


def text():
    return *np.split(definition_vectors(65_000), [60_000]), "euclidean"


def drawn(rows, columns, queries, metric="euclidean", law="standard_normal"):
    def draw():
        values = getattr(np.random.default_rng(0), law)((rows + queries, columns), np.float32)
        return values[:rows], values[rows:], metric

    return draw


WORKLOADS = {
    "images": images,
    "text": text,
    "gauss128": drawn(200_000, 128, 5_000),
    "gauss16": drawn(200_000, 16, 10_000),
    "gauss8": drawn(200_000, 8, 20_000),
    "uniform3": drawn(1_000_000, 3, 200_000, law="random"),
    "manhattan32": drawn(100_000, 32, 2_000, "manhattan"),
}


# Each kind of data for the sweep gives rows and then queries, in one array.

MOST_REAL_ROWS = 60_000


def real(load):
    """Real vectors, set side by side or thinned to reach the width."""

    def draw(rng, rows, queries, columns):
        pool = load()
        parts = -(-columns // pool.shape[1])
        wide = np.hstack([pool[rng.permutation(len(pool))[: rows + queries]] for _ in range(parts)])
        return wide[:, np.sort(rng.permutation(wide.shape[1])[:columns])]

    return draw


def normal(rng, rows, queries, columns):
    return rng.standard_normal((rows + queries, columns), np.float32)


def uniform(rng, rows, queries, columns):
    return rng.random((rows + queries, columns), np.float32)


def clusters(rng, *shape):
    values = normal(rng, *shape)
    centers = 4 * normal(rng, int(rng.integers(5, 200)), 0, shape[2])
    return values + centers[rng.integers(len(centers), size=len(values))]


def heavy_tails(rng, rows, queries, columns):
    return rng.standard_t(3, (rows + queries, columns))


def lengths(rng, *shape):
    values = normal(rng, *shape)
    return values * rng.lognormal(size=(len(values), 1)).astype(np.float32)


def duplicates(rng, rows, queries, columns):
    """A tenth as many distinct rows, some of them very common."""
    distinct = normal(rng, rows // 10, 0, columns)
    return distinct[(len(distinct) * rng.random(rows + queries) ** 3).astype(int)]


def surfaces(rng, rows, queries, columns):
    """Points on eight spheres, and queries anywhere around them."""
    points = normal(rng, rows, 0, columns)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points += rng.uniform(-4, 4, (8, columns))[rng.integers(8, size=rows)]
    return np.vstack([points, rng.uniform(-6, 6, (queries, columns))])


REAL_KINDS = {
    "text": real(lambda: definition_vectors(65_000)),
    "images": real(lambda: fashion_images("train")),
}
KINDS = REAL_KINDS | {
    draw.__name__: draw for draw in (normal, uniform, clusters, heavy_tails, lengths, duplicates)
}
