"""The rounding bound, against a bit-level model of tensor cores and against each real device."""

import numpy as np
import pytest
from awkward_data import draw
from oracle import assert_same, nearest

from vicinal import Index

torch = pytest.importorskip("torch")

from vicinal.kernels.rows import as_rows, as_unit_rows, read_rows  # noqa: E402
from vicinal.kernels.screen.device import ceilings  # noqa: E402
from vicinal.search.gpu import card  # noqa: E402
from vicinal.search.gpu.screen import DeviceScreen  # noqa: E402
from vicinal.search.gpu.tiles import TERM_ERROR, Codebook  # noqa: E402

# Products in a block, and bits kept past float32's, in Khattak and Mikaitis's models. The last
# is no card's, but the worst that the proof allows for.
CORES = {"V100": (4, 0), "A100, Ada": (8, 1), "H100, B200": (16, 2), "one by one": (1, 0)}


def exponents(values):
    return np.where(values == 0, -200, np.frexp(values)[1] - 1)


def truncated(values, last_bits):
    return np.ldexp(np.trunc(np.ldexp(values, -last_bits)), last_bits)


def tensor_core(queries, rows, block, extra_bits):
    """Exact products are cut off below the largest in their block, as is the running sum."""
    left, right = (codes.cpu().numpy().astype(float) for codes in (queries, rows))
    sums = np.zeros((len(left), len(right), 1))
    for start in range(0, left.shape[1], block):
        a, b = left[:, None, start : start + block], right[None, :, start : start + block]
        leading = np.concatenate([exponents(a) + exponents(b), exponents(sums)], axis=2)
        last_bits = leading.max(axis=2, keepdims=True) - 23 - extra_bits
        terms = truncated(np.concatenate([a * b, sums], axis=2), last_bits)
        sums = terms.sum(axis=2, keepdims=True)
        sums = truncated(sums, exponents(sums) - 23)
    return torch.tensor(sums[:, :, 0], dtype=torch.float32, device=rows.device)


def split_in_four(queries, rows):
    """As cuBLAS may split a long product, and add the parts in float32."""
    parts = zip(queries.chunk(4, dim=1), rows.chunk(4, dim=1), strict=True)
    return sum(tensor_core(*part, 4, 0) for part in parts)


def too_high_throughout(queries, rows):
    """By nearly all that the proof allows for its count of terms."""
    left, right = queries.double(), rows.double().T
    terms = (left != 0).sum(dim=1, keepdim=True)
    return (left @ right + 0.72 * TERM_ERROR * terms * (left.abs() @ right.abs())).float()


PRODUCTS = {
    **{name: lambda q, x, core=core: tensor_core(q, x, *core) for name, core in CORES.items()},
    "split": split_in_four,
    "too high": too_high_throughout,
    "float32": lambda queries, rows: queries.float() @ rows.float().T,
    "the device's own": card.product,
}


def worst_factors(width, device):
    """A leading product of ±1, then products just short of each bit that a sum may lose."""
    small = np.ldexp(1 - 2.0**-11, -np.arange(8, 14))
    queries = np.vstack([np.full((1, width), 2.0**-13), np.full((1, width), -(2.0**-13))])
    rows = np.repeat(small[:, None], width, axis=1)
    queries[:, 0] = rows[:, 0] = 1
    noise = np.random.default_rng(0).normal(size=(24, width))
    noise = np.ldexp(noise + np.sign(noise), np.arange(width) % 20 - 9)
    factors = np.vstack([queries, noise[:6], abs(noise[6:9])]), np.vstack([rows, abs(noise[9:])])
    return [torch.tensor(part, device=device).half() for part in factors]


def share_of_the_bound(product, queries, rows):
    left, right = queries.double(), rows.double().T
    errors = (product(queries, rows) - left @ right).abs() / (left.abs() @ right.abs())
    return errors.max().item() / (TERM_ERROR * len(right))


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("width", [16, 144, 1040])
def test_products_err_by_no_more_than_the_proof_assumes(device, name, width):
    factors = worst_factors(width, card.torch_device(device))
    assert share_of_the_bound(PRODUCTS[name], *factors) <= 0.76


def test_the_devices_product_in_the_shape_of_a_tile(device):
    """cuBLAS chooses its kernel by the shape."""
    queries, rows = worst_factors(144, card.torch_device(device))
    copies = (10, 20) if device == "torch:cpu" else (96, 2048)
    tile = queries.repeat(copies[0], 1), rows.repeat(copies[1], 1)
    assert share_of_the_bound(card.product, *tile) <= 0.76


def test_tensor_cores_break_the_textbook_bound_for_rounded_sums():
    textbook = 2.0**-24 / TERM_ERROR
    assert share_of_the_bound(PRODUCTS["V100"], *worst_factors(144, "cpu")) > 1.9 * textbook


def scores_and_bound(rows, points, device, product):
    book = Codebook(rows, card.torch_device(device))
    codes = torch.zeros((rows.size, book.columns), dtype=torch.float16, device=book.device)
    book.write_rows(rows, slice(None), codes)
    queries, bound = book.queries(points)
    for factor in (codes, queries):
        assert factor.isfinite().all() and ((factor == 0) | (factor.abs() >= 2**-14)).all()
    return product(queries, codes).cpu().numpy(), bound


def ceilings_of_pairs(rows, points, bound):
    distances = np.linalg.norm(points[:, None] - read_rows(rows, np.arange(rows.size)), axis=2)
    if len(rows.factors):
        distances[:, rows.factors == 0] = np.sqrt(2)
    return ceilings(bound, np.arange(len(points))[:, None], distances)


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("width", [1, 3, 13, 70])
def test_no_score_is_above_the_ceiling_of_its_true_distance(device, name, width):
    for seed in range(11):
        arrays = [np.ascontiguousarray(part) for part in draw(seed, width, size=60, queries=9)]
        rows, queries = (as_unit_rows(part, 1) if seed % 3 else as_rows(part) for part in arrays)
        points = read_rows(queries, np.arange(queries.size))
        scores, bound = scores_and_bound(rows, points, device, PRODUCTS[name])
        assert (scores <= ceilings_of_pairs(rows, points, bound)).all()


@pytest.mark.parametrize("name", PRODUCTS)
def test_roundings_that_all_push_a_pair_apart_need_most_of_the_margin(device, name):
    half_step, nudge = 2.0**-11, 2.0**-22
    values = np.zeros((3, 8))  # so the center is 0
    values[2] = 1.125 + half_step + nudge
    rows, points = as_rows(values), np.full((1, 8), 1 + half_step - nudge)
    scores, bound = scores_and_bound(rows, points, device, PRODUCTS[name])
    assert (scores <= ceilings_of_pairs(rows, points, bound)).all()
    narrower = bound._replace(margins=0.8 * bound.margins)
    assert scores[0, 2] > ceilings_of_pairs(rows, points, narrower)[0, 2]


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("width", [2, 300])
def test_equal_points_of_any_length_pass_at_reach_zero(device, name, width):
    """Their codes are equal, so only the errors of the product and of the three parts are left."""
    points = np.random.default_rng(0).uniform(1, 2, (40, width)) * 0.7 ** np.arange(40)[:, None]
    rows = as_rows(np.vstack([points, np.zeros((41, width))]))
    scores, bound = scores_and_bound(rows, points, device, PRODUCTS[name])
    assert (scores.diagonal() <= ceilings(bound, np.arange(40), 0)).all()


def test_a_query_whose_values_are_all_set_to_zero(device):
    values = np.zeros((5, 8))
    values[3], values[4] = 2.0**-9, 1
    rows, points = as_rows(values), 2.0 ** -np.arange(10, 30, 0.25)[:, None] * np.ones(8)
    scores, bound = scores_and_bound(rows, points, device, card.product)
    assert (scores <= ceilings_of_pairs(rows, points, bound)).all()


@pytest.mark.parametrize("name", ["V100", "H100, B200"])
def test_the_search_on_modeled_tensor_cores_matches_the_oracle(monkeypatch, name):
    monkeypatch.setattr(card, "product", PRODUCTS[name])
    for seed in range(11):
        rows, queries = draw(seed, 12, size=250)
        assert_same(Index(rows, device="torch:cpu").query(queries, 5), nearest(rows, queries, 5))


def rounds_to_bfloat16(queries, rows):
    return (queries.double() @ rows.double().T).bfloat16().float()


def gives_nan(queries, rows):
    return torch.full((len(queries), len(rows)), torch.nan, device=rows.device)


@pytest.mark.parametrize("probed", [True, False])
@pytest.mark.parametrize("product", [rounds_to_bfloat16, gives_nan])
def test_a_product_that_breaks_the_bound_is_an_error(monkeypatch, device, product, probed):
    monkeypatch.setattr(card, "product", product)
    monkeypatch.setattr(DeviceScreen, "_offer" if probed else "_probe", lambda *_: None)
    rows = np.random.default_rng(0).normal(size=(500, 20))
    with pytest.raises(RuntimeError, match="less accurate than the exact search needs"):
        Index(rows, device=device).query(rows[:50], 3)


@pytest.mark.slow  # PyTorch takes two seconds to load its operations on such tensors
@pytest.mark.parametrize("accumulate_in_float16", [False, True])
def test_a_card_is_never_asked_for_a_float16_result(monkeypatch, matmul, accumulate_in_float16):
    """Tensors without values take the card's branches, which checks their calls and types."""
    monkeypatch.setattr(card, "_is_card", lambda _device: True)
    matmul.allow_fp16_accumulation, calls, mm = accumulate_in_float16, [], torch.mm
    monkeypatch.setattr(torch, "mm", lambda a, b, **kw: calls.append(a.dtype) or mm(a, b, **kw))
    scores = card.product(*torch.empty((8, 16), dtype=torch.float16, device="meta").split([3, 5]))
    assert (scores.shape, scores.dtype) == ((3, 5), torch.float32)
    assert calls == [torch.float32 if accumulate_in_float16 else torch.float16]
