"""Which device a name stands for, and whether it is there."""

import importlib
import re
from typing import Any

from vicinal.base.errors import InputError

TORCH_CPU = "torch:cpu"
_CARD = re.compile(r"cuda(?::([0-9]{1,9}))?")
_WITHOUT = "or leave the device out to search on the CPU"


def checked_device(device: object) -> str | None:
    """Give "cuda:N" or "torch:cpu" for a usable name or `torch.device`, and None for the CPU."""
    name = str(device)
    if device is None or name == "cpu":
        return None
    if name == TORCH_CPU:
        _torch(name)
        return TORCH_CPU
    card = _CARD.fullmatch(name)
    if not card:
        raise InputError(
            f"The device must be 'cpu', or 'cuda' or 'cuda:N' for an NVIDIA GPU, not {device!r}."
        )
    torch = _torch(name)
    if torch.version.cuda is None:
        raise InputError(
            f"The device {name!r} needs PyTorch with CUDA, and this one ({torch.__version__}) was "
            f"built without it. Install a CUDA build of PyTorch, {_WITHOUT}."
        )
    if not torch.cuda.is_available():
        raise InputError(
            f"The device {name!r} needs an NVIDIA GPU, and PyTorch finds none. Check the driver "
            f"with nvidia-smi and the variable CUDA_VISIBLE_DEVICES, {_WITHOUT}."
        )
    # Each thread has a current device of its own, so the caller's is named here.
    ordinal = int(card[1]) if card[1] else torch.cuda.current_device()
    if ordinal >= (count := torch.cuda.device_count()):
        known = ", ".join(f"'cuda:{each}'" for each in range(count))
        raise InputError(f"There is no device {name!r}. PyTorch finds only {known}.")
    return f"cuda:{ordinal}"


def _torch(name: str) -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError as error:
        raise InputError(
            f"The device {name!r} needs PyTorch, which cannot be imported ({error}). Run "
            f'pip install ".[gpu]" in the clone of vicinal, {_WITHOUT}.'
        ) from None
