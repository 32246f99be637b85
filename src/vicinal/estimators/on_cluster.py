"""Fitting on a `vicinal.distributed.Index`, which is used as it is. Dask is not imported here."""

import sys
from typing import Any

import numpy as np
from sklearn.neighbors._base import NeighborsBase

from vicinal.base.errors import InputError
from vicinal.estimators.metric_choice import Metric, chosen_metric
from vicinal.search.metrics.catalog import main_name


def _is_a(value: Any, module: str, name: str) -> bool:
    # Nobody can hold one without having imported its module.
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def is_distributed(index: Any) -> bool:
    return _is_a(index, "vicinal.distributed.index", "Index")


def is_remote(rows: Any) -> bool:
    return _is_a(rows, "vicinal.distributed.queries", "RemoteRows")


def is_dask_array(rows: Any) -> bool:
    return _is_a(rows, "dask.array", "Array")


def distributed_index_in(X: Any) -> Any:
    """X if it is a distributed index, the one that X was fitted on, or None."""
    index = getattr(X, "_index", None) if isinstance(X, NeighborsBase) else X
    return index if is_distributed(index) else None


def metric_of(index: Any, asked: Metric | None, recall: float | None) -> Metric:
    """The index's metric, if the estimator asks for that one or for none."""
    if recall is not None:
        raise InputError("A distributed index is always exact. Leave out search_recall.")
    theirs = chosen_metric(index.metric, 2, index.metric_params)
    if asked is not None and not _is_met(asked, theirs):
        raise InputError(
            f"The estimator's metric {asked.name!r} or its parameters differ from those of the "
            f"distributed index, which is by {index.metric!r}. Give the metric to the index, and "
            "leave the estimator's metric, p and metric_params at their defaults."
        )
    return theirs


def _is_met(asked: Metric, theirs: Metric) -> bool:
    names = [name if callable(name) else main_name(name) for name in (asked.name, theirs.name)]
    # The index fills in what it has estimated.
    keys = asked.params.keys() | (theirs.params.keys() - {"V", "VI"})
    return names[0] == names[1] and all(
        np.array_equal(np.asarray(asked.params.get(key)), np.asarray(theirs.params.get(key)))
        for key in keys
    )
