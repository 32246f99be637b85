import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from tiny_models import text_model

from vicinal.data.pretrained import open_embedder
from vicinal.data.pretrained.embedder import Cache
from vicinal.data.pretrained.text import TextModel

TEXTS = [f"secret number {i}" for i in range(100)]


@pytest.fixture
def embedder(tmp_path):
    return open_embedder(text_model(tmp_path / "model"))


def test_only_new_texts_are_embedded(embedder, tmp_path, runs):
    first = embedder.texts(TEXTS[:70])
    again = open_embedder(text_model(tmp_path / "copy"))
    runs.clear()
    assert np.array_equal(again.texts(TEXTS[::-1])[::-1][:70], first)
    assert len(runs) == 30
    other = open_embedder(text_model(tmp_path / "other", seed=1))
    assert not np.isclose(other.texts(TEXTS[:70]), first).all(1).any()


def test_an_interrupted_run_keeps_its_work(embedder, monkeypatch, runs):
    def embed(model, text, embed=TextModel.embed):
        if text == TEXTS[80]:
            raise KeyboardInterrupt
        return embed(model, text)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TextModel, "embed", embed)
        embedder.texts(TEXTS)
    runs.clear()
    embedder.texts(TEXTS)
    assert len(runs) == 20


@pytest.mark.skipif(os.name != "posix", reason="permission bits")
def test_the_cache_is_private_and_holds_no_text(embedder, cache_folder):
    cache_folder.mkdir(0o755, parents=True)
    embedder.texts(TEXTS)
    (file,) = cache_folder.iterdir()
    assert (cache_folder.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert b"secret" not in file.read_bytes()


def test_damage_never_changes_a_vector(embedder, cache_folder):
    expected = embedder.texts(TEXTS[:30])
    (file,) = cache_folder.iterdir()
    whole, rng = np.fromfile(file, np.uint8), np.random.default_rng(0)
    for trial in range(45):
        damaged = whole.copy()
        places = [(0, len(whole)), (0, 120), (3950, 4096)][trial % 3]  # any, header, schema
        spots = rng.integers(*places, 1 + trial)
        damaged[spots] = rng.integers(0, 256, len(spots))
        damaged[: len(whole) // 2 if trial % 7 == 0 else None].tofile(file)
        assert np.array_equal(embedder.texts(TEXTS[:30]), expected)


def test_a_value_under_another_key_is_not_believed(embedder, cache_folder):
    expected = embedder.texts(TEXTS)
    with closing(sqlite3.connect(next(cache_folder.iterdir()))) as database, database:
        database.execute("UPDATE kept SET value = (SELECT value FROM kept LIMIT 1)")
    assert np.array_equal(embedder.texts(TEXTS), expected)


def test_a_ruined_file_starts_afresh(embedder, cache_folder, runs, capsys):
    embedder.texts(TEXTS)
    next(cache_folder.iterdir()).write_bytes(b"ruined" * 1000)
    embedder.texts(TEXTS)
    assert "starts afresh" in capsys.readouterr().err
    runs.clear()
    embedder.texts(TEXTS)
    assert not runs


def test_a_locked_or_unwritable_cache_is_done_without(embedder, cache_folder, monkeypatch, capsys):
    expected = embedder.texts(TEXTS)
    (file,) = cache_folder.iterdir()
    monkeypatch.setattr("vicinal.data.pretrained.embedder._LOCK_SECONDS", 0.01)
    with closing(sqlite3.connect(file)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert np.array_equal(embedder.texts(TEXTS), expected)
    monkeypatch.setenv("VICINAL_CACHE", str(file))
    assert np.array_equal(embedder.texts(TEXTS), expected)
    assert capsys.readouterr().err.count("Going on without the cache") == 2


def test_two_processes_write_at_once():
    code = """
import sys
from vicinal.data.pretrained.embedder import Cache
print(flush=True), input()
cache = Cache("shared")
for i in range(300):
    key = f"{sys.argv[1]}{i}".encode()
    cache.put({key: key * 100, b"both": key})
    assert cache.get(key) == key * 100 and cache.get(b"both")
cache.close()
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    writers = [subprocess.Popen([sys.executable, "-c", code, name], **pipes) for name in "ab"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        os.write(writer.stdin.fileno(), b"\n")
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [(b"", 0)] * 2
    with closing(Cache("shared")) as shared:
        keys = [f"{name}{i}".encode() for name in "ab" for i in range(300)]
        assert all(shared.get(key) == key * 100 for key in keys)
