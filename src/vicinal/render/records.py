"""Records as plain data."""

from dataclasses import fields, is_dataclass
from fractions import Fraction
from typing import Any

import numpy as np


def as_data(value: Any) -> Any:
    """A record as what strict JSON can hold, with null for a number that is not finite."""
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): as_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(each) for each in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return str(value) if isinstance(value, Fraction) else value
