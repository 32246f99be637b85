"""Compare `vicinal.fit` with default CatBoost on real tables.

Run with `python -m benchmarks.accuracy [NAME ...] [--splits N] [--rows N]`. Each file is read as it
is. Both models get the same training rows, test rows and columns, except that CatBoost reads no
free text. vicinal's time also covers reading the file, splitting it and testing the model.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import vicinal
from vicinal.data.read import read_training_data

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
RATIO_RANGE = (0.5, 2)


class Table(NamedTuple):
    path: str
    target: str
    task: str = "classification"
    leaks: tuple[str, ...] = ()


TABLES = {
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
    "penguins": Table("penguins/penguins.csv", "species"),
    "breast_wisconsin": Table("breast_wisconsin/breast-cancer-wisconsin.data", "11"),
    "red_wine": Table("wine_quality/winequality-red.csv", "quality", "regression"),
    "mammography": Table("mammography/mammography.csv", "7"),
    "shuttle": Table("shuttle/shuttle.csv", "Class"),
}
MORE_TABLES = {
    "occupancy": Table("occupancy/datatraining.txt", "Occupancy"),
    "airfoil": Table("more_tables/airfoil.csv", "sound_pressure", "regression"),
    "bank_churn": Table("more_tables/bank_churn.csv", "Exited"),
    "concrete": Table("more_tables/concrete.csv", "strength", "regression"),
    "coupon": Table("more_tables/coupon.csv", "Y"),
    "credit_default": Table("more_tables/credit_default.csv", "default"),
    "ctg": Table("more_tables/ctg.csv", "NSP"),
    "diamonds": Table("more_tables/diamonds.csv", "log_price", "regression"),
    "insurance": Table("more_tables/insurance.csv", "charges", "regression"),
    "kc_house": Table("more_tables/kc_house.csv", "log_price", "regression"),
    "magic": Table("more_tables/magic.csv", "Class"),
    "online_shoppers": Table("more_tables/online_shoppers.csv", "Revenue"),
    "phoneme": Table("more_tables/phoneme.csv", "class"),
    "protein": Table("more_tables/protein.csv", "RMSD", "regression"),
    "qsar_biodeg": Table("more_tables/qsar_biodeg.csv", "experimental_class"),
}
ALL_TABLES = TABLES | MORE_TABLES
# Every other table, by task and size. The ensemble was developed on these, and on no others.
DEVELOPED_ON = {
    *("breast_wisconsin", "qsar_biodeg", "bank", "spambase", "telco", "occupancy", "mammography"),
    *(
        "coupon",
        "letter",
        "adult",
        "concrete",
        "airfoil",
        "abalone",
        "bike",
        "kc_house",
        "diamonds",
    ),
}


class Result(NamedTuple):
    """Each is a pair: vicinal's figure, and CatBoost's."""

    errors: np.ndarray
    brier_scores: np.ndarray
    seconds: np.ndarray


def same_rows(fitted, path: Path, table: Table):
    """The training and test rows of vicinal's split, also with its unweighted columns."""
    leaks = [name for name, reason in fitted.schema.dropped.items() if reason == "leak"]
    options = {"target": table.target, "task": table.task, "drop": [*table.leaks, *leaks]}
    rows = read_training_data(path, **options).examples
    return [rows.take(np.searchsorted(rows.lines, e.lines)) for e in (fitted.training, fitted.test)]


def frame(features) -> pd.DataFrame:
    numbers, categories = pd.DataFrame(features.numbers), pd.DataFrame(features.categories)
    return numbers.add_prefix("number ").join(categories.add_prefix("category "))


def race(path: Path, table: Table, seed: int) -> Result:
    import catboost  # The other benchmarks that read these tables do without it.

    options = {"target": table.target, "task": table.task, "drop": table.leaks}
    start = time.perf_counter()
    model = vicinal.fit(path, split="random", seed=seed, **options)
    our_seconds, fitted = time.perf_counter() - start, model._fitted
    training, test = same_rows(fitted, path, table)
    X, Q, classes = frame(training.features), frame(test.features), fitted.schema.target.classes
    peer = (catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor)(
        verbose=False, allow_writing_files=False, cat_features=[*X.filter(like="category")]
    )
    start = time.perf_counter()
    peer.fit(X, training.targets)
    seconds = our_seconds, time.perf_counter() - start
    if not classes:
        error = np.sqrt(np.mean((peer.predict(Q) - test.targets) ** 2))
        return Result((model.evaluation.error, error), (np.nan, np.nan), seconds)
    ours = fitted.predictor.answer(fitted.test.features, with_shares=True)
    chances = np.array([fitted.predictor.probabilities(ours), np.zeros(ours.shares.shape)])
    chances[1][:, peer.classes_] = peer.predict_proba(Q)
    brier = np.square(chances - np.eye(len(classes))[test.targets]).sum(axis=2).mean(axis=1)
    errors = [np.mean(each != test.targets) for each in (ours.values, chances[1].argmax(axis=1))]
    return Result(errors, brier, seconds)


def sampled(path: Path, table: Table, rows: int, seed: int, folder: Path) -> Path:
    """A copy of a file with only so many of its rows."""
    lines = path.read_text().strip().splitlines()
    first = 0 if table.target.isdigit() else 1  # A target is numbered where there is no header.
    kept = np.random.default_rng(seed).permutation(lines[first:])[:rows]
    (folder / path.name).write_text("\n".join([*lines[:first], *kept]))
    return folder / path.name


def compare(name: str, splits: int, rows: int | None) -> Result:
    """Print the table's row, and return the means over the splits."""
    table, results = ALL_TABLES[name], []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(splits):
            path = DATA / table.path
            path = sampled(path, table, rows, seed, Path(folder)) if rows else path
            results.append(race(path, table, seed))
    result = (ours, theirs), brier, seconds = Result(*np.mean(results, axis=0))
    style = ".2%" if table.task == "classification" else ",.0f" if ours > 1000 else "#.4g"
    brier = f"{ratio(brier):.2f}" if table.task == "classification" else ""
    print(
        f"| {name} | {ours:{style}} | {theirs:{style}} | {ratio(result.errors):.2f} | {brier} "
        f"| {seconds[0]:.1f} | {seconds[1]:.1f} |",
        flush=True,
    )
    return result


def ratio(pair) -> float:
    return (pair[0] + 1e-12) / (pair[1] + 1e-12)


def summarize(title: str, results: list[Result]) -> None:
    errors, brier, seconds = np.array([[*map(ratio, each)] for each in results]).T
    has_classes = ~np.isnan(brier)

    def mean(ratios) -> str:
        return f"{np.exp(np.log(ratios.clip(*RATIO_RANGE)).mean()):.3f}" if len(ratios) else ""

    means = map(mean, (errors, errors[has_classes], errors[~has_classes], brier[has_classes]))
    print(
        f"| {title} | {len(results)} | {' | '.join(means)} | {errors.max():.2f} "
        f"| {np.median(seconds):.2f} |"
    )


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
    parser.add_argument("names", nargs="*", help=", ".join(ALL_TABLES | SPECIAL))
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--rows", type=int, help="take only so many rows of each table")
    options = parser.parse_args()
    names = options.names or [*ALL_TABLES, *([] if options.rows else SPECIAL)]
    if unknown := set(names) - ALL_TABLES.keys() - SPECIAL.keys():
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")
    if not DATA.exists():
        sys.exit(f"{DATA} is absent.")
    print("| Table | vicinal | CatBoost | Ratio | Brier ratio | vicinal, s | CatBoost, s |")
    print("|---" * 7 + "|")
    tables = [name for name in names if name in ALL_TABLES]
    results = {name: compare(name, options.splits, options.rows) for name in tables}
    print("\n| Tables | Count | Error | On classes | On values | Brier | Worst | Median time |")
    print("|---" * 8 + "|")
    parts = {"Developed on": DEVELOPED_ON, "The others": {*ALL_TABLES} - DEVELOPED_ON}
    for title, part in (parts | {"All": ALL_TABLES}).items():
        if own := [result for name, result in results.items() if name in part]:
            summarize(title, own)
    for name in SPECIAL:
        if name in names:
            SPECIAL[name](options.splits)


if __name__ == "__main__":
    main()
