"""scikit-learn's many ways to name a distance, reduced to the one that `Index` takes."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree

from vicinal.base.errors import InputError
from vicinal.search.metrics import METRICS, NAN_METRICS, SPARSE_METRICS
from vicinal.search.metrics.catalog import SIGNED_METRICS, main_name

METRIC_NAMES = {*METRICS, *BallTree.valid_metrics}

_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_TREE_METRICS = {"kd_tree": KDTree.valid_metrics, "ball_tree": BallTree.valid_metrics}


class MetricSpec(NamedTuple):
    """A name or a function, with its keyword arguments."""

    name: Any
    params: dict[str, Any]


def chosen_metric(metric: Any, p: float | None, metric_params: dict[str, Any] | None) -> MetricSpec:
    """Combine an estimator's three parameters. As in scikit-learn, `metric_params` wins."""
    if isinstance(metric, DistanceMetric):
        return described_metric(metric)
    params = dict(metric_params or {})
    if metric == "pyfunc":
        if not callable(function := params.pop("func", None)):
            raise InputError("metric='pyfunc' needs a function in metric_params['func'].")
        return MetricSpec(function, params)
    if isinstance(metric, str) and metric in SIGNED_METRICS:
        raise InputError(
            f"The metric {metric!r} gives negative distances, which the estimators cannot use. "
            "Use metric='cosine', or search with vicinal.Index."
        )
    if metric != "minkowski":
        return MetricSpec(metric, params)
    power, weights = params.pop("p", p), params.pop("w", None)
    if power is None:
        raise InputError("metric='minkowski' needs a power. Set p, or metric_params['p'].")
    if weights is None and power in _NAMED_POWERS:
        return MetricSpec(_NAMED_POWERS[power], params)
    return MetricSpec(metric, {**params, "p": power, "w": weights})


def described_metric(metric: Any) -> MetricSpec:
    """Translate a `DistanceMetric`, which shows its parameters only in its pickled state."""
    name = type(metric).__name__.partition("Distance")[0].lower()
    power, vector, matrix, *function = metric.__getstate__()
    if name == "pyfunc":
        return MetricSpec(*function)
    if name == "minkowski":
        return chosen_metric(name, power, {"w": vector if len(vector) else None})
    if name not in METRICS:
        return MetricSpec(partial(_pair_distance, metric), {})
    return MetricSpec(
        name, {"seuclidean": {"V": vector}, "mahalanobis": {"VI": matrix}}.get(name, {})
    )


def _pair_distance(metric: Any, first: Any, second: Any) -> float:
    """Pickled estimators refer to this function, so it must keep its name and its module."""
    return float(metric.pairwise([first], [second])[0, 0])


def allows_nan(metric: Any) -> bool:
    return callable(metric) or metric == "pyfunc" or metric in NAN_METRICS


def allows_text(metric: Any) -> bool:
    return callable(metric) or metric in ("gower", "pyfunc")


def allows_sparse(metric: Any) -> bool:
    return callable(metric) or metric in SPARSE_METRICS


def check_algorithm(algorithm: str, metric: MetricSpec) -> None:
    """Refuse what scikit-learn refuses, so that a parameter grid has the same valid points.

    The algorithm has no other effect. Its tests match the opening words of these messages.
    """
    is_tree = algorithm in _TREE_METRICS
    is_minkowski = metric.name == "minkowski"
    if is_minkowski and 0 < metric.params["p"] < 1:
        if is_tree:
            raise InputError(
                f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
                'To resolve this problem either set p >= 1 or algorithm="brute".'
            )
        warnings.warn(
            "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics. "
            "Continuing the execution with `algorithm='brute'`.",
            stacklevel=5,
        )
    if not is_tree:
        return
    if callable(metric.name) or (is_minkowski and metric.params["w"] is not None):
        valid = algorithm == "ball_tree"
    else:
        valid = metric.name in _TREE_METRICS[algorithm]
    if not valid:
        raise InputError(
            f"Metric {metric.name!r} not valid for algorithm={algorithm!r} with these parameters. "
            "Use algorithm='auto'."
        )


def distributed_metric(index: Any, asked: MetricSpec | None) -> MetricSpec:
    """Return a distributed index's metric, unless the estimator asks for another."""
    theirs = chosen_metric(index.metric, 2, index.metric_params)
    if asked is not None and not _same_metric(asked, theirs):
        raise InputError(
            f"The estimator's metric {asked.name!r} or its parameters differ from those of the "
            f"distributed index, which is by {index.metric!r}. Give the metric to the index, and "
            "leave the estimator's metric, p and metric_params at their defaults."
        )
    return theirs


def _same_metric(asked: MetricSpec, theirs: MetricSpec) -> bool:
    names = [name if callable(name) else main_name(name) for name in (asked.name, theirs.name)]
    # The index fills in what it has estimated.
    keys = asked.params.keys() | (theirs.params.keys() - {"V", "VI"})
    return names[0] == names[1] and all(
        np.array_equal(np.asarray(asked.params.get(key)), np.asarray(theirs.params.get(key)))
        for key in keys
    )
