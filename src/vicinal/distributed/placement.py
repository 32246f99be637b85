"""Which rows make up each shard, and on which worker."""

from collections.abc import Sequence
from typing import NamedTuple

from vicinal.base.threads import spans

# Every query waits for the fullest worker, so even a small surplus is worth moving once.
_TOLERATED_SHARE, _TOLERATED_ROWS = 0.03, 1024


class Capacity(NamedTuple):
    threads: int
    shard_rows: int  # the most in one shard


class Placed(NamedTuple):
    worker: str
    runs: list[slice]  # in ascending order, so that a shard breaks ties as the whole would


def placed(
    chunks: Sequence[slice], homes: Sequence[str], workers: dict[str, Capacity]
) -> list[Placed]:
    """Few shards for each worker, with rows in proportion to its threads. Few rows move."""
    held: dict[str, list[slice]] = {worker: [] for worker in workers}
    spare: list[slice] = []
    for chunk, home in zip(chunks, homes, strict=True):
        held.get(home, spare).append(chunk)
    total, threads = _size(chunks), sum(each.threads for each in workers.values())
    shares = {worker: -(-total * each.threads // threads) for worker, each in workers.items()}
    for worker, share in shares.items():
        if (surplus := _size(held[worker]) - share) > _TOLERATED_SHARE * share + _TOLERATED_ROWS:
            spare += _take_last(held[worker], surplus)
    for worker in sorted(workers, key=lambda worker: _size(held[worker]) - shares[worker]):
        held[worker] += _take_last(spare, shares[worker] - _size(held[worker]))
    for runs in held.values():
        runs.sort(key=lambda run: run.start)
    return [
        Placed(worker, _coalesced(_take_last(runs, span.stop - span.start)))
        for worker, runs in held.items()
        for span in spans(_size(runs), workers[worker].shard_rows)
    ]


def _size(runs: Sequence[slice]) -> int:
    return sum(run.stop - run.start for run in runs)


def _take_last(runs: list[slice], count: int) -> list[slice]:
    """Remove so many rows from the end, or all that there are."""
    taken = []
    while runs and count > 0:
        run = runs.pop()
        if run.stop - run.start > count:
            runs.append(slice(run.start, run.stop - count))
            run = slice(run.stop - count, run.stop)
        taken.append(run)
        count -= run.stop - run.start
    return taken[::-1]


def _coalesced(runs: list[slice]) -> list[slice]:
    joined = runs[:1]
    for run in runs[1:]:
        joined.append(slice(joined.pop().start, run.stop) if joined[-1].stop == run.start else run)
    return joined
