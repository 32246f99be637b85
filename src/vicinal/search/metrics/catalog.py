"""The list of metrics: each one's name, its parameters, and the backend that serves it."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from vicinal.base.arrays import is_sparse
from vicinal.base.errors import InputError
from vicinal.kernels.pairwise import SET_FORMULAS
from vicinal.search.backend import ExactBackend
from vicinal.search.engine import Engine
from vicinal.search.exact.scaling import ArraySource, MinkowskiSpace, RowSource
from vicinal.search.metrics.columns import BitSearch, ColumnSearch, NanEuclideanSearch, holds_bits
from vicinal.search.metrics.given import FunctionSearch, PrecomputedSearch
from vicinal.search.metrics.inner_product import InnerProductSearch
from vicinal.search.metrics.minkowski import haversine_space, norm_space, whitened_space
from vicinal.search.plan import Plan
from vicinal.search.validation import Parameters

Metric = str | Callable[..., Any]


class _Entry(NamedTuple):
    """One metric. With a `space`, the engine serves its dense rows. See `build_backend`."""

    parameters: tuple[str, ...] = ()
    space: Callable[[str, RowSource, Parameters], MinkowskiSpace] | None = None
    sparse: bool = False
    takes_nan: bool = False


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
    **dict.fromkeys(SET_FORMULAS, _Entry()),
    **dict.fromkeys(["braycurtis", "canberra", "hamming"], _Entry(("w",))),
    "chebyshev": _Entry(("w", "center"), norm_space),
    "correlation": _Entry((), norm_space),
    "cosine": _Entry((), norm_space, sparse=True),
    "euclidean": _Entry(("w", "center"), norm_space, sparse=True),
    "gower": _Entry(("categorical", "columns", "ranges", "w"), takes_nan=True),
    "haversine": _Entry((), haversine_space),
    "inner_product": _Entry(),
    "mahalanobis": _Entry(("V", "VI", "center"), whitened_space),
    "manhattan": _Entry(("w", "center"), norm_space, sparse=True),
    "minkowski": _Entry(("p", "w", "center"), norm_space, sparse=True),
    "nan_euclidean": _Entry(("missing_values", "squared"), takes_nan=True),
    "precomputed": _Entry(sparse=True),
    "pyfunc": _Entry(sparse=True, takes_nan=True),
    "seuclidean": _Entry(("V", "center"), whitened_space),
    "sqeuclidean": _Entry(("w", "center"), norm_space, sparse=True),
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
    metric: Metric, X: Any, parameters: Parameters, plan: Plan, copy: bool = True, name: str = "X"
) -> ExactBackend:
    """Index `X`, which errors call `name`, and put the checked and estimated `parameters` back.

    Without `copy`, the backend may go on reading `X`.
    """
    kind, sparse, n_jobs = main_name(metric), is_sparse(X), plan.n_jobs
    if sparse and plan.device:
        raise InputError("Sparse rows do not run on a GPU. Leave out the device.")
    if not sparse and (space := space_of(metric, ArraySource(X, name), parameters, plan)):
        return Engine(X, space, plan, copy, name)
    if kind == "pyfunc":
        keywords = dict(parameters)
        function = metric if callable(metric) else keywords.pop("func", None)
        return FunctionSearch(X, function, keywords)
    if kind == "precomputed":
        return PrecomputedSearch(X, n_jobs)
    if kind == "inner_product":
        return InnerProductSearch(X, plan, copy, name)
    if kind == "nan_euclidean":
        return NanEuclideanSearch(X, parameters, n_jobs, name)
    if sparse:
        from vicinal.search.metrics.sparse import SparseSearch  # SciPy is slow to import

        return SparseSearch(X, kind, parameters, n_jobs, name)
    if kind == "gower":
        from vicinal.search.metrics.gower import GowerSearch  # and so is pandas

        return GowerSearch(X, parameters, n_jobs, name)
    if kind in SET_FORMULAS and (kind != "hamming" or ("w" not in parameters and holds_bits(X))):
        return BitSearch(X, kind, n_jobs, name)
    return ColumnSearch(X, kind, parameters, n_jobs, name)
