"""The index file: the rows, their ids, the metric, its parameters, what was frozen, and a cache.

It is an archive whose dense rows are one array, and sparse ones the three of a CSR matrix. Gower's
mixed "cells" and string ids are the bytes of JSON lists. Every release must read earlier formats.
"""

import json
import operator
from collections.abc import Callable, Mapping
from dataclasses import asdict
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.archive import (
    Archive,
    damaged,
    in_folder,
    out_of_folder,
    read_archive,
    write_archive,
)
from vicinal.base.arrays import Array, is_sparse
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike
from vicinal.base.mapping import file_behind
from vicinal.base.memory import TooLittleMemoryError
from vicinal.search.approximate.policy import Frozen
from vicinal.search.approximate.ranking import Centroids
from vicinal.search.approximate.recall import RecallBound, check_recall
from vicinal.search.metrics.catalog import Metric, main_name
from vicinal.search.plan import Plan

_KIND, _FORMAT = "index", 3
_LACKING_IN_FORMAT: dict[int, dict[str, Any]] = {
    1: {"recall": None, "seed": 0, "frozen": None, "next_id": 0},
    2: {"next_id": 0},
    3: {},
}
_PARAMETER = "parameter."
_CSR_PARTS = ("data", "indices", "indptr")
_ROW_BYTES, _VALUE_BYTES = 128, 10  # at most what indexing adds to dense rows


class Stored(NamedTuple):
    """All that an index is made from."""

    rows: Any
    ids: Any  # None for the rows' numbers
    next_id: int
    metric: Metric
    parameters: Any
    recall: float | None
    seed: int
    frozen: Frozen | None = None
    screen: Mapping[str, Array] = MappingProxyType({})


def save_index(path: PathLike, stored: Stored) -> None:
    rows, ids, metric, parameters = stored.rows, stored.ids, stored.metric, stored.parameters
    if main_name(metric) == "pyfunc":
        raise InputError(
            "An index whose metric is a function cannot be saved, because the file holds no code. "
            "Save the rows and build the index again, or use pickle."
        )
    if is_sparse(rows):
        layout, arrays = "csr", {part: getattr(rows, part) for part in _CSR_PARTS}
    elif rows.dtype.kind == "O":
        layout, arrays = "cells", {"cells": _as_json(rows)}
    else:
        layout, arrays = "dense", {"rows": rows}
    # As arrays, numbers keep every bit, and p may be infinite, which JSON cannot say.
    arrays |= {_PARAMETER + key: np.asarray(value) for key, value in parameters.items()}
    if any(array.dtype.hasobject for array in arrays.values()):
        raise InputError("metric_params holds objects that cannot be saved. Give plain numbers.")
    if ids is not None:
        arrays |= {"string_ids": _as_json(ids)} if ids.dtype.hasobject else {"ids": ids}
    frozen, cells = frozen_parts(stored.frozen)
    content: dict[str, Any] = {"metric": metric, "layout": layout, "shape": [*map(int, rows.shape)]}
    content |= {"recall": stored.recall, "seed": stored.seed, "frozen": frozen}
    content["next_id"] = stored.next_id
    arrays |= in_folder("screen", stored.screen) | cells
    write_archive(path, Archive(_KIND, _FORMAT, content, arrays))


def load_index(path: PathLike, build: Callable[[Stored], None], plan: Plan) -> None:
    """Read an index file, and pass its content to `build`. What that refuses counts as damage.

    Dense rows whose index might exceed the budget come as a memory map.
    """

    def read(most_bytes: int) -> Archive:
        most_read = dict.fromkeys(("rows", "screen/"), most_bytes)
        return read_archive(path, _KIND, _FORMAT, most_read, plan.n_jobs)

    _, version, content, arrays = read((budget := plan.budget()) // 8)
    rows = np.atleast_1d(arrays.get("rows", []))
    if len(rows) * _ROW_BYTES + rows.size * _VALUE_BYTES > budget // 2 and not file_behind(rows):
        _, version, content, arrays = read(0)
    try:
        build(_stored({**_LACKING_IN_FORMAT[version], **content}, arrays))
    except TooLittleMemoryError:
        raise
    except (LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise damaged(path, _KIND) from error


def _stored(content: Mapping[str, Any], arrays: Mapping[str, Array]) -> Stored:
    if content["layout"] == "csr":
        from scipy.sparse import csr_array

        rows = csr_array(tuple(arrays[part] for part in _CSR_PARTS), shape=tuple(content["shape"]))
    elif content["layout"] == "cells":
        rows = np.array(json.loads(arrays["cells"].tobytes()), object)
    else:
        rows = arrays["rows"]
    if content["layout"] not in ("csr", "cells", "dense") or list(rows.shape) != content["shape"]:
        raise ValueError("the rows have another layout or shape")
    strings = arrays.get("string_ids")
    ids = arrays.get("ids") if strings is None else json.loads(strings.tobytes())
    parameters = {
        name.removeprefix(_PARAMETER): each if each.ndim and each.dtype == float else each.tolist()
        for name, each in arrays.items()
        if name.startswith(_PARAMETER)
    }
    settings = content["metric"], parameters, content["recall"], content["seed"]
    frozen, screen = read_frozen(content["frozen"], arrays), out_of_folder("screen", arrays)
    return Stored(rows, ids, operator.index(content["next_id"]), *settings, frozen, screen)


def _as_json(cells: Array) -> Array:
    return np.frombuffer(json.dumps(cells.tolist(), default=_plain_cell).encode(), np.uint8)


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, np.bool_ | np.integer | np.floating):
        return float(cell) if isinstance(cell, np.floating) else cell.item()
    raise InputError(
        f"The rows hold {cell!r}, and an index file stores only numbers, text and booleans. "
        "Convert that column first."
    )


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
