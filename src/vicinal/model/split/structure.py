"""What the split must respect: what the user names, and otherwise what the rows show."""

import shlex
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from vicinal.data.dataset import Dataset
from vicinal.data.revising import as_identifier
from vicinal.model.split.dependence import (
    Link,
    Linked,
    is_one_chain,
    link_by_order,
    link_by_values,
)
from vicinal.model.split.duplicates import Fingerprints
from vicinal.model.split.groups import Codes, count_groups, joined, one_row_each, renumbered
from vicinal.model.split.holdout import Repeats, held_out_count, split_by_time
from vicinal.model.split.identifiers import find_identifier
from vicinal.model.split.time import Timeline, drifting_dates, is_yearly, timelines

Order = Literal["random", "ordered"]

_LEAST_DATED_SHARE = 0.9
_BLOCKS_FOR_A_TOLERANCE_BOUND, _ROWS_FOR_A_TEST_PERIOD = 100, 500
ONLY_RELATED = (
    "The bound is only for rows that are related to these in the same way, and on others the "
    "error may be higher."
)
OVERRIDE = "--split random overrides that."


@dataclass(frozen=True)
class Structure:
    """How the rows depend on each other.

    `certain` groups the duplicates and the rows of a column that was named or is headed as an
    identifier. `groups` adds the `links`, which are guesses. `group` and `time` name columns, and
    a `timeline` without `time` is the order of the rows. `ignored` says, in sentences, what else
    was seen and is not allowed for. A bare year may be a row's time or just one of its attributes.
    """

    certain: Codes
    groups: Codes
    links: tuple[Link, ...] = ()
    group: str | None = None
    time: str | None = None
    timeline: Timeline | None = None
    ignored: list[str] = field(default_factory=list)
    time_is_a_guess: bool = False


def find_structure(
    data: Dataset, prints: Fingerprints, repeats: Repeats, order: Order | None
) -> tuple[Dataset, Structure]:
    """Also give the data again, with any identifier among its numbers read as a category."""
    schema, dates = data.schema, timelines(data)
    group, time = schema.group, schema.time
    by_default = order is None and group is None and time is None
    if by_default:
        # Where identifiers nest, as visits do in patients, the coarsest keeps them all whole.
        group = min(data.groups, key=lambda name: count_groups(data.groups[name]), default=None)
    certain = np.arange(len(prints)) if repeats == "chance" else renumbered(prints)
    if group is not None:
        both = joined(data.groups[group], certain)
        certain = renumbered(data.groups[group]) if is_one_chain(both) else both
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
    found.ignored.extend(map(_same_period, drifting[:1]))
    name = None if group else find_identifier(data.examples.take(unrelated), schema)
    revised = data if name is None else as_identifier(data, name)
    linked = _links(revised, prints, certain, name, repeats)
    if linked.chaining and by_default and group is not None:
        # The links were seen to flatter a test, and the identifier is known only by its heading.
        ungrouped, found = find_structure(replace(data, groups={}), prints, repeats, order)
        return replace(ungrouped, groups=data.groups | ungrouped.groups), found
    found.ignored.extend(
        f"{each}. That chains most rows together, so the split cannot respect it. {ONLY_RELATED}"
        for each in linked.chaining
    )
    if order == "random":
        found.ignored.extend(
            f"{each}, and --split random passes over that. {ONLY_RELATED}" for each in linked.links
        )
        return data, found
    if linked.links and linked.links[0].sign == "identifier":
        found = replace(found, group=name)
    if _needs_a_test_period(data, linked) and found.group is None:
        return data, replace(found, links=linked.links[-1:], timeline=_row_order(data))
    return revised, replace(found, groups=linked.groups, links=linked.links)


def _links(
    data: Dataset, prints: Fingerprints, certain: Codes, identifier: str | None, repeats: Repeats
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


def _same_period(date: str) -> str:
    return (
        f"The target changes with {date!r}. The bound is only for rows from the same period, and "
        f"the error on later rows may be higher. To measure that, give --time {shlex.quote(date)}"
    )
