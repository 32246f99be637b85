"""Work that is shared among threads."""

import threading

import numpy as np
import pytest

from vicinal.base.threads import in_threads

SECONDS = pytest.mark.parametrize("seconds", [0.01, 1], ids=["the caller works", "it waits"])


@SECONDS
def test_as_many_threads_work_as_were_asked_for(seconds):
    together, working = threading.Barrier(3, timeout=30), set()

    def work(item):
        working.add(threading.get_ident())
        together.wait()
        return -item

    assert list(in_threads(work, range(3), 3, seconds)) == [0, -1, -2]
    assert list(in_threads(lambda item: -item, range(99), 3, seconds)) == list(range(0, -99, -1))
    assert (len(working), threading.get_ident() in working) == (3, seconds < 1)


@SECONDS
def test_work_can_share_work(seconds):
    def outer(item):
        return sum(in_threads(lambda inner: item * inner, range(4), 4, seconds))

    assert list(in_threads(outer, range(5), 4, seconds)) == [0, 6, 12, 18, 24]


@SECONDS
def test_an_error_stops_the_work_before_it_is_raised(seconds):
    stop, running, begun = np.zeros(1, bool), set(), []

    def work(item):
        if item == 0:
            raise KeyError(item)
        running.add(item)
        begun.append(item)
        threading.Event().wait(0.02)
        running.remove(item)

    with pytest.raises(KeyError):
        list(in_threads(work, range(1000), 2, seconds, stop))
    assert stop[0]
    assert not running
    assert len(begun) < 999
