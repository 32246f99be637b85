"""Adding labeled rows to a fitted model. They test it first, since it has not seen them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, printable
from vicinal.data.dataset import Dataset, Examples, Label, Schema
from vicinal.model.fitted import Fitted
from vicinal.model.fitting import evaluate_on
from vicinal.model.guarantee.records import (
    ClassScore,
    Evaluation,
    Guarantee,
    drift_lines,
    measured_error,
)
from vicinal.model.privacy import left_out, without_folders
from vicinal.model.refit import joined_by
from vicinal.model.split.duplicates import is_among, labeled_fingerprints, rows_taken_from

_ADDED = "Added since the test:"


@dataclass(frozen=True)
class Addition:
    """What `Model.add` did. It prints as a few sentences.

    Attributes
    ----------
    rows : int
        How many rows joined the model.
    classes : tuple
        The classes that are new to it.
    evaluation : Evaluation or None
        The test of the earlier model on those rows. None if all are of new classes.
    guarantee : Guarantee
        The model's own guarantee, which is for the model as it was first tested.
    notes : tuple of str
        What was skipped or assumed in reading the rows.
    """

    rows: int
    classes: tuple[Label, ...]
    evaluation: Evaluation | None
    guarantee: Guarantee
    notes: tuple[str, ...]

    def lines(self) -> list[tuple[str, str]]:
        """Return the result as headings and their text."""
        unit, lines = self.guarantee.unit, [("Note", note) for note in self.notes]
        if self.evaluation:
            lines += [("Before", measured_error(self.evaluation)), *drift_lines(self.evaluation)]
        new = f", with the new class{'es' * (len(self.classes) > 1)} {listing(self.classes)}"
        covers = (
            f"That is for the model as it was first tested, and not for the added {unit}s or "
            f"classes. To bound today's model, evaluate it on more {unit}s."
        )
        return [
            *lines,
            ("Added", f"{counted(self.rows, unit)}{new * bool(self.classes)}"),
            ("Guarantee", f"{self.guarantee.sentence} {covers}"),
        ]

    def __str__(self) -> str:
        return "\n".join(printable(f"{heading}: {text}") for heading, text in self.lines())

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


def add_rows(fitted: Fitted, data: Dataset) -> tuple[Fitted, Addition]:
    """`data` was read by the model's schema, with any new classes and levels after the known."""
    data = _unseen(fitted, left_out(without_folders(data), fitted.unweighted))
    known = len(fitted.schema.target.classes)
    rows, classes = data.examples, data.schema.target.classes[known:]
    can_be_right = np.flatnonzero(rows.targets < known if known else np.ones(len(rows)))
    tested = None
    if len(can_be_right):
        fresh = replace(data.take(can_be_right), schema=fitted.schema, notes=())
        tested = evaluate_on(fitted, fresh, fitted.evaluation.guarantee.confidence)
    grown = _with_schema(fitted, data.schema)
    bigger = joined_by(grown, _as_appended(fitted, rows), [data])
    origin = replace(bigger.provenance, added_rows=fitted.provenance.added_rows + len(rows))
    evaluation = _outdated(grown.evaluation, origin.added_rows, bool(tested and tested.broken))
    result = Addition(len(rows), classes, tested, evaluation.guarantee, data.notes)
    return replace(bigger, provenance=origin, evaluation=evaluation), result


def _unseen(fitted: Fitted, data: Dataset) -> Dataset:
    """Leave out the rows that the model holds, so that adding a file twice changes nothing."""
    voters, rows, unit = fitted.saved.training, data.examples, fitted.evaluation.guarantee.unit
    if fitted.provenance.coarse:  # Equal rows are natural here.
        held = rows_taken_from(voters, rows, coarse=True)
    else:
        keys, known = (labeled_fingerprints(each) for each in (rows, voters))
        held = is_among(keys, known) | rows_taken_from(voters, rows, coarse=False)
    if held.all():
        raise InputError(f"The model already holds every {unit} of {data.name}. Give new ones.")
    note = f"Left out {counted(held.sum(), unit)} that the model already holds."
    return replace(data.take(np.flatnonzero(~held)), notes=data.notes + (note,) * int(held.any()))


def _as_appended(fitted: Fitted, rows: Examples) -> Examples:
    """Number the rows as if they followed the model's data, and name them if it names its own."""
    voters = fitted.saved.training
    last = voters.lines.max()
    if fitted.provenance.split != "file":
        last = max(last, fitted.test.lines.max())
    lines, files = last + 1 + np.arange(len(rows)), rows.files
    if files is None and voters.files is not None:
        files = np.array([f"added {line}" for line in lines], object)
    return replace(rows, lines=lines, files=files)


def _with_schema(fitted: Fitted, schema: Schema) -> Fitted:
    """List the new classes everywhere. They have no rows yet."""
    target = schema.target
    new = target.classes[len(fitted.schema.target.classes) :]
    if (decision := fitted.predictor.decision) and decision.costs:
        decision = replace(decision, costs=decision.costs + (1.0,) * len(new))
    untested = tuple(ClassScore(label, 0, None, None) for label in new)

    def listed(evaluation: Evaluation) -> Evaluation:
        return replace(evaluation, classes=evaluation.classes and evaluation.classes + untested)

    schema = replace(fitted.schema, target=target, categories=schema.categories)
    return replace(
        fitted,
        schema=schema,
        as_read=replace(fitted.as_read, target=target),
        predictor=replace(fitted.predictor, target=target, decision=decision),
        refitted=fitted.refitted and replace(fitted.refitted, target=target, decision=decision),
        evaluation=listed(fitted.evaluation),
        vote_evaluation=fitted.vote_evaluation and listed(fitted.vote_evaluation),
    )


def _outdated(evaluation: Evaluation, added_rows: int, is_broken: bool) -> Evaluation:
    guarantee = evaluation.guarantee
    caveats = [each for each in guarantee.caveats if not each.startswith(_ADDED)]
    added = counted(added_rows, guarantee.unit)
    caveats.append(f"{_ADDED} {added}. The test describes the model without them.")
    broken = f"Later {guarantee.unit}s refuted this bound, so their source has changed."
    caveats += [broken] * (is_broken and broken not in caveats)
    guarantee = replace(guarantee, covers="before_refit", caveats=tuple(caveats))
    return replace(evaluation, guarantee=guarantee)
