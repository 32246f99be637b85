"""What each column weighs in the distance: how far it spreads the rows in the model's space."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from vicinal.base.arrays import Floats, error_unit
from vicinal.data.columns.spelling import factorize
from vicinal.data.dataset import Features, Schema
from vicinal.learning.distances.embedding import Embedding
from vicinal.learning.training_set import Cells
from vicinal.model.encoding import Encoding, word_vectors

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 500, 40_000, 5_000_000
_ROWS_OF_TEXT = 2000


def column_shares(encoding: Encoding, rows: Features, schema: Schema) -> dict[str, float]:
    """The standard deviation that each column gives the rows' vectors, as a share of their sum.

    The largest comes first, and a column on which no distance depends is left out.
    """
    with threadpool_limits(1):
        spreads = _text_spreads(encoding, rows.take(slice(_ROWS_OF_TEXT)), schema)
        if encoding.embedding.width and not encoding.subspace:
            spreads |= _cell_spreads(encoding.embedding, rows, schema)
    total = sum(spreads.values()) or 1.0
    shares = {name: spreads[name] / total for name in schema.used if name in spreads}
    return {name: shares[name] for name in sorted(shares, key=lambda name: -round(shares[name], 9))}


def coordinate_sources(embedding: Embedding, schema: Schema) -> list[str]:
    """The name of the column that each of the embedding's weights belongs to."""
    numbers, categories = schema.number_sources, [each.name for each in schema.categories]
    sources = [*numbers, *(numbers[i] for i in embedding.flagged)]
    return sources + [categories[i] for i in (*embedding.indicators[:, 0], *embedding.mean_columns)]


def _cell_spreads(embedding: Embedding, rows: Features, schema: Schema) -> dict[str, float]:
    sources = coordinate_sources(embedding, schema)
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
