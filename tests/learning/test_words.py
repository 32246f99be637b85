import numpy as np
import pytest

from vicinal.learning.words import learn_vocabulary, terms_of


def column(*texts):
    return np.array(texts, object)[:, None]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Win £50!", ["win", "£", "50", "2 digits", "!"]),
        ("Delivered", ["delivered", "deliv-"]),
        ("好吃ok", ["好", "吃", "ok"]),
        ("पानी", ["पानी"]),
    ],
)
def test_terms(text, terms):
    assert list(terms_of(text)) == terms


def test_rows_are_tf_idf_of_unit_length():
    vocabulary = learn_vocabulary(column("a b", "a c", "a"))
    vectors = vocabulary.vectors(column("a b b new", "", "new")).toarray()
    first = np.array([1, np.sqrt(2) * (1 + np.log(4 / 2)), 0, 0])
    expected = [first / np.linalg.norm(first), [0, 0, 0, 1], [0, 0, 0, 1]]
    np.testing.assert_allclose(vectors, expected, rtol=1e-6)


def test_each_column_has_its_own_terms():
    texts = np.array([["a", "b"], ["b", "a"]], object)
    first, second = learn_vocabulary(texts).vectors(texts).toarray()
    assert first @ second == 0


def test_only_the_commonest_terms_are_kept():
    assert learn_vocabulary(column("c c c b a", "a b", "a"), 2).terms == (("a", "b"),)
