import io
import sys
import threading

from vicinal.base import progress
from vicinal.report import display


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
