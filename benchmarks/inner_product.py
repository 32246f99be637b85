"""The search by inner product against faiss flat and NumPy: build plus batch, and single queries.

Set OPENBLAS_CORETYPE so that the peers get their best BLAS, as docs/measurements.md says.
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.contenders import load_peers, with_faiss, with_numpy, with_vicinal
from benchmarks.timing import race
from benchmarks.workloads import drawn, images, text

METRIC = "inner_product"
CONTENDERS = {"vicinal": with_vicinal, "faiss flat": with_faiss, "NumPy": with_numpy}
SINGLE_QUERIES, CHECKED = 20, 20


def uniform_lengths(rng, count):
    return rng.uniform(1, 10, count)


def lognormal_lengths(rng, count):
    """Nineteen in twenty lie within a factor of ten."""
    return rng.lognormal(0, np.log(10) / (2 * 1.96), count)


def stretched(workload, lengths):
    def draw():
        rows, *rest = workload()
        factors = lengths(np.random.default_rng(1), len(rows)).astype(np.float32)
        return rows * factors[:, None], *rest

    return draw


million = drawn(1_000_000, 128, 1_000)
WORKLOADS = {
    "text": text,
    "text_uniform": stretched(text, uniform_lengths),
    "text_lognormal": stretched(text, lognormal_lengths),
    "million": million,
    "million_uniform": stretched(million, uniform_lengths),
    "million_lognormal": stretched(million, lognormal_lengths),
    "images": images,
    "gauss8": drawn(200_000, 8, 5_000),
    "uniform3": drawn(1_000_000, 3, 1_000, law="random"),
}


def wrong_answers(rows, queries, answers):
    """For each contender, on how many of the first queries it missed a larger product."""
    wrong, queries = dict.fromkeys(answers, 0), queries[:CHECKED].astype(np.float64)
    table = np.hstack([queries @ part.T for part in np.array_split(rows, 100)])
    for query, products in enumerate(table):
        for name, indices in answers.items():
            found = np.sort(products[indices[query]])
            best = np.sort(np.partition(products, -len(found))[-len(found) :])
            wrong[name] += not np.allclose(found, best, rtol=1e-12, atol=0)
    return wrong


def show(title, seconds, calls=1):
    peer = min(taken for who, taken in seconds.items() if who != "vicinal")
    times = "".join(f"{who:>12} {1e3 * taken / calls:9.3f} ms" for who, taken in seconds.items())
    print(f"  {title:22}{times}   {peer / seconds['vicinal']:6.1f} times as fast", flush=True)


def measure(name, ks, rounds, most_queries):
    rows, queries, _ = WORKLOADS[name]()
    queries = queries[:most_queries]
    print(f"\n{name}: {rows.shape[0]:,} x {rows.shape[1]}, {len(queries):,} queries")
    built = {who: build(rows, METRIC) for who, build in CONTENDERS.items()}
    built["vicinal"](queries, 1)  # which builds its codes

    def batch(build, k):
        return build(rows, METRIC)(queries, k)

    def singly(query, k):
        return [query(one[None], k) for one in queries[:SINGLE_QUERIES]]

    for k in ks:
        batches = {who: partial(batch, build, k) for who, build in CONTENDERS.items()}
        seconds, answers = race(batches, rounds)
        show(f"k = {k}, build + batch", seconds)
        seconds, _ = race({who: partial(singly, each, k) for who, each in built.items()}, rounds)
        show(f"k = {k}, one query", seconds, SINGLE_QUERIES)
        for who, wrong in wrong_answers(rows, queries, answers).items():
            if wrong and who == "vicinal":
                raise SystemExit("vicinal gave a wrong answer")
            if wrong:
                print(f"  {who} was wrong on {wrong} of {CHECKED} queries")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default all")
    parser.add_argument("-k", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--queries", type=int, help="at most so many in a batch")
    arguments = parser.parse_args()
    load_peers()
    for name in arguments.workloads or WORKLOADS:
        try:
            measure(name, arguments.k, arguments.rounds, arguments.queries)
        except FileNotFoundError as missing:
            print(f"\n{name}: skipped, since {missing.filename} is absent")


if __name__ == "__main__":
    main()
