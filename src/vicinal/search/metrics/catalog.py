"""The metrics' names and parameters, and which module serves each."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from vicinal.base.errors import InputError
from vicinal.search.backend import Backend
from vicinal.search.survey import LocalSurvey, Survey

if TYPE_CHECKING:
    from vicinal.search.metrics.mapped import Space

Metric = str | Callable[..., Any]
Parameters = dict[str, Any]


class _Entry(NamedTuple):
    home: str  # the module with its `build` or its `space`, imported on first use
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

_HOMES_OF_SPACES = ("norms", "sphere", "whitening")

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


def space_of(
    metric: Metric, survey: Survey, parameters: Parameters, device: str | None
) -> "Space | None":
    """The Minkowski distance behind a metric on dense rows, if there is one."""
    name, space = main_name(metric), None
    if (home := _ENTRIES[name].home) in _HOMES_OF_SPACES:
        space = import_module(f"vicinal.search.metrics.{home}").space(name, survey, parameters)
    if device and not (space and space.power == 2):
        raise InputError(
            f"The metric {metric!r} does not run on a GPU. Leave out the device, or use euclidean, "
            "sqeuclidean, cosine, correlation, seuclidean, mahalanobis or haversine."
        )
    return space


def build_backend(
    metric: Metric,
    matrix: Any,
    sparse: bool,
    parameters: Parameters,
    n_jobs: int | None,
    device: str | None = None,
    copy: bool = True,
) -> Backend:
    """Index `matrix`, and put the checked and estimated values in `parameters`.

    Without `copy`, the backend may go on reading the matrix.
    """
    if sparse and device:
        raise InputError("Sparse rows do not run on a GPU. Leave out the device.")
    if not sparse and (space := space_of(metric, LocalSurvey(matrix), parameters, device)):
        return space.search(matrix, n_jobs, device, copy)
    if callable(metric):
        functions = import_module("vicinal.search.metrics.functions")
        return functions.FunctionSearch(matrix, metric, parameters)
    name = main_name(metric)
    home = _ENTRIES[name].sparse_home if sparse else _ENTRIES[name].home
    return import_module(f"vicinal.search.metrics.{home}").build(name, matrix, parameters, n_jobs)
