"""Splits and tests of pictures. Unlike a table's rows, pictures seldom repeat by chance."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.data.dataset import Dataset, Examples, Schema
from vicinal.data.spelling import counted, listing
from vicinal.data.training import FEWEST_ROWS
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.certify import Trial
from vicinal.model.split.duplicates import Fingerprints, fresh_rows
from vicinal.model.split.holdout import Split, split_groups
from vicinal.model.split.pictures import Copies, find_copies
from vicinal.model.split.planning import Remarks
from vicinal.model.split.time import order_caveats

_LEAST_ALIKE_SHARE = 0.02


def split_pictures(data: Dataset, copies: Copies, rng: np.random.Generator) -> Split:
    """Split at random, with each picture's copies on its side."""
    n_distinct = len(np.unique(copies.keys))
    if n_distinct < FEWEST_ROWS:
        raise InputError(
            f"{data.name} has only {counted(n_distinct, 'different picture')}, and the rest are "
            f"copies. Give at least {FEWEST_ROWS}, and about 100 for a useful guarantee."
        )
    split = split_groups(copies.keys, rng)
    return split._replace(kind="random") if n_distinct == len(copies.keys) else split


def copy_caveats(examples: Examples, copies: Copies, split: Split) -> list[str]:
    """Say what the split did with copies."""
    caveats = _alike_caveats(copies.alike)
    if split.kind == "group":
        _, firsts, which = np.unique(copies.keys, return_index=True, return_inverse=True)
        later = np.flatnonzero(firsts[which] != np.arange(len(which)))
        example = _example(examples, later[0], examples, firsts[which[later[0]]])
        caveats.insert(
            0,
            f"{len(later):,} of the {len(which):,} pictures {_are_copies(len(later))} of "
            f"another{example}. Copies were kept on one side of the split, and the bound is for "
            "new pictures that are not copies of these.",
        )
    return caveats


def untrained_notes(data: Dataset, split: Split) -> list[str]:
    """With few pictures a class, a fair split often holds out all of some classes."""
    classes = data.schema.target.classes
    absent = np.setdiff1d(np.arange(len(classes)), data.examples.targets[split.training])
    if not len(absent):
        return []
    return [
        f"All pictures of {listing([classes[number] for number in absent])} were held out, so the "
        "model never gives that answer. Add pictures, or give others to --test to train on all."
    ]


def given_picture_trial(given: Dataset, data: Dataset, ordered: bool) -> Trial:
    """Test on all the `given` pictures, and bound the error without the copies too."""
    (known, keys), alike = _keys([data.examples, given.examples], data.schema)
    remarks = Remarks(caveats=_alike_caveats(alike), notes=[*data.notes, *given.notes])
    if (trained_on := np.isin(keys, known)).any():
        count = int(trained_on.sum())
        remarks.notes.append(
            f"{count:,} of the {len(keys):,} test pictures {_are_copies(count)} of a training "
            f"picture{_first_copy(given.examples, keys, data.examples, known)}."
        )
    remarks.caveats.extend(() if ordered else order_caveats(given))
    fresh = fresh_rows(keys, known)
    return Trial(given.examples, fresh, "bound twice", remarks, ordered=ordered, unit="picture")


def new_picture_trial(fitted: Fitted, data: Dataset) -> Trial:
    """Test on the pictures that were not trained on, in any version."""
    parts = [fitted.training, fitted.test, data.examples]
    (known, tested, keys), alike = _keys(parts, fitted.schema)
    remarks = Remarks(caveats=_alike_caveats(alike), notes=list(data.notes))
    # Shuffled, so that the copy that stands for its picture is a random one.
    rows = np.random.default_rng(0).permutation(len(keys))
    trained_on = np.isin(keys[rows], known)
    if trained_on.any() and not trained_on.all():
        rows = rows[~trained_on]
        remarks.notes.append(
            f"Left out {counted(trained_on.sum(), 'picture')} that the model was trained on, or "
            f"copies of those{_first_copy(data.examples, keys, fitted.training, known)}."
        )
    if used := np.count_nonzero(np.isin(keys[rows], tested)):
        remarks.notes.append(
            f"The model's first test already used {used:,} of these pictures. "
            "They cannot certify a model that was chosen by that test's result."
        )
    ordered = fitted.provenance.order == "ordered"
    remarks.caveats.extend(() if ordered else order_caveats(data))
    test, fresh = data.examples.take(rows), fresh_rows(keys[rows], known)
    return Trial(test, fresh, "bound twice", remarks, ordered=ordered, unit="picture")


def _keys(
    parts: Sequence[Examples], schema: Schema
) -> tuple[list[Fingerprints], NDArray[np.bool_]]:
    """Give each part's keys, and the last one's marks of likeness."""
    copies = find_copies(parts, schema)
    starts = np.cumsum([len(part) for part in parts[:-1]])
    return np.split(copies.keys, starts), copies.alike[starts[-1] :]


def _alike_caveats(alike: NDArray[np.bool_]) -> list[str]:
    if alike.mean() < _LEAST_ALIKE_SHARE:
        return []
    return [
        f"{alike.sum():,} of the {len(alike):,} pictures look almost the same as too many others "
        "to be taken for copies. If they are related, as the frames of a film are, the error on "
        "unrelated pictures may exceed the bound. To measure that, give such pictures to --test."
    ]


def _are_copies(count: int) -> str:
    return "is a copy" if count == 1 else "are each a copy"


def _first_copy(new: Examples, keys: Fingerprints, old: Examples, known: Fingerprints) -> str:
    row = np.isin(keys, known).argmax()
    return _example(new, row, old, (known == keys[row]).argmax())


def _example(new: Examples, row: np.intp, old: Examples, source: np.intp) -> str:
    if new.files is None or old.files is None or new.files[row] == old.files[source]:
        return ""
    return f", as {new.files[row]!r} is of {old.files[source]!r}"
