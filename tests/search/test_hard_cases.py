"""The inputs that trip up other searches, against their own high-precision reference."""

from functools import cache

import hard_cases
import numpy as np
import oracle
import pytest
from sweeps import sweep

from vicinal import Index
from vicinal.search.plan import forced_route


@cache
def reference(name):
    return hard_cases.oracle(*hard_cases.CASES[name]())


@pytest.mark.parametrize("name", hard_cases.CASES)
def test_hard_case(name, route):
    rows, queries, k, metric = hard_cases.CASES[name]()
    distances, indices = Index(rows, metric).query(queries, k)
    if name == "one_decimal_grid":  # its order depends on rounding, so the defining function rules
        oracle.assert_same((distances, indices), oracle.nearest(rows, queries, k))
    elif name in hard_cases.BEYOND_FLOAT64 and np.finfo(np.longdouble).nmant <= 52:
        np.testing.assert_array_equal(indices, hard_cases.exact_indices(rows, queries, k, metric))
    else:
        expected = reference(name)
        np.testing.assert_array_equal(indices, expected[1])
        # Rounding a unit vector costs directions 1e-8 apart half of their digits.
        np.testing.assert_allclose(distances, expected[0], 1e-6 if metric == "cosine" else 1e-13)


@pytest.mark.parametrize("name", [name for name in hard_cases.CASES if name != "single_row"])
@sweep("probing", ["quantized"], slow=["ivf"])
def test_hard_case_under_a_recall(name, probing):
    rows, queries, k, metric = hard_cases.CASES[name]()
    queries = np.resize(queries, (500, queries.shape[1]))
    with forced_route(probing):
        distances, indices = Index(rows, metric, recall=0.9).query(queries, k)
    true_distances, true_indices = Index(rows, metric).query(queries, k)
    assert (distances >= true_distances).all() and (np.diff(np.sort(indices)) > 0).all()
    assert (indices[:, :, None] == true_indices[:, None]).any(axis=2).mean() >= 0.9
