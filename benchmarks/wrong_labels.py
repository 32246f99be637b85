"""How well "probably wrong" finds flipped labels, beside cleanlab on the same rows.

python -m benchmarks.wrong_labels [NAME]... [--flips uniform similar none] [--peers ...] [--seed N]

3% of the labels are flipped before the fit: to any other class, or to the one whose mean is
nearest. cleanlab's `find_label_issues` runs with its defaults, on probabilities from 5-fold
cross-validation, and its `Datalab` on the scaled columns.
Texts suit neither those nor the nearest mean, so give `--peers` no names for them.
A label that was wrong in the original file counts against precision.
"""

import argparse
import io
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import scale

import vicinal
from benchmarks.accuracy import DATA, TABLES, Table
from vicinal.data.read import read_training_data
from vicinal.findings.context import ReportContext
from vicinal.findings.label_issues.measure import rows_to_review

SHARE = 0.03
ONE_JOB = {"find_label_issues_kwargs": {"n_jobs": 1}}
PEERS = {
    "trees": lambda: ExtraTreesClassifier(200, random_state=0),
    # The penalty keeps it from diverging on many classes.
    "boosting": lambda: HistGradientBoostingClassifier(l2_regularization=1, random_state=0),
}


def read(name):
    """A frame of the columns that vicinal uses, and class numbers."""
    if name == "digits":
        return load_digits(return_X_y=True, as_frame=True)[0], load_digits().target
    table = Table("sms_spam/SMSSpamCollection", "1") if name == "sms_spam" else TABLES[name]
    data = read_training_data(DATA / table.path, target=table.target, task=table.task)
    features = data.examples.features
    frame = pd.DataFrame(features.numbers).add_prefix("number ")
    for i, codes in enumerate(features.categories.T):
        frame[f"category {i}"] = pd.Categorical(codes)
    for i, texts in enumerate(features.texts.T):
        frame[f"text {i}"] = texts
    return frame, data.examples.targets


def flipped(labels, points, how, rng):
    count = labels.max() + 1
    other = (labels + rng.integers(1, count, len(labels))) % count
    if how == "similar":
        means = np.array([points[labels == each].mean(axis=0) for each in range(count)])
        other = np.linalg.norm(means[:, None] - means, axis=2).argsort(axis=1)[labels, 1]
    chosen = rng.permutation(len(labels)) < SHARE * len(labels) * (how != "none")
    return np.where(chosen, other, labels)


def try_datalab(points, labels, wrong):
    from cleanlab import Datalab

    lab = Datalab({"label": labels}, label_name="label")
    with redirect_stdout(io.StringIO()) as said:
        lab.find_issues(features=points, issue_types={"label": {"clean_learning_kwargs": ONE_JOB}})
    if errors := [line for line in said.getvalue().splitlines() if line.startswith("Error")]:
        print(f"  cleanlab, Datalab failed. {errors[0]}")
        return
    tell("cleanlab, Datalab", np.flatnonzero(lab.get_issues("label").is_label_issue), wrong)


def tell(method, rows, wrong, note=""):
    hits = np.count_nonzero(wrong[rows])
    precision = f"{hits / len(rows):.3f}" if len(rows) and wrong.any() else "-"
    recall = f"{hits / wrong.sum():.3f}" if wrong.any() else "-"
    print(f"  {method:28} {len(rows):7,} {precision:>9} {recall:>7}  {note}", flush=True)


def measure(name, how, peers, seed):
    frame, truth = read(name)
    points = None
    if peers or how == "similar":
        points = scale(pd.get_dummies(frame, dtype=float).fillna(0))
    labels = flipped(truth, points, how, np.random.default_rng(seed))
    wrong = labels != truth
    print(f"{f'{name}, {wrong.sum():,} flips ({how})':30} flagged precision  recall")
    model = vicinal.fit(frame, labels, task="classification", seed=seed)
    review = rows_to_review(ReportContext(model._fitted))
    sure, unsure = (
        [each.row.line - 1 for each in doubts]
        for doubts in (review.probably_wrong, review.ambiguous)
    )
    tell("vicinal, probably wrong", sure, wrong)
    tell("vicinal, ambiguous too", sure + unsure, wrong)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    for peer in peers:
        if peer == "datalab":
            try_datalab(points, labels, wrong)
            continue
        from cleanlab.filter import find_label_issues

        chances = cross_val_predict(PEERS[peer](), points, labels, cv=folds, method="predict_proba")
        found = np.flatnonzero(find_label_issues(labels, chances, n_jobs=1))
        error = np.mean(chances.argmax(axis=1) != truth)
        tell(f"cleanlab, {peer}", found, wrong, f"its classifier errs on {error:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["letter", "pendigits"])
    kinds = ["uniform", "similar", "none"]
    parser.add_argument("--flips", nargs="+", choices=kinds, default=kinds[:1])
    peers = [*PEERS, "datalab"]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.names:
        for how in options.flips:
            measure(name, how, options.peers, options.seed)


if __name__ == "__main__":
    main()
