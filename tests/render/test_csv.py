import csv
import io
import random

import numpy as np
import pytest

from vicinal.data.table import Origin
from vicinal.kernels.neighborhoods import Neighborhoods
from vicinal.render import neighbors
from vicinal.render.export import _defused, csv_lines


def test_floats_keep_every_bit_and_nan_is_an_empty_cell():
    values = np.array([0.1 + 0.2, 1.0, -0.0, 1e23, 5e-324, np.inf, np.nan])
    assert csv_lines([np.arange(7), values]).split() == [
        b"0,0.30000000000000004",
        b"1,1.0",
        b"2,-0.0",
        b"3,1e+23",
        b"4,5e-324",
        b"5,inf",
        b"6,",
    ]


def test_narrow_floats_keep_their_own_digits():
    assert csv_lines([np.float32([0.1, np.nan]), np.array([-1, 2])]) == b"0.1,-1\n,2\n"


@pytest.mark.parametrize("kind", ["f2", "f4", "f8", ">f8", "g", "i1", ">i4", "i8", "u8"])
def test_numbers_are_spelled_as_str_spells_them(kind):
    rng = np.random.default_rng(0)
    if np.dtype(kind).kind == "f":
        powers = 10.0 ** np.arange(-8, 20)
        sized = rng.normal(size=(500, len(powers))) * powers
        with np.errstate(over="ignore"):
            values = np.r_[powers, sized.ravel(), sized.round(2).ravel()].astype(kind)
            values = np.r_[values, np.nextafter(values, np.zeros_like(values))].astype(kind)
    else:
        values = np.frombuffer(rng.bytes(8000), kind)
    values = values.repeat(2)[::2]
    assert csv_lines([values]).decode().split() == [*map(str, values)]


def test_a_text_is_written_alike_whatever_the_other_cells_hold():
    rng = random.Random(0)
    pieces = [*',"\n\r\t;=@+-', "-", "1", "1", ".", "e", "%", "a", " ", "é"]
    for _ in range(3000):
        texts = [rng.choice(["a", "-1.5", "+2"]), "".join(rng.choices(pieces, k=rng.randrange(5)))]
        rng.shuffle(texts)
        expected, width = io.StringIO(), rng.choice([1, 2])
        rows = [[_defused(text)] * width for text in texts]
        csv.writer(expected, lineterminator="\n").writerows(rows)
        assert csv_lines([np.array(texts, object)] * width).decode() == expected.getvalue()


def test_pairs_keep_their_numbers_across_blocks_and_batches(monkeypatch):
    monkeypatch.setattr(neighbors, "_PAIRS_PER_BLOCK", 4)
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
    assert (table.n_queries, table.n_pairs) == (12, 21)
