"""Time `vicinal fit` and `vicinal predict` on real data, from file to file.

Run with `python -m benchmarks.fit [NAME ...]`. Data that is absent is skipped.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from vicinal.model.guarantee.records import describe_error

TABLES = Path(__file__).resolve().parents[2] / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")


class Job(NamedTuple):
    data: Path
    options: tuple[str | Path, ...]
    new_rows: Path | None = None


JOBS = {
    "penguins": Job(TABLES / "penguins/penguins.csv", ("--target", "species")),
    "telco": Job(TABLES / "telco/Telco-Customer-Churn.csv", ("--target", "Churn")),
    "letter": Job(TABLES / "letter/letter-recognition.data", ("--target", "1")),
    "adult": Job(TABLES / "adult/adult.data", ()),
    "sms_spam": Job(TABLES / "sms_spam/SMSSpamCollection", ("--target", "1")),
    "california": Job(TABLES / "california/housing.csv", ("--target", "median_house_value")),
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


def timed(*arguments: str | Path) -> tuple[float, str]:
    """Run a command in a new process, so that the time includes starting Python."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "vicinal", *map(str, arguments)]
    output = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    return time.perf_counter() - start, output


def measure(name: str, job: Job, folder: Path) -> str:
    model = folder / f"{name}.vicinal"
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


def main(names: list[str]) -> None:
    if not set(names) <= JOBS.keys():
        sys.exit(f"Choose from: {', '.join(JOBS)}")
    print(f"vicinal --help: {min(timed('--help')[0] for _ in range(5)):.2f} s (best of 5)\n")
    print("| Data | Rows | k | Test error | 95% bound | fit | predict |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in names or JOBS:
            if JOBS[name].data.exists():
                print(measure(name, JOBS[name], Path(folder)), flush=True)
            else:
                print(f"Skipped {name}: {JOBS[name].data} is absent.", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
