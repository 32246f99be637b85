"""How many edited copies of pictures are found, and how many different pictures are merged.

python -m benchmarks.copies [FOLDER]...
"""

import argparse
import io
from dataclasses import replace

import numpy as np
from PIL import Image

import vicinal
from benchmarks.datasets import fashion_images
from vicinal.data.picture_files import open_picture
from vicinal.data.pictures import decode
from vicinal.data.training import read_training_data
from vicinal.model.split.pictures import find_copies

EDITED = 400


def resaved(picture, quality):
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=quality)
    return Image.open(stream)


def scaled(picture, factor, method=Image.Resampling.BICUBIC):
    return picture.resize([round(factor * side) for side in picture.size], method)


EDITS = {
    "JPEG 75": lambda picture: resaved(picture, 75),
    "JPEG 30": lambda picture: resaved(picture, 30),
    "doubled": lambda picture: scaled(picture, 2),
    "halved, JPEG 75": lambda picture: resaved(scaled(picture, 0.5), 75),
    "0.7, unfiltered": lambda picture: scaled(picture, 0.7, Image.Resampling.NEAREST),
    "gray": lambda picture: picture.convert("L"),
}


def measure(name, pictures, labels):
    data = read_training_data(pictures, labels)
    originals, schema = data.examples, data.schema
    copies = find_copies([originals], schema)
    merged = len(originals) - len(np.unique(copies.keys))
    print(f"{name}: {len(originals):,} pictures, {merged} merged, {copies.alike.sum()} alike")
    rows = np.random.default_rng(0).permutation(len(originals))[:EDITED]
    chosen = originals.take(rows)
    for title, edit in EDITS.items():
        edited = decode([edit(pictures[row]) for row in rows], name, [], shape=schema.row_shape)
        features = replace(chosen.features, numbers=edited.reshape(len(rows), -1))
        keys = find_copies([originals, replace(chosen, features=features)], schema).keys
        print(f"  {title:16} {np.mean(keys[rows] == keys[len(originals) :]):.1%} found")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", help="class folders, such as the ORL faces")
    for folder in parser.parse_args().folders:
        found = vicinal.read_pictures(folder)
        measure(folder, [open_picture(path) for path in found.paths], found.labels)
    clothes = [Image.fromarray(row.reshape(28, 28)) for row in fashion_images("t10k")]
    # Labels only give the classes' sizes, and these are the real ones.
    measure("Fashion-MNIST", clothes, np.arange(len(clothes)) % 10)


if __name__ == "__main__":
    main()
