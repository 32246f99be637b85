"""Checks on the values in `metric_params`."""

from numbers import Real
from typing import Any

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.base.errors import InputError

Parameters = dict[str, Any]

_POWERS = {"chebyshev": np.inf, "manhattan": 1.0}


def power_of(name: str, parameters: Parameters) -> float:
    """The Minkowski power behind a metric."""
    power = parameters.setdefault("p", 2) if name == "minkowski" else _POWERS.get(name, 2.0)
    if not isinstance(power, (float, Real)) or not float(power) > 0:
        raise InputError(f"p must be a number greater than 0, not {power!r}.")
    return float(power)


def finite_array(parameters: Parameters, key: str, shape: tuple[int, ...]) -> Floats:
    """Replace a parameter by a read-only array of this shape, and return it."""
    try:
        values = np.array(parameters[key], np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{key} must be an array of numbers: {error}") from error
    if values.shape != shape:
        raise InputError(
            f"{key} has the shape {values.shape}, but X has {shape[0]} columns. "
            f"Give an array of shape {shape}."
        )
    if not np.isfinite(values).all():
        raise InputError(f"{key} contains NaN or infinity. Give finite numbers.")
    values.flags.writeable = False
    parameters[key] = values
    return values


def per_column(parameters: Parameters, key: str, width: int) -> Floats:
    """One number for each column, none negative. The default is all ones."""
    if key not in parameters:
        return np.ones(width)
    values = finite_array(parameters, key, (width,))
    if (values < 0).any():
        raise InputError(f"{key} cannot contain negative values. Give numbers of at least 0.")
    return values.copy()


def shares(parameters: Parameters, width: int) -> Floats:
    """The weights `w` of a metric that has no value unless some column counts."""
    weights = per_column(parameters, "w", width)
    if not weights.any():
        raise InputError("w is 0 for every column. Give at least one column some weight.")
    return weights
