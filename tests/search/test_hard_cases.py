"""The inputs that trip up other searches, against their own high-precision reference."""

import runpy
from pathlib import Path

import numpy as np
import oracle
import pytest

from vicinal import Index
from vicinal.search.approximate import policy

SOURCE = Path(__file__).parents[3] / "shared" / "hard_cases.py"
if not SOURCE.exists():
    pytest.skip("the collection of hard cases is not here", allow_module_level=True)
HARD = runpy.run_path(str(SOURCE))  # unlike an import, this writes no bytecode


@pytest.mark.parametrize("name", HARD["CASES"])
def test_hard_case(name, route):
    rows, queries, k, metric = HARD["CASES"][name]()
    distances, indices = Index(rows, metric).query(queries, k)
    if name == "one_decimal_grid":  # its order depends on rounding, so the defining function rules
        oracle.assert_same((distances, indices), oracle.nearest(rows, queries, k))
    elif name in HARD["BEYOND_FLOAT64"] and np.finfo(np.longdouble).nmant <= 52:
        np.testing.assert_array_equal(indices, HARD["exact_indices"](rows, queries, k, metric))
    else:
        expected = HARD["oracle"](rows, queries, k, metric)
        np.testing.assert_array_equal(indices, expected[1])
        # Rounding a unit vector costs directions 1e-8 apart half of their digits.
        np.testing.assert_allclose(distances, expected[0], 1e-6 if metric == "cosine" else 1e-13)


@pytest.mark.parametrize("name", [name for name in HARD["CASES"] if name != "single_row"])
def test_hard_case_under_a_recall(name, monkeypatch):
    monkeypatch.setattr(policy.ApproximateSearch, "_why_exact", lambda *_: "")
    monkeypatch.setattr(policy, "_MOST_SHARE_OF_WORK", np.inf)
    rows, queries, k, metric = HARD["CASES"][name]()
    queries = np.resize(queries, (400, queries.shape[1]))
    distances, indices = Index(rows, metric, recall=0.9).query(queries, k)
    true_distances, true_indices = Index(rows, metric).query(queries, k)
    assert (distances >= true_distances).all() and (np.diff(np.sort(indices)) > 0).all()
    assert (indices[:, :, None] == true_indices[:, None]).any(axis=2).mean() >= 0.9
