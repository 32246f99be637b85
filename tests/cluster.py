"""A real cluster of worker processes, which listens on loopback alone."""

import time
from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

LOOPBACK = "127.0.0.1"
# By default every process takes its own pulse 150 times a second.
QUIET = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}


@contextmanager
def local_cluster(workers=2, threads=1, **options):
    """Give its client, which is not made the current one. A worker that dies is replaced."""
    # Even with no dashboard, each process serves its health over HTTP.
    http = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    with (
        dask.config.set(QUIET),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs=http,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    """The client of two one-thread workers. Its scheduler is at `client.scheduler.address`."""
    with local_cluster() as client:
        yield client


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def spread(client, rows, sizes, workers=None):
    """A Dask array whose chunks have these sizes, and lie on the workers of these numbers."""
    addresses, chunks = sorted(client.nthreads()), []
    for i, part in enumerate(np.split(rows, np.cumsum(sizes)[:-1])):
        address = addresses[workers[i] if workers else i % len(addresses)]
        options = {"workers": address, "allow_other_workers": True, "pure": False}
        future = client.submit(np.copy, part, **options)
        future.exception()  # waits, since an idle worker might take one from a queue
        chunks.append(da.from_delayed(future, part.shape, part.dtype))
    return da.concatenate(chunks)


def held_shards(client):
    """Of each shard: its rows, worker and search's identity, and its bytes by Dask and in fact."""

    def describe(dask_worker):
        return [
            (
                len(shard.rows),
                dask_worker.address,
                id(shard._shard),
                dask_worker.state.tasks[key].nbytes,
                shard.rows.nbytes + (shard._shard.nbytes if shard._shard else 0),
            )
            for key, shard in list(dask_worker.data.items())
            if str(key).startswith("vicinal-build")
        ]

    return sorted(tuple(each) for found in client.run(describe).values() for each in found)
