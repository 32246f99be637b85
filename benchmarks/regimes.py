"""The drop-in against scikit-learn, away from the headline workloads."""

import argparse
from functools import partial

import numpy as np
import sklearn.neighbors
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfVectorizer

import vicinal
from benchmarks.datasets import definitions
from benchmarks.timing import race
from benchmarks.workloads import WORKLOADS
from tests.hard_cases import CASES


def batch(rows, queries, k=10, metric="euclidean"):
    return lambda search: search(n_neighbors=k, metric=metric).fit(rows).kneighbors(queries)[0]


def one_at_a_time(rows, queries):
    def run(search):
        fitted = search(n_neighbors=10).fit(rows)
        return np.vstack([fitted.kneighbors(query[None])[0] for query in queries])

    return run


def by_radius(rows, queries, k):
    radius = np.median(vicinal.Index(rows).query(queries[:20], k)[0][:, -1])

    def run(search):
        distances, _ = search(radius=radius).fit(rows).radius_neighbors(queries)
        return np.array([len(found) for found in distances])

    return run


def dense_regimes(name, count):
    rows, queries, _ = WORKLOADS[name]()
    some, wide = queries[:count], rows.astype(np.float64)
    yield f"{name}: ten queries", batch(rows, queries[:10])
    yield f"{name}: ten queries, float64", batch(wide, queries[:10].astype(np.float64))
    yield f"{name}: one at a time", one_at_a_time(rows, queries[: count // 20])
    for k in (1, 100, 1000):
        yield f"{name}: k = {k:,}", batch(rows, some, k)
    yield f"{name}: own graph", batch(rows[: 10 * count], None)
    yield f"{name}: float64", batch(wide, some.astype(np.float64))
    for k in (10, 1000):
        yield f"{name}: radius, about {k:,} found", by_radius(rows, some, k)


def small_regimes():
    iris = load_iris().data
    yield "150 rows", batch(iris, iris, 5)
    yield "150 rows: one at a time", one_at_a_time(iris, iris)


def sparse_regimes():
    rows = sparse.csr_matrix(TfidfVectorizer().fit_transform(definitions(65_000)))
    yield "TF-IDF by cosine", batch(rows[:60_000], rows[60_000:], metric="cosine")


def hard_regimes():
    for name, case in CASES.items():
        yield f"hard: {name}", batch(*case(n=50_000))


GROUPS = {
    "small": small_regimes,
    "images": partial(dense_regimes, "images", 1000),
    "gauss16": partial(dense_regimes, "gauss16", 2000),
    "uniform3": partial(dense_regimes, "uniform3", 20_000),
    "sparse": sparse_regimes,
    "hard": hard_regimes,
}
SEARCHES = {
    "vicinal": vicinal.NearestNeighbors,
    "scikit-learn": sklearn.neighbors.NearestNeighbors,
    "scikit-learn, all cores": partial(sklearn.neighbors.NearestNeighbors, n_jobs=-1),
}


def measure(name, job):
    seconds, answers = race({who: partial(job, search) for who, search in SEARCHES.items()}, 3)
    ours = seconds.pop("vicinal")
    theirs = min(seconds.values())
    agree = np.allclose(answers["vicinal"], answers["scikit-learn"], rtol=1e-4, atol=1e-6)
    figures = f"{1e3 * ours:10.2f}{1e3 * theirs:14.2f}{theirs / ours:7.1f}"
    print(f"{name:38}{figures}{'' if agree else '   answers differ'}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; default all")
    groups = parser.parse_args().groups or GROUPS
    print(f"{'milliseconds':38}{'vicinal':>10}{'scikit-learn':>14}{'ratio':>7}")
    for group in groups:
        try:
            for name, job in GROUPS[group]():
                measure(name, job)
        except FileNotFoundError as missing:
            print(f"{group}: skipped, since {missing.filename} is absent")


if __name__ == "__main__":
    main()
