import numpy as np
import pandas as pd
import pytest

import vicinal
from vicinal.data.formats.frames import wrap, wrap_labels

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["a", "b"])
LABELS = FRAME.a > 0


def test_labels_in_another_order_than_their_rows_are_refused():
    rows = FRAME.sort_values("b")
    with pytest.raises(vicinal.InputError, match="in another order"):
        vicinal.fit(rows, LABELS)
    model = vicinal.fit(rows, LABELS.loc[rows.index])
    with pytest.raises(vicinal.InputError, match="in another order"):
        model.evaluate(rows, LABELS)


@pytest.mark.parametrize(("dtype", "kind"), [("boolean", "b"), ("Int64", "i")])
def test_labels_with_missing_cells_keep_their_type(dtype, kind):
    model = vicinal.fit(FRAME, LABELS.astype(dtype).mask(FRAME.b > 1))
    answers = model.predict([[2, 0], [-2, 0]])
    assert (answers.dtype.kind, answers.tolist()) == (kind, [1, 0])


def test_one_row_may_be_a_series_and_a_flat_list_is_explained():
    model = vicinal.fit(FRAME, LABELS)
    assert model.predict(FRAME.iloc[3]).tolist() == [model.predict(FRAME)[3]]
    with pytest.raises(vicinal.InputError, match="list of rows"):
        model.predict([1.0, 2.0])


def test_durations_are_numbers():
    rows = FRAME.assign(a=pd.to_timedelta(FRAME.a, unit="D"))
    columns = vicinal.fit(rows, LABELS).to_dict()["columns"]
    assert (columns["used"], columns["categories"]) == (["a", "b"], [])


def test_labels_may_share_their_name_with_another_column():
    assert LABELS.name == "a"
    model = vicinal.fit(FRAME, LABELS, drop="a")
    assert model.predict(FRAME.to_numpy()).tolist() == model.predict(FRAME).tolist()
    with pytest.raises(vicinal.InputError, match="comes with no labels"):
        model.evaluate(FRAME)


def test_a_missing_cell_is_not_quoted_as_nan():
    cells = wrap_labels([1.0, None], "the labels")
    assert cells.cite(1).endswith("holds ''")


def test_dates_of_every_type_are_read_in_utc():
    pytest.importorskip("pyarrow")
    days = pd.Series(pd.to_datetime(["2024-01-31", None]))
    zoned = days.dt.tz_localize("UTC").dt.tz_convert("CET")
    arrow = [days.dt.date.astype(f"date{bits}[pyarrow]") for bits in (32, 64)]
    for series in (days, zoned, zoned.convert_dtypes(dtype_backend="pyarrow"), *arrow):
        assert wrap_labels(series, "days").values.tolist() == ["2024-01-31", ""]


def test_a_record_batch_and_a_tuple_of_records_keep_their_names():
    batch = pytest.importorskip("pyarrow").RecordBatch.from_pandas(FRAME)
    for rows in (batch, tuple(FRAME.to_dict("records"))):
        assert wrap(rows, "rows").as_table().names == ["a", "b"]


@pytest.mark.parametrize("rows", [[{"a": 1}, [2]], [{"a": 1}, 2], {"a": {1, 2}, "b": [1, 2]}])
def test_what_pandas_cannot_make_a_frame_of_is_an_input_error(rows):
    with pytest.raises(vicinal.InputError, match="is not a table"):
        wrap(rows, "rows")
