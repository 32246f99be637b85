"""The stored form of a subspace."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from vicinal.data.dataset import Schema
from vicinal.learning.distances.subspace import Method, Subspace
from vicinal.model.storage.rows import Arrays

_SETTINGS = ("method", "cosine", "shrinkage", "scale")
_VALUES = ("mean", "axes", "mix")


def subspace_content(subspace: Subspace | None) -> dict[str, Any] | None:
    return {name: getattr(subspace, name) for name in _SETTINGS} if subspace else None


def subspace_arrays(subspace: Subspace | None) -> Arrays:
    return {f"subspace/{name}": getattr(subspace, name) for name in _VALUES if subspace}


def read_subspace(
    content: Mapping[str, Any] | None, arrays: Arrays, schema: Schema
) -> Subspace | None:
    """Raise ValueError if the parts do not fit together."""
    if content is None:
        return None
    values: dict[str, Any] = {name: arrays[f"subspace/{name}"] for name in _VALUES}
    subspace, width = Subspace(**content, **values), schema.n_embedded or schema.n_numbers
    mixed, _ = subspace.mix.shape
    if not (
        subspace.method in get_args(Method)
        and 0 <= subspace.shrinkage <= 1
        and 0 < subspace.scale < np.inf
        and all(np.isfinite(each).all() for each in values.values())
        and subspace.axes.dtype == subspace.mix.dtype == np.float32
        and subspace.mean.shape == (width,)
        and subspace.axes.shape == (width, max(1, subspace.components))
        and mixed == (0 if subspace.method == "none" else subspace.components)
    ):
        raise ValueError("the subspace does not fit its rows")
    return subspace
