"""Asking for a device that is not there. A stand-in plays PyTorch, so these need none."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from vicinal import Index, InputError
from vicinal.search.gpu.devices import checked_device


@pytest.fixture
def pytorch_with(monkeypatch):
    def install(cards, cuda="13.0", current=0):
        found = SimpleNamespace(
            is_available=lambda: cards > 0,
            device_count=lambda: cards,
            current_device=lambda: current,
        )
        torch = SimpleNamespace(__version__="2.9", version=SimpleNamespace(cuda=cuda), cuda=found)
        monkeypatch.setitem(sys.modules, "torch", torch)

    return install


@pytest.mark.parametrize("name", ["cuda", "cuda:1", "torch:cpu"])
def test_missing_pytorch_names_the_extra(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r'needs PyTorch, .* pip install "\.\[gpu\]"'):
        Index([[0.0]], device=name)


def test_a_build_without_cuda(pytorch_with):
    pytorch_with(cards=1, cuda=None)  # as builds for AMD's cards report
    with pytest.raises(InputError, match=r"\(2.9\) was built without it. Install a CUDA build"):
        Index([[0.0]], device="cuda")


def test_no_card(pytorch_with):
    pytorch_with(cards=0)
    with pytest.raises(InputError, match="needs an NVIDIA GPU, and PyTorch finds none"):
        Index([[0.0]], device="cuda")


def test_a_card_past_the_last(pytorch_with):
    pytorch_with(cards=2)
    with pytest.raises(InputError, match=r"no device 'cuda:2'.* only 'cuda:0', 'cuda:1'\.$"):
        Index([[0.0]], device="cuda:2")


@pytest.mark.parametrize("name", ["gpu", "mps", "CUDA", "cuda:", "cuda:-1", "cuda:0 ", "", 0, True])
def test_an_unknown_name_is_refused_before_pytorch_is_needed(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="must be 'cpu', or 'cuda' or 'cuda:N'"):
        Index([[0.0]], device=name)


def test_names_settle_on_the_callers_current_card(pytorch_with):
    pytorch_with(cards=3, current=1)
    names = [checked_device(name) for name in ("cuda", "cuda:02", "torch:cpu")]
    assert names == ["cuda:1", "cuda:2", "torch:cpu"]
    assert [checked_device(name) for name in names] == names


def test_pytorch_is_not_imported_until_a_device_is_named():
    code = "import sys, vicinal.search.gpu.devices; from vicinal import Index; Index([[0]]); "
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)
