"""Neighbors as the sparse graphs that scikit-learn's estimators read."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from vicinal.base.errors import InputError
from vicinal.search.backend import Neighborhoods

MODES = ("connectivity", "distance")


def check_mode(mode: str) -> None:
    if mode not in MODES:
        raise InputError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead."
        )


def as_graph(found: Neighborhoods, n_rows: int, mode: str) -> Any:
    """Return a CSR graph that keeps the neighbors' order, and stores distances of 0."""
    edges = found.distances if mode == "distance" else np.ones(len(found.indices))
    wants_array = get_config()["sparse_interface"] == "sparray"
    container = sparse.csr_array if wants_array else sparse.csr_matrix
    return container((edges, found.indices, found.offsets), shape=(len(found.offsets) - 1, n_rows))
