"""A pytest plugin that runs scikit-learn's own neighbors tests on vicinal's estimators.

The names are replaced at import, because parametrized tests capture them at collection.
"""

import json
import re
from collections import defaultdict
from functools import wraps
from pathlib import Path

import pytest
from sklearn import impute, neighbors

import vicinal
from vicinal.estimators.base import NeighborSearch

REPLACED = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]

# Test names, and the row of the manual's table of differences that makes each fail.
DIFFERENCES = {
    r"test_k_and_radius_neighbors_duplicates\[": "Tied distances",
    r"test_auto_algorithm\[.*_tree": "`algorithm`, `leaf_size`",
    r"test_neighbors_validate_parameters\[": "Haversine",
    r"test_\w+_brute_backend\[.*mahalanobis": "`seuclidean`, `mahalanobis`",
}

calls = []
outcomes = defaultdict(list)


def counted(method):
    @wraps(method)
    def counting(*args, **kwargs):
        calls.append(method)
        return method(*args, **kwargs)

    return counting


for name in REPLACED:
    setattr(neighbors, name, getattr(vicinal, name))
neighbors._graph.NearestNeighbors = vicinal.NearestNeighbors
impute.KNNImputer = vicinal.KNNImputer
vicinal.KNNImputer._checked = counted(vicinal.KNNImputer._checked)
for name in ("_training_rows", "_checked_queries"):
    setattr(NeighborSearch, name, counted(getattr(NeighborSearch, name)))


def pytest_addoption(parser):
    parser.addoption("--outcomes", type=Path, help="write each outcome's test names here as JSON")


def pytest_collection_modifyitems(items):
    for item in items:
        for pattern, difference in DIFFERENCES.items():
            if re.match(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=difference, strict=True))


def pytest_runtest_setup():
    calls.clear()


def pytest_runtest_logreport(report):
    if report.when == "call" and calls:
        outcomes[getattr(report, "wasxfail", report.outcome)].append(report.head_line)


def pytest_terminal_summary(terminalreporter, config):
    counts = {outcome: len(names) for outcome, names in outcomes.items()}
    terminalreporter.write_line(f"Tests that called vicinal: {counts}")
    if path := config.getoption("--outcomes"):
        path.write_text(json.dumps(outcomes), encoding="utf-8")
