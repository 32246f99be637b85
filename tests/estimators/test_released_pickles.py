"""Pickles that a release wrote still load and answer as they did. Never regenerate them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats

PICKLES = sorted(Path(__file__).parent.glob("pickles-*/*.pickle"))


def test_the_samples_are_there():
    assert len(PICKLES) == 25


# Another scikit-learn than the one of that day warns of every estimator that it unpickles.
@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_pickle_answers_as_it_did(path):
    fitted, method, arguments, expected = pickle.loads(path.read_bytes())
    found = getattr(fitted, method)(*arguments)
    found = found.toarray() if sparse.issparse(found) else np.asarray(found)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
def test_a_released_pca_scores_rows():
    pca, _, (rows,), _ = pickle.loads(PICKLES[0].with_name("pca.pickle").read_bytes())
    expected = stats.multivariate_normal(pca.mean_, pca.get_covariance()).logpdf(rows)
    np.testing.assert_allclose(pca.score_samples(rows), expected)
