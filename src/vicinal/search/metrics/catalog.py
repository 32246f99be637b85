"""The metrics' names and parameters, and which module serves each."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from importlib import import_module
from typing import Any, NamedTuple

from vicinal.base.errors import InputError
from vicinal.search.backend import Backend

Metric = str | Callable[..., Any]
Parameters = dict[str, Any]


class _Entry(NamedTuple):
    home: str  # the module with its `build`, imported on first use
    parameters: tuple[str, ...] = ()


_ALIASES = {
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
}
_ENTRIES = {
    "chebyshev": _Entry("norms", ("w",)),
    "cosine": _Entry("norms"),
    "euclidean": _Entry("norms", ("w",)),
    "manhattan": _Entry("norms", ("w",)),
    "minkowski": _Entry("norms", ("p", "w")),
    "sqeuclidean": _Entry("norms", ("w",)),
}

METRICS = frozenset(_ENTRIES) | frozenset(_ALIASES)
SPARSE_METRICS: frozenset[str] = frozenset()
NAN_METRICS: frozenset[str] = frozenset()


def main_name(metric: Metric) -> str:
    """The name that the backends know. A callable is "pyfunc"."""
    if callable(metric):
        return "pyfunc"
    if not isinstance(metric, str) or metric not in METRICS:
        close = get_close_matches(str(metric).lower(), METRICS, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"Unknown metric {metric!r}.{hint} Use a function of two rows, or one of: "
            f"{', '.join(sorted(METRICS))}."
        )
    return _ALIASES.get(metric, metric)


def own_parameters(metric: Metric, given: Mapping[str, Any] | None) -> Parameters:
    """A copy of the parameters. For a named metric, None stands for the default."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"metric_params must be a dict or None, not {given!r}.")
    name = main_name(metric)
    if name == "pyfunc":
        return dict(given or {})
    parameters = {key: value for key, value in (given or {}).items() if value is not None}
    known = _ENTRIES[name].parameters
    if unknown := [key for key in parameters if key not in known]:
        takes = " and ".join(map(repr, known)) or "none"
        raise InputError(
            f"The metric {metric!r} has no parameter {unknown[0]!r}; it takes {takes}. "
            "Remove it from metric_params."
        )
    return parameters


def build_backend(
    metric: Metric, matrix: Any, parameters: Parameters, n_jobs: int | None
) -> Backend:
    """Index a copy of `matrix`, and put the checked and estimated values in `parameters`."""
    name = main_name(metric)
    home = import_module(f"vicinal.search.metrics.{_ENTRIES[name].home}")
    return home.build(name, matrix, parameters, n_jobs)
