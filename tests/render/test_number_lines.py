import numpy as np
import pytest

from vicinal.data.table import Origin
from vicinal.render import neighbors
from vicinal.render.number_lines import number_lines
from vicinal.render.predictions import csv_lines
from vicinal.search.backend import Neighborhoods

RANDOM = np.random.default_rng(0)
LANDMARKS = np.array(
    [2.0**power for power in range(-1074, 1024)] + [float(f"1e{n}") for n in range(-323, 309)]
)
FLOATS = {
    "any bits": RANDOM.integers(0, 2**64, 50_000, np.uint64).view(np.float64),
    "no exponent": 10 ** RANDOM.uniform(-5, 17, 50_000),
    "few digits": RANDOM.integers(0, 10**4, 20_000) / 10.0 ** RANDOM.integers(-20, 12, 20_000),
    "ties": RANDOM.integers(2**52, 2**53, 20_000) * 2.0 ** RANDOM.integers(-8, 8, 20_000),
    "around powers": np.concatenate([np.nextafter(LANDMARKS, to) for to in (0, LANDMARKS, np.inf)]),
    "denormal": np.arange(3000).view(np.float64),
    "special": np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e23, np.finfo(float).min]),
}


@pytest.mark.parametrize("kind", FLOATS)
def test_floats_are_written_as_numpy_prints_them(kind):
    values = FLOATS[kind]
    expected = [f"{i},{'' if np.isnan(x) else str(x)}".encode() for i, x in enumerate(values)]
    for write in (number_lines, csv_lines):
        assert write([np.arange(len(values)), values]).splitlines() == expected


def test_integers_of_every_length():
    values = [2**63 - 1, *(10**n - less for n in range(19) for less in (0, 1))]
    assert number_lines([np.array(values)]).decode() == "".join(f"{n}\n" for n in values)


def test_narrow_floats_keep_their_own_digits():
    assert csv_lines([np.float32([0.1, np.nan]), np.array([-1, 2])]) == b"0.1,-1\n,2\n"


@pytest.mark.parametrize("compiled_from", [0, 10**6])
def test_pairs_keep_their_numbers_across_blocks_and_batches(monkeypatch, compiled_from):
    monkeypatch.setattr(neighbors, "_PAIRS_PER_BLOCK", 4)
    monkeypatch.setattr(neighbors, "_BLOCKS_AT_ONCE", 2)
    monkeypatch.setattr(neighbors, "_PAIRS_WORTH_COMPILING", compiled_from)
    table = neighbors.PairTable(Origin("q", 2 * np.arange(12), ","), Origin.unlisted("x"))
    batches, written = ([0, 0], [0, 4, 0, 0, 11, 1, 0], [3, 2, 0]), []
    for counts in batches:
        ranks = np.concatenate([np.arange(count) + 1 for count in counts])
        written += table.blocks(Neighborhoods(np.cumsum([0, *counts]), ranks / 4, 7 * ranks))
    assert b"".join(written).decode().splitlines() == [
        "query,rank,neighbor,distance,query_line",
        *(
            f"{query},{rank},{7 * rank},{rank / 4},{2 * query}"
            for query, count in enumerate(np.concatenate(batches))
            for rank in range(1, count + 1)
        ),
    ]
    assert (table.queries, table.pairs) == (12, 21)
