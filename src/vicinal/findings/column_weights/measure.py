"""What each column weighs in the distance."""

from dataclasses import dataclass

from vicinal.findings.context import ReportContext


@dataclass(frozen=True)
class ColumnWeight:
    """One column that counts in the distance."""

    name: str
    share: float
    """The standard deviation that it gives the rows' vectors, as a share of the sum over
    columns."""


@dataclass(frozen=True)
class ColumnWeights:
    """How much each column counts when rows are compared. It says nothing of cause."""

    scaling: str
    """The name of the distance, such as "z-score" or "weighted"."""
    columns: tuple[ColumnWeight, ...]
    """Those with any weight, largest share first."""
    unweighted: tuple[str, ...]
    """The columns that no distance depends on. A model does not store their cells."""
    dropped: dict[str, str]
    """The columns that were left out before learning, each with the reason."""


def weigh_columns(context: ReportContext) -> ColumnWeights | None:
    """None for pictures, of which no single pixel means much."""
    fitted, distance, schema = context.fitted, context.distance, context.fitted.schema
    is_picture = schema.pictures or len(schema.row_shape or ()) > 1
    if is_picture or (distance.takes_wide_rows and not schema.texts):
        return None
    shares = fitted.column_shares
    return ColumnWeights(
        distance.summary().scaling,
        tuple(ColumnWeight(*each) for each in shares.items()),
        tuple(name for name in fitted.as_read.used if name not in shares),
        dict(fitted.as_read.dropped),
    )
