"""Gradient-boosted trees, whose rise from a voter to the query adjusts that voter.

They find the thresholds that a smooth distance blurs. Their loss is the log loss for classes,
Tweedie's deviance for a skewed target, and otherwise the squared error. A tree serves all classes.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Singles, aligned, error_unit, round_up
from vicinal.kernels import ensemble as kernels
from vicinal.kernels.ensemble import COLUMNS_TOGETHER, DEPTH, LEAVES
from vicinal.learning.curves import quantile_knots
from vicinal.learning.distances.base import has_form
from vicinal.learning.training_set import TrainingSet

Link = Literal["identity", "log", "logit", "softmax"]

MOST_CLASSES = 32
_MOST_TREES, _MOST_LEAF_VALUES = 1000, 250_000
_RATE, _PENALTY, _NOISE = 0.1, 2.0, 4.0
_ROW_SHARE, _MOST_ROWS = 0.8, 10_000
_COLUMN_SHARE, _FEWEST_COLUMNS, _MOST_COLUMNS = 0.5, 12, 48
_FEWEST_BINS, _MOST_BINS, _ROWS_PER_BIN = 32, 255, 8
_TREES_PER_CHECK, _PATIENCE = 5, 30
_LARGEST_SCORE = 30
_TOP = np.finfo(np.float32).max


@dataclass(frozen=True)
class Trend:
    """A row's scores are `start` plus a leaf of each tree. `link` turns them into a probability for
    each class, or into a value, which is then `offset + spread * value`.

    At a node, a row goes right if its value in the node's column is above the node's threshold.
    """

    link: Link
    offset: float
    spread: float
    start: Floats
    columns: Array
    thresholds: Singles
    leaves: Singles

    def at(self, inputs: Singles, unit: float) -> Floats:
        """Each row's probabilities, or its one value in this `unit`."""
        scores = np.repeat(self.start[None], len(inputs), axis=0)
        nodes = np.empty(len(inputs), np.uint8)
        kernels.add_trees(inputs, self.columns, self.thresholds, self.leaves, nodes, scores)
        means = _means(scores, self.link)
        if self.link == "logit":
            return np.hstack([1 - means, means])
        return self.offset / unit + self.spread / unit * means

    @property
    def width(self) -> int:
        return 2 if self.link == "logit" else len(self.start)

    def is_sound(self, n_inputs: int) -> bool:
        nodes, n_scores = (len(self.leaves), LEAVES), len(self.start)
        return bool(
            np.isfinite([self.offset, self.spread]).all()
            and has_form(self.start, float, n_scores if self.link == "softmax" else 1)
            and has_form(self.columns, np.uint16, *nodes)
            and has_form(self.thresholds, np.float32, *nodes)
            and has_form(self.leaves, np.float32, *nodes, n_scores)
            and (self.columns < n_inputs).all()
            and all(x.flags.c_contiguous for x in (self.columns, self.thresholds, self.leaves))
        )


def learn_trend(
    training: TrainingSet,
    inputs: Singles,
    known: Integers,
    held_out: Integers,
    rng: np.random.Generator,
) -> Trend:
    """Boost on the `known` rows, for as long as the loss on the `held_out` ones falls."""
    rows, count = np.r_[known, held_out], len(known)
    link, offset, spread, targets = _coded_targets(training)
    targets, weights = targets[rows], np.ones((len(rows), 1), np.float32)
    weights[:count, 0] = count * training.importance(known)
    importance = training.importance(held_out)
    edges = [_bin_edges(column) for column in inputs[known].T]
    bins = np.array([*map(np.searchsorted, edges, inputs[rows].T)], np.uint8)
    grower = _Grower(bins, np.array([len(each) + 1 for each in edges]), count, rng)

    start = _scores(np.average(targets[:count], 0, weights[:count, 0]).astype(np.float64), link)
    scores = np.tile(start.astype(np.float32), (len(rows), 1))
    most = min(_MOST_TREES, _MOST_LEAF_VALUES // (LEAVES * len(start)))
    splits = np.zeros((most, 2, LEAVES), np.int64)
    leaves = np.zeros((most, LEAVES, len(start)), np.float32)
    nodes, least, kept = np.empty(len(rows), np.uint8), np.inf, 0
    for tree in range(most):
        means = _means(scores, link)
        residuals = targets - means
        if tree % _TREES_PER_CHECK == 0:
            if (loss := np.sum(importance @ np.square(residuals[count:]))) < least:
                least, kept = loss, tree
            elif tree > kept + _PATIENCE:
                break
        gradients, hessians = _slopes(residuals[:count], means[:count], weights[:count], link)
        grower.grow(gradients, hessians, splits[tree])
        step = _PENALTY, _RATE, nodes, np.zeros_like(leaves[tree]), leaves[tree], scores
        kernels.take_newton_step(bins, splits[tree], gradients, hessians, *step)
    columns, last_bins = splits[:kept].transpose(1, 0, 2)
    limits = np.array([np.r_[each, np.full(_MOST_BINS - len(each), _TOP)] for each in edges])
    thresholds = limits[columns, last_bins].astype(np.float32)
    columns = columns.astype(np.uint16, "C")
    return Trend(link, offset, spread, start, columns, thresholds, leaves[:kept].copy())


class _Grower:
    """Grows each tree on its own sample of the columns and of the first `count` rows."""

    def __init__(self, bins: Array, bin_counts: Integers, count: int, rng: np.random.Generator):
        self._bins, self._bin_counts, self._count, self._rng = bins, bin_counts, count, rng
        wanted = np.clip(int(_COLUMN_SHARE * len(bins)), _FEWEST_COLUMNS, _MOST_COLUMNS)
        self._size = min(len(bins), int(wanted)), min(int(np.ceil(_ROW_SHARE * count)), _MOST_ROWS)
        self._buffers = kernels.TreeBuffers(
            np.zeros((round_up(self._size[0], COLUMNS_TOGETHER), self._size[1]), np.uint8),
            np.empty(self._size[1], np.uint8),
            aligned((COLUMNS_TOGETHER, _MOST_BINS * LEAVES), np.float32, zeros=True),
            aligned((3, LEAVES), np.float32),
        )

    def grow(self, gradients: Singles, hessians: Singles, splits: Integers) -> None:
        rng, (n_columns, n_rows) = self._rng, self._size
        rows = rng.choice(self._count, n_rows, replace=False, shuffle=False)
        # With many classes, the splits part a random half of them from the rest.
        signs = np.float32(2) * rng.integers(2, size=gradients.shape[1]).astype(np.float32) - 1
        slopes, sizes = gradients.take(rows, 0) @ signs, hessians.take(rows, 0) @ np.abs(signs)
        # Noise of about the gain of a useless split keeps the trees from all being alike.
        chance = _NOISE * (slopes @ slopes) / (sizes.sum() + np.float32(1e-9))
        noise = chance * rng.standard_normal((DEPTH, n_columns), np.float32)
        columns = rng.permutation(len(self._bins))[:n_columns]
        sample = kernels.TreeSample(rows, columns, slopes, sizes, noise)
        kernels.grow_tree(self._bins, self._bin_counts, sample, _PENALTY, self._buffers, splits)


def _coded_targets(training: TrainingSet) -> tuple[Link, float, float, Singles]:
    """The link, offset and spread of a trend, and what its means should be for each row."""
    if training.n_classes:
        flags = np.eye(training.n_classes, dtype=np.float32)[training.targets]
        is_binary = training.n_classes == 2
        return ("logit", 0.0, 1.0, flags[:, 1:]) if is_binary else ("softmax", 0.0, 1.0, flags)
    unit = error_unit(training.targets)
    values = training.targets[:, None] / unit
    offset, spread = (0.0, values.mean()) if training.log_offset else (values.mean(), values.std())
    coded = ((values - offset) / (spread or 1.0)).astype(np.float32)
    link: Link = "log" if training.log_offset else "identity"
    return link, float(offset * unit), float(spread * unit), coded


def _means(scores: Array, link: Link) -> Array:
    if link == "identity":
        return scores
    powers = np.exp(scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE))
    if link == "softmax":
        # A running sum has one order, whatever the shape of the batch.
        return powers / powers.cumsum(axis=1)[:, -1:]
    return powers / (1 + powers) if link == "logit" else powers


def _scores(means: Floats, link: Link) -> Floats:
    """Undo `_means`."""
    if link == "identity":
        return means
    return np.log(means + 1e-6) - (np.log(1 - means + 1e-6) if link == "logit" else 0)


def _slopes(residuals: Array, means: Array, weights: Array, link: Link) -> tuple[Array, Array]:
    """The negative gradient and the curvature of the link's loss."""
    if link == "identity":
        return residuals * weights, weights
    if link == "log":  # Tweedie's deviance, for a variance that grows as the mean to the power 1.5
        roots = np.sqrt(means)
        return residuals / roots, roots + np.float32(0.5) * residuals / roots
    return residuals * weights, means * (1 - means) * weights


def _bin_edges(column: Singles) -> Singles:
    """Points halfway between values, at quantiles of the rows and of the distinct values."""
    ordered, most = np.sort(column), np.clip(len(column) // _ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS)
    lasts = values = np.unique(ordered)
    if len(values) > most:
        lasts = quantile_knots(ordered, most * 3 // 4)
        lasts = np.union1d(lasts, quantile_knots(values, most - len(lasts)))
    lasts = lasts[lasts < values[-1]]
    following = values[values.searchsorted(lasts) + 1]
    return np.minimum(lasts / 2 + following / 2, np.nextafter(following, -np.inf))
