"""The stored form of a frozen effort, in index files and model files."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from vicinal.base.arrays import Array
from vicinal.search.approximate.policy import Frozen
from vicinal.search.approximate.ranking import Centroids
from vicinal.search.approximate.recall import RecallBound, check_recall


def frozen_parts(frozen: Frozen | None) -> tuple[dict[str, Any] | None, dict[str, Array]]:
    if frozen is None or frozen.centroids is None:
        return frozen and asdict(frozen.recall), {}
    center, unit, points = frozen.centroids
    arrays = {"cells/center": center, "cells/unit": np.array([unit]), "cells/centroids": points}
    return asdict(frozen.recall), arrays


def read_frozen(content: Mapping[str, Any] | None, arrays: Mapping[str, Array]) -> Frozen | None:
    """Raise ValueError, TypeError or LookupError if the parts do not fit together."""
    if content is None:
        return None
    recall = RecallBound(**content)
    if not (check_recall(recall.asked) and str(recall)):
        raise ValueError("no recall was asked for")
    if recall.basis == "exact":
        return Frozen(recall, None)
    parts = [arrays[f"cells/{name}"] for name in ("center", "unit", "centroids")]
    center, (unit,), points = parts
    if not (
        all(each.dtype == np.float64 and np.isfinite(each).all() for each in parts)
        and points.shape == (recall.cells, len(center))
        and center.ndim == 1
        and unit > 0
        and isinstance(recall.probes, int)
        and 1 <= recall.probes <= recall.cells
    ):
        raise ValueError("the cells do not fit their record")
    return Frozen(recall, Centroids(center, float(unit), np.ascontiguousarray(points)))
