"""Piecewise linear curves, one for each column of a table. Each is level beyond its ends."""

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers


def quantile_knots(ordered: Array, count: int) -> Array:
    """The distinct values at `count` evenly spaced quantiles of a sorted column."""
    return np.unique(ordered[np.linspace(0, len(ordered) - 1, count).astype(np.intp)])


def locate(values: Floats, knots: Floats) -> tuple[Integers, Floats]:
    """Each value's segment, as a position in `knots.ravel()`, and how far along it lies."""
    values = values.clip(knots[:, 0], knots[:, -1])
    segments = np.empty(values.shape, np.intp)
    for column, own in enumerate(knots):
        segments[:, column] = np.searchsorted(own[1:-1], values[:, column]) + column * len(own)
    starts, ends = knots.take(segments), knots.take(segments + 1)
    return segments, (values - starts) / np.where(ends > starts, ends - starts, 1)


def on_curves(heights: Array, segments: Integers, fractions: Array) -> Array:
    flat = heights.ravel()
    return flat.take(segments) + np.diff(flat).take(segments) * fractions
