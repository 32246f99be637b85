"""Time whole commands and the estimators on generated data, as ratios to a peer in the same run.

python -m benchmarks.commands [predict] [evaluate] [neighbors] [pca] [estimators] [--rows N]

A command's peer is a Python process that does the least that a script for the job would.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import decomposition, neighbors

import vicinal
from benchmarks.timing import race

TRAINING_ROWS, FEW_ROWS, SINGLE_CALLS, ROUNDS = 5000, 300, 200, 3
WORDS = np.array(["No", "Yes", "Not offered", "Month-to-month", "Bank transfer (automatic)"])
IMPORTS = "importing pandas and sklearn.neighbors", "import pandas, sklearn.neighbors"
PCA_SCRIPT = """
import matplotlib.pyplot as plt, pandas as pd, sklearn.decomposition
rows = pd.read_csv("{}").drop(columns="y")
codes = sklearn.decomposition.PCA(0.95).fit_transform((rows - rows.mean()) / rows.std())
pd.DataFrame(codes).to_csv("peer.csv", index=False)
plt.scatter(*codes[:10_000, :2].T)
plt.savefig("peer.png")
"""


def customers(rng, n_rows):
    """An identifier, 15 categories and 4 numbers, of which a few bear on the label."""
    codes = rng.integers(0, rng.integers(2, len(WORDS) + 1, 15), (n_rows, 15))
    months, fee = rng.integers(0, 73, n_rows), rng.uniform(18, 120, n_rows).round(2)
    score = codes[:, :3].clip(0, 1).sum(axis=1) - months / 24 + fee / 60 + rng.normal(size=n_rows)
    columns = {"id": np.char.add("C-", rng.permutation(n_rows).astype(str))}
    columns |= {f"answer{j}": WORDS[column] for j, column in enumerate(codes.T)}
    columns |= {"children": rng.poisson(1, n_rows), "months": months, "fee": fee}
    total = (months * fee * rng.uniform(0.9, 1.1, n_rows)).round(2)
    return pd.DataFrame(columns | {"total": total, "y": np.where(score > 2, "left", "stayed")})


def numbers(rng, n_rows):
    values = rng.normal(size=(n_rows, 10))
    score = values[:, 0] * values[:, 1] + values[:, 2:5].sum(axis=1) + rng.normal(size=n_rows)
    frame = pd.DataFrame((50 * values).round(4)).add_prefix("x")
    return frame.assign(y=np.where(score > 0, "high", "low"))


TABLES = {"customers": customers, "numbers": numbers}


def write_tables(n_rows):
    for name, draw in TABLES.items():
        frame = draw(np.random.default_rng(0), TRAINING_ROWS + n_rows)
        vicinal.fit(frame[:TRAINING_ROWS], target="y").save(f"{name}.vicinal")
        for count in (FEW_ROWS, n_rows):
            frame[TRAINING_ROWS:][:count].to_csv(f"{name}-{count}.csv", index=False)


def report(job, peer_name, ours, peer, calls=1):
    best, _ = race({"ours": ours, "peer": peer}, ROUNDS)
    seconds, ratio = best["ours"] / calls, best["ours"] / best["peer"]
    taken = f"{seconds:.2f} s" if seconds > 0.1 else f"{1000 * seconds:.3g} ms"
    print(f"| {job} | {taken} | {ratio:.2f} | {peer_name} |", flush=True)


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def compare(command, peer_name, script):
    ours = partial(python, "-m", "vicinal", *command.split())
    job = command.partition(" --out")[0]
    report(f"`{job}`", peer_name, ours, partial(python, "-c", script))


def time_predict(n_rows):
    for name in TABLES:
        command = f"predict {name}.vicinal {name}-{{}}.csv --out out.csv --overwrite"
        compare(command.format(FEW_ROWS), *IMPORTS)
        script = (
            f"import pandas; pandas.read_csv('{name}-{n_rows}.csv').to_csv('peer.csv', index=False)"
        )
        compare(command.format(n_rows), "reading and writing it with pandas", script)


def time_evaluate(n_rows):
    for name in TABLES:
        compare(f"evaluate {name}.vicinal {name}-{FEW_ROWS}.csv", *IMPORTS)
        script = f"import pandas, sklearn.neighbors; pandas.read_csv('{name}-{n_rows}.csv')"
        compare(f"evaluate {name}.vicinal {name}-{n_rows}.csv", "those imports and reading", script)


def time_neighbors(n_rows):
    np.save(f"points-{n_rows}.npy", np.random.default_rng(0).normal(size=(n_rows, 3)))
    compare(f"neighbors numbers-{FEW_ROWS}.csv --drop y --out out.csv --overwrite", *IMPORTS)
    command = f"neighbors points-{n_rows}.npy --out out.{{}} --overwrite"
    script = f"from vicinal.cli import main; main({command.format('npz').split()})"
    compare(command.format("csv"), "the same, written as arrays", script)


def time_pca(n_rows):
    for file in (f"numbers-{FEW_ROWS}.csv", f"numbers-{n_rows}.csv"):
        command = f"pca {file} --out out --overwrite"
        compare(command, "a script with scikit-learn and one chart", PCA_SCRIPT.format(file))


def repeated(method, *arguments):
    for _ in range(SINGLE_CALLS):
        method(*arguments)


def time_estimators(n_rows):
    frame = numbers(np.random.default_rng(0), TRAINING_ROWS + n_rows // 10)
    labels = frame.pop("y").to_numpy(str)[:TRAINING_ROWS]
    for name, method, y in [
        ("NearestNeighbors", "kneighbors", None),
        ("KNeighborsClassifier", "predict", labels),
        ("KNeighborsRegressor", "predict", (labels == "high").astype(float)),
        ("KNeighborsTransformer", "transform", None),
        ("PCA", "transform", None),
    ]:
        pair = (
            getattr(vicinal, name)(),
            getattr(decomposition if name == "PCA" else neighbors, name)(),
        )
        for form, rows in {"a frame": frame, "an array": frame.to_numpy().copy("C")}.items():
            X, queries = rows[:TRAINING_ROWS], rows[TRAINING_ROWS:]
            methods = [getattr(each.fit(X, y), method) for each in pair]
            singles = (partial(repeated, each, queries[:1]) for each in methods)
            report(f"`{name}.{method}`, one row of {form}", "scikit-learn", *singles, SINGLE_CALLS)
        batches = (partial(each, queries) for each in methods)
        report(f"`{name}.{method}`, {len(queries):,} rows", "scikit-learn", *batches)
        fits = (partial(repeated, each.fit, X, y) for each in pair)
        report(f"`{name}.fit`, {len(X):,} rows", "scikit-learn", *fits, SINGLE_CALLS)


PARTS = {
    "predict": time_predict,
    "evaluate": time_evaluate,
    "neighbors": time_neighbors,
    "pca": time_pca,
    "estimators": time_estimators,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rows", type=int, default=300_000, help="the size of the large inputs")
    asked = parser.parse_args()
    parts = [PARTS[name] for name in asked.parts or PARTS]
    # The commands run in another folder, where a relative PYTHONPATH would find another vicinal.
    if paths := os.environ.get("PYTHONPATH"):
        absolute = (str(Path(each).absolute()) for each in paths.split(os.pathsep))
        os.environ["PYTHONPATH"] = os.pathsep.join(absolute)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_tables(asked.rows)
        print("| Job | Time | Ratio | To |\n|---|---|---|---|")
        for part in parts:
            part(asked.rows)


if __name__ == "__main__":
    main()
