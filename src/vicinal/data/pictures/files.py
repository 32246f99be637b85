"""One picture file, however it was saved, as upright gray or RGB pixels of 8 bits."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.data import limits

Size = tuple[int, int]
"""A width and a height."""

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
WHITES = (255, 4095, 65535)
_HEIF_STARTS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, LookupError, TypeError, RuntimeError)
_FAINT_SHARE = 0.25


class PictureError(InputError):
    """A file that gives no picture. Its `fault` and `cure` let many be reported at once."""

    def __init__(self, path: Path, fault: str, cure: str) -> None:
        super().__init__(f"{path} {fault}. {cure}")
        self.path, self.fault, self.cure = path, fault, cure

    def __reduce__(self) -> tuple[type, tuple[Path, str, str]]:
        return type(self), (self.path, self.fault, self.cure)


def open_picture(path: Path, at_least: Size | None = None) -> Image.Image:
    """Decode a picture, upright and opaque, in the mode L or RGB.

    A JPEG is shrunk as it is decoded, which is far quicker, but to no less than `at_least`.
    Of several frames or pages, the first is taken.
    """
    with _opened(path) as picture:
        if at_least:
            picture.draft(None, at_least[::-1] if _is_sideways(picture) else at_least)
        return plain(picture)


def picture_size(path: Path) -> Size:
    """Read a picture's upright size from its header."""
    with _opened(path) as picture:
        return picture.size[::-1] if _is_sideways(picture) else picture.size


def is_picture(path: Path) -> bool:
    """Tell whether a file is meant as a picture, by its name or else by its content."""
    if path.suffix.lower() in SUFFIXES | FOREIGN_SUFFIXES:
        return True
    try:
        return bool(picture_size(path))
    except PictureError as error:
        return error.fault.startswith(("has over", "is a HEIC"))
    except InputError:
        return False


def plain(picture: Image.Image) -> Image.Image:
    """Make any picture upright and opaque, in the mode L or RGB."""
    picture.load()
    turn = _UPRIGHT.get(_orientation(picture))
    if picture.mode.startswith(("I", "F")):
        picture = _eight_bits(picture)
    elif picture.has_transparency_data:
        picture = _flattened(picture)
    elif picture.mode not in ("L", "RGB"):
        picture = picture.convert("L" if picture.mode == "1" else "RGB")
    picture = picture.copy() if turn is None else picture.transpose(turn)
    picture.info = {}  # or its orientation would be applied again
    return picture


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with open_input(path) as stream:
        start = stream.read(12)
        try:
            if path.suffix.lower() in _RAW_SUFFIXES:
                raise UnidentifiedImageError
            with Image.open(stream, formats=_FORMATS) as picture:
                if picture.width * picture.height > limits.MOST_PIXELS:
                    raise Image.DecompressionBombError
                yield picture
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            fault = f"has over {limits.MOST_PIXELS:,} pixels, which is the limit"
            raise PictureError(path, fault, "Shrink what is too large.") from None
        except (*_DAMAGE, struct.error):
            raise _unreadable(path, start) from None


def _unreadable(path: Path, start: bytes) -> PictureError:
    convert = "Convert other formats to PNG or JPEG."
    if start[4:].startswith(_HEIF_STARTS):
        return PictureError(path, "is a HEIC picture, which vicinal cannot read", convert)
    if start and path.suffix.lower() in FOREIGN_SUFFIXES:
        return PictureError(path, "is in a format that vicinal cannot read", convert)
    fault = "is damaged, or not a picture" if start else "is empty"
    return PictureError(path, fault, "Copy damaged files again, or remove them.")


def _orientation(picture: Image.Image) -> int:
    try:
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except (*_DAMAGE, struct.error):
        return 1  # Viewers, too, show a picture whose metadata is damaged.


def _is_sideways(picture: Image.Image) -> bool:
    # Asked for EXIF data that it has not met yet, Pillow decodes a whole PNG. It turns TIFF itself.
    return "exif" in picture.info and _orientation(picture) in _SIDEWAYS


def _eight_bits(picture: Image.Image) -> Image.Image:
    """Scale deep pixels, which Pillow would clip. Sensors often fill only 8 or 12 of 16 bits."""
    values = np.nan_to_num(np.array(picture, np.float32), copy=False, posinf=0, neginf=0)
    darkest, brightest = min(0.0, float(values.min())), float(values.max())
    whites = [1] * (picture.mode == "F") + [*WHITES, brightest]
    white = next(each for each in whites if each >= brightest)
    values -= darkest
    values *= 255 / (white - darkest)
    return Image.fromarray(values.round().astype(np.uint8))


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
