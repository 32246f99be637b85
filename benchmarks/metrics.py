"""Build plus query by each metric, against scikit-learn with its default settings."""

import argparse
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import NearestNeighbors

from benchmarks.timing import race
from vicinal import Index

K = 10
ROWS, QUERIES, SMALL = 20_000, 500, 150
REPEATS = 20


def numbers(rng, size, width=32):
    return rng.random((size, width))


def bits(rng, size):
    return rng.random((size, 256)) < 0.2


def levels(rng, size):
    return rng.integers(0, 5, (size, 32)).astype(float)


def with_gaps(rng, size, width=32):
    return np.where(rng.random((size, width)) < 0.1, np.nan, numbers(rng, size, width))


def documents(rng, size, words=100, vocabulary=50_000):
    """TF-IDF rows of words drawn by Zipf's law."""
    chosen = (vocabulary ** rng.random(size * words)).astype(np.int32) - 1
    places = np.repeat(np.arange(size, dtype=np.int32), words), chosen
    counts = sparse.csr_matrix((np.ones(len(chosen)), places), shape=(size, vocabulary))
    return TfidfTransformer().fit_transform(counts)


def table_with_text(rng, size):
    """Numbers, one-hot categories and a short text, side by side."""
    flags = [np.eye(count)[rng.integers(count, size=size)] for count in (3, 5, 12)]
    columns = sparse.csr_matrix(np.hstack([rng.normal(size=(size, 6)), *flags]))
    return sparse.hstack([columns, 2 * documents(rng, size, words=15)], "csr")


WORKLOADS = {
    "braycurtis": ("braycurtis", numbers),
    "canberra": ("canberra", numbers),
    "canberra3": ("canberra", partial(numbers, width=3)),
    "correlation": ("correlation", numbers),
    "hamming_bits": ("hamming", bits),
    "hamming_levels": ("hamming", levels),
    "haversine": ("haversine", partial(numbers, width=2)),
    "jaccard": ("jaccard", bits),
    "mahalanobis": ("mahalanobis", partial(numbers, width=16)),
    "nan_euclidean": ("nan_euclidean", with_gaps),
    "nan_euclidean512": ("nan_euclidean", partial(with_gaps, width=512)),
    "precomputed": ("precomputed", None),
    "seuclidean": ("seuclidean", numbers),
    "sparse_cosine": ("cosine", documents),
    "sparse_cosine_short": ("cosine", partial(documents, words=4)),
    "sparse_euclidean": ("euclidean", documents),
    "sparse_manhattan": ("manhattan", documents),
    "sparse_table": ("euclidean", table_with_text),
    "yule": ("yule", bits),
}


def draw(name, size, queries):
    metric, make = WORKLOADS[name]
    rng = np.random.default_rng(0)
    if metric == "precomputed":
        size = min(size, 4000)
        return rng.random((size, size)), rng.random((queries, size))
    rows = make(rng, size + queries)
    return rows[:size], rows[size:]


def ratio(ours, theirs, rounds):
    seconds, answers = race({"ours": ours, "theirs": theirs}, rounds)
    np.testing.assert_allclose(answers["ours"][0], answers["theirs"][0], 1e-6, 1e-7)
    return seconds["theirs"] / seconds["ours"]


def repeated(run):
    return lambda: [run() for _ in range(REPEATS)][-1]


def measure(name, rounds):
    """How many times as fast as scikit-learn: a batch, a small table, and single queries."""
    metric = WORKLOADS[name][0]
    large, small = draw(name, ROWS, QUERIES), draw(name, SMALL, SMALL)
    index = Index(large[0], metric)
    index.query(large[1], K)  # builds the screen
    given = index.metric_params or None
    peer = partial(NearestNeighbors, n_neighbors=K, metric=metric, metric_params=given)

    def ours(rows, queries):
        return Index(rows, metric, metric_params=given).query(queries, K)

    def theirs(rows, queries):
        return peer().fit(rows).kneighbors(queries)

    fitted, one = peer().fit(large[0]), large[1][:1]
    return (
        ratio(partial(ours, *large), partial(theirs, *large), rounds),
        ratio(repeated(partial(ours, *small)), repeated(partial(theirs, *small)), rounds),
        ratio(
            repeated(lambda: index.query(one, K)), repeated(lambda: fitted.kneighbors(one)), rounds
        ),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default all")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{'':20}{'batch':>8}{'small':>8}{'single':>8}")
    for name in arguments.workloads or WORKLOADS:
        print(f"{name:20}", *(f"{r:6.1f}x" for r in measure(name, arguments.rounds)), flush=True)


if __name__ == "__main__":
    main()
