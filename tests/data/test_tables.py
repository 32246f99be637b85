import gzip
import random

import numpy as np
import pytest
from tables import as_text, rewrite, shop_rows, with_cell, write

from vicinal import InputError
from vicinal.data import limits
from vicinal.data.formats.input_file import as_utf8
from vicinal.data.match import open_new_rows, read_features
from vicinal.data.options import FileFormat
from vicinal.data.points import read_points, read_queries
from vicinal.data.read import read_training_data

ROWS = shop_rows()
TEXT = as_text(ROWS)
NUMBERS = [[float(row[2]), float(row[3])] for row in ROWS[1:]]


def european(text):
    return f"{float(text):,.2f}".translate(str.maketrans(",.", ".,"))


def changed(column, change, **dialect):
    return as_text(rewrite(ROWS, column, change), **dialect)


SAME_TABLE = {
    "clean": TEXT,
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": as_text(ROWS, delimiter="\t").encode("utf-16"),
    "windows-1252": TEXT.encode("cp1252"),
    "gzip": gzip.compress(TEXT.encode()),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "semicolons": as_text(ROWS, delimiter=";"),
    "bars": as_text(ROWS, delimiter="|"),
    "spaces": as_text(ROWS, delimiter=" "),
    "all quoted, trailing spaces": as_text(ROWS, quoting=1, lineterminator=" \n"),
    "sep line": "sep=;\n" + as_text(ROWS, delimiter=";"),
    "title": "Orders, spring\n\nExported on Monday\n" + TEXT,
    "padded title": "Orders,,,,\n,,,,\n" + TEXT,
    "footer": TEXT + "\nSource: our shop\n",
    "totals": TEXT + "Total,,99,1,\n",
    "two files joined": as_text([*ROWS[:50], ROWS[0], *ROWS[50:]]),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "trailing separator on rows": as_text([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "row names": as_text([ROWS[0][1:], *ROWS[1:]]),
    "no header": as_text(ROWS[1:]),
    "decimal commas": as_text(
        rewrite(rewrite(ROWS, "amount", european), "change", european), delimiter=";"
    ),
    "currency": changed("amount", lambda text: f"${float(text):,.2f}"),
    "units": changed("amount", lambda text: f"{text} kg"),
    "minus sign": changed("change", lambda text: text.replace("-", "\N{MINUS SIGN}")),
    "brackets": changed("change", lambda text: f"({text[1:]})" if "-" in text else text),
    "stray spaces": changed("outcome", lambda text: f" {text}\N{NO-BREAK SPACE}"),
    "one label in capitals": as_text(with_cell(ROWS, 5, "outcome", ROWS[4][4].upper())),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    data = read(SAME_TABLE[form])
    schema, examples = data.schema, data.examples
    assert examples.features.numbers.tolist() == NUMBERS
    (city,) = schema.categories
    assert [city.levels[code] for code in examples.features.categories[:, 0]] == [
        row[1] for row in ROWS[1:]
    ]
    assert [schema.target.classes[code] for code in examples.targets] == [r[4] for r in ROWS[1:]]
    assert list(schema.dropped.values()) == ["identifier"]


def test_rows_remember_their_lines_and_skipped_lines_are_named(read):
    rows = with_cell(with_cell(ROWS, 2, "city", "two\nlines"), 4, "outcome", "")
    data = read("A title\n" + as_text(rows) + ",,,,\n")
    assert data.examples.lines[:3].tolist() == [3, 5, 7]
    notes = " ".join(data.notes)
    assert "'A title'" in notes
    assert "Left out 1 row with no target" in notes
    assert "line 6" in notes
    assert "1 empty row" in notes


@pytest.mark.parametrize(
    ("first", "has_header"),
    [
        (["2023", "2024", "kind"], True),
        (["0", "1", "2"], True),
        (["0.5", "7", "rare"], False),
        (["3", "4", "b"], False),
    ],
)
def test_a_first_row_of_numbers_is_a_header_only_if_it_looks_like_names(read, first, has_header):
    data = read(as_text([first, *([i % 7 + 2, i % 5 + 2, "ab"[i % 2]] for i in range(40))]))
    assert (data.schema.has_header, len(data.examples)) == (has_header, 41 - has_header)


@pytest.mark.parametrize("rule", ["-,-,-,-,-", "--------,----,------,,======"])
def test_dashes_under_the_header_are_no_row(read, rule):
    header, rows = TEXT.split("\n", 1)
    data = read(f"{header}\n{rule}\n{rows}")
    assert data.schema == read(TEXT).schema and data.examples.lines[0] == 3
    assert "dashes under the header" in data.notes[0] and "line 2" in data.notes[0]


def test_a_heading_may_also_be_a_value(read):
    rows = [["color", "size", "y"], *(["rgb"[i % 3], "sl"[i % 2], "yn"[i % 2]] for i in range(30))]
    assert read(as_text(rows)).schema.names == ("color", "size", "y")


@pytest.mark.parametrize("blank", ["", " ", "NA", "n/a", "?", "-", "NULL", "#DIV/0!"])
def test_a_missing_cell_leaves_a_number_column_numeric(read, blank):
    numbers = read(as_text(with_cell(ROWS, 2, "amount", blank))).examples.features.numbers
    assert np.isnan(numbers[0, 0])
    assert numbers[1:].tolist() == NUMBERS[1:]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["007", "7", "010"], ("007", "7", "010")),
        (["10", "9", "-1"], (-1, 9, 10)),
        (["a", "A", "Aa", "AA"], ("A", "a", "AA", "Aa")),
        (["None", "Mild"], ("Mild", "None")),
        (["EU", "NA", "APAC"], ("APAC", "EU", "NA")),
        (["yes", "no", "NA"], ("no", "yes")),
    ],
)
def test_labels_stay_as_written(read, labels, classes):
    rows = [["x", "y"], *([i * 1.5, labels[i % len(labels)]] for i in range(40))]
    assert read(as_text(rows)).schema.target.classes == classes


@pytest.mark.parametrize(
    ("value", "task"),
    [
        (lambda i: i % 3, "classification"),
        (lambda i: i % 30, "regression"),
        (lambda i: i % 5 / 2, "regression"),
        (lambda i: f"{i % 30:03}", "classification"),
    ],
)
def test_the_task_follows_the_target(read, value, task):
    rows = [["x", "y"], *([i * 1.5, value(i)] for i in range(90))]
    assert read(as_text(rows)).schema.target.task == task


def test_useless_columns_are_dropped_with_the_reason(read):
    rows = [["n", "same", "none", "day", "remark", "patient_id", "x", "z", "y"]]
    for i in range(60):
        remark = f"this is the remark of row {i}"
        rows.append([i, "a", "", f"{i % 28 + 1}/03/2024", remark, i // 2, i % 7, i % 5, i % 2])
    data = read(as_text(rows), drop=["Z"])
    assert data.schema.used == ["day", "remark", "x"]
    assert list(data.schema.dropped.values()) == [
        *("row number", "constant", "empty", "identifier", "as asked")
    ]
    assert list(data.groups) == ["patient_id"]
    assert np.diff(data.dates["day"][:28]).tolist() == [86400] * 27


def test_a_count_that_stands_alone_is_a_feature(read):
    assert read(as_text([["x", "y"], *([i, i**2] for i in range(30))])).schema.used == ["x"]


def test_tab_separated_text_keeps_its_stray_quotation_marks(read):
    cells = ['"open', 'say "hi" twice', "plain"]
    text = "".join(f"{cells[i % 3]}\t{i * 1.5}\t{i % 2}\n" for i in range(60))
    data = read(text)
    assert len(data.examples) == 60
    assert set(data.schema.categories[0].levels) == set(cells)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("cell", ["½", "°C", "€5", "é", "\x1b[0m±"])
def test_a_few_symbols_among_numbers_do_not_mislead_the_decoding(cell, encoding):
    text, notes = f'{cell},"b"\n0.654,{cell}\n', []
    assert as_utf8(text.encode(encoding), "t", None, None, notes) == text.encode()
    assert len(notes) == (encoding == "cp1252")


@pytest.mark.parametrize("known", ["gbk", "shift_jis", "cp1251", "utf-16-le"])
def test_new_rows_are_in_utf8_or_else_in_the_training_encoding(known):
    text = "a,b\n1,да\n"
    for encoding in (known, "utf-8", "utf-16"):
        assert as_utf8(text.encode(encoding), "t", None, known, []) == text.encode()


def test_a_name_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~$orders.csv").write_text(TEXT, "utf-8")
    assert len(read_training_data("~$orders.csv").examples) == len(NUMBERS)


@pytest.mark.parametrize(
    ("name", "message"),
    [("s3://bucket/a.csv", "is a URL"), ("1,2\n" * 500, "Cannot read|does not exist")],
    ids=["URL", "content"],
)
def test_a_string_that_is_no_path_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        read_training_data(name)


def test_queries_may_repeat_the_lines_that_were_skipped_above_the_rows(tmp_path):
    (path := tmp_path / "rows.csv").write_text('an "open,1,2\n"quote\na,b\n1.5,2\n3.5,7\n')
    rows = read_points(path, (), {}, FileFormat(skip=2), [])
    assert read_queries(path, rows.schema, FileFormat(), []).values.tolist() == [[1.5, 2], [3.5, 7]]


def test_another_encoding_is_flagged_and_can_be_named(read):
    content = changed("outcome", {"kept": "принят", "returned": "возврат"}.get).replace("ã", "a")
    assert "`encoding`" in read(content.encode("cp1251")).notes[0]
    classes = read(content.encode("cp1251"), encoding="cp1251").schema.target.classes
    assert classes == ("возврат", "принят")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n \n", {}, "is empty"),
        (as_text(ROWS[:1]), {}, "a header and no rows"),
        (as_text(ROWS[:6]), {}, "too few rows"),
        ("a\n" + "1\n2\n" * 9, {}, "only one column"),
        (TEXT, {"target": "outcom"}, "Did you mean 'outcome'"),
        (TEXT, {"drop": ["nope"]}, "no column 'nope'"),
        (TEXT, {"drop": ["city,amount"]}, "one column at a time"),
        (TEXT, {"drop": ["outcome"]}, "is the target"),
        (TEXT, {"drop": ["city", "amount", "change"]}, "no column to learn from"),
        (TEXT, {"target": "order_id"}, "120 classes in 120 rows"),
        (TEXT, {"task": "regression"}, "line 2: .* where a number belongs"),
        (TEXT, {"encoding": "klingon"}, "no text encoding"),
        (TEXT.encode("cp1252"), {"encoding": "utf-8"}, "not in the encoding"),
        ("A,B,C,D,E\n" + TEXT.replace("city", "Paris"), {"target": "outcome"}, "If line 2 is the"),
        (changed("outcome", lambda _: "kept"), {}, "only one class"),
        (as_text(with_cell(ROWS, 7, "amount", "-inf")), {}, "line 7: .* infinite"),
        (as_text(with_cell(ROWS, 7, "amount", "1e999")), {}, "line 7: .* infinite"),
        (as_text(with_cell(ROWS, 7, "amount", "about 5")), {}, "line 7: .*'about 5'"),
        (as_text(with_cell(ROWS, 7, "amount", "5%")), {}, "line 7: .*'5%'"),
        (as_text([*ROWS[:9], ROWS[9][:3], *ROWS[10:]]), {}, "line 10 has 3 cells"),
        (as_text([*ROWS[:9], [*ROWS[9], "x"], *ROWS[10:]]), {}, "line 10 has 6 cells"),
        (TEXT + 'A,"open,1,2,kept\n', {}, "line 122: .* quotation mark"),
        ("x;y\n" + "".join(f"1,{i}0;{i % 2}\n" for i in range(10, 40)), {}, "groups thousands"),
        ("x,y\n" + "".join(f"{i % 7},{i}e300\n" for i in range(30)), {}, "too large to average"),
        (gzip.compress(b"," * 11 * 10**6), {}, "a line of over"),
        (bytes(range(256)) * 4, {}, "neither an array nor text"),
        (gzip.compress(TEXT.encode())[:-20], {}, "damaged or incomplete"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_tables_get_a_message_that_names_the_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("limit", "what"),
    [
        ("MOST_LINES", "lines"),
        ("MOST_COLUMNS", "columns"),
        ("MOST_CELLS", "cells"),
        ("MOST_TEXT_BYTES", "bytes"),
    ],
)
def test_size_limits_are_enforced(read, monkeypatch, limit, what):
    monkeypatch.setattr(limits, limit, 4)
    with pytest.raises(InputError, match=f"{what}.* the limit is 4"):
        read(TEXT)


def test_a_gzip_bomb_is_refused(read):
    with pytest.raises(InputError, match="expands to more than"):
        read(gzip.compress(bytes(10**7)) * 100)


def test_mangled_tables_are_read_or_refused_but_never_crash(read):
    rng, outcomes = random.Random(0), set()
    pieces = [*(bytes([each]) for each in b'",;\t\n\r -.e%()\0\xff'), b"", b"1e400", b"1/2/2024"]
    for _ in range(200):
        content = bytearray(as_text(ROWS[: rng.choice([2, 15])]).encode())
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(content) + 1)
            content[at : at + rng.choice([0, 1, 9])] = rng.choice(pieces)
        try:
            outcomes.add(len(read(bytes(content)).examples) >= 10)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def new_features(tmp_path, schema, rows, **dialect):
    notes = []
    source = open_new_rows(write(tmp_path / "new.csv", rows, **dialect), schema)
    return read_features(source, schema, notes), notes


def test_new_rows_are_matched_by_name_and_may_hold_the_unknown(read, tmp_path):
    schema = read(TEXT).schema
    rows = [
        ["Change ", "extra", "CITY", "amount"],
        ["2", "x", "paris", ""],
        ["3", "", "Oslo", "$1"],
    ]
    features, notes = new_features(tmp_path, schema, rows)
    np.testing.assert_array_equal(features.numbers, [[np.nan, 2], [1, 3]])
    assert features.categories.tolist() == [[schema.categories[0].levels.index("Paris")], [-1]]
    assert "column 'city' (1 row). The first is 'Oslo' in" in notes[0] and "line 3" in notes[0]


@pytest.mark.parametrize("row", [ROWS[1], ROWS[1][:-1], ROWS[1][1:-1]])
def test_one_new_row_with_no_header_is_matched_by_position(read, tmp_path, row):
    features, _ = new_features(tmp_path, read(as_text(ROWS[1:])).schema, [row])
    assert features.numbers.tolist() == NUMBERS[:1]


def test_new_rows_that_look_like_a_count_are_not_a_header(read, tmp_path):
    schema = read(as_text([[i % 7, i % 5, i % 3, i % 2] for i in range(40)])).schema
    rows = [[1, 2, 3], [4, 4, 0]]
    assert new_features(tmp_path, schema, rows)[0].numbers.tolist() == rows


def test_a_single_new_column_may_have_a_space_in_its_name(read, tmp_path):
    schema = read(as_text([["body mass", "y"], *([i / 2, i % 2] for i in range(40))])).schema
    assert new_features(tmp_path, schema, [["body mass"], [1.5]])[0].numbers.tolist() == [[1.5]]


def test_new_rows_inherit_the_decimal_mark_where_they_show_none(read, tmp_path):
    schema = read(SAME_TABLE["decimal commas"]).schema
    rows = [["city", "amount", "change"], ["Paris", "1.234", "1,234"]]
    features, _ = new_features(tmp_path, schema, rows, delimiter=";")
    assert features.numbers.tolist() == [[1234, 1.234]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["city", "amount"], ["Paris", "1"]], "no column 'change'"),
        ([["city", "amount", "change"], ["Paris", "many", "1"]], "line 2: .*'many'"),
        ([["city", "amount", "change"], ["Paris", "5%", "1"]], "with no unit"),
    ],
)
def test_new_rows_that_do_not_fit_are_refused(read, tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        new_features(tmp_path, read(TEXT).schema, rows)


def test_amounts_mixed_with_many_words_never_pass_in_silence(read):
    rows = [ROWS[0], *([*row[:2], "n/d", *row[3:]] for row in ROWS[1:16]), *ROWS[16:]]
    with pytest.raises(InputError, match=r"line 2: .*'n/d'"):
        read(as_text(rows), target="amount")
    with pytest.raises(InputError, match=r"line 2: column 'amount' holds 'n/d'.*`missing`"):
        read(as_text(rows))
    numbers = read(as_text(rows), missing=["n/d"]).examples.features.numbers
    assert np.isnan(numbers[:15, 0]).all() and numbers[15:].tolist() == NUMBERS[15:]


def test_an_empty_cell_in_a_single_column_is_named(read, tmp_path):
    schema = read(TEXT, drop=["city", "change"]).schema
    _, notes = new_features(tmp_path, schema, [["amount"], [1], [""], [2]])
    assert "1 empty row" in notes[0]


def test_utf_8_is_preferred_even_where_it_holds_no_prose(read):
    data = read("x,y\n" + "".join(f"{i}\N{MINUS SIGN},{'ab'[i % 2]}\n" for i in range(40)))
    assert data.examples.features.numbers[:, 0].tolist() == [-i for i in range(40)]
