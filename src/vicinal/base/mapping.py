"""The file behind a memory-mapped array."""

import mmap
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from vicinal.base.errors import InputError

Result = TypeVar("Result")


class MappedFile:
    def __init__(self, array: np.memmap[Any, Any], pages: mmap.mmap) -> None:
        self.writable = array.mode != "r"
        self._pages, self._private = pages, array.mode == "c"
        self._path = Path(array.filename) if isinstance(array.filename, str | Path) else None
        self._end = array.offset + array.nbytes
        self._state: tuple[int, int, int] | None = None

    def watch(self) -> Self:
        """Note the file's present state, which `check_unchanged` then compares it with."""
        if self.writable and not self._private:
            self._pages.flush()  # so that the next write to any page changes the file's time
        self._state = self._current_state()
        self.check_unchanged()
        return self

    def check_unchanged(self) -> None:
        """Refuse a file that was rewritten. One that was deleted or renamed over stays mapped."""
        before, now = self._state, self._current_state()
        rewritten = before and now and before[0] == now[0] and before != now
        # Reading past the end would kill the process. This size is right under any name.
        if rewritten or self._pages.size() < self._end:
            raise InputError(
                f"{self._path or 'A file'} has changed since it was mapped into memory. Start "
                "again from the file as it is now, and leave it unchanged, or search a copy of it."
            )

    def reading(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call the function, and check that the file is unchanged both before and after."""
        self.check_unchanged()
        result = function(*arguments)
        self.check_unchanged()
        return result

    def release(self) -> None:
        """Hand back the pages that were read. The system's cache keeps them while it has room."""
        # A private map would lose its changes, and Windows has no such call.
        if not self._private and hasattr(self._pages, "madvise"):
            self._pages.madvise(mmap.MADV_DONTNEED)

    def _current_state(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat() if self._path else None
        except OSError:
            return None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)


def file_behind(array: Any) -> MappedFile | None:
    """The file of a `numpy.memmap`, or of any view of one."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return MappedFile(array, array.base)
        array = array.base
    return None


def release(array: Any) -> None:
    if file := file_behind(array):
        file.release()
