"""Time `vicinal fit` and `vicinal predict` on real data, from file to file.

Run with `python -m benchmarks.fit [NAME ...]`. Data that is absent is skipped.

With `--race`, it times the fit and its report against default CatBoost instead, on the tables of
`benchmarks.accuracy`. CatBoost learns from all rows and the same columns, with categories declared.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import accuracy
from benchmarks.datasets import WORDNET
from vicinal.data.read import read_training_data
from vicinal.model.guarantee.records import describe_error

TABLES = Path(__file__).resolve().parents[2] / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")


class Job(NamedTuple):
    data: Path
    options: tuple[str | Path, ...]
    new_rows: Path | None = None
    make_table: Callable[[Path], pd.DataFrame] | None = None  # from `data`, if that is no table


def text_table(nouns: Path) -> pd.DataFrame:
    """WordNet's definitions beside random numbers and categories. The target depends on all."""
    lines = [line for line in nouns.read_text().splitlines() if "|" in line]
    rng, topics = np.random.default_rng(0), np.array([int(line.split()[1]) for line in lines])
    numbers, levels = (
        rng.normal(size=(len(lines), 6)),
        rng.integers([3, 5, 12], size=(len(lines), 3)),
    )
    scores = numbers[:, 0] + numbers[:, 1] * numbers[:, 2] + (levels % 2).sum(1) + 2 * (topics % 2)
    table = pd.DataFrame(numbers.round(3)).add_prefix("number")
    table = table.join(("level" + pd.DataFrame(levels).astype(str)).add_prefix("category"))
    table["text"] = [line.partition("|")[2].strip() for line in lines]
    table["target"] = np.where(scores > np.median(scores), "high", "low")
    return table.sample(frac=1, random_state=0)


JOBS = {
    "penguins": Job(TABLES / "penguins/penguins.csv", ("--target", "species")),
    "telco": Job(TABLES / "telco/Telco-Customer-Churn.csv", ("--target", "Churn")),
    "letter": Job(TABLES / "letter/letter-recognition.data", ("--target", "1")),
    "adult": Job(TABLES / "adult/adult.data", ()),
    "sms_spam": Job(TABLES / "sms_spam/SMSSpamCollection", ("--target", "1")),
    "california": Job(TABLES / "california/housing.csv", ("--target", "median_house_value")),
    "text_table": Job(WORDNET / "data.noun", ("--target", "target"), make_table=text_table),
    "fashion": Job(
        FASHION / "train-images-idx3-ubyte.gz",
        (
            *("--labels", FASHION / "train-labels-idx1-ubyte.gz"),
            *("--test", FASHION / "t10k-images-idx3-ubyte.gz"),
            *("--test-labels", FASHION / "t10k-labels-idx1-ubyte.gz"),
        ),
        FASHION / "t10k-images-idx3-ubyte.gz",
    ),
}
HEADER = "| Data | Rows | k | Test error | 95% bound | fit | predict |"
RACE_HEADER = (
    "| Data | Rows | fit with its report | report alone | CatBoost's process | Its fit call "
    "| Ratio to the process | Ratio to the call |"
)
RACED = ("penguins", "titanic", "abalone", "telco", "bike", "california", "adult")
CATBOOST = """
import sys, time, catboost, pandas
rows = pandas.read_csv(sys.argv[1])
targets, categories = rows.pop("target"), [name for name in rows if name.startswith("category")]
kind = catboost.CatBoostRegressor if sys.argv[2] == "regression" else catboost.CatBoostClassifier
start = time.perf_counter()
kind(verbose=False, allow_writing_files=False).fit(rows, targets, cat_features=categories)
print(time.perf_counter() - start)
"""


def timed_python(*arguments: str | Path) -> tuple[float, str]:
    """Run a new process, so that the time includes starting Python."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    output = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    return time.perf_counter() - start, output


def timed(*arguments: str | Path) -> tuple[float, str]:
    return timed_python("-m", "vicinal", *arguments)


def measure(name: str, job: Job, folder: Path) -> str:
    model = folder / f"{name}.vicinal"
    if job.make_table:
        job.make_table(job.data).to_csv(folder / f"{name}.csv", index=False)
        job = job._replace(data=folder / f"{name}.csv")
    fit_seconds, output = timed(
        "fit", job.data, *job.options, "--out", model, "--json", "--no-report"
    )
    predict_seconds, predictions = timed("predict", model, job.new_rows or job.data)
    result = json.loads(output)
    metric, bound = result["test"]["metric"], result["guarantee"]["bound"]
    cells = (
        name,
        f"{result['rows']:,}",
        str(result["model"]["k"]),
        describe_error(metric, result["test"]["error"]),
        "none" if bound is None else describe_error(metric, bound, upward=True),
        f"{fit_seconds:.1f} s",
        f"{predict_seconds:.1f} s for {len(predictions.splitlines()) - 1:,} rows",
    )
    return f"| {' | '.join(cells)} |"


def race(name: str, folder: Path, repeats: int) -> str:
    """Take the best of some runs of each process, in turns."""
    table, copy, model = accuracy.TABLES[name], folder / "rows.csv", folder / f"{name}.vicinal"
    path = TABLES / table.path
    rows = read_training_data(path, target=table.target, task=table.task, drop=table.leaks).examples
    numbers, categories = map(pd.DataFrame, (rows.features.numbers, rows.features.categories))
    frame = numbers.join(categories.add_prefix("category")).assign(target=rows.targets)
    frame.to_csv(copy, index=False)
    options = ["--target", table.target, "--task", table.task, "--out", model]
    options += [f"--drop={leak}" for leak in table.leaks]

    def once() -> tuple[float, ...]:
        process, call = timed_python("-c", CATBOOST, copy, table.task)
        return timed("fit", path, *options)[0], timed("report", model)[0], process, float(call)

    seconds = [*map(min, zip(*(once() for _ in range(repeats)), strict=True))]
    ratios = (f"{seconds[0] / each:.2f}" for each in seconds[2:])
    cells = name, f"{len(rows):,}", *(f"{each:.1f} s" for each in seconds), *ratios
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--race", action="store_true")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each process in the race")
    options = parser.parse_args()
    paths = {name: job.data for name, job in JOBS.items()}
    if options.race:
        paths = {name: TABLES / table.path for name, table in accuracy.TABLES.items()}
    if not set(options.names) <= paths.keys():
        parser.error(f"choose from: {', '.join(paths)}")
    with tempfile.TemporaryDirectory() as folder:
        # An installed library has byte code, without which its import takes several times as long.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", folder)
        timed_python("-c", "import vicinal.api.report")
        print(f"vicinal --help: {min(timed('--help')[0] for _ in range(5)):.2f} s (best of 5)\n")
        header = RACE_HEADER if options.race else HEADER
        print(header, "|---" * (header.count("|") - 1) + "|", sep="\n")
        for name in options.names or (RACED if options.race else JOBS):
            if not paths[name].exists():
                print(f"Skipped {name}: {paths[name]} is absent.", file=sys.stderr)
            elif options.race:
                print(race(name, Path(folder), options.repeats), flush=True)
            else:
                print(measure(name, JOBS[name], Path(folder)), flush=True)


if __name__ == "__main__":
    main()
