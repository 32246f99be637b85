"""What each column weighs in the distance."""

from dataclasses import dataclass

from vicinal.findings.study import Study
from vicinal.learning.distances.embedding import Scaling


@dataclass(frozen=True)
class ColumnWeight:
    """One column that counts in the distance.

    Attributes
    ----------
    name : str
    share : float
        The standard deviation that it gives the rows' vectors, as a share of the sum over columns.
    """

    name: str
    share: float


@dataclass(frozen=True)
class ColumnWeights:
    """How much each column counts when rows are compared. It says nothing of cause.

    Attributes
    ----------
    scaling : {"z-score", "shared", "weighted", "mapped"}
        Equal spreads, the numbers' own sizes, learned weights, or those and then a linear map.
    columns : tuple of ColumnWeight
        Those with any weight, largest share first.
    unweighted : tuple of str
        The columns that no distance depends on. A model does not store their cells.
    dropped : dict
        The columns that were left out before learning, each with the reason.
    """

    scaling: Scaling
    columns: tuple[ColumnWeight, ...]
    unweighted: tuple[str, ...]
    dropped: dict[str, str]


def weigh_columns(study: Study) -> ColumnWeights | None:
    """None for pictures, of which no single pixel means much."""
    fitted, embedding = study.fitted, study.embedding
    schema, encoding = fitted.schema, fitted.predictor.space.encoding
    if (
        schema.pictures
        or len(schema.row_shape or ()) > 1
        or (encoding.subspace and not schema.texts)
    ):
        return None
    shares = fitted.column_shares
    return ColumnWeights(
        embedding.scaling,
        tuple(ColumnWeight(*each) for each in shares.items()),
        tuple(name for name in fitted.as_read.used if name not in shares),
        dict(fitted.as_read.dropped),
    )
