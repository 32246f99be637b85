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
    sparse_home: str = ""


_ALIASES = {
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
_ENTRIES = {
    "braycurtis": _Entry("columnwise", ("w",)),
    "canberra": _Entry("columnwise", ("w",)),
    "chebyshev": _Entry("norms", ("w",)),
    "correlation": _Entry("norms"),
    "cosine": _Entry("norms", sparse_home="sparse"),
    "dice": _Entry("bitsets"),
    "euclidean": _Entry("norms", ("w",), "sparse"),
    "gower": _Entry("gower", ("categorical", "columns", "ranges", "w")),
    "hamming": _Entry("columnwise", ("w",)),
    "haversine": _Entry("sphere"),
    "jaccard": _Entry("bitsets"),
    "mahalanobis": _Entry("whitening", ("V", "VI")),
    "manhattan": _Entry("norms", ("w",), "sparse"),
    "minkowski": _Entry("norms", ("p", "w"), "sparse"),
    "nan_euclidean": _Entry("columnwise", ("missing_values", "squared")),
    "precomputed": _Entry("precomputed", sparse_home="precomputed"),
    "pyfunc": _Entry("functions", sparse_home="functions"),
    "rogerstanimoto": _Entry("bitsets"),
    "russellrao": _Entry("bitsets"),
    "seuclidean": _Entry("whitening", ("V",)),
    "sokalsneath": _Entry("bitsets"),
    "sqeuclidean": _Entry("norms", ("w",), "sparse"),
    "yule": _Entry("bitsets"),
}

METRICS = frozenset(_ENTRIES) | frozenset(_ALIASES)
SPARSE_METRICS = frozenset(
    name for name in METRICS if _ENTRIES[_ALIASES.get(name, name)].sparse_home
)
NAN_METRICS = frozenset({"gower", "nan_euclidean", "pyfunc"})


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
    metric: Metric, matrix: Any, sparse: bool, parameters: Parameters, n_jobs: int | None
) -> Backend:
    """Index a copy of `matrix`, and put the checked and estimated values in `parameters`."""
    if callable(metric):
        functions = import_module("vicinal.search.metrics.functions")
        return functions.FunctionSearch(matrix, metric, parameters)
    name = main_name(metric)
    home = _ENTRIES[name].sparse_home if sparse else _ENTRIES[name].home
    return import_module(f"vicinal.search.metrics.{home}").build(name, matrix, parameters, n_jobs)
