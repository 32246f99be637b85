"""Notes of one kind share one short sentence, however many columns they concern."""

import pickle

import pytest

import vicinal
from vicinal.data.match import open_new_rows, read_features
from vicinal.data.notes import note_column
from vicinal.data.read import read_training_data

N = 60
TWO_LINES = 160
CELLS = {
    "Durations": lambda i: f"{i % 3}h {i}m",
    "Commas": lambda i: f"{i + 1},250",
    "Limits": lambda i: f"{i}.5" if i else "<0.1",
    "Outlying codes": lambda i: i + 0.5 if i else -9999,
    "Years of two digits": lambda i: f"9-Mar-{i % 20:02}",
    "Numbers with leading zeros": lambda i: f"{i % 5:04}",
    "Numbers mixed with other text": lambda i: ["1", "2", "3", "many"][i % 4],
    "Lists such as": lambda i: ["1", "2", "3", "1,2", "1,3"][i % 5],
    "Numbers in an unsupported format": lambda i: f"{i % 30}-{i % 30 + 40}",
}


def wide(cell, prefix="c"):
    return {f"{prefix}{j}": [cell(i) for i in range(N)] for j in range(12)}


@pytest.mark.parametrize("lead", CELLS)
def test_training_columns_share_a_note(lead):
    rows = {**wide(CELLS[lead]), "y": ["a", "b"] * (N // 2)}
    (note,) = read_training_data(rows, target="y").notes
    assert note.startswith(lead) and "columns 'c0'" in note and " more." in note
    assert len(note) <= TWO_LINES


def test_new_rows_get_one_note_for_each_kind():
    training = wide(lambda i: "pq"[i % 2]) | wide(lambda i: i / 2, "x")
    schema, notes = read_training_data(training, [0, 1] * (N // 2)).schema, []
    new = wide(lambda i: "pz"[i == 4]) | wide(lambda _: None, "x")
    read_features(open_new_rows(new, schema), schema, notes)
    assert notes == [
        "Every row of the new data is empty in columns 'x0', 'x1', 'x2' and 9 more.",
        "Unseen categories count as rare in columns 'c0' (1 row), 'c1' (1 row), 'c2' (1 row) and "
        "9 more. The first is 'z' in the new data, row 5.",
    ]


def test_long_names_are_counted_sooner():
    notes = ["Another note."]
    for letter in "abc":
        note_column(notes, "It is so", letter * 30)
    assert notes == ["Another note.", f"It is so in columns '{'a' * 30}' and 2 more."]


def test_dropped_columns_that_are_not_named_are_counted():
    with pytest.raises(vicinal.InputError, match=r"'c9' \(constant\) and 2 more\."):
        read_training_data(wide(lambda _: 1), [0, 1] * (N // 2))


def test_a_joined_note_is_stored_and_predict_prints_one_line(tmp_path, capsys):
    rows = wide(lambda i: f"{i % 5:04}")
    model = vicinal.fit(rows, [i % 5 > 2 for i in range(N)])
    model.save(tmp_path / "model")
    (note,) = (each for each in model.to_dict()["notes"] if "leading zeros" in each)
    assert note in vicinal.load(tmp_path / "model").to_dict()["notes"]
    assert pickle.loads(pickle.dumps(note)) == note and b"vicinal" not in pickle.dumps(note)
    capsys.readouterr()
    model.predict(wide(lambda _: "0009"))
    assert capsys.readouterr().err.count("Unseen categories") == 1
