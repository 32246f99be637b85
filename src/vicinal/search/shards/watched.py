"""A search that reads a file, and answers only while that file stays as it was."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from vicinal.base.arrays import Floats, Integers
from vicinal.base.mapping import MappedFile
from vicinal.search.backend import Backend, Neighborhoods

Result = TypeVar("Result")


class Watched(NamedTuple):
    backend: Backend
    file: MappedFile

    def rows(self) -> Any:
        return self._checked(self.backend.rows)

    def nearest(self, queries: Any | None, k: int) -> tuple[Floats, Integers]:
        return self._checked(self.backend.nearest, queries, k)

    def within(self, queries: Any | None, radii: Floats, by_index: bool) -> Neighborhoods:
        return self._checked(self.backend.within, queries, radii, by_index)

    def _checked(self, method: Callable[..., Result], *arguments: Any) -> Result:
        self.file.check_unchanged()
        result = method(*arguments)
        self.file.check_unchanged()
        return result
