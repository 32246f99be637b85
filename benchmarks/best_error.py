"""How often the low estimate of the best possible error is given, and how often it is too high.

Run with `python -m benchmarks.best_error [--trials N] [--seed S]`. The real sets are nearly
separable. Their truth is taken as the injected noise alone, which can only count against us.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd

import vicinal
from benchmarks.accuracy import DATA, TABLES
from vicinal import theory
from vicinal.findings.best_error.measure import measure_best_error
from vicinal.findings.context import ReportContext
from vicinal.theory import distributions as known

SIZES = (400, 2000)
REAL_ROWS = 3000
NOISE = (0.1, 0.3)
CLASSES = {
    "Gaussians, 15 irrelevant columns": known.with_irrelevant_columns(known.TwoGaussians(), 15),
    "Gaussians, one class of 10%": known.TwoGaussians(3, 4, prior=0.1),
    "10 classes": known.SimplexGaussians(10, 2.5),
    "XOR": known.XorGaussians(),
    "XOR, 8 irrelevant columns": known.with_irrelevant_columns(known.XorGaussians(), 8),
    "Checkerboard, 5% flipped": known.Checkerboard(0.05),
    "Nested Gaussians, 10 columns": known.ScaledGaussians(1.6, 10),
}
VALUES = {
    "Sine": known.SineCurve(),
    "Sine, 8 irrelevant columns": known.with_irrelevant_columns(known.SineCurve(), 8),
    "Friedman": known.Friedman(),
}


def hidden_parity(X):
    """Easy in half of the space. In the other half, a rule that looks like noise."""
    return np.where(X[:, 0] < 0.5, X[:, 1] < 0.5, (X[:, 2:] < 0.5).sum(axis=1) % 2)


BLIND_SPOT = {"Parity hidden in half of the space": known.FlippedRule(hidden_parity, 0.02, 12)}


def drawn(source, rows, seed):
    X, y = source.sample(rows, seed)
    return X, y, source.bayes_error if hasattr(source, "bayes_error") else source.noise**0.5


def with_noise(name, share, seed):
    """Some rows of a real set, with a share of their labels redrawn evenly from all classes."""
    rng, table = np.random.default_rng(seed), TABLES[name]
    has_header = not table.target.isdecimal()
    frame = pd.read_csv(DATA / table.path, header=0 if has_header else None)
    column = frame.pop(table.target if has_header else int(table.target) - 1)
    y, classes = pd.factorize(column)
    y = np.where(rng.random(len(y)) < share, rng.integers(len(classes), size=len(y)), y)
    rows = rng.permutation(len(y))[:REAL_ROWS]
    truth = theory.label_noise_bayes_error(0, share, len(classes))
    return frame.to_numpy(float)[rows], y[rows], truth


def measure(title, draw, seeds):
    """Print one line of the table, and return its counts."""
    counts, lows, noises, reasons = Counter(), [], [], Counter()
    for seed in seeds:
        X, y, truth = draw(seed)
        task = "regression" if y.dtype.kind == "f" else "classification"
        context = ReportContext(vicinal.fit(X, y, task=task, seed=seed)._fitted)
        found = measure_best_error(context)
        counts.update(runs=1, low_ceiling=(found.ceiling or np.inf) < truth)
        if found.low_estimate is None:
            reasons[found.withheld] += 1
            continue
        counts.update(given=1, above=found.low_estimate > truth)
        lows.append(found.low_estimate)
        noises += [found.noise_floor] if found.noise_floor else []
    low = f"{np.mean(lows):.3f}" if lows else ""
    low += f" (noise {np.mean(noises):.3f})" if noises else ""
    print(
        f"| {title} | {truth:.3f} | {counts['given']} of {counts['runs']} | {counts['above']} "
        f"| {low} | {', '.join(reasons)} |",
        flush=True,
    )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.trials)

    def simulated(sources, sizes=SIZES):
        return {
            f"{name}, {rows:,} rows": partial(drawn, source, rows)
            for name, source in sources.items()
            for rows in sizes
        }

    real = {
        f"{name}, {share:.0%} of labels redrawn": partial(with_noise, name, share)
        for name in (("letter", "pendigits", "shuttle") if DATA.exists() else ())
        for share in NOISE
    }
    parts = {
        "Known distributions": simulated(CLASSES),
        "Real sets": real,
        "Regression": simulated(VALUES),
        "Blind spot": simulated(BLIND_SPOT, SIZES[-1:]),
    }
    print("| Source | Truth | Given | Above the truth | Mean estimate | Withheld as |")
    print("|---" * 6 + "|")
    totals = {
        part: sum((measure(title, draw, seeds) for title, draw in cases.items()), Counter())
        for part, cases in parts.items()
    }
    print()
    for part, counts in totals.items():
        print(
            f"{part}: given in {counts['given']} of {counts['runs']} runs, above the truth in "
            f"{counts['above']}. Ceilings below the truth: {counts['low_ceiling']}."
        )


if __name__ == "__main__":
    main()
