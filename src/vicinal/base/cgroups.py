"""The limits that a container sets through Linux's control groups, in version 1 or 2."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_GROUPS, _ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_caps() -> list[int]:
    """Return each limit on this process's memory, in bytes."""
    return [cap for (cap,) in _limits("memory", "memory.max", ["memory.limit_in_bytes"])]


@cache
def cpu_quotas() -> list[int]:
    """Return each limit on this process's CPU time, as a number of cores rounded up."""
    limits = _limits("cpu", "cpu.max", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return [math.ceil(quota / period) for quota, period in limits]


def _limits(controller: str, name: str, old_names: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for this process's group and each above it that has a limit."""
    for line in read_if_there(_GROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group, names = Path(path.lstrip("/")), old_names if controllers else [name]
            root = _ROOT / controller if controllers else _ROOT
            for folder in (root / each for each in (group, *group.parents)):
                words = [word for each in names for word in read_if_there(folder / each).split()]
                if words and all(map(str.isdigit, words)):  # "max" and -1 mean no limit
                    yield list(map(int, words))


def read_if_there(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
