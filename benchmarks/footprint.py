"""Memory, and the time to load an index and answer one query, beside faiss's exact indexes.

Each figure comes from a process of its own, with the file in the system's cache. It needs Linux.
What is held leaves out the pages of the libraries' code, which processes share.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import race

K, BATCH, ROUNDS, LATER = 10, 5000, 7, 20
TYPES = ("float32", "float16", "int8")


class Vicinal:
    batch = BATCH  # which builds the screen

    def __init__(self):
        from vicinal import Index

        self.build, self.load, self.save, self.query = Index, Index.load, Index.save, Index.query


class Faiss:
    batch = 32  # it builds nothing, and its quantizers would take minutes for more

    def __init__(self):
        import faiss

        self._faiss, self.load, self.save = faiss, faiss.read_index, faiss.write_index

    def build(self, rows):
        name = {"float32": "Flat", "float16": "SQfp16", "int8": "SQ8_direct_signed"}
        index = self._faiss.index_factory(rows.shape[1], name[rows.dtype.name])
        index.add(rows)
        return index

    def query(self, index, queries, k):
        return index.search(queries, k)


LIBRARIES = {"vicinal": Vicinal, "faiss": Faiss}


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def memory(name, folder):
    """What the index adds to the process, after a batch and at the peak. It saves the index too."""
    library = LIBRARIES[name]()
    rows, queries = (np.load(f"{folder}/{part}.npy") for part in ("rows", "queries"))
    queries = queries[: library.batch]
    library.query(library.build(rows[:2000]), queries, K)  # loads its code and starts its threads
    before, whole = resident("RssAnon"), resident("VmRSS")
    library.query(index := library.build(rows), queries, K)
    held, peak = resident("RssAnon") - before, resident("VmHWM") - whole
    library.save(index, f"{folder}/{name}")
    return held, peak


def loading(name, folder):
    """Seconds to load and answer, the same for a later query, what is held, and the neighbors."""
    library, queries = LIBRARIES[name](), np.load(f"{folder}/queries.npy")
    before, start = resident("RssAnon"), time.perf_counter()
    ids = library.query(index := library.load(f"{folder}/{name}"), queries[:1], K)[1]
    first = time.perf_counter()
    for query in queries[1 : 1 + LATER]:
        library.query(index, query[None], K)
    later = (time.perf_counter() - first) / LATER
    return first - start, later, resident("RssAnon") - before, sorted(ids[0].tolist())


def in_new_process(job, name, folder, results):
    code = f"from benchmarks.footprint import *; print(json.dumps({job.__name__}(*sys.argv[1:])))"
    results.append(json.loads(subprocess.check_output([sys.executable, "-c", code, name, folder])))
    return results


def converted(rows, queries, dtype):
    if dtype != "int8":
        return rows.astype(dtype), queries.astype(dtype)
    scale = 127 / np.abs(rows).max()
    return [(scale * part).round().clip(-127, 127).astype(dtype) for part in (rows, queries)]


def compare(title, rows, queries, rounds):
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/rows.npy", rows)
        np.save(f"{folder}/queries.npy", queries)
        sizes = {name: in_new_process(memory, name, folder, [])[0] for name in LIBRARIES}
        runs = {name: partial(in_new_process, loading, name, folder, []) for name in LIBRARIES}
        whole, loads = race(runs, rounds)
        print(f"\n{title} in {rows.dtype}, {rows.nbytes / 1e6:.0f} MB")
        for name, results in loads.items():
            first, later, loaded, _ = (min(each) for each in zip(*results, strict=True))
            held, peak, loaded, file = (
                size / rows.nbytes
                for size in (*sizes[name], loaded, Path(folder, name).stat().st_size)
            )
            print(
                f"  {name:8} built {held:.3f}, peak {peak:.2f}, loaded {loaded:.2f}, "
                f"file {file:.2f} times that; load and query {1e3 * first:5.1f} ms, "
                f"whole process {1e3 * whole[name]:4.0f} ms, later query {1e3 * later:5.2f} ms",
                flush=True,
            )
    if loads["vicinal"][0][-1] != loads["faiss"][0][-1]:
        print("  The neighbors differ.")


def main():
    from benchmarks.workloads import drawn, text  # here, or each process would import vicinal

    workloads = {"text": text, "million": drawn(1_000_000, 128, BATCH)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(workloads)}; default all")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=TYPES)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    for title in options.workloads or workloads:
        rows, queries, _ = workloads[title]()
        for dtype in options.types:
            compare(title, *converted(rows, queries, dtype), options.rounds)


if __name__ == "__main__":
    main()
