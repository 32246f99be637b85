"""Real models against their own libraries. `make test-models` runs these; they use the network."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image
from sklearn.datasets import load_sample_images

from vicinal.data.pretrained import open_embedder, reopen_embedder
from vicinal.data.pretrained.model import ModelFiles
from vicinal.data.pretrained.picture import read_preprocessing

ROOT = Path(__file__).parents[2]
MINILM = "Xenova/all-MiniLM-L6-v2"
TEXTS = [
    "A kitten sleeps on the sofa.",
    "The cat is napping on the couch.",
    "Interest rates rose again in March.",
    "",
    "  Ça coûte 3 €, 东京 🙂\n",
    "long and winding " * 60,
    "longer than the model reads " * 150,
]


@pytest.fixture(scope="module")
def with_torch():
    python = os.environ.get("TORCH_PYTHON")
    if not python:
        pytest.skip("TORCH_PYTHON names no Python that has timm and sentence-transformers")
    return lambda *arguments: subprocess.run([python, *arguments], check=True)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    (folder / "texts.json").write_text(json.dumps(TEXTS))
    (folder / "pictures").mkdir()
    for i, pixels in enumerate(load_sample_images().images):
        photo = Image.fromarray(pixels)
        photo.save(folder / f"pictures/{i}-whole.jpg")
        photo.crop((200, 0, 451, 427)).save(folder / f"pictures/{i}-tall.png")
        photo.convert("L").resize((92, 112)).save(folder / f"pictures/{i}-small.pgm")
        photo.resize((3200, 2135)).save(folder / f"pictures/{i}-large.jpg")
    return folder


@pytest.fixture(scope="module")
def reference(with_torch, samples):
    with_torch(Path(__file__).with_name("reference.py"), samples)
    return dict(np.load(samples / "reference.npz"))


def test_minilm_knows_a_paraphrase_and_reopens():
    embedder = open_embedder(MINILM)
    kitten, cat, rates = vectors = embedder.texts(TEXTS[:3])
    assert kitten @ cat > 0.5 > 0.2 > kitten @ rates
    assert np.array_equal(reopen_embedder(embedder.record).texts(TEXTS[:3]), vectors)


@pytest.mark.parametrize("graph", ["model.onnx", "model_quantized.onnx"])
def test_other_texts_change_no_bit(graph, monkeypatch):
    monkeypatch.setenv("VICINAL_CACHE", "off")
    commit = open_embedder(MINILM).record.revision
    embedder = open_embedder(hf_hub_download(MINILM, f"onnx/{graph}", revision=commit))
    alone = np.vstack([embedder.texts([text]) for text in TEXTS])
    assert np.array_equal(embedder.texts(TEXTS), alone)


def test_minilm_agrees_with_sentence_transformers(reference):
    difference = abs(open_embedder(MINILM).texts(TEXTS) - reference["texts"]).max()
    print(f"largest difference {difference:.1e}")
    assert difference < 1e-5


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("intfloat/e5-small-v2", "query: "),
        ("sentence-transformers/distiluse-base-multilingual-cased-v2", ""),  # with a Dense layer
    ],
)
def test_exported_text_models_agree(with_torch, reference, tmp_path, name, prompt):
    with_torch(ROOT / "scripts/export_text.py", name, tmp_path / "model")
    vectors = open_embedder(tmp_path / "model", prompt).texts(TEXTS)
    difference = abs(vectors - reference[name.partition("/")[2]]).max()
    print(f"largest difference {difference:.1e}")
    assert difference < 1e-5


def test_exported_resnet_agrees_with_timm(with_torch, samples, reference, tmp_path):
    with_torch(ROOT / "scripts/export_timm.py", "timm/resnet18.a1_in1k", tmp_path / "resnet18")
    paths = sorted(samples.glob("pictures/*"))
    cosines = (open_embedder(tmp_path / "resnet18").pictures(paths) * reference["pictures"]).sum(1)
    print(dict(zip([path.name for path in paths], cosines.tolist(), strict=True)))
    for path, cosine in zip(paths, cosines, strict=True):
        assert cosine > (0.999 if "large" in path.name else 0.99999)


@pytest.mark.parametrize(
    "name", ["facebook/dinov2-small", "google/vit-base-patch16-224", "microsoft/resnet-50"]
)
def test_pictures_are_prepared_as_transformers_does(name, samples, reference):
    settings = Path(hf_hub_download(name, "preprocessor_config.json"))
    steps = read_preprocessing(ModelFiles(name, settings.parent, "", [settings.name]))
    paths = sorted(samples.glob("pictures/*"))
    for path, expected in zip(paths, reference[name.partition("/")[0]], strict=True):
        ours = steps.scaled(np.asarray(steps.cut(Image.open(path).convert("RGB"))))
        levels = abs(ours - expected.transpose(1, 2, 0)) * steps.std * 255
        assert levels.max() < 0.01
