"""Rankings, a guaranteed recall, sure answers, added rows and drift, on real data.

Run with `python -m benchmarks.decisions [calls] [recall] [sure] [faces] [drift]`.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.stats import binom

import vicinal
from benchmarks.accuracy import DATA, TABLES
from vicinal.base.errors import InputError

RECALL, RISK, CALLS = 0.9, 0.05, 500
SPLITS, BATCHES = 10, 100


def fit(name, **options):
    table = TABLES[name]
    return vicinal.fit(DATA / table.path, target=table.target, drop=table.leaks, **options)


def calls():
    """Rank the very customers that the model was fitted on."""
    model, path = fit("telco"), DATA / TABLES["telco"].path
    for leave_one_out in (False, True):
        start = time.perf_counter()
        table = model.predict_table(path, proba=True, reasons=True, leave_one_out=leave_one_out)
        top = pd.DataFrame(table).nlargest(CALLS, "probability_Yes")
        print(
            f"telco, leave_one_out={leave_one_out}: {(top['Churn'] == 'Yes').mean():.1%} of the "
            f"top {CALLS} left, and {top['probability_Yes'].mean():.1%} were expected to "
            f"({time.perf_counter() - start:.1f} s with reasons)"
        )
    print(top[["customerID", "probability_Yes", "reason_1", "reason_2"]].head(3).to_string())


def catboost_false_alarms(fitted):
    """On vicinal's split, with the threshold at the order statistic that guarantees the recall."""
    from catboost import CatBoostClassifier

    training, test, sought = fitted.training, fitted.test, fitted.predictor.decision.sought
    model = CatBoostClassifier(verbose=False, allow_writing_files=False)
    model.fit(training.features.numbers, training.targets == sought)
    scores, is_sought = model.predict_proba(test.features.numbers)[:, 1], test.targets == sought
    thresholds = []
    for sample in fitted.calibration:
        own = np.sort(scores[sample[is_sought[sample]]])
        misses = np.count_nonzero(binom.cdf(np.arange(len(own)), len(own), 1 - RECALL) <= RISK / 2)
        thresholds.append(own[misses - 1])
    return np.mean(scores[~is_sought] >= min(thresholds))


def recall():
    pairs = []
    for seed in range(SPLITS):
        try:
            model = fit("mammography", min_recall={"'1'": RECALL}, seed=seed)
        except InputError as error:
            print(f"seed {seed}: {error}")
            continue
        pairs.append((model.evaluation.recall.false_alarms, catboost_false_alarms(model._fitted)))
        print("seed {}: false alarms {:.1%}, CatBoost {:.1%}".format(seed, *pairs[-1]), flush=True)
    ours, theirs = np.mean(pairs, axis=0)
    print(
        f"mammography: {ours:.1%} against {theirs:.1%} on average, a ratio of {ours / theirs:.2f}"
    )


def sure():
    """Fit on two thirds of each table, and answer the rest."""
    for name, max_error in ("letter", 0.01), ("spambase", 0.05), ("adult", 0.02):
        table = TABLES[name]
        rows = pd.read_csv(DATA / table.path, header=None, skipinitialspace=True)
        rows = rows.sample(frac=1, random_state=0)
        truth, cut = rows.pop(int(table.target) - 1).to_numpy(), 2 * len(rows) // 3
        model = vicinal.fit(rows[:cut], truth[:cut])
        answers = model.predict(rows[cut:], max_error=max_error)
        given = pd.notna(answers)
        wrong = np.mean(answers[given] != truth[cut:][given]) if given.any() else np.nan
        print(
            f"{name}, error {model.evaluation.error:.1%}: at {max_error:.1%}, it answered "
            f"{given.mean():.1%}, of which {wrong:.2%} were wrong"
        )


def faces():
    """Each of ten people in turn joins a model of the 39 others, with five of ten pictures."""
    files = sorted((DATA / "orl_faces").glob("*/*.pgm"), key=lambda f: (f.parent, int(f.stem)))
    people = np.array([each.parent.name for each in files])
    files, is_early = np.array(files), np.array([int(each.stem) <= 5 for each in files])
    results = []
    for person in np.unique(people)[::4]:
        is_new = people == person
        model = vicinal.fit(list(files[is_early & ~is_new]), people[is_early & ~is_new])
        start = time.perf_counter()
        bigger = model.add(list(files[is_early & is_new]), people[is_early & is_new])
        seconds = time.perf_counter() - start
        later, own = list(files[~is_early]), is_new[~is_early]
        wrong, others = [each.predict(later) != people[~is_early] for each in (model, bigger)], ~own
        results.append((*(each[others].mean() for each in wrong), wrong[1][own].mean(), seconds))
    said = "faces: others {:.1%} wrong before and {:.1%} after, the new person {:.1%}, in {:.2f} s"
    print(said.format(*np.mean(results, axis=0)))


def drift():
    """Bank's error is about 10%. Labels are flipped at random to raise it to 25%."""
    table, rng = TABLES["bank"], np.random.default_rng(0)
    rows = pd.read_csv(DATA / table.path, sep=";").drop(columns=list(table.leaks))
    truth = (rows.pop(table.target) == "yes").to_numpy()
    alarms = np.zeros((2, BATCHES), bool)
    for batch in range(BATCHES):
        if batch % (BATCHES // 5) == 0:
            known, later = np.split(rng.permutation(len(rows)), [2500])
            model = vicinal.fit(rows.iloc[known], truth[known])
            error = np.mean(model.predict(rows.iloc[later]) != truth[later])
            print(f"error {error:.1%}, bound {model.guarantee.bound:.1%}")
        chosen = rng.choice(later, 200, replace=False)
        flipped = rng.random(200) < (0.25 - error) / (1 - 2 * error)
        for row, labels in enumerate((truth[chosen], truth[chosen] ^ flipped)):
            alarms[row, batch] = model.evaluate(rows.iloc[chosen], labels).broken
    print(
        "bank, 200 rows: {:.0%} false alarms, {:.0%} of rises caught".format(*alarms.mean(axis=1))
    )


PARTS = {each.__name__: each for each in (calls, recall, sure, faces, drift)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    for name in parser.parse_args().parts or PARTS:
        PARTS[name]()
