"""How often 90% intervals cover in each fifth of the predictions, and how wide they are.

Run with `python -m benchmarks.intervals [NAME ...] [--shuffles N]`. Each table's rows are shuffled
and its dates and row numbers dropped. The width is set against that of one width for all rows,
calibrated on the same test rows.
"""

import argparse

import numpy as np
import pandas as pd

import vicinal
from benchmarks.accuracy import DATA, TABLES, Table
from vicinal.model.conformal import threshold

COVERAGE, NEW_ROWS = 0.9, 4000
SMALL = 3125  # which leaves 2,500 to train on
MORE = {
    "diamonds": "log_price",
    "kc_house": "log_price",
    "protein": "RMSD",
    "insurance": "charges",
    "airfoil": "sound_pressure",
    "concrete": "strength",
}
REGRESSIONS = {name: TABLES[name] for name in ("california", "bike")} | {
    name: Table(f"more_tables/{name}.csv", target) for name, target in MORE.items()
}


def measure(frame, target, size, seed):
    """The coverage in each fifth, the relative width, and the number of training rows."""
    frame = frame.sample(frac=1, random_state=seed)
    model, new = vicinal.fit(frame[:size], target=target, seed=seed), frame[size:].copy()
    truth, fitted = new.pop(target).to_numpy(), model._fitted
    lower, upper = model.predict_interval(new, COVERAGE).T
    covered = ((lower <= truth) & (truth <= upper))[np.argsort(model.predict(new))]
    errors = np.abs(fitted.predictor.answer(fitted.test.features).values - fitted.test.targets)
    width = np.mean(upper - lower) / (2 * threshold(errors, fitted.calibration, COVERAGE))
    return *map(np.mean, np.array_split(covered, 5)), width, len(fitted.training)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["california", "bike"])
    parser.add_argument("--shuffles", type=int, default=5)
    options = parser.parse_args()
    print("| Table | Training rows | Mean coverage by fifth | Range in single fits | Width |")
    print("|---|---|---|---|---|")
    for name in options.names:
        table = REGRESSIONS[name]
        unused = [*table.leaks, "instant", "dteday", "date"]
        frame = pd.read_csv(DATA / table.path).drop(columns=unused, errors="ignore")
        full = len(frame) - min(NEW_ROWS, len(frame) // 3)
        for size in sorted({min(SMALL, full), full}):
            runs = np.array(
                [measure(frame, table.target, size, s) for s in range(options.shuffles)]
            )
            *fifths, width, rows = runs.mean(axis=0)
            print(
                f"| {name} | {rows:,.0f} | {', '.join(f'{each:.1%}' for each in fifths)} "
                f"| {runs[:, :5].min():.1%} to {runs[:, :5].max():.1%} | {width:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
