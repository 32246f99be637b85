"""Users' names for the rows, and the places where those rows are held."""

from collections import Counter
from collections.abc import Set
from copy import copy
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from vicinal.base.arrays import Array, Integers, Mask
from vicinal.base.errors import InputError

ABSENT = -1
_LARGEST_ID = np.iinfo(np.int64).max
_FEW_IDS = 1024


def as_ids(given: Any, name: str, or_mask: bool = False) -> Array:
    """One id or many, as an array of int64 or of strings. With `or_mask`, booleans too."""
    if isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind == "i":
        return np.asarray(given, np.int64)
    if hasattr(given, "__array__"):
        array = np.atleast_1d(given)
        if array.ndim > 1:
            raise InputError(f"{name} must be a flat list, but its shape is {array.shape}.")
        if array.dtype.kind in "iu" and array.max(initial=0) <= _LARGEST_ID:
            return array.astype(np.int64)
        if array.dtype.kind == "b" and or_mask:
            return array
        given = array.astype(object) if array.dtype.kind not in "mM" else array
    is_one = isinstance(given, str | bytes) or not hasattr(given, "__iter__")
    values = [given] if is_one else list(given)
    kinds = {_kind_of(each) for each in set(map(type, values))}
    if kinds == {str}:
        return np.array(values, object)
    if kinds == {bool} and or_mask:
        return np.array(values, bool)
    if not kinds <= {int}:
        first = _kind_of(type(values[0]))
        odd = next(v for v in values if first not in (int, str) or _kind_of(type(v)) != first)
        raise InputError(f"{name} must be all integers or all strings, but one of them is {odd!r}.")
    try:
        return np.array([int(each) for each in values], np.int64)
    except OverflowError:
        raise InputError(f"An integer in {name} does not fit in int64. Use strings.") from None


def _kind_of(kind: type) -> type:
    if issubclass(kind, bool | np.bool_):
        return bool
    if issubclass(kind, Integral) and kind.__name__ != "timedelta64":
        return int
    return str if issubclass(kind, str) else kind


def ids_for(count: int, given: Any) -> Array:
    """The user's id for each of `count` new rows."""
    # A dictionary's keys are a Set too, but in order. They have a `mapping`.
    if isinstance(given, Set) and not hasattr(given, "mapping") and len(given) > 1:
        raise InputError("ids is a set, which has no order. Give a list, in the order of the rows.")
    ids = as_ids(given, "ids")
    if len(ids) != count:
        raise InputError(f"There are {count:,} rows but {len(ids):,} ids. Give one for each row.")
    return ids.copy()


def refuse_repeats(ids: Array) -> None:
    """Name a repeated id. This is slow, so it follows a quicker test that suspects one."""
    for each, count in Counter(ids.tolist()).items():
        if count > 1:
            raise InputError(f"The id {each!r} is given twice. Give each id once.")


def _sort_keys(ids: Array) -> Integers:
    return np.fromiter(map(hash, ids), np.int64, len(ids)) if ids.dtype.hasobject else ids


class IdTable:
    """The id at each place, and whether its row is still `live`. Places are only ever appended.

    A dictionary would take 100 bytes a row, so it holds only the latest ids, and any string whose
    hash another has. The others are found in a sorted array.
    """

    def __init__(self, size: int, ids: Array | None, next_id: int) -> None:
        """Without `ids`, each row's id is its place."""
        self.size = self.count = size
        self._ids = ids
        self.next_id = max(next_id, size if ids is None else _number_after(ids))
        self._latest: dict[Any, int] = {}
        if ids is not None:
            self._sort()

    @property
    def ids(self) -> Array | None:
        """The ids as a view, which later changes do not affect."""
        return None if self._ids is None else self._ids[: self.size]

    @property
    def live(self) -> Mask:
        return self._live[: self.size]

    @cached_property
    def _live(self) -> Mask:
        """The mask is made on first use, since most indexes never change."""
        return np.ones(self.size, bool)

    def numbers(self, count: int) -> Integers:
        """Return integer ids that no row has had."""
        if self._has_strings:
            raise InputError("The index's ids are strings, so each new row needs one. Give ids.")
        if self.next_id + count - 1 > _LARGEST_ID:
            raise InputError("No integer follows the index's largest id. Give ids.")
        return np.arange(count) + self.next_id

    def check_new(self, ids: Array) -> None:
        if (taken := self._find(ids) != ABSENT).any():
            raise InputError(
                f"The index already has the id {ids.item(taken.argmax())!r}. "
                "To replace its row, remove it first."
            )

    def places_of(self, ids: Array) -> Integers:
        places = self._find(ids)
        if missing := np.count_nonzero(places == ABSENT):
            others = f", nor {missing - 1:,} more of those given" if missing > 1 else ""
            raise InputError(f"The index has no id {ids.item(places.argmin())!r}{others}.")
        return places

    def mask_of(self, among: Array) -> Mask:
        """Which places have these ids, or are marked in a mask of the live rows."""
        mask = np.zeros(self.size, bool)
        if among.dtype == np.int64 and len(among) == self.count > 2 and not (among >> 1).any():
            raise InputError("among holds a 0 or 1 for each row. For a mask, use .astype(bool).")
        if among.dtype != bool:
            is_searched = self._ids is not None and not among.dtype.hasobject
            mask[self.places_of(np.sort(among) if is_searched else among)] = True
        elif len(among) != self.count:
            raise InputError(
                f"among has {len(among):,} truth values, but the index has {self.count:,} rows. "
                "Give one for each row, in the order of index.ids, or give ids."
            )
        else:
            mask[self.live if self.count < self.size else slice(None)] = among
        return mask

    def appended(self, ids: Array) -> Self:
        """Return a table with these ids added. This one stays valid, in case of an interruption."""
        start, stop, new = self.size, self.size + len(ids), copy(self)
        new._ids = _appended(np.arange(start) if self._ids is None else self._ids, start, ids)
        new._live = _appended(self._live, start, np.ones(len(ids), bool))
        new.size, new.count = stop, self.count + len(ids)
        new.next_id = max(self.next_id, _number_after(ids))
        if self._ids is None or len(self._latest) + len(ids) > max(_FEW_IDS, start // 8):
            new._sort()
            return new
        if len(places := dict(zip(ids.tolist(), range(start, stop), strict=True))) < len(ids):
            refuse_repeats(ids)
        new._latest.update(places)
        return new

    def remove(self, places: Integers) -> None:
        self._live[places], self.count = False, self.count - len(places)

    @property
    def _has_strings(self) -> bool:
        return self._ids is not None and self._ids.dtype.hasobject and self.count > 0

    def _sort(self) -> None:
        ids = self.ids
        assert ids is not None
        keys, self._order, self._latest = _sort_keys(ids), None, {}
        if not (keys[1:] > keys[:-1]).all():
            order = np.flatnonzero(self.live)
            self._order = order = order[keys[order].argsort()]
            keys = keys[order]
            if len(hidden := order[1:][keys[1:] == keys[:-1]]):
                refuse_repeats(ids[self.live])
                self._latest = dict(zip(ids[hidden].tolist(), hidden.tolist(), strict=True))
        self._keys = keys

    def _find(self, ids: Array) -> Integers:
        if not (self.count and len(ids)):
            return np.full(len(ids), ABSENT)
        if ids.dtype.hasobject != self._has_strings:
            kind = "strings" if self._has_strings else "integers"
            raise InputError(f"The index's ids are {kind}, and {ids.item(0)!r} is not one.")
        if self._ids is None:
            places = np.minimum(ids.view(np.uint64), self.size - 1).view(np.int64)
            found = places == ids
        else:
            places = np.minimum(self._keys.searchsorted(_sort_keys(ids)), len(self._keys) - 1)
            places = places if self._order is None else self._order[places]
            found = self._ids[places] == ids
        if self.count < self.size:
            found &= self._live[places]
        if self._latest and not found.all():
            assert self._ids is not None
            later = (~found).nonzero()[0]
            noted = [self._latest.get(each, 0) for each in ids[later].tolist()]
            places[later] = at = np.minimum(noted, self.size - 1)
            found[later] = (self._ids[at] == ids[later]) & self._live[at]
        return places if found.all() else np.where(found, places, ABSENT)


def _number_after(ids: Array) -> int:
    return 0 if ids.dtype.hasobject else int(ids.max(initial=-1)) + 1


def _appended(buffer: Array, size: int, values: Array) -> Array:
    """The buffer, or a larger one, with the values after its first `size`."""
    if len(buffer) < size + len(values):
        buffer = np.concatenate([buffer[:size], values, np.empty(size // 8 + 16, values.dtype)])
    buffer[size : size + len(values)] = values
    return buffer
