"""Amounts of memory: how users write them, and how much this process may still take."""

import re
from numbers import Real

from vicinal.base.cgroups import memory_caps
from vicinal.base.errors import InputError

LEAST_MEMORY = 10**6
_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)


class TooLittleMemoryError(InputError):
    """The input is sound, but does not fit."""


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
    import psutil

    process = psutil.Process()
    rooms, used = [psutil.virtual_memory().available], process.memory_info()
    if psutil.LINUX:  # which kills a process at its cap, where others would swap
        rooms += [cap - (used.rss - used.shared) for cap in memory_caps()]
        if (cap := process.rlimit(psutil.RLIMIT_DATA)[0]) > 0:
            rooms.append(cap - used.data)
    return max(2 * LEAST_MEMORY, min(rooms))
