"""What the split must respect: what the user names, and otherwise what the rows show.

Each sign of dependence links rows, and linked rows form a group. A detector only supplies links, so
a false alarm gives a bound for fewer, larger groups, which is looser but still true. Links that
would chain over half of the rows into one group are reported and not applied. A split by time needs
no independence, so no links are sought after one. Finding none does not prove independence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Integers
from vicinal.base.wording import listing, option
from vicinal.data.assembly import as_identifier
from vicinal.data.dataset import Dataset, Examples, Schema
from vicinal.model.split.clusters import find_clusters
from vicinal.model.split.duplicates import Fingerprints, Repeats
from vicinal.model.split.groups import (
    adjacent_pairs,
    comparable,
    count_groups,
    group_sizes,
    joined,
    one_row_each,
    places_among,
    renumbered,
    targets_agree,
)
from vicinal.model.split.holdout import held_out_count, split_by_time
from vicinal.model.split.identifiers import find_identifier
from vicinal.model.split.pictures import picture_groups
from vicinal.model.split.templates import template_groups
from vicinal.model.split.time import Timeline, drifting_dates, is_yearly, series_blocks, timelines

Order = Literal["random", "ordered"]
Sign = Literal["identifier", "pictures", "templates", "clusters", "series"]

_LEAST_DATED_SHARE = 0.9
_LEAST_EXPLAINED_SHARE = 0.3
_BLOCKS_FOR_A_TOLERANCE_BOUND, _ROWS_FOR_A_TEST_PERIOD = 100, 500
ONLY_RELATED = "The bound is only for rows that are related to these in the same way."
_DESCRIPTIONS = {
    "identifier": "Column {columns} acts as an identifier of groups of similar rows",
    "pictures": "{rows:,} pictures are copies, edits or frames of only {groups:,}",
    "templates": "{rows:,} texts follow only {groups:,} templates",
    "clusters": "{rows:,} rows lie in {groups:,} tight clusters{within}, as near-copies or "
    "repeated subjects do",
    "series": "Adjacent rows resemble each other, as in a series",
}


@dataclass(frozen=True)
class Link:
    """A `sign` of dependence that puts some `rows` into `groups`, seen in some `columns` or all."""

    sign: Sign
    rows: int
    groups: int
    columns: tuple[str, ...] = ()

    def __str__(self) -> str:
        names = listing(self.columns)
        within = f" by {names}" if self.columns else ""
        return _DESCRIPTIONS[self.sign].format(**vars(self) | {"columns": names, "within": within})


def described(links: Sequence[Link]) -> str:
    return ". ".join(map(str, links))


class Linked(NamedTuple):
    """Each row's group, the links that made the groups, and those that would chain most rows."""

    groups: Integers
    links: tuple[Link, ...] = ()
    chaining: tuple[Link, ...] = ()

    def with_links(self, sign: Sign, groups: Integers, columns: tuple[str, ...] = ()) -> "Linked":
        shared, merged = groups[group_sizes(groups) > 1], joined(self.groups, groups)
        link = Link(sign, len(shared), count_groups(shared), columns)
        if merged.max() + 1 == count_groups(self.groups):
            return self
        if _is_one_chain(merged):
            return self._replace(chaining=(*self.chaining, link))
        return self._replace(groups=merged, links=(*self.links, link))


@dataclass(frozen=True)
class Structure:
    """How the rows depend on each other.

    `certain` groups the duplicates and the rows of a column that was named or is headed as an
    identifier. `groups` adds the `links`, which are guesses. `group` and `time` name columns, and
    a `timeline` without `time` is the order of the rows. `ignored` says, in sentences, what else
    was seen and is not allowed for. A bare year may be a row's time or just one of its attributes.
    """

    certain: Integers
    groups: Integers
    links: tuple[Link, ...] = ()
    group: str | None = None
    time: str | None = None
    timeline: Timeline | None = None
    ignored: list[str] = field(default_factory=list)
    time_is_a_guess: bool = False
    ignored_identifier: str | None = None


def find_structure(
    data: Dataset, prints: Fingerprints, repeats: Repeats, order: Order | None
) -> tuple[Dataset, Structure]:
    """Give the data, with any identifier in its numbers read as a category, and its structure."""
    schema, dates = data.schema, timelines(data)
    group, time = schema.group, schema.time
    by_default = order is None and group is None and time is None
    if by_default:
        # Where identifiers nest, as visits do in patients, the coarsest keeps them all whole.
        group = min(data.groups, key=lambda name: count_groups(data.groups[name]), default=None)
    certain = np.arange(len(prints)) if repeats == "chance" else renumbered(prints)
    if group is not None:
        both = joined(data.groups[group], certain)
        certain = renumbered(data.groups[group]) if _is_one_chain(both) else both
    found = Structure(certain, certain, group=group)
    if time is not None or order == "ordered":
        return data, replace(found, time=time, timeline=dates[time] if time else _row_order(data))
    unrelated = one_row_each(certain)
    drifting = drifting_dates(data.examples, dates, unrelated)
    if by_default and (time := next((n for n in drifting if _divides_well(dates[n])), None)):
        is_a_guess = time not in data.dates and is_yearly(dates[time])
        return data, replace(found, time=time, timeline=dates[time], time_is_a_guess=is_a_guess)
    if group is not None and not drifting:
        drifting = drifting_dates(data.examples, dates, one_row_each(prints))
    if drifting:
        found.ignored.append(
            f"The target changes with {drifting[0]!r}. The bound is only for rows from the same "
            f"period. To test on later ones, give {option('time', drifting[0])}"
        )
    name = None if group else find_identifier(data.examples.take(unrelated), schema)
    revised = data if name is None else as_identifier(data, name)
    linked = _links(revised, prints, certain, name, repeats)
    if linked.chaining and by_default and group is not None:
        # The links were seen to flatter a test, and the identifier is known only by its heading.
        ungrouped, found = find_structure(replace(data, groups={}), prints, repeats, order)
        return replace(ungrouped, groups=data.groups | ungrouped.groups), found
    if linked.chaining:
        why = "That links most rows, so the split cannot allow for it"
        found.ignored.append(f"{described(linked.chaining)}. {why}. {ONLY_RELATED}")
    if order == "random":
        if linked.links:
            why = f"but {option('split', 'random')} ignores that"
            found.ignored.append(f"{described(linked.links)}, {why}. {ONLY_RELATED}")
        return data, replace(found, ignored_identifier=name)
    if linked.links and linked.links[0].sign == "identifier":
        found = replace(found, group=name)
    if _needs_a_test_period(data, linked) and found.group is None:
        return data, replace(found, links=linked.links[-1:], timeline=_row_order(data))
    return revised, replace(found, groups=linked.groups, links=linked.links)


def _links(
    data: Dataset, prints: Fingerprints, certain: Integers, identifier: str | None, repeats: Repeats
) -> Linked:
    named = Linked(certain)
    if identifier is not None:
        named = named.with_links("identifier", data.groups[identifier], (identifier,))
    linked = Linked(named.groups)
    if repeats != "chance":
        linked = link_by_values(data.examples, data.schema, renumbered(prints), named.groups)
    if not data.schema.pictures:
        linked = link_by_order(data.examples, named.groups, linked)
    return Linked(linked.groups, named.links + linked.links, named.chaining + linked.chaining)


def _row_order(data: Dataset) -> Timeline:
    return Timeline(np.arange(len(data.examples), dtype=np.float64), False)


def _divides_well(timeline: Timeline) -> bool:
    """Tell whether most rows have a time, and the instants are fine enough to cut between."""
    times = timeline.times
    split = split_by_time(times, None, np.random.default_rng(0))
    return bool(
        split is not None
        and np.mean(~np.isnan(times)) >= _LEAST_DATED_SHARE
        and held_out_count(len(times)) / 4 <= len(split.test) <= len(split.training)
    )


def _needs_a_test_period(data: Dataset, linked: Linked) -> bool:
    """A series of values with few blocks can bound its errors only over its last rows."""
    return (
        data.schema.target.task == "regression"
        and any(each.sign == "series" for each in linked.links)
        and count_groups(linked.groups) < _BLOCKS_FOR_A_TOLERANCE_BOUND
        and len(data.examples) >= _ROWS_FOR_A_TEST_PERIOD
    )


def link_by_values(
    examples: Examples, schema: Schema, equal: Integers, known: Integers, first: int = 0
) -> Linked:
    """Link the `known` groups further, looking around the rows from the `first` on.

    `equal` numbers the distinct rows from 0.
    """
    linked = Linked(renumbered(known))
    if schema.is_multidimensional:
        linked = linked.with_links("pictures", picture_groups([examples], schema))
        if schema.pictures:
            return linked
    found = list(_links_in_values(examples, schema, equal, first))
    if any(_stay_within(groups, linked.groups, equal) for _, groups, _ in found):
        # The known groups were found again. One row of each shows what else there is.
        found = list(_links_in_values(examples, schema, linked.groups, first))
    for sign, groups, columns in found:
        linked = linked.with_links(sign, groups, columns)
    return linked


def _links_in_values(
    examples: Examples, schema: Schema, known: Integers, first: int
) -> Iterator[tuple[Sign, Integers, tuple[str, ...]]]:
    """Look at one row of each known group."""
    rows = np.arange(len(known)) if known.max() + 1 == len(known) else one_row_each(known)
    distinct = examples if len(rows) == len(known) else examples.take(rows)
    if schema.texts:
        groups = template_groups(distinct.features.texts)
        if targets_agree(comparable(distinct.targets), groups):
            yield "templates", groups[places_among(rows, known)], ()
    if found := find_clusters(distinct, schema, np.flatnonzero(rows >= first)):
        yield "clusters", found.groups[places_among(rows, known)], found.columns


def _stay_within(groups: Integers, known: Integers, equal: Integers) -> bool:
    """Tell whether different rows of one of the `groups` often share a `known` group already."""
    first, second = adjacent_pairs(groups)
    pairs = (groups[first] == groups[second]) & (equal[first] != equal[second])
    shared = np.count_nonzero(pairs & (known[first] == known[second]))
    return bool(shared > _LEAST_EXPLAINED_SHARE * np.count_nonzero(pairs))


def link_by_order(examples: Examples, known: Integers, linked: Linked) -> Linked:
    """Add the blocks of a series, unless the groups explain why adjacent rows are alike.

    A series has clusters of its own. Where they would chain its blocks, the blocks replace them.
    """
    if examples.files is not None:
        return linked  # Files are listed folder by folder, and so class by class.
    rows = one_row_each(known)
    if (blocks := series_blocks(examples, rows, linked.groups)) is None:
        return linked
    blocks = blocks[places_among(rows, renumbered(known))]
    both = linked.with_links("series", blocks)
    if not both.chaining and count_groups(both.groups) > count_groups(blocks) / 2:
        return both
    return Linked(renumbered(known)).with_links("series", blocks)


def _is_one_chain(groups: Array) -> bool:
    return bool(group_sizes(groups).max() > len(groups) / 2)
