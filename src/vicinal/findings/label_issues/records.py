"""What the review found."""

from dataclasses import dataclass
from typing import Literal

from vicinal.data.dataset import Label


@dataclass(frozen=True)
class Row:
    """A row of the data.

    Attributes
    ----------
    part : {"training", "test"}
    position : int
        Its place among that part's rows in the model, from 0.
    line : int
        Its line in a text file, or its row in anything else, from 1.
    file : str or None
        Its path, where each row is a file in a folder.
    target : str, int, float, bool or None
        None for a test label that the model does not know.
    """

    part: Literal["training", "test"]
    position: int
    line: int
    file: str | None
    target: Label | None


@dataclass(frozen=True)
class Doubt:
    """A target that the row's neighbors do not bear out.

    Attributes
    ----------
    row : Row
    suggestion : str, int, float or bool
        The label that the neighbors favor, or the median of their targets.
    score : float
        An estimate. For a probably wrong label, the chance that it is wrong. For an ambiguous
        one, the chance that the neighbors give the suggestion. For a far target, its distance
        from the suggestion as a multiple of the usual distance there.
    neighbors : tuple of Row
        The nearest training rows, apart from its twins and its group.
    """

    row: Row
    suggestion: Label
    score: float
    neighbors: tuple[Row, ...]


@dataclass(frozen=True)
class Conflict:
    """Equal rows, or copies of a picture, with different targets.

    Attributes
    ----------
    rows : tuple of Row
        Those with the rarest target come first.
    suggestion : str, int, float, bool or None
        The target that more than half of them have, if any.
    """

    rows: tuple[Row, ...]
    suggestion: Label | None


@dataclass(frozen=True)
class Outlier:
    """A row that is unlike the others, whatever its target.

    Attributes
    ----------
    row : Row
    reason : {"cell", "distance", "residual"}
        One number is far from the rest of its column, the row is far from its neighbors, or the
        model's principal components describe it poorly.
    column : str or None
        The column that makes it odd, where one does.
    score : float
        How odd it is, as a multiple of the least that is reported.
    neighbors : tuple of Row
    """

    row: Row
    reason: Literal["cell", "distance", "residual"]
    column: str | None
    score: float
    neighbors: tuple[Row, ...]


@dataclass(frozen=True)
class Review:
    """Rows that deserve a second look, the most suspect of each kind first.

    Attributes
    ----------
    source, test_source : str
        Where the training rows and the test rows came from.
    rows : int
        The training and test rows. All are searched for conflicts and for odd cells.
    examined : int
        Those that were compared with their neighbors: all, or a sample of large data.
    unjudged : int
        Examined rows whose label is too rare in training for neighbors to bear it out.
    probably_wrong, ambiguous : tuple of Doubt
        For classification: labels that look like slips, and others that the neighbors outvote.
    far_targets : tuple of Doubt
        For regression.
    conflicts : tuple of Conflict
    natural_conflicts : int
        Further sets of equal rows with different targets, which chance explains.
    outliers : tuple of Outlier
    test_differs : bool
        Whether later or separate test rows contradict their neighbors far more often than
        training rows do. The pattern may have changed, so those count as ambiguous.
    withheld : {"too_few_rows", "groups_unknown"} or None
        Why no target was judged. A format 1 model did not keep its rows' groups.
    """

    source: str
    test_source: str
    rows: int
    examined: int
    unjudged: int
    probably_wrong: tuple[Doubt, ...]
    ambiguous: tuple[Doubt, ...]
    far_targets: tuple[Doubt, ...]
    conflicts: tuple[Conflict, ...]
    natural_conflicts: int
    outliers: tuple[Outlier, ...]
    test_differs: bool
    withheld: Literal["too_few_rows", "groups_unknown"] | None
