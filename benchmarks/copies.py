"""How many edited versions of pictures are found, and how many different pictures are linked.

python -m benchmarks.copies [FOLDER]...
"""

import argparse
import io
import time
from dataclasses import replace

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import vicinal
from benchmarks.datasets import fashion_images
from vicinal.data.pictures.decoding import decode
from vicinal.data.pictures.files import open_picture
from vicinal.data.read import read_training_data
from vicinal.model.split.pictures import picture_groups

EDITED = 400
RNG = np.random.default_rng(0)


def resaved(picture, quality):
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=quality)
    return Image.open(stream)


def scaled(picture, factor, method=Image.Resampling.BICUBIC):
    return picture.resize([round(factor * side) for side in picture.size], method)


def cropped(picture, share):
    corner = RNG.uniform(0, share, 2)
    box = np.concatenate([corner, corner + 1 - share]) * np.tile(picture.size, 2)
    return picture.resize(picture.size, box=tuple(box))


def moved(picture, degrees=0, share=0):
    shift = np.round(RNG.uniform(-share, share, 2) * picture.size)
    return picture.rotate(degrees, Image.Resampling.BILINEAR, translate=tuple(shift))


def noisy(picture, levels):
    values = np.asarray(picture)
    return Image.fromarray(RNG.normal(values, levels).clip(0, 255).astype(np.uint8))


def augmented(picture):
    picture = ImageEnhance.Brightness(picture).enhance(RNG.uniform(0.8, 1.2))
    picture = cropped(moved(picture, RNG.uniform(-5, 5)), RNG.uniform(0, 0.1, 2))
    return noisy(ImageOps.mirror(picture) if RNG.random() < 0.5 else picture, 3)


def filmed(picture, count):
    return [noisy(cropped(moved(picture, t / 2), 0.02), 3) for t in range(count)]


EDITS = {
    "JPEG 75": lambda picture: resaved(picture, 75),
    "JPEG 30": lambda picture: resaved(picture, 30),
    "doubled": lambda picture: scaled(picture, 2),
    "halved, JPEG 75": lambda picture: resaved(scaled(picture, 0.5), 75),
    "0.7, unfiltered": lambda picture: scaled(picture, 0.7, Image.Resampling.NEAREST),
    "gray": lambda picture: picture.convert("L"),
    "brightness 1.3": lambda picture: ImageEnhance.Brightness(picture).enhance(1.3),
    "contrast 0.6": lambda picture: ImageEnhance.Contrast(picture).enhance(0.6),
    "cropped by 10%": lambda picture: cropped(picture, 0.1),
    "shifted up to 7%": lambda picture: moved(picture, share=0.07),
    "turned by 5°": lambda picture: moved(picture, 5),
    "turned by 10°": lambda picture: moved(picture, 10),
    "mirrored": ImageOps.mirror,
    "noise of 10": lambda picture: noisy(picture, 10),
    "all at random": augmented,
}
FAMILIES = {
    "5 versions": lambda picture: [augmented(picture) for _ in range(5)],
    "40 versions": lambda picture: [augmented(picture) for _ in range(40)],
    "40 frames": lambda picture: filmed(picture, 40),
}


def timed_groups(data):
    start = time.perf_counter()
    groups = picture_groups([data.examples], data.schema)
    return groups, time.perf_counter() - start


def measure_originals(name, data):
    groups, seconds = timed_groups(data)
    linked = np.mean(np.bincount(groups)[groups] > 1)
    print(f"{name}: {len(groups):,} pictures, {linked:.1%} linked, {seconds:.2f} s")


def measure(name, pictures, labels):
    data = read_training_data(pictures, labels)
    measure_originals(name, data)
    originals, schema = data.examples, data.schema
    rows = RNG.permutation(len(originals))[:EDITED]
    chosen = originals.take(rows)
    for title, edit in EDITS.items():
        edited, _ = decode([edit(pictures[row]) for row in rows], name, [], schema=schema)
        features = replace(chosen.features, numbers=edited.reshape(len(rows), -1))
        groups = picture_groups([originals, replace(chosen, features=features)], schema)
        print(f"  {title:16} {np.mean(groups[rows] == groups[len(originals) :]):.1%} found")
    rows = rows[:100]
    for title, family in FAMILIES.items():
        versions = [each for row in rows for each in family(pictures[row])]
        their_labels = np.repeat(rows % 10, len(versions) // len(rows))
        groups, seconds = timed_groups(read_training_data(versions, their_labels))
        together = np.mean([np.mean(each == each[:, None]) for each in np.split(groups, len(rows))])
        print(
            f"  {title:16} {together:.1%} of pairs found, {len(np.unique(groups))} groups for "
            f"{len(rows)} originals, {seconds:.2f} s"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", help="class folders, such as the ORL faces")
    for folder in parser.parse_args().folders:
        found = vicinal.read_pictures(folder)
        measure(folder, [open_picture(path) for path in found.paths], found.labels)
    clothes = [Image.fromarray(row.reshape(28, 28)) for row in fashion_images("t10k")]
    # Labels only give the classes' sizes, and these are the real ones.
    measure("Fashion-MNIST", clothes, np.arange(len(clothes)) % 10)
    array = fashion_images("train").reshape(-1, 28, 28)
    measure_originals("As an array", read_training_data(array, np.arange(len(array)) % 10))


if __name__ == "__main__":
    main()
