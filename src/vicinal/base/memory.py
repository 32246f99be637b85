"""Amounts of memory: how users write them, and how much this process may still take."""

import re
from numbers import Real
from pathlib import Path

from vicinal.base.errors import InputError

LEAST_MEMORY = 10**6
_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)
_GROUPS, _GROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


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
        rooms += [cap - (used.rss - used.shared) for cap in _group_caps()]
        if (cap := process.rlimit(psutil.RLIMIT_DATA)[0]) > 0:
            rooms.append(cap - used.data)
    return max(2 * LEAST_MEMORY, min(rooms))


def _group_caps() -> list[int]:
    """The limits of this process's control group and of those above it, in version 1 or 2."""
    caps = []
    for line in _GROUPS.read_text().splitlines() if _GROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(path.lstrip("/"))
            files = [_GROUP_ROOT / controllers / each / name for each in (group, *group.parents)]
            caps += [file.read_text().strip() for file in files if file.exists()]
    return [int(cap) for cap in caps if cap.isdigit()]
