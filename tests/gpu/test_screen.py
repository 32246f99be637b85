"""What the searcher promises the engine, and how much work and memory it takes to keep that."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from awkward_data import draw
from oracle import keys, nearest

from vicinal import Index
from vicinal.kernels.row_filter import EVERY_ROW
from vicinal.kernels.rows import as_rows, norm_for
from vicinal.kernels.topk import NO_ROW, new_heaps, new_list
from vicinal.search.gpu.devices import checked_device
from vicinal.search.plan import Plan, Planner

torch = pytest.importorskip("torch")

from vicinal.search.gpu import card, screen, tiles  # noqa: E402


def searcher_for(rows, device):
    stored, norm = as_rows(rows), norm_for(2, rows.shape[1])
    on_host = Planner(stored, norm, Plan(1)).choose
    return screen.DeviceScreen(stored, norm, checked_device(device), on_host)


def search(searcher, queries, found, stopped=False):
    queries = as_rows(queries)
    searcher.search(queries, *searcher.arrange(queries, 1), found, np.array([stopped]))


def is_free(lock):
    return lock.for_this_process().acquire(blocking=False) and not lock.for_this_process().release()


@pytest.fixture
def work(monkeypatch):
    """Counts of the queries that need a sweep or the CPU, and of the candidates in reach."""
    counts, offer = Counter(), screen.offer_candidates

    def counting(name, owner, method, amount):
        original = getattr(owner, method)

        def counted(self, *args):
            counts[name] += amount(args[0])
            return original(self, *args)

        monkeypatch.setattr(owner, method, counted)

    def counted_offer(rows, norm, points, bound, candidates, pair, found):
        held = offer(rows, norm, points, bound, candidates, pair, found)
        limits = screen.ceilings(bound, candidates.owners, found.radii[candidates.owners])
        counts["in reach"] += int((candidates.scores <= limits).sum())
        counts["largest piece"] = max(counts["largest piece"], len(candidates.ids))
        return held

    counting("swept", tiles.Tiles, "sweep", len)
    counting("on the host", screen.DeviceScreen, "_search_on_host", lambda rows: rows.size)
    monkeypatch.setattr(screen, "offer_candidates", counted_offer)
    return counts


def with_zero_rows(points):
    points[:-50:3] = 0
    return points


def with_an_outlier(points):
    points[7] *= 1e12
    return points


@pytest.mark.parametrize(
    ("metric", "change"),
    [
        ("euclidean", lambda points: points),
        ("euclidean", lambda points: 1e9 + points * 1e-3),
        ("euclidean", lambda points: points * 1e25),
        ("euclidean", with_an_outlier),
        ("cosine", with_zero_rows),
        ("cosine", lambda points: 1 + 1e-8 * points),
    ],
)
def test_one_pass_and_about_k_keys_answer_a_usual_query(device, work, metric, change):
    points = change(np.random.default_rng(0).normal(size=(8050, 96)))
    Index(points[:-50], metric, device=device).query(points[-50:], 10)
    assert work["swept"] == work["on the host"] == 0
    assert 500 <= work["in reach"] < 600


def test_only_the_queries_in_a_crowd_go_to_the_cpu(device, work):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(8000, 16))
    rows[:3000], rows[3000:3200] = 9, -9
    queries = np.vstack([rows[:3], rows[3000:3004], rows[-5:]])
    indices = Index(rows, device=device).query(queries, 10)[1]
    np.testing.assert_array_equal(indices, nearest(rows, queries, 10)[1])
    assert (work["on the host"], work["swept"]) == (3, 4)


@pytest.mark.parametrize(
    ("resident", "queries", "passes"), [(1, 99, 1), (1, 1100, 2), (0, 1100, 1)]
)
def test_threads_do_not_multiply_the_passes(device, monkeypatch, resident, queries, passes):
    rows, calls, least = np.random.default_rng(0).normal(size=(9000, 8)), [], tiles.Tiles.least
    monkeypatch.setattr(tiles.Tiles, "least", lambda *given: calls.append(1) or least(*given))
    monkeypatch.setattr(card, "resident_bytes", lambda _device: resident << 30)
    Index(rows, device=device, n_jobs=4).query(rows[:queries], 1)
    assert len(calls) == passes


def test_survivors_come_in_pieces_of_bounded_size(device, work, monkeypatch):
    monkeypatch.setattr(tiles, "_MOST_CANDIDATES", 4096)
    found = new_list(np.full(30, np.inf), norm_for(2, 4), EVERY_ROW, 1)
    search(searcher_for(np.ones((2000, 4)), device), np.ones((30, 4)), found)
    assert found.counts[0] == 30 * 2000 and work["largest piece"] <= 4096


def test_tiles_and_resident_rows_keep_to_the_devices_memory(device, monkeypatch):
    monkeypatch.setattr(card, "workspace_bytes", lambda _device: 400_000)
    monkeypatch.setattr(card, "resident_bytes", lambda _device: 100_000)
    searcher, sizes, product = searcher_for(draw(0, 20, size=5000)[0], device), [], card.product
    monkeypatch.setattr(card, "product", lambda q, x: sizes.append(len(x)) or product(q, x))
    search(searcher, np.zeros((60, 20)), new_heaps(60, 1, EVERY_ROW))
    resident = searcher._tiles.resident
    assert 80_000 < resident.nbytes <= 100_000
    assert sum(sizes) >= 5000 and 4 * 60 * max(sizes[:-1]) <= 200_000
    assert (searcher.nbytes >= resident.nbytes) == (device == "torch:cpu")


@pytest.mark.parametrize("k", [5, 40])
def test_a_reach_given_at_the_start_loses_no_row_within_it(device, device_route, k):
    for seed in range(11):
        rows, queries = draw(seed, 7)
        distances, expected = nearest(rows, queries, k)
        wanted = np.arange(len(queries)) % k + 1
        found = new_heaps(len(queries), k, EVERY_ROW)
        found.ids[:] = NO_ROW
        found.radii[: len(queries)] = distances[np.arange(len(queries)), wanted - 1] * 1.000001
        search(searcher_for(rows, device), queries, found)
        for query, count in enumerate(wanted):
            taken = found.ids[query, : found.counts[query] or k]
            taken = np.sort(taken[taken != NO_ROW])
            order = np.argsort(keys(rows[taken], queries[query], "euclidean"), kind="stable")
            np.testing.assert_array_equal(taken[order][:count], expected[query, :count])


@pytest.mark.filterwarnings("error")
def test_rows_may_be_a_read_only_memory_map(device, device_route, tmp_path):
    rows, queries = draw(0, 12)
    np.save(tmp_path / "rows.npy", rows)
    found = new_heaps(len(queries), 1, EVERY_ROW)
    search(searcher_for(np.load(tmp_path / "rows.npy", mmap_mode="r"), device), queries, found)
    np.testing.assert_array_equal(found.ids[:, :1], nearest(rows, queries, 1)[1])


def test_a_stopped_search_offers_nothing_and_frees_the_device(device, device_route):
    rows, queries = draw(0, 12)
    searcher, heaps = searcher_for(rows, device), new_heaps(len(queries), 3, EVERY_ROW)
    listed = new_list(np.full(len(queries), np.inf), searcher.norm, EVERY_ROW, 1)
    for found in (heaps, listed):
        search(searcher, queries, found, stopped=True)
    assert (heaps.ids == NO_ROW).all() and listed.counts[0] == 0
    with ThreadPoolExecutor(1) as other:
        assert all(other.map(is_free, card._locks.values()))


@pytest.mark.parametrize("count", [1, 7, 36, 255, 700])
@pytest.mark.parametrize("columns", [256, 768, 40 * 256])
def test_groups_lose_none_of_the_least_scores(device, count, columns):
    values = np.random.default_rng(count).integers(0, 3000, (9, columns)).astype(np.float32)
    values[0].sort()
    least, places = tiles._least_in(torch.tensor(values, device=card.torch_device(device)), count)
    least, places = least.cpu().numpy(), places.cpu().numpy()
    np.testing.assert_array_equal(np.sort(least), np.sort(values)[:, :count])
    np.testing.assert_array_equal(np.take_along_axis(values, places, 1), least)
    assert (np.diff(np.sort(places)) > 0).all()


@pytest.mark.parametrize(
    ("free", "resident", "workspace"), [(78, 58.5, 2), (3, 2, 1.5), (1, 0, 0.5)]
)
def test_a_cards_memory_is_shared_out(monkeypatch, free, resident, workspace):
    gib, gpu = 1 << 30, torch.device("cuda:1")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: ((free - 1) * gib, 80 * gib))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 2 * gib)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: gib)
    assert (card.resident_bytes(gpu), card.workspace_bytes(gpu)) == (
        resident * gib,
        workspace * gib,
    )
