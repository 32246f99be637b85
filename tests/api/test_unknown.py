import numpy as np
import pytest
from commands import run_vicinal
from pictures import shot, write_classes

import vicinal


def shots(kinds, seed):
    rng = np.random.default_rng(seed)
    return np.array([shot(kind, rng, size=(12, 12)) for kind in kinds])


@pytest.fixture(scope="module")
def model():
    kinds = np.arange(300) % 15
    return vicinal.fit(shots(kinds, 0), kinds)


def test_strangers_are_unknown_and_the_rest_keep_their_labels(model):
    kinds = np.arange(200) % 15
    answers = model.predict(shots(kinds, 1), unknown=0.05)
    accepted = answers != "unknown"
    assert accepted.mean() > 0.85 and answers[accepted].tolist() == kinds[accepted].tolist()
    assert np.mean(model.predict(shots(range(15, 115), 2), unknown=0.05) == "unknown") > 0.9


def test_a_known_picture_under_a_pattern_is_far_from_the_subspace(model):
    subspace = model._fitted.predictor.distance
    pictures = shots(range(15), 3).reshape(15, -1)
    pattern = 20 * np.random.default_rng(0).normal(size=pictures.shape)
    pattern -= pattern @ subspace.axes @ subspace.axes.T
    assert model.predict(pictures + pattern).tolist() == list(range(15))
    assert set(model.predict(pictures + pattern, unknown=0.05)) == {"unknown"}


@pytest.mark.slow
def test_the_rate_of_false_rejections_is_as_promised():
    rng, rates = np.random.default_rng(0), []
    for _ in range(60):
        rows = rng.normal(size=(330, 8, 8)) * rng.uniform(0.5, 2, size=(330, 1, 1))
        labels = np.resize(list("abcdefgh"), 330)  # so many that they share one threshold
        model = vicinal.fit(rows[:11], labels[:11], test=rows[11:30], test_labels=labels[11:30])
        rates.append(np.mean(model.predict(rows[30:], unknown=0.1) == "unknown"))
    # With 19 test rows the expected rate is exactly 0.1, and a rank off by one moves it by 0.05.
    assert np.mean(rates) == pytest.approx(0.1, abs=0.025)


def test_strangers_among_the_test_rows_do_not_calibrate():
    kinds, tested = np.arange(150) % 15, np.arange(120) % 30
    model = vicinal.fit(shots(kinds, 0), kinds, test=shots(tested, 1), test_labels=tested)
    assert np.mean(model.predict(shots(range(40, 90), 2), unknown=0.05) == "unknown") > 0.9


@pytest.mark.slow
@pytest.mark.usefixtures("quick_fit")
@pytest.mark.parametrize("rare_share", [0.1, 0.015])
def test_a_rare_and_scattered_class_is_not_rejected_more_often(rare_share):
    def draw(n):
        rare = rng.random(n) < rare_share
        return rng.normal(size=(n, 3)) * (1 + rare[:, None]) + 5 * rare[:, None], rare

    rng, rates = np.random.default_rng(0), []
    for _ in range(12):
        model, (rows, rare) = vicinal.fit(*draw(1200)), draw(10_000)
        parts = rows[rare], rows[~rare][:500], rng.normal(size=(100, 3)) - 8
        rates.append([np.mean(model.predict(each, unknown=0.05) == "unknown") for each in parts])
    of_rare, of_common, of_strangers = np.mean(rates, axis=0)
    assert of_rare < 0.08 and of_common < 0.06 and of_strangers > 0.9


def test_a_table_has_unknown_rows_too():
    rows = np.random.default_rng(0).normal(size=(200, 2))
    model = vicinal.fit(rows, np.where(rows[:, 0] > 0, "right", "left"))
    assert model.predict([[0.8, 0], [50, 50]], unknown=0.05).tolist() == ["right", "unknown"]


@pytest.mark.parametrize(
    ("rate", "message"), [(5, "between 0 and 1"), (True, "between"), (0.001, "0.011 or more")]
)
def test_an_impossible_rate_is_refused(model, rate, message):
    with pytest.raises(vicinal.InputError, match=message):
        model.predict(shots([0], 0), unknown=rate)


def test_the_command_answers_unknown(tmp_path, capsys):
    vicinal.fit(write_classes(tmp_path / "faces", each=30)).save(tmp_path / "model")
    shot(77, np.random.default_rng(0)).save(stranger := tmp_path / "stranger.png")
    out, _ = run_vicinal(capsys, ["predict", tmp_path / "model", stranger, "--unknown", "0.1"])
    assert out.splitlines()[1].endswith("stranger.png,unknown")
