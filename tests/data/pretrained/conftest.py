import pytest

from vicinal.data.pretrained.model import OnnxGraph


@pytest.fixture
def runs(monkeypatch):
    """A list that grows by one each time a graph is run."""
    seen, run = [], OnnxGraph.run
    monkeypatch.setattr(OnnxGraph, "run", lambda *given: (seen.append(1), run(*given))[1])
    return seen
