"""`KNNImputer`, `LocalOutlierFactor` and the radius classifier, against scikit-learn's.

Each is fitted on generated rows and answers for as many, with the default settings of both.
A name gives the columns, and then the missing cells or the usual number of voters.
"""

import argparse
from functools import partial

import numpy as np
from sklearn import impute, neighbors

import vicinal
from benchmarks.timing import race


def clusters(rng, size, width):
    """Ten clusters of at most 12 dimensions, with a little noise in the others."""
    inner = min(width, 12)
    points = 2 * rng.normal(size=(10, inner))[rng.integers(10, size=size)]
    points += rng.normal(size=points.shape)
    axes = np.linalg.qr(rng.normal(size=(width, inner)))[0].T
    return points @ axes + 0.05 * rng.normal(size=(size, width))


def noise(rng, size, width):
    """Rows with no structure, where a search can skip the least."""
    return rng.normal(size=(size, width))


def scattered(share, rng, X):
    return rng.random(X.shape) < share


def one_column(rng, X):
    return (np.arange(X.shape[1]) == 0) & (rng.random((len(X), 1)) < 0.2)


def two_sources(rng, X):
    """Half the rows, all on one side, lack a quarter of the columns, so donors are far away."""
    lacking = (X[:, -1:] > np.median(X[:, -1])) & (np.arange(X.shape[1]) < X.shape[1] // 4)
    return lacking | scattered(0.01, rng, X)


def imputer(rng, size, draw, width, missing):
    X = draw(rng, size, width)
    X[missing(rng, X)] = np.nan
    return lambda library: library.KNNImputer().fit_transform(X), impute


def outliers(rng, size, draw, width):
    X = draw(rng, size, width)
    return lambda library: library.LocalOutlierFactor().fit(X).negative_outlier_factor_, neighbors


def radius_classifier(rng, size, draw, width, voters, weights="uniform"):
    X, Q = np.split(draw(rng, 2 * size, width), 2)
    y = np.digitize(X[:, 0] + rng.normal(size=size), [-1, 0, 1])
    radius = np.median(vicinal.Index(X).query(Q[:200], voters)[0][:, -1])

    def run(library):
        model = library.RadiusNeighborsClassifier(
            radius, weights=weights, outlier_label="most_frequent"
        )
        return model.fit(X, y).predict(Q)

    return run, neighbors


WORKLOADS = {
    "impute-3-5%": (imputer, noise, 3, partial(scattered, 0.05)),
    "impute-8-1%": (imputer, clusters, 8, partial(scattered, 0.01)),
    "impute-8-10%": (imputer, clusters, 8, partial(scattered, 0.1)),
    "impute-8-one-column": (imputer, clusters, 8, one_column),
    "impute-30-40%": (imputer, noise, 30, partial(scattered, 0.4)),
    "impute-30-two-sources": (imputer, clusters, 30, two_sources),
    "impute-100-1%": (imputer, clusters, 100, partial(scattered, 0.01)),
    "impute-100-one-column": (imputer, noise, 100, one_column),
    "impute-300-one-column": (imputer, clusters, 300, one_column),
    "lof-2": (outliers, clusters, 2),
    "lof-3-noise": (outliers, noise, 3),
    "lof-8": (outliers, clusters, 8),
    "lof-30": (outliers, clusters, 30),
    "lof-30-noise": (outliers, noise, 30),
    "lof-200": (outliers, clusters, 200),
    "lof-200-noise": (outliers, noise, 200),
    "radius-2-30": (radius_classifier, clusters, 2, 30),
    "radius-2-1000": (radius_classifier, clusters, 2, 1000),
    "radius-8-30": (radius_classifier, clusters, 8, 30),
    "radius-30-30": (radius_classifier, clusters, 30, 30),
    "radius-30-1000": (radius_classifier, clusters, 30, 1000),
    "radius-200-30-noise": (radius_classifier, noise, 200, 30),
    "radius-16-200-noise": (radius_classifier, noise, 16, 200),
    "radius-3-30-distance": (radius_classifier, noise, 3, 30, "distance"),
    "radius-30-30-distance": (radius_classifier, clusters, 30, 30, "distance"),
    "radius-30-1000-distance": (radius_classifier, clusters, 30, 1000, "distance"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "prefixes", nargs="*", help=f"of any of {', '.join(WORKLOADS)}".replace("%", "%%")
    )
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{'':24}{'vicinal':>9}{'sklearn':>9}{'ratio':>8}{'differ':>8}")
    for name, (prepare, *settings) in WORKLOADS.items():
        if not name.startswith(tuple(arguments.prefixes) or ""):
            continue
        run, peer = prepare(np.random.default_rng(arguments.seed), arguments.rows, *settings)
        contenders = {each: partial(run, each) for each in (vicinal, peer)}
        seconds, answers = race(contenders, arguments.rounds)
        ours, theirs = seconds.values()
        differ = np.count_nonzero(~np.isclose(*answers.values(), rtol=1e-9, atol=1e-12))
        print(f"{name:24}{ours:8.3f}s{theirs:8.3f}s{theirs / ours:7.1f}x{differ:8}", flush=True)


if __name__ == "__main__":
    main()
