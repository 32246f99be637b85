"""For generated tables, what is read is what was written, or the file is refused."""

import random
from dataclasses import replace

import numpy as np
import pytest
from tables import as_text, write

from vicinal import InputError
from vicinal.data.columns import numbers
from vicinal.data.dataset import NumberColumn
from vicinal.data.formats import csv, detect, grid
from vicinal.data.match import open_new_rows, read_features
from vicinal.data.options import GUESSED, Expected, FileFormat
from vicinal.data.table import Cells, Origin

SCALES = [(0, 1), (1, 9), (0, 900), (200, 5000), (1e4, 9e4), (-3e6, 3e6)]
AFFIXES = ["{}", "{}", "{}", "${}", "{} €", "{}%", "{}kg", "{} km/h", '="{}"', " {} "]
BLANKS = ["", "NA", "n/a", "-", "NULL"]


def spelling(rng):
    """A way to write numbers, as a function from a value to its cell and the value written."""
    decimal = rng.choice(".,")
    thousands = rng.choice(["", "", " ", "'", {".": ",", ",": "."}[decimal]])
    digits, affix, trims = rng.choice([0, 1, 2, 3, 5]), rng.choice(AFFIXES), rng.random() < 0.5

    def spell(value):
        text = f"{value:,.{digits}f}"
        text = text.rstrip("0").rstrip(".") if trims and digits else text
        cell = text.translate({ord(","): thousands, ord("."): decimal})
        return affix.format(cell), float(text.replace(",", ""))

    return spell


def column(rng, n_rows):
    spell, scale, gaps = spelling(rng), rng.choice(SCALES), rng.choice([0, 0.1])
    pairs = (
        (rng.choice(BLANKS), np.nan) if rng.random() < gaps else spell(rng.uniform(*scale))
        for _ in range(n_rows)
    )
    return list(zip(*pairs, strict=True))


def reads_two_ways(cells, separator):
    """Where every mark has three digits after it, the English reading is taken between commas.

    A point is also taken to start decimals between tabs and bars.
    """
    marked = [cell for cell in cells if {".", ","} & {*cell}]
    digits = ["".join(c for c in cell if c in "0123456789.,") for cell in marked]
    is_open = all(len(d) <= 7 and d[-4:-3] in ".," and d[0] != "0" and len(d) > 4 for d in digits)
    return bool(marked) and is_open and separator != ";"


def test_numbers_are_read_as_written_or_refused(read):
    rng, outcomes = random.Random(0), []
    for _ in range(400):
        columns, separator = [column(rng, 40) for _ in range(3)], rng.choice(",;\t|")
        rows = zip(*(cells for cells, _ in columns), "ab" * 20, strict=True)
        try:
            data = read(as_text([["p", "q", "r", "y"], *rows], delimiter=separator))
        except InputError as error:
            assert "`decimal`" in str(error)
            outcomes.append(False)
            continue
        outcomes.append(True)
        assert data.schema.used == ["p", "q", "r"]
        for found, (cells, values) in zip(data.examples.features.numbers.T, columns, strict=True):
            if not np.array_equal(found, values, equal_nan=True):
                assert reads_two_ways(cells, separator), cells
    assert np.mean(outcomes) > 0.8


def test_a_new_row_is_read_the_same_among_any_others_or_refused(read, tmp_path):
    def new(schema, cells, separator):
        rows = [["p", "x"], *([cell, 1] for cell in cells)]
        try:
            source = open_new_rows(write(tmp_path / "new", rows, delimiter=separator), schema)
            return [str(read_features(source, schema, []).numbers[0, 0])]
        except InputError:
            return []

    rng, n_compared = random.Random(1), 0
    others = ["1", "0,5", "0.5", "1,234", "1.234", "1,234.5", "1.234,5", "$3", "€3", "", "4%"]
    for _ in range(150):
        cells, separator = column(rng, 30)[0], rng.choice(",;\t")
        rows = ([cell, i % 7, i % 2] for i, cell in enumerate(cells))
        try:
            data = read(as_text([["p", "x", "y"], *rows], delimiter=separator))
        except InputError:
            continue
        assert new(data.schema, cells, separator) == [str(data.examples.features.numbers[0, 0])]
        first, separator = rng.choice([cells[0], "8,512", "8.512"]), rng.choice(",;\t")
        batches = ([first, *rng.sample(others, count)] for count in (0, 1, 1, 1, 2, 3))
        answers = [value for batch in batches for value in new(data.schema, batch, separator)]
        assert len({*answers}) <= 1
        n_compared += len(answers) > 1
    assert n_compared > 50


KINDS = [
    lambda rng, i: rng.randrange(5),
    lambda rng, i: rng.choice([rng.randrange(-999, 99_999), ""]),
    lambda rng, i: rng.gauss(0, 1) * 10 ** rng.randrange(-20, 20),
    lambda rng, i: rng.choice([round(rng.uniform(0, 99), 2), "NA"]),
    lambda rng, i: f"{rng.randrange(3000):04}",
    lambda rng, i: rng.choice(["1.10", "1.1", "True", " a ", "b, c", 'say "d"', ""]),
    lambda rng, i: rng.choice(["TRUE", "false"] if i > 99 else ["007", "7"]),
    lambda rng, i: f"name {i}",
    lambda rng, i: f"2024-01-{rng.randrange(1, 29):02} 10:{i % 60:02}",
]
HEADER = ["p", "q", "r", "y"]
FLAWS = [
    *([] for _ in range(8)),
    *([HEADER], [[""] * 4], [[]], [["Part two", "", "", ""]], [[1, 2]], [[1, 2, 3, 4, 5]]),
    *(
        [["two\nlines", 1, 2, 0]],
        [["soon", "1,5", "inf", 1]],
        [["Total", 1, 2, ""]],
        [["1.000"] * 4],
    ),
]


def test_plain_decimal_commas_are_read_as_the_careful_reader_reads_them(monkeypatch):
    def outcome(cells, known):
        found = numbers.read_numbers(cells, known)
        values, strays = str(found.values.tolist()), found.strays.tolist()
        return found._replace(cells=None, values=values, strays=strays)

    usual = [
        "1,5",
        "-0,25",
        "1,234",
        "0,123",
        "7",
        "007",
        "1,3",
        "3",
        "1",
        "2,5e-05",
        "",
        "NA",
        "-",
    ]
    odd = ["1,", ",5", "1,234e5", "1.5", "1,2,3", "1,5\n2", "+1,5", "1_0,5", "-9,999", "1,5 kg"]
    columns = [None, *(NumberColumn("x", "", *marks) for marks in [("", ""), ",.", ".,"])]
    rng, quick, used = random.Random(0), numbers._decimal_commas_as_points, 0
    for _ in range(3000):
        texts = rng.choices(usual, k=rng.randrange(1, 5)) + rng.choices(odd, k=rng.random() < 0.3)
        codes = rng.choice([None, None, ("7",), ("-9,999",)])
        said = FileFormat(decimal=rng.choice([None, None, ",", "."]), missing=codes)
        origin = replace(Origin.counted("x", len(texts)), file_format=said, separator=";")
        cells, known = Cells("x", np.array(texts, object), origin), rng.choice(columns)
        used += quick(texts, cells, known) is not None
        with monkeypatch.context() as patch:
            patch.setattr(numbers, "_decimal_commas_as_points", lambda *_: None)
            expected = outcome(cells, known)
        assert outcome(cells, known) == expected, texts
    assert used > 200


@pytest.mark.parametrize("odd", [" 1.50 ", "", "1" * 32, "1" * 33, "\xa01", "1\x1c", "\u0663", "?"])
def test_the_bulk_parser_keeps_each_numeral_as_it_is_written(tmp_path, monkeypatch, odd):
    monkeypatch.setattr(csv, "FEWEST_BULK_BYTES", 0)
    monkeypatch.setattr(csv, "_SAMPLED_LINES", 1)
    monkeypatch.setattr(grid.Grid, "read_columns", None)
    numerals = [f"{i}.50" for i in range(300)]
    numerals[7] = odd
    path = tmp_path / "numerals.csv"
    path.write_text("a,b\n" + "".join(f"{each},x\n" for each in numerals), "utf-8")
    table = detect.read_file(path, GUESSED, Expected(verbatim=True))
    assert table.columns[0].values.tolist() == [each.strip() for each in numerals]


@pytest.mark.parametrize("separator", [",", "\t"])
def test_the_bulk_parser_agrees_with_the_careful_one(read, monkeypatch, separator):
    def outcome(content, fewest_bytes):
        monkeypatch.setattr(csv, "FEWEST_BULK_BYTES", fewest_bytes)
        try:
            data = read(content)
        except InputError as error:
            return str(error)
        parts = [*vars(data.examples.features).values(), data.examples.targets, data.examples.lines]
        return data.schema, data.notes, [str(each.tolist()) for each in parts]

    parse, used, rng = csv._parse_blocks, [], random.Random(2)
    monkeypatch.setattr(
        csv, "_parse_blocks", lambda *arguments: used.append(1) or parse(*arguments)
    )
    monkeypatch.setattr(csv, "_BLOCK_BYTES", 1)
    for _ in range(80):
        kinds = [*rng.choices(KINDS, k=3), rng.choice(KINDS[:4])]
        rows = [[kind(rng, i) for kind in kinds] for i in range(300)]
        at = rng.choice([150, 300])
        rows[at:at] = rng.choice(FLAWS)
        content = as_text([HEADER, *rows], delimiter=separator, quoting=rng.choice([0, 1]))
        assert outcome(content, 0) == outcome(content, 10**9)
    assert len(used) > 50
