import os
import signal
import subprocess
import sys

import pytest

from vicinal.base import files
from vicinal.base.errors import InputError
from vicinal.base.files import check_destination, one_run, replacing

WRITER = """
import os, pathlib, signal, sys
from vicinal.base.files import replacing
if sys.argv[3:]:
    signal.signal(int(sys.argv[2]), signal.SIG_IGN)
with replacing(pathlib.Path(sys.argv[1])) as stream:
    stream.write(b"new")
    os.kill(os.getpid(), int(sys.argv[2]))
"""


def save(path, content):
    with replacing(path) as stream:
        stream.write(content)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_the_old_file_and_nothing_else(tmp_path, name):
    (path := tmp_path / "out").write_bytes(b"old")
    number = getattr(signal, name)
    command = [sys.executable, "-c", WRITER, path, str(int(number))]
    assert subprocess.run(command, check=False).returncode == -number
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")
    subprocess.run([*command, "ignored, as under nohup"], check=True)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"new")


@pytest.mark.parametrize("existed", [False, True])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_run_replaces_only_the_file_that_it_found(tmp_path, existed, overwrite):
    path = tmp_path / "out"
    if existed:
        path.write_bytes(b"old")
    with one_run():
        check_destination(path, overwrite=overwrite)
        path.write_bytes(b"from another run")
        if overwrite:
            save(path, b"ours")
        else:
            with pytest.raises(InputError, match="Another run wrote"):
                save(path, b"ours")
    assert path.read_bytes() == (b"ours" if overwrite else b"from another run")
    assert list(tmp_path.iterdir()) == [path]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_of_two_runs_that_end_together_only_one_renames(tmp_path, monkeypatch):
    path, rename = tmp_path / "out", files.Path.replace

    def let_another_run_end_first(temporary, final):
        (other := tmp_path / "other").write_bytes(b"theirs")
        with pytest.raises(FileExistsError):
            files._rename(other, final, "absent")
        rename(temporary, final)

    monkeypatch.setattr(files.Path, "replace", let_another_run_end_first)
    monkeypatch.delattr(os, "link")
    with one_run():
        save(path, b"ours")
    assert path.read_bytes() == b"ours"
