"""The exact search against its fastest peer, on shapes that are drawn at random from a seed."""

import argparse
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.contenders import load_peers, peers, with_vicinal
from benchmarks.search import wrong_answers
from benchmarks.timing import race
from benchmarks.workloads import KINDS, MOST_REAL_ROWS, REAL_KINDS, surfaces

WARMING_QUERIES = 1000
DISTINCT_QUERIES = 512  # small batches take turns, so that they do not find their rows in cache


class Shape(NamedTuple):
    kind: str
    rows: int
    columns: int
    queries: int
    k: int = 10
    built: bool = False
    threads: int | None = None

    def __str__(self):
        return (
            f"{self.kind:11}{self.rows:10,} x {self.columns:<6,}{self.queries:8,} queries  "
            f"k = {self.k:<4}{'built' if self.built else 'fresh'}  "
            f"{'1 thread' if self.threads else '':8}"
        )

    def is_affordable(self):
        """Does it fit in memory, and can the peers answer it within a few seconds?"""
        count = self.rows + max(self.queries, DISTINCT_QUERIES)
        products = self.rows * self.queries * (self.columns + 100)
        return (
            count * self.columns <= 1e8
            and self.queries * self.k <= 2e6
            and products <= (1e13 if self.columns <= 4 else 5e10)
            and (self.kind not in REAL_KINDS or count <= MOST_REAL_ROWS)
        )


# Shapes that are hard for a search which builds a screen and verifies in float64
WEAK_SPOTS = [
    Shape("uniform", 200_000, 3, 8, built=True),
    Shape("uniform", 200_000, 3, 1, built=True),
    Shape("normal", 2_000, 24, 1, built=True),
    Shape("text", 2_000, 3_072, 200, k=200),
    Shape("text", 2_000, 384, 2_000, k=200),
    Shape("normal", 256, 64, 100_000, k=1),
    Shape("text", 10_000, 3_072, 64),
    Shape("text", 2_000, 384, 1, built=True),
    Shape("text", 59_000, 384, 1),
    Shape("normal", 2_000_000, 24, 200),
    Shape("uniform", 2_000, 2, 200_000, k=1),
    Shape("lengths", 100_000, 128, 2_000),
    Shape("surfaces", 1_000_000, 3, 20_000),
    Shape("text", 30_000, 1_536, 500),
    Shape("text", 20_000, 3_072, 500),
]


def drawn_shapes(seed):
    rng = np.random.default_rng(seed)
    while True:
        ranges = (100, 2_000_000), (2, 3_072), (1, 100_000), (1, 200)
        sizes = [round(np.exp(rng.uniform(*np.log(ends)))) for ends in ranges]
        built, alone = rng.random(2) < 0.5
        shape = Shape(str(rng.choice(list(KINDS))), *sizes, bool(built), 1 if alone else None)
        if shape.k < shape.rows and shape.is_affordable():
            yield shape


def data_for(shape):
    """The rows, and some batches of queries."""
    rng, batches = np.random.default_rng(shape[1:5]), -(-DISTINCT_QUERIES // shape.queries)
    draw = surfaces if shape.kind == "surfaces" else KINDS[shape.kind]
    values = draw(rng, shape.rows, batches * shape.queries, shape.columns)
    rows, queries = np.split(np.ascontiguousarray(values, np.float32), [shape.rows])
    return rows, np.split(queries, batches)


def runner(build, shape, rows, batches):
    """A function that answers the next batch, and returns it with its answer."""
    built, turns = shape.built and build(rows, "euclidean"), cycle(batches)
    if built and build is with_vicinal:  # it builds as queries come
        built(np.resize(batches, (WARMING_QUERIES, shape.columns)), shape.k)

    def run():
        queries = next(turns)
        return queries, (built or build(rows, "euclidean"))(queries, shape.k)

    return run


def measure(shape, rounds):
    """The fastest peer's time over vicinal's."""
    rows, batches = data_for(shape)
    builds = {"vicinal": with_vicinal} | peers(rows, batches[0], "euclidean")
    # Its drop-in by Intel is in the race, and is faster.
    builds = {name: build for name, build in builds.items() if "scikit-learn" not in name}
    with threadpool_limits(shape.threads):
        runs = {name: runner(build, shape, rows, batches) for name, build in builds.items()}
        timed = partial(race, pause=0 if shape.threads else 0.05, least=0.02)
        seconds, answers = timed(runs, rounds)
    queries, found = answers["vicinal"]
    if wrong_answers(rows, queries[:3], "euclidean", {"vicinal": found})["vicinal"]:
        raise SystemExit(f"vicinal gave a wrong answer on {shape}")
    ours, peer = seconds.pop("vicinal"), min(seconds, key=seconds.get)
    ratio = seconds[peer] / ours
    print(f"{shape}{1e3 * ours:10.3f} ms{ratio:7.2f} x {peer}", flush=True)
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2, help="seeds 0 and 1 served for tuning")
    parser.add_argument("--shapes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--weak-spots", action="store_true", help="time a fixed list instead")
    options = parser.parse_args()
    load_peers()
    drawn = islice(drawn_shapes(options.seed), options.shapes)
    ratios = np.array(
        [measure(shape, options.rounds) for shape in (WEAK_SPOTS if options.weak_spots else drawn)]
    )
    print(
        f"Geometric mean {np.exp(np.log(ratios).mean()):.2f}, no slower on "
        f"{np.sum(ratios >= 1)} of {len(ratios)}, least {ratios.min():.2f}"
    )


if __name__ == "__main__":
    main()
