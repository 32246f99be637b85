from contextlib import nullcontext

import numpy as np
import pytest
from tiny_models import TEXT_WIDTH, VOCABULARY, text_model, token_table, write_json
from tokenizers import Tokenizer

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.data.pretrained import open_embedder, reopen_embedder

TEXT, TOKENS = "Go on up", ["[CLS]", "go", "on", "up", "[SEP]"]
ROWS = token_table()[[VOCABULARY.index(token) for token in TOKENS]]
STATES = ROWS + ROWS.mean(0)


def assert_points_along(vectors, expected):
    np.testing.assert_allclose(vectors[0], expected / np.linalg.norm(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (None, STATES.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, STATES[0]),
        ({"pooling_mode_lasttoken": True}, STATES[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, np.arange(1, 6) @ STATES),
        ({"pooling_mode": "max"}, STATES.max(0)),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_cls_token": True},
            np.r_[STATES[0], STATES.sum(0) / 5**0.5],
        ),
    ],
)
@pytest.mark.parametrize("shape", [("batch", "tokens"), (3, 12)])
def test_pooling_follows_the_settings(tmp_path, settings, expected, shape):
    text_model(tmp_path, shape=shape)
    if settings:
        write_json(tmp_path / "1_Pooling/config.json", settings)
    assert_points_along(open_embedder(tmp_path).texts([TEXT]), expected)


def test_later_layers_must_be_in_the_graph(tmp_path):
    write_json(tmp_path / "modules.json", [{"type": "sentence_transformers.models.Dense"}])
    with pytest.raises(InputError, match=r"layers 'Dense' outside .*scripts/export_text"):
        open_embedder(text_model(tmp_path))
    assert_points_along(open_embedder(text_model(tmp_path, pooled=True)).texts([TEXT]), ROWS.min(0))


def test_a_given_prompt_replaces_the_default_and_has_vectors_of_its_own(tmp_path):
    prompts = {"prompts": {"query": "Me "}, "default_prompt_name": "query"}
    write_json(text_model(tmp_path) / "config_sentence_transformers.json", prompts)
    cached = open_embedder(tmp_path).texts(["on up"])
    embedder = open_embedder(tmp_path, "Go ")
    for each in (embedder, reopen_embedder(embedder.record)):
        assert_points_along(each.texts(["on up"]), STATES.mean(0))
    assert not np.allclose(cached, embedder.texts(["on up"]))


def test_a_prompt_that_the_pooling_would_skip_is_refused(tmp_path):
    write_json(text_model(tmp_path) / "1_Pooling/config.json", {"include_prompt": False})
    assert open_embedder(tmp_path).record.prompt == ""
    with pytest.raises(InputError, match="leaves its prompt out"):
        open_embedder(tmp_path, "Go ")


def test_the_default_prompt_comes_first(tmp_path):
    prompts = {"prompts": {"query": "Go "}, "default_prompt_name": "query"}
    write_json(tmp_path / "config_sentence_transformers.json", prompts)
    assert_points_along(open_embedder(text_model(tmp_path)).texts(["on up"]), STATES.mean(0))


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("tokenizer_config.json", {"model_max_length": 5}),
        ("sentence_bert_config.json", {"max_seq_length": 5}),
        ("config.json", {"max_position_embeddings": 5}),
        ("config.json", {"max_position_embeddings": 7, "model_type": "roberta"}),
    ],
)
def test_long_texts_are_cut_and_counted_even_when_cached(tmp_path, capsys, file, settings):
    write_json(text_model(tmp_path) / file, settings)
    texts = [f"{TEXT} to me", TEXT, f"{TEXT} to me", f"{TEXT} " * 10**6]
    for _ in range(2):
        vectors = open_embedder(tmp_path).texts(texts)
        assert_points_along(vectors, STATES.mean(0))
        assert (vectors == vectors[0]).all()
        assert "Cut 3 of 4 texts to the first 5 tokens" in capsys.readouterr().err


@pytest.mark.parametrize("marks_ends", [True, False])
def test_odd_texts_get_unit_vectors(tmp_path, marks_ends):
    path = str(text_model(tmp_path) / "tokenizer.json")
    if not marks_ends:
        tokenizer = Tokenizer.from_file(path)
        tokenizer.post_processor = None
        tokenizer.save(path)
    embedder = open_embedder(tmp_path)
    vectors = embedder.texts(["", " \n", "go \ud83d", "go \ufffd", "\0", "东京 🙂"])
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    assert np.array_equal(vectors[[0, 2]], vectors[[1, 3]])
    assert embedder.texts([]).shape == (0, TEXT_WIDTH)


def test_other_texts_change_no_bit_and_repeats_run_once(tmp_path, monkeypatch, runs):
    monkeypatch.setenv("VICINAL_CACHE", "off")
    embedder, done = open_embedder(text_model(tmp_path)), []
    texts = np.array([f"row {i} " + "la " * (i % 30) for i in range(150)] * 2, object)
    runs.clear()
    with progress.shown_by(lambda _, total: (done.append(-total), nullcontext(done.append))[1]):
        together = embedder.texts(texts)
    assert len(runs) == 150 == -done[0] == sum(done[1:])
    assert np.array_equal(together, np.vstack([embedder.texts([text]) for text in texts]))


def test_a_text_model_refuses_pictures(tmp_path):
    with pytest.raises(InputError, match="embeds texts, not pictures"):
        open_embedder(text_model(tmp_path)).pictures([np.zeros((4, 4), np.uint8)])
