"""What the search for related rows costs on real tables whose rows count as independent.

Run with `python -m benchmarks.independent [NAME ...] [--splits N]`. Each table is shuffled, and a
fifth of it is set aside as fresh rows. The default fit is compared with `split="random"`, which
acts on no sign of dependence.
"""

import argparse

import numpy as np
import pandas as pd

import vicinal
from benchmarks.accuracy import DATA, TABLES, Table
from vicinal.data.dataset import readable_columns
from vicinal.data.read import read_training_data

QUANTITIES = ("airfoil", "concrete", "diamonds", "insurance", "kc_house", "protein")
MORE = {
    path.stem: Table(path, None, "regression" if path.stem in QUANTITIES else "classification")
    for path in sorted((DATA / "more_tables").glob("*.csv"))
}
# Their credits say that these have an order in time, or several rows of one subject.
DEPENDENT = ("bike", "coupon", "ctg", "satellite", "titanic")
CHOSEN = {name: table for name, table in (TABLES | MORE).items() if name not in DEPENDENT}


def read(table):
    data = read_training_data(
        DATA / table.path, target=table.target, drop=table.leaks, task=table.task
    )
    columns = readable_columns(data.examples.features, data.schema)
    return pd.DataFrame(columns).rename(
        columns=lambda name: f"c{name}" if name.isdigit() else name
    ), data.examples.targets


def compare(table, splits):
    """Give the mean ratios of the bound and of the error on fresh rows, and the fits with links."""
    X, y = read(table)
    results, linked = [], 0
    for seed in range(splits):
        fresh, old = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 5])

        def measure(split, seed=seed, fresh=fresh, old=old):
            model = vicinal.fit(X.iloc[old], y[old], task=table.task, seed=seed, split=split)
            answers = model.predict(X.iloc[fresh])
            losses = (
                (answers - y[fresh]) ** 2 if table.task == "regression" else answers != y[fresh]
            )
            error = losses.mean() ** (0.5 if table.task == "regression" else 1)
            return (model.guarantee.bound or np.nan, error), model.to_dict()["split"] != "random"

        default, has_links = measure(None)
        results.append((default, measure("random")[0] if has_links else default))
        linked += has_links
    default, plain = np.mean(results, axis=0)
    return np.divide(default, plain, out=np.ones(2), where=plain > 0), linked


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(CHOSEN))
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    print(
        "| Table | Fits with links | Ratio of bounds | Ratio of fresh errors |\n|---|---|---|---|"
    )
    ratios = []
    for name in options.names:
        (bound, error), linked = compare(CHOSEN[name], options.splits)
        ratios.append((bound, error))
        print(f"| {name} | {linked} of {options.splits} | {bound:.3f} | {error:.3f} |", flush=True)
    bound, error = np.exp(np.log(ratios).mean(axis=0))
    print(f"| Geometric mean of {len(ratios)} | | {bound:.3f} | {error:.3f} |")


if __name__ == "__main__":
    main()
