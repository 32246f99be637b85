import numpy as np

from vicinal.data.table import Origin
from vicinal.kernels.neighborhoods import Neighborhoods
from vicinal.render import neighbors
from vicinal.render.export import csv_lines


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
