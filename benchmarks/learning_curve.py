"""How often the range for ten times the rows holds what `vicinal.fit` then really reaches.

Run with `python -m benchmarks.learning_curve [NAME ...] [--trials N] [--first-seed S]`. A third of
each set is kept for the true error of a fit to the other two thirds, which is cached. Each trial
draws from those two thirds so many rows that its own split leaves a tenth of them to train on.
"""

import argparse
import gzip
import json
import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy import DATA, TABLES, Table
from benchmarks.datasets import CACHE, FASHION, fashion_images
from vicinal.data.read import read_training_data
from vicinal.findings.context import ReportContext
from vicinal.findings.learning_curve.measure import learning_curve
from vicinal.model.fitting import Choices, fit_and_certify
from vicinal.model.split.holdout import held_out_count

SOURCES = TABLES | {"sms_spam": Table("sms_spam/SMSSpamCollection", "1")}
DEVELOPED_ON = ("pendigits", "spambase", "bank", "abalone", "california", "adult")
HELD_BACK = (
    *("letter", "satellite", "telco", "mammography", "shuttle", "sms_spam", "fashion"),
    *("white_wine", "red_wine", "bike"),
)
VERDICTS = ("a_lot", "a_little", "hardly", "cannot_tell")


class Trial(NamedTuple):
    """`truth` is on distinct rows with no twin in training, as the curve is. NaN is no range."""

    truth: float
    truth_with_repeats: float
    today: float
    low: float
    high: float
    verdict: str

    def holds(self, error):
        return self.low <= error <= self.high


def read(name):
    if name == "fashion":
        labels = gzip.decompress((FASHION / "train-labels-idx1-ubyte.gz").read_bytes())
        return read_training_data(
            fashion_images("train"), np.frombuffer(labels, np.uint8, offset=8)
        )
    table = SOURCES[name]
    path = DATA / table.path
    return read_training_data(path, None, target=table.target, drop=table.leaks, task=table.task)


def part(data, rows):
    return replace(data, examples=data.examples.take(rows), dates={}, groups={})


def true_errors(name, training, test):
    path = CACHE / f"learning-curve-{name}.json"
    if not path.exists():
        context = ReportContext(
            fitted := fit_and_certify(training, Choices(order="random"), lambda _: test)
        )
        scorer = context.scorer(unseen := context.unseen_test_rows)
        fresh = float(scorer.as_error(scorer.losses(fitted.test_answers[unseen]).mean()))
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([fresh, fitted.evaluation.error]))
    return json.loads(path.read_text())


def run(name, seeds):
    """Print the set's row, and return its trials."""
    data = read(name)
    test, pool = np.split(
        np.random.default_rng(0).permutation(len(data.examples)), [len(data.examples) // 3]
    )
    truths, tenth = true_errors(name, part(data, pool), part(data, test)), len(pool) // 10
    size = next(n for n in range(tenth, len(pool)) if n - held_out_count(n) >= tenth)
    trials = []
    for seed in seeds:
        rows = np.random.default_rng(seed).choice(pool, size, replace=False)
        fitted = fit_and_certify(part(data, rows), Choices(seed=seed, order="random"))
        curve = learning_curve(ReportContext(fitted))
        last = curve.forecasts[-1] if curve.forecasts else None
        found = (curve.today, last.low, last.high) if last else (np.nan,) * 3
        trials.append(Trial(*truths, *found, curve.verdict))
    today, low, high = np.nanmedian([each[2:5] for each in trials], axis=0)
    classes = data.schema.target.task == "classification"
    style = ".2%" if classes else ",.0f" if today > 1000 else ".3g"
    verdicts = "/".join(str(sum(each.verdict == v for each in trials)) for v in VERDICTS)
    print(
        f"| {name} | {tenth:,} | {today:{style}} | {low:{style}} to {high:{style}} "
        f"| {truths[0]:{style}} | {sum(each.holds(each.truth) for each in trials)}/{len(trials)} "
        f"| {width(trials):.0%} | {verdicts} |",
        flush=True,
    )
    return trials


def width(trials):
    return np.nanmedian([(each.high - each.low) / each.today for each in trials])


def summarize(title, trials):
    held = sum(each.holds(each.truth) for each in trials)
    plain = sum(each.holds(each.truth_with_repeats) for each in trials)
    falls = sum(each.high < each.today for each in trials)
    print(
        f"\n{title}: held in {held} of {len(trials)} trials ({held / len(trials):.0%}), and in "
        f"{plain} if repeated rows are scored too. The median width is {width(trials):.0%} of "
        f"today's error, and {falls} ranges lie wholly below it."
    )
    for verdict in VERDICTS:
        gains = [1 - each.truth / each.today for each in trials if each.verdict == verdict]
        if gains:
            least, middle, most = np.nanquantile(gains, [0, 0.5, 1])
            print(f"  {verdict}: {len(gains)}, true gain {middle:.0%} ({least:.0%} to {most:.0%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(DEVELOPED_ON + HELD_BACK))
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    if unknown := set(options.names) - {*DEVELOPED_ON, *HELD_BACK}:
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")
    if not DATA.exists():
        sys.exit(f"{DATA} is absent.")
    names = options.names or [n for n in HELD_BACK if n != "fashion" or FASHION.exists()]
    print(
        "| Set | Training rows | Error then | Median range | True error | Held | Width "
        "| A lot/a little/hardly/cannot tell |\n" + "|---" * 8 + "|"
    )
    seeds = range(options.first_seed, options.first_seed + options.trials)
    summarize("All", [trial for name in names for trial in run(name, seeds)])


if __name__ == "__main__":
    main()
