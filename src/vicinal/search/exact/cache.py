"""A screen as plain arrays, so that a loaded index need not build it again.

They serve only the release and the kernels that made them. Nothing that a kernel follows into
memory is taken on trust. The codes and bounds are, since checking them would cost a build.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from vicinal.base.arrays import Array
from vicinal.base.release import RELEASE
from vicinal.kernels.rows import Norm, Rows, some_rows
from vicinal.kernels.screen.sketches import (
    AXES_IN_PANEL,
    NO_INT8,
    NO_PROJECTION,
    Projection,
    new_row_sketches,
    sketch_width,
)
from vicinal.kernels.screen.traverse import Built
from vicinal.kernels.screen.tree import Tree
from vicinal.kernels.target import chosen_target
from vicinal.search.exact.axes import GUIDE_WIDTH
from vicinal.search.exact.costs import is_sketched, leaf_size
from vicinal.search.exact.screen import Screen
from vicinal.search.exact.searcher import pilot_rows

_PARTS = [field for field in Built._fields if field not in ("rows", "norm")]
# A screen is built for this k when the real one is unknown. A file holds the measured work for this
# k alone, so that earlier queries change no byte of it.
USUAL_K = 10
_STAMPED_BYTES = 1 << 18


def cached(screen: Screen) -> dict[str, Array]:
    """The arrays from which `restored` makes this screen again. The large ones are not copied."""
    arrays = {"stamp": _stamp(screen.rows, screen.norm)}
    arrays["work"] = np.array(screen.usual_work(USUAL_K))
    for name in _PARTS:
        arrays |= _flattened(getattr(screen.built, name), name)
    return arrays


def restored(rows: Rows, norm: Norm, arrays: Mapping[str, Array]) -> Screen | None:
    """The screen that was `cached`, or None if it is for other kernels or rows, or does not fit."""
    try:
        _require(np.array_equal(stamp := _stamp(rows, norm), _rebuilt(stamp, "stamp", arrays)))
        # A screen of one row shows the type of each field.
        model = Screen(some_rows(rows, pilot_rows(1, 1)), norm, 1, 0, 1, sketched=False)
        parts = {name: _rebuilt(getattr(model.built, name), name, arrays) for name in _PARTS}
        work, done = _rebuilt(np.empty(0), "work", arrays), model.new_work(1, 1).done
        _require(work.shape == done.shape and np.all((work >= 0) & (work <= 2 * rows.size)))
        screen = Screen.of(Built(rows, norm, **parts), {USUAL_K: work.tolist()})
        _check_sketches(screen.built)
        _check_tree(screen.tree, rows, GUIDE_WIDTH if screen.is_projected else rows.width)
        _check_layout(screen.leaves, screen.empty_leaves())
    except (KeyError, ValueError):
        return None
    return screen


def _stamp(rows: Rows, norm: Norm) -> Array:
    """Identify the release, kernels and rows. It samples the rows, so it may miss a few changes."""
    count = min(rows.size, max(1, _STAMPED_BYTES // (rows.width * rows.itemsize)))
    sample, target = some_rows(rows, pilot_rows(count, rows.size)), chosen_target()
    values = zlib.crc32(sample.data.data, zlib.crc32(sample.factors.data))
    kind = [field for field in rows if not isinstance(field, np.ndarray)]
    stamp = [RELEASE, target.name, target.checksum(), *kind, *norm, values]
    return np.frombuffer(" ".join(map(str, stamp)).encode(), np.uint8)


def _flattened(part: Any, name: str) -> dict[str, Array]:
    if not hasattr(part, "_fields"):
        return {name: np.asarray(part)}
    each = (_flattened(value, f"{name}/{field}") for field, value in part._asdict().items())
    return {name: array for arrays in each for name, array in arrays.items()}


def _rebuilt(model: Any, name: str, arrays: Mapping[str, Array]) -> Any:
    """The reverse of `_flattened`, with the model's types and numbers of dimensions."""
    if hasattr(model, "_fields"):
        fields = model._asdict().items()
        return model._make(_rebuilt(value, f"{name}/{field}", arrays) for field, value in fields)
    array, like = arrays[name], np.asarray(model)
    _require(array.dtype == like.dtype and array.ndim == like.ndim)
    return np.require(array, requirements=["C", "A"]) if like.ndim else array.item()


def _check_sketches(built: Built) -> None:
    rows, (center, mixed, leading, _) = built.rows, built.coordinates
    sketched = is_sketched(rows, built.norm)
    _check_layout(built.sketches, new_row_sketches(rows) if sketched else NO_INT8)
    _require(len(center) == sketched * sketch_width(rows.width))
    if sketched and mixed.width:
        _require(leading.width == GUIDE_WIDTH and all(_fits(p, rows) for p in (mixed, leading)))
    else:
        _check_layout(mixed, NO_PROJECTION)
        _check_layout(leading, NO_PROJECTION)


def _fits(projection: Projection, rows: Rows) -> bool:
    count, *panel = projection.panels.shape
    expected = [sketch_width(rows.width) // 2, AXES_IN_PANEL, 2]
    return projection.width == count * AXES_IN_PANEL <= rows.width and panel == expected


def _check_tree(tree: Tree, rows: Rows, guides: int) -> None:
    """The tree must be as `build_tree` lays it out: level by level, with siblings together."""
    order, starts, stops, children = tree.order, tree.starts, tree.stops, tree.children
    parents = np.flatnonzero(children)
    lefts, count = 1 + 2 * np.arange(len(parents)), 1 + 2 * len(parents)
    by_node = starts, stops, children, tree.columns, tree.pivots, tree.uniform
    _require(all(len(each) == count for each in by_node))
    _require(np.array_equal(children[parents], lefts) and np.all(parents < lefts))
    _require(starts[0] == 0 and stops[0] == rows.size == len(order) and np.all(starts < stops))
    _require(np.all((starts[lefts] == starts[parents]) & (stops[lefts + 1] == stops[parents])))
    _require(np.all(stops[lefts] == starts[lefts + 1]))
    _require(np.all((tree.columns >= 0) & (tree.columns < guides)))
    largest = (stops - starts)[(children == 0) & ~tree.uniform].max(initial=1)
    _require(largest <= tree.leaf_size <= leaf_size(rows, rows.size))
    depth, node = 1, count - 1  # which is in the last level
    while node:
        depth, node = depth + 1, parents[(node - 1) // 2]
    _require(tree.depth == depth and order.min() >= 0 and order.max() < rows.size)
    seen = np.zeros(rows.size, bool)
    seen[order] = True
    _require(seen.all())


def _check_layout(part: tuple[Any, ...], empty: tuple[Any, ...]) -> None:
    """The shapes, and all counts and places, must be those of a part that is yet to be filled."""
    for own, expected in zip(map(np.asarray, part), map(np.asarray, empty), strict=True):
        _require(own.shape == expected.shape)
        _require(own.dtype != np.int64 or np.array_equal(own, expected))


def _require(fits: Any) -> None:
    if not fits:
        raise ValueError("the cache does not fit")
