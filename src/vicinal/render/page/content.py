"""What a page holds: figures, summary points, and sections made of blocks.

All text here is plain, and is escaped when the page is rendered.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from vicinal.render.charts import Chart

Grade = Literal["Guarantee", "Estimate", "Textbook", ""]


@dataclass(frozen=True)
class Statement:
    """A short paragraph. Its grade says what kind its numbers are, and is "" for plain facts."""

    text: str
    grade: Grade = ""


@dataclass(frozen=True)
class Plot:
    """A chart about 5 inches wide, so that it can be read on a phone, and what to conclude."""

    chart: Chart
    conclusion: str
    grade: Grade = "Estimate"


@dataclass(frozen=True)
class Picture:
    """A small image, as PNG or JPEG."""

    content: bytes
    caption: str


Cell = str | Sequence[Picture]


@dataclass(frozen=True)
class TableBlock:
    """`numeric` lists the columns to align right. A `folded` table opens on a click."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numeric: Sequence[int] = ()
    folded: bool = False


@dataclass(frozen=True)
class Gallery:
    caption: str
    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Method:
    """How a finding was computed and how it can fail, for the statistician. It starts folded."""

    paragraphs: Sequence[str]


Block = Statement | Plot | TableBlock | Gallery | Method


@dataclass(frozen=True)
class Section:
    """`key` is the finding's name in the data, and its anchor on the page."""

    key: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class KeyPoint:
    """One line of the first screen. `anchor` is the key of the section with the details.

    A point headed "Warning" stands above everything else. Several texts under "Next" make a list.
    """

    heading: str
    texts: Sequence[str]
    anchor: str = ""


@dataclass(frozen=True)
class Figure:
    """A large number, such as ("19.2%", "wrong on 1,408 test rows", "Estimate")."""

    value: str
    caption: str
    grade: Grade


@dataclass(frozen=True)
class Page:
    """`with_rows` says whether the sections show sample rows, which the page tells its reader."""

    title: str
    subtitle: str
    figures: Sequence[Figure]
    points: Sequence[KeyPoint]
    sections: Sequence[Section]
    with_rows: bool
