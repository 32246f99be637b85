"""A record from `theory` or `experiments` as a plot, text or JSON. Each kind registers its own."""

from functools import singledispatch
from typing import Any

from vicinal.base.errors import InputError
from vicinal.render.charts import Chart
from vicinal.render.lines import WIDTH, Line, layout
from vicinal.render.records import as_data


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
    raise InputError(f"{type(record).__name__} has no plot. Give the result of an experiment.")


@singledispatch
def lines(record: object) -> list[Line]:
    raise InputError(f"{type(record).__name__} has no text. Give the result of an experiment.")


@singledispatch
def data(record: object) -> dict[str, Any]:
    """What ``--json`` prints: by default, the record's fields."""
    return as_data(record)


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
