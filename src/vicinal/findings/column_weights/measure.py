"""What each column weighs in the distance."""

from dataclasses import dataclass

from vicinal.findings.context import ReportContext

METHOD = """
A column's share is the standard deviation that it alone gives the training rows in the model's
space, divided by the sum over all columns. Shares can change with the seed, above all among
correlated columns.

Weight is not cause. A heavy column helps to find similar rows, but changing it need not change the
outcome. A light one may still matter, if another column carries the same information.
"""


@dataclass(frozen=True)
class ColumnWeight:
    """A column's `name`, and its `share` of the distance."""

    name: str
    share: float


@dataclass(frozen=True)
class ColumnWeights:
    """The `columns` that count, heaviest first, in the distance that `scaling` names.

    No distance depends on the `unweighted` columns, and a model does not store them. `dropped`
    gives the reason for each column that was left out before training.
    """

    scaling: str
    columns: tuple[ColumnWeight, ...]
    unweighted: tuple[str, ...]
    dropped: dict[str, str]


def weigh_columns(context: ReportContext) -> ColumnWeights | None:
    """None for pictures, of which no single pixel means much."""
    fitted, distance, schema = context.fitted, context.distance, context.fitted.schema
    if schema.is_multidimensional or (distance.takes_wide_rows and not schema.texts):
        return None
    shares = fitted.column_shares
    return ColumnWeights(
        distance.summary().scaling,
        tuple(ColumnWeight(*each) for each in shares.items()),
        tuple(name for name in fitted.as_read.used if name not in shares),
        dict(fitted.as_read.dropped),
    )
