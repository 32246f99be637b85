"""Build plus query against the exact peers, with everyone's answers checked."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.contenders import load_peers, peers, with_vicinal
from benchmarks.timing import race
from benchmarks.workloads import WORKLOADS

K = 10
CHECKED = 50


def wrong_answers(rows, queries, metric, answers):
    """For each contender, on how many sampled queries it missed a nearer row."""
    wrong = dict.fromkeys(answers, 0)
    chosen = np.random.default_rng(0).permutation(len(queries))[:CHECKED]
    table = cdist(queries[chosen], rows, {"manhattan": "cityblock"}.get(metric, metric))
    for query, distances in zip(chosen, table, strict=True):
        for name, indices in answers.items():
            found = np.sort(distances[indices[query]].ravel())
            nearest = np.sort(np.partition(distances, len(found))[: len(found)])
            wrong[name] += not np.allclose(found, nearest, rtol=1e-12, atol=0)
    return wrong


def measure(name, rounds):
    rows, queries, metric = WORKLOADS[name]()
    contenders = {"vicinal": with_vicinal} | peers(rows, queries, metric)

    def run(build):
        return build(rows, metric)(queries, K)

    seconds, answers = race({who: partial(run, each) for who, each in contenders.items()}, rounds)
    wrong = wrong_answers(rows, queries, metric, answers)
    print(f"\n{name}: {rows.shape[0]:,} x {rows.shape[1]}, {len(queries):,} queries, {metric}")
    for who in sorted(seconds, key=seconds.get):
        print(f"  {who:20}{seconds[who]:8.3f} s   {wrong[who]} of {CHECKED} wrong")
    peer = min((who for who in seconds if who != "vicinal"), key=seconds.get)
    print(
        f"  vicinal is {seconds[peer] / seconds['vicinal']:.1f} times as fast as {peer}", flush=True
    )
    if wrong["vicinal"]:
        raise SystemExit("vicinal gave a wrong answer")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, help="also write the seconds to this file")
    arguments = parser.parse_args()
    load_peers()
    results = {}
    for name in arguments.workloads or WORKLOADS:
        try:
            results[name] = measure(name, arguments.rounds)
        except FileNotFoundError as missing:
            print(f"\n{name}: skipped, since {missing.filename} is absent")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
