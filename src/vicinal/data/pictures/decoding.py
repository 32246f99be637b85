"""Many pictures as one array: their common shape, and their decoding on all cores."""

import math
import re
import warnings
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from vicinal.base import progress
from vicinal.base.arrays import Array, Bytes, Mask, Singles
from vicinal.base.cores import thread_count
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike
from vicinal.base.threads import gather, in_threads, spans
from vicinal.base.wording import counted, option
from vicinal.data import limits
from vicinal.data.dataset import Schema
from vicinal.data.pictures import files
from vicinal.data.pictures.files import (
    Original,
    Shape,
    Size,
    WantedSize,
    describe_shape,
    open_picture,
)
from vicinal.data.pictures.folders import list_folder
from vicinal.data.table import as_path

_SAMPLED = 200
_LEAST_SHARE_IN_COLOR = 0.1
_THUMBNAIL = (64, 64)
_PER_TASK = 16
_MOST_THREADS = 8  # Each holds a whole picture.
_MOST_NAMED = 10
_FEWEST_VALUES, _MOST_VALUES = 32 * 32, 128 * 128  # of one picture
_VALUES_IN_ALL = 256 * 10**6
_CHANNEL_GAP = 12  # Lossy formats leave gray pixels less than this apart.
_COLORED_SHARE = 0.002


@dataclass(frozen=True)
class Pictures:
    """Pictures of one size, made by `read_pictures`.

    Attributes
    ----------
    values : uint8 ndarray of shape (n, height, width), or (n, height, width, 3) in color
    files : object ndarray of shape (n,)
        Each picture's path within the folder, with forward slashes.
    paths : list of Path
        The files' full paths.
    labels : object ndarray of shape (n,), or None
        The name of each picture's class folder, or "" if it lies beside those. None if there are
        no class folders.
    notes : tuple of str
        What was skipped or changed in reading.
    white : float or None
        The value that became 255 in all pictures of more than 8 bits, if there are any.
    """

    values: Bytes
    files: Array
    paths: list[Path]
    labels: Array | None
    notes: tuple[str, ...]
    white: float | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'picture')} of {describe_shape(self.values.shape[1:])}>"


class _Deep(NamedTuple):
    """A shrunk picture that waits for its set's white level, with the original's range."""

    values: Singles
    darkest: float
    brightest: float
    are_floats: bool


def read_pictures(path: PathLike, size: WantedSize = None) -> Pictures:
    """Read a folder of pictures, or one picture, into an array of 8-bit pixels, as `fit` does.

    The formats are PNG, JPEG, PGM, PPM, WebP, AVIF, BMP, GIF and TIFF. Of several frames, the first
    is read. The EXIF orientation is applied, and transparent parts become white, or black if the
    picture would nearly vanish on white. All pictures are stretched to one size. They keep their
    color if at least a tenth of a sample of 200 is in color. Gray pictures of more than 8 bits are
    all scaled by one white level.

    Parameters
    ----------
    path : str or path
        A picture, or a folder with pictures at any depth. They come in natural order, so s2 is
        before s10.
    size : int, or pair of int, optional
        The longer side in pixels, or the width and height, each from 2 to 1,024. By default it is
        the pictures' median size, shrunk to at most 16,384 values, and further if there are more
        than 15,625 pictures.

    Returns
    -------
    Pictures

    Raises
    ------
    InputError
        If a picture is damaged, has over 120 million pixels or is in an unsupported format.

    Examples
    --------
    >>> import pathlib, tempfile, PIL.Image, vicinal
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     PIL.Image.new("RGB", (640, 480), "teal").save(pathlib.Path(folder, "sea.jpg"))
    ...     pictures = vicinal.read_pictures(folder, size=32)
    >>> pictures.values.shape, pictures.files.tolist()
    ((1, 24, 32, 3), ['sea.jpg'])
    """
    if not (root := as_path(path)):
        raise InputError(f"Give the path of a picture or a folder, not a {type(path).__name__}.")
    found = list_folder(root, "picture")
    paths, notes = found.originals, list(found.notes)
    values, white = decode(paths, str(root), notes, size)
    return Pictures(values, np.asarray(found.origin.files), paths, found.labels, (*notes,), white)


def decode(
    originals: Sequence[Original],
    name: str,
    notes: list[str],
    size: WantedSize = None,
    schema: Schema | None = None,
) -> tuple[Bytes, float | None]:
    """Bring pictures to the shape and white of a `schema`, or else choose both for the `size`."""
    shape, white = (schema.row_shape, schema.white) if schema else (None, None)
    with warnings.catch_warnings():
        # Pillow warns of odd metadata, which does no harm, and of sizes that have our own limit.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        chosen = shape or _choose_shape(originals, _checked_size(size), notes)
        count, what = len(originals) * math.prod(chosen), f"values at {describe_shape(chosen)}"
        hint = f"Give fewer pictures at once, or a smaller {option('size')}."
        limits.check_count(name, count, limits.MOST_PICTURE_VALUES, what, hint)
        values, lost_color, deep = _decode_all(
            originals, chosen, share_white=bool(white or not shape)
        )
    if lost_color and not shape:
        notes.append(
            f"Nearly all pictures are gray, so the {lost_color:,} in color turned gray too."
        )
    return values, _scale_deep(values, deep, white, notes) if deep else white


def _decode_all(
    originals: Sequence[Original], shape: Shape, *, share_white: bool
) -> tuple[Bytes, int, dict[int, _Deep]]:
    """Give the pixels, the number of pictures that lost color, and the rows that need a white."""
    values, lost_color = (
        np.empty((len(originals), *shape), np.uint8),
        np.zeros(len(originals), bool),
    )
    deep: dict[int, _Deep] = {}
    errors: dict[int, InputError] = {}

    def read(row: int) -> None:
        # A JPEG's own shrinking is crude, so the last halving is left to a proper filter.
        picture = open_picture(originals[row], (2 * shape[1], 2 * shape[0]))
        if share_white and files.is_deep(picture):
            whole = files.deep_values(picture)
            shrunk = np.asarray(_stretched(Image.fromarray(whole), shape))
            deep[row] = _Deep(shrunk, float(whole.min()), float(whole.max()), picture.mode == "F")
        else:
            small = _stretched(files.to_eight_bits(picture, None), shape)
            values[row] = np.asarray(small.convert("RGB" if shape[2:] else "L"))
            lost_color[row] = not shape[2:] and _has_color(small)

    def work(span: slice, stop: Mask) -> None:
        for row in takewhile(lambda _: not stop[0], range(span.start, span.stop)):
            try:
                read(row)
            except InputError as error:
                errors[row] = error.with_traceback(None)

    tasks = spans(len(values), min(_PER_TASK, len(values) // _threads()))
    with progress.task("Reading the pictures", len(values)) as advance:
        gather(work, tasks, _threads(), 1, advance)
    if errors:
        raise _joined_error([errors[row] for row in sorted(errors)])
    return values, int(lost_color.sum()), deep


def _scale_deep(
    values: Bytes, deep: dict[int, _Deep], white: float | None, notes: list[str]
) -> float:
    """Scale the deep pictures into their rows by one white, which is chosen if none is given."""
    _, darkest, brightest, are_floats = zip(*deep.values(), strict=True)
    white = white or files.choose_white(min(darkest), max(brightest), all(are_floats))
    n_spoiled = 0
    for row, picture in deep.items():
        pixels = files.eight_bits(picture.values, white)
        values[row] = pixels[..., None] if values.ndim == 4 else pixels
        is_blank = picture.darkest < picture.brightest and pixels.min() == pixels.max()
        n_spoiled += bool(is_blank or picture.brightest > abs(white))
    if n_spoiled:
        notes.append(
            f"With {abs(white):,g} as the white level, {counted(n_spoiled, 'picture')} of more "
            "than 8 bits came out blank or overexposed. Check that all are on one scale."
        )
    return white


def _joined_error(errors: list[InputError]) -> InputError:
    if len(errors) == 1:
        return errors[0]
    faults = [error.args[0] for error in errors[:_MOST_NAMED]]
    faults += [f"And {len(errors) - _MOST_NAMED:,} more."] * (len(errors) > _MOST_NAMED)
    hints = dict.fromkeys(hint for error in errors for hint in error.args[1:])
    return InputError(" ".join([f"{len(errors):,} pictures cannot be read.", *faults, *hints]))


def _checked_size(size: WantedSize) -> tuple[int, ...]:
    """Return an empty tuple, the longer side, or the width and height."""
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


def _choose_shape(
    originals: Sequence[Original], wanted: tuple[int, ...], notes: list[str]
) -> Shape:
    """Choose the shape from a sample. Damaged files are reported later, all together."""
    rows = np.random.default_rng(0).permutation(len(originals))[:_SAMPLED]
    sizes, maybe_colored = [], []
    for row in rows:
        with suppress(InputError):
            size, can_hold_color = files.read_header(originals[row])
            sizes.append(size)
            maybe_colored += [originals[row]] * can_hold_color
    typical, in_color = _typical_size(sizes or [_THUMBNAIL]), _in_color(maybe_colored, len(rows))
    shape = common_shape(typical, in_color, len(originals), wanted)
    if not wanted and {*sizes} != {(shape[1], shape[0])}:
        were = "differ in size, and were resized" if len({*sizes}) > 1 else "were shrunk"
        hint = f"{option('size')} picks another size."
        notes.append(f"The pictures {were} to {shape[1]} x {shape[0]}. {hint}")
    return shape


def _typical_size(sizes: Sequence[Size]) -> Size:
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


def _in_color(candidates: list[Original], n_sampled: int) -> bool:
    """Tell whether enough of the sample is in color to be worth three times the values."""

    def is_colored(original: Original) -> bool:
        with suppress(InputError):
            return _has_color(_stretched(open_picture(original, _THUMBNAIL), _THUMBNAIL))
        return False

    needed = max(math.ceil(_LEAST_SHARE_IN_COLOR * n_sampled), min(2, (n_sampled + 1) // 2))
    answers = in_threads(is_colored, candidates, _threads(), 1)
    with progress.task("Looking at the pictures"), closing(answers):
        return len(list(islice(filter(None, answers), needed))) == needed


def _stretched(picture: Image.Image, shape: Shape) -> Image.Image:
    """Bring a picture to the height and width of a shape, cutting nothing off."""
    return picture.resize((shape[1], shape[0]), Image.Resampling.BICUBIC, reducing_gap=4)


def _has_color(picture: Image.Image) -> bool:
    """Tell real color from gray that was saved as RGB."""
    if picture.mode != "RGB":
        return False
    red, green, blue = np.asarray(picture, np.int16).transpose(2, 0, 1)
    gaps = np.maximum(np.abs(red - green), np.abs(blue - green))
    return bool(np.mean(gaps > _CHANNEL_GAP) > _COLORED_SHARE)


def _threads() -> int:
    return min(_MOST_THREADS, thread_count(None))
