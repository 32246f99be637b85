"""Approximate search against its peers, each at the least effort that reaches the recall.

Finding that effort costs the peers nothing here, while vicinal's calibration is timed. A peer's
time for the rows' own graph is scaled up from 5,000 rows.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import numpy as np

import vicinal
from benchmarks.approximate_peers import PEERS, descent, descent_searches, rust_descent
from benchmarks.datasets import shifted_fashion
from benchmarks.workloads import images, text
from vicinal.kernels.row_filter import EVERY_ROW

K, CHECKED, TIMED_ROWS = 10, 2000, 5000
RECALLS = (0.95, 0.99)
DEGREES = (11, 15, 20, 30, 45, 60)
MORE_RECALLS = (0.8, 0.9)
EFFORTS = np.unique(np.geomspace(1, 512, 46).round()).astype(int).tolist()
WORKLOADS = {"images": images, "text": text, "million": shifted_fashion}


def timed(run, *arguments, rounds=1):
    best = np.inf
    for _ in range(rounds):
        start = time.perf_counter()
        result = run(*arguments)
        best = min(best, time.perf_counter() - start)
    return best, result


class Job:
    """A batch of queries or, with None, the rows' own graph. Recall is checked on a sample."""

    def __init__(self, rows, queries, metric):
        self.own, self.queries = queries is None, queries
        self.name = "graph" if self.own else "batch"
        self.points = rows if self.own else queries
        self.sample = np.random.default_rng(7).permutation(len(self.points))[:TIMED_ROWS]
        self.checked, self.k = self.sample[:CHECKED], K + self.own
        self.rows, self.metric = rows, metric
        true = vicinal.Index(rows, metric).query(self.points[self.checked], self.k)[1]
        self.reaches = self.distances(true).max(axis=1, keepdims=True)

    def distances(self, found):
        """To the first K rows found, other than a query's own. A filler is infinitely far."""
        if self.own:
            others = np.argsort(found == self.checked[:, None], axis=1, kind="stable")
            found = np.take_along_axis(found, others[:, :K], axis=1)
        real = (found >= 0) & (found < len(self.rows))
        near, points = self.rows[np.where(real, found, 0)], self.points[self.checked, None]
        if self.metric == "cosine":
            near, points = unit(near), unit(points)
        gaps = near - points
        return np.where(real, np.einsum("qkc,qkc->qk", gaps, gaps), np.inf)

    def recall(self, found):
        """A row that ties with the true K-th counts, since copies cannot be told apart."""
        return float(np.mean(self.distances(found) <= self.reaches * (1 + 1e-5)))


def least_effort(search, job, points, recall):
    """The least effort that reaches the recall, and what it reaches. None if none does."""
    low, high, best = -1, len(EFFORTS), None
    while high - low > 1:
        # Upward in strides first, since great efforts are slow to try.
        middle = min(low + 8, high - 1) if best is None else (low + high) // 2
        reached = job.recall(search(points[job.checked], job.k, EFFORTS[middle]))
        if reached >= recall:
            high, best = middle, (EFFORTS[middle], reached)
        else:
            low = middle
    return best


def peer_results(searches, building, job, points, recalls):
    timed_points = points[job.sample] if job.own else points
    for recall in recalls:
        options = []
        for search in searches:
            if found := least_effort(search, job, points, recall):
                seconds = timed(search, timed_points, job.k, found[0], rounds=2)[0]
                options.append((seconds * len(points) / len(timed_points), found[1]))
        if options:
            yield recall, building, *min(options)


def search_alone(index):
    """The index's latest search, without the calibration that chose its probes."""
    if not (index.recall and index.recall_bound.probes):
        return index.query
    search = index._now().approximate
    return partial(search.search, search._built[1], index.recall_bound.probes, row_filter=EVERY_ROW)


def our_results(rows, metric, job, recalls):
    rounds = 1 if job.own and len(rows) > 100_000 else 3
    for recall in recalls:

        def whole(recall=recall):
            index = vicinal.Index(rows, metric, recall=recall)
            return index, index.query(job.queries, K)[1]

        total, (index, found) = timed(whole, rounds=rounds)
        again = total
        if not job.own:
            again = timed(search_alone(index), job.queries, K, rounds=rounds)[0]
        yield recall or 1.0, total - again, again, job.recall(found[job.checked])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def measure(name, metric, wanted):
    rows, queries = WORKLOADS[name]()[:2]
    jobs = [Job(rows, queries, metric), Job(rows, None, metric)]
    recalls = {"batch": MORE_RECALLS + RECALLS, "graph": RECALLS}
    for job in jobs:
        for result in our_results(rows, metric, job, (*recalls[job.name], None)):
            yield "vicinal exact" if result[0] == 1 else "vicinal", job.name, *result
    # Between unit rows, the Euclidean order is the cosine's. The peers get them for free.
    points = [unit(job.points) if metric == "cosine" else job.points for job in jobs]

    def results(who, searches, building, chosen):
        for job, asked in chosen:
            for result in peer_results(searches, building, job, asked, recalls[job.name]):
                yield who, job.name, *result

    for who, build in PEERS.items():
        if wanted(who):
            building, searches = timed(build, points[1])
            yield from results(who, searches, building, zip(jobs, points, strict=True))
            del searches

    def graphs(who, build):
        """Returns the last index that it built."""
        pending = list(RECALLS)
        for degree in DEGREES:
            building, index = timed(build, points[1], degree)
            reached = jobs[1].recall(index.neighbor_graph[0][jobs[1].checked, : K + 1])
            while pending and reached >= pending[0]:
                yield who, "graph", pending.pop(0), building, 0.0, reached
            if not pending:
                break
        return index

    if wanted("rinnd"):
        yield from graphs("rinnd", rust_descent)
    if wanted("pynndescent"):
        descent_searches(descent(points[1][:5000], 15))[0](points[0][:10], K, 1)  # compiles
        index = yield from graphs("pynndescent", descent)
        preparing, searches = timed(descent_searches, index)
        yield from results("pynndescent", searches, building + preparing, [(jobs[0], points[0])])


def compare(records):
    """Print how many times as fast vicinal is."""
    for job in ("batch", "graph"):
        for recall in RECALLS:
            here = [each for each in records if (each["job"], each["asked"]) == (job, recall)]
            ours, *peers = here
            if not peers:
                continue
            best, quickest = (
                min(peers, key=lambda r, key=key: r[key]) for key in ("total", "query")
            )
            line = f"  {job} at {recall}: {best['total'] / ours['total']:.1f} times {best['who']}"
            for peer in peers * (job == "batch"):
                if peer is quickest or peer["who"] == "hnswlib":
                    line += f"; query rate {peer['query'] / ours['query']:.1f} times {peer['who']}"
            print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--metrics", nargs="+", default=["euclidean", "cosine"])
    parser.add_argument("--peers", nargs="*", default=[""], help="the starts of their names")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    options = parser.parse_args()
    everything, keys = [], ("who", "job", "asked", "build", "query", "recall")
    for name in options.workloads:
        for metric in options.metrics:
            print(f"\n{name}, {metric}")
            records = []
            for result in measure(name, metric, lambda who: who.startswith((*options.peers,))):
                record = dict(zip(keys, result, strict=True), workload=name, metric=metric)
                records.append(record | {"total": record["build"] + record["query"]})
                print(
                    "  {:32}{} {:<5} {:7.2f} s + {:7.2f} s  recall {:.4f}".format(*result),
                    flush=True,
                )
            compare(records)
            everything += records
            if options.json:
                options.json.write_text(json.dumps(everything, indent=1))


if __name__ == "__main__":
    main()
