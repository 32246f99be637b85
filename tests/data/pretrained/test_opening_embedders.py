import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import httpx
import huggingface_hub
import numpy as np
import onnx
import pytest
from huggingface_hub import errors
from onnx import helper
from tiny_models import TEXT_WIDTH, text_model, write_json

from vicinal.base.errors import InputError
from vicinal.data.pretrained import hub, open_embedder, reopen_embedder
from vicinal.data.pretrained.weights import side_files

NAME, COMMIT, TEXTS = "owner/tiny", "ab" * 20, ["one text", "and another"]
SIDE_FILE = {"save_as_external_data": True, "location": "model.onnx_data"}


class FakeHub:
    """Stands in for the client's two calls that use the network, and fills its cache as it does."""

    def __init__(self, root):
        self.source, self.cache = root / "source", root / "hub"
        self.calls, self.failure = [], None

    def model_info(self, name, **_):
        self._call("listing")
        paths = [path for path in self.source.rglob("*") if path.is_file()]
        files = [
            {"rfilename": path.relative_to(self.source).as_posix(), "size": path.stat().st_size}
            for path in paths
        ]
        return huggingface_hub.ModelInfo(id=name, sha=COMMIT, siblings=files)

    def download(self, name, file, revision):
        home = self.cache / f"models--{name.replace('/', '--')}"
        path = home / "snapshots" / revision / file
        blob = self.cache / "blobs" / file.encode().hex() / "content"
        if not path.exists():
            self._call(file)
            path.parent.mkdir(parents=True, exist_ok=True)
            blob.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(shutil.copy(self.source / file, blob))
        return str(path)

    def _call(self, what):
        self.calls.append(what)
        print(f"<{what}>", file=sys.stderr)
        if self.failure:
            raise self.failure


@pytest.fixture(autouse=True)
def fake(tmp_path, monkeypatch):
    fake = FakeHub(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.HfApi, "model_info", staticmethod(fake.model_info))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fake.download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(fake.cache))
    return fake


def refusal(kind, status):
    return kind("no", response=httpx.Response(status, request=httpx.Request("GET", "/")))


def test_only_needed_files_are_downloaded_and_reopening_is_offline(fake):
    text_model(fake.source, **SIDE_FILE)
    write_json(fake.source / "1_Pooling/config.json", {"pooling_mode": "cls"})
    needed = [p.relative_to(fake.source).as_posix() for p in fake.source.rglob("*.*")]
    for spare in ("onnx/model_quantized.onnx", "pytorch_model.bin", "modeling.py"):
        (fake.source / spare).write_text("spare")
    embedder = open_embedder(NAME)
    assert sorted(fake.calls) == sorted([*needed, "listing"])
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
    fake.failure = httpx.ConnectError("down")
    assert open_embedder(NAME).record == embedder.record


def test_offline_without_the_list_of_files_the_downloaded_copy_is_named(fake, monkeypatch):
    monkeypatch.setenv("VICINAL_CACHE", "off")
    text_model(fake.source)
    digest = open_embedder(NAME).record.digest
    fake.failure = httpx.ConnectError("down")
    with pytest.raises(InputError, match="already here") as refused:
        open_embedder(NAME)
    assert open_embedder(str(refused.value).split("in full: ")[1]).record.digest == digest


def test_a_saved_model_announces_its_download(fake, capsys, monkeypatch):
    monkeypatch.setenv("VICINAL_CACHE", "off")
    text_model(fake.source)
    record = open_embedder(NAME).record
    next(fake.cache.rglob("tokenizer_config.json")).unlink()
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
        (refusal(errors.RepositoryNotFoundError, 401), "Check the spelling"),
        (refusal(errors.GatedRepoError, 403), "accept its terms"),
        (refusal(errors.RevisionNotFoundError, 404), "no revision 'v2'"),
        (refusal(errors.HfHubHTTPError, 503), "Check the connection"),
        (httpx.ConnectError("down"), "Check the connection"),
        (errors.OfflineModeIsEnabled("offline"), "hf download owner/tiny"),
        (OSError(28, "No space left", "hub"), "set HF_HOME"),
    ],
)
def test_the_hubs_failures_have_cures(fake, failure, cure):
    fake.failure = failure
    with pytest.raises(InputError, match=cure):
        open_embedder(f"{NAME}@v2")


def test_a_huge_model_is_refused_before_its_download(fake, monkeypatch):
    text_model(fake.source)
    monkeypatch.setattr(hub, "MOST_DOWNLOAD_BYTES", 1000)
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
    with pytest.raises(InputError, match="--embed FOLDER") as caught:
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
    assert side_files(tmp_path / "deep.onnx") == ["a", "b", "c"]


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


@pytest.mark.parametrize("library", ["onnxruntime", "tokenizers", "huggingface_hub"])
def test_a_missing_extra_is_named(fake, monkeypatch, library):
    text_model(fake.source)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf'need {library}.*pip install "\.\[embed\]"'):
        open_embedder(NAME)


def test_the_extra_is_imported_only_when_used_and_without_telemetry():
    code = """
import os, sys, vicinal.data.pretrained as embedders
assert not {"onnxruntime", "tokenizers", "huggingface_hub", "sklearn"} & set(sys.modules)
embedders.open_embedder("model")
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "huggingface_hub" not in sys.modules
"""
    text_model(Path("model"))
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)
