import numpy as np
import pytest

from vicinal.model.split.templates import template_groups

WORDS = np.array([a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in "bdfgklmnprstxz"])


def groups_of(*columns):
    return template_groups(np.array(columns, object).T)


def independent(rng, count, length=12, words=WORDS):
    return [" ".join(row) for row in rng.choice(words, (count, length))]


def from_template(rng, count):
    words = np.tile(rng.choice(WORDS, 14), (count, 1)).astype(object)
    words[:, [1, 8]] = rng.choice(WORDS, (count, 2))
    words[:, 5] = rng.integers(10**6, size=count).astype(str)
    return [" ".join(row) for row in words]


@pytest.mark.parametrize(("templates", "each"), [(100, 2), (30, 10), (3, 300)])
def test_the_messages_of_a_template_form_one_group(templates, each):
    rng = np.random.default_rng(0)
    texts = [text for _ in range(templates) for text in from_template(rng, each)]
    groups = groups_of(texts + independent(rng, 200))
    by_template = groups[: len(texts)].reshape(templates, each)
    assert (by_template == by_template[:, :1]).all()
    assert len(np.unique(groups)) == templates + 200


def test_forwarded_and_recased_copies_join_their_original():
    texts = independent(np.random.default_rng(0), 100)
    groups = groups_of(texts + [f"Fwd: > {text.upper()}!" for text in texts])
    assert (groups[:100] == groups[100:]).all() and len(np.unique(groups)) == 100


def test_scripts_without_spaces_are_compared_by_character():
    texts = [
        "您的验证码是1234请勿告诉他人",
        "您的验证码是98765请勿告诉他人",
        "今天晚上我们一起去吃饭",
    ]
    assert groups_of(texts).tolist() == [0, 0, 1]


def test_all_columns_of_a_row_are_one_text():
    rng = np.random.default_rng(0)
    subjects, bodies = independent(rng, 50, 3), independent(rng, 50)
    groups = groups_of([*subjects, subjects[0], subjects[1]], [*bodies, bodies[0], ""])
    assert groups[50] == groups[0] and len(np.unique(groups)) == 51


@pytest.mark.parametrize(
    "texts", [[], [""] * 5, ["ok", "thanks", "see you soon", "?!", "\0", ""] * 30]
)
def test_empty_and_short_texts_link_nothing(texts):
    assert groups_of(texts).tolist() == list(range(len(texts)))


@pytest.mark.parametrize(("size", "length"), [(5, 6), (12, 8), (30, 6), (20, 100)])
def test_texts_from_a_small_vocabulary_for_each_topic_are_not_linked(size, length):
    rng, topics = np.random.default_rng(0), WORDS[: 4 * size].reshape(4, size)
    texts = [text for words in topics for text in independent(rng, 250, length, words)]
    assert len(np.unique(groups_of(texts))) >= 990


def test_a_signature_under_every_text_is_no_template():
    rng = np.random.default_rng(0)
    signature = independent(rng, 1, 20)[0]
    texts = [f"{text} {signature}" for text in independent(rng, 300, 8)]
    assert len(np.unique(groups_of(texts))) == 300


def test_a_chain_of_overlapping_texts_is_cut():
    words = np.random.default_rng(0).choice(WORDS, 1020)
    sizes = np.bincount(groups_of([" ".join(words[i : i + 20]) for i in range(1000)]))
    assert sizes.max() <= 100 and len(sizes) <= 25
