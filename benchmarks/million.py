"""Time and peak memory of `vicinal fit` and `report` on a CSV of 1,000,000 rows and 20 columns."""

import json
import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.fit import timed

ROWS, PIECES = 1_000_000, 20


def draw(rng, size):
    """Sixteen numbers, three categories and a noisy label that depends on a few of them."""
    numbers = rng.normal(size=(size, 16))
    table = pd.DataFrame(numbers.round(5)).add_prefix("x")
    codes = {levels: rng.integers(levels, size=size) for levels in (3, 12, 200)}
    for levels, column in codes.items():
        table[f"kind{levels}"] = np.char.add("level", column.astype(str))
    score = numbers[:, 0] * numbers[:, 1] + numbers[:, 2:8].sum(axis=1) / 2 + np.sin(codes[200])
    return table.assign(outcome=np.where(score + rng.logistic(size=size) / 2 > 0, "yes", "no"))


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "million.csv"
        for piece in range(PIECES):
            draw(rng, ROWS // PIECES).to_csv(data, mode="a", header=not piece, index=False)
        model = Path(folder) / "model"
        for command in (("fit", data, "--out", model, "--no-report"), ("report", model)):
            seconds, output = timed(*command, "--json")
            gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
            error = json.loads(output)["test"]["error"]
            print(f"{command[0]}: {seconds:.0f} s, {gigabytes:.2f} GB so far, error {error:.1%}")


if __name__ == "__main__":
    main()
