import numpy as np
import pytest

from vicinal import InputError, theory


@pytest.mark.parametrize("kind", [np.array, np.int16, np.float32, float])
def test_a_count_may_come_in_any_type(kind):
    for function, rest in [
        (theory.sauer_bound, [3]),
        (theory.hoeffding_epsilon, [np.array(0.05)]),
        (theory.vc_epsilon, [3, 0.05]),
        (theory.Intervals().growth, []),
    ]:
        assert function(kind(1000), *rest) == function(1000, *rest)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (theory.hoeffding_epsilon, (np.arange(1, 500), 0.05), "one number at a time"),
        (theory.hoeffding_epsilon, (0, 0.05), "from 1 up, not 0"),
        (theory.hoeffding_epsilon, (10, 2.5), "For 2.5%, give 0.025"),
        (theory.cover_hart_upper, (10,), "For 10%, give 0.1"),
        (theory.one_nn_risk_bound, (0.1, -(10**5000), 2, 3), r"not -1.000e\+5000"),
    ],
)
def test_a_refusal_is_short_and_names_the_cure(function, arguments, message):
    with pytest.raises(InputError, match=message) as refusal:
        function(*arguments)
    assert len(str(refusal.value)) < 120
