"""The one size and color to which a set of pictures is brought."""

import math
import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vicinal.base.errors import InputError
from vicinal.data import limits
from vicinal.data.pictures.files import Size, is_one_picture

Shape = tuple[int, ...]
"""The height and width of a picture's array, and then 3 if it is in color."""
WantedSize = int | str | Sequence[int] | None
"""The longer side, or a width and a height, as a pair or as in "64x48"."""

_MOST_VALUES = 128 * 128
_FEWEST_VALUES = 32 * 32
_VALUES_IN_ALL = 256 * 10**6
_CHANNEL_GAP = 12  # Lossy formats leave gray pixels less than this apart.
_COLORED_SHARE = 0.002
_MOST_STRETCH = 8


def checked_size(size: WantedSize) -> tuple[int, ...]:
    """Return no number, the longer side, or the width and height."""
    if size is None:
        return ()
    sides: list[Any] = list(size) if isinstance(size, tuple | list) else [size]
    if isinstance(size, str):
        texts = re.split(r"\s*[xX\N{MULTIPLICATION SIGN},]\s*", size.strip())
        sides = [int(text) if re.fullmatch("[0-9]{1,9}", text) else text for text in texts]
    whole = all(isinstance(side, Integral) and not isinstance(side, bool) for side in sides)
    if len(sides) not in (1, 2) or not whole or min(sides) < 2 or max(sides) > limits.LONGEST_SIDE:
        raise InputError(
            f"The size must be the longer side, as in 64, or a width and height, as in 64x48, "
            f"each from 2 to {limits.LONGEST_SIDE:,} pixels, not {size!r}."
        )
    return tuple(map(int, sides))


def typical_size(sizes: Sequence[Size]) -> Size:
    """Find the size with the median area and proportions, which is that of any majority."""
    logs = np.log(sizes)
    area, ratio = np.median(logs.sum(axis=1)), np.median(logs[:, 0] - logs[:, 1])
    return round(math.exp((area + ratio) / 2)) or 1, round(math.exp((area - ratio) / 2)) or 1


def common_shape(typical: Size, in_color: bool, count: int, wanted: tuple[int, ...]) -> Shape:
    """Shrink the typical size until one picture, and all `count` together, have few values."""
    channels = (3,) if in_color else ()
    if len(wanted) == 2:
        return wanted[1], wanted[0], *channels
    if wanted:
        scale = wanted[0] / max(typical)
        return *(max(1, round(side * scale)) for side in typical[::-1]), *channels
    most = min(_MOST_VALUES, max(_FEWEST_VALUES, _VALUES_IN_ALL // count)) // math.prod(channels)
    scale = min(1, math.sqrt(most / math.prod(typical)))
    return *(min(most, max(1, int(side * scale + 1e-9))) for side in typical[::-1]), *channels


def stretched(picture: Image.Image, shape: Shape) -> Image.Image:
    """Bring a picture to the height and width of a shape, cutting nothing off."""
    return picture.resize((shape[1], shape[0]), Image.Resampling.BICUBIC, reducing_gap=4)


def has_color(picture: Image.Image) -> bool:
    """Tell real color from gray that was saved as RGB."""
    if picture.mode != "RGB":
        return False
    red, green, blue = np.asarray(picture, np.int16).transpose(2, 0, 1)
    gaps = np.maximum(np.abs(red - green), np.abs(blue - green))
    return bool(np.mean(gaps > _CHANNEL_GAP) > _COLORED_SHARE)


def as_stack(values: NDArray[Any], shape: Shape, name: str) -> NDArray[Any]:
    """Give one picture or many a first axis to count them. Rows of `shape` may come flattened."""
    if values.ndim <= 2 and values.shape[-1] == math.prod(shape):
        values = values.reshape(-1, *shape)
    elif values.shape[1:] != shape and is_one_picture(values.shape):
        values = values[None]
    sides = values.shape[1:]
    # Flattened rows of another size would otherwise pass for one very wide picture.
    if not is_one_picture(sides) or not (
        1 / _MOST_STRETCH < sides[0] * shape[1] / (sides[1] * shape[0]) < _MOST_STRETCH
    ):
        raise InputError(
            f"The model takes pictures, and {name} holds none. Give arrays with a height, a "
            f"width and any channels last, as in {shape}, or rows of {math.prod(shape):,} values."
        )
    return values


def is_picture_shape(shape: Shape) -> bool:
    return len(shape) == 2 or shape[2:] == (3,)


def describe_shape(shape: Shape) -> str:
    return f"{shape[1]:,} x {shape[0]:,} pixels, {'in color' if len(shape) == 3 else 'gray'}"


_SHORTEST_SIDE = 5


def picture_shape(row_shape: tuple[int, ...]) -> tuple[int, int] | None:
    """The height and width, if such a row is a picture. Its 1 or 3 channels are first or last."""
    sides = row_shape
    if len(sides) == 3:
        sides = sides[:2] if sides[2] in (1, 3) else sides[1:] if sides[0] in (1, 3) else ()
    return (sides[0], sides[1]) if len(sides) == 2 and min(sides) >= _SHORTEST_SIDE else None
