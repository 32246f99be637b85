"""Opening a user's file, and replacing one whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from vicinal.base.errors import InputError

PathLike = str | os.PathLike[str]


def open_input(path: Path) -> BinaryIO:
    """Open a file for reading, or say why that cannot be done."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the path of a file.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a pipe or a device. Save its content as a file first.")
        return path.open("rb")
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the name and the folder.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def check_destination(path: Path) -> None:
    """Refuse a place where no file can be written, before any work is spent on its content."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Give a file name to write to.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it, or choose another.")
    if not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"The folder {path.parent} is read-only. Choose another.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name and then rename, so an interruption leaves the old file."""
    check_destination(path)
    final = path.resolve()
    temporary = final.with_name(f".vicinal-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as stream:
            if final.exists():
                # Stored rows may be private, so a replaced file keeps its permissions.
                temporary.chmod(final.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(final)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose another place."
        ) from None
    finally:
        temporary.unlink(missing_ok=True)
