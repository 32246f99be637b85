"""The house style for charts, and their bytes, which are the same on every run.

>>> with chart() as figure:
...     bars = figure.subplots().bar([label("$5 to $10"), label("more")], [3, 4])
>>> "$5 to $10" in svg_text(figure)
True
"""

import io
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import color_sequences, style
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, get_font_names
from matplotlib.rcsetup import cycler
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogFormatter

from vicinal.base.wording import shortened

# Petroff's ten colors, which stay distinct under the common kinds of color blindness.
PALETTE = tuple(to_hex(color) for color in color_sequences["petroff10"])
INK, MUTED, FAINT = "#24292f", "#6e7781", "#e4e7eb"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"

_WIDER_FONTS = {"Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS"}
_STYLE: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.titlesize": 11,
    "font.family": ["sans-serif", *sorted(_WIDER_FONTS.intersection(get_font_names()))],
    "font.size": 9.5,
    "grid.color": FAINT,
    "image.cmap": SEQUENTIAL,
    "legend.frameon": False,
    "savefig.dpi": 150,
    "svg.fonttype": "none",
    "svg.hashsalt": "vicinal",
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
}
# matplotlib reads its settings from one global table, so only one thread may style at a time.
_STYLE_LOCK = threading.RLock()


class Chart(Figure):
    """A figure that keeps the house style when it is saved, or shown in a notebook."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _house_style():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return png_bytes(self, 100)


@contextmanager
def chart(width: float = 6.4, height: float = 4.0) -> Iterator[Chart]:
    """Give a figure of that many inches. Draw on it inside the context, and save it at any time."""
    with _house_style():
        yield Chart((width, height), layout="constrained")


def label(text: object, longest: int = 32) -> str:
    """Make a user's text fit on one short line."""
    return shortened(text, longest)


def log_scale(axes: Axes, which: str = "x") -> None:
    """Make "x", "y" or "xy" logarithmic. matplotlib's own labels would need math parsing."""
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter(LogFormatter())


def png_bytes(figure: Figure, dpi: int = 150) -> bytes:
    return _saved(figure, format="png", dpi=dpi, metadata={"Software": None})


def svg_text(figure: Figure) -> str:
    """Return one <svg> element, to save or to put in a page. Its text stays text."""
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    text = _saved(figure, format="svg", dpi=150, metadata=unsigned).decode()
    return text[text.index("<svg") :]


def text_widths(texts: Iterable[tuple[str, float, str]]) -> list[float]:
    """The points of room that a layout gives to each line of text, at its size and weight."""
    with _house_style():
        return [
            text_to_path.get_text_width_height_descent(
                text, FontProperties(size=size, weight=weight), ismath=False
            )[0]
            for text, size, weight in texts
        ]


def _saved(figure: Figure, **options: Any) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, **options)
    return stream.getvalue()


@contextmanager
def _house_style() -> Iterator[None]:
    with _STYLE_LOCK, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not")
        yield
