"""What the report needs to know about a finding."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from vicinal.findings.context import ReportContext
from vicinal.model.fitted import Fitted
from vicinal.render.page.content import Block, Section
from vicinal.render.text import Line, capital

Record = TypeVar("Record")


@dataclass(frozen=True)
class Finding(Generic[Record]):
    """How one finding is measured and shown. Each `show.py` ends with its `FINDING`."""

    key: str
    """Its name in the JSON and in `Report.findings`, and its anchor on the page."""
    title: str
    """Its section's heading, in which {unit} stands for "row" or "picture"."""
    measure: Callable[[ReportContext], Record | None]
    """Gives a dataclass, or None where the finding does not apply."""
    blocks: Callable[[Record, Fitted, bool], Iterable[Block]]
    """Its section. The flag says whether single rows may be shown."""
    summary: Callable[[Record, Fitted], Iterable[Line]] | None = None
    """Its lines on the first screen."""
    advice: Callable[[Record, Fitted], Iterable[str]] | None = None
    """What to do next. The first screen has room for only a few steps of all findings."""
    urgency: int = 0
    """The advice with the highest comes first."""

    def section(self, record: Record, fitted: Fitted, with_rows: bool) -> Section:
        title = capital(self.title.format(unit=fitted.evaluation.guarantee.unit))
        return Section(self.key, title, list(self.blocks(record, fitted, with_rows)))


Records = dict[Finding[Any], Any]
"""What each finding's `measure` gave, in the order of the page."""
