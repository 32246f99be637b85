"""How many threads vicinal may use."""

import os
from numbers import Integral
from typing import ClassVar

from threadpoolctl import LibController, register

from vicinal.base.cgroups import cpu_quotas
from vicinal.base.errors import InputError


def thread_count(n_jobs: int | None) -> int:
    """Return all cores for -1, all but one for -2, and so on, and at most 4 threads a core.

    None means all cores too, unless threadpoolctl or OMP_NUM_THREADS says otherwise.
    """
    known = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = min([known or 1, *cpu_quotas()])
    if n_jobs is None:
        outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        n_jobs = _Controller.limit or (int(outermost) if outermost.isdecimal() else 0) or cores
    elif not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return min(int(n_jobs), 4 * cores) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))


class _Controller(LibController):
    """Lets threadpoolctl limit vicinal's threads, as it does scikit-learn's OpenMP threads."""

    user_api, internal_api = "openmp", "vicinal"
    # threadpoolctl finds controllers by loaded libraries, and the kernels may load after the limit
    # is set. NumPy's library is there before any search.
    filename_prefixes = ("_multiarray_umath",)
    limit: ClassVar[int | None] = None

    def get_num_threads(self) -> int:
        return thread_count(None)

    def set_num_threads(self, threads: int) -> None:
        # A limit ends by setting the old number again, which must not outlive its cause.
        _Controller.limit = None
        if threads != thread_count(None):
            _Controller.limit = max(1, threads)

    def get_version(self) -> None:
        return None


register(_Controller)
