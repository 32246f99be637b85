"""Workers that pause, join and leave. These are threads of this process, so they start at once."""

from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cluster import held_shards, local_cluster, wait_until
from distributed import Status
from oracle import assert_same

import vicinal
from vicinal import InputError
from vicinal.distributed import Index, read_shards, tasks, worker

ROWS = np.random.default_rng(0).integers(0, 4, (3000, 5)) / 10
QUERIES = ROWS[:20] + 0.05


@pytest.fixture
def client():
    options = {"processes": False, "protocol": "tcp://", "memory_limit": None}
    with local_cluster(threads=2, **options) as client:
        yield client


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(tasks, "_SECONDS_BETWEEN_CHECKS", 0)
    monkeypatch.setattr(tasks, "_SECONDS_STALLED", 0.1)


def assert_answers(index):
    assert_same(index.query(QUERIES), vicinal.Index(ROWS).query(QUERIES))


def scale(client, workers):
    """Workers that go take their results with them."""
    client.cluster.scale(workers)
    wait_until(lambda: len(client.nthreads()) == workers)


def set_status(client, address, status):
    client.run(lambda dask_worker: setattr(dask_worker, "status", status), workers=[address])
    wait_until(lambda: tasks.workers_of(client)[address]["status"] == status.name)


def test_a_worker_joins_and_another_retires(client):
    index = Index(da.from_array(ROWS, 500), client=client)
    before = [each[:3] for each in held_shards(client)]
    scale(client, 3)
    assert_answers(index)
    assert [each[:3] for each in held_shards(client)] == before
    with ThreadPoolExecutor(1) as pool:
        retiring = pool.submit(client.retire_workers, [before[0][1]], close_workers=True)
        while not retiring.done():
            assert_answers(index)
    assert before[0][1] in retiring.result()
    assert_same(index.query(k=3), vicinal.Index(ROWS).query(k=3))


def test_a_paused_worker_is_named(client, impatient):
    index = Index(da.from_array(ROWS, 500), client=client)
    address = held_shards(client)[0][1]
    set_status(client, address, Status.paused)
    with pytest.raises(InputError, match=f"{address} has been paused"):
        index.query(QUERIES)
    set_status(client, address, Status.running)
    assert_answers(index)


def test_no_workers(client, impatient):
    X = da.from_array(ROWS, 500)
    index = Index(X, client=client)
    scale(client, 0)
    for stalled in [
        lambda: index.query(QUERIES),
        lambda: vicinal.KNeighborsRegressor().fit(index, X[:, 0]),
        lambda: Index(X, client=client),
        lambda: Index(X[X[:, 0] > 0], client=client),
        lambda: Index(X, client=client, device="cuda"),
    ]:
        with pytest.raises(InputError, match="has had no workers"):
            stalled()
    scale(client, 1)
    assert_answers(index)


def test_rows_that_change_before_they_are_read_again(client, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    index = Index(read_shards(tmp_path), client=client)
    scale(client, 0)
    np.save(tmp_path / "rows.npy", ROWS[::-1])
    scale(client, 1)
    for ask in (index.query, lambda Q: index.query_radius(Q, 0.1)):
        for Q in (QUERIES, None):
            with pytest.raises(InputError, match="came out differently"):
                ask(Q)


def test_a_checksum_ignores_threads_and_padding(monkeypatch):
    monkeypatch.setattr(worker, "_CHECKSUM_VALUES", 100)
    one, other = (np.full(ROWS.size * np.longdouble().nbytes, byte, np.uint8) for byte in (0, 7))
    one, other = (each.view(np.longdouble).reshape(ROWS.shape) for each in (one, other))
    one[:], other[:] = ROWS, ROWS
    assert worker._checksum(one, 1) == worker._checksum(other, 2)
    other[-1, -1] += 1
    assert worker._checksum(one, 1) != worker._checksum(other, 2)


def test_a_shuffled_frame_must_be_persisted(client):
    table = pd.DataFrame({"x": np.arange(60.0), "y": np.arange(60.0), "key": np.arange(60) % 7})
    frame, model = dd.from_pandas(table, 3), vicinal.KNeighborsRegressor(1)
    with client.as_current():
        kept = client.persist(frame.set_index("key"))
        index = Index(kept[["x"]].to_dask_array())
        np.testing.assert_array_equal(
            model.fit(index, kept.y).predict(table[["x"]].values), table.y
        )
        for method in ("p2p", "tasks", "disk"):
            with dask.config.set({"dataframe.shuffle.method": method}):
                joined = frame.merge(frame[["x"]], broadcast=False)
                for lazy in (frame.shuffle("key"), frame.set_index("key"), joined):
                    with pytest.raises(InputError, match=r"X comes from .* shuffled"):
                        Index(lazy[["x"]].to_dask_array())
                    with pytest.raises(InputError, match=r"y comes from .* shuffled"):
                        model.fit(index, lazy.y)
        order = np.random.default_rng(0).permutation(len(ROWS))  # is fixed, and so allowed
        assert_answers(Index(da.from_array(ROWS[order], 1000)[np.argsort(order)]))
