"""Adding labeled rows to a fitted model. They test it first, since it has not seen them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, printable
from vicinal.data.dataset import Dataset, Label, Schema
from vicinal.model.batch_check import FEWEST_ROWS, BatchCheck
from vicinal.model.fitted import Fitted
from vicinal.model.fitting import evaluate_on
from vicinal.model.guarantee import records
from vicinal.model.guarantee.records import ClassScore, Evaluation, Guarantee
from vicinal.model.privacy import left_out, without_folders
from vicinal.model.refit import joined_by, rows_held
from vicinal.model.split.duplicates import fingerprints, is_among, labeled_fingerprints
from vicinal.model.split.groups import count_groups
from vicinal.model.split.plan import Batch

_NEARLY_ALL = 0.98
# Model files hold both, and a later addition finds them there by their text.
_ADDED = "Added since the test:"
_BROKEN = "Data that was added later refuted the model's bound. Fit it again."


@dataclass(frozen=True)
class Addition:
    """The result of `Model.add`, kept in `Model.addition`. It prints as a few sentences.

    Attributes
    ----------
    rows : int
        The number of rows that were added. Rows that the model already held are not counted.
    classes : tuple
        The classes that are new to the model. They follow the known ones in `Model.classes`.
    evaluation : Evaluation or None
        The earlier model's test on the added rows of known classes, or None if there are none.
        If it is `broken`, the model's bound is withheld from then on.
    shift : str or None
        How the added rows differ from the training rows, if they clearly do.
    guarantee : Guarantee
        The guarantee of the model as it was first tested. It does not cover the added rows.
    notes : tuple of str
        What was skipped or assumed in reading the rows.
    """

    rows: int
    classes: tuple[Label, ...]
    evaluation: Evaluation | None
    shift: str | None
    guarantee: Guarantee
    notes: tuple[str, ...]

    def lines(self) -> list[tuple[str, str]]:
        """Return the result as a list of (heading, text) pairs."""
        unit, lines = self.guarantee.unit, [("Note", note) for note in self.notes]
        if tested := self.evaluation:
            when = " That was measured before the addition." * (not tested.reused)
            lines += [("Note", f"In the test: {note}") for note in tested.notes]
            lines.append(("Estimate", records.measured_error(tested, "new") + when))
            lines += records.drift_lines(tested)
            lines += [("Caveat", warning) for warning in tested.guarantee.warnings]
        if self.shift:
            lines.append(("Shift", self.shift))
        new = f", with the new class{'es' * (len(self.classes) > 1)} {listing(self.classes)}"
        advice = f"For a new bound, evaluate the model on unseen {unit}s."
        if _BROKEN in self.guarantee.warnings:
            advice = _BROKEN
        elif self.guarantee.bound is not None and not self.guarantee.warnings:
            advice = f"The fit's guarantees are for the model without the added {unit}s. {advice}"
        return [
            *lines,
            ("Added", f"{counted(self.rows, unit)}{new * bool(self.classes)}"),
            ("Guarantee", f"{self.guarantee.sentence} {advice}"),
        ]

    def __str__(self) -> str:
        return "\n".join(printable(f"{heading}: {text}") for heading, text in self.lines())

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


def add_rows(fitted: Fitted, data: Dataset) -> tuple[Fitted, Addition]:
    """`data` was read by the model's schema, with any new classes and levels after the known."""
    data, offset = _unseen(fitted, left_out(without_folders(data), fitted.unweighted))
    known = len(fitted.schema.target.classes)
    rows, classes = data.examples, data.schema.target.classes[known:]
    grown, tested, shift = _with_schema(fitted, data.schema), None, None
    can_be_right = np.flatnonzero(rows.targets < known if known else np.ones(len(rows)))
    if len(can_be_right):
        fresh = replace(data.take(can_be_right), schema=fitted.schema, notes=())
        tested = evaluate_on(fitted, fresh, fitted.evaluation.guarantee.confidence)
    if len(can_be_right) >= FEWEST_ROWS:
        features = rows.features.take(can_be_right)
        shift = BatchCheck(fitted).shift(features, fitted.saved.neighbors(features, 1)[0][:, 0])
    lines, files = rows.lines + offset, rows.files
    if files is None and fitted.saved.training.files is not None:
        files = np.array([f"added {line}" for line in lines], object)
    joining = replace(data, examples=replace(rows, lines=lines, files=files))
    bigger = joined_by(grown, joining, [data])
    additions = (*fitted.provenance.additions, Batch(len(rows), offset))
    origin = replace(bigger.provenance, additions=additions)
    evaluation = _outdated(grown.evaluation, origin.added_rows, bool(tested and tested.broken))
    result = Addition(len(rows), classes, tested, shift, evaluation.guarantee, data.notes)
    return replace(bigger, provenance=origin, evaluation=evaluation), result


def _unseen(fitted: Fitted, data: Dataset) -> tuple[Dataset, int]:
    """Leave out the rows that the model holds, and say what to add to the others' line numbers.

    That is nothing if the data is the model's own file, which has grown.
    """
    voters, rows, unit = fitted.saved.training, data.examples, fitted.evaluation.guarantee.unit
    from_the_fit, *added = rows_held(fitted, rows)
    held = np.any([from_the_fit, *added], axis=0)
    prints, notes = fingerprints(voters.features), list(data.notes)
    if data.schema.pictures or count_groups(prints) >= _NEARLY_ALL * len(prints):
        # Rows seldom repeat by chance here, so a single equal one is a copy.
        held |= is_among(labeled_fingerprints(rows), labeled_fingerprints(voters))
        if count := np.count_nonzero(is_among(fingerprints(rows.features), prints) & ~held):
            notes.append(
                f"The model holds {count:,} of these {unit}s with another target. Both will vote, "
                "so to correct a target, fit again."
            )
    if held.all():
        raise InputError(f"The model already holds every {unit} of {data.name}. Give new ones.")
    last = max(voters.lines.max(), fitted.test.lines.max() * (fitted.provenance.split != "file"))
    offset = 0 if from_the_fit.any() else max(0, int(last + 1 - rows.lines[~held].min()))
    if held.any():
        notes.append(f"Left out {counted(held.sum(), unit)} that the model already holds.")
    return replace(data.take(np.flatnonzero(~held)), notes=tuple(notes)), offset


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
    warnings = (_BROKEN,) * is_broken  # A model with a warning has no bound to refute again.
    guarantee = replace(
        guarantee,
        covers="before_refit",
        caveats=(*warnings, *caveats),
        warnings=warnings + guarantee.warnings,
    )
    return replace(evaluation, guarantee=guarantee)
