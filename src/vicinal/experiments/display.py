"""A record from `theory` or `experiments` as a plot, text or JSON. Each kind registers its own."""

from collections.abc import Iterable
from functools import singledispatch
from typing import TYPE_CHECKING, Any

from vicinal.base.errors import InputError
from vicinal.render.export import as_data
from vicinal.render.text import WIDTH, Line, layout

if TYPE_CHECKING:
    from vicinal.render.charts import Chart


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
    return layout(text_lines(record), width)


@singledispatch
def plot(record: object) -> "Chart":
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
def text_lines(record: object) -> Iterable[Line]:
    """Give the headed lines that `describe` lays out."""
    raise InputError(f"{type(record).__name__} has no text. Give the result of an experiment.")


@singledispatch
def json_data(record: object) -> dict[str, Any]:
    """Give the record as data for JSON: by default, its fields."""
    return as_data(record)
