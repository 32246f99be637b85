"""The records of a test and of its guarantee, and the sentences that state them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from vicinal.base.wording import counted, exact_percent, percent, printable, quantity, shortened
from vicinal.data.dataset import Label

ErrorMetric = Literal["error_rate", "balanced_error_rate", "rmse"]
Unit = Literal["row", "picture"]

_SCORE_NAMES = {
    "auc": "AUC",
    "average_precision": "average precision",
    "precision": "precision",
    "recall": "recall",
    "log_loss": "log loss",
    "cost": "mean cost",
    "mae": "mean absolute error",
    "r2": "R-squared",
}
_MOST_CLASSES = 7
_WORST_CLASSES = 5
_FEWEST_KNOWN_ROWS = 10  # As for a bound, since an estimate on fewer is mostly noise.


@dataclass(frozen=True)
class Guarantee:
    """A bound on a model's error on new rows. It prints as a sentence, followed by any caveats.

    The bound comes from one test of the finished model on held-out rows. For classes it is the
    Clopper-Pearson limit, or a wider one for groups or a split by time. For regression it is a
    tolerance bound on the absolute error, since no test can bound a mean error.

    Attributes
    ----------
    kind : {"error_rate", "balanced_error_rate", "absolute_error"}
        What `bound` limits: the share of wrong answers, its mean over the classes, or the size of
        an error.
    confidence : float
        The bound is true with at least this probability, over the draw of the test rows.
    bound : float or None
        None if the test allows no bound. The first caveat then says why.
    coverage : float or None
        For "absolute_error", the share of new predictions whose error is within the bound.
    assumes : str
        The condition under which the bound holds.
    caveats : tuple of str
        Anything in the data that weakens the bound or casts doubt on its condition.
    scope : {"new_rows", "new_groups", "test_period"}
        What the bound describes. A bound on a test period promises nothing for later rows.
    group : str or None
        The column whose groups each count once in the bound. None without groups, and for groups
        that were inferred from several columns.
    warnings : tuple of str
        The caveats that void the bound, which is then withheld.
    unit : {"row", "picture"}
        What the sentences call a row.
    covers : {"saved_model", "before_refit"}
        The model that the bound belongs to. "before_refit" means that the saved model has gained
        the test rows or added rows since the test, and the bound is for the model without them.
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
        """The guarantee in words, with the bound rounded upward."""
        if self.bound is None or self.warnings:
            return "No bound can be given."
        opening = f"With {exact_percent(self.confidence)} confidence"
        if self.scope == "test_period":
            claim = _period_claim(self, self.bound)
            return f"{opening}, {claim}. Nothing is promised for later {self.unit}s."
        return f"{opening}, {_claim(self, self.bound)}, if {self.assumes}."

    def __str__(self) -> str:
        return "\n".join([self.sentence, *(f"Caveat: {caveat}" for caveat in self.caveats)])

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True)
class Score:
    """The estimated error on some test rows, and the bound that they give.

    Attributes
    ----------
    rows : int
    error : float
        The share of wrong answers, its mean over the classes, or the root mean squared error.
    bound : float or None
        The bound from these rows alone. `Guarantee.bound` is the one to quote.
    groups : int or None
        The number of groups, if the groups are independent and the rows are not.
    group_error : float or None
        The estimated error rate with each group counted equally.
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
        The number of test rows of this class.
    error : float or None
        The estimated share that is missed, or None if the class has no test rows.
    bound : float or None
        It holds with the guarantee's confidence for this class, not for all classes at once.
    """

    label: Label
    rows: int
    error: float | None
    bound: float | None


@dataclass(frozen=True)
class RecallGuarantee:
    """The guarantee of a fit with `min_recall`. Both bounds hold together, at its confidence.

    Attributes
    ----------
    label : str, int, float or bool
        The class to find.
    least : float
        The guaranteed recall on new rows.
    found, false_alarms : float
        The recall and the false positive rate on the test rows. Both are estimates.
    false_alarm_bound : float
        The upper bound on the false positive rate on new rows.
    """

    label: Label
    least: float
    found: float
    false_alarms: float
    false_alarm_bound: float


@dataclass(frozen=True)
class BoundCheck:
    """A test of one of a model's own bounds on later rows, made by `Model.evaluate`.

    Attributes
    ----------
    subject : str
        The rate that was bounded, such as "error".
    promised : float
        The model's upper bound on that rate.
    least : float
        A lower bound on it from the later rows, which stays valid however often more are added.
    """

    subject: str
    promised: float
    least: float

    @property
    def broken(self) -> bool:
        """Whether the rows refute the bound."""
        return self.least > self.promised


@dataclass(frozen=True)
class Evaluation:
    """The result of one test: `Model.evaluation`, or what `Model.evaluate` returns.

    It prints as a few sentences. Its errors and scores are estimates, and only `guarantee`,
    `recall` and the classes' bounds are guaranteed.

    Attributes
    ----------
    metric : {"error_rate", "balanced_error_rate", "rmse"}
        The measure of every error here.
    all_rows : Score
        The score on all test rows, of which `rows` and `error` are shortcuts.
    fresh_rows : Score or None
        If test rows repeat each other or training rows, the score without those. The guarantee
        is then the larger of the two bounds.
    guess_error : float
        The baseline: the error of always predicting the most frequent class, or the mean.
    guarantee : Guarantee
    notes : tuple of str
        What was skipped or assumed in reading the data.
    reused : bool
        Whether the model was trained on these rows. Their error then estimates nothing.
    classes : tuple of ClassScore
        One for each class. Empty for regression, and for reused rows.
    known_rows : Score or None
        The error on new rows of groups that the model was trained on. If its `groups` is None,
        it is the leave-one-out error, given where classes have very few rows. It has no bound,
        and is printed only if it rests on at least 10 rows.
    naive_error : float or None
        After a split by time, the error of a seasonal naive forecast.
    naive_season : str or None
        What that forecast repeats, such as "the last week".
    scores : dict of str to float
        For classes: "auc", "average_precision", "log_loss", "precision", "recall" and, with costs,
        the mean "cost". For regression: "mae" and "r2". A score is absent if the rows leave it
        undefined, and the first three also if rows times classes exceed 20 million.
    positive : str, int, float, bool or None
        The class that the scores describe, if there are two: that of `min_recall`, or else the
        costlier one, or else one with under 40% of the rows, or else the second. With more
        classes, the scores are macro averages of each class against the rest.
    recall : RecallGuarantee or None
        What a fit with `min_recall` guarantees.
    checks : tuple of BoundCheck
        From `Model.evaluate`, the tests of the model's own bounds.
    """

    metric: ErrorMetric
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
    scores: dict[str, float] = field(default_factory=dict, hash=False)
    positive: Label | None = None
    recall: RecallGuarantee | None = None
    checks: tuple[BoundCheck, ...] = ()

    @property
    def broken(self) -> bool:
        """Whether these rows refute the guarantee that the model was fitted with."""
        return any(check.broken for check in self.checks)

    @property
    def rows(self) -> int:
        """The number of test rows."""
        return self.all_rows.rows

    @property
    def error(self) -> float:
        """The error on all test rows. An estimate."""
        return self.all_rows.error

    def lines(self) -> list[tuple[str, str]]:
        """Return the printed statements as pairs of a heading and a text."""
        warnings = [("Warning", warning) for warning in self.guarantee.warnings]
        return [*warnings, *result_lines(self), *(("Note", note) for note in self.notes)]

    def __str__(self) -> str:
        return "\n".join(
            printable(f"{heading}: {text}" if heading else f"  {text}")
            for heading, text in self.lines()
        )

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


def describe_error(metric: str, error: float, *, upward: bool = False) -> str:
    """Write an error, or with `upward` a bound, in the form that suits its metric."""
    return (quantity if metric == "rmse" else percent)(error, upward=upward)


def group_column(guarantee: Guarantee) -> str:
    return "" if guarantee.group is None else f" (by {guarantee.group!r})"


def _model(guarantee: Guarantee) -> str:
    return "the model" if guarantee.covers == "saved_model" else "the tested model"


def _claim(guarantee: Guarantee, bound: float) -> str:
    grouped = f"in a new group{group_column(guarantee)}, on average"
    if guarantee.coverage is not None:
        share, size = exact_percent(guarantee.coverage), quantity(bound, upward=True)
        which = f"the predictions {grouped}," if guarantee.by_group else "new predictions"
        if guarantee.covers != "saved_model":
            which = f"the tested model's {which.removeprefix('the ')}"
        return f"at least {share} of {which} are within {size} of the true value"
    most = percent(bound, upward=True)
    rows = f"the {guarantee.unit}s {grouped}" if guarantee.by_group else f"new {guarantee.unit}s"
    if guarantee.kind == "balanced_error_rate":
        return f"{_model(guarantee)}'s balanced error is at most {most} for {rows}"
    return f"{_model(guarantee)} is wrong on at most {most} of {rows}"


def _period_claim(guarantee: Guarantee, bound: float) -> str:
    period = "over the test period"
    period += "" if guarantee.group is None else f"'s groups{group_column(guarantee)}"
    if guarantee.coverage is not None:
        return (
            f"a prediction's chance of being within {quantity(bound, upward=True)} of the true "
            f"value averaged at least {exact_percent(guarantee.coverage)} {period}"
        )
    most = percent(bound, upward=True)
    period += ", counting each class equally" if guarantee.kind == "balanced_error_rate" else ""
    return f"{_model(guarantee)}'s chance of being wrong averaged at most {most} {period}"


def result_lines(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """Give headings and their text, most important first. Warnings and notes are left out."""
    guarantee = evaluation.guarantee
    if evaluation.broken:
        yield from drift_lines(evaluation)
    if found := recall_sentence(evaluation):
        yield "Recall", found
    yield "Estimate", _estimate(evaluation)
    yield "Guarantee", guarantee.sentence + " See the warning above." * bool(guarantee.warnings)
    if not evaluation.broken:
        yield from drift_lines(evaluation)
    if known := known_error(evaluation):
        yield "Known", known
    yield from (("Caveat", each) for each in guarantee.caveats if each not in guarantee.warnings)
    # A recall's sentence has said all that there is to say of two classes.
    if len(evaluation.classes) > (2 if evaluation.recall else 0):
        yield from _classes(evaluation)
    if evaluation.scores:
        yield "Scores", describe_scores(evaluation)
    scores = evaluation.all_rows, evaluation.fresh_rows
    bounds = [each.bound for each in scores if each and each.bound is not None]
    if len(bounds) == 2 and not guarantee.warnings:
        first, second = (describe_error(evaluation.metric, each, upward=True) for each in bounds)
        repeats = (
            "Duplicates can make a test look too good, so the guarantee is the larger of two "
            f"bounds: {first} with the repeated {guarantee.unit}s, and {second} without them."
        )
        yield "Repeats", repeats


def describe_scores(evaluation: Evaluation) -> str:
    def spelled(name: str, value: float) -> str:
        if name in ("precision", "recall"):
            return percent(value)
        return quantity(value) if name in ("mae", "cost") or abs(value) >= 10 else f"{value:.3f}"

    scores = evaluation.scores
    parts = [
        f"{text} {spelled(name, scores[name])}"
        for name, text in _SCORE_NAMES.items()
        if name in scores
    ]
    of = "" if evaluation.metric == "rmse" else ", averaged over the classes"
    if evaluation.positive is not None:
        of = f" for {shortened(repr(evaluation.positive))}"
    return f"Estimates{of}: {', '.join(parts)}."


def recall_sentence(evaluation: Evaluation) -> str | None:
    if (recall := evaluation.recall) is None or evaluation.guarantee.warnings:
        return None
    guarantee, unit = evaluation.guarantee, evaluation.guarantee.unit
    if guarantee.scope == "test_period":
        scope = f"on average over the test period. Nothing is promised for later {unit}s"
    else:
        scope = f"{'in a new group, on average, ' * guarantee.by_group}if {guarantee.assumes}"
    label, most = shortened(repr(recall.label)), percent(recall.false_alarm_bound, upward=True)
    return (
        f"With {exact_percent(guarantee.confidence)} confidence, {_model(guarantee)} finds at "
        f"least {exact_percent(recall.least)} of the {unit}s of {label} and flags at most {most} "
        f"of the others, {scope}. In the test it found {percent(recall.found)}, and flagged "
        f"{percent(recall.false_alarms)} of the others."
    )


def drift_lines(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """Say whether the rows refute the guarantee that the model was fitted with."""
    guarantee, unit = evaluation.guarantee, evaluation.guarantee.unit
    for check in evaluation.checks:
        most = percent(check.promised, upward=True)
        promise = f"the model's own guarantee, which bounds its {check.subject} at {most}"
        if check.broken and guarantee.scope == "test_period":  # Such rows are not independent.
            doubt = f"That may be drift or a bad spell. If it lasts, fit again on recent {unit}s."
            yield "Broken", f"These {unit}s do clearly worse than {promise}. {doubt}"
        elif check.broken:
            least = percent(math.floor(1000 * check.least) / 1000)  # so that it stays a lower bound
            refuted = (
                f"These {unit}s refute {promise}. On {unit}s like these it is at least {least}, "
                f"with {exact_percent(guarantee.confidence)} confidence. Fit again on recent ones."
            )
            yield "Broken", refuted
        elif not evaluation.broken:
            yield "Drift", f"These {unit}s do not refute {promise}."


def _estimate(evaluation: Evaluation) -> str:
    text, metric = measured_error(evaluation), evaluation.metric
    if evaluation.reused:
        return text
    usual = "the mean" if metric == "rmse" else "the most frequent class"
    guess = describe_error(metric, evaluation.guess_error) + " wrong" * (metric == "error_rate")
    text += f" Baseline (always {usual}): {guess}."
    if (naive := evaluation.naive_error) is not None:
        text += f" Repeating {evaluation.naive_season}: {describe_error(metric, naive)}."
    return text


def known_error(evaluation: Evaluation) -> str | None:
    """Give the error where the model knows a row's group, to stand beside that on new groups."""
    if (known := evaluation.known_rows) is None or known.rows < _FEWEST_KNOWN_ROWS:
        return None
    error, unit = describe_error(evaluation.metric, known.error), evaluation.guarantee.unit
    error += {"error_rate": " wrong", "rmse": " RMSE"}.get(evaluation.metric, " balanced error")
    rows = counted(known.rows, f"test {unit}")
    if known.groups is None:
        return f"With all other {unit}s as neighbors: {error}, a leave-one-out estimate on {rows}."
    return f"On new {unit}s of groups that the model knows: {error}, an estimate on {rows}."


def measured_error(evaluation: Evaluation, kind_of_rows: str = "test") -> str:
    """Give the error with and without repeats in one sentence, so that neither is quoted alone."""
    if evaluation.reused:
        return "No estimate can be given."
    metric, everything = evaluation.metric, evaluation.all_rows
    error = describe_error(metric, evaluation.error)
    unit = evaluation.guarantee.unit
    rows = counted(evaluation.rows, f"{kind_of_rows} {unit}")
    if everything.groups is not None:
        rows += f" in {counted(everything.groups, 'group')}"
    if everything.group_error is not None:
        rows += f" ({percent(everything.group_error)} with each group counted equally)"
    if fresh := evaluation.fresh_rows:
        repeats = counted(evaluation.rows - fresh.rows, f"repeated {unit}")
        rows += f", and {describe_error(metric, fresh.error)} without the {repeats}"
    if metric == "rmse":
        return f"Root mean squared error {error} on {rows}."
    if metric == "balanced_error_rate":
        return f"Balanced error (the mean over classes) {error} on {rows}."
    return f"{error} wrong on {rows}."


def _classes(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """Give two classes one line, and more a line each. Of many, list the worst."""
    shown, guarantee = list(evaluation.classes), evaluation.guarantee
    bounded = guarantee.bound is not None and not guarantee.warnings
    confidence = exact_percent(guarantee.confidence)

    def described(score: ClassScore, with_rows: bool) -> str:
        if score.error is None:
            return f"{shortened(score.label)}: no test {guarantee.unit}s, so no estimate or bound"
        rows = f" on {counted(score.rows, guarantee.unit)}" * with_rows
        bound = bounded and score.bound and f"at most {percent(score.bound, upward=True)}"
        return (
            f"{shortened(score.label)}: {percent(score.error)} wrong{rows}, {bound or 'no bound'}"
        )

    if len(shown) <= 2:
        both = "; ".join(described(each, False) for each in shown)
        yield "Classes", f"{both}{f' (separate {confidence} bounds)' * bounded}"
        return
    opening = (
        "Estimated error by class" + f", with a separate {confidence} bound for each" * bounded
    )
    if len(shown) > _MOST_CLASSES:
        tested = sorted((each for each in shown if each.rows), key=lambda each: -(each.error or 0))
        opening += f". The worst {len(tested[:_WORST_CLASSES])} of {len(shown):,}"
        opening += f" ({len(shown) - len(tested):,} untested)" * (len(tested) < len(shown))
        shown = tested[:_WORST_CLASSES]
    yield "Classes", f"{opening}:"
    yield from (("", described(each, True)) for each in shown)
