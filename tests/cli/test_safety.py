"""Commands beside other runs, and on a terminal."""

import io
import sys
from pathlib import Path

import pytest
from commands import run_vicinal
from pictures import write_classes
from tables import rewrite, shop_rows, write

import vicinal
from vicinal.base import files
from vicinal.cli import main

ESCAPES = "\x1b]0;title\x07\x9b2J\N{RIGHT-TO-LEFT OVERRIDE}"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return vicinal.fit(write(tmp_path_factory.mktemp("shop") / "shop.csv", shop_rows()))


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_model(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("shop.csv"), shop_rows())
    model.save("saved.vicinal")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("predict saved.vicinal shop.csv --out o.csv", "o.csv"),
        ("neighbors shop.csv --out o.csv", "o.csv"),
        ("neighbors shop.csv --out o.npz", "o.npz"),
        ("pca shop.csv --out o", "o/codes.csv"),
        ("fit shop.csv --no-report", "shop.vicinal"),
        ("report saved.vicinal", "saved.html"),
        pytest.param("report saved.vicinal --review o.csv", "o.csv", marks=pytest.mark.slow),
        ("theory coins --out o.png", "o.png"),
    ],
)
def test_a_file_that_another_run_wrote_meanwhile_is_kept(capsys, monkeypatch, command, output):
    path, rename = Path(output).resolve(), files._rename

    def after_another_run(temporary, final, claimed):
        if final == path:
            path.write_bytes(b"theirs")
        rename(temporary, final, claimed)

    monkeypatch.setattr(files, "_rename", after_another_run)
    assert "Another run wrote" in run_vicinal(capsys, command, 2).err
    assert path.read_bytes() == b"theirs"
    assert not list(Path().rglob(".vicinal-*"))
    if not command.startswith("fit"):
        if output.endswith(".html"):
            path.unlink()
        run_vicinal(capsys, f"{command} --overwrite")
        assert path.read_bytes() != b"theirs"


class Screen(io.TextIOWrapper):
    def isatty(self):
        return True


def on_a_terminal(*arguments):
    screen = Screen(io.BytesIO(), "utf-8", write_through=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", screen)
        patch.setattr(sys, "stderr", screen)
        with pytest.raises(SystemExit):
            main(list(arguments))
    return screen.buffer.getvalue().decode()


def test_progress_bars_keep_their_own_escape_codes(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    shown = on_a_terminal("fit", "shop.csv", "--no-report")
    assert "\x1b[2K" in shown
    assert r"\x1b" not in shown


def test_no_cell_heading_label_or_file_name_steers_a_terminal(capsys):
    rows = rewrite(shop_rows(), "outcome", lambda label: label + ESCAPES)
    rows[0][2] += ESCAPES
    name = str(write(Path(f"a{ESCAPES}.csv"), rows))
    folder = str(write_classes(Path("faces"), names=("s1", f"s{ESCAPES}")))
    for arguments in (
        ("fit", name, "--no-report", "--out", "m.vicinal"),
        ("predict", "m.vicinal", name, "--proba", "--coverage", "0.8"),
        ("evaluate", "m.vicinal", name),
        ("neighbors", folder),
        ("duplicates", folder, "--radius", "1e9"),
        ("pca", name),
        ("fit", "shop.csv", name),  # as a shell's * gives it
        ("fit", f"missing{name}"),
    ):
        shown = on_a_terminal(*arguments)
        assert r"\x1b]0;title" in shown, arguments
        assert not any(each in shown for each in ("\x1b]", "\x07", "\x9b", ESCAPES[-1])), arguments
    assert ESCAPES in run_vicinal(capsys, ["predict", "m.vicinal", name]).out
