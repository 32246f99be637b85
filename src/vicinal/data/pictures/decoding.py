"""Many pictures as one array, decoded on all cores and shrunk on the way in."""

import math
import os
import warnings
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike
from vicinal.base.wording import counted
from vicinal.data import limits
from vicinal.data.pictures.files import PictureError, Size, picture_size, plain
from vicinal.data.pictures.files import open_picture as open_picture
from vicinal.data.pictures.folders import list_folder, readable
from vicinal.data.pictures.shapes import (
    Shape,
    WantedSize,
    brought_to,
    checked_size,
    common_shape,
    describe_shape,
    typical_size,
)
from vicinal.search.threads import gather, in_threads, spans, thread_count

Original = Path | Image.Image

_SURVEYED = 200
_LEAST_SHARE_IN_COLOR = 0.1
_GLANCE = (64, 64)
_PER_TASK = 16
_MOST_THREADS = 8  # Each holds a whole picture.
_MOST_NAMED = 10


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
        What was passed over or changed.
    """

    values: NDArray[np.uint8]
    files: NDArray[np.object_]
    paths: list[Path]
    labels: NDArray[np.object_] | None
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'picture')} of {describe_shape(self.values.shape[1:])}>"


def read_pictures(path: PathLike, size: WantedSize = None) -> Pictures:
    """Read a folder of pictures, or one picture, as `fit` does.

    Parameters
    ----------
    path : path
        A picture, or a folder with pictures at any depth. They come in natural order, so s2 is
        before s10.
    size : int, or pair of int, optional
        The longer side in pixels, or the width and height. By default it is the pictures' typical
        size, shrunk to at most 16,384 values.

    Returns
    -------
    Pictures

    Raises
    ------
    InputError
        If a picture is damaged, too large or in a format that cannot be read.

    Examples
    --------
    >>> import pathlib, tempfile, PIL.Image, vicinal
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     PIL.Image.new("RGB", (640, 480), "teal").save(pathlib.Path(folder, "sea.jpg"))
    ...     pictures = vicinal.read_pictures(folder, size=32)
    >>> pictures.values.shape, pictures.files.tolist()
    ((1, 24, 32, 3), ['sea.jpg'])
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a picture or a folder, not a {type(path).__name__}.")
    root = Path(path).expanduser()
    paths, files, labels, notes = [root], [readable(root.name)], [""], []
    if root.is_dir():
        found = list_folder(root, "picture")
        paths, files, labels, notes = found.paths, found.files, found.labels, found.notes
    values = decode(paths, str(root), notes, size=size)
    named = np.array(labels, object) if any(labels) else None
    return Pictures(values, np.array(files, object), paths, named, tuple(notes))


def decode(
    originals: Sequence[Original],
    name: str,
    notes: list[str],
    *,
    size: WantedSize = None,
    shape: Shape | None = None,
) -> NDArray[np.uint8]:
    """Bring pictures to a `shape`, or else to one that suits them and the `size`."""
    with warnings.catch_warnings():
        # Pillow warns of odd metadata, which does no harm, and of sizes that have our own limit.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        chosen = shape or _choose_shape(originals, checked_size(size), notes)
        if len(originals) * math.prod(chosen) > limits.MOST_PICTURE_VALUES:
            raise InputError(
                f"At {describe_shape(chosen)}, the {len(originals):,} pictures of {name} have over "
                f"{limits.MOST_PICTURE_VALUES:,} values, which is the limit. Give fewer at once, "
                "or a smaller --size."
            )
        values, faded = _decode_all(originals, chosen)
    if faded and not shape:
        notes.append(f"Nearly all pictures are gray, so the {faded:,} in color turned gray too.")
    return values


def _decode_all(originals: Sequence[Original], shape: Shape) -> tuple[NDArray[np.uint8], int]:
    values, faded = np.empty((len(originals), *shape), np.uint8), np.zeros(len(originals), bool)
    # A JPEG's own shrinking is crude, so the last halving is left to a proper filter.
    at_least = 2 * shape[1], 2 * shape[0]

    def work(span: slice, stop: NDArray[np.bool_]) -> list[InputError]:
        errors = []
        for row in range(span.start, span.stop):
            if stop[0]:
                break
            try:
                values[row], faded[row] = brought_to(_plain(originals[row], at_least), shape)
            except InputError as error:
                errors.append(error.with_traceback(None))
        return errors

    threads = _threads(originals)
    tasks = spans(len(values), min(_PER_TASK, len(values) // threads))
    with progress.task("Reading the pictures", len(values)) as advance:
        failures = gather(work, tasks, threads, 1, advance)
    if errors := [error for each in failures for error in each]:
        raise errors[0] if len(errors) == 1 else _all_at_once(errors)
    return values, int(faded.sum())


def _all_at_once(errors: list[InputError]) -> InputError:
    named = errors[:_MOST_NAMED]
    faults = [f"{e.path} {e.fault}." if isinstance(e, PictureError) else str(e) for e in named]
    faults += [f"And {len(errors) - len(named):,} more."] * (len(errors) > len(named))
    cures = dict.fromkeys(each.cure for each in errors if isinstance(each, PictureError))
    return InputError(" ".join([f"{len(errors):,} pictures cannot be read.", *faults, *cures]))


def _choose_shape(
    originals: Sequence[Original], wanted: tuple[int, ...], notes: list[str]
) -> Shape:
    """Judge by a sample. Its damaged files are left for the decoding to name with the others."""
    rows = np.random.default_rng(0).permutation(len(originals))[:_SURVEYED]
    sample, sizes = [originals[row] for row in rows], []
    for original in sample:
        with suppress(InputError):
            sizes.append(_size(original))
    typical = typical_size(sizes or [_GLANCE])
    shape = common_shape(typical, _are_in_color(sample), len(originals), wanted)
    if not wanted and {*sizes} != {(shape[1], shape[0])}:
        were = "differ in size, and were brought" if len({*sizes}) > 1 else "were shrunk"
        notes.append(f"The pictures {were} to {shape[1]} x {shape[0]}. --size picks another size.")
    return shape


def _are_in_color(sample: list[Original]) -> bool:
    """One color picture among gray ones would triple their values and add nothing."""

    def glance(original: Original) -> bool:
        with suppress(InputError):
            return brought_to(_plain(original, _GLANCE), _GLANCE)[1]
        return False

    needed = max(math.ceil(_LEAST_SHARE_IN_COLOR * len(sample)), min(2, (len(sample) + 1) // 2))
    glances = in_threads(glance, sample, _threads(sample), 1)
    with progress.task("Looking at the pictures"), closing(glances):
        return len(list(islice(filter(None, glances), needed))) == needed


def _plain(original: Original, at_least: Size) -> Image.Image:
    if isinstance(original, Path):
        return open_picture(original, at_least)
    try:
        return plain(original)
    except (OSError, ValueError, SyntaxError, AssertionError, AttributeError):
        name = getattr(original, "filename", "") or "A picture"
        raise InputError(f"{name} is damaged, or was closed before it was loaded.") from None


def _size(original: Original) -> Size:
    return picture_size(original) if isinstance(original, Path) else _plain(original, _GLANCE).size


def _threads(originals: Sequence[Original]) -> int:
    # A caller's picture may be listed twice, and two threads must not load it at once.
    from_files = all(isinstance(each, Path) for each in originals)
    return min(_MOST_THREADS, thread_count(None)) if from_files else 1
