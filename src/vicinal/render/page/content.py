"""What a page holds. All text is plain, and is escaped when the page is rendered."""

from collections.abc import Sequence
from dataclasses import dataclass

from vicinal.render.page.section import Grade, Section


@dataclass(frozen=True)
class Point:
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
    points: Sequence[Point]
    sections: Sequence[Section]
    with_rows: bool
