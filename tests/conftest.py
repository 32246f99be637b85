import numpy as np
import pytest

from vicinal.search import plan, screen


@pytest.fixture(params=["scan", "screen", "projected"])
def route(request, monkeypatch):
    """Force each way of searching on data too small for the planner to choose it."""
    screened, projected = request.param != "scan", request.param == "projected"
    monkeypatch.setattr(plan.Planner, "_build_is_due", lambda self: screened and not self._screen)
    monkeypatch.setattr(plan.Planner, "_axes_would_pay", lambda self: projected)
    if projected:
        # Skewed axes on purpose: the bound must not rely on their being any good.
        def skewed_axes(rows, *_):
            axes = np.linalg.svd(
                screen.read_rows(rows, np.arange(min(rows.size, 50))).clip(-1e9, 1e9)[
                    :, : rows.width
                ],
                full_matrices=rows.size < 31,
            )[2]
            return axes[:31] + np.random.default_rng(0).normal(0, 1e-3, (31, rows.width))

        monkeypatch.setattr(screen, "choose_axes", skewed_axes)
        monkeypatch.setattr(screen, "_LEAF", 40)
    return request.param
