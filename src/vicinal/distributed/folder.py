"""A folder of `.npy` files as a Dask array."""

import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import dask.array as da
import numpy as np

from vicinal.base.arrays import Array
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike, user_path
from vicinal.base.npy import ArrayError, map_npy
from vicinal.base.threads import spans
from vicinal.search.validation import check_real, has_wide_integers

_CHUNK_BYTES = 1 << 26


class _NpyFile(NamedTuple):
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def read_shards(folder: PathLike) -> da.Array:
    """Open the `.npy` files in a folder as one lazy Dask array. Only their headers are read here.

    Parameters
    ----------
    folder : str or path-like
        Every worker must see the same files at the same absolute path. Each file holds a 2-D array
        of numbers with the same columns. Hidden files and subfolders are ignored.

    Returns
    -------
    dask.array.Array
        The rows of all files in natural order, with part-2 before part-10. Mixed types are
        widened to a common one, and a file is refused if that would change one of its values.
    """
    files = [_read_header(path) for path in _npy_paths(user_path(folder).absolute())]
    first, width = files[0].path, files[0].shape[1]
    for file in files:
        if file.shape[1] != width:
            raise InputError(
                f"{file.path} has {file.shape[1]} columns, but {first} has {width}. "
                "All shards must have the same columns."
            )
    if not (files := [file for file in files if file.shape[0]]):
        raise InputError(f"The .npy files in {folder} have no rows.")
    dtype = np.result_type(*{file.dtype for file in files}).newbyteorder("=")
    most = _CHUNK_BYTES // (width * dtype.itemsize)
    pieces = [(file, span) for file in files for span in spans(file.shape[0], most)]
    name = f"read-shards-{uuid4().hex}"
    graph = {(name, i, 0): (partial(_read_chunk, *piece, dtype),) for i, piece in enumerate(pieces)}
    sizes = tuple(span.stop - span.start for _, span in pieces)
    return da.Array(graph, name, (sizes, (width,)), meta=np.empty((0, 0), dtype))


def _npy_paths(folder: Path) -> list[Path]:
    try:
        named = [path for path in folder.iterdir() if path.suffix.lower() == ".npy"]
        paths = [path for path in named if not path.name.startswith(".") and not path.is_dir()]
    except OSError as error:
        raise InputError(
            f"Cannot list {folder}: {error.strerror}. Give a folder of .npy files."
        ) from None
    if not paths:
        raise InputError(f"{folder} has no .npy files. Write each shard there with numpy.save.")
    return sorted(paths, key=_natural_order)


def _natural_order(path: Path) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", path.stem)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


def _read_header(path: Path) -> _NpyFile:
    try:
        rows = _mapped(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    check_real(rows.dtype, str(path))
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(
            f"{path} must be 2-D, with one point in each row, but its shape is {rows.shape}. "
            "Reshape it."
        )
    return _NpyFile(path, rows.shape, rows.dtype)


def _read_chunk(file: _NpyFile, span: slice, dtype: np.dtype[Any]) -> Array:
    try:
        whole = _mapped(file.path)
    except OSError as error:
        raise InputError(
            f"A worker cannot read {file.path}: {error.strerror}. "
            "Every worker must see the folder at this same path."
        ) from None
    if (whole.shape, whole.dtype) != (file.shape, file.dtype):
        raise InputError(
            f"A worker finds {whole.dtype} of shape {whole.shape} in {file.path}, which held "
            f"{file.dtype} of shape {file.shape}. The files must be the same for every worker, "
            "and must not change."
        )
    given, rows = whole[span], np.array(whole[span], dtype, order="C")
    with np.errstate(invalid="ignore"):
        if dtype.kind == "f" and has_wide_integers(given) and not _is_lossless(rows, given):
            raise InputError(
                f"{file.path} has integers too large for {dtype}, the type that the other shards "
                "need. Save all the shards with one type."
            )
    return rows


def _mapped(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return map_npy(file)
    except ArrayError as error:
        raise InputError(
            f"{path} is damaged, or is not an array of plain numbers: it {error}. "
            "Write it again with numpy.save."
        ) from None


def _is_lossless(floats: Array, integers: Array) -> bool:
    in_range = floats.max() < float(np.iinfo(integers.dtype).max)  # which rounds up
    return bool(in_range and (floats.astype(integers.dtype) == integers).all())
