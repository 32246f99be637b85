"""Each metric's textbook formula, and data that suits it."""

import numpy as np
from scipy.spatial.distance import cdist

BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
SCIPY_NAMES = {
    "infinity": "chebyshev",
    "l1": "cityblock",
    "l2": "euclidean",
    "manhattan": "cityblock",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}


def sample(metric, size, width=11, seed=0):
    """Rows with many ties and some copies."""
    rng = np.random.default_rng(seed)
    if metric == "haversine":
        rows = rng.uniform(-1, 1, (size, 2)) * [np.pi / 2, np.pi]
    elif SCIPY_NAMES.get(metric, metric) in BOOLEAN:
        rows = rng.random((size, 6 * width + 1)) < 0.1
        rows[::17] = False
    else:
        rows = rng.integers(-1, 3, (size, width)).astype(float)
    if metric in ("nan_euclidean", "gower"):
        rows[rng.random(rows.shape) < 0.5] = np.nan
    rows[size // 2 : size // 2 + 5] = rows[1]
    return rows


def distances(metric, queries, rows, parameters):
    gaps = queries[:, None].astype(float) - rows
    if metric == "haversine":
        sines = np.sin(gaps / 2) ** 2
        cosines = np.cos(queries[:, :1]) * np.cos(rows[:, 0])
        return 2 * np.arcsin(np.sqrt(sines[..., 0] + cosines * sines[..., 1]))
    if metric == "inner_product":
        return -(queries @ rows.T)
    if metric in ("nan_euclidean", "gower"):
        with np.errstate(all="ignore"):
            shared = np.isfinite(gaps).sum(axis=2)
            if metric == "gower":
                found = np.nansum(abs(gaps) / parameters["ranges"], axis=2) / shared
            else:
                found = np.sqrt(np.nansum(gaps**2, axis=2) * rows.shape[1] / shared)
        return np.where(shared, found, np.inf)
    if metric == "braycurtis":  # SciPy's divisor lets signs cancel, and scikit-learn's does not
        sizes = cdist(abs(1.0 * queries), -abs(1.0 * rows), "cityblock", **parameters)
        return cdist(queries, rows, "cityblock", **parameters) / np.where(sizes, sizes, 1)
    found = cdist(queries, rows, SCIPY_NAMES.get(metric, metric), **parameters)
    return np.where(np.isnan(found), float(metric in ("cosine", "correlation")), found)


def ranked(table, own=False):
    """Each query's distances and indices, nearest first."""
    order = np.argsort(table, axis=1, kind="stable")
    if own:
        order = order[order != np.arange(len(table))[:, None]].reshape(len(table), -1)
    return np.take_along_axis(table, order, axis=1), order


def assert_radius_matches(index, queries, everything, rank=7):
    """A radius that equals a distance includes it, and the order is that of `query`."""
    radii = everything[0][:, rank]
    found = index.query_radius(queries, radii)
    for i, radius in enumerate(radii):
        near = everything[0][i] <= radius
        np.testing.assert_array_equal(found[1][i], everything[1][i][near])
        np.testing.assert_array_equal(found[0][i], everything[0][i][near])
