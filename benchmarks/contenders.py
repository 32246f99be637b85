"""Each exact search as one function that builds, queries on all cores, and returns indices."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import vicinal

TREE_COLUMNS = 8  # the peers' trees take minutes on wider rows


def with_vicinal(rows, queries, k, metric):
    return vicinal.Index(rows, metric).query(queries, k)[1]


def with_estimator(package, algorithm, rows, queries, k, metric):
    search = import_module(f"{package}.neighbors").NearestNeighbors(
        n_neighbors=k, algorithm=algorithm, metric=metric, n_jobs=-1
    )
    return search.fit(rows).kneighbors(queries)[1]


def with_faiss(rows, queries, k, metric):
    import faiss

    kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}[metric]
    index = faiss.IndexFlat(rows.shape[1], kind)
    index.add(rows)
    return index.search(queries, k)[1]


def with_scipy(rows, queries, k, metric):
    from scipy.spatial import cKDTree

    power = {"euclidean": 2, "manhattan": 1}[metric]
    return cKDTree(rows, balanced_tree=False).query(queries, k, p=power, workers=-1)[1]


def with_pykdtree(rows, queries, k, _metric):
    from pykdtree.kdtree import KDTree

    return KDTree(rows).query(queries, k)[1]


def peers(rows, queries, metric):
    """The installed peers that can finish this workload, by name."""
    tree = rows.shape[1] <= TREE_COLUMNS
    brute = len(rows) * len(queries) <= 1e10
    candidates = [
        ("scikit-learn brute", "sklearn", brute, partial(with_estimator, "sklearn", "brute")),
        ("scikit-learn tree", "sklearn", tree, partial(with_estimator, "sklearn", "kd_tree")),
        ("sklearnex brute", "sklearnex", brute, partial(with_estimator, "sklearnex", "brute")),
        ("sklearnex tree", "sklearnex", tree, partial(with_estimator, "sklearnex", "kd_tree")),
        ("faiss flat", "faiss", brute, with_faiss),
        ("SciPy", "scipy", tree, with_scipy),
        ("pykdtree", "pykdtree", tree and metric == "euclidean", with_pykdtree),
    ]
    return {name: run for name, package, able, run in candidates if able and find_spec(package)}
