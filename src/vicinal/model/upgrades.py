"""Bringing a model file of an earlier format to the current one, a step at a time."""

import numpy as np

from vicinal.base.archive import Archive
from vicinal.data.dataset import Examples
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.groups import Separation
from vicinal.model.split.plan import Provenance


def upgraded(archive: Archive) -> Archive:
    for step in (_from_format_1, _from_format_2)[archive.format - 1 :]:
        archive = step(archive)
    return archive


def inferred_separation(training: Examples, origin: Provenance) -> tuple[Separation, bool]:
    """Keep duplicates apart, and say whether the split also had groups or times, which are lost.

    Format 1 stored no separation, so neither does a later file of a model first saved in it.
    """
    lost = origin.group is not None or origin.time is not None or origin.order == "ordered"
    if origin.coarse:
        return Separation(np.arange(len(training), dtype=np.uint64)), lost
    return Separation(fingerprints(training.features)), lost


def _from_format_1(archive: Archive) -> Archive:
    """Format 1 had no pictures, pretrained embeddings, subspace or approximate search."""
    schema = {**archive.content["schema"], "pictures": False, "embedder": None}
    arrays = {**archive.arrays, "tuning/usual": np.empty((0, 2))}
    for part in ("training", "test"):
        arrays[f"{part}/embedded"] = np.empty((len(arrays[f"{part}/numbers"]), 0), np.float32)
        arrays[f"{part}/file_bytes"] = np.empty(0, np.uint8)
        arrays[f"{part}/file_lengths"] = np.empty(0, np.int64)
    content = {**archive.content, "schema": schema, "subspace": None, "search": None}
    return Archive(archive.kind, 2, content, arrays)


def _from_format_2(archive: Archive) -> Archive:
    """Format 2 had no links, refit, smoothing or limits on times. It kept a leak under a warning,
    and had one decimal mark."""
    content = {**archive.content, "uncertainty": {"smoothing": 0.0, "by_class": False}}
    arrays = {**archive.arrays, "encoding/instants": np.empty(0, np.int32)}
    arrays["encoding/limits"] = np.empty((0, 2))
    schema = dict(content["schema"])
    decimal = schema.pop("decimal") or ""
    marks = {"decimal": decimal, "thousands": {".": ",", ",": "."}.get(decimal, "")}
    numbers = [each | marks for each in schema["numbers"]]
    content["schema"] = schema | {
        "numbers": numbers,
        "target": schema["target"] | marks,
        "vectors": [],
    }
    evaluation = content["evaluation"]
    ignored = len(evaluation["guarantee"]["warnings"]) > len(content["leaks"])
    content["provenance"] = {**content["provenance"], "links": [], "ignored_dependence": ignored}
    content |= {"evaluation": {**evaluation, "known_rows": None}, "refit": None}
    return Archive(archive.kind, 3, content, arrays)
