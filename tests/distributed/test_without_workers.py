"""What the distributed search does before it needs a worker."""

import socket
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import dask.array as da
import numpy as np
import pytest
from cluster import LOOPBACK, local_cluster
from distributed import Client
from sweeps import sweep

import vicinal
from vicinal import InputError
from vicinal.distributed import connected, read_shards, search
from vicinal.distributed.shards import Capacity, plan_shards


def save(folder, **arrays):
    for name, array in arrays.items():
        np.save(folder / name, array)


def read(folder):
    return read_shards(folder).compute(scheduler="synchronous")


def test_files_come_in_natural_order_and_in_any_layout(tmp_path, monkeypatch):
    rows = np.arange(60).reshape(20, 3)
    save(tmp_path, p1=rows[:4].astype(">i4"), p2=rows[:0], p9=np.asfortranarray(rows[4:9]))
    save(tmp_path, p10=rows[9:].astype(np.uint8))
    for name in ("._p1.npy", "notes.txt"):
        (tmp_path / name).write_text("no array")
    (tmp_path / "old.npy").mkdir()
    monkeypatch.setattr("vicinal.distributed.folder._CHUNK_BYTES", 6 * rows[0].nbytes)
    monkeypatch.chdir(tmp_path)
    X = read_shards(".")
    monkeypatch.chdir(tmp_path.parent)
    assert X.chunks == ((4, 5, 5, 6), (3,))
    np.testing.assert_array_equal(X.compute(scheduler="synchronous"), rows, strict=True)


def test_mixed_types_lose_no_value(tmp_path):
    save(tmp_path, a=np.float32([[0.1]]), b=np.int32([[2**24 + 1]]), c=np.int64([[2**60]]))
    assert read(tmp_path).ravel().tolist() == [float(np.float32(0.1)), 2**24 + 1, 2**60]
    for large in (np.int64(2**60 + 1), np.int64(2**63 - 1), np.uint64(2**64 - 1)):
        save(tmp_path, c=large.reshape(1, 1))
        with pytest.raises(InputError, match=r"c\.npy has integers too large for float64"):
            read(tmp_path)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 4)), "has 4 columns, but .*a.npy has 3"),
        (np.zeros(3), "must be 2-D"),
        (np.zeros((2, 3), "U1"), "must hold real numbers"),
        (np.zeros((2, 3), complex), ".* holds values of type complex128"),
        (np.zeros((2, 3), object), "is damaged, or is not an array of plain numbers"),
    ],
)
def test_a_file_that_does_not_fit(tmp_path, array, message):
    save(tmp_path, a=np.zeros((2, 3)), b=array)
    with pytest.raises(InputError, match=f"b.npy {message}"):
        read_shards(tmp_path)


def test_damaged_missing_and_changed_files(tmp_path):
    path = tmp_path / "a.npy"
    for folder, message in [(tmp_path, "no .npy files"), (tmp_path / "none", "Cannot list")]:
        with pytest.raises(InputError, match=message):
            read_shards(folder)
    save(tmp_path, a=np.zeros((0, 3)))
    with pytest.raises(InputError, match="no rows"):
        read_shards(tmp_path)
    save(tmp_path, a=np.zeros((2, 3)))
    X, good = read_shards(tmp_path), path.read_bytes()
    huge = good.replace(b"(2, 3), }" + b" " * 36, b"(%d, %d), }" % (2**62, 2**62))
    for data in (b"", b"text", good[:30], good[:-1], good + b"0", good.replace(b"(", b"["), huge):
        path.write_bytes(data)
        with pytest.raises(InputError, match=r"a\.npy is damaged"):
            read_shards(tmp_path)
    save(tmp_path, a=np.zeros((5, 3)))
    with pytest.raises(InputError, match="must not change"):
        X.compute(scheduler="synchronous")


def test_every_row_is_placed_once_and_few_move():
    for rng in map(np.random.default_rng, range(60)):
        sizes = rng.integers(1, 10 ** rng.integers(1, 6), rng.integers(1, 40))
        chunks = [slice(*ends) for ends in pairwise([0, *sizes.cumsum().tolist()])]
        workers = {name: Capacity(int(rng.integers(1, 4)), 50_000) for name in "abcd"}
        locations = rng.choice(["a", "b", "c", "gone"], len(chunks), p=rng.dirichlet([1] * 4))
        before, after = np.repeat(locations, sizes), np.full(sizes.sum(), "")
        plan = plan_shards(chunks, locations.tolist(), workers)
        for worker, runs in plan:
            numbers = np.r_[tuple(runs)]
            assert 0 < len(numbers) <= 50_000 and (np.diff(numbers) > 0).all()
            assert (after[numbers] == "").all()
            after[numbers] = worker
        assert (after != "").all()
        for worker, (threads, _) in workers.items():
            share = np.ceil(len(after) * threads / sum(each.threads for each in workers.values()))
            had, has = before == worker, after == worker
            assert has.sum() <= 1.03 * share + 1024
            assert (had & has).sum() >= min(share, had.sum())
            assert sum(each.worker == worker for each in plan) == np.ceil(has.sum() / 50_000)


def test_each_group_visits_each_worker_once():
    visits = list(search._visits([["a", "b", "c"], ["d", "e"]], 3))
    assert set(Counter(visits).values()) == {1} and len(visits) == 15
    assert [group for _, group, _ in visits[:5]] == [0, 1, 2, 0, 1]


def test_addresses_that_give_no_workers(monkeypatch):
    monkeypatch.setattr("vicinal.distributed.client._SECONDS_TO_WAIT", 0.2)
    earlier = set(Client._instances)
    with socket.socket() as reserved:
        reserved.bind((LOOPBACK, 0))
        silent = f"{LOOPBACK}:{reserved.getsockname()[1]}"
        for address in ("", silent, f"pigeon://{silent}", f"{LOOPBACK}:port"):
            with pytest.raises(InputError, match="Give the address"), connected(address):
                pass
            assert {each.status for each in set(Client._instances) - earlier} <= {"closed"}
    monkeypatch.undo()  # a busy machine is slow to connect
    wait = Client.wait_for_workers
    monkeypatch.setattr(Client, "wait_for_workers", lambda self, n, timeout: wait(self, n, 0.1))
    with (
        local_cluster(workers=0) as client,
        pytest.raises(InputError, match="has no workers"),
        connected(client.scheduler.address),
    ):
        pass


def test_a_plain_dask_array_is_fitted_on_this_machine():
    rows, y = np.arange(12.0).reshape(6, 2), np.arange(6) // 3
    model = vicinal.KNeighborsClassifier(1).fit(da.from_array(rows, 2), da.from_array(y, 2))
    np.testing.assert_array_equal(model.predict(da.from_array(rows, 4)), y)
    assert type(model._index) is vicinal.Index


@sweep("use", ["Index([[0]]).query([[0]], 1)"], slow=["KNeighborsClassifier(1).fit([[0]], [0])"])
def test_dask_is_an_extra(use):
    script = f"""
import sys, vicinal
vicinal.{use}
assert "dask" not in sys.modules and "distributed" not in sys.modules
sys.modules["distributed"] = None
try:
    import vicinal.distributed
except ImportError as error:
    print(isinstance(error, vicinal.InputError), error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("True "), done.stderr
    assert 'pip install ".[distributed]"' in done.stdout
