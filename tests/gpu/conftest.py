import numpy as np
import pytest


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        import torch

        torch.set_num_threads(1)  # on tiny tensors, more would only wait for each other
        cards = ["cuda"] if torch.version.cuda and torch.cuda.is_available() else []
        metafunc.parametrize("device", ["torch:cpu", *cards])


@pytest.fixture
def matmul():
    """PyTorch's settings for products, put back afterwards. `monkeypatch` cannot undo these."""
    import torch

    settings, precision = torch.backends.cuda.matmul, torch.get_float32_matmul_precision()
    accumulation = settings.allow_fp16_accumulation
    yield settings
    settings.allow_fp16_accumulation = accumulation
    torch.set_float32_matmul_precision(precision)


@pytest.fixture(params=["resident", "streamed", "swept", "crowded"])
def device_route(request, monkeypatch):
    """Force each way through the device's search, on data too small to need it."""
    from vicinal.search.gpu import card, screen, tiles

    if request.param in ("streamed", "swept"):
        monkeypatch.setattr(card, "workspace_bytes", lambda _device: 150_000)
    if request.param == "streamed":
        monkeypatch.setattr(card, "resident_bytes", lambda _device: 20_000)
    if request.param in ("swept", "crowded"):
        monkeypatch.setattr(screen.DeviceScreen, "_shortlist_size", lambda _self, k: k)
        monkeypatch.setattr(tiles, "_MOST_CANDIDATES", 3000)
    if request.param == "crowded":
        monkeypatch.setattr(
            tiles.Tiles, "passing", lambda _self, queries, _: np.arange(len(queries)) % 2 * 1e9
        )
    return request.param
