"""No row or cell is lost unannounced."""

import io
import re

import numpy as np
import openpyxl
import pytest
from tables import as_text

from vicinal import InputError
from vicinal.data.match import read_labeled_rows

HEADER = ["site", "low", "high", "result"]
ROWS = [
    [["hill", "bay"][i // 5 % 2], i * 7 % 13 + 0.5, i * 5 % 11, ["ok", "bad"][i % 3 > 0]]
    for i in range(40)
]
NUMBERS = [row[1:3] for row in ROWS]
EMPTY = [""] * 4


def workbook(sheets, merged=(), colored=None):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if cell == "" else cell for cell in row])
    for cells in merged:
        sheet.merge_cells(cells)
    if colored:
        sheet[colored].fill = openpyxl.styles.PatternFill("solid", fgColor="FFFF00")
    book.save(content)
    return content.getvalue()


def padded(*cells):
    return [*cells, *EMPTY][:4]


LAYOUTS = {
    "units": ([HEADER, ["", "°C", "mm", ""], *ROWS], "second row of headings .* 2"),
    "questions and their ids": (
        [HEADER, ["Where?", "How low?", "How high?", "And?"], ["q1", "q2", "q3", "q4"], *ROWS],
        "second row of headings .* 3",
    ),
    "a stamp beside the title": (
        [["Survey", "", "", "Printed 2024-01-31"], HEADER, *ROWS],
        "above",
    ),
    "a date beside the title": (
        [["Survey", "2024-01-31", "", "p. 1"], EMPTY, HEADER, *ROWS],
        "above",
    ),
    "a stamp alone": ([["", "", "", "2024-01-31"], padded("Survey"), HEADER, *ROWS], "1-2 above"),
    "groups above whole headings": ([["", "Range", "", "Outcome"], HEADER, *ROWS], "above"),
    "a second titled block": (
        [padded("North"), HEADER, *ROWS[:20], EMPTY, padded("South"), HEADER, *ROWS[20:]],
        "repeated header .* 24-25",
    ),
    "a remark of two cells": ([HEADER, *ROWS, EMPTY, padded("Source:", "our log")], "remark .* 43"),
}


@pytest.mark.parametrize(
    "write", [as_text, lambda rows: workbook({"Log": rows})], ids=["csv", "xlsx"]
)
@pytest.mark.parametrize("form", LAYOUTS)
def test_the_rows_are_found_and_the_rest_is_named(read, tmp_path, form, write):
    rows, note = LAYOUTS[form]
    data = read(write(rows), target="result")
    assert data.schema.names == tuple(HEADER)
    assert any(re.search(note, each) for each in data.notes), data.notes
    for each in (data, read_labeled_rows(tmp_path / "table.csv", None, data.schema)):
        assert each.examples.features.numbers.tolist() == NUMBERS
    assert data.schema.categories[0].levels == ("bay", "hill")


@pytest.mark.parametrize("merged", [None, ["A1:A2", "B1:C1", "D1:D2"]], ids=["csv", "xlsx"])
def test_a_header_of_two_rows_is_joined(read, tmp_path, merged):
    rows = [["site", "Range", "", "result"], ["", "low", "high", ""], *ROWS]
    data = read(workbook({"Log": rows}, merged) if merged else as_text(rows))
    assert data.schema.names == ("site", "Range low", "Range high", "result")
    new = read_labeled_rows(tmp_path / "table.csv", None, data.schema)
    assert new.examples.features.numbers.tolist() == NUMBERS


def test_wordings_above_answers_in_words_are_no_row(read):
    rows = [["q1", "q2"], ["The room is", "The bed is"], *[["good", "bad"], ["bad", "good"]] * 20]
    assert read(as_text(rows)).schema.target.classes == ("bad", "good")


def test_a_first_row_with_one_odd_cell_is_a_row(read):
    with pytest.raises(InputError, match="line 2: column 'low' holds 'tbd'"):
        read(as_text([HEADER, ["hill", "tbd", "", "ok"], *ROWS]))


def test_rare_first_rows_are_rows(read, tmp_path):
    rows = [
        ["kind", "legs", "y"],
        *[["sea fish", "none at all", "cod"]] * 3,
        *[["cat", "four", "pet"], ["hen", "two", "farm"]] * 20,
    ]
    data = read(as_text(rows))
    (path := tmp_path / "new.csv").write_text(as_text([rows[0], *rows[3:]]))
    assert (len(data.examples), len(read_labeled_rows(path, None, data.schema).examples)) == (
        43,
        41,
    )


def test_a_stamp_in_every_column_gives_way_to_the_row_with_the_target(read):
    data = read(
        as_text([["Survey", "by Ann", "on Monday", "draft"], HEADER, *ROWS]), target="result"
    )
    assert data.schema.names == tuple(HEADER)


def test_a_whole_last_row_named_total_is_a_row(read):
    assert len(read(as_text([HEADER, *ROWS, ["Total", 1, 2, "ok"]])).examples) == 41


def test_ditto_marks_on_adjacent_lines_are_refused(read):
    with pytest.raises(InputError, match="line 42: a quotation mark"):
        read(as_text([HEADER, *ROWS]) + '",1.5,2,ok\n",2.5,3,bad\n')


def test_a_second_table_with_other_columns_is_refused(read):
    second = [EMPTY, padded("Costs"), ["item", "price", "count", "paid"], ["rope", 2, 3, "yes"]]
    with pytest.raises(InputError, match="line 44 seems to head a second table"):
        read(as_text([HEADER, *ROWS, *second]))


def test_merged_cells_hold_their_value_in_every_row(read):
    rows = [[row[0] * (i % 5 == 0), *row[1:]] for i, row in enumerate(ROWS)]
    merged = ["A1:D1", *(f"A{top}:A{top + 4}" for top in range(3, 43, 5))]
    data = read(workbook({"Log": [["Survey"], HEADER, *rows]}, merged))
    assert data.examples.features.categories[:, 0].tolist() == [row[0] == "hill" for row in ROWS]
    assert "8 merged ranges" in data.notes[0]


def test_a_colored_empty_cell_takes_no_room(read):
    assert len(read(workbook({"Log": [HEADER, *ROWS]}, colored="XFD1048576")).examples) == 40


def test_the_sheet_with_the_target_is_read(read, tmp_path):
    glossary = [["term", "meaning", "unit"], *([name, "see log", "-"] for name in HEADER * 4)]
    content = workbook({"Terms": glossary, "Log": [HEADER, *ROWS]})
    data = read(content, target="result")
    assert len(read_labeled_rows(tmp_path / "table.csv", None, data.schema).examples) == 40
    with pytest.raises(InputError, match="`sheet` picks another: 'Log'"):
        read(content, target="price")


def test_stray_quotation_marks_that_swallow_rows_are_refused(read):
    lines = [",".join(map(str, row)) for row in [HEADER, *ROWS]]
    lines[9], lines[12] = '"big,1,2,ok', '12",1,2,bad'
    with pytest.raises(InputError, match=r"line 10: a quotation mark .* up to line 13"):
        read("\n".join(lines))


def test_a_cell_of_several_lines_with_commas_is_one_cell(read):
    rows = [[f"Dear Ann, hello\nyours, no. {i}\nthanks, bye", "ab"[i % 2]] for i in range(30)]
    rows += [["one line\nand, so, on", "a"]]
    assert len(read(as_text([["letter", "y"], *rows])).examples) == 31


def test_whole_numbers_between_spaces_before_a_tab_are_columns(read):
    data = read("".join(f"{i % 7 + 40} {i % 5} {i % 3}\t{'ab'[i % 2]}\n" for i in range(30)))
    assert data.examples.features.numbers[4].tolist() == [44, 4, 1]


@pytest.mark.parametrize("gaps", [["   ", "   ", "\t"], ["\t", " ", " "], [" ", "\t\t", "\t"]])
def test_spaces_and_tabs_may_be_mixed(read, gaps):
    lines = []
    for i, (site, low, high, result) in enumerate(ROWS):
        a, b, c = gaps if "   " in gaps else np.roll(gaps, i // 7 % 2)
        lines.append(f'{low}{a}{high}{b}{result}{c}"{site} side"')
    data = read("\n".join(lines))
    assert data.examples.features.numbers.tolist() == NUMBERS
    assert data.schema.target.classes == ("bay side", "hill side")


def test_lines_that_had_to_be_skipped_in_training_are_skipped_again(read, tmp_path):
    data = read("40 4\n1,2\n" + as_text(ROWS), skip=2)
    assert len(read_labeled_rows(tmp_path / "table.csv", None, data.schema).examples) == 40


def test_the_sniffer_never_sees_a_long_cell(read, monkeypatch):
    import clevercsv

    sniff, seen = clevercsv.Sniffer.sniff, []
    monkeypatch.setattr(clevercsv.Sniffer, "sniff", lambda *a: seen.append(a[1]) or sniff(*a))
    assert (
        len(read("Title\n" + as_text([HEADER, ["ab" * 50_000, 1, 2, "ok"], *ROWS])).examples) == 41
    )
    assert max(map(len, seen[0].split("\n"))) < 100
