"""The manual's recipes for libraries too heavy for the suite. `make test-recipes` runs them."""

import re
from pathlib import Path

import numpy as np
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness
from umap import UMAP

MANUAL = Path(__file__).parents[2] / "docs" / "guides" / "scikit-learn.md"
X, y = make_blobs([200, 100, 40], n_features=10, random_state=0)


def follow(library):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.S)
    (code,) = (block for block in blocks if library in block)
    exec(code, names := {"X": X, "y": y})
    return names


def test_umap_builds_the_graph_that_it_would_by_itself():
    made = follow("umap")
    assert trustworthiness(X, made["embedding"]) > 0.9
    given = UMAP(precomputed_knn=(made["indices"], made["distances"]), n_epochs=0).fit(X)
    assert_allclose(given.graph_.toarray(), UMAP(n_epochs=0).fit(X).graph_.toarray(), atol=1e-3)


def test_scanpy_builds_the_graph_that_it_would_by_itself():
    made = follow("scanpy")
    made["scanpy"].pp.neighbors(own := made["scanpy"].AnnData(X))
    graphs = (cells.obsp["connectivities"].toarray() for cells in (made["cells"], own))
    assert_allclose(*graphs, atol=1e-3)


def test_smote_makes_the_rows_that_it_would_by_itself():
    made = follow("imblearn")
    assert np.bincount(made["y_balanced"]).tolist() == [200, 200, 200]
    assert_array_equal(made["X_balanced"], SMOTE(random_state=0).fit_resample(X, y)[0])
