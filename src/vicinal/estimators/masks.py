"""Refusing masked arrays, apart from `inputs` so that PCA need not import the search."""

from typing import Any

import numpy as np

from vicinal.base.errors import InputError


def check_unmasked(**arguments: Any) -> None:
    """Refuse masked values, since scikit-learn's checks drop the mask and keep what it hid."""
    for name, values in arguments.items():
        parts = values if isinstance(values, list | tuple) else [values]
        if any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts):
            raise InputError(f"{name} has masked values. Fill them in, or drop those rows.")
