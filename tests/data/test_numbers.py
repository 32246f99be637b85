"""A column of numbers is read once, from its own cells, or is refused by name."""

import numpy as np
import pandas as pd
import pytest
from tables import as_text, write

import vicinal
from vicinal import InputError
from vicinal.data.match import open_new_rows, read_features, read_labeled_rows
from vicinal.data.options import FileFormat
from vicinal.data.read import read_training_data

N = 60
AMOUNTS = [7 + i * 37 % N + (i % 4) / 4 for i in range(N)]
WHOLE = [100 + i * 37 % N for i in range(N)]


def table(cells, heading="v", **dialect):
    rows = ([cell, i % 7, "ab"[i % 2]] for i, cell in enumerate(cells))
    return as_text([[heading, "x", "y"], *rows], **dialect)


def first_column(data):
    assert data.schema.numbers[0].name == "v"
    return data.examples.features.numbers[:, 0].tolist()


def new_values(tmp_path, schema, cells, delimiter=",", **said):
    path = write(tmp_path / "new.csv", [["v", "x"], *([c, 1] for c in cells)], delimiter=delimiter)
    features = read_features(open_new_rows(path, schema, FileFormat(**said)), schema, [])
    return (features.categories if schema.categories else features.numbers)[:, 0].tolist()


SPELLINGS = {
    "a unit with no space": ([f"{v}kg" for v in AMOUNTS], AMOUNTS),
    "a unit in any case": ([f"{v}{['kg', ' KG'][i % 2]}" for i, v in enumerate(AMOUNTS)], AMOUNTS),
    "a plural": ([f"{v} day{'s' * (v != 1)}" for v in range(N, 0, -1)], [*range(N, 0, -1)]),
    "a ratio of units": ([f"{v}mg/dL" for v in AMOUNTS], AMOUNTS),
    "square meters": ([f"{v}m²" for v in WHOLE], WHOLE),
    "a unit of several words": ([f"${v} per month" for v in WHOLE], WHOLE),
    "marks out of ten": ([f"{v}/200" for v in WHOLE], WHOLE),
    "negative durations": (
        [pd.Timedelta(hours=v - 130) for v in WHOLE],
        [3600 * (v - 130) for v in WHOLE],
    ),
    "a currency code": ([f"USD {v}" for v in AMOUNTS], AMOUNTS),
    "at least": ([f"{v * 1000:,}+" for v in WHOLE], [v * 1000 for v in WHOLE]),
    "below a limit": (["<20" if v < 20 else v for v in AMOUNTS], [max(v, 20) for v in AMOUNTS]),
    "a formula's wrapper": ([f'="{v}"' for v in AMOUNTS], AMOUNTS),
    "an apostrophe": ([f"'{v}" for v in AMOUNTS], AMOUNTS),
    "hours and minutes": ([f"{v // 60}h {v % 60}m" for v in WHOLE], [60 * v for v in WHOLE]),
    "ISO durations": ([f"PT{v // 60}M{v % 60}S" for v in WHOLE], WHOLE),
    "pandas' durations": ([pd.Timedelta(hours=v) for v in WHOLE], [3600 * v for v in WHOLE]),
    "minutes or hours": (
        [f"{v} {['min', 'h'][i % 2]}" for i, v in enumerate(WHOLE)],
        [v * [60, 3600][i % 2] for i, v in enumerate(WHOLE)],
    ),
}


@pytest.mark.parametrize("form", SPELLINGS)
def test_decorated_numbers_are_numbers_as_features_targets_and_new_rows(read, tmp_path, form):
    cells, values = SPELLINGS[form]
    data = read(table(cells))
    assert first_column(data) == values
    assert new_values(tmp_path, data.schema, cells[5:6]) == values[5:6]
    assert read(table(cells), target="v").examples.targets.tolist() == values


REFUSED = {
    "two units": [f"{v}{['kg', 'lb'][i % 2]}" for i, v in enumerate(AMOUNTS)],
    "thousands and millions": [f"{v}{'kM'[i % 2]}" for i, v in enumerate(AMOUNTS)],
    "dollars in thousands and millions": [f"${v}{'kM'[i % 2]}" for i, v in enumerate(AMOUNTS)],
    "some in thousands": [f"{v}{'k' * (i % 3 > 0)}" for i, v in enumerate(AMOUNTS)],
    "a word in most rows": [*AMOUNTS[:25], *["not detected"] * 35],
    "points that may group": [f"{v * 9:,}".replace(",", ".") for v in WHOLE],
    "days and months": [f"{v}{'dm'[i % 2]}" for i, v in enumerate(AMOUNTS)],
    "both marks": [*AMOUNTS[2:], "2,5", "1.125"],
}


@pytest.mark.parametrize("target", ["v", "y"])
@pytest.mark.parametrize("form", REFUSED)
def test_numbers_that_cannot_be_read_are_refused_by_name(read, form, target):
    with pytest.raises(InputError, match=r"line \d+: column 'v' holds"):
        read(table(REFUSED[form]), target=target)


@pytest.mark.parametrize(
    "levels",
    [
        ["1", "2", "3", "1,2", "1,3", "2,3"],
        ["0", "1", "0,1", "0,2", "1,2"],
        ["1,2", "1,4", "2,3", "3,4"],
        ["<=50K", ">50K"],
        ["1st", "2nd", "3rd"],
        ["1", "1a", "2a", "3a"],
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABC"],
    ],
    ids=["ticked boxes", "boxes from 0", "two boxes", "limits", "ordinals", "stages", "seats"],
)
def test_codes_with_digits_are_no_numbers(read, levels):
    content = table(levels * 10)
    assert {*read(content).schema.categories[0].levels} == {*levels}
    assert {*map(str, read(content, target="v").schema.target.classes)} == {*levels}


def test_half_stars_with_decimal_commas_are_no_ticked_boxes(read):
    cells = ["1", "1,5", "2", "2,5", "3", "3,5", "4", "4,5", "5"] * 3
    assert first_column(read(table(cells))) == [1 + i / 2 for i in range(9)] * 3


def test_school_grades_are_no_ticked_boxes(read):
    cells = ["1", "1,3", "1,7", "2", "2,3", "2,7", "3"] * 3
    assert first_column(read(table(cells, delimiter=";")))[:3] == [1, 1.3, 1.7]


def test_a_whole_number_among_three_decimals_raises_no_doubt(read):
    assert first_column(read(table([60, *(f"{v}.125" for v in range(40, 70))])))[:2] == [60, 40.125]


def test_a_code_below_signed_values_is_missing_in_an_array_too():
    rows = np.c_[AMOUNTS, WHOLE] - 50
    rows[3, 1] = -999
    data = read_training_data(rows, np.arange(N) % 2)
    for each in (data, read_labeled_rows(rows, np.arange(N) % 2, data.schema)):
        assert np.argwhere(np.isnan(each.examples.features.numbers)).tolist() == [[3, 1]]


def test_a_small_code_in_the_target_is_asked_about(read):
    with pytest.raises(InputError, match="`missing='99'` if"):
        read(table([5.5, 10, 15, 99] * 9), target="v")


@pytest.mark.parametrize("labels", [["u", "v", "w"], [3, 4, 5]])
def test_masked_labels_are_left_out_and_keep_their_type(labels):
    masked = np.ma.masked_equal(labels * 20, labels[2])
    classes = read_training_data(np.c_[AMOUNTS], masked).schema.target.classes
    assert [*map(repr, classes)] == [*map(repr, labels[:2])]


def test_clock_times_as_a_target_are_durations_or_refused(read):
    cells = [f"00:{v // 60:02}:{v % 60:02}" for v in WHOLE]
    assert read(table(cells), target="v").examples.targets.tolist() == WHOLE
    with pytest.raises(InputError, match="time or range cannot be averaged"):
        read(table([cell[3:] for cell in cells] * 2), target="v")


def test_another_column_never_changes_a_decimal_mark(read):
    def salaries(other):
        rows = ([f"{v},400", other[i % len(other)], i % 2] for i, v in enumerate(WHOLE))
        return first_column(read(as_text([["v", "other", "y"], *rows])))

    expected = [1000 * v + 400 for v in WHOLE]
    assert salaries(["a", "b"]) == salaries(["1", "2", "3", "1,3", "2,3"]) == expected
    with pytest.raises(InputError, match=r"column 'v' holds '100,400'.*`decimal`"):
        salaries(["0,5", "7,25"])


def test_new_rows_follow_the_stored_marks_or_are_refused(read, tmp_path):
    german = read(table([f"1.{v},5" for v in WHOLE], delimiter=";")).schema
    assert new_values(tmp_path, german, ["1.125", "1,125", "2,5"]) == [1125, 1.125, 2.5]
    with pytest.raises(InputError, match=r"holds '1.125'.*`decimal`"):
        new_values(tmp_path, german, ["1.125", "2.5"])
    assert new_values(tmp_path, german, ["1.125", "2.5"], decimal=".") == [1.125, 2.5]
    ungrouped = read(table([f"{v},5" for v in WHOLE], delimiter=";")).schema
    assert new_values(tmp_path, ungrouped, ["1.125"]) == [1.125]
    english = read(table(AMOUNTS)).schema
    assert new_values(tmp_path, english, ["1,125", "2,5"], ";") == [1.125, 2.5]


@pytest.mark.parametrize("code", [-9999, -999.25, -2147483648, -99, 9999, 99999, 9.96921e36])
def test_a_far_code_is_named_and_missing_in_features_targets_and_new_rows(read, tmp_path, code):
    content = table([code, *AMOUNTS[1:-1], code])
    data = read(content)
    assert np.isnan(first_column(data)).tolist() == [True, *[False] * (N - 2), True]
    assert f"missing values in column 'v' ({code!r} in 2 rows)" in " ".join(data.notes)
    assert np.isnan(new_values(tmp_path, data.schema, [code, 1])).tolist() == [True, False]
    assert read(content, target="v").examples.targets.tolist() == AMOUNTS[1:-1]
    assert first_column(read(content, missing=[]))[0] == code


@pytest.mark.parametrize(
    "cells", [[*WHOLE, 99], [*range(0, 40_000, 900), 99_999], [0, 99] * 10, [4.99, 9.99, 99.99] * 9]
)
def test_nines_near_the_other_values_are_values(read, cells):
    assert first_column(read(table(cells))) == cells


def test_a_declared_code_is_missing_everywhere_and_is_stored(tmp_path):
    frame = pd.DataFrame({"v": AMOUNTS, "kind": ["a", "b", "-1"] * 20, "y": [0, 1, 0, 1, -1] * 12})
    frame.loc[0, "v"] = -1
    data = read_training_data(frame, file_format=FileFormat(missing=-1))
    assert (len(data.examples), data.schema.target.classes) == (48, (0, 1))
    assert data.schema.categories[0].levels == ("", "a", "b")
    assert np.isnan(data.examples.features.numbers[0, 0])
    vicinal.fit(frame[["v", "y"]].to_numpy(), target=2, missing=[-1]).save(tmp_path / "m")
    model = vicinal.load(tmp_path / "m")
    assert model.predict_proba([[-1.0]]).tolist() == model.predict_proba([[np.nan]]).tolist()


@pytest.mark.parametrize("trained", [[False, True], ["FALSE", "TRUE"], ["no", "yes"], [0, 1]])
@pytest.mark.parametrize("given", [[False, True], ["false", "true"], [0, 1], [0.0, 1.0]])
def test_true_matches_one(trained, given):
    schema = read_training_data({"v": trained * 10, "y": trained * 10}).schema
    new = read_labeled_rows({"v": given, "y": given}, None, schema).examples
    assert np.c_[new.features.numbers, new.features.categories].ravel().tolist() == [0, 1]
    assert new.targets.tolist() == [0, 1]


@pytest.mark.parametrize("source", ["file", "frame"])
def test_long_integers_keep_every_digit(read, source):
    codes = [7 * 10**17 + i % 3 for i in range(N)]
    frame = pd.DataFrame({"v": [None, *codes[1:]], "y": [*codes[:-1], None]}, dtype="Int64")
    schema = (
        read(frame.to_csv(index=False)) if source == "file" else read_training_data(frame)
    ).schema
    assert schema.target.classes == tuple(codes[:3])
    assert schema.categories[0].levels == ("", *map(str, codes[:3]))


def test_long_numbers_that_all_differ_are_identifiers_unless_they_are_amounts(read):
    rng = np.random.default_rng(0)
    data = read(table(rng.integers(5 * 10**8, 8 * 10**8, N)))
    assert data.schema.dropped == {"v": "identifier"} and "kinds={'v': 'number'}" in data.notes[-1]
    for amounts in (rng.integers(10**5, 10**6, N) * 1000, rng.lognormal(21, 2, N).astype(int)):
        assert first_column(read(table(amounts))) == amounts.tolist()


def test_common_labels_that_differ_in_case_are_classes_and_rare_ones_are_slips(read, tmp_path):
    data = read(table(["hid", "hId", "had"] * 20), target="v")
    assert data.schema.target.classes == ("had", "hId", "hid")
    assert data.examples.targets[:3].tolist() == [2, 1, 0]
    gases = read(table(["No", "NO", "CO"] * 9), target="v")
    assert gases.schema.target.classes == ("CO", "NO", "No")
    slip = read(table(["hid", "had"] * 30 + ["HID"]), target="v")
    assert slip.schema.target.classes == ("had", "hid")
    assert read(table(["Yes", "yes", "No", "no"] * 9), target="v").schema.target.classes == (
        "No",
        "Yes",
    )


def test_na_among_capital_codes_is_a_category(read, tmp_path):
    schema = read(table(["NA", "EU", "", "AS"] * 5)).schema
    assert schema.categories[0].levels == ("", "AS", "EU", "NA")
    assert new_values(tmp_path, schema, ["NA", "", "n/a"]) == [3, 0, 0]


def test_a_file_that_was_fitted_is_taken_whatever_its_unlabeled_rows_hold(read, tmp_path):
    rows = [[v, f"2024-01-{i % 28 + 1:02}", i % 2] for i, v in enumerate(AMOUNTS)]
    schema = read(
        as_text(
            [["v", "day", "y"], *rows[:9], ["tbd", "2024-01-01", ""], [9, "soon", ""], *rows[9:]]
        )
    ).schema
    notes, source = [], open_new_rows(tmp_path / "table.csv", schema)
    assert len(read_features(source, schema, notes)) == N + 2
    assert len(notes) == 1 and notes[0].endswith("columns 'v' (1 row) and 'day' (1 row).")
    assert "tbd" not in repr(schema)


@pytest.mark.parametrize(("heading", "years"), [("born", range(40, 60)), ("v", range(55, 75))])
def test_years_of_two_digits_that_must_be_past_are(read, heading, years):
    data = read(table([f"9-Mar-{year}" for year in years], heading))
    expected = [pd.Timestamp(1900 + year, 3, 9).timestamp() for year in years]
    assert data.dates[heading].tolist() == expected
    new = read_labeled_rows({heading: ["9-Mar-55"], "x": [1], "y": ["a"]}, None, data.schema)
    assert new.dates[heading].tolist() == [pd.Timestamp(1955, 3, 9).timestamp()]


def test_no_note_quotes_a_cell_of_a_dropped_column(read):
    phones = [str(5550000000 + i * 7919) if i % 4 else f"+1-555-{i:03}-9876" for i in range(N)]
    data = read(table(phones, "contact"))
    assert data.schema.dropped == {"contact": "identifier"}
    assert "555" not in "".join(note.replace(data.name, "") for note in data.notes)
