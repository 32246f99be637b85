"""What the report needs to know about a finding."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from vicinal.findings.context import ReportContext
from vicinal.model.fitted import Fitted
from vicinal.render.page.content import Block, Method, Section, Statement
from vicinal.render.text import Line, capital

Record = TypeVar("Record")

_PLAIN_VOTE = "This section describes the plain vote, without costs or a minimum recall."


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
    method: str = ""
    """Paragraphs on its method and limits, folded at the end of its section. One that begins "For
    regression" or "For classification" is shown for that task only."""
    summary: Callable[[Record, Fitted], Iterable[Line]] | None = None
    """Its lines on the first screen."""
    advice: Callable[[Record, Fitted], Iterable[str]] | None = None
    """What to do next. The first screen has room for a few steps, by descending `urgency`."""
    urgency: int = 0
    subject: Literal["answers", "vote", "data"] = "data"
    """A decision errs more often on purpose, so only findings on the "answers" get the model with
    it. The others get the plain vote, and those on the "vote" say so."""

    def record(self, context: ReportContext) -> Record | None:
        return (context if self.subject == "answers" else context.undecided).record(self.measure)

    def model(self, fitted: Fitted) -> Fitted:
        """The model that its record describes."""
        return fitted if self.subject == "answers" else fitted.undecided

    def omits_decision(self, fitted: Fitted) -> bool:
        return self.subject == "vote" and fitted.undecided is not fitted

    def section(self, record: Record, fitted: Fitted, with_rows: bool) -> Section:
        title = capital(self.title.format(unit=fitted.evaluation.guarantee.unit))
        note = [Statement(_PLAIN_VOTE)] * self.omits_decision(fitted)
        blocks = self.blocks(record, self.model(fitted), with_rows)
        other_task = "For regression" if fitted.schema.target.classes else "For classification"
        paragraphs = [" ".join(each.split()) for each in self.method.split("\n\n")]
        method = Method([each for each in paragraphs if not each.startswith(other_task)])
        return Section(self.key, title, [*note, *blocks, *[method] * bool(self.method)])


Records = dict[Finding[Any], Any]
"""What each finding's `measure` gave, in the order of the page."""
