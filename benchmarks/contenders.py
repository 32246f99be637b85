"""Each exact search as a function that indexes rows, and returns a function of queries and k.

That one finds distances and indices, and returns the indices.
"""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from threadpoolctl import threadpool_info

import vicinal
from vicinal.base.cores import thread_count
from vicinal.base.threads import spans

TREE_COLUMNS = 8  # on wider rows the peers' trees can take minutes
SCORES_AT_ONCE = 1 << 23


def with_vicinal(rows, metric):
    index = vicinal.Index(rows, metric)
    return lambda queries, k: index.query(queries, k)[1]


def with_estimator(package, algorithm, rows, metric):
    search = import_module(f"{package}.neighbors").NearestNeighbors(
        n_neighbors=1, algorithm=algorithm, metric=metric, n_jobs=thread_count(None)
    )
    search.fit(rows)
    return lambda queries, k: search.kneighbors(queries, k)[1]


def with_faiss(rows, metric):
    import faiss

    kinds = {"manhattan": faiss.METRIC_L1, "inner_product": faiss.METRIC_INNER_PRODUCT}
    index = faiss.IndexFlat(rows.shape[1], kinds.get(metric, faiss.METRIC_L2))
    index.add(rows)
    return lambda queries, k: index.search(queries, k)[1]


def with_scipy(rows, metric):
    from scipy.spatial import cKDTree

    tree, workers = cKDTree(rows, balanced_tree=False), thread_count(None)
    power = 1 if metric == "manhattan" else 2
    return lambda queries, k: tree.query(queries, k, p=power, workers=workers)[1]


def with_pykdtree(rows, _metric):
    from pykdtree.kdtree import KDTree

    tree = KDTree(rows)
    return lambda queries, k: tree.query(queries, k)[1]


def with_numpy(rows, metric):
    halves = None if metric == "inner_product" else np.einsum("ij,ij->i", rows, rows) / 2

    def nearest(queries, k):
        scores = (-queries if halves is None else queries) @ rows.T
        if halves is not None:
            np.subtract(halves, scores, out=scores)
        if k == 1:
            return scores.argmin(axis=1)[:, None]
        ids, each = scores.argpartition(k - 1, axis=1)[:, :k], np.arange(len(scores))[:, None]
        return ids[each, scores[each, ids].argsort(axis=1)]

    def query(queries, k):
        if len(queries) <= (size := max(64, SCORES_AT_ONCE // len(rows))):
            return nearest(queries, k)
        return np.concatenate([nearest(queries[span], k) for span in spans(len(queries), size)])

    return query


def peers(rows, queries, metric):
    """The installed peers that can finish this workload in seconds, by name."""
    pairs, width, euclidean = len(rows) * len(queries), rows.shape[1], metric == "euclidean"
    tree = width <= TREE_COLUMNS or (width <= 32 and pairs <= 1e8)
    brute = pairs <= 1e9 or width > 4
    candidates = [
        ("scikit-learn brute", "sklearn", brute, partial(with_estimator, "sklearn", "brute")),
        ("scikit-learn tree", "sklearn", tree, partial(with_estimator, "sklearn", "kd_tree")),
        ("sklearnex brute", "sklearnex", brute, partial(with_estimator, "sklearnex", "brute")),
        ("sklearnex tree", "sklearnex", tree, partial(with_estimator, "sklearnex", "kd_tree")),
        ("faiss flat", "faiss", brute, with_faiss),
        ("SciPy", "scipy", tree, with_scipy),
        ("pykdtree", "pykdtree", tree and euclidean, with_pykdtree),
        ("NumPy", "numpy", euclidean and pairs <= 2e6 * max(width, 100), with_numpy),
    ]
    return {name: run for name, package, able, run in candidates if able and find_spec(package)}


def load_peers():
    """Load their libraries, so that a limit on threads reaches them, and name each one's BLAS."""
    rows = np.eye(4, dtype=np.float32)
    for build in peers(rows, rows, "euclidean").values():
        build(rows, "euclidean")(rows, 1)
    for each in threadpool_info():
        if each["user_api"] == "blas":
            folder = each["filepath"].split("/")[-2]
            print(f"BLAS in {folder}: {each['internal_api']}, {each.get('architecture')}")
