"""What a test showed, and what it promises."""

from dataclasses import dataclass
from typing import Any, Literal

from vicinal.base.wording import printable
from vicinal.data.dataset import Label
from vicinal.model.guarantee.wording import findings, promise

Metric = Literal["error_rate", "balanced_error_rate", "rmse"]
Unit = Literal["row", "picture"]


def assumption(grouped: bool, ordered: bool, unit: Unit) -> str:
    if ordered:
        return "the model was frozen before the test period, and only that period is described"
    return f"new {'group' if grouped else unit}s come from the same source, independently"


@dataclass(frozen=True)
class Guarantee:
    """A bound on a model's error on new rows. It prints as one sentence, then any caveats.

    Attributes
    ----------
    kind : {"error_rate", "balanced_error_rate", "absolute_error"}
        What `bound` limits: the share of wrong answers, its mean over the classes, or the size of
        an error.
    confidence : float
        The least chance, over the draw of the test rows, that the bound is true.
    bound : float or None
        None where the test rows allow no bound. The first caveat then says why.
    coverage : float or None
        For "absolute_error", the share of new predictions that stay within the bound.
    assumes : str
        What the bound needs to be true.
    caveats : tuple of str
        What vicinal saw in the data that weakens the bound or its assumption.
    scope : {"new_rows", "new_groups", "test_period"}
        What the bound describes. A test period promises nothing for later rows.
    group : str or None
        The column whose groups each count once in the bound. Groups that were inferred from the
        rows' values may have none.
    warnings : tuple of str
        Those of the caveats that void the bound, which is then withheld.
    unit : {"row", "picture"}
        What its sentences call a row.
    covers : {"saved_model", "before_refit"}
        The model that the bound belongs to. After a refit, the saved model also has the test rows
        as voters, and the bound is for the model as it was tested.
    """

    kind: Literal["error_rate", "balanced_error_rate", "absolute_error"]
    confidence: float
    bound: float | None
    coverage: float | None
    assumes: str
    caveats: tuple[str, ...]
    scope: Literal["new_rows", "new_groups", "test_period"] = "new_rows"
    group: str | None = None
    warnings: tuple[str, ...] = ()
    unit: Unit = "row"
    covers: Literal["saved_model", "before_refit"] = "saved_model"

    @property
    def by_group(self) -> bool:
        """Whether each group counts once in the bound."""
        return self.scope == "new_groups" or self.group is not None

    @property
    def sentence(self) -> str:
        """The promise in plain words, with the bound rounded upward."""
        return promise(self)

    def __str__(self) -> str:
        return "\n".join([self.sentence, *(f"Caveat: {caveat}" for caveat in self.caveats)])

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True)
class Score:
    """The error on some test rows, and the bound that they give if they are independent.

    Attributes
    ----------
    rows : int
    error : float
        The share of wrong answers, its mean over the classes, or the root mean squared error.
        An estimate.
    bound : float or None
    groups : int or None
        The number of groups, where those and not the rows are independent.
    group_error : float or None
        The mean of the groups' shares of wrong answers. An estimate.
    """

    rows: int
    error: float
    bound: float | None
    groups: int | None = None
    group_error: float | None = None


@dataclass(frozen=True)
class ClassScore:
    """How often the model misses the rows of one class.

    Attributes
    ----------
    label : str, int, float or bool
    rows : int
        The test rows of this class.
    error : float or None
        An estimate. None if there are no such rows.
    bound : float or None
        It holds singly at the guarantee's confidence, and not for all classes at once.
    """

    label: Label
    rows: int
    error: float | None
    bound: float | None


@dataclass(frozen=True)
class Evaluation:
    """The result of one test. It prints as a few sentences.

    Attributes
    ----------
    metric : {"error_rate", "balanced_error_rate", "rmse"}
    all_rows : Score
        The score on every test row.
    fresh_rows : Score or None
        The score on the distinct test rows that are neither equal nor linked to a training row,
        where that is a second bound.
    guess_error : float
        The error of always answering the training rows' commonest class or mean. An estimate.
    guarantee : Guarantee
    notes : tuple of str
        What was skipped or assumed in reading the data.
    reused : bool
        Whether the model was trained on these rows. Their error then estimates nothing.
    classes : tuple of ClassScore
        One for each class. Empty for regression, and for reused rows.
    known_rows : Score or None
        The error on test rows whose group, or whose class where classes have few rows, the model
        was allowed to know. An estimate, with no bound.
    naive_error : float or None
        After a split by time, the error of repeating the training rows' last season. An estimate.
    naive_season : str or None
        What that forecast repeats, such as "the last week".
    """

    metric: Metric
    all_rows: Score
    fresh_rows: Score | None
    guess_error: float
    guarantee: Guarantee
    notes: tuple[str, ...]
    reused: bool = False
    classes: tuple[ClassScore, ...] = ()
    known_rows: Score | None = None
    naive_error: float | None = None
    naive_season: str | None = None

    @property
    def rows(self) -> int:
        """The number of test rows."""
        return self.all_rows.rows

    @property
    def error(self) -> float:
        """The error on all test rows. An estimate."""
        return self.all_rows.error

    def lines(self) -> list[tuple[str, str]]:
        """Return the result as headings and their text, with the warnings first."""
        warnings = [("Warning", warning) for warning in self.guarantee.warnings]
        return [*warnings, *(("Note", note) for note in self.notes), *findings(self)]

    def __str__(self) -> str:
        return "\n".join(
            printable(f"{heading}: {text}" if heading else f"  {text}")
            for heading, text in self.lines()
        )

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))
