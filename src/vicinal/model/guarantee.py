"""What a test showed, and what it promises."""

from dataclasses import dataclass
from typing import Any, Literal

from vicinal.base.figures import exact_percent, percent, quantity

ASSUMPTION = "new rows come from the same source, independently"


@dataclass(frozen=True)
class Guarantee:
    """A bound on a model's error on new rows. It prints as one sentence, then any caveats.

    Attributes
    ----------
    kind : {"error_rate", "absolute_error"}
        What `bound` limits: the share of wrong answers, or the size of an error.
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
    """

    kind: Literal["error_rate", "absolute_error"]
    confidence: float
    bound: float | None
    coverage: float | None
    assumes: str
    caveats: tuple[str, ...]

    @property
    def sentence(self) -> str:
        """The promise in plain words, with the bound rounded upward."""
        if self.bound is None:
            return "No bound can be given."
        if self.coverage is None:
            claim = f"the model is wrong on at most {percent(self.bound, upward=True)} of new rows"
        else:
            claim = (
                f"at least {exact_percent(self.coverage)} of new predictions are within "
                f"{quantity(self.bound, upward=True)} of the true value"
            )
        return f"With {exact_percent(self.confidence)} confidence, {claim}, if {self.assumes}."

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
        The share of wrong answers, or the root mean squared error. An estimate.
    bound : float or None
    """

    rows: int
    error: float
    bound: float | None


@dataclass(frozen=True)
class Evaluation:
    """The result of one test.

    Attributes
    ----------
    metric : {"error_rate", "rmse"}
    all_rows : Score
        The score on every test row.
    fresh_rows : Score or None
        The score on the distinct test rows with no twin in training, where that is a second bound.
    guess_error : float
        The error of always answering the training rows' commonest class or mean. An estimate.
    guarantee : Guarantee
    notes : tuple of str
        What was skipped or assumed in reading the data.
    reused : bool
        Whether the model was trained on these rows. Their error then estimates nothing.
    """

    metric: Literal["error_rate", "rmse"]
    all_rows: Score
    fresh_rows: Score | None
    guess_error: float
    guarantee: Guarantee
    notes: tuple[str, ...]
    reused: bool = False

    @property
    def rows(self) -> int:
        """The number of test rows."""
        return self.all_rows.rows

    @property
    def error(self) -> float:
        """The error on all test rows. An estimate."""
        return self.all_rows.error


def describe_error(metric: str, error: float, *, upward: bool = False) -> str:
    """Write an error, or with `upward` a bound, in the form that suits its metric."""
    return (percent if metric == "error_rate" else quantity)(error, upward=upward)
