"""One picture, from a file, Pillow or an array, as upright gray or RGB pixels of 8 bits.

A deep picture has over 8 bits a pixel, and does not say which value is white: sensors often fill
only 8 or 12 of 16. So one `white` is chosen for a whole set. If it is negative, the values are
signed, and run from it up to its opposite.
"""

import math
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from vicinal.base.arrays import Array, Bytes, Singles
from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.data import limits
from vicinal.data.table import as_path

Original = Path | Image.Image
Size = tuple[int, int]
"""A width and a height."""
Shape = tuple[int, ...]
"""The height and width of a picture's array, and then 3 if it is in color."""
WantedSize = int | str | Sequence[int] | None
"""The longer side, or a width and a height, as a pair or as in "64x48"."""

# Only these decoders ever see a file. Some of Pillow's others start a program, such as Ghostscript.
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".pgm", ".ppm", ".pbm", ".pnm", ".bmp", ".gif"}
    | {".tif", ".tiff", ".webp", ".avif"}
)
# These look like TIFF, but Pillow would find only their thumbnail.
_RAW_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"})
FOREIGN_SUFFIXES = _RAW_SUFFIXES | (
    {".heic", ".heif", ".hif", ".jxl", ".jp2", ".svg", ".eps", ".psd", ".dcm", ".tga", ".exr"}
)
_HEIF_STARTS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")
_SIDEWAYS = (5, 6, 7, 8)
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, LookupError, TypeError, RuntimeError)
_FAINT_SHARE = 0.25
_WHITES = (255, 4095, 65535)
_OVERSHOOT = 0.25  # Filters and reconstructions leave values a little beyond black and white.
_NOISE_BELOW_BLACK = 0.05
_LOADING = threading.Lock()  # A caller's image may be listed twice, and loading changes it.
_MOST_STRETCH = 8
_SHORTEST_SIDE = 5


class PictureError(InputError):
    """A fault and its hint, as two arguments, so that many faults can share one hint."""

    def __str__(self) -> str:
        return " ".join(self.args)


def as_original(item: Any, name: str, white: float | None = None) -> Original:
    """Take a path, a Pillow image or an array of pixels. `name` is that of their collection."""
    if path := as_path(item):
        return path
    if isinstance(item, Image.Image):
        return item
    if isinstance(item, np.ndarray) and is_one_picture(item.shape):
        return _from_array(item[..., 0] if item.shape[2:] == (1,) else item, name, white)
    raise InputError(
        f"One of the pictures in {name} is a {type(item).__name__} that holds no picture. "
        "Give paths, Pillow images or arrays of pixels."
    )


def open_picture(original: Original, at_least: Size | None = None) -> Image.Image:
    """Decode a picture, upright and opaque. Unless it is deep, its mode is L or RGB.

    A JPEG file is shrunk as it is decoded, which is far quicker, but to no less than `at_least`.
    Of several frames or pages, the first is taken.
    """
    with _opened(original) as source:
        if at_least and source is not original:
            source.draft(None, at_least[::-1] if _is_sideways(source) else at_least)
        picture = source.copy()
        with suppress(Exception):  # Viewers, too, show a picture whose metadata is damaged.
            ImageOps.exif_transpose(picture, in_place=True)
        if is_deep(picture):
            return picture
        if picture.has_transparency_data:
            return _flattened(picture)
        mode = "L" if picture.mode in ("1", "L") else "RGB"
        return picture if picture.mode == mode else picture.convert(mode)


def read_header(original: Original) -> tuple[Size, bool]:
    """Give a picture's upright size, and whether it can hold color, without decoding it."""
    with _opened(original) as picture:
        is_gray = is_deep(picture) or picture.mode in ("1", "L", "LA")
        return picture.size[::-1] if _is_sideways(picture) else picture.size, not is_gray


def is_picture(path: Path) -> bool:
    """Tell whether a file is meant as a picture, by its name or else by its content."""
    if path.suffix.lower() in SUFFIXES | FOREIGN_SUFFIXES:
        return True
    try:
        return bool(read_header(path))
    except InputError as error:
        return str(error).startswith((f"{path} has over", f"{path} is a HEIC"))


def is_one_picture(sides: tuple[int, ...]) -> bool:
    """Tell whether an array of this shape can be decoded as a picture."""
    return all(sides) and len(sides) >= 2 and sides[2:] in ((), (1,), (3,), (4,))


def is_picture_shape(shape: Shape) -> bool:
    """Tell whether rows of this shape are laid out as decoded pictures are."""
    return len(shape) == 2 or shape[2:] == (3,)


def picture_shape(row_shape: tuple[int, ...]) -> tuple[int, int] | None:
    """The height and width, if such a row is a picture. Its 1 or 3 channels are first or last."""
    sides = row_shape
    if len(sides) == 3:
        sides = sides[:2] if sides[2] in (1, 3) else sides[1:] if sides[0] in (1, 3) else ()
    return (sides[0], sides[1]) if len(sides) == 2 and min(sides) >= _SHORTEST_SIDE else None


def describe_shape(shape: Shape) -> str:
    return f"{shape[1]:,} x {shape[0]:,} pixels, {'in color' if len(shape) == 3 else 'gray'}"


def as_stack(values: Array, shape: Shape, name: str) -> Array:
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


def is_deep(picture: Image.Image) -> bool:
    return picture.mode.startswith(("I", "F"))


def deep_values(picture: Image.Image | Array) -> Singles:
    return np.nan_to_num(np.array(picture, np.float32), copy=False, posinf=0, neginf=0)


def choose_white(darkest: float, brightest: float, are_floats: bool) -> float:
    """Take the lowest common white level that covers a set's values, or else their peak."""
    peak = max(brightest, -darkest)
    white = next((each for each in [1] * are_floats + [*_WHITES] if each >= peak), peak)
    if are_floats and 0 < peak < white / 16:  # Floats come on any scale.
        white = peak
    return float(-white if darkest < -_NOISE_BELOW_BLACK * white else white)


def eight_bits(values: Array, white: float, black: float = 0) -> Bytes:
    black, white = min(black, white), abs(white)
    scaled = (values - black) * np.float32(255 / (white - black))
    return scaled.clip(0, 255).round().astype(np.uint8)


def to_eight_bits(picture: Image.Image, white: float | None) -> Image.Image:
    """Scale an opened picture to 8 bits. For a model with no `white`, its own values decide."""
    if not is_deep(picture):
        return picture
    values = deep_values(picture)
    if white:
        return Image.fromarray(eight_bits(values, white))
    darkest, brightest = min(0.0, float(values.min())), float(values.max())
    whites = [1] * (picture.mode == "F") + [*_WHITES, brightest]
    return Image.fromarray(eight_bits(values, next(w for w in whites if w >= brightest), darkest))


def _from_array(values: Array, name: str, white: float | None) -> Image.Image:
    if values.dtype == np.uint8:
        return Image.fromarray(values)
    own = _own_white(values)
    # Fractions have been scaled already, as matplotlib and scikit-image do on reading.
    if white and values.dtype.kind in "iuf" and (own != 1 or abs(white) < min(_WHITES)):
        values = deep_values(values)
        return Image.fromarray(values if values.ndim == 2 else eight_bits(values, white))
    if own is None:
        raise InputError(
            f"The values of {name} are not pixels. Give numbers from 0 to 255, or from 0 to 1."
        )
    return Image.fromarray(eight_bits(values, own))


def _own_white(values: Array) -> float | None:
    """Take 255, or 1 for fractions, or a sensor's top for 16 bits, if the values allow it."""
    if values.dtype.kind not in "biuf":
        return None
    darkest, brightest = float(values.min()), float(values.max())
    if values.dtype.kind == "u" and values.dtype.itemsize == 2:
        return choose_white(darkest, brightest, are_floats=False)
    white = 1 if values.dtype.kind in "bf" and brightest <= 1 + _OVERSHOOT else 255
    return white if -_OVERSHOOT <= darkest / white <= brightest / white <= 1 + _OVERSHOOT else None


@contextmanager
def _opened(original: Original) -> Iterator[Image.Image]:
    """Report any failure while the picture is open as a fault of the picture."""
    if isinstance(original, Image.Image):
        try:
            with _LOADING:
                yield original
        except (*_DAMAGE, AssertionError, AttributeError):
            name = getattr(original, "filename", "") or "A picture"
            raise InputError(f"{name} is damaged, or was closed before it was loaded.") from None
        return
    with open_input(original) as stream:
        start = stream.read(12)
        try:
            if original.suffix.lower() in _RAW_SUFFIXES:
                raise UnidentifiedImageError
            with Image.open(stream, formats=_FORMATS) as picture:
                if picture.width * picture.height > limits.MOST_PIXELS:
                    raise Image.DecompressionBombError
                yield picture
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            fault = f"{original} has over {limits.MOST_PIXELS:,} pixels, which is the limit."
            raise PictureError(fault, "Shrink what is too large.") from None
        except (*_DAMAGE, struct.error):
            raise _unreadable(original, start) from None


def _unreadable(path: Path, start: bytes) -> PictureError:
    convert = "Convert other formats to PNG or JPEG."
    if start[4:].startswith(_HEIF_STARTS):
        return PictureError(f"{path} is a HEIC picture, which vicinal cannot read.", convert)
    if start[4:].startswith(b"ftypavi") and ".avif" not in Image.registered_extensions():
        return PictureError(f"{path} is an AVIF picture, which needs Pillow 11.3.", convert)
    if start and path.suffix.lower() in FOREIGN_SUFFIXES:
        return PictureError(f"{path} is in a format that vicinal cannot read.", convert)
    fault = "is damaged, or not a picture" if start else "is empty"
    return PictureError(f"{path} {fault}.", "Copy damaged files again, or remove them.")


def _is_sideways(picture: Image.Image) -> bool:
    # Asked for EXIF data that it has not met yet, Pillow decodes a whole PNG. It turns TIFF itself.
    with suppress(*_DAMAGE, struct.error):
        return "exif" in picture.info and picture.getexif()[ExifTags.Base.Orientation] in _SIDEWAYS
    return False


def _flattened(picture: Image.Image) -> Image.Image:
    """Lay a picture on white, or on black if it would all but vanish on white."""
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    layer = picture.convert(f"{mode}A")
    on_white, on_black = (Image.new(mode, layer.size, color) for color in ("white", "black"))
    on_white.paste(layer, mask=layer)
    contrast = 255 - int(np.min(on_white.getextrema()))
    if contrast >= _FAINT_SHARE * 255:
        return on_white
    on_black.paste(layer, mask=layer)
    return on_black if contrast < _FAINT_SHARE * np.max(on_black.getextrema()) else on_white
