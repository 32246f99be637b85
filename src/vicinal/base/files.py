"""Opening a user's file, and replacing one whole or not at all."""

import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO

from vicinal.base.errors import InputError

PathLike = str | os.PathLike[str]

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_temporaries: list[Path] = []
# The version of each output that the current run may replace, or None for any.
_claims: ContextVar[dict[Path, str | None] | None] = ContextVar("claims", default=None)


def user_path(path: PathLike) -> Path:
    """Expand a leading ~. `Path.expanduser` would raise for a name such as ~$book.xlsx."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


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


def check_destination(path: Path, *, overwrite: bool = False) -> None:
    """Refuse a place where no file can be written, before any work is spent on its content.

    Within `one_run` and without `overwrite`, only what is there now may be replaced later.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Give a file name to write to.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it, or choose another.")
    if not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"The folder {path.parent} is read-only. Choose another.")
    claim(path, overwrite=overwrite)


def claim(path: Path, *, overwrite: bool = False) -> None:
    """Note the version of a file that this run is going to write. Its folder need not exist."""
    if (claims := _claims.get()) is not None:
        final = path.resolve()
        claims[final] = None if overwrite else claims.get(final, _version(final))


@contextmanager
def one_run() -> Iterator[None]:
    """Within this context, refuse to replace a file that another run has written meanwhile."""
    token = _claims.set({} if _claims.get() is None else _claims.get())
    try:
        yield
    finally:
        _claims.reset(token)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name and then rename, so an interruption leaves the old file."""
    check_destination(path)
    final = path.resolve()
    try:
        with _temporary(final, secrets.token_hex(8)) as temporary:
            with temporary.open("wb") as stream:
                if final.exists():
                    # Stored rows may be private, so a replaced file keeps its permissions.
                    temporary.chmod(final.stat().st_mode)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            _rename(temporary, final, (_claims.get() or {}).pop(final, None))
    except FileExistsError:
        raise InputError(
            f"Another run wrote {path} in the meantime, so it was not replaced. "
            "Give each run a name of its own."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose another place."
        ) from None


def _rename(temporary: Path, final: Path, claimed: str | None) -> None:
    if claimed is None:
        temporary.replace(final)
        return
    # A lock file lets one run at a time compare and rename. It needs no hard links.
    lock = blake2b(os.fsencode(final.name + claimed), digest_size=8).hexdigest()
    with _temporary(final, lock):
        if _version(final) != claimed:
            raise FileExistsError
        temporary.replace(final)


def _version(path: Path) -> str:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return "absent"
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


@contextmanager
def _temporary(beside: Path, name: str) -> Iterator[Path]:
    """Create a hidden file that is gone afterward, even if a signal ends the process."""
    path = beside.with_name(f".vicinal-{name}.tmp")
    with ExitStack() as undo:
        # A signal that the program handles or ignores, as it does under nohup, is left alone.
        for each in _ENDING if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(each) == signal.SIG_DFL:
                undo.callback(signal.signal, each, signal.signal(each, _clean_up_and_end))
        _temporaries.append(path)  # first, since a signal may come at any moment
        undo.callback(_temporaries.remove, path)
        path.touch(exist_ok=False)
        undo.callback(path.unlink, missing_ok=True)
        yield path


def _clean_up_and_end(number: int, _frame: object) -> None:
    for path in _temporaries:
        with suppress(OSError):
            path.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container survives its own signal.
