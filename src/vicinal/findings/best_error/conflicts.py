"""The least error that equal rows with different labels force on any model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vicinal import theory
from vicinal.base.arrays import Floats, Integers
from vicinal.findings.baselines.measure import seems_dependent
from vicinal.findings.study import Study
from vicinal.findings.unseen_rows import is_ordered
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.time import follows_predecessor

Void = Literal["no_conflicts", "copies", "dependent", "row_order"]


@dataclass(frozen=True)
class ConflictFloor:
    """A guarantee that no model that reads these columns has an error below `bound`.

    Attributes
    ----------
    rows : int
        The rows that were compared.
    mistakes : int
        How many of them even the best answer to each distinct row gets wrong.
    bound : float or None
        It holds singly at the guarantee's confidence, if the rows are independent.
    void : {"no_conflicts", "copies", "dependent", "row_order"} or None
        Why there is no bound.
    """

    rows: int
    mistakes: int
    bound: float | None
    void: Void | None


def conflict_floor(study: Study) -> ConflictFloor:
    """Compare all rows of the training file. No model is chosen, so its test rows count too."""
    fitted = study.fitted
    parts = [fitted.training] + ([] if fitted.provenance.split == "file" else [fitted.test])
    prints = np.concatenate([fingerprints(part.features) for part in parts])
    labels = np.concatenate([part.targets for part in parts]).astype(np.int64)
    n_classes = len(fitted.schema.target.classes)
    pairs = np.unique(prints, return_inverse=True)[1] * n_classes + labels
    pairs, counts = np.unique(pairs, return_counts=True)
    cells, classes = np.divmod(pairs, n_classes)
    mistakes = round(_left_over(cells, counts))
    origin = fitted.provenance
    if not mistakes:
        return ConflictFloor(len(labels), 0, None, "no_conflicts")
    in_file_order = labels[np.argsort(np.concatenate([part.lines for part in parts]))]
    linked = origin.group or origin.links or (origin.coarse and origin.split == "group")
    if linked or is_ordered(study) or seems_dependent(fitted):
        return ConflictFloor(len(labels), mistakes, None, "dependent")
    if fitted.schema.pictures or (counts.max() > 1 and not origin.coarse):
        return ConflictFloor(len(labels), mistakes, None, "copies")
    if follows_predecessor(in_file_order, "classification"):
        return ConflictFloor(len(labels), mistakes, None, "row_order")
    # A coarse table that was pasted in several times shows it by a factor common to all counts.
    counts //= np.gcd.reduce(counts)
    delta = 1 - fitted.evaluation.guarantee.confidence
    if fitted.balanced:
        bound = balanced_floor(cells, classes, counts, n_classes, delta)
    else:
        bound = plain_floor(cells, counts, delta)
    return ConflictFloor(len(labels), mistakes, bound, None)


def plain_floor(cells: Integers, counts: Integers, delta: float) -> float:
    """Bound the error, given the count of each class in each cell of equal rows. Cells ascend.

    The best rule errs at least as often as each cell's majority, and its mistakes are binomial.
    """
    return theory.clopper_pearson_lower(round(_left_over(cells, counts)), int(counts.sum()), delta)


def balanced_floor(
    cells: Integers, classes: Integers, counts: Integers, n_classes: int, delta: float
) -> float:
    """The same for the balanced error, by Hoeffding's inequality given each class's size."""
    sizes = np.bincount(classes, counts)
    present = sizes[sizes > 0].astype(int).tolist()
    least = _left_over(cells, counts / sizes[classes]) / len(present)
    margin = theory.balanced_error_upper(0.0, present, delta)
    return max(0.0, least - margin) * len(present) / n_classes


def _left_over(cells: Integers, weights: Integers | Floats) -> float:
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    return float(weights.sum() - np.maximum.reduceat(weights, starts).sum())
