"""The intrinsic dimension on sets of known dimension, and how often residual patterns are named.

python -m benchmarks.shape [--seed 100] [--trials 1000]
"""

import argparse
from itertools import product

import numpy as np

from vicinal import Index
from vicinal.findings.dimension.intrinsic import depth_for, intrinsic_dimension
from vicinal.findings.residuals.measure import find_patterns

ROWS = 2000


def swiss_roll(rng):
    turn, height = rng.uniform(5, 14, ROWS), rng.uniform(0, 20, ROWS)
    return np.column_stack([turn * np.cos(turn), height, turn * np.sin(turn)])


def near_copies(rng):
    rows = np.repeat(rng.random((ROWS // 2, 5)), 2, axis=0)
    return rows + rng.normal(0, 1e-5, rows.shape)


SETS = {
    **{f"cube of {d}": lambda rng, d=d: rng.random((ROWS, d)) for d in (2, 5, 10, 20, 50)},
    "normal of 5, turned into 40": lambda rng: (
        rng.normal(size=(ROWS, 5)) @ np.linalg.qr(rng.normal(size=(40, 5)))[0].T
    ),
    "Swiss roll (2)": swiss_roll,
    "full grid of 2": lambda _: np.array(list(product(range(45), repeat=2)), float),
    "full grid of 3": lambda _: np.array(list(product(range(13), repeat=3)), float),
    "5 columns of 1 to 10": lambda rng: rng.integers(1, 11, (ROWS, 5)).astype(float),
    "cube of 5, each row nearly copied": near_copies,
    "12 yes-or-no columns": lambda rng: rng.integers(0, 2, (ROWS, 12)).astype(float),
}
# Each gives the true values for predictions p. In the first four, p is their mean.
TRUTHS = {
    "normal noise": lambda p, rng: p + rng.normal(size=len(p)),
    "heavy tails (t, 3)": lambda p, rng: p + rng.standard_t(3, len(p)),
    "skewed (lognormal)": lambda p, rng: p + rng.lognormal(size=len(p)) - np.exp(0.5),
    "uneven noise": lambda p, rng: p + np.exp(p / 2) * rng.normal(size=len(p)),
    "shifted by 0.3": lambda p, rng: p + 0.3 + rng.normal(size=len(p)),
    "slope of 1.3": lambda p, rng: 1.3 * p + rng.normal(size=len(p)),
}


def dimension_of(rows):
    rows = np.unique(rows, axis=0)
    distances = Index(rows).query(None, depth_for(len(rows)))[0]
    return intrinsic_dimension(distances, *rows.shape)


def named_shares(truth, rows, trials, rng):
    """How often the residuals are called biased, tilted and uneven."""
    named = np.zeros(3)
    for _ in range(trials):
        predicted = rng.normal(size=rows)
        found = find_patterns(predicted, truth(predicted, rng), np.arange(rows))
        named += found.biased, found.tilted, found.uneven
    return named / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print("| Rows | TwoNN | Levina-Bickel | Wide | Reported |\n|---|---|---|---|---|")
    for name, draw in SETS.items():
        found = dimension_of(draw(rng))
        each = (found.two_nn, found.levina_bickel, found.wide)
        figures = " | ".join("-" if one is None else f"{one:.1f}" for one in each)
        said = f"{'at least' if found.at_least else 'about'} {found.whole}"
        said = "withheld" if found.whole is None else said + ", rough" * bool(found.reason)
        print(f"| {name} | {figures} | {said} |")
    print("\n| Residuals (biased / tilted / uneven) | 60 rows | 500 rows |\n|---|---|---|")
    for name, truth in TRUTHS.items():
        shares = (named_shares(truth, rows, options.trials, rng) for rows in (60, 500))
        cells = " | ".join(" / ".join(f"{share:.1%}" for share in each) for each in shares)
        print(f"| {name} | {cells} |")


if __name__ == "__main__":
    main()
