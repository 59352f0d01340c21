"""Every record of data/closed_forms.json.

The records come from exact or 25-digit arithmetic or from quadrature, except those with a
`standard_error`, which come from a million simulated samples and allow four standard errors.
"""

import itertools
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from shrinklab.analytic.closed_forms import bias_variance, proportion, ridge_forms, robbins, stein
from shrinklab.analytic.closed_forms import single_mean as one

RECORDS = json.loads((Path(__file__).parents[1] / "data/closed_forms.json").read_text())
HARMONIC = 100 / np.arange(1, 10_001)


def quantity(record):
    return record["id"].rpartition(".")[0]


def robbins_mean(prior, x, **given):
    rule = robbins.gamma_posterior_mean if prior == "gamma" else robbins.discrete_posterior_mean
    return rule(x, **given)


def factor(x, variance, positive):
    return stein.james_stein(x, variance, positive=positive)[0] / x[0]


def shrunk_risk(form):
    return lambda XtX, beta, variance, loss: stein.shrunk_least_squares_risk(
        beta, XtX, variance, form=form, loss=loss
    )


def two_point_risk(theta, errors):
    x = np.add(theta, list(itertools.product([-1, 1], repeat=len(theta))))
    return np.sum((stein.james_stein(x) - theta) ** 2, axis=-1).mean()


def landmarks(n, variance, order):
    v, marks = variance / n, one.plug_in_landmarks(n)
    return [v, v * marks.at_zero, v**0.5 * marks.crossover, v**0.5 * marks.peak_at, v * marks.peak]


def three_risks(n, variance, mu, errors, order):
    v = variance / n
    return [one.scaled_mean_risk(1, mu, v), one.oracle_risk(mu, v), one.plug_in_risk(mu, variance, n)]


def decomposition(X, f, variance, penalty, order=None):
    return bias_variance.ridge_decomposition(X, f, penalty, variance)


def kept(keep, variance, **described):
    return bias_variance.keep_first_decomposition(HARMONIC, keep, variance)


COMPUTE = {
    "norm-inflation.expected_sq_norm": lambda beta, variances: stein.expected_squared_norm(beta, variances),
    "robbins.posterior_mean": robbins_mean,
    "robbins.empirical": lambda data, x: robbins.empirical_rule(data, x),
    "oracle.c": lambda mu, variance, n: one.oracle_factor(mu, variance / n),
    "oracle.mse": lambda mu, variance, n: one.oracle_risk(mu, variance / n),
    "oracle.mse_at_c": lambda mu, variance, n, c: one.scaled_mean_risk(c, mu, variance / n),
    "mu1.estimate": lambda y: one.plug_in_estimate(*one.summarise(y)),
    "mu1-eb.moment_estimate": lambda y: one.moment_estimate(*one.summarise(y)),
    "normal-post.mean": lambda n, variance, tau2, ybar: one.posterior(ybar, variance / n, tau2)[0],
    "normal-post.variance": lambda n, variance, tau2, ybar: one.posterior(ybar, variance / n, tau2)[1],
    "normal-pred.density": lambda n, variance, tau2, ybar: one.predictive_density(ybar, variance / n, tau2),
    "bayes-c.c": lambda n, variance, tau2: one.posterior_weight(variance / n, tau2),
    "bayes-c.risk": lambda n, variance, tau2: one.bayes_risk(
        one.posterior_weight(variance / n, tau2), variance / n, tau2
    ),
    "ridge-post.mean": lambda **given: ridge_forms.ridge_posterior(**given)[0],
    "ridge-post.covariance": lambda **given: ridge_forms.ridge_posterior(**given)[1],
    "ridge-constraint.beta": lambda **given: ridge_forms.constrained_estimate(**given)[0],
    "ridge-constraint.lambda": lambda **given: ridge_forms.constrained_estimate(**given)[1],
    "ridge-ortho.best_lambda": ridge_forms.orthonormal_best_penalty,
    "ridge-ortho.best_risk": lambda beta, variance: ridge_forms.orthonormal_risk(
        beta, ridge_forms.orthonormal_best_penalty(beta, variance), variance
    ),
    "js-eb.expected_weight": lambda p, tau2: stein.expected_shrinkage(tau2),
    "js-eb.bayes_risk": lambda p, tau2: stein.james_stein_bayes_risk(p, tau2),
    "js.factor": lambda x, variance: factor(x, variance, False),
    "js-plus.factor": lambda x, variance: factor(x, variance, True),
    "sure.js": stein.james_stein_sure,
    "sure.js_plus": lambda x, variance: stein.james_stein_sure(x, variance, positive=True),
    "js-risk.risk": lambda p, ncp, variance: stein.james_stein_risk(p, ncp, variance),
    "js-plus.risk": lambda p, ncp, variance: stein.positive_part_risk(p, ncp, variance),
    "js-risk.cross_term": lambda p, ncp, variance: p * variance - stein.james_stein_risk(p, ncp, variance),
    "js-risk.unknown_variance": lambda p, ncp, variance, df: stein.james_stein_risk(p, ncp, variance, df=df),
    "js-risk.nonnormal_counterexample": two_point_risk,
    "stein-lemma.both_sides": lambda g, mu, variance: stein.stein_covariance(
        {"sin": np.cos, "cube": lambda z: 3 * z**2}[g], mu, variance
    ),
    "stein-ols.naive_risk": shrunk_risk("naive"),
    "stein-ols.correct_risk": shrunk_risk("prediction"),
    "stein-ols.ols_risk": lambda XtX, beta, variance, loss: stein.least_squares_risk(
        XtX, variance, loss=loss
    ),
    "binom-mle.mse": lambda n, p: proportion.mle_risk(p, n),
    "binom-bayes.estimate": lambda n, alpha, beta, y: proportion.bayes_estimate(y, n, alpha, beta),
    "binom-bayes.mse": lambda n, alpha, beta, p: proportion.bayes_estimate_risk(p, n, alpha, beta),
    "binom-minimax.mse": lambda n: proportion.minimax_risk(n),
    "binom-cross.minimax_vs_mle": lambda n: proportion.minimax_crossovers(n),
    "binom-cross.bayes_vs_mle": lambda n, alpha, beta: proportion.bayes_crossovers(n, alpha, beta),
    "decomp-2.terms": decomposition,
    "decomp-3.terms": decomposition,
    "decomp-2.total": lambda **given: decomposition(**given).total,
    "decomp-3.total": lambda **given: decomposition(**given).total,
    "keep-100.bias": lambda **given: kept(**given).estimation_bias,
    "keep-100.total": lambda **given: kept(**given).total,
    "keep-100.js_risk": lambda p, beta_j, variance: stein.james_stein_risk(p, HARMONIC @ HARMONIC, variance),
    "keep-100.select_largest_risk": lambda p, keep, beta_j, variance: bias_variance.keep_largest_null_risk(
        p, keep, variance
    ),
    "mu1-risk.at_zero": lambda n: one.plug_in_landmarks(n).at_zero,
    "mu1-risk.crossover_delta": lambda n: one.plug_in_landmarks(n).crossover,
    "mu1-risk.argmax_delta": lambda n: one.plug_in_landmarks(n).peak_at,
    "mu1-risk.max": lambda n: one.plug_in_landmarks(n).peak,
    "mu1-risk.relative": one.plug_in_relative_risk,
    "mu1-risk.scaled_bias": one.plug_in_bias,
    "mu1-tail.coefficients": one.plug_in_tail,
    "mu1-area.integral": one.plug_in_excess_area,
    "mu1-nonnormal.tail_coefficient": lambda errors, n: one.symmetric_tail(
        n, {"uniform": -1.2, "laplace": 3}[errors]
    ),
    "experiment.landmarks": landmarks,
    "experiment.mse": three_risks,
}


def cases(simulated):
    return [pytest.param(r, id=r["id"]) for r in RECORDS if ("standard_error" in r) == simulated]


@pytest.mark.parametrize("record", cases(simulated=False))
def test_exact_record(record):
    inputs = {
        "penalty" if name == "lambda" else name: np.inf if value == "inf" else value
        for name, value in record["inputs"].items()
    }
    computed = COMPUTE[quantity(record)](**inputs)
    np.testing.assert_allclose(computed, record["value"], rtol=0, atol=record["tolerance"])


DELTAS = np.array([0, 1, 2, 5, 10, 1.35, 1.45, 1.55, 2.55, 2.7, 2.85, 3.0])


@cache
def simulated_batches(errors, n):
    """Each recorded quantity in 20 batches, from mirrored samples with Ybar's loss as control variate."""
    rng = np.random.default_rng(n)
    batches = []
    for _ in range(20):
        size = (8000, n)
        sample = (
            rng.uniform(-(3**0.5), 3**0.5, size) if errors == "uniform" else rng.laplace(0, 0.5**0.5, size)
        )
        mean, mean_variance = one.summarise(sample * n**0.5)
        delta = DELTAS[:, None]
        losses = [(one.plug_in_estimate(delta + side, mean_variance) - delta) ** 2 for side in (mean, -mean)]
        loss, control = np.mean(losses, axis=0), mean**2
        slope = (loss - loss.mean(axis=1, keepdims=True)) @ control / (control.size * control.var())
        risk = loss.mean(axis=1) - slope * (control.mean() - 1)
        top = np.polynomial.Polynomial.fit(DELTAS[8:], risk[8:], 3)
        peak_at = min(top.deriv().roots().real, key=lambda root: abs(root - 2.75))
        crossover = np.polynomial.Polynomial.fit(risk[5:8], DELTAS[5:8], 2)(1)
        marks = {
            "at_zero": risk[0],
            "crossover_delta": crossover,
            "argmax_delta": peak_at,
            "max": top(peak_at),
        }
        batches.append(dict(zip(DELTAS, risk, strict=True)) | marks)
    return batches


@pytest.mark.parametrize("record", cases(simulated=True))
def test_simulated_record(record):
    inputs = record["inputs"]
    key = inputs.get("delta", quantity(record).partition(".")[2])
    values = [batch[key] for batch in simulated_batches(inputs["errors"], inputs["n"])]
    own_error = np.std(values, ddof=1) / np.sqrt(len(values))
    assert np.mean(values) == pytest.approx(record["value"], abs=np.hypot(record["tolerance"], 4 * own_error))
