"""Each approximate peer as a function that builds on all cores and returns its searches.

A search takes queries, k and a whole-number effort, and returns indices. All are Euclidean.
"""

import os
from functools import partial

import numpy as np

THREADS = os.cpu_count()


def faiss_hnsw(rows):
    import faiss

    index = faiss.IndexHNSWFlat(rows.shape[1], 16)
    index.add(rows)

    def search(queries, k, effort):
        index.hnsw.efSearch = effort
        return index.search(queries, k)[1]

    return [search]


def faiss_fast_scan(rows, lists_per_root, columns_per_code):
    import faiss

    lists, width = round(lists_per_root * len(rows) ** 0.5), rows.shape[1]
    # Its codes give each column the same bits, so principal components must be mixed first.
    variances = rows[:1000].var(axis=0)
    mixing = f"RR{width}," if variances.max() > 8 * variances.mean() else ""
    codes = f"PQ{width // columns_per_code}x4fs"
    index = faiss.index_factory(width, f"{mixing}IVF{lists},{codes},RFlat")
    # The least sample that faiss asks for. Its default would take several times as long.
    index.train(rows[np.random.default_rng(0).permutation(len(rows))[: 39 * lists]])
    index.add(rows)
    inverted = faiss.extract_index_ivf(index)

    def search(factor, queries, k, effort):
        inverted.nprobe, index.k_factor = effort, factor
        return index.search(queries, k)[1]

    return [partial(search, factor) for factor in (3, 8, 24)]


def hnswlib_graph(rows):
    import hnswlib

    index = hnswlib.Index("l2", rows.shape[1])
    index.init_index(len(rows), M=16, ef_construction=100)
    index.add_items(rows)

    def search(queries, k, effort):
        index.set_ef(effort)
        return index.knn_query(queries, k)[0]

    return [search]


def rabitq(rows, kind):
    import rabitqlib

    if kind == "ivf":
        index = rabitqlib.IvfIndex(rows.shape[1], round(len(rows) ** 0.5), nbits=9, seed=0)
    else:
        index = rabitqlib.SymqgIndex(rows.shape[1], ef_construction=100, seed=0)
    index.add(rows, num_threads=THREADS)

    def search(queries, k, effort):
        effort = min(effort, round(len(rows) ** 0.5)) if kind == "ivf" else max(effort, k)
        return index.search(queries, k, effort, num_threads=THREADS)[0]

    return [search]


def descent(rows, degree):
    """The index, whose `neighbor_graph` is the rows' own graph."""
    from pynndescent import NNDescent

    return NNDescent(rows, n_neighbors=degree, n_jobs=THREADS, parallel_batch_queries=True)


def rust_descent(rows, degree):
    """The same algorithm, as rinnd has it."""
    from rinnd import RINND

    return RINND(rows, n_neighbors=degree, graph_only=True, n_jobs=THREADS)


def descent_searches(index):
    index.prepare()
    return [lambda queries, k, effort: index.query(queries, k, epsilon=effort / 200)[0]]


PEERS = {
    "faiss HNSW": faiss_hnsw,
    "faiss IVF fast scan, few lists": partial(
        faiss_fast_scan, lists_per_root=0.3, columns_per_code=4
    ),
    "faiss IVF fast scan": partial(faiss_fast_scan, lists_per_root=1, columns_per_code=2),
    "hnswlib": hnswlib_graph,
    "rabitqlib IVF": partial(rabitq, kind="ivf"),
    "rabitqlib SymphonyQG": partial(rabitq, kind="graph"),
}
