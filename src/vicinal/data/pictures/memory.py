"""Pictures that a Python caller holds: paths, Pillow images and arrays of pixels."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vicinal.base.errors import InputError
from vicinal.data.pictures.decoding import Original
from vicinal.data.pictures.files import FOREIGN_SUFFIXES, SUFFIXES, WHITES
from vicinal.data.pictures.shapes import Shape

_CHANNELS = (1, 3, 4)
_MOST_STRETCH = 8
_OVERSHOOT = 0.25  # Filters and reconstructions leave values a little beyond black and white.


def listed(data: Any) -> list[Any]:
    """Give the items of a list, or of a column of objects or texts, and otherwise none."""
    if isinstance(data, Image.Image):
        return [data]
    is_column = getattr(data, "ndim", 0) == 1 and getattr(data.dtype, "kind", "") in ("O", "U", "T")
    return list(data) if is_column or isinstance(data, list | tuple) else []


def is_named_picture(item: Any) -> bool:
    """Tell a picture from a table's cell, where no model says that pictures are wanted."""
    if isinstance(item, str):
        return f".{item.rpartition('.')[2]}".lower() in SUFFIXES | FOREIGN_SUFFIXES and "." in item
    return isinstance(item, Image.Image | os.PathLike)


def as_original(item: Any, name: str) -> Original:
    if isinstance(item, str | os.PathLike):
        return Path(item).expanduser()
    if isinstance(item, Image.Image):
        return item
    if isinstance(item, np.ndarray) and _is_one_picture(item.shape):
        return as_images(_eight_bits(item[None], name))[0]
    raise InputError(
        f"One of the pictures in {name} is a {type(item).__name__} that holds no picture. "
        "Give paths, Pillow images or arrays of pixels."
    )


def stacked_pixels(values: NDArray[Any], shape: Shape, name: str) -> NDArray[np.uint8]:
    """Read one picture or many as a stack of 8 bits. Rows of `shape` may come flattened."""
    if values.ndim <= 2 and values.shape[-1] == math.prod(shape):
        values = values.reshape(-1, *shape)
    elif values.shape[1:] != shape and _is_one_picture(values.shape):
        values = values[None]
    sides = values.shape[1:]
    # Flattened rows of another size would otherwise pass for one very wide picture.
    if not _is_one_picture(sides) or not (
        1 / _MOST_STRETCH < sides[0] * shape[1] / (sides[1] * shape[0]) < _MOST_STRETCH
    ):
        raise InputError(
            f"The model takes pictures, and {name} holds none. Give arrays with a height, a "
            f"width and any channels last, as in {shape}, or rows of {math.prod(shape):,} values."
        )
    return _eight_bits(values, name)


def as_images(stack: NDArray[np.uint8]) -> list[Original]:
    has_one_channel = stack.shape[3:] == (1,)
    return [Image.fromarray(each[..., 0] if has_one_channel else each) for each in stack]


def _is_one_picture(sides: tuple[int, ...]) -> bool:
    return all(sides) and (len(sides) == 2 or (len(sides) == 3 and sides[2] in _CHANNELS))


def _eight_bits(stack: NDArray[Any], name: str) -> NDArray[np.uint8]:
    """Each picture has its own white, as a file does, so the others cannot change its answer."""
    if stack.dtype == np.uint8:
        return stack
    pictures = np.empty(stack.shape, np.uint8)
    for picture, values in zip(pictures, stack, strict=True):
        picture[:] = (values * np.float32(255 / _white(values, name))).clip(0, 255).round()
    return pictures


def _white(values: NDArray[Any], name: str) -> int:
    """Take 255, or 1 in the fractions that matplotlib and scikit-image give, or a sensor's top."""
    if values.dtype.kind in "biuf":
        darkest, brightest = float(values.min()), float(values.max())
        if values.dtype.kind == "u" and values.dtype.itemsize == 2:
            return next(white for white in WHITES if white >= brightest)
        white = 1 if values.dtype.kind in "bf" and brightest <= 1 + _OVERSHOOT else 255
        if darkest / white >= -_OVERSHOOT and brightest / white <= 1 + _OVERSHOOT:
            return white
    raise InputError(
        f"The values of {name} are not pixels. Give numbers from 0 to 255, or from 0 to 1."
    )
