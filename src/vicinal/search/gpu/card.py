"""All that differs between PyTorch's devices: their memory, and the matrix product."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from vicinal.base.threads import ForkSafeLock

_MOST_WORKSPACE = 2 << 30
_LEFT_TO_OTHERS = 1 << 30
_CPU_WORKSPACE, _CPU_RESIDENT = 32 << 20, 1 << 30

_locks: dict[str, ForkSafeLock] = {}


def torch_device(name: str) -> torch.device:
    return torch.device(name.removeprefix("torch:"))


@contextmanager
def exclusive_use(device: torch.device) -> Iterator[None]:
    """Let one thread at a time use a device, so that its memory holds only one tile."""
    with (
        _locks.setdefault(str(device), ForkSafeLock()).for_this_process(),
        torch.autocast(device.type, enabled=False),
    ):
        yield
        # The next thread may be on another stream.
        torch.get_device_module(device).synchronize(device)


def workspace_bytes(device: torch.device) -> int:
    """The bytes that one thread may fill with its tiles."""
    return min(_MOST_WORKSPACE, _free_bytes(device) // 2) if _is_card(device) else _CPU_WORKSPACE


def resident_bytes(device: torch.device) -> int:
    """The bytes that an index may hold for as long as it lives."""
    if not _is_card(device):
        return _CPU_RESIDENT
    free = _free_bytes(device)
    return max(0, free - max(free // 4, _LEFT_TO_OTHERS))


def product(queries: Tensor, rows: Tensor) -> Tensor:
    """queries @ rows.T from float16 to float32, with no sum in less than float32.

    PyTorch's settings are only read. With a float32 result, cuBLAS keeps even its partial sums in
    float32, whatever `allow_fp16_reduced_precision_reduction` says.
    """
    if not _is_card(rows.device):
        # A setting can make the CPU round float32 factors to bfloat16, but none touches float64.
        return torch.mm(queries.double(), rows.double().T).float()
    if torch.backends.cuda.matmul.allow_fp16_accumulation:
        # PyTorch refuses out_dtype then. If TF32 is on, it holds every float16 exactly.
        return torch.mm(queries.float(), rows.float().T)
    return torch.mm(queries, rows.T, out_dtype=torch.float32)


def _is_card(device: torch.device) -> bool:
    return device.type == "cuda"


def _free_bytes(device: torch.device) -> int:
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached
