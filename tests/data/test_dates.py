from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from tables import as_text, write

from vicinal import InputError
from vicinal.data.dataset import readable_columns
from vicinal.data.match import read_labeled_rows
from vicinal.data.options import FileFormat

START = datetime(2023, 1, 2, tzinfo=UTC)
DAYS = [START + timedelta(days=11 * i) for i in range(40)]
MOMENTS = [day + timedelta(minutes=97 * i) for i, day in enumerate(DAYS)]
AMBIGUOUS = [f"{1 + i % 12:02}/{1 + i // 12:02}/2024" for i in range(40)]


def rows(cells, heading="when"):
    return [[heading, "x", "y"], *([cell, i % 7, i % 2] for i, cell in enumerate(cells))]


def written(moments, style):
    return as_text(rows(moment.strftime(style) for moment in moments))


@pytest.mark.parametrize(
    "style",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%d-%b-%y"),
        *("%d %B %Y", "%B %d, %Y", "%a, %d %b %Y", "%d%b%Y", "%Y-%m-%d 00:00:00"),
    ],
)
def test_days_read_the_same_however_they_are_written(read, style):
    assert read(written(DAYS, style)).dates["when"].tolist() == [day.timestamp() for day in DAYS]


@pytest.mark.parametrize(
    ("style", "hours_ahead"),
    [
        ("%Y-%m-%dT%H:%M:%SZ", 0),
        ("%Y-%m-%d %H:%M:%S.000 UTC", 0),
        ("%m/%d/%Y %I:%M %p", 0),
        ("%Y-%m-%d %H:%M+02:00", 2),
        ("%d/%m/%Y %H:%M:%S -0500", -5),
    ],
)
def test_times_and_zones_give_the_same_instant(read, style, hours_ahead):
    local = [moment + timedelta(hours=hours_ahead) for moment in MOMENTS]
    assert read(written(local, style)).dates["when"].tolist() == [m.timestamp() for m in MOMENTS]


@pytest.mark.parametrize(
    ("step", "cycles"),
    [
        (timedelta(minutes=1), []),
        (timedelta(hours=1), ["time of day"]),
        (timedelta(days=1), ["weekday"]),
        (timedelta(days=11, hours=1), ["time of day", "weekday", "season"]),
        (timedelta(days=30), ["season"]),
        (timedelta(days=366), []),
    ],
)
def test_a_date_gives_the_cycles_that_its_column_goes_round(read, step, cycles):
    data = read(as_text(rows(START + i * step for i in range(40))))
    parts = data.schema.dates[0].parts
    assert parts == ("instant", *(f"{c} {wave}" for c in cycles for wave in ("sine", "cosine")))
    assert data.schema.number_sources == ["x", *["when"] * len(parts)]
    assert data.examples.features.numbers.shape == (40, data.schema.n_numbers)


def test_clock_times_lie_on_a_circle_and_do_not_order_the_rows(read):
    data = read(as_text(rows(["23:59", "12:01 am", "12:00", ""] * 5)))
    late, early, noon, missing = data.examples.features.numbers[:4, 2:]
    assert np.linalg.norm(late - early) < 0.01 < 1.9 < np.linalg.norm(late - noon)
    assert np.isnan(missing).all()
    assert not data.dates
    shown = readable_columns(data.examples.features, data.schema)["when"]
    assert shown[:4].tolist() == ["23:59:00", "00:01:00", "12:00:00", ""]


def test_eight_digits_are_a_date_only_by_heading_or_by_request(read):
    packed = [day.strftime("%Y%m%d") for day in DAYS]
    assert not read(as_text(rows(packed))).dates
    assert read(as_text(rows(packed, "sale_date"))).dates["sale_date"][0] == START.timestamp()
    assert read(as_text(rows(packed)), kinds={"when": "date"}).dates["when"][0] == START.timestamp()


def test_version_numbers_are_not_dates(read):
    assert not read(as_text(rows(["1.2.10", "1.3.11", "2.1.12"] * 5))).schema.dates


def test_an_open_order_is_never_guessed(read):
    with pytest.raises(
        InputError, match=r"line 3: .*'02/01/2024'.*`day_first=True` or `day_first=False`"
    ):
        read(as_text(rows(AMBIGUOUS)))
    for day_first, days_apart in ((True, 1), (False, 31)):
        seconds = read(as_text(rows(AMBIGUOUS)), day_first=day_first).dates["when"]
        assert seconds[1] - seconds[0] == days_apart * 86400
    assert read(as_text(rows(AMBIGUOUS)), drop=["when"]).schema.used == ["x"]


@pytest.mark.parametrize(
    ("cell", "message"), [("01/31/2024", "have the day first"), ("soon", "where a date belongs")]
)
def test_a_cell_that_breaks_the_format_is_named(read, cell, message):
    with pytest.raises(InputError, match=f"line 42: .*{message}"):
        read(as_text(rows([*(day.strftime("%d/%m/%Y") for day in DAYS), cell])))


def test_new_rows_follow_the_stored_order_unless_told_otherwise(read, tmp_path):
    def days(schema, cell, **said):
        path = write(tmp_path / "new.csv", rows([cell]))
        new = read_labeled_rows(path, None, schema, FileFormat(**said))
        return readable_columns(new.examples.features, schema)["when"].tolist()

    day_first, iso = (read(written(DAYS, style)).schema for style in ("%d/%m/%Y", "%Y-%m-%d"))
    assert days(day_first, "03/04/2024") == days(day_first, "2024-04-03") == ["2024-04-03"]
    assert days(day_first, "03/04/2024", day_first=False) == ["2024-03-04"]
    with pytest.raises(InputError, match="give `day_first=False`"):
        days(day_first, "03/24/2024")
    with pytest.raises(InputError, match="`day_first=True` or `day_first=False`"):
        days(iso, "03/04/2024")


def test_dropped_dates_and_a_named_number_still_order_the_rows(read, tmp_path):
    data = read(written(DAYS, "%Y-%m-%d"), drop=["when"], time="X")
    assert data.schema.used == ["x"]
    for each in (data, read_labeled_rows(tmp_path / "table.csv", None, data.schema)):
        assert each.dates["when"].tolist() == [day.timestamp() for day in DAYS]
        assert each.dates["x"].tolist() == [i % 7 for i in range(40)]
    with pytest.raises(InputError, match="`time` takes a column of dates or numbers"):
        read(as_text(rows("ab" * 10)), time="when")


@pytest.mark.parametrize(("heading", "n_notes"), [("visit date", 1), ("salary", 0)])
def test_a_spreadsheet_s_day_numbers_get_a_note_under_a_date_heading(read, heading, n_notes):
    data = read(as_text(rows([45_000 + 11 * i for i in range(40)], heading)), target="y")
    assert not data.schema.dates
    assert sum("a spreadsheet's dates" in note for note in data.notes) == n_notes
