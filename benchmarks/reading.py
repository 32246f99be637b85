"""Time the reading of clean CSV files, as a ratio to pandas.read_csv, with CPU time in brackets.

python -m benchmarks.reading [ROWS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from vicinal.data.match import open_new_rows, read_features
from vicinal.data.read import read_training_data

WORDS = np.array(["north", "south", "east", "west", "center", "harbor", "hill", "old town"])
COLUMNS = {
    "floats": lambda rng, n: rng.normal(size=n),
    "decimals": lambda rng, n: rng.normal(50, 20, n).round(3),
    "integers": lambda rng, n: rng.integers(0, 1000, n),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n).round(4)),
    "words": lambda rng, n: rng.choice(WORDS, n),
    "row": lambda rng, n: np.arange(n),
    "names": lambda rng, n: np.char.add("C", rng.permutation(n).astype(str)),
    "times": lambda rng, n: pd.to_datetime(rng.integers(1.5e9, 1.7e9, n), unit="s"),
}
TABLES = {
    "floats of 17 digits": ["floats"] * 19,
    "floats of 3 decimals": ["decimals"] * 19,
    "integers": ["integers"] * 19,
    "categories": ["words"] * 19,
    "mixed": ["row", *["decimals", "integers", "words"] * 5, *["gaps"] * 3],
    "mixed, with names and times": ["names", "times", *["decimals", "integers", "words"] * 5],
}


def least_seconds(*functions, repeats=3):
    """Give each function's time on the clock and on all cores together."""
    seconds = np.empty((repeats, len(functions), 2))
    for run, at in np.ndindex(seconds.shape[:2]):
        start = np.array([time.perf_counter(), time.process_time()])
        functions[at]()
        seconds[run, at] = [time.perf_counter(), time.process_time()] - start
    return seconds.min(axis=0)


def compare(path):
    schema = read_training_data(path).schema
    return least_seconds(
        lambda: pd.read_csv(path),
        lambda: read_training_data(path),
        lambda: read_features(open_new_rows(path, schema), schema, []),
    )


def main(n_rows=1_000_000):
    rng = np.random.default_rng(0)
    print(f"pandas {pd.__version__}, {n_rows:,} rows, 20 columns")
    print("| Table | `read_csv` | Training rows | New rows |\n|---|---|---|---|")
    for name, kinds in TABLES.items():
        kinds = [*kinds, *["gaps"] * (19 - len(kinds))]
        frame = pd.DataFrame({f"c{j}": COLUMNS[kind](rng, n_rows) for j, kind in enumerate(kinds)})
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            frame.assign(y=rng.choice(["yes", "no"], n_rows)).to_csv(path, index=False)
            peer, *ours = compare(path)
        cells = " | ".join("{:.1f} ({:.1f})".format(*each / peer) for each in ours)
        print(f"| {name} | {peer[0]:.2f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
