"""What release 0.4.0 saved still opens and answers as it did. Never regenerate these files."""

import json
from pathlib import Path

import numpy as np
import pytest

import vicinal

MODELS = Path(__file__).parent / "model" / "format-3"
INDEXES = Path(__file__).parent / "search" / "format-3"


def answers(folder):
    saved = json.loads((folder / "answers.json").read_text(encoding="utf-8"))
    return [pytest.param(name, then, id=name) for name, then in saved.items()]


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize(("name", "then"), answers(MODELS))
def test_a_model(name, then, saved_again, tmp_path, monkeypatch):
    monkeypatch.chdir(MODELS.with_name("format-2"))  # which holds the embedder
    model = vicinal.load(MODELS / f"{name}.vicinal")
    if saved_again:
        model.save(tmp_path / "again")
        model = vicinal.load(tmp_path / "again")
    summary = model.to_dict()
    for key in ("guarantee", "recall", "columns", "links", "leaks"):
        assert summary[key] == then["summary"][key]
    for key in ("k", "scaling", "neural_share", "trend_share", "added_rows", "decision", "search"):
        assert summary["model"][key] == then["summary"]["model"][key]

    rows = np.array(then["rows"], np.uint8) if name == "pictures" else then["rows"]
    table = model.predict_table(rows, keep=[], **then["options"])
    for column, cells in then["table"].items():
        if isinstance(cells[0], float):
            np.testing.assert_allclose(table[column], cells, rtol=1e-4, atol=1e-4)
        else:
            assert list(map(str, table[column])) == cells


@pytest.mark.parametrize(("name", "then"), answers(INDEXES))
def test_an_index(name, then):
    index = vicinal.Index.load(INDEXES / f"{name}.index")
    distances, ids = index.query(then["queries"], k=3)
    assert ids.tolist() == then["ids"]
    np.testing.assert_allclose(distances, then["distances"], rtol=1e-12)
    assert [str(index.rows.dtype), len(index)] == then["rows"]
    if "next_id" in then:
        assert index.add(then["queries"][:1]).tolist() == [then["next_id"]]
