"""New pictures, each beside the training pictures nearest to it."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vicinal.base.wording import quantity
from vicinal.data.dataset import Features, Schema
from vicinal.learning.predictor import Predictor
from vicinal.render.charts import (
    INK,
    MUTED,
    PALETTE,
    as_image,
    chart,
    label,
    pixel_range,
    png_bytes,
)
from vicinal.render.explanation import as_written
from vicinal.render.text import path_end

# In inches.
_SIDE, _GAP, _CAPTION, _HEADING, _APART, _NARROWEST = 1.3, 0.14, 0.6, 0.45, 0.3, 6.4
_DOTS_PER_INCH = 110
_LONGEST_LABEL, _LONGEST_NAME = 15, 22
_AGREES, _DIFFERS = PALETTE[0], PALETTE[2]


def draw_nearest(
    rows: Features,
    names: list[str],
    predictions: NDArray[Any],
    predictor: Predictor,
    schema: Schema,
    count: int,
) -> Image.Image:
    """Draw a line for each row: its picture and answer, then its `count` nearest neighbors."""
    shape, training = schema.row_shape or (), predictor.training
    answers = predictor.answer(rows)
    weights = answers.weights / answers.weights.sum(axis=1, keepdims=True)
    distances, indices = predictor.neighbors(rows, count)
    scale = pixel_range(training.features.numbers)
    box = _SIDE * np.array(shape[1::-1]) / max(shape[:2])
    pitch = box[1] + _CAPTION + _GAP
    lefts = _GAP + (_SIDE + _GAP) * np.arange(count + 1) + _APART * (np.arange(count + 1) > 0)
    width, height = max(lefts[-1] + _SIDE + _GAP, _NARROWEST), _HEADING + pitch * len(rows)
    with chart(width, height) as figure:
        figure.set_layout_engine("none")
        page = figure.add_axes((0, 0, 1, 1))
        page.set_axis_off()
        page.text(lefts[0], _GAP, "New picture", va="top", size=11)
        page.text(lefts[1], _GAP, _heading(predictor.k, count), va="top", size=11)
        for row, answer in enumerate(predictions):
            top = _HEADING + pitch * row
            _place(page, as_image(rows.numbers[row], shape, *scale), lefts[0], top, box, INK)
            said = f"\N{RIGHTWARDS ARROW} {_label(answer, schema)}"
            _caption(page, lefts[0], top + box[1], said, path_end(names[row], _LONGEST_NAME), INK)
            near = training.take(indices[row])
            targets = as_written(near.targets, schema)
            for rank, (left, target) in enumerate(zip(lefts[1:], targets, strict=True)):
                color = _AGREES if target == answer or not schema.target.classes else _DIFFERS
                pixels = as_image(near.features.numbers[rank], shape, *scale)
                _place(page, pixels, left, top, box, color)
                name = f"line {near.lines[rank]}" if near.files is None else near.files[rank]
                details = (
                    f"{path_end(name, _LONGEST_NAME)}\ndistance {quantity(distances[row, rank])}"
                )
                if predictor.k > max(1, rank):
                    details += f"\n{weights[row, rank]:.0%} of the vote"
                _caption(page, left, top + box[1], _label(target, schema), details, color)
        page.set(xlim=(0, width), ylim=(height, 0))
    return Image.open(io.BytesIO(png_bytes(figure, _DOTS_PER_INCH))).convert("RGB")


def _heading(k: int, count: int) -> str:
    voters = "the first decides" if k == 1 else f"{'the first ' * (k <= count)}{k} vote"
    return f"Nearest training pictures, of which {voters}"


def _place(page: Any, pixels: NDArray[Any], left: float, top: float, box: Any, color: str) -> None:
    right, bottom = left + box[0], top + box[1]
    page.imshow(pixels, extent=(left, right, bottom, top), aspect="auto", cmap="gray", clim=(0, 1))
    page.fill([left, right, right, left], [top, top, bottom, bottom], fill=False, ec=color, lw=1.6)


def _caption(page: Any, left: float, top: float, title: str, details: str, color: str) -> None:
    page.text(left, top + 0.06, title, va="top", color=color, weight="bold", size=9)
    page.text(left, top + 0.22, details, va="top", color=MUTED, size=7.5)


def _label(target: Any, schema: Schema) -> str:
    return label(target if schema.target.classes else quantity(target), _LONGEST_LABEL)
