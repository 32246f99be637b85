"""Lists in cells, sparse matrices, and the formats of other toolkits."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from tables import as_text

import vicinal
from vicinal import InputError
from vicinal.components.read import read_measurements
from vicinal.data.match import read_labeled_rows
from vicinal.data.options import GUESSED
from vicinal.data.points import read_points
from vicinal.data.read import read_training_data
from vicinal.model.split.plan import plan_split

VECTORS = np.random.default_rng(0).normal(size=(200, 6)).round(3)
LABELS = np.where(VECTORS[:, 0] + VECTORS[:, 1] > 0, "left", "right")
FRAME = pd.DataFrame({"v": list(VECTORS), "y": LABELS})


def written(spell):
    return as_text([["v", "y"], *zip(map(spell, VECTORS), LABELS, strict=True)])


FILES = {
    "a list": written(np.ndarray.tolist),
    "NumPy's print": written(lambda v: np.array2string(v, max_line_width=30)),
    "NumPy's repr": written(lambda v: repr(v.astype(np.float32))),
    "a list of scalars": written(list),
    "quoted numbers": written(lambda v: [*map(str, v)]),
    "decimal commas": written(lambda v: f"[{'; '.join(map(str, v))}]".replace(".", ",")),
    "braces": written(lambda v: "{" + ",".join(map(str, v)) + "}"),
    "spaces": written(lambda v: " ".join(map(str, v))),
    "nested": written(lambda v: v.reshape(2, 3).tolist()),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "parquet": FRAME.to_parquet(),
    "parquet of a fixed size": pl.DataFrame({"v": VECTORS, "y": LABELS}).to_pandas().to_parquet(),
}
OBJECTS = {
    "pandas": FRAME,
    "lists": {"v": VECTORS.tolist(), "y": LABELS},
    "a matrix": {"v": VECTORS, "y": LABELS},
    "polars": pl.DataFrame({"v": VECTORS, "y": LABELS}),
    "arrow": pa.Table.from_pandas(FRAME),
}


@pytest.mark.parametrize("form", [*FILES, *OBJECTS])
def test_a_list_of_numbers_in_a_cell_is_a_vector(read, form):
    data = read(FILES[form]) if form in FILES else read_training_data(OBJECTS[form])
    assert data.schema.used == ["v"]
    assert data.examples.features.numbers.tolist() == VECTORS.tolist()


def test_a_model_of_vectors_is_that_of_their_array_and_takes_either(tmp_path):
    of_array = vicinal.fit(VECTORS, LABELS)
    vicinal.fit(FRAME).save(tmp_path / "m")
    model, expected = vicinal.load(tmp_path / "m"), of_array.predict_proba(VECTORS).tolist()
    for each, rows in ((model, FRAME), (model, VECTORS), (of_array, FRAME)):
        assert each.predict_proba(rows).tolist() == expected
    assert "v (6 numbers)" in str(model) and "[" in model.explain(FRAME[:1])["v"][0]


def test_a_coarse_column_beside_wide_vectors_makes_no_clusters():
    rng = np.random.default_rng(0)
    vectors, pay = rng.normal(size=(600, 3)) @ rng.normal(size=(3, 250)), rng.integers(20, 70, 600)
    data = read_training_data(
        {"v": vectors + rng.normal(size=(600, 250)), "pay": 1000 * pay, "y": vectors[:, 0] > 0}
    )
    assert not plan_split(data, 0, None, hold_out=True).provenance(None).links


def test_vectors_stand_beside_other_columns_and_in_the_report():
    frame = FRAME.assign(day=pd.date_range("2024", periods=200)[::-1], x=VECTORS[:, 1] ** 2)
    frame.at[3, "v"] = None
    model = vicinal.fit(frame, target="y", split="random")
    assert model.evaluation.error < 0.2
    assert "Vectors" in vicinal.diagnose(model).to_html()


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[1.5, 2]", "a list of 2 numbers"),
        ("[1 2 3 ... 4 5 6]", "cut short"),
        ("soon", "holds 'soon'"),
    ],
)
def test_a_cell_that_is_no_whole_vector_is_named(read, cell, message):
    with pytest.raises(InputError, match=f"line 202: .*{message}"):
        read(FILES["a list"] + as_text([[cell, "left"]]))


@pytest.mark.parametrize(
    "spell",
    [
        "555 {0}00 {0}123",
        "10.{0}.0.1",
        "1.{0}, beta",
        "{0}.5 - 9.5",
        "({0}.5, 10]",
        "[{0}, 10]",
        "[{0}]",
    ],
)
def test_other_digits_are_no_vector(read, spell):
    rows = ([spell.format(i % 9 + 1), i / 2, i % 2] for i in range(40))
    assert not read(as_text([["v", "x", "y"], *rows])).schema.vectors


def test_principal_components_are_of_the_vectors(tmp_path):
    FRAME.assign(stars=np.arange(200) % 5).to_parquet(path := tmp_path / "v.parquet")
    options = {"labels": None, "drop": (), "kinds": {}, "size": None, "file_format": GUESSED}
    data = read_measurements(path, target="y", **options)
    assert data.values.tolist() == VECTORS.tolist()
    assert data.left_out == {"y": "target", "stars": "beside vectors"}


def test_a_pair_of_coordinates_is_measured_beside_the_other_numbers(tmp_path):
    frame = pd.DataFrame(VECTORS[:, :3]).add_prefix("x").assign(place=list(VECTORS[:, 3:5]))
    frame.to_parquet(path := tmp_path / "v.parquet")
    assert read_points(path, (), {}, GUESSED, []).values.tolist() == VECTORS[:, :5].tolist()


MATRIX = np.where(np.abs(VECTORS) > 0.7, VECTORS, 0)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_file_is_its_matrix(tmp_path, form):
    sparse.save_npz(path := tmp_path / "x.npz", form(MATRIX))
    for rows in (path, form(MATRIX)):
        assert (
            read_training_data(rows, LABELS).examples.features.numbers.tolist() == MATRIX.tolist()
        )


def test_a_sparse_file_with_indices_out_of_range_is_refused(tmp_path):
    arrays = {
        "data": [1.0],
        "indices": [10**6],
        "indptr": [0, 1],
        "shape": [1, 2],
        "format": b"csr",
    }
    np.savez(tmp_path / "x.npz", **arrays)
    with pytest.raises(InputError, match="damaged sparse matrix"):
        read_training_data(tmp_path / "x.npz", [1])


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_rows_are_numbered_as_the_training_rows_were(read, tmp_path, zero_based):
    content, classes = io.BytesIO(), np.where(LABELS == "left", 1, -1)
    dump_svmlight_file(MATRIX, classes, content, zero_based=zero_based, comment="shapes")
    data = read(content.getvalue())
    np.testing.assert_allclose(data.examples.features.numbers, MATRIX, rtol=1e-15)
    assert data.schema.target.classes == (-1, 1)
    (path := tmp_path / "new").write_text(f"+1 {3 - zero_based}:2.5\n")
    new = read_labeled_rows(path, None, data.schema).examples
    assert (new.features.numbers.tolist(), new.targets.tolist()) == ([[0, 0, 2.5, 0, 0, 0]], [1])


def test_clock_times_after_a_number_are_no_libsvm(read):
    assert read("".join(f"{i % 3}\t12:{i + 10}\n" for i in range(30)), target="1").schema.dates


def test_arff_names_its_columns_or_is_refused_by_name(read):
    top = "% shapes\n@RELATION s\n@attribute 'the width' real\n@attribute kind {wide,tall}\n@data\n"
    data = read(top + "?,wide\n" + "2.5,wide\n1,tall\n" * 9)
    assert (data.schema.used, data.schema.target.classes) == (["the width"], ("tall", "wide"))
    np.testing.assert_array_equal(data.examples.features.numbers[:3, 0], [np.nan, 2.5, 1])
    with pytest.raises(InputError, match="ARFF"):
        read(top.replace("real", "string") + "a,wide\n")


PLAIN = pd.DataFrame({"a": VECTORS[:, 0], "b": VECTORS[:, 1], "y": LABELS})
DOCUMENTS = {
    **{how: PLAIN.to_json(orient=how) for how in ("split", "index", "columns", "values")},
    "table": PLAIN.to_json(orient="table", indent=1),
    "named rows": PLAIN.rename(index="r{}".format).to_json(orient="index"),
    "named rows by column": PLAIN.rename(index="r{}".format).to_json(),
    "lists": json.dumps(PLAIN.to_dict("list")),
    "under a key": json.dumps({"count": 200, "results": PLAIN.to_dict("records")}),
}


@pytest.mark.parametrize("form", DOCUMENTS)
def test_json_in_any_orientation_is_the_same_table(read, form):
    assert read(DOCUMENTS[form]).examples.features.numbers.tolist() == VECTORS[:, :2].tolist()


def test_json_rows_that_each_have_their_own_key_are_refused(read):
    with pytest.raises(InputError, match="4,001 different keys"):
        read("\n".join(json.dumps({f"k{i}": 1, "y": i % 2}) for i in range(4000)))
