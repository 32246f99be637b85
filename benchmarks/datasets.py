"""The real data behind the benchmarks, from Debian's packages."""

import gzip
import os
from functools import cache
from pathlib import Path

import numpy as np

from vicinal.data.pretrained import open_embedder

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
WORDNET = Path(os.environ.get("WORDNET", "/usr/share/wordnet"))
CACHE = Path.home() / ".cache" / "vicinal-benchmarks"
TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"


@cache
def fashion_images(part):
    """Fashion-MNIST's "train" or "t10k" pictures, one a row (package dataset-fashion-mnist)."""
    data = gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(data, np.uint8, offset=16).reshape(-1, 784)


def definitions(count):
    """WordNet's noun definitions in a fixed random order (package wordnet-base)."""
    lines = (WORDNET / "data.noun").read_text().splitlines()
    texts = [line.partition("|")[2].strip() for line in lines if "|" in line]
    return [texts[i] for i in np.random.default_rng(0).permutation(len(texts))[:count]]


def definition_vectors(count):
    """Unit-length MiniLM vectors of the definitions. They take minutes, so they are cached."""
    path = CACHE / f"wordnet-minilm-{count}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, open_embedder(TEXT_MODEL).texts(definitions(count)))
    return np.load(path)


def shifted_pictures(rng, chosen):
    """These training pictures, each moved by up to three pixels."""
    padded = np.pad(fashion_images("train").reshape(-1, 28, 28), ((0, 0), (3, 3), (3, 3)))
    views = np.lib.stride_tricks.sliding_window_view(padded, (28, 28), axis=(1, 2))
    return views[chosen, *rng.integers(7, size=(2, len(chosen)))].reshape(len(chosen), -1)


def shifted_fashion(count=1_000_000, components=128):
    """Training pictures moved by up to three pixels, and the test pictures, as principal codes."""
    path = CACHE / f"fashion-shifted-{count}-{components}.npz"
    if not path.exists():
        from vicinal import PCA

        moved = shifted_pictures(np.random.default_rng(0), np.arange(count) % 60_000)
        pca = PCA(components).fit(moved[:100_000])
        rows, queries = (pca.transform(each) for each in (moved, fashion_images("t10k")))
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(path, rows=rows.astype(np.float32), queries=queries.astype(np.float32))
    with np.load(path) as saved:
        return saved["rows"], saved["queries"]
