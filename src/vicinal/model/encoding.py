"""Typed rows to the vectors between which distance is measured."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Features, Schema
from vicinal.estimators.distance.embedding import LEARNED, Embedding
from vicinal.estimators.distance.lesson import Cells
from vicinal.estimators.distance.subspace import Subspace
from vicinal.model.words import Vocabulary

_ROWS_FOR_SPREADS = 2000


@dataclass(frozen=True)
class Encoding:
    """The vocabulary turns texts into words, and the embedding turns all cells into a vector.

    With a `subspace`, the only cells are its points.
    """

    vocabulary: Vocabulary
    embedding: Embedding
    subspace: Subspace | None = None

    @property
    def metric(self) -> str:
        """The distance as it is reported. Euclidean distance ranks unit vectors as cosine does."""
        by_angle = self.subspace.cosine if self.subspace else not self.embedding.width
        return "cosine" if by_angle else self.embedding.metric

    def cells(self, features: Features) -> Cells:
        if self.subspace:
            return Cells(self.subspace.points(wide_rows(features)), features.categories[:, :0])
        words = word_vectors(features, self.vocabulary) if self.embedding.text_weight else None
        return Cells(features.numbers, features.categories, words)

    def vectors(self, features: Features) -> Any:
        return self.embedding.vectors(self.cells(features))

    def column_shares(self, training: Features, schema: Schema) -> dict[str, float]:
        """Each column's share of the rows' spread under the learned weights, largest first.

        It is empty if no weights were learned. A linear map, if there is one, is left out.
        """
        embedding = self.embedding
        if embedding.scaling not in LEARNED:
            return {}
        numbers, categories = schema.number_sources, [each.name for each in schema.categories]
        sources = [*numbers, *(numbers[i] for i in embedding.flagged)]
        sources += [categories[i] for i in (*embedding.indicators[:, 0], *embedding.mean_columns)]
        rows = training.take(slice(_ROWS_FOR_SPREADS))
        points = replace(embedding, matrix=np.empty((0, 0))).dense(
            Cells(rows.numbers, rows.categories)
        )
        variances = dict.fromkeys(sources, 0.0)
        for kept, variance in zip(np.flatnonzero(embedding.weights), points.var(0), strict=True):
            variances[sources[kept]] += float(variance)
        for column in schema.texts:
            variances[column.name] = embedding.text_weight**2 / len(schema.texts)
        total = sum(variance**0.5 for variance in variances.values()) or 1.0
        ranked = sorted(variances, key=variances.__getitem__, reverse=True)
        return {name: variances[name] ** 0.5 / total for name in ranked}


def wide_rows(features: Features) -> NDArray[Any]:
    """What a subspace is made of: the pretrained embeddings if there are any, or else pixels."""
    return features.embedded if features.embedded.shape[1] else features.numbers


def word_vectors(features: Features, vocabulary: Vocabulary) -> Any:
    """The texts of each row as one unit vector, or None without text columns."""
    return features.embedded if features.embedded.shape[1] else vocabulary.vectors(features.texts)
