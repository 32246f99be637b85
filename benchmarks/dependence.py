"""How often the default bound fails on sources whose rows depend on each other.

Run with `python -m benchmarks.dependence [NAME ...] [--rows N ...] [--trials N]`. The true error is
measured on 3,000 fresh rows that are unrelated to the fitted ones.
"""

import argparse

import numpy as np

import vicinal
from tests.dependent_sources import SOURCES, bound_and_error


def measure(source, n_rows, trials, split):
    """Give the mean bound and true error, the count of false bounds, and the commonest scope."""
    results, scopes = [], []
    for seed in range(trials):
        old, new = source(np.random.default_rng([seed, n_rows]), n_rows)
        model = vicinal.fit(old, target="y", seed=seed, split=split)
        results.append(bound_and_error(model, new))
        scopes.append(model.guarantee.scope)
    bounds, errors = np.array(results, float).T
    # A bound for the test period promises nothing for the fresh rows, which come later.
    failures = np.count_nonzero((errors > bounds) & (np.array(scopes) != "test_period"))
    return np.nanmean(bounds), errors.mean(), failures, max(scopes, key=scopes.count)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="parts of the sources' names")
    parser.add_argument("--rows", type=int, nargs="+", default=[600, 20_000])
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--split", choices=["random"], help="turn the defaults off, to compare")
    options = parser.parse_args()
    print(
        "| Source | Rows | Bound is for | Bound | True error | False bounds |\n" + "|---" * 6 + "|"
    )
    for name, source in SOURCES.items():
        if options.names and not any(part in name for part in options.names):
            continue
        for n_rows in options.rows:
            bound, error, failures, scope = measure(source, n_rows, options.trials, options.split)
            print(
                f"| {name} | {n_rows:,} | {scope.replace('_', ' ')} | {bound:.3f} | {error:.3f} "
                f"| {failures} of {options.trials} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
