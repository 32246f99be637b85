"""What `Model.show` and `vicinal predict --show` draw."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.data.dataset import Features, Schema
from vicinal.model.fitted import Fitted

USUAL_NEIGHBORS = 5
_MOST_NEIGHBORS = 20
_MOST_PICTURES = 24


def check_drawable(schema: Schema, neighbors: object = USUAL_NEIGHBORS) -> None:
    shape = schema.row_shape or ()
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(
            "This model's rows are not pictures, so they cannot be drawn. Use explain, or fit "
            "on a folder of pictures or an array of shape (rows, height, width)."
        )
    if not isinstance(neighbors, Integral) or not 1 <= int(neighbors) <= _MOST_NEIGHBORS:
        raise InputError(
            f"The neighbors must number from 1 to {_MOST_NEIGHBORS}, not {neighbors!r}."
        )


def draw(
    fitted: Fitted,
    rows: Features,
    predictions: NDArray[Any],
    files: NDArray[np.object_] | None,
    neighbors: int = USUAL_NEIGHBORS,
) -> Image:
    from vicinal.render.nearest_pictures import draw_nearest

    shown = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_PICTURES)).round().astype(int)
    if len(shown) < len(rows):
        progress.notice(f"Drew {len(shown)} of the {len(rows):,} pictures, evenly spaced.")
    names = [f"row {row}" for row in shown] if files is None else files[shown].tolist()
    count = min(int(neighbors), len(fitted.saved.training))
    with progress.task("Drawing"):
        return draw_nearest(
            rows.take(shown), names, predictions[shown], fitted.saved, fitted.schema, count
        )
