"""The coordinates that the screen sees: a row's own values, or its projection."""

import numpy as np

from vicinal.base.arrays import Floats, Integers, round_up
from vicinal.base.threads import run, spans
from vicinal.search.axes import GUIDE_WIDTH, choose_axes, find_center
from vicinal.search.collect import PADDING
from vicinal.search.projection import new_projection, project
from vicinal.search.rows import Rows, as_rows, read_rows
from vicinal.search.sketches import ERROR, Sketches, sketch_words

_TASK_VALUES = 1 << 18


class OwnValues:
    """The rows as they are. `center` is that of their sketches, and empty if they have none."""

    needs_words = False

    def __init__(self, width: int, center: Floats) -> None:
        self.width, self.center = round_up(width, 8), center

    def guides(self, rows: Rows, threads: int) -> Rows:
        """What leads each row through the tree."""
        return rows

    def locate(self, rows: Rows, ids: Integers, words: Sketches) -> tuple[Floats, Floats]:
        """The coordinates of these rows, and how far each may be from its true ones."""
        return read_rows(rows, ids), np.zeros(len(ids) + PADDING)


class Projected:
    """The screen's `width` coordinates, followed by those on the leading axes, which guide."""

    needs_words = True

    def __init__(self, axes: Floats, center: Floats, usual_length: float) -> None:
        self.width, self.center, self._unit = len(axes) + 1, center, 1 / usual_length
        self._leading = new_projection(axes[: GUIDE_WIDTH - 1])
        # One grid serves all coordinates, so spread the variance evenly over them.
        angles = 2 * np.pi / len(axes) * np.outer(np.arange(len(axes)), np.arange(len(axes)))
        hartley = np.cos(angles) + np.sin(angles)
        self._mixed = new_projection(hartley @ axes)

    def guides(self, rows: Rows, threads: int) -> Rows:
        guides = np.empty((rows.size, GUIDE_WIDTH), np.float32)

        def guide(span: slice) -> None:
            words = sketch_words(rows, np.arange(span.start, span.stop), self.center)
            leading = np.empty((len(words.codes), GUIDE_WIDTH))
            project(self._leading, words, leading, 0)
            guides[span] = np.clip(leading * self._unit, -1e30, 1e30)

        pieces = spans(rows.size, _TASK_VALUES // rows.width)
        run(guide, pieces, threads, 1e-9 * rows.size * rows.width)
        return as_rows(guides)

    def locate(self, rows: Rows, ids: Integers, words: Sketches) -> tuple[Floats, Floats]:
        points = np.empty((len(ids), self.width + GUIDE_WIDTH))
        project(self._mixed, words, points, 0)
        project(self._leading, words, points, self.width)
        return points, np.append(words.measures[:, ERROR], np.zeros(PADDING))


def choose_coordinates(rows: Rows, queries: int, k: int, share: float) -> OwnValues | Projected:
    """For long rows under the Euclidean distance. With no queries to repay it, never project."""
    center, usual_length = find_center(rows)
    axes = choose_axes(rows, center, usual_length, queries, k, share) if queries else None
    return OwnValues(rows.width, center) if axes is None else Projected(axes, center, usual_length)
