"""The headline workloads: float32 rows and queries, and a metric."""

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
