"""`vicinal.PCA` against scikit-learn's default, on Fashion-MNIST and on a folder of faces."""

import argparse
from functools import partial

import numpy as np
from sklearn.decomposition import PCA as ReferencePCA

from benchmarks.datasets import fashion_images
from benchmarks.timing import race
from vicinal import PCA
from vicinal.data.pictures.decoding import read_pictures

CONTENDERS = {"vicinal": PCA, "scikit-learn": ReferencePCA}
SIZES = {"50": 50, "200": 200, "all": None, "0.95": 0.95}


def true_variances(rows):
    centered = rows - rows.mean(axis=0)
    square = centered.T @ centered if len(rows) > rows.shape[1] else centered @ centered.T
    return np.linalg.eigvalsh(square)[::-1][: len(rows) - 1] / (len(rows) - 1)


def worst_error(fitted, truth):
    found = fitted.explained_variance_[: len(truth)]
    return np.abs(found / truth[: len(found)] - 1).max()


def fitted(kind, size, method, rows):
    estimator = kind(size, random_state=0)
    getattr(estimator, method)(rows)
    return estimator


def compare(name, pixels, options):
    truth = true_variances(pixels)
    for dtype in options.types:
        rows = pixels.astype(dtype)
        for size in options.components:
            job = SIZES[size], options.method, rows
            runs = {who: partial(fitted, kind, *job) for who, kind in CONTENDERS.items()}
            seconds, answers = race(runs, options.rounds)
            ours, theirs = seconds.values()
            errors = "".join(f"{worst_error(each, truth):14.0e}" for each in answers.values())
            print(
                f"{name:14}{dtype:9}{size:>5}{ours:9.3f}{theirs:14.3f}{theirs / ours:7.2f}{errors}",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faces", metavar="FOLDER", help="pictures, such as the ORL faces")
    parser.add_argument("--no-fashion", action="store_true")
    parser.add_argument("--types", nargs="+", default=["uint8", "float32", "float64"])
    parser.add_argument("--components", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--method", choices=["fit", "fit_transform"], default="fit")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{'seconds':>51}{'worst relative error':>35}")
    print(f"{'vicinal':>37}{'scikit-learn':>14}{'ratio':>7}{'vicinal':>14}{'scikit-learn':>14}")
    if not options.no_fashion:
        compare("Fashion-MNIST", fashion_images("train"), options)
    if options.faces:
        faces = read_pictures(options.faces).values
        compare("faces", faces.reshape(len(faces), -1), options)


if __name__ == "__main__":
    main()
