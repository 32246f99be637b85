import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
from huggingface_hub.utils import _http
from onnx import helper
from tiny_models import TEXT_WIDTH, text_model, write_json

from vicinal.base.errors import InputError
from vicinal.data.pretrained import open_embedder, opening, reopen_embedder
from vicinal.data.pretrained.model import ModelFiles

httpx = getattr(_http, "httpx2", None) or _http.httpx  # whichever this client uses

NAME, COMMIT, TEXTS = "owner/tiny", "ab" * 20, ["one text", "and another"]
SIDE_FILE = {"save_as_external_data": True, "location": "model.onnx_data"}


class FakeHub:
    """Answers the real client's requests from a folder, with no socket.

    `calls` holds each listing and download. A `failure` is an exception, or a status and a code.
    """

    def __init__(self, root):
        self.source, self.cache = root / "source", root / "hub"
        self.calls, self.commit, self.failure, self.fails_on = [], COMMIT, None, "/"

    def answer(self, request):
        route = request.url.path
        assert NAME in route
        file = route.partition("/resolve/")[2].partition("/")[2]
        if request.method == "GET" and "/tree/" not in route:
            self.calls.append(file or "listing")
            print(f"<{self.calls[-1]}>", file=sys.stderr)
        if isinstance(self.failure, Exception):
            raise self.failure
        if self.failure and self.fails_on in route:
            return httpx.Response(self.failure[0], headers={"X-Error-Code": self.failure[1]})
        paths = [path for path in self.source.rglob("*") if path.is_file()]
        held = {path.relative_to(self.source).as_posix(): path.read_bytes() for path in paths}
        tags = {name: hashlib.sha1(content).hexdigest() for name, content in held.items()}
        headers = {"X-Repo-Commit": self.commit, "ETag": tags.get(file, "")}
        if file:
            return httpx.Response(200, headers=headers, content=held[file])
        entries = [
            {"type": "file", "path": name, "rfilename": name, "size": len(held[name]), "oid": tag}
            for name, tag in tags.items()
        ]
        info = {"id": NAME, "sha": self.commit, "siblings": entries}
        return httpx.Response(200, content=json.dumps(entries if "/tree/" in route else info))


@pytest.fixture(autouse=True)
def fake(tmp_path, monkeypatch):
    fake = FakeHub(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(fake.cache))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    transport = httpx.MockTransport(fake.answer)
    huggingface_hub.set_client_factory(lambda: httpx.Client(transport=transport))
    yield fake
    huggingface_hub.set_client_factory(_http.default_client_factory)


def test_only_needed_files_are_downloaded_and_reopening_is_offline(fake):
    text_model(fake.source, **SIDE_FILE)
    write_json(fake.source / "1_Pooling/config.json", {"pooling_mode": "cls"})
    needed = [p.relative_to(fake.source).as_posix() for p in fake.source.rglob("*.*")]
    for spare in ("onnx/model_quantized.onnx", "pytorch_model.bin", "modeling.py"):
        (fake.source / spare).write_text("spare")
    embedder = open_embedder(NAME)
    assert {*fake.calls} == {*needed, "listing"}
    local = open_embedder(fake.source).record
    assert embedder.record == replace(local, name=NAME, revision=COMMIT)
    assert (local.takes, local.width, local.revision) == ("texts", TEXT_WIDTH, "")
    text_model(Path("whole"))
    write_json(Path("whole/1_Pooling/config.json"), {"pooling_mode": "cls"})
    assert np.array_equal(embedder.texts(TEXTS), open_embedder("whole").texts(TEXTS))
    fake.calls.clear()
    for where in (None, NAME, fake.source):
        assert reopen_embedder(embedder.record, where).record == embedder.record
    assert open_embedder(f"{NAME}@{COMMIT}").record == embedder.record
    assert not fake.calls
    assert open_embedder(NAME).record == embedder.record
    assert fake.calls == ["listing"]


@pytest.mark.parametrize("name", [NAME, f"{NAME}@v2"])
@pytest.mark.parametrize(
    "failure",
    [(401, "RepoNotFound"), (401, ""), (403, ""), (403, "GatedRepo"), httpx.ConnectError("down")],
    ids=str,
)
def test_a_downloaded_model_is_used_whatever_the_hub_says(fake, capsys, name, failure):
    text_model(fake.source, **SIDE_FILE)
    record = open_embedder(name).record
    fake.failure = failure
    assert open_embedder(name).record == record
    assert "used as last downloaded" in capsys.readouterr().err
    assert reopen_embedder(record).record == record


def test_a_new_commit_is_taken_once_it_can_be_downloaded(fake):
    text_model(fake.source)
    old = open_embedder(NAME).record
    text_model(fake.source, seed=1)
    fake.commit, fake.failure, fake.fails_on = "cd" * 20, (403, "GatedRepo"), "/resolve/"
    assert open_embedder(NAME).record == open_embedder(NAME).record == old
    fake.failure = None
    new = open_embedder(NAME).record
    assert new.revision == fake.commit and new.digest != old.digest
    fake.failure, fake.fails_on = (401, ""), "/"
    assert open_embedder(NAME).record == new


@pytest.mark.parametrize("lost", ["model.onnx", "model.onnx_data", "1_Pooling/config.json"])
def test_an_incomplete_copy_is_not_used(fake, lost):
    write_json(text_model(fake.source, **SIDE_FILE) / "1_Pooling/config.json", {"a": 1})
    record = open_embedder(NAME).record
    next(fake.cache.rglob(lost)).unlink()
    fake.failure = httpx.ConnectError("down")
    with pytest.raises(InputError, match="Check the connection"):
        open_embedder(NAME)
    fake.failure = None
    assert open_embedder(f"{NAME}@{COMMIT}").record == record


def test_a_saved_model_announces_its_download(fake, capsys):
    text_model(fake.source)
    record = open_embedder(NAME).record
    link = next(fake.cache.rglob("tokenizer_config.json"))
    link.resolve().unlink()
    link.unlink(missing_ok=True)
    capsys.readouterr()
    assert reopen_embedder(record).record == record
    said = capsys.readouterr().err
    order = [f"needs the embedder {NAME}", "<listing>", "Downloading", "<tokenizer_config.json>"]
    assert sorted(order, key=said.index) == order
    with pytest.raises(InputError, match="differ from those that the model was tested with"):
        reopen_embedder(replace(record, digest="0" * 64))


@pytest.mark.parametrize(
    ("failure", "cure"),
    [
        ((401, "RepoNotFound"), "Check the spelling"),
        ((403, "GatedRepo"), "accept its terms"),
        ((404, "RevisionNotFound"), "no revision 'v2'"),
        ((503, ""), "Check the connection"),
        (httpx.ConnectError("down"), "Check the connection"),
        (huggingface_hub.errors.OfflineModeIsEnabled("offline"), "hf download owner/tiny"),
        (OSError(28, "No space left", "hub"), "set HF_HOME"),
    ],
)
def test_the_hubs_failures_have_cures(fake, failure, cure):
    fake.failure = failure
    with pytest.raises(InputError, match=cure):
        open_embedder(f"{NAME}@v2")


def test_a_huge_model_is_refused_before_its_download(fake, monkeypatch):
    text_model(fake.source)
    monkeypatch.setattr(opening, "_MOST_DOWNLOAD_BYTES", 1000)
    with pytest.raises(InputError, match="downloads at most"):
        open_embedder(NAME)
    assert fake.calls == ["listing"]


@pytest.mark.parametrize(
    "name",
    [
        *["", "minilm", "./a/b", "../b", "/a/b", "~/no such", "a/b/c", "a/b/", "a/b.onnx", "a\\b"],
        *["models/minlim", "modles/minilm", "C:/b", "a/b@", "a\0b", "b" * 5000, Path("a/b")],
    ],
    ids=lambda name: repr(name)[:20],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(fake, name):
    Path("models/minilm").mkdir(parents=True)
    with pytest.raises(InputError, match="does not exist"):
        open_embedder(name)
    assert not fake.calls


@pytest.mark.parametrize("name", [NAME, "source"])
def test_no_graph_or_several(fake, name):
    graph = text_model(fake.source) / "onnx/model.onnx"
    kept = graph.rename("kept")
    with pytest.raises(InputError, match="has no ONNX file"):
        open_embedder(name)
    for each in ("a.onnx", "b.onnx"):
        shutil.copy(kept, graph.with_name(each))
    with pytest.raises(InputError, match=r"several ONNX files: 'onnx/a\.onnx', 'onnx/b\.onnx'"):
        open_embedder(name)


def test_a_moved_folder_is_found_by_its_digest_and_a_changed_one_refused():
    folder = text_model(Path("first"), seed=1)
    (folder / "onnx/model.onnx").rename(folder / "onnx/small.onnx")
    embedder = open_embedder(text_model(folder) / "onnx/small.onnx")
    assert open_embedder("first/onnx").record == open_embedder("first").record != embedder.record
    assert reopen_embedder(embedder.record).record == embedder.record
    folder.rename("second")
    with pytest.raises(InputError, match="Say where it is now"):
        reopen_embedder(embedder.record)
    moved = reopen_embedder(embedder.record, "second")
    assert np.array_equal(moved.texts(TEXTS), embedder.texts(TEXTS))
    with pytest.raises(InputError, match="record of its embedder is damaged"):
        reopen_embedder(replace(embedder.record, width=3), "second")
    write_json(Path("second/1_Pooling/config.json"), {"pooling_mode": "cls"})
    with pytest.raises(InputError, match="the files differ"):
        reopen_embedder(embedder.record, "second")


@pytest.mark.parametrize(
    ("folder", "name"),
    [("home/work/models/a", "models/a"), ("home/a", "~/a"), ("opt/a", "../../opt/a")],
)
def test_a_folder_is_recorded_without_its_full_path(tmp_path, monkeypatch, folder, name):
    (tmp_path / "home/work").mkdir(parents=True)
    monkeypatch.chdir("home/work")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    record = open_embedder(text_model(tmp_path / folder)).record
    assert record.name == name
    assert reopen_embedder(record).record == record


def test_changed_side_files_are_refused():
    record = open_embedder(text_model(Path("model"), **SIDE_FILE)).record
    with Path("model/onnx/model.onnx_data").open("r+b") as weights:
        weights.write(b"edit")
    with pytest.raises(InputError, match="the files differ"):
        reopen_embedder(record)


@pytest.mark.parametrize(
    ("name", "revision"),
    [(NAME, ""), (NAME, "main"), ("../a", COMMIT), ("\x1b[2J", ""), ("a\0", ""), ("//a/b", "")],
)
def test_an_odd_record_reaches_no_network_and_no_terminal(fake, name, revision):
    record = replace(open_embedder(text_model(Path("model"))).record, name=name, revision=revision)
    with pytest.raises(InputError, match="`embed='FOLDER'`") as caught:
        reopen_embedder(record)
    assert str(caught.value).isprintable() and not fake.calls


@pytest.mark.parametrize("location", ["../../outside", "absolute", "link", "..\\outside"])
def test_weights_stay_inside_the_folder(tmp_path, location):
    graph = text_model(tmp_path / "model", **SIDE_FILE) / "onnx/model.onnx"
    outside = graph.with_name("model.onnx_data").rename(tmp_path / "outside")
    graph.with_name("link").symlink_to(outside)
    model = onnx.load(graph, load_external_data=False)
    entry = model.graph.initializer[0].external_data[0]
    entry.value = str(outside) if location == "absolute" else location
    graph.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside its own folder"):
        open_embedder(graph)


def test_side_files_are_found_at_any_depth(tmp_path):
    def tensor(location):
        return onnx.TensorProto(external_data=[{"key": "location", "value": location}])

    branch = onnx.GraphProto(
        node=[helper.make_node("Constant", [], [], value=tensor("a"))],
        sparse_initializer=[{"values": tensor("b")}],
    )
    model = onnx.ModelProto(
        graph={"node": [helper.make_node("If", [], [], then_branch=branch, alpha=0.5)]},
        functions=[{"node": [helper.make_node("Any", [], [], values=[tensor("c")])]}],
    )
    (tmp_path / "deep.onnx").write_bytes(model.SerializeToString())
    assert list(ModelFiles("deep", tmp_path, "deep.onnx", []).weights) == ["a", "b", "c"]


def with_custom_operator(data):
    model = onnx.load_from_string(data)
    model.graph.node[0].domain = model.opset_import.add(domain="custom", version=1).domain
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("onnx/model.onnx", lambda data: data[:5000]),
        ("onnx/model.onnx", lambda _: b""),
        ("onnx/model.onnx", lambda _: b"version 1\noid sha256:00\n"),
        ("onnx/model.onnx", with_custom_operator),
        ("tokenizer.json", lambda data: data[:100]),
        ("tokenizer_config.json", lambda _: b"[]"),
        ("tokenizer_config.json", lambda _: b"{"),
    ],
)
def test_a_damaged_model_gives_one_message(file, damage, capfd):
    path = text_model(Path("model")) / file
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"damaged or unsupported .* Download or export"):
        open_embedder("model")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("library", ["onnx", "onnxruntime", "tokenizers", "huggingface_hub"])
def test_a_missing_extra_is_named(fake, monkeypatch, library):
    text_model(fake.source)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf'need {library}.*pip install "\.\[embed\]"'):
        open_embedder(NAME)


def test_the_extra_is_imported_only_when_used_and_without_telemetry():
    code = """
import os, sys, vicinal.data.pretrained as embedders
assert not {"onnx", "onnxruntime", "tokenizers", "huggingface_hub", "sklearn"} & set(sys.modules)
embedders.open_embedder("model")
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "huggingface_hub" not in sys.modules
"""
    text_model(Path("model"))
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)
