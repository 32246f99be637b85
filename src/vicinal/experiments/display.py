"""A result from `theory` or `experiments` as text or as a plot."""

from typing import TYPE_CHECKING

from vicinal.experiments.wording import text_lines
from vicinal.render.text import WIDTH, layout

if TYPE_CHECKING:
    from vicinal.render.charts import Chart


def describe(record: object, width: int = WIDTH) -> str:
    """Return the text that ``vicinal theory`` prints for a result, wrapped at `width` characters.

    `record` is the result of a function in `vicinal.experiments`, or of `dichotomies`,
    `shattering` or `find_shattered_set` in `vicinal.theory`.
    """
    return layout(text_lines(record), width)


def plot(record: object) -> "Chart":
    """Draw a result that `describe` accepts, and return it as a matplotlib figure.

    A notebook displays the figure, and its `savefig` method writes it to a file. The calculators,
    such as `solve_vc` and `sauer_counts`, have no plot.
    """
    from vicinal.experiments.plots import draw
    from vicinal.render.charts import chart

    with chart() as figure:
        draw(record, figure)
    return figure
