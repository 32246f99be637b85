"""Bytes kept between runs, in SQLite files that only their owner can read.

Each value carries a checksum of itself and its key, so damage reads as absence. SQLite's locks
let processes share a file. No failure here stops a run.
"""

import hashlib
import os
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from vicinal.base.progress import notice

_LOCK_SECONDS = 10
_CHECK_BYTES = 16
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def cache_folder() -> Path | None:
    """The folder of the cache files, or None if the user wants none."""
    chosen = os.environ.get("VICINAL_CACHE", "")
    if chosen.lower() == "off":
        return None
    if chosen:
        return Path(chosen).expanduser() / "embeddings"
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
    return Path(os.environ.get(variable) or Path.home() / usual) / "vicinal" / "embeddings"


class Cache:
    """The file of this `name`, open within a `with` block. Keys are stored only as hashes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._path: Path | None = None
        self._database: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        with self._forgiving():
            if folder := cache_folder():
                self._path = folder / f"{self._name}.sqlite"
                self._open(self._path)
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def get(self, key: bytes) -> bytes | None:
        if self._database:
            with self._forgiving():
                query = "SELECT CAST(value AS BLOB) FROM kept WHERE key = ?"
                for (stored,) in self._database.execute(query, [self._hash(key)]).fetchall():
                    if stored and stored == self._sealed(key, stored[_CHECK_BYTES:]):
                        return stored[_CHECK_BYTES:]
        return None

    def put(self, values: Mapping[bytes, bytes]) -> None:
        if self._database and values:
            rows = [(self._hash(key), self._sealed(key, value)) for key, value in values.items()]
            with self._forgiving(), self._database:
                self._database.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?)", rows)

    def _hash(self, data: bytes) -> bytes:
        return hashlib.sha256(f"{self._name}\n".encode() + data).digest()

    def _sealed(self, key: bytes, value: bytes) -> bytes:
        return self._hash(self._hash(key) + value)[:_CHECK_BYTES] + value

    def _open(self, path: Path) -> None:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if hasattr(os, "getuid") and path.parent.stat().st_uid != os.getuid():
            raise PermissionError("it belongs to another user")  # who could plant vectors
        path.parent.chmod(0o700)
        with suppress(FileExistsError):  # closing a file drops this process's locks on it
            path.touch(0o600, exist_ok=False)
        self._database = sqlite3.connect(path, timeout=_LOCK_SECONDS)
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.execute("CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, value BLOB)")

    def _close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        """Replace a damaged file, and do without one that cannot be used."""
        try:
            yield
        except (sqlite3.Error, OSError, RuntimeError, UnicodeError) as error:
            self._close()
            # A damaged schema can put bytes that are no text into SQLite's own message.
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if self._path and (code in _DAMAGE or isinstance(error, UnicodeError)):
                with suppress(sqlite3.Error, OSError):
                    self._path.unlink(missing_ok=True)
                    self._open(self._path)
                    notice(f"The cache {self._path} was damaged, and starts afresh.")
                    return
                self._close()
            notice(
                f"Going on without the cache {self._path or 'folder'} ({error}). "
                "Set VICINAL_CACHE to a folder that you can write to."
            )
