"""Amounts of memory: how users write them, and how much this process may still take."""

import ctypes
import re
import sys
from numbers import Real
from pathlib import Path

from vicinal.base.cgroups import memory_caps, read_if_there
from vicinal.base.errors import InputError

LEAST_MEMORY = 10**6
_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)


class TooLittleMemoryError(InputError):
    """The input is valid, but does not fit in the memory that is allowed."""


def checked_memory(memory: object) -> int | None:
    """Bytes, from a number of them or from a text such as "500MB", "2G" or "1.5 GiB"."""
    if memory is None:
        return None
    amount = memory
    if isinstance(memory, str) and (found := _AMOUNT.fullmatch(memory)):
        amount = float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2].lower())
    if not isinstance(amount, Real) or not LEAST_MEMORY <= float(amount) < 2.0**63:
        raise InputError(
            f"The memory must be an amount of at least 1MB, such as '500MB' or '2GB', "
            f"not {memory!r}."
        )
    return int(float(amount))


def available_memory() -> int:
    """The bytes free on this machine, or less under a container's or a shell's cap."""
    return max(2 * LEAST_MEMORY, min([_free_on_machine(), *_room_under_caps()]))


def _free_on_machine() -> int:
    # Importing psutil takes as long as loading 50 MB, so Linux is asked directly.
    if found := re.search(r"MemAvailable:\s*(\d+)", read_if_there(Path("/proc/meminfo"))):
        return 1024 * int(found[1])
    import psutil

    return psutil.virtual_memory().available


def _room_under_caps() -> list[int]:
    """Return the bytes left under each limit. Linux kills a process at one, and does not swap."""
    if sys.platform != "linux" or not (pages := read_if_there(Path("/proc/self/statm")).split()):
        return []
    import resource

    resident, shared, data = (int(pages[at]) * resource.getpagesize() for at in (1, 2, 5))
    most_data = resource.getrlimit(resource.RLIMIT_DATA)[0]
    rooms = [cap - (resident - shared) for cap in memory_caps()]
    if most_data > 0:  # -1 means no limit
        rooms.append(most_data - data)
    return rooms


def trim_heap() -> None:
    """Hand back the pages of freed arrays, of which glibc would keep tens of megabytes."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(ctypes.c_size_t(0))
