"""The defining function and its order, written slowly and plainly."""

import numpy as np


def lane_sum(terms):
    """Eight lanes added in pairs, then the remaining columns one by one."""
    whole = terms.shape[1] // 8 * 8
    lanes = np.zeros((len(terms), 8))
    for start in range(0, whole, 8):
        lanes += terms[:, start : start + 8]
    while lanes.shape[1] > 1:
        lanes = lanes[:, 0::2] + lanes[:, 1::2]
    total = lanes[:, 0]
    for column in terms[:, whole:].T:
        total = total + column
    return total


def unit_rows(rows):
    rows = np.pad(rows.astype(np.float64), [(0, 0), (0, -rows.shape[1] % 8)])
    with np.errstate(all="ignore"):
        shrink = 1 / np.abs(rows).max(axis=1)
        return rows * (shrink / np.sqrt(lane_sum((rows * shrink[:, None]) ** 2)))[:, None]


def keys(rows, query, metric):
    if metric == "cosine":
        rows, query = (unit_rows(part)[:, : len(query)] for part in (rows, query[None]))
        return np.nan_to_num(keys(rows, query, "euclidean"), nan=2) / 2
    if metric == "inner_product":
        return 0.0 - lane_sum(rows.astype(np.float64) * query.astype(np.float64))
    gaps = np.abs(rows.astype(np.float64) - query.astype(np.float64))
    if metric == "chebyshev":
        return gaps.max(axis=1)
    return lane_sum(gaps if metric == "manhattan" else gaps * gaps)


def ranking(rows, query, metric, own=None):
    """Every row's distance and index, nearest first, without the row `own`."""
    row_keys = keys(rows, query, metric)
    order = np.argsort(row_keys, kind="stable")
    order = order[order != own]
    if metric == "cosine":
        return np.minimum(row_keys[order], 2), order
    return (np.sqrt(row_keys) if metric == "euclidean" else row_keys)[order], order


def nearest(rows, queries, k, metric="euclidean"):
    if queries is None:
        ranked = [ranking(rows, row, metric, own) for own, row in enumerate(rows)]
    else:
        ranked = [ranking(rows, query, metric) for query in queries]
    return tuple(np.array([part[:k] for part in parts]) for parts in zip(*ranked, strict=True))


def assert_same(found, expected):
    np.testing.assert_array_equal(found[1], expected[1], err_msg="indices")
    np.testing.assert_array_equal(found[0], expected[0], err_msg="distances")
