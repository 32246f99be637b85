"""How an ensemble reads a row: as the vector of a distance that hardly any label has shaped."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from vicinal.base.arrays import Integers, Singles, is_sparse
from vicinal.data.dataset import Features, Schema
from vicinal.learning.distance import Distance
from vicinal.learning.distances.columns import ColumnDistance
from vicinal.learning.distances.weighted import untrained_distance
from vicinal.learning.ensemble.network import Size
from vicinal.learning.training_set import TrainingSet
from vicinal.learning.words import learn_vocabulary

_MOST_ROWS = 20_000
_MOST_LEVELS, _MOST_COLUMNS, _MOST_TERMS = 32, 1000, 1000
_FLAG_SCALE, _TEXT_WEIGHT, _WIDE_VARIANCE = 2.0, 2.0, 32
_FARTHEST = 1e30
_FOR_TABLES, _FOR_WIDE_ROWS = Size(16, 64, 800), Size(32, 256, 2500)


class Encoding(NamedTuple):
    """The first `n_numbers` coordinates of an encoder are numbers, and the trees may split on the
    first `n_for_trees`. A network of this `size` takes all but the numbers times `scale`."""

    n_numbers: int
    n_for_trees: int
    scale: float
    size: Size

    @classmethod
    def of(cls, encoder: Distance, encoded: Singles) -> Self:
        if isinstance(encoder, ColumnDistance):
            n_numbers = int(np.count_nonzero(encoder.weights[: len(encoder.fill)]))
            return cls(n_numbers, encoder.width, _FLAG_SCALE, _FOR_TABLES)
        return cls(0, 0, np.sqrt(_WIDE_VARIANCE / (encoded.var(axis=0).sum() or 1)), _FOR_WIDE_ROWS)


def table_encoder(
    training: TrainingSet, distance: Distance, schema: Schema, instants: Integers
) -> Distance | None:
    """Encode the columns on which the model's `distance` depends, since it keeps no others."""
    if training.n_columns > _MOST_COLUMNS:
        return None
    encoder = untrained_distance(training.sample(_MOST_ROWS), _MOST_LEVELS)
    encoder = encoder.with_time_limits(instants, training.features)
    encoder = encoder.ignoring(schema, distance.unweighted_columns(schema))
    texts = training.features.texts[:_MOST_ROWS, : len(distance.vocabulary.terms)]
    if not distance.uses_texts:
        return replace(encoder, vocabulary=learn_vocabulary(texts[:0]))
    return replace(
        encoder, text_weight=_TEXT_WEIGHT, vocabulary=learn_vocabulary(texts, _MOST_TERMS)
    )


def encode(encoder: Distance, rows: Features) -> Singles:
    """The encoder's vectors, as the dense rows that the networks and trends read."""
    if is_sparse(rows.embedded):  # These are TF-IDF vectors by the model's larger vocabulary.
        rows = Features(rows.numbers, rows.categories, rows.texts)
    vectors = encoder.transform(rows)
    vectors = vectors.toarray() if is_sparse(vectors) else vectors
    return vectors.clip(-_FARTHEST, _FARTHEST).astype(np.float32, "C")
