import json
from pathlib import Path

import numpy as np
import pytest

import vicinal

# Saved by an earlier release, with its answers. Never regenerate them: users hold such files.
# The embedders, from `tiny_models`, are frozen too, since a model holds a digest of their bytes.
FORMAT_2 = Path(__file__).with_name("format-2")
ANSWERS = json.loads((FORMAT_2 / "embedded-answers.json").read_text())


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("takes", ["texts", "pictures"])
def test_a_file_with_an_embedder_still_opens_and_answers_the_same(takes, moved, monkeypatch):
    if not moved:
        monkeypatch.chdir(FORMAT_2)  # the files name their embedders from there
    embed = FORMAT_2 / "embedders" / takes if moved else None
    model = vicinal.load(FORMAT_2 / f"embedded-{takes}.vicinal", embed=embed)
    then = ANSWERS[f"embedded-{takes}"]
    rows = then["rows"] if takes == "texts" else np.array(then["rows"], np.uint8)
    assert model.guarantee.bound == then["bound"]
    assert model.predict(rows).tolist() == then["predictions"]
    np.testing.assert_allclose(model.predict_proba(rows), then["shares"], atol=1e-4)
    nearest = model.explain(rows).query("rank == 1")
    np.testing.assert_allclose(nearest["distance"], then["distances"], atol=1e-5)
