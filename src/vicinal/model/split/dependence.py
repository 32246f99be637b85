"""Each sign of dependence links rows, and linked rows form a group.

A detector only supplies links, so a false alarm gives a bound for fewer, larger groups, which is
looser but still true. docs/dependence.md describes the signs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.wording import listing
from vicinal.data.dataset import Examples, Schema
from vicinal.model.split.clusters import find_clusters
from vicinal.model.split.groups import (
    Codes,
    Rows,
    count_groups,
    group_sizes,
    joined,
    one_row_each,
    renumbered,
)
from vicinal.model.split.pictures import picture_groups
from vicinal.model.split.resemblance import adjacent_pairs, comparable, targets_agree
from vicinal.model.split.series import series_blocks
from vicinal.model.split.templates import template_groups

Sign = Literal["identifier", "pictures", "templates", "clusters", "series"]

_LEAST_EXPLAINED_SHARE = 0.3
_FOUND = {
    "identifier": "Column {columns} acts as an identifier, since rows that share one of its values "
    "resemble each other",
    "pictures": "{rows:,} pictures are copies, edits or frames of only {groups:,}",
    "templates": "{rows:,} texts follow only {groups:,} templates",
    "clusters": "{rows:,} rows lie in {groups:,} tight clusters{within}, as near-copies, repeated "
    "subjects or sampling sites do",
    "series": "Adjacent rows resemble each other, as in a series",
}


@dataclass(frozen=True)
class Link:
    """A `sign` of dependence that puts some `rows` into `groups`, seen in some `columns` or all."""

    sign: Sign
    rows: int
    groups: int
    columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, sign: Sign, groups: NDArray[Any], columns: tuple[str, ...] = ()) -> "Link":
        linked = groups[group_sizes(groups) > 1]
        return cls(sign, len(linked), count_groups(linked), columns)

    def __str__(self) -> str:
        names = listing(self.columns)
        within = f" by {names}" if self.columns else ""
        return _FOUND[self.sign].format(**vars(self) | {"columns": names, "within": within})


class Linked(NamedTuple):
    """Each row's group, the links that made the groups, and those that would chain most rows."""

    groups: Codes
    links: tuple[Link, ...] = ()
    chaining: tuple[Link, ...] = ()

    def with_links(self, sign: Sign, groups: Codes, columns: tuple[str, ...] = ()) -> "Linked":
        link, merged = Link.of(sign, groups, columns), joined(self.groups, groups)
        if merged.max() + 1 == count_groups(self.groups):
            return self
        if is_one_chain(merged):
            return self._replace(chaining=(*self.chaining, link))
        return self._replace(groups=merged, links=(*self.links, link))


def is_one_chain(groups: NDArray[Any]) -> bool:
    return bool(group_sizes(groups).max() > len(groups) / 2)


def link_by_values(
    examples: Examples, schema: Schema, equal: Codes, known: Codes, first: int = 0
) -> Linked:
    """Link the `known` groups further, looking around the rows from the `first` on.

    `equal` numbers the distinct rows from 0.
    """
    linked = Linked(renumbered(known))
    if len(schema.row_shape or ()) > 1:
        linked = linked.with_links("pictures", picture_groups([examples], schema))
        if schema.pictures:
            return linked
    found = list(_likenesses(examples, schema, equal, first))
    if any(_stay_within(groups, linked.groups, equal) for _, groups, _ in found):
        # The known groups were found again. One row of each shows what else there is.
        found = list(_likenesses(examples, schema, linked.groups, first))
    for sign, groups, columns in found:
        linked = linked.with_links(sign, groups, columns)
    return linked


def _likenesses(
    examples: Examples, schema: Schema, known: Codes, first: int
) -> Iterator[tuple[Sign, Codes, tuple[str, ...]]]:
    """Look at one row of each known group."""
    rows = np.arange(len(known)) if known.max() + 1 == len(known) else one_row_each(known)
    distinct = examples if len(rows) == len(known) else examples.take(rows)
    if schema.texts:
        groups = template_groups(distinct.features.texts)
        if targets_agree(comparable(distinct.targets), groups):
            yield "templates", _extended_to_all_rows(groups, rows, known), ()
    if found := find_clusters(distinct, schema, np.flatnonzero(rows >= first)):
        yield "clusters", _extended_to_all_rows(found.groups, rows, known), found.columns


def _stay_within(groups: Codes, known: Codes, equal: Codes) -> bool:
    """Tell whether different rows of one of the `groups` often share a `known` group already."""
    first, second = adjacent_pairs(groups)
    pairs = (groups[first] == groups[second]) & (equal[first] != equal[second])
    shared = np.count_nonzero(pairs & (known[first] == known[second]))
    return bool(shared > _LEAST_EXPLAINED_SHARE * np.count_nonzero(pairs))


def link_by_order(examples: Examples, known: Codes, linked: Linked) -> Linked:
    """Add the blocks of a series, unless the groups explain why adjacent rows are alike.

    A series has clusters of its own. Where they would chain its blocks, the blocks replace them.
    """
    if examples.files is not None:
        return linked  # Files are listed folder by folder, and so class by class.
    rows = one_row_each(known)
    if (blocks := series_blocks(examples, rows, linked.groups)) is None:
        return linked
    blocks = _extended_to_all_rows(blocks, rows, renumbered(known))
    both = linked.with_links("series", blocks)
    if not both.chaining and count_groups(both.groups) > count_groups(blocks) / 2:
        return both
    return Linked(renumbered(known)).with_links("series", blocks)


def _extended_to_all_rows(groups: Codes, rows: Rows, known: Codes) -> Codes:
    """Give every row the group of the one among `rows` that stands for it."""
    of_known = np.empty(len(rows), np.int64)
    of_known[known[rows]] = groups
    return of_known[known]
