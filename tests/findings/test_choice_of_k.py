from dataclasses import replace

import numpy as np
import pytest

import vicinal
from vicinal.findings.choice_of_k.measure import error_against_k
from vicinal.findings.choice_of_k.show import FINDING
from vicinal.findings.context import ReportContext
from vicinal.learning.vote_tuning import LocalFit
from vicinal.theory.distributions import Friedman, SimplexGaussians, SineCurve, TwoGaussians


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (TwoGaussians(), {}),
        (SimplexGaussians(), {}),
        (SimplexGaussians(), {"class_weight": "balanced"}),
        (Friedman(5), {}),
    ],
    ids=repr,
)
def test_each_k_has_the_error_of_the_model_with_that_k(source, options, plain_vote):
    fitted = vicinal.fit(*source.sample(300, 0), **options)._fitted
    found, model, truth = (
        error_against_k(ReportContext(fitted)),
        fitted.predictor,
        fitted.test.targets,
    )
    for k, error in zip(found.ks, found.test.errors, strict=True):
        answers = replace(model, vote=replace(model.vote, k=k)).answer(fitted.test.features).values
        if found.metric == "rmse":
            expected = np.sqrt(np.mean((answers - truth) ** 2))
        elif options:
            expected = np.mean([np.mean(answers[truth == each] != each) for each in set(truth)])
        else:
            expected = np.mean(answers != truth)
        assert error == pytest.approx(expected)
    assert found.test.errors[found.ks.index(found.chosen)] == pytest.approx(fitted.evaluation.error)


def true_parts(source, fitted, X, k):
    """Variance, squared bias and noise at `X`, from many new training sets of half the size."""
    model, half, answers = fitted.predictor, len(fitted.training) // 2, []
    regression = not fitted.schema.target.classes
    for seed in range(100, 130):
        rows, targets = source.sample(half, seed)
        training = fitted.training.take(np.arange(half))
        features = replace(training.features, numbers=rows)
        training = replace(training, features=features, targets=targets)
        again = replace(model, training=training, vote=replace(model.vote, k=k))
        found = again.answer(replace(fitted.test.features, numbers=X), with_shares=True)
        answers.append(found.values[:, None] if regression else found.shares)
    truth = source.mean(X)[:, None] if regression else source.probabilities(X)
    noise = source.noise if regression else np.mean(1 - np.sum(truth**2, axis=1))
    variance = np.var(answers, axis=0, ddof=1).sum(axis=1).mean()
    bias = np.square(np.mean(answers, axis=0) - truth).sum(axis=1).mean() - variance / len(answers)
    unit = np.var(np.r_[fitted.training.targets, fitted.test.targets]) if regression else 1
    return variance / unit, bias / unit, noise / unit


@pytest.mark.parametrize(
    "source",
    [SineCurve(waves=2), pytest.param(SimplexGaussians(), marks=pytest.mark.slow)],
    ids=repr,
)
def test_the_split_matches_a_known_distribution(source):
    X, y = source.sample(1000, 1)
    fitted = vicinal.fit(*source.sample(600, 0), test=X, test_labels=y)._fitted
    # A plain vote of many, so that there is a bias to find.
    vote = replace(fitted.predictor.vote, k=100, power=0, local_fit=LocalFit())
    fitted = replace(fitted, predictor=replace(fitted.predictor, vote=vote))
    split = error_against_k(ReportContext(fitted)).split
    for k in (1, 10, 100):
        variance, bias, noise = true_parts(source, fitted, X, k)
        assert split.variance[split.ks.index(k)] == pytest.approx(variance, rel=0.3)
        assert split.rest[split.ks.index(k)] == pytest.approx(bias + noise, rel=0.15)
    assert split.least_bias <= 1.05 * bias
    if isinstance(source, SineCurve):
        assert split.least_bias > bias / 2


def test_the_section_does_not_name_the_best_k_on_the_test_rows():
    fitted = vicinal.fit(*TwoGaussians().sample(200, 0))._fitted
    found = error_against_k(ReportContext(fitted))
    lucky = next(k for k in (15, 20) if k != found.chosen)
    errors = tuple(0.0 if k == lucky else 0.3 for k in found.ks)
    signs = tuple(-(k == lucky) for k in found.ks)
    found = replace(found, test=replace(found.test, errors=errors, against_chosen=signs))
    advice, plot, *_ = FINDING.section(found, fitted, True).blocks
    assert "must not replace it" in advice.text
    assert f"k = {lucky}" not in plot.conclusion
