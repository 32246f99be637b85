import io
import sys
import threading

from vicinal.base import progress
from vicinal.render import progress as display


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_shows_a_bar_and_takes_no_markup_from_its_title(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with display.showing_progress(), progress.task("[/bold] :smile:", 2) as advance:
        advance(1)
    assert "[/bold] :smile:" in terminal.getvalue()


def test_a_log_names_slow_tasks(monkeypatch):
    lines, logged = [], threading.Event()
    monkeypatch.setattr(progress, "notice", lambda line: (lines.append(line), logged.set()))
    monkeypatch.setattr(display, "_SECONDS_BEFORE_LOGGING", 0)
    with display.showing_progress(), progress.task("Searching"):
        logged.wait(60)
    assert lines == ["Searching ..."]


def test_a_log_gives_the_share_done_and_no_line_to_each_batch(monkeypatch):
    lines, logged = [], threading.Event()

    def log(line):
        lines.append(line)
        if line.endswith("] Answering: 75% > Searching: 50%"):
            logged.set()

    monkeypatch.setattr(progress, "notice", log)
    monkeypatch.setattr(display, "_SECONDS_BEFORE_LOGGING", 0)
    monkeypatch.setattr(display, "_LEAST_SECONDS_APART", 0.01)
    with display.showing_progress(), progress.task("Answering", 400) as advance:
        advance(300)
        with progress.task("Searching", 100) as advance_batch:
            advance_batch(50)
            assert logged.wait(60)
    assert [line for line in lines if line.endswith("...")] == ["Answering ..."]


def test_a_log_of_a_day_has_a_few_hundred_lines_at_most():
    moments = [0.0]
    while moments[-1] < 24 * 3600:
        moments.append(moments[-1] + display._seconds_apart(moments[-1]))
    assert sum(moment <= 60 for moment in moments[1:]) >= 3
    assert 24 <= len(moments) <= 200


def test_bars_leave_the_screen_for_other_text_and_do_not_erase_it(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    line_up = "\x1b[1A"
    with display.showing_progress() as paused, progress.task("Outer"), progress.task("Inner"):
        with paused():
            terminal.write("result")
        before, after = terminal.getvalue().split("result")
    assert before.rpartition("Inner")[2].count(line_up) == 2
    assert "Inner" in after
    assert line_up not in after.partition("Outer")[0]
