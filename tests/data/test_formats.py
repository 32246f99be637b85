"""Workbooks, Parquet, JSON and frames follow the rules of delimited text."""

import base64
import datetime
import gzip
import io
import json
import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import as_text

from vicinal import InputError
from vicinal.data import limits
from vicinal.data.match import read_labeled_rows
from vicinal.data.read import read_training_data
from vicinal.data.spelling import find_levels

HEADER = ["zip", "day", "amount", "count", "remark", "grade"]
ROWS = [
    [
        ["02134", "10001", "00501"][i % 3],
        datetime.date(2023, 1, 1) + datetime.timedelta(i * 11),
        None if i == 4 else i * 37 % 41 + 0.125,
        None if i == 5 else 1000 + i * 7 % 13,
        f"parcel {i} came late",
        ["007", "7"][i % 2],
    ]
    for i in range(40)
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
CSV = as_text([HEADER, *ROWS])
JSON_LINES = "".join(json.dumps(record, default=str) + "\n" for record in RECORDS)


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def parquet(table, **options):
    content = io.BytesIO()
    pq.write_table(table, content, **options)
    return content.getvalue()


def with_members(content, changes):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w", 8) as new:
        for name, member in ({name: old.read(name) for name in old.namelist()} | changes).items():
            new.writestr(name, member)
    return result.getvalue()


def assert_same(data, expected):
    for part in ("numbers", "categories", "dates", "texts", "target"):
        assert getattr(data.schema, part) == getattr(expected.schema, part)
    for part in ("numbers", "categories", "texts"):
        found, wanted = (getattr(each.examples.features, part) for each in (data, expected))
        np.testing.assert_array_equal(found, wanted)
    assert data.examples.targets.tolist() == expected.examples.targets.tolist()


BOOK = workbook(Data=[HEADER, *ROWS])
PARQUET = parquet(pa.Table.from_pylist(RECORDS))
FILES = {
    "workbook": BOOK,
    "workbook with a cover, a title and a margin": workbook(
        Cover=[["Orders"]],
        Data=[["Spring"], [], *([None, *row] for row in [HEADER, *ROWS])],
    ),
    "workbook with a remark below": workbook(Data=[HEADER, *ROWS, [], ["Source: our shop"]]),
    "parquet": PARQUET,
    "parquet with no dictionary": parquet(pa.Table.from_pylist(RECORDS), use_dictionary=False),
    "parquet with delta-encoded text": parquet(
        pa.Table.from_pylist(RECORDS),
        use_dictionary=False,
        column_encoding={"remark": "DELTA_BYTE_ARRAY"},
    ),
    "parquet with an index": parquet(
        pa.Table.from_pandas(pd.DataFrame(RECORDS, index=[i * i for i in range(40)]))
    ),
    "json lines": JSON_LINES,
    "gzipped json lines": gzip.compress(JSON_LINES.encode()),
    "json list": json.dumps(RECORDS, default=str, indent=2),
}
FRAMES = {
    "pandas": lambda: pd.DataFrame(RECORDS).astype({"day": "datetime64[s]"}),
    "polars": lambda: pl.DataFrame(RECORDS),
    "lazy polars": lambda: pl.DataFrame(RECORDS).lazy(),
    "arrow": lambda: pa.Table.from_pylist(RECORDS),
}


@pytest.mark.parametrize("form", FILES)
def test_a_file_of_any_format_reads_as_its_csv_does(read, form):
    data = read(FILES[form])
    assert_same(data, read(CSV))
    assert data.schema.target.classes == ("007", "7")


@pytest.mark.parametrize("form", FRAMES)
def test_a_frame_reads_as_its_csv_does_for_training_and_as_new_rows(read, form):
    expected = read(CSV)
    assert_same(read_training_data(FRAMES[form]()), expected)
    assert_same(read_labeled_rows(FRAMES[form](), None, expected.schema), expected)


def test_polars_labels_keep_their_type():
    frame = pl.DataFrame({"x": np.arange(30) / 2})
    for labels in ([True, False, None], [3, 5, None]):
        data = read_training_data(frame, pl.Series(labels * 10))
        assert list(map(repr, data.schema.target.classes)) == sorted(map(repr, labels[:2]))


@pytest.mark.parametrize("sheet", ["later rows", "Later_Rows", 2])
def test_a_sheet_is_chosen_by_name_or_number_and_inherited(read, tmp_path, sheet):
    content = workbook(First=[HEADER, *ROWS], Later_Rows=[["Title"], HEADER, *ROWS[:20]])
    assert "`sheet` picks another: 'Later_Rows'" in read(content).notes[0]
    data = read(content, sheet=sheet)
    assert data.examples.lines.tolist() == list(range(3, 23))
    assert len(read_labeled_rows(tmp_path / "table.csv", None, data.schema).examples) == 20


def test_numbers_typed_as_text_have_a_mark_that_does_not_change_true_numbers(read):
    rows = [[f"{i},5", f"1.{i:03}", "9,5" if i > 3 else i + 0.125, i % 2] for i in range(30)]
    content = workbook(Data=[["a", "b", "c", "y"], *rows])
    with pytest.raises(InputError, match=r"column 'b' holds '1.000'.*`decimal`"):
        read(content)
    assert read(content, decimal=",").examples.features.numbers[3].tolist() == [3.5, 1003, 3.125]


def test_json_objects_may_nest_and_lack_keys(read):
    records = [{"size": {"cm": i / 2}, "y": i % 2} for i in range(20)]
    records[3] = {"y": 1, "tags": ["a", "\ud800"]}
    data = read("\n\n".join(map(json.dumps, records)), target="y")
    assert data.schema.used == ["size.cm", "tags"]
    assert np.isnan(data.examples.features.numbers[:, 0]).tolist() == [i == 3 for i in range(20)]
    assert data.examples.lines[:3].tolist() == [1, 3, 5]


def test_parquet_columns_of_records_are_left_out_by_name(read):
    data = read(parquet(pa.Table.from_pylist([{"parts": {"a": 1}} | each for each in RECORDS])))
    assert "Left out 'parts'" in data.notes[0]


def test_parquet_keeps_categories_and_reads_decimals_as_numbers(read):
    frame = pd.DataFrame({"size": pd.Categorical(["1", "2", "3"] * 10), "y": [True, False] * 15})
    frame.insert(0, "price", [Decimal(i) / 4 for i in range(30)])
    data = read(parquet(pa.Table.from_pandas(frame)))
    assert data.examples.features.numbers[:, 0].tolist() == [i / 4 for i in range(30)]
    assert data.schema.categories[0].levels == ("1", "2", "3")
    assert data.schema.target.classes == (False, True)


def test_parquet_without_pyarrow_says_how_to_install_it(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        read(PARQUET)


BAD_FILES = {
    "no sheet 'Other'.*'Data'": (BOOK, {"sheet": "Other"}),
    "has no sheets": (CSV, {"sheet": "Data"}),
    "is empty": (workbook(Data=[]), {}),
    "damaged or incomplete": (BOOK[:-40], {}),
    "is damaged or not a workbook": (b"\xd0\xcf\x11\xe0" + bytes(600), {}),
    "row 2: .*infinite": (workbook(Data=[HEADER, ["1", None, "inf", 1, "", "7"], *ROWS]), {}),
    r"damaged or incomplete \(.*[Pp]arquet": (PARQUET[:-40], {}),
    "line 41 is not valid JSON": (JSON_LINES + '{"zip": 1,}\n', {}),
    "line 1 is not valid JSON": ("```json\n" + JSON_LINES, {}),
    "line 41 is not an object": (JSON_LINES + "[1]\n", {}),
    "nested too deeply": ('{"a":' * 100_000, {}),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files_get_a_message_that_names_the_cause(read, message):
    content, options = BAD_FILES[message]
    with pytest.raises(InputError, match=message):
        read(content, **options)


def sheet_of(cells):
    return {"xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>"}


def test_a_far_cell_is_refused_before_its_rectangle_is_filled(read):
    cells = '<row><c r="A1"><v>1</v></c></row><row><c t="n" r="XFD1048576"><v>1</v></c></row>'
    with pytest.raises(InputError, match="1,048,576 rows and 16,384 columns"):
        read(with_members(BOOK, sheet_of(cells)))


LONG_TEXT = {"xl/sharedStrings.xml": f"<sst><si><t>{'a' * 30_000}</t></si></sst>"}
BOMBS = {
    "a huge member": lambda: with_members(BOOK, {"xl/styles.xml": " " * 2 * 10**6}),
    "one text in every cell": lambda: with_members(
        BOOK, LONG_TEXT | sheet_of('<row><c t="s"><v>0</v></c></row>' * 100)
    ),
    "a run of one number": lambda: parquet(pa.table({"x": np.zeros(200_000)})),
    "one text in every row": lambda: parquet(
        pa.table({"x": ["a" * 30_000] * 100}), compression="zstd"
    ),
}


@pytest.mark.parametrize("form", BOMBS)
def test_a_small_file_that_expands_hugely_is_refused(read, monkeypatch, form):
    monkeypatch.setattr(limits, "most_expanded_bytes", lambda *_: 10**6)
    with pytest.raises(InputError, match="expands to more than 1,000,000 bytes"):
        read(BOMBS[form]())


@pytest.mark.parametrize("content", [BOOK, PARQUET, JSON_LINES], ids=["xlsx", "parquet", "json"])
@pytest.mark.parametrize("limit", ["MOST_COLUMNS", "MOST_CELLS"])
def test_every_format_has_size_limits(read, monkeypatch, content, limit):
    monkeypatch.setattr(limits, limit, 4)
    with pytest.raises(InputError, match="the limit is 4"):
        read(content)


def test_old_parquet_dates_do_not_overflow(read):
    days = [datetime.datetime(9999 if i == 0 else 2020, 12, i + 1) for i in range(20)]
    table = pa.table({"until": days, "y": [0, 1] * 10})
    data = read(parquet(table, use_deprecated_int96_timestamps=True, store_schema=False))
    assert data.dates["until"].tolist() == [
        d.replace(tzinfo=datetime.UTC).timestamp() for d in days
    ]


def test_parquet_text_may_be_a_view(read):
    table = pa.Table.from_pylist(RECORDS)
    # A view differs only in the stored schema. pyarrow writes one itself from version 21 on.
    schema, content = table.schema.set(0, pa.field("zip", pa.string_view())), io.BytesIO()
    with pq.ParquetWriter(content, table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(schema.serialize())})
    assert_same(read(content.getvalue()), read(CSV))


def test_a_folder_of_parquet_parts_is_one_table(read, tmp_path):
    table, folder = pa.Table.from_pylist(RECORDS), tmp_path / "parts"
    for start, name in ((0, "part-2"), (15, "part-10")):
        (folder / "shop=a%20b").mkdir(parents=True, exist_ok=True)
        pq.write_table(table.slice(start, 15 + start), folder / "shop=a%20b" / f"{name}.parquet")
    (folder / "_SUCCESS").touch()
    data = read_training_data(folder, target="grade")
    assert_same(data, read(CSV))
    assert data.schema.dropped == {"shop": "constant"}


def test_a_sound_array_over_the_limit_is_refused_for_its_size(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", np.zeros((20, 10)))
    monkeypatch.setattr(limits, "MOST_ARRAY_BYTES", 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        read_training_data(tmp_path / "x.npy")


def test_a_code_that_is_written_with_an_exponent_is_the_same_level():
    levels = ["1e+06", "2500000", "3e5", "1.5e+00"]
    assert find_levels(["1000000", "2.5e+06", "300000", "1"], levels) == [0, 1, None, None]


@pytest.mark.parametrize(("dtype", "unit"), [(np.float16, 1000), (np.float32, 10**6)])
def test_codes_in_narrow_floats_are_spelled_as_in_a_file(dtype, unit):
    frame = pd.DataFrame({"code": np.array([0.1, unit, 2 * unit] * 10, dtype), "y": [0, 1] * 15})
    (column,) = read_training_data(frame, kinds={"code": "category"}).schema.categories
    assert column.levels == ("0.1", str(unit), str(2 * unit))
