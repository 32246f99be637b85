"""What every distance does, and what a candidate adds in order to be learned and compared."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask, error_unit
from vicinal.base.threads import one_blas_thread
from vicinal.data.dataset import Features, Schema
from vicinal.data.spelling import factorize
from vicinal.learning.training_set import TrainingSet
from vicinal.learning.words import NO_VOCABULARY, Vocabulary, learn_vocabulary

SearchMetric = Literal["euclidean", "manhattan"]

_ROWS_OF_TEXT = 2000


class Summary(NamedTuple):
    """A distance as the JSON output gives it."""

    metric: str
    scaling: str
    subspace: dict[str, Any] | None = None


@dataclass(frozen=True)
class Context:
    """What learning a distance needs besides its training set.

    That set may be a sample of `total_rows` rows. `metric` is the one that the user asked for.
    `fitted` holds the candidates that were learned so far, on which others may build.
    """

    rng: np.random.Generator
    total_rows: int
    metric: SearchMetric | None = None
    fitted: dict[type["Candidate"], Any] = field(default_factory=dict)

    def fit(self, kind: type["Candidate"], training: TrainingSet) -> Any:
        """Learn a candidate, unless that has been done."""
        if kind not in self.fitted:
            self.fitted[kind] = kind.fit(training, self)
        return self.fitted[kind]

    def copy(self) -> Self:
        """A context for another training set, which starts with what has been learned here."""
        return replace(self, fitted=dict(self.fitted))


@dataclass(frozen=True, kw_only=True)
class Distance(ABC):
    """A frozen map from rows to vectors, and the `metric` between those.

    A vector is a row's `coordinates`, followed by the unit vector of its texts times
    `text_weight`. It never depends on the other rows of a batch.
    """

    name: ClassVar[str]
    """Its name in the model file and, for a candidate, its `scaling` in the JSON output."""
    takes_wide_rows: ClassVar[bool] = False
    """Whether a row is one block of pixels or embeddings, in which no single column matters."""

    metric: SearchMetric = "euclidean"
    text_weight: float = 0.0
    vocabulary: Vocabulary = NO_VOCABULARY

    # From rows to vectors

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of coordinates."""

    @property
    def n_numbers(self) -> int:
        """How many of the first coordinates each stand for one number column of a table."""
        return 0

    @abstractmethod
    def coordinates(self, rows: Features) -> Array:
        """The dense part of each row's vector, in which a local linear fit is made."""

    @property
    def uses_texts(self) -> bool:
        """Whether a block for the texts follows the coordinates."""
        return bool(self.text_weight)

    def transform(self, rows: Features) -> Any:
        """Each row's vector. With TF-IDF, the matrix is sparse."""
        return self.with_texts(self.coordinates(rows), rows)

    def with_texts(self, coordinates: Array, rows: Features) -> Any:
        if not self.text_weight:
            return coordinates
        texts: Any = self.vocabulary.with_vectors(rows).embedded * np.float32(self.text_weight)
        if isinstance(texts, np.ndarray):
            return np.hstack([coordinates, texts])
        from scipy import sparse

        return sparse.hstack([sparse.csr_array(coordinates), texts], "csr") if self.width else texts

    def residuals(self, rows: Features) -> Floats | None:
        """How far each row lies from what the coordinates can express, if that is measured."""
        return None

    # Learning it again

    @property
    @abstractmethod
    def is_learned(self) -> bool:
        """Whether it was learned from labels, so that errors on its training rows are too low."""

    @abstractmethod
    def refit(self, training: TrainingSet, context: Context) -> "Distance":
        """The same kind of distance, with all that labels shape learned from these rows alone."""

    @property
    def has_target_means(self) -> bool:
        """Whether `for_fold` changes anything."""
        return False

    def for_fold(self, training: TrainingSet, known: Mask | None = None) -> Self:
        """Take the target means from the `known` rows, or all, so that others can be queries."""
        return self

    def cross_fitter(self, training: TrainingSet) -> Callable[[Mask], Array] | None:
        """A function from the known rows to the vectors of all rows under a refit to those.

        Only a distance has one that overfits its training rows and is quick to refit.
        """
        return None

    def with_time_limits(self, instants: Integers, rows: Features) -> Self:
        """Clip these number columns to their range in `rows`, or a late time would dominate."""
        return self

    def with_times_of(self, rows: Features) -> Self:
        """Move those limits to the range in other rows."""
        return self

    def with_voters(self, training: TrainingSet) -> Self:
        """Keep what was learned, but take in the levels, words and times of more rows."""
        if not self.vocabulary.terms:
            return self
        shuffled = training.features.texts[np.random.default_rng(0).permutation(len(training))]
        return replace(self, vocabulary=learn_vocabulary(shuffled))

    # The columns' parts in it

    def column_shares(self, rows: Features, schema: Schema) -> dict[str, float]:
        """The standard deviation that each column gives the vectors, as a share of their sum.

        The largest comes first, and a column on which no distance depends is left out.
        """
        with one_blas_thread():
            spreads = self._text_spreads(rows, schema) | self._column_spreads(rows, schema)
        total = sum(spreads.values()) or 1.0
        shares = {name: spreads[name] / total for name in schema.used if name in spreads}
        return dict(sorted(shares.items(), key=lambda each: -round(each[1], 9)))

    @abstractmethod
    def _column_spreads(self, rows: Features, schema: Schema) -> dict[str, float]:
        """The standard deviation that each column gives the coordinates."""

    def _text_spreads(self, rows: Features, schema: Schema) -> dict[str, float]:
        if not self.text_weight:
            return {}
        if schema.embedder:
            return embedding_spreads(rows, schema, self.text_weight, np.empty((0, 0)))
        texts = self.vocabulary.vectors(rows.texts[:_ROWS_OF_TEXT]).astype(np.float64)
        variances = ((texts * texts).mean(axis=0) - texts.mean(axis=0) ** 2).clip(0)
        # The last coordinate marks a row with no known word, and belongs to no one column.
        *blocks, last = np.split(variances, np.cumsum([*map(len, self.vocabulary.terms)]))
        return {
            column.name: self.text_weight * float(np.sqrt(block.sum() + last.sum() / len(blocks)))
            for column, block in zip(schema.texts, blocks, strict=True)
        }

    def unweighted_columns(self, schema: Schema) -> list[str]:
        """The columns on which no distance depends, and which `without_columns` can drop."""
        return []

    def without_columns(self, schema: Schema, names: Collection[str]) -> Self:
        """The same distance, for rows that lack these unweighted columns."""
        has_texts = any(column.name not in names for column in schema.texts)
        return self if has_texts else replace(self, vocabulary=NO_VOCABULARY)

    # Describing and checking it

    @abstractmethod
    def summary(self) -> Summary: ...

    @abstractmethod
    def describe(self, schema: Schema, as_read: Schema, shares: dict[str, float]) -> Iterator[str]:
        """Short sentences for the summary. `as_read` still has the unweighted columns, and
        `shares` holds the `column_shares` if those were learned."""

    def describe_coordinates(self, schema: Schema, shares: dict[str, float]) -> Iterator[str]:
        """Those of the sentences that say how the columns of a table are scaled."""
        yield from ()

    def principal_axes(self) -> tuple[Floats, Array] | None:
        """The mean row and the axes, one a column, if the coordinates come from a projection."""
        return None

    def is_sound(self, schema: Schema) -> bool:
        """Check that the fields that were read from a file fit each other and the schema."""
        return (
            0 <= self.text_weight < np.inf
            and bool(len(schema.texts) if self.text_weight else self.width)
            and self.vocabulary.is_sound(0 if schema.embedder else len(schema.texts))
        )


@dataclass(frozen=True, kw_only=True)
class Candidate(Distance):
    """A distance for tables, which must beat the others on held-out rows."""

    uses_labels: ClassVar[bool] = False
    """If so, it is learned anew in each fold."""

    @classmethod
    @abstractmethod
    def fit(cls, training: TrainingSet, context: Context) -> "Candidate":
        """Learn it. It may give way to a candidate that it builds on."""

    @classmethod
    def applies(cls, training: TrainingSet, context: Context) -> bool:
        """Whether it is worth trying on these rows."""
        return True

    @classmethod
    def margin(cls, n_queries: int) -> float:
        """By how many standard errors it must beat the best candidate before it."""
        return 1.0

    @property
    def is_learned(self) -> bool:
        return self.uses_labels

    def refit(self, training: TrainingSet, context: Context) -> "Candidate":
        if not self.uses_labels:
            return self
        again = self.fit(training, context).for_fold(training)
        return replace(again, text_weight=self.text_weight, vocabulary=self.vocabulary)

    def summary(self) -> Summary:
        # Texts alone are unit vectors, which Euclidean distance ranks as cosine does.
        return Summary(self.metric if self.width else "cosine", self.name)

    def describe(self, schema: Schema, as_read: Schema, shares: dict[str, float]) -> Iterator[str]:
        by = f"embeddings from {schema.embedder.name}" if schema.embedder else "their words"
        if self.width:
            yield from self.describe_coordinates(schema, shares)
        elif len(as_read.used) > len(as_read.texts):
            yield "Only the text has weight."
        if self.text_weight:
            yield f"Texts are compared by {by}."
        elif as_read.texts:
            yield "The text did not help."


def has_form(values: Array, dtype: type, *shape: int) -> bool:
    """Check that an array that was read from a file is finite, and of this type and shape."""
    return values.dtype == dtype and values.shape == shape and bool(np.isfinite(values).all())


def embedding_spreads(
    rows: Features, schema: Schema, weight: float, matrix: Array
) -> dict[str, float]:
    """The `source_spreads` of the text columns' pretrained embeddings."""
    width = schema.n_embedded // len(schema.texts)
    sources = [column.name for column in schema.texts for _ in range(width)]
    return source_spreads(rows.embedded[:_ROWS_OF_TEXT] * weight, sources, matrix)


def source_spreads(points: Array, sources: list[str], matrix: Array) -> dict[str, float]:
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
