"""Principal components as a summary, in text or JSON, and as a folder of files."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vicinal.base.arrays import Floats
from vicinal.base.files import replacing
from vicinal.base.progress import task
from vicinal.base.wording import counted, option, percent
from vicinal.components import charts
from vicinal.components.measure import Components
from vicinal.data.pictures.files import picture_shape
from vicinal.learning.pca.centering import block_slices
from vicinal.learning.pca.solvers import TOLERANCE
from vicinal.render.charts import png_bytes
from vicinal.render.export import CsvColumn, csv_blocks
from vicinal.render.text import Line, name_list

_LISTED_AXES = 3
_LISTED_COLUMNS = 4


def summary(result: Components) -> dict[str, Any]:
    data, found, kept = result.data, result.found, result.kept
    return {
        "rows": len(result.rows),
        "width": data.values.shape[1],
        "columns": {"used": list(data.names), "dropped": data.left_out} if data.names else None,
        "colored_by": data.labels.name if data.labels else None,
        "filled_cells": data.filled_cells,
        "standardized": result.standardized,
        "components": kept,
        "share": float(result.cumulative_shares[kept - 1]),
        "shares": found.shares[:kept].tolist(),
        "standard_deviations": found.spreads[:kept].tolist(),
        "solver": found.solver,
        "notes": list(data.notes),
    }


def summary_lines(result: Components) -> Iterator[Line]:
    data, kept = result.data, result.kept
    yield "Data", f"{data.origin.name}: {_size(result)}"
    if data.names:
        yield "Used", name_list(data.names)
    for reason in dict.fromkeys(data.left_out.values()):
        names = [name for name, why in data.left_out.items() if why == reason]
        yield "Left out", f"{name_list(names)} ({reason})"
    if result.standardized:
        cure = f"{option('standardize', False)} turns that off, for columns that share a unit."
        yield "Scale", f"Each column was divided by its standard deviation. {cure}"
    elif not picture_shape(data.row_shape):
        cure = f"{option('standardize', True)} suits columns of different units."
        yield "Scale", f"The values were not rescaled. {cure}"
    share = percent(result.cumulative_shares[kept - 1])
    most = min(len(result.rows), data.values.shape[1])
    yield "Kept", f"{counted(kept, 'component')} of {most:,}, with {share} of the variance."
    for i in range(min(kept, _LISTED_AXES)):
        yield f"PC{i + 1}", percent(result.found.shares[i]) + _leading_columns(result, i)
    if result.found.solver == "randomized":
        yield "Accuracy", f"The randomized solver found each variance to within {TOLERANCE:.1%}."
    if data.labels:
        yield "Map", f"Colored by {data.labels.name!r}."
    elif "category" in data.left_out.values():
        yield "Map", f"{option('target', 'COL')} colors it by a column."
    yield from (("Note", note) for note in data.notes)


def write_results(result: Components, folder: Path) -> list[Path]:
    """Write the codes, the tables and the charts, and return their paths."""
    folder.mkdir(exist_ok=True)
    data = result.data
    # An array can be far larger than a table or a folder, so its codes are an array too.
    names = ["codes.csv" if data.is_table or data.beside else "codes.npy"]
    names += ["variance.csv", "variance.png", "map.png"]
    if picture_shape(data.row_shape):
        names += ["loadings.npz", "mean.png", "components.png", "reconstructions.png"]
    else:
        names += ["loadings.csv" if data.names else "loadings.npz", "loadings.png"]
    with task("Writing the results", len(names)) as advance:
        for name in names:
            with replacing(folder / name) as stream:
                made = FILES[name](result)
                stream.writelines([png_bytes(made)] if isinstance(made, Figure) else made)
            advance(1)
    return [folder / name for name in names]


def _size(result: Components) -> str:
    data, n_rows = result.data, len(result.rows)
    if sides := picture_shape(data.row_shape):
        return f"{counted(n_rows, 'picture')} of {sides[1]} x {sides[0]}"
    return f"{counted(n_rows, 'row')} of {counted(data.values.shape[1], 'number')}"


def _leading_columns(result: Components, number: int) -> str:
    names, axis = result.data.names, result.found.components[number]
    if not names or not result.found.spreads[number]:
        return ""
    order = np.argsort(-np.abs(axis), kind="stable")[:_LISTED_COLUMNS]
    large = [i for i in order if abs(axis[i]) >= np.abs(axis).max() / 3]
    shown = (f"{'column ' * names[i].isdecimal()}{names[i]} ({axis[i]:+.2f})" for i in large)
    return f", led by {', '.join(shown)}"


def _numbered(columns: Floats) -> list[CsvColumn]:
    return [(f"PC{number}", column) for number, column in enumerate(columns, 1)]


def _codes_csv(result: Components) -> Iterator[bytes]:
    beside = [(cells.name, cells.flat()) for cells in result.data.beside]
    return csv_blocks(beside, _numbered(result.codes(result.kept).T))


def _codes_npy(result: Components) -> Iterator[bytes]:
    values, header = result.data.values, io.BytesIO()
    dtype = np.dtype(np.float32 if values.dtype == np.float32 else np.float64)
    layout = {"descr": dtype.str, "fortran_order": False, "shape": (len(values), result.kept)}
    np.lib.format.write_array_header_1_0(header, layout)
    yield header.getvalue()
    for span in block_slices(len(values), result.kept):
        yield result.codes(result.kept, span).astype(dtype).tobytes()


def _variance_csv(result: Components) -> Iterator[bytes]:
    found = result.found
    columns: list[CsvColumn] = [
        ("component", np.arange(1, len(found.spreads) + 1)),
        ("standard_deviation", found.spreads),
        ("variance", found.variances),
        ("share", found.shares),
        ("cumulative_share", result.cumulative_shares),
    ]
    return csv_blocks([], columns)


def _loadings_csv(result: Components) -> Iterator[bytes]:
    found, names = result.found, np.array(result.data.names, object)
    columns = [("column", names), ("mean", found.mean), ("scale", found.scales)]
    return csv_blocks(columns, _numbered(found.components[: result.kept]))


def _loadings_npz(result: Components) -> Iterator[bytes]:
    found, stream = result.found, io.BytesIO()
    axes = found.components[: result.kept]
    np.savez(stream, mean=found.mean, scale=found.scales, components=axes)
    yield stream.getvalue()


FILES: dict[str, Callable[[Components], Iterator[bytes] | Figure]] = {
    "codes.csv": _codes_csv,
    "codes.npy": _codes_npy,
    "variance.csv": _variance_csv,
    "loadings.csv": _loadings_csv,
    "loadings.npz": _loadings_npz,
    "variance.png": charts.variance_curve,
    "map.png": charts.code_map,
    "loadings.png": charts.loadings_chart,
    "mean.png": charts.mean_picture,
    "components.png": charts.component_pictures,
    "reconstructions.png": charts.reconstructions,
}
