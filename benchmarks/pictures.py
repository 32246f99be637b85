"""Errors on the ORL faces, and how many strangers "unknown" catches.

Run with `python -m benchmarks.pictures`. `python -m benchmarks.fit fashion` covers Fashion-MNIST.
"""

import numpy as np
from sklearn.pipeline import make_pipeline

import vicinal
from benchmarks.fit import TABLES

SEEDS, STRANGERS = range(10), 10
RATES = (0.02, 0.05, 0.1)


def standard_split(pictures, people):
    early = np.arange(len(people)) % 10 < 5
    train, test = (pictures[early], people[early]), (pictures[~early], people[~early])
    plain = make_pipeline(vicinal.PCA(80), vicinal.KNeighborsClassifier(1))
    plain.fit(train[0].reshape(200, -1), train[1])
    print(f"Plain eigenfaces: {1 - plain.score(test[0].reshape(200, -1), test[1]):.1%}")
    errors = [
        vicinal.fit(*train, test=test[0], test_labels=test[1], seed=seed).evaluation.error
        for seed in SEEDS
    ]
    print(f"Tuned: {errors[0]:.1%}, and {min(errors):.1%} to {max(errors):.1%} over ten seeds")


def rejections(pictures, people, seed):
    """Leave out ten people, and two pictures of each other person. Count the rejected of each."""
    rng = np.random.default_rng(seed)
    stranger = np.isin(people, rng.permutation(np.unique(people))[:STRANGERS])
    later = ~stranger & (rng.permuted(np.tile(np.arange(10), (40, 1)), axis=1).ravel() < 2)
    known = ~stranger & ~later
    model = vicinal.fit(pictures[known], people[known], seed=seed)
    return [
        [np.mean(model.predict(pictures[rows], unknown=rate) == "unknown") for rate in RATES]
        for rows in (later, stranger)
    ]


def main():
    faces = vicinal.read_pictures(TABLES / "orl_faces")
    standard_split(faces.values, faces.labels)
    shares = np.mean([rejections(faces.values, faces.labels, seed) for seed in range(20)], axis=0)
    print("| `--unknown` | Known people rejected | Strangers rejected |\n|---|---|---|")
    for rate, (known, strangers) in zip(RATES, shares.T, strict=True):
        print(f"| {rate} | {known:.1%} | {strangers:.0%} |")


if __name__ == "__main__":
    main()
