"""The distance for pixels and embeddings: principal components, and a linear map of those.

The leading components drop much of the noise and make the search quick. The map whitens them, so
that the first few, often lighting, do not dominate, or it brings rows of one class together as
Fisher's discriminant does.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask, Singles
from vicinal.base.cores import thread_count
from vicinal.base.threads import in_threads, spans
from vicinal.base.wording import counted
from vicinal.data.dataset import Features, Schema
from vicinal.kernels.products import product
from vicinal.learning.distances.base import Context, Distance, Summary, embedding_spreads, has_form
from vicinal.learning.distances.plain import SharedScale, filled
from vicinal.learning.training_set import TrainingSet

SubspaceMethod = Literal[
    "none", "principal", "softened", "whitened", "within-class", "discriminant"
]

_WHITENING_POWERS = {"principal": 0.0, "softened": 0.25, "whitened": 0.5}
_ROWS_FOR_A_MAP = 20_000
_CELLS_PER_BLOCK = 1 << 20
_SECONDS_PER_PRODUCT = 1e-10
# Far beyond any training row, and its square still fits in float32.
_FARTHEST = 1e12


@dataclass(frozen=True, kw_only=True)
class Subspace(Distance):
    """A row's codes are `(row - mean) / scale @ axes`, with `mean` for a missing cell.

    Its coordinates are `codes @ matrix`, scaled to length 1 if `cosine`. Under the method "none"
    they are the row itself, with `fill` for a missing cell. `shrinkage` is how far the within-class
    scatter was moved toward a sphere.
    """

    name = "subspace"
    takes_wide_rows = True

    scale: float
    mean: Floats
    axes: Singles
    method: SubspaceMethod = "none"
    cosine: bool = False
    shrinkage: float = 0.0
    matrix: Singles = field(default_factory=lambda: np.empty((0, 0), np.float32))
    fill: Floats = field(default_factory=lambda: np.empty(0))

    # From rows to vectors

    @property
    def components(self) -> int:
        return self.axes.shape[1]

    @property
    def width(self) -> int:
        return len(self.mean) if self.method == "none" else self.matrix.shape[1]

    def coordinates(self, rows: Features) -> Array:
        if self.method == "none":
            return filled(wide_rows(rows), self.fill)
        return self._in_blocks(rows, lambda part: self.mapped(product(part, self.axes)))

    def codes(self, rows: Features) -> Singles:
        return self._in_blocks(rows, lambda part: product(part, self.axes))

    def mapped(self, codes: Singles) -> Singles:
        points = product(codes, self.matrix)
        if self.cosine:
            lengths = np.sqrt(_squared_lengths(points))
            points /= np.where(lengths > 0, lengths, 1)[:, None]
        return points

    def residuals(self, rows: Features) -> Floats:
        """Each row's distance from the subspace, in units of `scale`."""

        def left_over(part: Singles) -> Floats:
            kept = _squared_lengths(product(part, self.axes))
            return np.sqrt(np.maximum(_squared_lengths(part) - kept, 0))

        return self._in_blocks(rows, left_over)

    def _in_blocks(self, rows: Features, work: Callable[[Singles], Array]) -> Array:
        values = wide_rows(rows)

        def centered(span: slice) -> Array:
            with np.errstate(over="ignore"):
                part = (values[span] - self.mean) / self.scale
            if values.dtype.kind == "f":
                part = np.nan_to_num(part, copy=False).clip(-_FARTHEST, _FARTHEST)
            return work(part.astype(np.float32))

        blocks = spans(len(rows), _CELLS_PER_BLOCK // values.shape[1]) or [slice(0)]
        seconds = len(rows) * self.axes.size * _SECONDS_PER_PRODUCT
        return np.concatenate(list(in_threads(centered, blocks, thread_count(None), seconds)))

    # Learning it again

    @property
    def is_learned(self) -> bool:
        return self.method in ("within-class", "discriminant")

    def refit(self, training: TrainingSet, context: Context) -> Self:
        """The axes read no label, so they stay."""
        if not self.is_learned:
            return self
        return self.with_matrix(scatter_of(self.codes(training.features), training.targets))

    def cross_fitter(self, training: TrainingSet) -> Callable[[Mask], Array] | None:
        if not self.is_learned:
            return None
        codes = self.codes(training.features)

        def vectors(known: Mask) -> Array:
            rows = np.flatnonzero(known)[:_ROWS_FOR_A_MAP]
            return self.with_matrix(scatter_of(codes[rows], training.targets[rows])).mapped(codes)

        return vectors

    def with_matrix(self, scatter: "Scatter") -> Self:
        """Learn the map that `method` names."""
        matrix = learn_matrix(scatter, self.method, self.shrinkage, self.components)
        return replace(self, matrix=matrix)

    # Describing and checking it

    def _column_spreads(self, rows: Features, schema: Schema) -> dict[str, float]:
        if not schema.texts:
            return {}
        matrix = self.matrix if self.method == "none" else self.axes @ self.matrix
        return embedding_spreads(rows, schema, 1.0, matrix)

    def summary(self) -> Summary:
        # Euclidean distance ranks unit vectors as cosine does.
        metric = "cosine" if self.cosine else self.metric
        subspace = {"method": self.method, "components": self.components}
        return Summary(metric, SharedScale.name, subspace)

    def describe(self, schema: Schema, as_read: Schema, shares: dict[str, float]) -> Iterator[str]:
        rows = "Pictures" if schema.pictures else "Texts" if schema.texts else "Rows"
        values = "their pixels" if schema.pictures else "their numbers"
        values = f"embeddings from {schema.embedder.name}" if schema.embedder else values
        if self.method != "none":
            values = f"{counted(self.components, 'principal component')} of {values}"
        yield f"{rows} are compared by {values}."

    def principal_axes(self) -> tuple[Floats, Array] | None:
        return None if self.method == "none" else (self.mean, self.axes)

    def is_sound(self, schema: Schema) -> bool:
        row_width, is_mapped = schema.n_embedded or schema.n_numbers, self.method != "none"
        n_codes = self.components if is_mapped else 0
        return (
            super().is_sound(schema)
            and (self.metric, self.text_weight) == ("euclidean", 0)
            and 0 <= self.shrinkage <= 1
            and 0 < self.scale < np.inf
            and has_form(self.mean, float, row_width)
            and has_form(self.axes, np.float32, row_width, max(1, self.components))
            and has_form(self.matrix, np.float32, n_codes, self.matrix.shape[1])
            and (is_mapped or has_form(self.fill, float, row_width))
        )


def wide_rows(features: Features) -> Array:
    """What a subspace is made of: the pretrained embeddings if there are any, or else pixels."""
    return features.embedded if features.embedded.shape[1] else features.numbers


class Scatter(NamedTuple):
    """The codes' variances, and their covariances within and between the classes."""

    variances: Floats
    within: Floats
    between: Floats
    n_classes: int


def scatter_of(codes: Singles, labels: Integers | None) -> Scatter:
    values = codes.astype(np.float64)
    values -= values.mean(axis=0)
    total = values.T @ values / len(values)
    if labels is None:
        return Scatter(total.diagonal(), total, np.zeros_like(total), 0)
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.array([np.bincount(classes, column) for column in values.T])
    between = sums / counts @ sums.T / len(values)
    return Scatter(total.diagonal(), total - between, between, len(counts))


def learn_matrix(scatter: Scatter, method: SubspaceMethod, shrinkage: float, count: int) -> Singles:
    """Map the first `count` codes to coordinates whose largest variance is about 1."""
    variances = scatter.variances[:count]
    # The floor keeps a direction in which these rows do not vary from being blown up.
    floor = variances.max() * 1e-9 or 1.0
    if method in _WHITENING_POWERS:
        matrix = np.diag(np.maximum(variances, floor) ** -_WHITENING_POWERS[method])
    else:
        spreads, directions = np.linalg.eigh(scatter.within[:count, :count])
        shrunk = (1 - shrinkage) * spreads + shrinkage * spreads.mean()
        matrix = directions / np.sqrt(np.maximum(shrunk, floor))
    if method == "discriminant":
        _, directions = np.linalg.eigh(matrix.T @ scatter.between[:count, :count] @ matrix)
        matrix = matrix @ directions[:, ::-1][:, : max(1, scatter.n_classes - 1)]
    return (matrix / np.sqrt((variances @ matrix**2).max() or 1.0)).astype(np.float32)


def _squared_lengths(rows: Singles) -> Floats:
    # A running sum has one order, whatever the shape of the batch.
    return np.square(rows, dtype=np.float64).cumsum(axis=1)[:, -1]
