"""Typed rows to the vectors between which distance is measured."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from vicinal.data.dataset import Features
from vicinal.learning.distances.embedding import Embedding
from vicinal.learning.distances.subspace import Subspace
from vicinal.learning.training_set import Cells
from vicinal.model.words import Vocabulary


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


def wide_rows(features: Features) -> NDArray[Any]:
    """What a subspace is made of: the pretrained embeddings if there are any, or else pixels."""
    return features.embedded if features.embedded.shape[1] else features.numbers


def word_vectors(features: Features, vocabulary: Vocabulary) -> Any:
    """The texts of each row as one unit vector, or None without text columns."""
    return features.embedded if features.embedded.shape[1] else vocabulary.vectors(features.texts)
