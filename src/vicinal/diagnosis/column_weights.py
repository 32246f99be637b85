"""What each column weighs in the distance: how far it spreads the rows in the model's space."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from vicinal.base import progress
from vicinal.data.dataset import Features, Schema
from vicinal.data.spelling import factorize
from vicinal.diagnosis.study import Study
from vicinal.estimators.distance.embedding import Embedding, Scaling
from vicinal.estimators.distance.lesson import Cells
from vicinal.estimators.leave_one_out import error_unit
from vicinal.estimators.votes import Floats
from vicinal.model.encoding import Encoding, word_vectors

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 500, 40_000, 5_000_000
_ROWS_OF_TEXT = 2000


@dataclass(frozen=True)
class ColumnWeight:
    """One column that counts in the distance.

    Attributes
    ----------
    name : str
    share : float
        The standard deviation that it gives the rows' vectors, as a share of the sum over columns.
    learned : float or None
        Its learned weight, as the fit's summary gives it: before any linear map, and with texts at
        their nominal length. None if no weights were learned.
    """

    name: str
    share: float
    learned: float | None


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
        The columns that the model reads, but that no distance depends on.
    dropped : dict
        The columns that it does not read, each with the reason.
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
    rows = fitted.training.features
    with progress.task("Weighing the columns"), threadpool_limits(1):
        learned = encoding.column_shares(rows, schema)
        spreads = _text_spreads(encoding, rows.take(slice(_ROWS_OF_TEXT)), schema)
        if embedding.width and not encoding.subspace:
            spreads |= _cell_spreads(embedding, rows, schema)
    total = sum(spreads.values()) or 1.0
    shares = {name: spreads[name] / total for name in schema.used if name in spreads}
    if embedding.scaling == "weighted" and not embedding.text_weight:
        # The summary measures the same thing on fewer rows, and a figure should have one value.
        shares = {name: learned[name] for name in shares}
    ranked = sorted(shares, key=lambda name: -round(shares[name], 9))
    return ColumnWeights(
        embedding.scaling,
        tuple(ColumnWeight(name, shares[name], learned.get(name)) for name in ranked),
        tuple(name for name in schema.used if name not in shares),
        dict(schema.dropped),
    )


def _cell_spreads(embedding: Embedding, rows: Features, schema: Schema) -> dict[str, float]:
    numbers, categories = schema.number_sources, [each.name for each in schema.categories]
    sources = [*numbers, *(numbers[i] for i in embedding.flagged)]
    sources += [categories[i] for i in (*embedding.indicators[:, 0], *embedding.mean_columns)]
    kept = [sources[i] for i in np.flatnonzero(embedding.weights)]
    count = np.clip(_MOST_CELLS // len(sources), _FEWEST_ROWS, _MOST_ROWS)
    cells = Cells(rows.numbers[:count], rows.categories[:count])
    points = replace(embedding, matrix=np.empty((0, 0))).dense(cells)
    return _spreads(points, kept, embedding.matrix)


def _text_spreads(encoding: Encoding, rows: Features, schema: Schema) -> dict[str, float]:
    subspace, weight = encoding.subspace, encoding.embedding.text_weight
    if not (subspace or weight):
        return {}
    names, words = [each.name for each in schema.texts], word_vectors(rows, encoding.vocabulary)
    if schema.embedder:
        matrix: NDArray[Any] = np.empty((0, 0))
        if subspace and subspace.method != "none":
            matrix = subspace.axes @ subspace.mix
        sources = [name for name in names for _ in range(schema.embedder.width)]
        return _spreads(words * (weight or 1.0), sources, matrix)
    words = words.astype(np.float64)
    variances = ((words * words).mean(axis=0) - words.mean(axis=0) ** 2).clip(0)
    # The last coordinate marks a row with no known word, and belongs to no one column.
    blocks = np.split(variances, np.cumsum([len(each) for each in encoding.vocabulary.terms]))
    return {
        name: weight * float(np.sqrt(block.sum() + blocks[-1].sum() / len(names)))
        for name, block in zip(names, blocks, strict=False)
    }


def _spreads(points: NDArray[Any], sources: list[str], matrix: Floats) -> dict[str, float]:
    """The root of the total variance that each source's coordinates alone give, after `matrix`."""
    unit = error_unit(points)
    centered = points.astype(np.float64) / unit
    centered -= centered.mean(axis=0)
    owners, names = factorize(np.array(sources, object))
    if matrix.size:
        covariance = centered.T @ centered / len(centered)
        variances = (covariance * (matrix @ matrix.T) * (owners[:, None] == owners)).sum(axis=1)
    else:
        variances = np.square(centered).mean(axis=0)
    spreads = np.sqrt(np.bincount(owners, variances).clip(0)) * unit
    return dict(zip(names, spreads.tolist(), strict=True))
