"""Two one-thread workers against one two-thread process: build plus query, from files.

    python -m benchmarks.cluster [JOB ...] [--rounds N]

The job "costs" measures the memory and time that a million rows take. Both sides have
run a small job before, so neither pays for imports or for loading kernels.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster

import vicinal
from benchmarks.datasets import shifted_fashion, shifted_pictures
from benchmarks.workloads import WORKLOADS, drawn
from vicinal.distributed import Index, read_shards, shards

K, FILES = 10, 8


def pictures():
    moved = shifted_pictures(np.random.default_rng(0), np.arange(530_000) % 60_000)
    return moved[:500_000], moved[500_000:], "euclidean"


def own_graph():
    return shifted_fashion()[0][:200_000], None, "euclidean"


def codes():
    rows, tests = shifted_fashion()
    noise = np.random.default_rng(0).standard_normal((50_000, rows.shape[1]), np.float32)
    return rows, np.tile(tests, (5, 1)) + noise, "euclidean"


JOBS = {
    "codes": codes,
    "pictures": pictures,
    "graph": own_graph,
    "gauss128": drawn(1_000_000, 128, 10_000),
    "gauss16": drawn(2_000_000, 16, 50_000),
    "manhattan32": drawn(1_000_000, 32, 10_000, "manhattan"),
    "uniform3": drawn(10_000_000, 3, 2_000_000, law="random"),
    "short": WORKLOADS["images"],
}


def alone(folder, queries, metric, _client):
    rows = np.concatenate([np.load(path, "r") for path in sorted(folder.iterdir())])
    index = vicinal.Index(rows, metric, n_jobs=2)
    return time.perf_counter(), index.query(queries, K)


def on_cluster(folder, queries, metric, client):
    with Index(read_shards(folder), metric, client=client) as index:
        return time.perf_counter(), index.query(queries, K)


def cpu_seconds():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in family)


def race(rows, queries, metric, client, rounds):
    """Each side's best (seconds in all, of which before the query, CPU seconds)."""
    times, answers = {alone: [], on_cluster: []}, {}
    with tempfile.TemporaryDirectory() as name:
        for number, part in enumerate(np.array_split(rows, FILES)):
            np.save(Path(name) / f"part-{number}.npy", part)
        for side in [alone, on_cluster] * rounds:
            time.sleep(0.2)
            cpu, start = cpu_seconds(), time.perf_counter()
            built, answers[side] = side(Path(name), queries, metric, client)
            times[side].append((time.perf_counter() - start, built - start, cpu_seconds() - cpu))
    for one, other in zip(*answers.values(), strict=True):
        np.testing.assert_array_equal(one, other)
    return min(times[alone]), min(times[on_cluster])


def compare(name, client, rounds):
    rows, queries, metric = JOBS[name]()
    race(rows[:30_000], rows[-3000:], metric, client, 1)
    one, two = race(rows, queries, metric, client, rounds)
    print(
        f"{name:12} {len(rows):,} x {rows.shape[1]} {rows.dtype}, "
        f"{len(rows if queries is None else queries):,} queries: "
        f"process {one[0]:.2f} s (loading {one[1]:.2f}, CPU {one[2]:.1f}), "
        f"cluster {two[0]:.2f} s (loading {two[1]:.2f}, CPU {two[2]:.1f}), "
        f"ratio {two[0] / one[0]:.2f}",
        flush=True,
    )


def timed(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def costs(client):
    """Of a million rows of 128 columns, and of Dask's own work."""
    for name in ("codes", "gauss128"):
        rows, queries, _ = JOBS[name]()
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder) / "rows.npy", rows)
            loading, index = timed(Index, read_shards(folder), client=client)
            first, later = (timed(index.query, queries[:10_000], K)[0] for _ in range(2))
            single = np.median([timed(index.query, queries[[i]], K)[0] for i in range(15)])
            held = sum(client.nbytes(summary=False)[each.key] for each in index._shards.futures)
            index.close()
        print(
            f"{name}: core seconds {2 * (loading + first - later):.2f} to build, {2 * later:.2f} "
            f"for 10,000 queries; {held / 1e9:.2f} GB held; one query {1000 * single:.0f} ms"
        )
    with patch.object(shards, "_LARGEST_SHARD", 100 * 8):
        index = Index(da.arange(30_000.0)[:, None], client=client)
    seconds = min(timed(index.query, [[0]], K)[0] for _ in range(2))
    print(f"300 tiny shards: {1000 * seconds / 300:.1f} ms a task")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[*JOBS, "costs"])
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": http}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        for name in options.jobs:
            if name == "costs":
                costs(client)
            else:
                compare(name, client, options.rounds)


if __name__ == "__main__":
    main()
