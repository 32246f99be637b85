"""Compare `vicinal.fit` with scikit-learn's default gradient boosting on real tables.

Run with `python -m benchmarks.accuracy [NAME ...] [--splits N]`. Each file is read as it is. Both
models get the same training rows, test rows and columns, except that boosting reads no free text.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import vicinal
from vicinal.data.read import read_training_data

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
RATIO_RANGE = (0.8, 1.25)
MOST_NATIVE_LEVELS = 255


class Table(NamedTuple):
    path: str
    target: str
    task: str = "classification"
    leaks: tuple[str, ...] = ()


TWELVE = {
    "letter": Table("letter/letter-recognition.data", "1"),
    "pendigits": Table("pendigits/pendigits.tra", "17"),
    "satellite": Table("satellite/sat.trn", "37"),
    "spambase": Table("spambase/spambase.data", "58"),
    "adult": Table("adult/adult.data", "15"),
    "titanic": Table("titanic/train.csv", "Survived"),
    "bank": Table("bank/bank-additional.csv", "y", leaks=("duration",)),
    "telco": Table("telco/Telco-Customer-Churn.csv", "Churn"),
    "white_wine": Table("wine_quality/winequality-white.csv", "quality", "regression"),
    "california": Table("california/housing.csv", "median_house_value", "regression"),
    "abalone": Table("abalone/abalone.csv", "9", "regression"),
    "bike": Table("bike/hour.csv", "cnt", "regression", ("casual", "registered")),
}
OTHERS = {
    "penguins": Table("penguins/penguins.csv", "species"),
    "breast_wisconsin": Table("breast_wisconsin/breast-cancer-wisconsin.data", "11"),
    "red_wine": Table("wine_quality/winequality-red.csv", "quality", "regression"),
    "mammography": Table("mammography/mammography.csv", "7"),
    "shuttle": Table("shuttle/shuttle.csv", "Class"),
}
TABLES = TWELVE | OTHERS


def boosting_error(fitted, table: Table) -> float:
    """The error of boosting on the split that vicinal made, also with its unweighted columns."""
    leaks = [name for name, reason in fitted.schema.dropped.items() if reason == "leak"]
    options = {"target": table.target, "task": table.task, "drop": [*table.leaks, *leaks]}
    data = read_training_data(DATA / table.path, **options)
    rows = (
        np.searchsorted(data.examples.lines, each.lines) for each in (fitted.training, fitted.test)
    )
    training, test = map(data.examples.take, rows)
    native = [len(column.levels) <= MOST_NATIVE_LEVELS for column in data.schema.categories]
    regression = fitted.schema.target.task == "regression"
    model = (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
        categorical_features=[False] * data.schema.n_numbers + native, random_state=0
    )
    X, Q = (np.c_[part.features.numbers, part.features.categories] for part in (training, test))
    answers = model.fit(X, training.targets).predict(Q)
    if regression:
        return float(np.sqrt(np.mean((answers - test.targets) ** 2)))
    return float(np.mean(answers != test.targets))


def compare(name: str, splits: int) -> float:
    """Print the table's row, and return the ratio of the mean errors."""
    table, results, scalings = TABLES[name], [], []
    for seed in range(splits):
        start = time.perf_counter()
        model = vicinal.fit(
            DATA / table.path,
            target=table.target,
            task=table.task,
            drop=table.leaks,
            split="random",
            seed=seed,
        )
        seconds = time.perf_counter() - start
        results.append((model.evaluation.error, boosting_error(model._fitted, table), seconds))
        scalings.append(model.to_dict()["model"]["scaling"])
    ours, theirs, seconds = np.mean(results, axis=0)
    style = ".2%" if table.task == "classification" else ",.0f" if ours > 1000 else ".3f"
    rows, usual = model.to_dict()["rows"], max(scalings, key=scalings.count)
    print(
        f"| {name} | {rows:,} | {ours:{style}} | {theirs:{style}} | {ours / theirs:.2f} "
        f"| {usual} | {seconds:.1f} s |",
        flush=True,
    )
    return ours / theirs


def letter_on_its_standard_split(splits: int) -> None:
    rows = np.loadtxt(DATA / TABLES["letter"].path, str, delimiter=",")
    X, y = rows[:, 1:].astype(float), rows[:, 0]
    models = (
        vicinal.fit(X[:16_000], y[:16_000], test=X[16_000:], test_labels=y[16_000:], seed=seed)
        for seed in range(splits)
    )
    print_errors("Letter, first 16,000 rows against last 4,000", models)


def sms_spam(splits: int) -> None:
    path = DATA / "sms_spam/SMSSpamCollection"
    print_errors("SMS spam", (vicinal.fit(path, target="1", seed=seed) for seed in range(splits)))


def print_errors(title: str, models) -> None:
    errors = [model.evaluation.error for model in models]
    print(
        f"{title}: {np.mean(errors):.2%}, from {min(errors):.2%} to {max(errors):.2%}", flush=True
    )


SPECIAL = {"letter_standard": letter_on_its_standard_split, "sms_spam": sms_spam}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(TABLES | SPECIAL))
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    names = options.names or [*TABLES, *SPECIAL]
    if unknown := set(names) - TABLES.keys() - SPECIAL.keys():
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")
    if not DATA.exists():
        sys.exit(f"{DATA} is absent.")
    print(
        "| Table | Rows | vicinal | Boosting | Ratio | Usual distance | fit |\n" + "|---" * 7 + "|"
    )
    ratios = {name: compare(name, options.splits) for name in names if name in TABLES}
    if counted := [ratios[name] for name in TWELVE if name in ratios]:
        mean = np.exp(np.log(np.clip(counted, *RATIO_RANGE)).mean())
        print(f"\nGeometric mean of the clipped ratios, {len(counted)} of the twelve: {mean:.3f}")
    for name in SPECIAL:
        if name in names:
            SPECIAL[name](options.splits)


if __name__ == "__main__":
    main()
