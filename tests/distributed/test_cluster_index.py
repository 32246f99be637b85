"""A cluster of worker processes gives the bits of one machine."""

import gc
import pickle
import signal
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
from awkward_data import NARROW_TYPES, draw, narrow
from cluster import held_shards, local_cluster, spread, wait_until
from distributed import Client, KilledWorker
from filters import KINDS, SHARES, check_filtered, draw_filter, duplicated_rows
from oracle import assert_same, nearest, ranking
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import vicinal
from vicinal import InputError
from vicinal.base.progress import shown_by
from vicinal.distributed import Index, connected, read_shards, search, shards
from vicinal.search.plan import Plan

pytestmark = pytest.mark.filterwarnings("error:Sending large graph")

RNG = np.random.default_rng(0)
# Tenths are full of ties, and of distances that are equal although their sums are not.
ROWS, QUERIES = np.split(RNG.integers(0, 4, (640, 5)) / 10, [600])
LABELS = RNG.integers(0, 3, len(ROWS))
# The last worker gets fewer rows than k.
SIZES, WORKERS = (250, 0, 1, 149, 3, 0, 2, 195), (0, 1, 0, 1, 2, 2, 1, 0)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def client():
    with local_cluster(workers=3) as client:
        yield client


@pytest.fixture(autouse=True)
def _all_workers(client):
    client.wait_for_workers(3, timeout=120)


@pytest.fixture(params=[slow("one trip"), slow("one ring"), "short rings in many batches"])
def travel(request, monkeypatch):
    if request.param != "one trip":
        monkeypatch.setattr(search, "_LEAST_GROUP", 2)
    if request.param == "short rings in many batches":
        monkeypatch.setattr(search, "_LONGEST_RING", 2)
        monkeypatch.setattr(search, "_LARGEST_GROUP", 110)


def uneven(client, rows=ROWS, **options):
    return Index(spread(client, rows, SIZES, WORKERS), client=client, **options)


def assert_same_lists(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def known_tasks(client):
    return len(client.cluster.scheduler.tasks)


@pytest.mark.parametrize("dtype", [NARROW_TYPES[0], *map(slow, NARROW_TYPES[1:])])
def test_narrow_rows_match_the_oracle(client, dtype):
    rows, queries = narrow(dtype, 50, size=len(ROWS), queries=9)
    assert_same(uneven(client, rows).query(queries, 5), nearest(rows, queries, 5))


def wait_until_empty(client):
    gc.collect()
    wait_until(lambda: not known_tasks(client) and not held_shards(client))


def test_a_row_filter(client, travel):
    rows = duplicated_rows(4)
    with Index(da.from_array(rows, (450, 4)), client=client) as index:
        for kind, share in zip(KINDS, [*SHARES, 0.001], strict=True):
            row_filter, asked = draw_filter(rows, kind, share)
            ranked = [ranking(rows, query, "euclidean") for query in rows[asked]]
            check_filtered(index, rows[asked], row_filter, ranked)


def test_ties_in_uneven_empty_and_small_shards(client, travel):
    wait_until_empty(client)
    with uneven(client) as index:
        assert sorted(size for size, *_ in held_shards(client)) == [3, 151, 446]
        for k in (1, 20, len(ROWS)):
            assert_same(index.query(QUERIES, k), nearest(ROWS, QUERIES, k))
        assert_same(index.query(k=20), vicinal.Index(ROWS).query(k=20))
        assert_same(index.query(da.from_array(QUERIES, (7, 2)), 9), nearest(ROWS, QUERIES, 9))


def test_radii_and_batches(client, monkeypatch):
    monkeypatch.setattr(search, "_LARGEST_GROUP", 250)
    monkeypatch.setattr(search, "_MERGED_AT_ONCE", 2)
    index, alone, radii = uneven(client), vicinal.Index(ROWS), RNG.integers(0, 3, len(ROWS)) / 10
    for Q, radius, by_index in [(QUERIES, 0.2, False), (None, radii, False), (None, 0.1, True)]:
        asked = [each.neighborhoods(Q, radius, by_index=by_index) for each in (index, alone)]
        assert_same_lists(*asked)
    index._plan = Plan(1, memory=2_000_000)
    for Q, given in [(None, None), (da.from_array(ROWS, 170), ROWS)]:
        batches = list(index.query_batches(Q, 10))
        assert len(batches) > 1
        assert_same([*map(np.concatenate, zip(*batches, strict=True))], alone.query(given, 10))
    indices = [batch.indices for batch in index.neighborhood_batches(None, radii)]
    assert len(indices) > 1
    np.testing.assert_array_equal(np.concatenate(indices), alone.neighborhoods(None, radii).indices)
    assert_same(index.query(sparse.csr_array(QUERIES), 3), alone.query(QUERIES, 3))
    assert index.query(QUERIES[:0], 3)[1].shape == (0, 3)
    assert index.query_radius(da.from_array(QUERIES[:0]), 1)[1].shape == (0,)
    assert index.count_radius(da.from_array(QUERIES[:0]), 1).shape == (0,)


@pytest.mark.parametrize("memory", [None, slow(2_000_000)])
def test_counts(client, monkeypatch, memory):
    monkeypatch.setattr(search, "_LARGEST_GROUP", 250)
    monkeypatch.setattr(search, "_MERGED_AT_ONCE", 2)
    index = uneven(client)
    index._plan = Plan(1, memory=memory)
    for asked in (QUERIES, da.from_array(QUERIES), None):
        lists = index.neighborhoods(asked, 1)
        assert index.count_radius(asked, 1).tolist() == np.diff(lists.offsets).tolist()


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        ("seuclidean", None),
        ("hamming", None),
        *(slow(name, None) for name in ("inner_product", "cosine", "mahalanobis")),
        slow("minkowski", {"p": 3, "w": [1, 3, 0, 2, 1]}),
        slow(lambda one, other, power: np.abs(one - other).sum() ** power, {"power": 2}),
    ],
)
def test_metrics_and_what_they_estimate(client, monkeypatch, metric, parameters):
    monkeypatch.setattr(search, "_LEAST_GROUP", 2)
    monkeypatch.setattr("vicinal.search.exact.scaling._BLOCK_VALUES", 70)
    index = uneven(client, metric=metric, metric_params=parameters)
    alone = vicinal.Index(ROWS, metric, metric_params=parameters)
    assert_same(index.query(QUERIES[:9], 12), alone.query(QUERIES[:9], 12))
    np.testing.assert_equal(index.metric_params, alone.metric_params)


def test_a_covariance_does_not_depend_on_the_threads_of_blas(client):
    rows = RNG.normal(size=(3000, 100))
    with threadpool_limits(2):  # the workers have one
        expected = vicinal.Index(rows, "mahalanobis").metric_params
    index = Index(spread(client, rows, (1000, 2000)), "mahalanobis", client=client)
    np.testing.assert_equal(index.metric_params, expected)


@pytest.mark.slow
def test_awkward_values_and_types(client, monkeypatch):
    monkeypatch.setattr(search, "_LEAST_GROUP", 2)
    whole = RNG.integers(0, 9, (130, 3))
    wide = whole + (np.arange(130)[:, None] > 40) * 17 * 10**17
    others = [wide, whole.astype(">i2"), whole > 4, np.ldexp(whole, -1000)]
    for rows, queries in [*(draw(seed, 13) for seed in range(2)), *((x, x[::9]) for x in others)]:
        third = len(rows) // 3
        index = Index(spread(client, rows, (third, third, len(rows) - 2 * third)), client=client)
        assert_same(index.query(queries, 7), vicinal.Index(rows).query(queries, 7))
    assert_same(index.query(k=7), vicinal.Index(rows).query(k=7))


def test_unknown_sizes_and_chunked_columns(client):
    X, kept = da.from_array(ROWS, (170, 2)), (ROWS[:, 0] > 0) & (np.arange(600) // 170 != 1)
    unknown = X[da.from_array(kept, 170)]
    with client.as_current():
        index = Index(unknown)
    assert index.shape == ROWS[kept].shape
    assert_same(index.query(unknown, 8), nearest(ROWS[kept], ROWS[kept], 8))


@pytest.mark.slow
def test_chunks_become_few_even_shards_that_are_built_once_and_stay(client):
    rows = RNG.normal(size=(30_000, 16)).astype(np.float32)
    wait_until_empty(client)
    index = Index(spread(client, rows, (1000,) * 30, (0,) * 30), client=client)
    wait_until(lambda: sum(map(len, client.has_what().values())) == 3)
    before = held_shards(client)
    assert [size for size, *_ in before] == [10_000] * 3
    queries, alone = rows[:3000] + 0.1, vicinal.Index(rows)
    # With one worker held up, the others would steal its tasks if they could.
    busy = client.submit(lambda: threading.Event().wait(0.7), workers=before[0][1], priority=9)
    answers = [None] * 4
    threads = [
        threading.Thread(target=lambda i=i: answers.__setitem__(i, index.query(queries, i + 1)))
        for i in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    client.amm.run_once()
    for k, answer in enumerate(answers, 1):
        assert_same(answer, alone.query(queries, k))
    assert_same(index.query(k=2), alone.query(k=2))
    assert [each[:3] for each in held_shards(client)] == [each[:3] for each in before]
    for *_, claimed, actual in held_shards(client):
        assert actual > 10_000 * 16 * 4
        assert 0.8 * actual < claimed < 1.25 * actual
    busy.result()


def test_several_shards_a_worker_survive_spilling(client, monkeypatch):
    monkeypatch.setattr(search, "_LEAST_GROUP", 2)
    monkeypatch.setattr(shards, "_LARGEST_SHARD", 200 * ROWS[0].nbytes)
    index = uneven(client, metric="seuclidean")

    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()
        return sum("vicinal-build" in str(key) for key in dask_worker.data.slow)

    assert sum(client.run(spill).values()) >= 5
    assert_same(index.query(k=9), vicinal.Index(ROWS, "seuclidean").query(k=9))


def test_no_row_of_an_own_graph_comes_to_the_client(client, monkeypatch):
    rows, received, gather = RNG.random((300, 400), np.float32), [], Client._gather_remote

    async def counted(self, *arguments):
        response = await gather(self, *arguments)
        received.append(len(pickle.dumps(response)))
        return response

    X = spread(client, rows, (100, 100, 100))
    monkeypatch.setattr(Client, "_gather_remote", counted)
    index = Index(X, client=client)
    answer = index.query(k=3)
    vicinal.KNeighborsRegressor(3, include_ties=True).fit(index, rows[:, 0]).predict(X)
    assert answer[0].nbytes < sum(received) < 2.5 * 2 * answer[0].nbytes + 4000
    with pytest.raises(InputError, match="stay on its workers"):
        np.asarray(index.rows)


def test_queries_past_the_size_of_a_message(client):
    rows, queries = RNG.random((20, 700)), RNG.random((2000, 700))
    index = Index(da.from_array(rows), client=client)
    assert_same(index.query(queries, 2), vicinal.Index(rows).query(queries, 2))


def test_closing_or_dropping_an_index_frees_the_workers(client):
    wait_until_empty(client)
    with Index(da.from_array(ROWS, 200), client=client) as closed:
        closed.query(QUERIES)
    with pytest.raises(InputError, match="closed"):
        closed.query(QUERIES)
    wait_until(lambda: not known_tasks(client))
    X = client.persist(da.from_array(ROWS, 200))
    index = Index(X, client=client)
    index.query(X)
    del index
    wait_until(lambda: known_tasks(client) == 3)
    np.testing.assert_array_equal(client.compute(X, sync=True), ROWS)


def test_progress_adds_up(client, travel):
    shown = {}

    @contextmanager
    def display(description, total):
        yield (steps := []).append
        shown[description] = sum(steps), total

    with shown_by(display):
        uneven(client).query()
    assert shown == {"Reading": (6, 6), "Indexing": (3, 3), "Searching": (1800, 1800)}


def test_ctrl_c_stops_the_workers(client, tmp_path, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def endless(one, other):
        (tmp_path / "started").touch()
        return 0.0

    def interrupt():
        wait_until((tmp_path / "started").exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # Minutes of work, in pieces of a few thousand pairs.
    client.run(exec, "import vicinal.search.metrics.given as f; f._BATCH_PAIRS >>= 9")
    index = Index(da.zeros((300, 1), chunks=100), endless, client=client)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as held_traceback:
        index.query(np.zeros((200_000, 1)), 1)
    wait_until(lambda: not any(client.run(lambda dask_worker: dask_worker.active_keys).values()))
    wait_until(lambda: not any(client.processing().values()))
    assert held_traceback.traceback
    assert index.query([[0]], 2)[1].tolist() == [[0, 1]]


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "hamming", "cosine"])
def test_nan_is_named_by_its_first_place(client, metric, monkeypatch):
    monkeypatch.setattr("vicinal.search.exact.scaling._BLOCK_VALUES", 100)
    rows = ROWS.copy()
    rows[[253, 401, 407], [2, 1, 0]] = np.nan, np.inf, np.nan
    with pytest.raises(InputError, match="X contains NaN at row 253, column 2"):
        uneven(client, rows, metric=metric)


def test_nan_in_queries(client, travel):
    index, queries = uneven(client), ROWS.copy()
    queries[[333, 590], 1] = np.nan
    index._plan = Plan(1, memory=1_000_000)
    for Q in (queries, da.from_array(queries, 100)):
        for ask in (index.query, lambda Q: list(index.query_batches(Q))):
            with pytest.raises(InputError, match="Q contains NaN at row 333, column 1"):
                ask(Q)


def test_bad_arguments(client):
    def deadly(_rows):
        raise KilledWorker("task", SimpleNamespace(address="its worker"), 3)

    X, lock = da.from_array(ROWS, 200), threading.Lock()
    for message, rows, options in [
        ("must be a Dask array", ROWS, {}),
        ("2-D", X[:, 0], {}),
        ("at least one row", X[:0], {}),
        ("at least one row", X[X[:, 0] > 9], {}),
        ("real numbers", X * 1j, {}),
        ("masked", da.ma.masked_equal(X, 0), {}),
        ("sparse chunks", X.map_blocks(sparse.csr_array), {}),
        ("Several workers died", X.map_blocks(deadly, meta=ROWS[:0]), {}),
        ("Several workers died", X.map_blocks(deadly, meta=ROWS[:0]), {"metric": "cosine"}),
        ("declares 200 of float32", X.map_blocks(np.sqrt, dtype=np.float32), {}),
        ("has 199 rows", X.map_blocks(lambda rows: rows[1:], dtype=float), {}),
        ("one machine's memory", X, {"metric": "gower"}),
        ("out of range", X[:, :2] * 90, {"metric": "haversine"}),
        ("cannot be sent", X, {"metric": lambda *_: lock}),
        ("device must be", X, {"device": "abacus"}),
        ("must be a dask.distributed.Client", X, {"client": "tcp://127.0.0.1:1"}),
        ("no Dask client", X, {"client": None}),
    ]:
        with pytest.raises(InputError, match=message):
            Index(rows, **{"client": client, **options})
    index = Index(X, client=client)
    with pytest.raises(InputError, match="Q has 2 columns"):
        index.query(X[:, :2])
    with pytest.raises(InputError, match="Lower k"):
        index.query(k=600)
    with pytest.raises(InputError, match="another index"):
        index.query(Index(X, client=client).rows)
    with pytest.raises(InputError, match="ascending"):
        index.rows[[3, 1]]


@pytest.mark.parametrize(
    ("model", "weighted"),
    [
        slow(vicinal.KNeighborsClassifier(7), False),
        (vicinal.KNeighborsClassifier(7, include_ties=True, weights="distance"), True),
        slow(vicinal.KNeighborsRegressor(7, metric="l1"), True),
        slow(vicinal.KNeighborsRegressorCV(max_neighbors=9, include_ties=True), False),
    ],
)
def test_estimators(client, model, weighted):
    weights = {"sample_weight": np.arange(len(ROWS)) % 5 / 2} if weighted else {}
    alone = clone(model).fit(ROWS, LABELS, **weights)
    index = uneven(client, metric=alone.effective_metric_)
    lazy = {name: client.persist(da.from_array(each, 250)) for name, each in weights.items()}
    model = clone(model).fit(index, client.persist(da.from_array(LABELS, 250)), **lazy)
    answer = "predict_proba" if hasattr(model, "classes_") else "predict"
    for Q, given in [(QUERIES, QUERIES), (da.from_array(QUERIES, 15), QUERIES), (None, None)]:
        np.testing.assert_array_equal(getattr(model, answer)(Q), getattr(alone, answer)(given))
    assert (model.n_features_in_, model.n_samples_fit_) == (5, 600)


def test_estimators_without_targets_and_their_limits(client):
    index = uneven(client, metric="manhattan")
    found = vicinal.NearestNeighbors(radius=0.1).fit(index)
    alone = vicinal.NearestNeighbors(radius=0.1, p=1).fit(ROWS)
    assert (found.radius_neighbors_graph() != alone.radius_neighbors_graph()).nnz == 0
    graphs = [vicinal.KNeighborsTransformer().fit_transform(each) for each in (found, alone)]
    assert_same_lists(*((graph.data, graph.indices) for graph in graphs))
    for message, options in [("always exact", {"search_recall": 0.9}), ("differ", {"p": 3})]:
        with pytest.raises(InputError, match=message):
            vicinal.KNeighborsClassifier(**options).fit(index, LABELS)
    with pytest.raises(InputError, match="inconsistent numbers"):
        vicinal.KNeighborsClassifier().fit(index, LABELS[1:])
    with pytest.raises(InputError, match="cannot be pickled"):
        pickle.dumps(found)
    with pytest.raises(InputError, match="NaN at row 0"):
        found.kneighbors(da.full((2, 5), np.nan))


def test_among_and_duplicates(client):
    index, local, among = uneven(client), vicinal.Index(ROWS), range(3, 600, 7)
    for Q in (QUERIES, None):
        assert_same(index.query(Q, 5, among=among), local.query(Q, 5, among=among))
        counts = [each.count_radius(Q, 0.2, among=among).tolist() for each in (index, local)]
        assert counts[0] == counts[1]
    assert index.duplicates(0).tolist() == local.duplicates(0).tolist()


@pytest.mark.parametrize("metric", ["cosine", slow("correlation")])
def test_duplicates_by_direction(client, metric):
    rows = np.r_[ROWS[:40, :3], np.zeros((2, 3))]
    expected = vicinal.Index(rows, metric).duplicates(0.01)
    with Index(da.from_array(rows, 20), metric, client=client) as index:
        assert index.duplicates(0.01).tolist() == expected.tolist()


def test_a_folder_through_an_address(client, tmp_path):
    for number, part in enumerate(np.array_split(ROWS, 11)):
        np.save(tmp_path / f"part-{number}.npy", part)
    with connected(client.scheduler.address) as other:
        index, X = Index(read_shards(tmp_path)), read_shards(tmp_path)
        assert index.client is other
        assert_same(index.query(QUERIES), nearest(ROWS, QUERIES, 10))
        (tmp_path / "part-3.npy").unlink()
        with pytest.raises(InputError, match=r"A worker cannot read .*part-3\.npy"):
            Index(X)
    with pytest.raises(InputError, match="closed"):
        index.query(QUERIES)


def test_the_cluster_listens_on_loopback_alone(client):
    def listening():
        import psutil

        process = psutil.Process()
        connections = getattr(process, "net_connections", None) or process.connections  # psutil 5
        return [c.laddr.ip for c in connections() if c.status == "LISTEN"]

    assert {ip for ips in (listening(), *client.run(listening).values()) for ip in ips} == {
        "127.0.0.1"
    }


@pytest.mark.slow
def test_a_worker_killed_in_mid_query(client, monkeypatch):
    """This comes last, since a new worker is slow to start."""
    monkeypatch.setattr(search, "_LEAST_GROUP", 2)
    monkeypatch.setattr(search, "_LARGEST_GROUP", 40)
    victim = sorted(client.nthreads())[1]
    scattered = client.scatter(ROWS, workers=victim, hash=False)
    doomed = Index(da.from_delayed(scattered, ROWS.shape, float), client=client)
    index = uneven(client)

    def die_in_the_third_search():
        import os

        from vicinal.search.segments.shard import Shard

        search_shard, calls = Shard.search, []

        def fatal(*arguments):
            calls.append(found := search_shard(*arguments))
            if len(calls) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            return found

        Shard.search = fatal

    client.run(die_in_the_third_search, workers=[victim])
    assert_same(index.query(k=20), vicinal.Index(ROWS).query(k=20))
    assert victim not in client.nthreads()
    assert_same(index.query(QUERIES, 20), nearest(ROWS, QUERIES, 20))
    with pytest.raises(InputError, match="cannot compute again"):
        doomed.query(QUERIES)
