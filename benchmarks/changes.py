"""An index that changes and filters: adding and removing single rows, and queries among some."""

import argparse
import time
from functools import partial

import numpy as np

import vicinal
from benchmarks.contenders import load_peers
from benchmarks.service import one_at_a_time
from benchmarks.timing import race
from benchmarks.workloads import drawn, text

K, SHARES = 10, (0.5, 0.1, 0.01)
WORKLOADS = {
    "text": text,
    "million": drawn(1_000_000, 96, 1000),
    "points": drawn(1_000_000, 3, 5000, law="random"),
}


def built(rows, queries, ids=None):
    index = vicinal.Index(rows, ids=ids)
    index.query(queries, K)
    return index


def replacing(rows, queries, named):
    """A sixth of the rows is kept aside, to take the places of a fifth of the others."""
    size = len(rows) * 5 // 6
    ids = np.array([f"row {each}" for each in range(len(rows))], object)
    ids = ids if named else np.arange(len(rows))
    index, seconds = built(rows[:size], queries, ids[:size] if named else None), np.zeros(2)
    leaving = np.random.default_rng(0).permutation(size)[: len(rows) - size]
    cpu = time.process_time()
    for new, old in enumerate(ids[leaving].tolist(), size):
        row, name, start = rows[new : new + 1], [ids[new]] if named else None, time.perf_counter()
        index.add(row, name)
        added = time.perf_counter()
        index.remove([old])
        seconds += added - start, time.perf_counter() - added
    add, remove = 1e6 * seconds / len(leaving)
    cpu = 1e6 * (time.process_time() - cpu) / (2 * len(leaving))
    print(f"  {'Strings' if named else 'Numbers'} as ids: add {add:.0f} µs, remove {remove:.0f} µs")
    print(f"    {cpu:.0f} µs of CPU time a change, with the compactions")
    singles = queries[:200]
    start = time.perf_counter()
    one_at_a_time(partial(index.query, k=K), singles)()
    at_once = time.perf_counter() - start
    indexes = {"changed": index, "fresh": built(index.rows, queries, index.ids)}
    searches = {who: partial(each.query, k=K) for who, each in indexes.items()}
    batch, answers = race({who: partial(each, queries) for who, each in searches.items()}, 3)
    singly, _ = race({who: one_at_a_time(each, singles) for who, each in searches.items()}, 3)
    if not all(map(np.array_equal, *answers.values())):
        raise SystemExit("the answers differ")
    ratios = [each["changed"] / each["fresh"] for each in (batch, singly)]
    print(
        f"    times a fresh index's time: {ratios[0]:.2f} in a batch and {ratios[1]:.2f} singly, "
        f"and {at_once / singly['fresh']:.2f} for the first {len(singles)} queries",
        flush=True,
    )


def filtering(rows, queries):
    """faiss gets its quickest selector ready-made, and vicinal a list of ids in every call."""
    import faiss

    index, peer = built(rows, queries), faiss.IndexFlatL2(rows.shape[1])
    peer.add(rows)
    queries = queries[: int(6e10 / rows.shape[0] / max(64, rows.shape[1]))]
    for share in SHARES:
        allowed = np.random.default_rng(0).random(len(rows)) < share
        bitmap, among = np.packbits(allowed, bitorder="little"), np.flatnonzero(allowed)
        selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
        searches = {
            "vicinal": partial(index.query, k=K, among=among),
            "faiss": partial(peer.search, k=K, params=faiss.SearchParameters(sel=selector)),
        }
        batch, found = race({who: partial(each, queries) for who, each in searches.items()}, 2)
        singles = {who: one_at_a_time(each, queries[:50]) for who, each in searches.items()}
        singly, _ = race(singles, 3)
        if (found["vicinal"][1] == found["faiss"][1]).mean() < 0.99:  # faiss rounds to float32
            raise SystemExit("the answers differ")
        print(
            f"  Among {share:.0%}: {batch['faiss'] / batch['vicinal']:.1f} times faiss's speed in "
            f"a batch ({1e6 * batch['vicinal'] / len(queries):.1f} µs a query), and "
            f"{singly['faiss'] / singly['vicinal']:.2f} singly ({2e4 * singly['vicinal']:.0f} µs)",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default all")
    parser.add_argument("--only", choices=["replacing", "filtering"])
    arguments = parser.parse_args()
    load_peers()
    for name in arguments.workloads or WORKLOADS:
        rows, queries, _ = WORKLOADS[name]()
        print(f"\n{name}: {rows.shape[0]:,} x {rows.shape[1]}")
        if arguments.only != "filtering":
            replacing(rows, queries, named=False)
            replacing(rows, queries, named=True)
        if arguments.only != "replacing":
            filtering(rows, queries)


if __name__ == "__main__":
    main()
