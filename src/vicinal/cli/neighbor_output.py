"""Where the answers of `vicinal neighbors` go, a batch at a time."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from vicinal.base.errors import InputError
from vicinal.base.files import replacing
from vicinal.data.table import Origin
from vicinal.render.display import Pause
from vicinal.render.neighbor_arrays import write_arrays
from vicinal.render.neighbors import PairTable
from vicinal.search.backend import Neighborhoods


class Output(NamedTuple):
    """No `path` is standard output, and no `k` is a search by radius."""

    path: Path | None
    queries: Origin
    rows: Origin
    k: int | None
    paused: Pause

    def write(self, batches: Iterable[Neighborhoods]) -> int:
        """Return the number of pairs. A file appears only once it is complete."""
        if self.path and self.path.suffix.lower() == ".npz":
            return write_arrays(batches, self.path, self.k)
        table = PairTable(self.queries, self.rows)
        if self.path:
            with replacing(self.path) as stream:
                for found in batches:
                    stream.writelines(table.blocks(found))
        else:
            self._print(batches, table)
        return table.pairs

    def _print(self, batches: Iterable[Neighborhoods], table: PairTable) -> None:
        stream = sys.stdout.buffer
        try:
            for found in batches:
                # A pipe's first batch may reach the terminal too, as through head or less.
                may_show = stream.isatty() or not (table.queries or stream.seekable())
                with self.paused() if may_show else nullcontext():
                    stream.writelines(table.blocks(found))
                    stream.flush()
        except InputError as error:
            if not table.queries:
                raise
            raise InputError(
                f"{error} The output is incomplete: it ends before query {table.queries}."
            ) from None
