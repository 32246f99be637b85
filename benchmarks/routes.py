"""Build plus query by each route that the plan could take, beside the one that it chooses."""

import argparse
from functools import partial

import numpy as np

import vicinal
from benchmarks.timing import race
from benchmarks.workloads import WORKLOADS
from vicinal.search.plan import forced_route

K = 10


def search(route, rows, queries, metric, recall):
    with forced_route(route):
        return vicinal.Index(rows, metric, recall=recall).query(queries, K)[1]


def compare(title, rows, queries, metric, recall, rounds):
    routes = (None, "ivf", "quantized") if recall else (None, "scan", "screen", "projected")
    runs = {
        route or "as planned": partial(search, route, rows, queries, metric, recall)
        for route in routes
    }
    seconds, answers = race(runs, rounds)
    true = search(None, rows, queries, metric, None)
    print(f"\n{title}")
    for route, found in answers.items():
        share = np.mean((found[:, :, None] == true[:, None]).any(axis=2))
        print(f"  {route:12}{seconds[route]:8.3f} s   recall {share:.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--recall", type=float, help="compare the approximate routes instead")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.workloads:
        rows, queries, metric = WORKLOADS[name]()
        compare(f"{name}, a batch", rows, queries, metric, options.recall, options.rounds)
        if options.recall:
            compare(f"{name}, own graph", rows, None, metric, options.recall, options.rounds)


if __name__ == "__main__":
    main()
