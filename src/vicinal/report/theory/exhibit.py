"""The three forms of a record from `theory` or `experiments`. Each kind registers its own."""

from dataclasses import fields, is_dataclass
from fractions import Fraction
from functools import singledispatch
from typing import Any

import numpy as np

from vicinal.base.errors import InputError
from vicinal.report.charts import Chart
from vicinal.report.lines import WIDTH, Line, layout


@singledispatch
def plot(record: object) -> Chart:
    """Draw the result of an experiment.

    Parameters
    ----------
    record : a result from `vicinal.experiments`

    Returns
    -------
    matplotlib.figure.Figure
        A notebook displays it, and `savefig` writes it to a file.
    """
    raise InputError(f"A {type(record).__name__} has no plot. Give the result of an experiment.")


@singledispatch
def lines(record: object) -> list[Line]:
    raise InputError(f"A {type(record).__name__} has no text. Give the result of an experiment.")


def describe(record: object, width: int = WIDTH) -> str:
    """Put the result of an experiment in words, as ``vicinal theory`` prints it.

    Parameters
    ----------
    record : a result from `vicinal.experiments`
    width : int, default=100

    Returns
    -------
    str
    """
    return layout(lines(record), width)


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
