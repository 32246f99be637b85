"""Neighbors as an .npz file, written a batch at a time."""

import os
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from vicinal.base.files import replacing
from vicinal.base.progress import Advance, task
from vicinal.search.backend import Neighborhoods

_TYPES = {"distances": "<f8", "indices": "<i8", "offsets": "<i8"}
_CHUNK_BYTES = 1 << 20


def write_arrays(batches: Iterable[Neighborhoods], path: Path, k: int | None) -> int:
    """Write `distances` and `indices` with k columns, or else flat with their `offsets`.

    Return the number of pairs.
    """
    names, pairs = list(_TYPES)[: 2 if k else 3], 0
    # A zip takes one member at a time, and a member starts with its length, so the values wait in
    # files of their own. Those are beside the result, since a temporary folder may be in memory.
    with replacing(path) as stream, ExitStack() as stack:
        folder = path.resolve().parent
        waiting = {name: stack.enter_context(tempfile.TemporaryFile(dir=folder)) for name in names}
        if not k:
            waiting["offsets"].write(bytes(8))
        for found in batches:
            values = found._replace(offsets=found.offsets[1:] + pairs)
            for name, file in waiting.items():
                file.write(np.ascontiguousarray(getattr(values, name), _TYPES[name]).data)
            pairs += len(found.indices)
        total = sum(file.tell() for file in waiting.values())
        with zipfile.ZipFile(stream, "w") as archive, task(f"Writing {path}", total) as advance:
            for name, file in waiting.items():
                with file, archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _copy_as_npy(file, member, _TYPES[name], k, advance)
    return pairs


def _copy_as_npy(
    file: IO[bytes], member: IO[bytes], dtype: str, k: int | None, advance: Advance
) -> None:
    count = file.seek(0, os.SEEK_END) // np.dtype(dtype).itemsize
    shape = (count // k, k) if k else (count,)
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(member, header)
    file.seek(0)
    while chunk := file.read(_CHUNK_BYTES):
        advance(member.write(chunk))
