"""Whatever a file holds, it is read or refused with an InputError."""

import json
import random

import pytest
from tables import as_text

from vicinal import InputError
from vicinal.data.dataset import readable_columns
from vicinal.data.match import read_labeled_rows

HEADER = ["user_id", "sale_date", "at", "amount", "remark", "y"]
ROWS = [
    [i // 2, f"{i + 5}/03/2024", f"{i}:30", f"{i * 1.5}", f"came on day {i}", "ab"[i % 2]]
    for i in range(22)
]
PIECES = [
    *'",;\t\n\r -.e%():/{}[]\\\0²٣İ',
    *("", "1e400", "1/2/2024", "0001-01-01T00:00+23:59", "9999-12-31 24:00", "99:99", "Sept"),
    *("20240230", "007", "inf", "NaN", "sep=;\n", "Total", "1,234", "9" * 30, "+99:00", "null"),
]
OPTIONS = [
    *({}, {}, {}, {"header": False}, {"header": True}, {"skip": 1}, {"separator": " "}),
    *({"decimal": ","}, {"day_first": False}, {"group": "at"}, {"time": "amount"}),
    {"time": "sale_date", "drop": ["sale_date"]},
    *({"kinds": {name: kind}} for name in HEADER[1:4] for kind in ("number", "date", "text")),
]
WRITERS = {
    "commas": as_text,
    "tabs": lambda rows: as_text(rows, delimiter="\t"),
    "json": lambda rows: "\n".join(
        json.dumps(dict(zip(rows[0], r, strict=True))) for r in rows[1:]
    ),
}


def mangled(rng, write):
    rows = [list(row) for row in [HEADER, *ROWS][: rng.choice([2, 23, 23, 23])]]
    column, piece = rng.randrange(len(HEADER)), rng.choice(PIECES)
    for row in rng.sample(rows[1:], rng.choice([0, 1, len(rows) - 1])):
        row[column] = rng.choice([piece, f"{row[column]}{piece}"])
    text = write(rows)
    for _ in range(rng.choice([0, 0, 1, 4])):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 1, 9, 400]) :]
    return text


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("role", ["training", "new"])
def test_mangled_files_are_read_or_refused(read, tmp_path, form, role):
    rng, outcomes = random.Random(0), set()
    schema, path = read(as_text([HEADER, *ROWS])).schema, tmp_path / "new"
    for _ in range(150):
        text = mangled(rng, WRITERS[form])
        try:
            if role == "training":
                data = read(text, **rng.choice(OPTIONS))
            else:
                path.write_bytes(text.encode())
                data = read_labeled_rows(path, None, schema)
        except InputError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        columns = readable_columns(data.examples.features, data.schema)
        assert {len(values) for values in columns.values()} == {len(data.examples)}
    assert outcomes == {"read", "refused"}
