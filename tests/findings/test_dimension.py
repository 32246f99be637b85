import io
from itertools import product

import numpy as np
import pytest
from pictures import write_classes
from PIL import Image
from shown import context_of, of_kind, shown, words
from tiny_models import picture_model

import vicinal
from vicinal.findings.column_weights.measure import weigh_columns
from vicinal.findings.context import ReportContext
from vicinal.findings.dimension import intrinsic, show
from vicinal.findings.dimension.measure import eigenpictures, measure_dimension
from vicinal.render.export import as_data
from vicinal.render.page.content import Gallery, Plot

pytestmark = pytest.mark.usefixtures("quick_fit")


def estimated(rows):
    rows = np.unique(np.array(rows, float), axis=0)
    distances = vicinal.Index(rows).query(None, intrinsic.depth_for(len(rows)))[0]
    return intrinsic.intrinsic_dimension(distances, *rows.shape)


def test_the_estimators_follow_their_formulas():
    line = np.array([0, 1, 3, 7, 12, 20, 30, 43.0])
    distances = np.sort(abs(line - line[:, None]))[:, 1:]
    assert intrinsic.two_nn(distances) == pytest.approx(2.027151447481484, rel=1e-12)
    logs = [np.log(row[3] / row[j]) for row in distances for j in range(3)]
    assert intrinsic.levina_bickel(distances, 4) == pytest.approx(1 / np.mean(logs))


@pytest.mark.parametrize(("d", "usual"), [(2, 2.0), (5, 4.7), (10, 8.7), (20, 15.6)])
def test_cubes(d, usual):
    found = estimated(np.random.default_rng(d).random((2000, d)))
    assert found.two_nn == pytest.approx(usual, rel=0.08)
    assert 0.65 * d < found.estimate <= d
    assert (found.at_least, found.reason) == (d > 10, None)


@pytest.mark.parametrize(("side", "d"), [(40, 2), (12, 3)])
def test_a_grid_does_not_inflate_the_dimension(side, d):
    grid = np.array(list(product(range(side), repeat=d)), float)
    exact = estimated(grid)
    assert (exact.reason, exact.two_nn, exact.whole) == ("ties", None, d)
    shaken = estimated(grid + np.random.default_rng(0).normal(0, 0.01, grid.shape))
    assert shaken.two_nn > 10 * d
    assert (shaken.reason, shaken.whole) == ("scales", d)


def test_near_copies_do_not_deflate_it():
    rng = np.random.default_rng(0)
    found = estimated(np.repeat(rng.random((800, 4)), 2, axis=0) + rng.normal(0, 1e-6, (1600, 4)))
    assert found.levina_bickel < 1.5 < 3 < found.estimate


def test_too_few_rows_or_distances_give_no_estimate():
    assert estimated(list(product(range(2), repeat=9))).reason == "discrete"
    assert estimated(np.random.default_rng(0).random((99, 2))).reason == "few rows"


@pytest.fixture(scope="module")
def plane():
    """A plane in six columns, with half of the rows twice."""
    rng = np.random.default_rng(0)
    flat = rng.random((300, 2))
    flat = np.vstack([flat, flat[:150]])
    return vicinal.fit(flat @ rng.normal(size=(2, 6)), np.where(flat[:, 0] > 0.5, "a", "b"))


def test_the_record_matches_a_direct_computation(plane):
    context = ReportContext(plane._fitted)
    record = measure_dimension(context)
    vectors = context.distance.transform(context.training_set.features).astype(float)
    distinct = np.unique(vectors, axis=0)
    assert (record.rows, record.distinct_rows) == (len(vectors), len(distinct))
    assert record.intrinsic.whole == record.rows_needed.doublings == 2
    variances = np.linalg.svd(vectors - vectors.mean(axis=0), compute_uv=False) ** 2
    assert record.spectrum.shares[:2] == pytest.approx(variances[:2] / variances.sum())
    order = 1 if context.distance.metric == "manhattan" else 2
    gaps = np.sort(np.linalg.norm(distinct[:, None] - distinct, order, axis=2))[:, 1:]
    ratio = np.median(gaps[:, 0]) / np.median(gaps)
    assert record.concentration.ratio == pytest.approx(ratio, rel=0.1)
    assert "about 4 times the rows" in words(shown(show, record, context))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_map_names_the_most_common_classes_or_has_a_color_scale(task):
    rng = np.random.default_rng(0)
    context = context_of(rng.normal(size=(120, 3)), rng.integers(12, size=120), task=task)
    chart = of_kind(shown(show, measure_dimension(context), context), Plot)[-1].chart
    if task == "regression":
        assert chart.axes[1].get_ylabel().startswith("Percentile of")
    else:
        *names, rest = (each.get_text() for each in chart.legends[0].get_texts())
        assert (len(names), names, rest) == (10, sorted(names, key=int), "(others)")


def test_a_loaded_model_gives_the_same_record(plane, tmp_path):
    plane.save(tmp_path / "plane.vicinal")
    models = plane, vicinal.load(tmp_path / "plane.vicinal")
    before, after = (as_data(measure_dimension(ReportContext(each._fitted))) for each in models)
    assert before == after


def test_the_scale_of_the_numbers_changes_nothing():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(40, 3)), rng.choice(["a", "b"], 40)
    usual, huge = (measure_dimension(context_of(rows * each, labels)) for each in (1, 1e200))
    assert huge.spectrum.shares == pytest.approx(usual.spectrum.shares)
    assert huge.concentration.ratio == pytest.approx(usual.concentration.ratio)


def test_words_concentrate_and_get_advice_if_they_do_not_predict():
    rng = np.random.default_rng(0)
    terms = ["".join(each) for each in product("abcdefgh", repeat=3)]
    texts = [" ".join(rng.choice(terms, 12)) for _ in range(260)]
    context = context_of({"note": texts, "y": rng.choice(["a", "b"], 260)}, kinds={"note": "text"})
    record = measure_dimension(context)
    assert record.intrinsic.at_least
    assert record.spectrum.needed is None
    assert "distances concentrate" in words(shown(show, record, context))
    assert "`embed`" in next(show.advice(record, context.fitted))


@pytest.mark.parametrize("embedded", [False, True])
def test_eigenpictures_show_only_with_the_rows(tmp_path, embedded):
    embed = picture_model(tmp_path / "model") if embedded else None
    context = context_of(write_classes(tmp_path / "shots"), embed=embed)
    record, (mean, components, _) = measure_dimension(context), eigenpictures(context.fitted)
    pixels = context.fitted.training.features.numbers.astype(float)
    first = np.linalg.svd(pixels - pixels.mean(axis=0), full_matrices=False)[2][0]
    assert abs(np.corrcoef(first, components[0].ravel())[0, 1]) > 0.99
    assert np.corrcoef(pixels.mean(axis=0), mean.ravel())[0, 1] > 0.99
    (gallery,) = of_kind(shown(show, record, context), Gallery)
    assert Image.open(io.BytesIO(gallery.pictures[0].content)).size == (48, 40)
    assert not of_kind(shown(show, record, context, with_rows=False), Gallery)
    assert weigh_columns(context) is None


def test_pictures_with_their_channels_first_have_eigenpictures():
    X = np.random.default_rng(0).random((40, 3, 6, 8))
    context = context_of(X, np.arange(40) % 2)
    (gallery,) = of_kind(shown(show, measure_dimension(context), context), Gallery)
    with Image.open(io.BytesIO(gallery.pictures[1].content)) as picture:
        assert (picture.size, picture.mode) == ((8, 6), "RGB")
