"""Identifiers, groups, codes and text, and the options that override a guess."""

import numpy as np
import pandas as pd
import pytest
from tables import as_text, shop_rows, with_cell, write

from vicinal import InputError
from vicinal.data.match import read_labeled_rows
from vicinal.data.options import FileFormat
from vicinal.data.read import read_training_data

ROWS = shop_rows()
TEXT = as_text(ROWS)
RNG = np.random.default_rng(0)


def table(cells, heading=None):
    rows = [[cell, i % 7 / 2, i % 2] for i, cell in enumerate(cells)]
    return as_text([[heading, "x", "y"], *rows] if heading else rows)


@pytest.mark.parametrize(
    ("cells", "heading"),
    [
        (RNG.choice(RNG.integers(10**5, 10**7, 1000), 300), None),
        ([f"P{i // 3:04}" for i in range(300)], None),
        ([i // 3 for i in range(300)], "store_id"),
        ([i // 3 for i in range(300)], "Account No."),
        ([i // 100 for i in range(1200)], "subject#"),
    ],
    ids=["unnamed numbers", "unnamed codes", "id", "number", "few subjects"],
)
def test_a_repeated_identifier_groups_the_rows_and_is_no_feature(read, cells, heading):
    data = read(table(cells, heading))
    assert data.schema.dropped == {heading or "1": "identifier"}
    codes = data.groups[heading or "1"]
    assert len(set(codes)) == len(set(cells)) == len(set(zip(codes, cells, strict=True)))


@pytest.mark.parametrize(
    "cells",
    [
        RNG.poisson(20_000, 300),
        RNG.integers(100, 900, 300) * 1000 - 1,
        np.sort(RNG.integers(10**4, 10**7, 300)),
        np.repeat(1_700_000_000 + RNG.integers(0, 10**7, 150), 2),
        np.arange(300) // 10,
    ],
    ids=["counts", "prices", "sorted amounts", "unix times", "a grid"],
)
def test_quantities_are_not_taken_for_identifiers(read, cells):
    data = read(table(cells))
    assert (data.schema.used, data.groups) == (["1", "2"], {})


def test_an_order_number_that_restarts_is_a_position_and_no_identifier(read):
    assert "order_no" in read(table([i % 20 + 1 for i in range(300)], "order_no")).schema.used
    assert "order_no" in read(table([i // 3 + 1 for i in range(300)], "order_no")).groups


def test_dates_in_an_index_are_pointed_out():
    frame = pd.DataFrame(
        {"x": np.arange(20) / 2, "y": [0, 1] * 10}, pd.date_range("2024", periods=20)
    )
    assert "reset_index()" in read_training_data(frame).notes[0]


def test_repeated_weights_in_a_later_column_are_a_feature(read):
    weights = RNG.choice(RNG.integers(10**5, 10**7, 500), 300)
    data = read(as_text([[i % 7, weight, i % 2] for i, weight in enumerate(weights)]))
    assert (data.schema.used, data.groups) == (["1", "2"], {})


def test_group_codes_agree_between_files_and_each_missing_cell_is_alone(read):
    data = read(table([7, 8, "", ""] * 5, "ward"), group="Ward")
    assert (data.schema.used, data.schema.group) == (["x"], "ward")
    codes = data.groups["ward"]
    assert len(set(codes)) == 2 + 10
    frame = pd.DataFrame({"ward": [8, None, 7], "x": 1, "y": 0})
    new = read_labeled_rows(frame, None, data.schema).groups["ward"]
    assert (new[0], new[2]) == (codes[1], codes[0])
    assert new[1] not in codes
    assert not read_labeled_rows(frame[["x", "y"]], None, data.schema).groups


def test_leading_zeros_make_codes_that_survive_a_spreadsheet(read):
    data = read(table(["02134", "10001", "00501"] * 10, "area"))
    assert data.schema.categories[0].levels == ("00501", "02134", "10001")
    assert "kinds={'area': 'number'}" in " ".join(data.notes)
    new = read_labeled_rows({"area": [2134], "x": [1], "y": [0]}, None, data.schema)
    assert new.examples.features.categories.tolist() == [[1]]
    assert not read(table(["01", "07", "12"] * 10, "month")).schema.categories


@pytest.mark.parametrize("heading", ["ZIP code", "store_id"])
def test_a_few_numbers_that_name_things_are_categories(read, heading):
    assert read(table([10001, 94110, 60601] * 10, heading)).schema.categories[0].name == heading


def test_messages_with_unbalanced_quotes_stay_one_to_a_row(read):
    # The first marks come late, and pair up as if they enclosed a cell.
    messages = [f"hello, friend, this is message number {i}" for i in range(1200)]
    messages[1100], messages[1105], messages[7] = '"never closed', 'never opened"', ""
    data = read("".join(f"{'ab'[i % 2]}\t{m}\n" for i, m in enumerate(messages)), target="1")
    assert data.examples.features.texts[:, 0].tolist() == messages


def test_text_without_spaces_is_still_text(read):
    assert read(table([f"包裹第{i}天才到而且已经坏了" for i in range(30)], "remark")).schema.texts


def test_a_tab_separated_file_may_still_be_quoted(read):
    cells = ['say "hi"', "two\nlines", "plain"]
    data = read(as_text([[cells[i % 3], i / 2, i % 2] for i in range(30)], delimiter="\t"))
    assert set(data.schema.categories[0].levels) == set(cells)


def test_a_kind_overrides_the_guess_and_keeps_the_column(read):
    schema = read(TEXT, kinds={"Order ID": "text", "change": "category", "city": "text"}).schema
    assert [column.name for column in schema.texts] == ["order_id", "city"]
    assert [column.name for column in schema.categories] == ["change"]
    assert not schema.dropped


def test_words_are_missing_in_a_column_declared_as_numbers(read, tmp_path):
    data = read(as_text(with_cell(ROWS, 2, "amount", "tbd")), kinds={"amount": "number"})
    assert "Words count as missing values in column 'amount' (1 row)" in " ".join(data.notes)
    for each in (data, read_labeled_rows(tmp_path / "table.csv", None, data.schema)):
        assert np.isnan(each.examples.features.numbers[:2, 0]).tolist() == [True, False]


def test_the_header_option_overrides_the_guess(read):
    rows = [[0.5, 1.5, 1], *([i / 2, i % 3, i % 2] for i in range(20))]
    assert read(as_text(rows), header=True).schema.names == ("0.5", "1.5", "1")
    rows[0] = [0, 1, 2]
    assert len(read(as_text(rows), header=False).examples) == 21


def test_new_files_inherit_what_was_said_about_the_training_file(read, tmp_path):
    rows = [["город", "x", "y"], *([["Уфа", "Омск"][i % 2], f"1,{i:03}", i % 2] for i in range(20))]
    content = ("a:b:c\n1:2:3\n" + as_text(rows, delimiter=":")).encode("cp1251")
    data = read(content, separator=":", decimal=",", skip=2, encoding="cp1251")
    assert data.examples.features.numbers[5, 0] == 1.005
    assert data.examples.lines[0] == 4
    for path in (tmp_path / "table.csv", write(tmp_path / "plain.csv", rows)):
        new = read_labeled_rows(path, None, data.schema).examples.features
        assert new.numbers.tolist() == data.examples.features.numbers.tolist()
        assert new.categories.tolist() == data.examples.features.categories.tolist()


def test_new_rows_may_lack_the_header_that_training_had(read, tmp_path):
    data, path = read(TEXT), write(tmp_path / "new.csv", ROWS[1:])
    new = read_labeled_rows(path, None, data.schema, FileFormat(header=False))
    assert new.examples.features.numbers.tolist() == data.examples.features.numbers.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": {"city": "number"}}, "no cell in it is a number"),
        ({"kinds": {"city": "date"}}, "where a date belongs"),
        ({"kinds": {"outcome": "text"}}, "`task`"),
        ({"kinds": {"city": "text"}, "drop": ["city"]}, "only one"),
        ({"group": "outcome"}, "is the target"),
        ({"time": "nope"}, "no column 'nope'"),
        ({"separator": "::"}, "one character"),
        ({"header": 0}, "True or False"),
        ({"skip": -1}, "0 or more"),
        ({"skip": 10**30}, "empty below the skipped lines"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(read, options, message):
    with pytest.raises(InputError, match=message):
        read(TEXT, **options)


@pytest.mark.parametrize("form", [np.asarray, list, lambda column: column.rename("answer")])
def test_the_column_that_the_labels_came_from_is_no_feature(form):
    frame = pd.DataFrame({"y": np.arange(30) % 3, "x": np.arange(30) / 2})
    schema = read_training_data(frame, form(frame.y)).schema
    assert (schema.target.name, schema.used) == ("y", ["x"])


def test_each_row_left_out_is_named(read):
    rows = ROWS
    for line in (3, 8, 9, 10):
        rows = with_cell(rows, line, "outcome", "")
    assert "lines 3, 8-10." in " ".join(read(as_text(rows)).notes)


def test_a_test_file_with_a_junk_line_and_other_labels_names_both(read, tmp_path):
    schema = read(as_text(ROWS[1:])).schema
    new = read_labeled_rows(write(tmp_path / "a", [["|1x3 junk"], *ROWS[1:]]), None, schema)
    assert len(new.examples) == 120
    assert "line 1 above the table" in new.notes[0]
    assert "'|1x3 junk'" in new.notes[0]
    dotted = write(tmp_path / "b", [[*row[:-1], "kept."] for row in ROWS[1:]])
    with pytest.raises(InputError, match=r"'kept\.' where the training rows have 'kept'"):
        read_labeled_rows(dotted, None, schema)
