"""A record from `theory` or `experiments` as a plot and as text. Each kind registers its own."""

from functools import singledispatch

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
