"""Calls to an index that is already built: single queries, and counts by radius."""

import argparse
from functools import partial

import numpy as np

import vicinal
from benchmarks.approximate import Job, K, least_effort
from benchmarks.approximate_peers import hnswlib_graph
from benchmarks.timing import race
from benchmarks.workloads import drawn, text

CALLS, RECALL = 2000, 0.95


def one_at_a_time(search, queries):
    singles = list(queries[:CALLS, None])
    return lambda: [search(query) for query in singles]


def report(title, runs, calls, notes=lambda _answer: ""):
    seconds, answers = race(runs, 3)
    fastest = min(taken for who, taken in seconds.items() if not who.startswith("vicinal"))
    print(f"\n{title}")
    for who, taken in seconds.items():
        figures = f"{1e6 * taken / calls:9.1f} µs a query{taken / fastest:7.2f} of the peer's time"
        print(f"  {who:22}{figures}{notes(answers[who])}", flush=True)
    return answers


def points():
    from pykdtree.kdtree import KDTree

    rows, queries, _ = drawn(200_000, 3, CALLS, law="random")()
    indexes = {"vicinal": vicinal.Index(rows), "pykdtree": KDTree(rows)}
    runs = {who: one_at_a_time(partial(each.query, k=K), queries) for who, each in indexes.items()}
    report("One query to 200,000 x 3", runs, CALLS)


def texts():
    rows, queries, metric = text()
    job, (peer,) = Job(rows, queries, metric), hnswlib_graph(rows)
    exact, loose, frozen = (vicinal.Index(rows, recall=each) for each in (None, RECALL, RECALL))
    frozen.freeze(K)
    searches = {
        "vicinal, exact": lambda query: exact.query(query, K)[1],
        "vicinal, not frozen": lambda query: loose.query(query, K)[1],
        "vicinal, frozen": lambda query: frozen.query(query, K)[1],
    }
    reached = job.recall(frozen.query(queries[job.checked], K)[1])
    effort = least_effort(peer, job, queries, reached)[0]
    searches["hnswlib"] = partial(peer, k=K, effort=effort)
    runs = {who: one_at_a_time(each, queries[job.checked]) for who, each in searches.items()}
    title = (
        f"One query to the text vectors at a recall of {RECALL}, and hnswlib at what that reaches"
    )
    report(title, runs, CALLS, lambda found: f"   recall {job.recall(np.vstack(found)):.3f}")


def counts():
    from scipy.spatial import cKDTree
    from sklearn.neighbors import BallTree

    rng = np.random.default_rng(0)
    places = rng.normal(0, 5000, (300, 2))  # in meters, with a crowd of any size around each
    spreads, homes = rng.lognormal(5, 1, (300, 1)), rng.integers(300, size=300_000)
    distinct = places[homes] + spreads[homes] * rng.normal(size=(len(homes), 2))
    rows = distinct[(len(distinct) * rng.random(1_000_000) ** 3).astype(int)]
    queries, index, tree, ball = rows[:20_000], vicinal.Index(rows), cKDTree(rows), BallTree(rows)
    runs = {
        "vicinal": lambda: index.count_radius(queries, 100),
        "SciPy": lambda: tree.query_ball_point(queries, 100, workers=-1, return_length=True),
        "BallTree": lambda: ball.query_radius(queries, 100, count_only=True),
    }
    answers = report("Counts within 100 m among a million points with repeats", runs, len(queries))
    if not np.array_equal(answers["vicinal"], answers["SciPy"]):
        raise SystemExit("the counts differ")


JOBS = {job.__name__: job for job in (points, texts, counts)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}; default all")
    for name in parser.parse_args().jobs or JOBS:
        JOBS[name]()


if __name__ == "__main__":
    main()
