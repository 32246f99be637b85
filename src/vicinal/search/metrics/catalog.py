"""The list of metrics: each one's name, its parameters, and the function that serves it."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from vicinal.base.arrays import Array, is_sparse
from vicinal.base.errors import InputError
from vicinal.search.backend import ExactBackend
from vicinal.search.engine import Engine
from vicinal.search.exact.scaling import ArraySource, MinkowskiSpace, RowSource
from vicinal.search.metrics.columns import column_search, set_search
from vicinal.search.metrics.given import FunctionSearch, function_search, precomputed_search
from vicinal.search.metrics.inner_product import InnerProductSearch
from vicinal.search.metrics.minkowski import haversine_space, norm_space, whitened_space
from vicinal.search.metrics.parameters import Parameters
from vicinal.search.plan import Plan

Metric = str | Callable[..., Any]
# From the metric's name, the rows, its parameters and n_jobs
_PairwiseBuilder = Callable[[str, Any, Parameters, int | None], ExactBackend]


class _Entry(NamedTuple):
    """Dense rows are searched in a Minkowski `space`, by a `backend` of their own, or pairwise."""

    parameters: tuple[str, ...] = ()
    space: Callable[[str, RowSource, Parameters], MinkowskiSpace] | None = None
    backend: Callable[[Array, Plan, bool], ExactBackend] | None = None
    pairwise: _PairwiseBuilder | None = None
    sparse: _PairwiseBuilder | None = None
    takes_nan: bool = False


def _sparse_search(
    name: str, matrix: Any, parameters: Parameters, n_jobs: int | None
) -> ExactBackend:
    from vicinal.search.metrics.sparse import sparse_search  # SciPy is slow to import

    return sparse_search(name, matrix, parameters, n_jobs)


def _gower_search(
    name: str, matrix: Any, parameters: Parameters, n_jobs: int | None
) -> ExactBackend:
    from vicinal.search.metrics.gower import GowerSearch  # and so is pandas

    return GowerSearch(matrix, parameters, n_jobs)


_ALIASES = {
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
# Other libraries' names for the inner product. They get a hint but are not aliases, since most
# libraries return the product or 1 minus it, and not its negative.
_PRODUCT_NAMES = re.compile(r"\bm?ips?\b|dot|inner|prod|scalar")
_ENTRIES = {
    "braycurtis": _Entry(("w",), pairwise=column_search),
    "canberra": _Entry(("w",), pairwise=column_search),
    "chebyshev": _Entry(("w", "center"), space=norm_space),
    "correlation": _Entry(space=norm_space),
    "cosine": _Entry(space=norm_space, sparse=_sparse_search),
    "dice": _Entry(pairwise=set_search),
    "euclidean": _Entry(("w", "center"), space=norm_space, sparse=_sparse_search),
    "gower": _Entry(
        ("categorical", "columns", "ranges", "w"), pairwise=_gower_search, takes_nan=True
    ),
    "hamming": _Entry(("w",), pairwise=column_search),
    "haversine": _Entry(space=haversine_space),
    "inner_product": _Entry(backend=InnerProductSearch),
    "jaccard": _Entry(pairwise=set_search),
    "mahalanobis": _Entry(("V", "VI", "center"), space=whitened_space),
    "manhattan": _Entry(("w", "center"), space=norm_space, sparse=_sparse_search),
    "minkowski": _Entry(("p", "w", "center"), space=norm_space, sparse=_sparse_search),
    "nan_euclidean": _Entry(("missing_values", "squared"), pairwise=column_search, takes_nan=True),
    "precomputed": _Entry(pairwise=precomputed_search, sparse=precomputed_search),
    "pyfunc": _Entry(pairwise=function_search, sparse=function_search, takes_nan=True),
    "rogerstanimoto": _Entry(pairwise=set_search),
    "russellrao": _Entry(pairwise=set_search),
    "seuclidean": _Entry(("V", "center"), space=whitened_space),
    "sokalsneath": _Entry(pairwise=set_search),
    "sqeuclidean": _Entry(("w", "center"), space=norm_space, sparse=_sparse_search),
    "yule": _Entry(pairwise=set_search),
}

METRICS = frozenset(_ENTRIES) | frozenset(_ALIASES)
SPARSE_METRICS = frozenset(name for name in METRICS if _ENTRIES[_ALIASES.get(name, name)].sparse)
NAN_METRICS = frozenset(name for name, entry in _ENTRIES.items() if entry.takes_nan)
SIGNED_METRICS = frozenset({"inner_product"})  # whose distances and radii may be negative


def main_name(metric: Metric) -> str:
    """The name that the backends know. A callable is "pyfunc"."""
    if callable(metric):
        return "pyfunc"
    if not isinstance(metric, str) or metric not in METRICS:
        given = str(metric).lower()
        is_product = _PRODUCT_NAMES.search(given)
        close = ["inner_product"] if is_product else get_close_matches(given, METRICS, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"Unknown metric {metric!r}.{hint} Use a function of two rows, or one of: "
            f"{', '.join(sorted(METRICS))}."
        )
    return _ALIASES.get(metric, metric)


def own_parameters(metric: Metric, given: Mapping[str, Any] | None) -> Parameters:
    """A copy of the parameters. For a named metric, None stands for the default."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(f"metric_params must be a dict or None, not {given!r}.")
    name = main_name(metric)
    if name == "pyfunc":
        return dict(given)
    parameters = {key: value for key, value in given.items() if value is not None}
    known = _ENTRIES[name].parameters
    if unknown := [key for key in parameters if key not in known]:
        takes = " and ".join(map(repr, known)) or "none"
        raise InputError(
            f"The metric {metric!r} has no parameter {unknown[0]!r}; it takes {takes}. "
            "Remove it from metric_params."
        )
    return parameters


def check_takes_sparse(metric: str, name: str) -> None:
    if metric not in SPARSE_METRICS:
        raise InputError(
            f"Metric {metric!r} not valid for sparse input. Make {name} dense with .toarray(), "
            f"or use a function or one of: {', '.join(sorted(SPARSE_METRICS))}."
        )


def space_of(
    metric: Metric, source: RowSource, parameters: Parameters, plan: Plan
) -> MinkowskiSpace | None:
    """The Minkowski distance behind a metric on dense rows, if there is one."""
    name = main_name(metric)
    space = find(name, source, parameters) if (find := _ENTRIES[name].space) else None
    if plan.device and not (space and space.power == 2):
        raise InputError(
            f"The metric {metric!r} does not run on a GPU. Leave out the device, or use euclidean, "
            "sqeuclidean, cosine, correlation, seuclidean, mahalanobis or haversine."
        )
    return space


def build_backend(
    metric: Metric, matrix: Any, parameters: Parameters, plan: Plan, copy: bool = True
) -> ExactBackend:
    """Index `matrix`, and put the checked and estimated values in `parameters`.

    Without `copy`, the backend may go on reading the matrix.
    """
    name, sparse = main_name(metric), is_sparse(matrix)
    if sparse and plan.device:
        raise InputError("Sparse rows do not run on a GPU. Leave out the device.")
    if not sparse and (space := space_of(metric, ArraySource(matrix), parameters, plan)):
        return Engine(matrix, space, plan, copy)
    if callable(metric):
        return FunctionSearch(matrix, metric, parameters)
    if backend := _ENTRIES[name].backend:
        return backend(matrix, plan, copy)
    build = _ENTRIES[name].sparse if sparse else _ENTRIES[name].pairwise
    assert build  # `check_takes_sparse` has passed
    return build(name, matrix, parameters, plan.n_jobs)
