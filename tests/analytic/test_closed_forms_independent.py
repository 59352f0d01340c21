"""The closed forms against their definitions: by quadrature, enumeration, optimisation or simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

from shrinklab.analytic.base import InputError
from shrinklab.analytic.closed_forms import bias_variance, proportion, ridge_forms, robbins, stein
from shrinklab.analytic.closed_forms import single_mean as one

DRAWS = 200_000
PAIR = np.eye(5) + 0.9 * (np.add.outer(range(5), range(5)) == 1)
EQUICORRELATED = 0.1 * np.eye(5) + 0.9


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_mean(values, expected):
    error = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    assert np.all(np.abs(values.mean(axis=0) - expected) <= 4 * error)


def squared(vectors):
    return np.sum(vectors**2, axis=-1)


def quad(function, low=-np.inf, high=np.inf):
    return integrate.quad(function, low, high, epsabs=1e-11)[0]


def test_norm_inflation_needs_neither_normality_nor_independence(rng):
    errors = (rng.exponential(size=(DRAWS, 1)) - 1) * [1, 2, 3]
    assert_mean(squared(errors + [4, -1, 0]), stein.expected_squared_norm([4, -1, 0], [1, 4, 9]))


def test_robbins_formula_is_the_posterior_mean():
    def joint(rate, x):
        return stats.poisson.pmf(x, rate) * stats.gamma.pdf(rate, 2.5, scale=1 / 0.7)

    direct = quad(lambda r: r * joint(r, 3), 0, 60) / quad(lambda r: joint(r, 3), 0, 60)
    assert robbins.posterior_mean(3, stats.nbinom(2.5, 0.7 / 1.7).logpmf) == pytest.approx(direct)
    assert robbins.gamma_posterior_mean(3, 2.5, 0.7) == pytest.approx(direct)

    def mixture(x):
        return np.log(stats.poisson.pmf(x[:, None], [0, 2, 9]) @ [0.2, 0.5, 0.3])

    assert_allclose(
        robbins.discrete_posterior_mean([0, 4], [0, 2, 9], [0.2, 0.5, 0.3]),
        robbins.posterior_mean([0, 4], mixture),
    )


def test_empirical_rule_is_a_ratio_of_tallies_in_each_problem(rng):
    counts, frequency = rng.poisson(3, (2, 3, 12)), rng.integers(0, 4, 12)
    rule = robbins.empirical_rule(counts, np.arange(15), frequency)
    for problem in np.ndindex(2, 3):
        tally = np.bincount(counts[problem], frequency, minlength=16)
        expected = [(x + 1) * tally[x + 1] / tally[x] if tally[x] else np.nan for x in range(15)]
        assert_allclose(rule[problem], expected)


def test_empirical_rule_at_gaps_and_huge_counts():
    assert_allclose(
        robbins.empirical_rule([0, 0, 0, 1, 1, 2, 2, 2, 3, 9])[[0, 3, 5, 8, 9]], [2 / 3, 3, 1, 0, 0]
    )
    assert robbins.empirical_rule([10**15, 10**15 + 1, 0], 10**15) == 10**15 + 1


def test_single_mean_posterior_by_quadrature():
    def moment(power):
        return quad(lambda mu: mu**power * np.exp(-((1.3 - mu) ** 2) / 0.8 - mu**2 / 6))

    mean = moment(1) / moment(0)
    assert_allclose(one.posterior(1.3, 0.4, 3), [mean, moment(2) / moment(0) - mean**2])
    assert_allclose(one.predictive_density(1.3, 0.4, 3), moment(0) / (2 * np.pi * np.sqrt(1.2)))


def test_constant_factors_under_skewed_laws(rng):
    noise, mu = 0.5 * (rng.exponential(size=DRAWS) - 1), rng.uniform(-3, 3, DRAWS)
    assert_mean((0.6 * (0.7 + noise) - 0.7) ** 2, one.scaled_mean_risk(0.6, 0.7, 0.25))
    assert_mean((0.6 * (mu + noise) - mu) ** 2, one.bayes_risk(0.6, 0.25, 3))
    best = optimize.minimize_scalar(one.scaled_mean_risk, args=(0.7, 0.25))
    assert_allclose([best.x, best.fun], [one.oracle_factor(0.7, 0.25), one.oracle_risk(0.7, 0.25)], rtol=1e-6)


@pytest.mark.parametrize(("delta", "n"), [(0.3, 3), (-2.5, 7), (40, 500)])
def test_plug_in_risk_by_double_quadrature(delta, n):
    def moment(power):
        def integrand(points):
            noise, v = points.T
            error = one.plug_in_estimate(delta + noise, v) - delta
            return error**power * stats.norm.pdf(noise) * stats.chi2.pdf(v, n - 1, scale=1 / (n - 1))

        top = stats.chi2.isf(1e-14, n - 1) / (n - 1)
        return integrate.cubature(integrand, [-9, 0], [9, top], rtol=1e-8).estimate

    assert_allclose(
        [one.plug_in_bias(delta, n), one.plug_in_relative_risk(delta, n)], [moment(1), moment(2)], 1e-6
    )


def test_plug_in_tail_and_area_describe_the_curve():
    far = np.array([30, 999, 1001, 1e200, np.inf])
    series = 1 + far[:, None] ** [-2.0, -4.0, -6.0] @ one.plug_in_tail(12)
    assert_allclose(one.plug_in_relative_risk(far, 12), series, atol=2e-9, rtol=0)
    assert quad(lambda d: one.plug_in_relative_risk(d, 12) - 1) == pytest.approx(one.plug_in_excess_area(12))


def test_tails_under_other_errors(rng):
    def excess(sample, delta):
        noise, v = one.summarise(sample * np.sqrt(sample.shape[-1]))
        return (one.plug_in_estimate(delta + noise, v) - delta) ** 2 - noise**2

    laplace, skewed = rng.laplace(0, 0.5**0.5, (DRAWS, 10)), rng.exponential(size=(DRAWS, 10)) - 1
    assert_mean((excess(laplace, 1e3) + excess(laplace, -1e3)) / 2 * 1e6, one.symmetric_tail(10, 3))
    assert_mean(excess(skewed, 1e4) * 1e4, one.skewed_tail(10, 2))


def test_single_mean_rules_on_degenerate_samples():
    summary = one.summarise([[0, 0], [2, 2], [-1, 1], [-1, 2]])
    assert_allclose(one.plug_in_estimate(*summary), [0, 2, 0, 0.05])
    assert_allclose(one.moment_estimate(*summary), [0, 2, 0, 0])


@pytest.mark.parametrize("rows", [3, 9])
def test_ridge_posterior_is_gaussian_conditioning(rng, rows):
    X, y, prior = rng.normal(size=(rows, 5)), rng.normal(size=rows), 1.5 / 0.4
    gain = prior * X.T @ np.linalg.inv(prior * X @ X.T + 1.5 * np.eye(rows))
    mean, covariance = ridge_forms.ridge_posterior(X, y, 0.4, 1.5)
    assert_allclose(mean, gain @ y)
    assert_allclose(covariance, prior * (np.eye(5) - gain @ X))
    assert_allclose(
        optimize.minimize(ridge_forms.penalised_loss, np.zeros(5), (X, y, 0.4)).x, mean, atol=1e-4
    )


def test_constrained_ridge_matches_a_general_optimiser(rng):
    X, y, radii = rng.normal(size=(9, 4)) * [0.1, 1, 1, 5], rng.normal(size=9), [0.01, 0.5, 100]
    estimates, penalties = ridge_forms.constrained_estimate(X, y, radii)
    assert penalties[0] > penalties[1] > penalties[2] == 0
    assert_allclose(ridge_forms.ridge_estimate(X, y, penalties), estimates)
    for radius, estimate in zip(radii, estimates, strict=True):
        ball = {"type": "ineq", "fun": lambda beta, radius=radius: radius**2 - beta @ beta}
        best = optimize.minimize(lambda b: squared(y - X @ b), np.zeros(4), constraints=ball, tol=1e-12)
        assert_allclose(estimate, best.x, atol=1e-4)


def test_orthonormal_ridge(rng):
    X, beta = np.linalg.qr(rng.normal(size=(6, 3))).Q, np.array([1, -2, 0.5])
    y = X @ beta + 2 * rng.normal(size=(20_000, 6))
    estimates = ridge_forms.ridge_estimate(X, y, 0.7)
    assert_allclose(ridge_forms.orthonormal_estimate(y @ X, 0.7), estimates, atol=1e-12)
    constrained, _ = ridge_forms.constrained_estimate(X, y, 3)
    assert_allclose(ridge_forms.orthonormal_constrained(y @ X, 3), constrained, atol=1e-11)
    assert_mean(squared(estimates - beta), ridge_forms.orthonormal_risk(beta, 0.7, 4))
    best = optimize.minimize_scalar(
        lambda penalty: ridge_forms.orthonormal_risk(beta, penalty, 4), bounds=(0, 9)
    )
    assert ridge_forms.orthonormal_best_penalty(beta, 4) == pytest.approx(best.x, rel=1e-4)


def test_steins_lemma_and_its_failure_for_a_step():
    density = stats.norm(0.4, 0.8).pdf
    left = quad(lambda z: (z - 0.4) * np.tanh(z) * density(z), -9, 9)
    assert stein.stein_covariance(lambda z: np.cosh(z) ** -2, 0.4, 0.64) == pytest.approx(left)
    assert (
        quad(lambda z: (z - 0.4) * density(z), 0, 9) > 0.25 > stein.stein_covariance(np.zeros_like, 0.4, 0.64)
    )


@pytest.mark.parametrize("positive", [False, True])
def test_james_stein_risk_and_sure_by_simulation(rng, positive):
    theta = np.linspace(-2, 3, 8)
    x = theta + 2 * rng.normal(size=(DRAWS, 8))
    risk = (stein.positive_part_risk if positive else stein.james_stein_risk)(8, theta @ theta / 4, 4)
    assert_mean(squared(stein.james_stein(x, 4, positive=positive) - theta), risk)
    assert_mean(stein.james_stein_sure(x, 4, positive=positive), risk)


@pytest.mark.parametrize(("p", "ncp"), [(3, 0.5), (40, 3), (2000, 50), (10_000, 1e5), (7, 1e4)])
def test_james_stein_risks_by_quadrature(p, ncp):
    law = stats.ncx2(p, ncp)
    low, high = law.ppf(1e-30), law.isf(1e-15)

    def expect(function, start, stop):
        return integrate.tanhsinh(lambda w: function(w) * law.pdf(w), start, stop, minlevel=5).integral

    def plain(w):
        return p - (p - 2) ** 2 / w

    cut = np.clip(p - 2, low, high)
    assert stein.james_stein_risk(p, ncp) == pytest.approx(expect(plain, low, high))
    clipped = expect(lambda w: w - p, low, cut) + expect(plain, cut, high)
    assert stein.positive_part_risk(p, ncp) == pytest.approx(clipped)


def test_estimated_variance_and_bayes_risk_by_simulation(rng):
    noise, theta = 2 * rng.normal(size=(DRAWS, 9)), 3 * rng.normal(size=(DRAWS, 9))
    estimates = stein.james_stein(1 + noise, 4 * rng.chisquare(5, DRAWS) / 5, df=5)
    assert_mean(squared(estimates - 1), stein.james_stein_risk(9, 9 / 4, 4, df=5))
    assert_mean(squared(stein.james_stein(theta + noise, 4) - theta), stein.james_stein_bayes_risk(9, 9, 4))
    assert_mean(1 - stein.james_stein_factor(squared(theta + noise) / 4, 9), stein.expected_shrinkage(9, 4))


def test_sure_is_unbiased_for_soft_thresholding(rng):
    x = [0, 1, 4] + 2 * rng.normal(size=(DRAWS, 3))
    correction = -np.clip(x, -1.5, 1.5)
    estimate = stein.sure(correction, -np.sum(np.abs(x) < 1.5, axis=-1), 4)
    assert_mean(estimate - squared(x + correction - [0, 1, 4]), 0)


def test_james_stein_at_the_origin():
    assert np.isnan(stein.james_stein(np.zeros(3))).all()
    assert stein.james_stein(np.zeros(3), positive=True).tolist() == [0, 0, 0]
    assert stein.james_stein_sure(np.zeros(3), positive=True) == -3


@pytest.mark.parametrize(
    ("gram", "beta", "form", "loss", "loses"),
    [
        (10 * np.eye(5), [1, 0, 0, 0, 0], "naive", "coefficient", True),
        (10 * np.eye(5), [1, 0, 0, 0, 0], "prediction", "coefficient", False),
        (PAIR, [5, -5, 0, 0, 0], "prediction", "coefficient", True),
        (PAIR, [5, -5, 0, 0, 0], "prediction", "prediction", False),
        (EQUICORRELATED, [3] * 5, "naive", "prediction", True),
    ],
)
def test_shrunk_least_squares_and_its_counterexamples(rng, gram, beta, form, loss, loses):
    beta = 2 * np.array(beta)
    least_squares = rng.multivariate_normal(beta, 4 * np.linalg.inv(gram), DRAWS)
    metric = np.linalg.cholesky(gram) if loss == "prediction" else np.eye(5)
    plain = squared((least_squares - beta) @ metric)
    shrunk = squared((stein.shrink_least_squares(least_squares, gram, 4, form=form) - beta) @ metric)
    assert_mean(plain, stein.least_squares_risk(gram, 4, loss=loss))
    assert_mean(shrunk, stein.shrunk_least_squares_risk(beta, gram, 4, form=form, loss=loss))
    assert (shrunk.mean() > plain.mean()) == loses


@pytest.mark.parametrize("form", ["naive", "prediction"])
@pytest.mark.parametrize("loss", ["coefficient", "prediction"])
def test_dominance_conditions_match_the_risk_along_each_eigenvector(rng, form, loss):
    grams = np.exp(rng.normal(0.3, 0.4, (40, 1, 5))) * np.eye(5)
    betas = np.multiply.outer([1, 100], np.eye(5)).reshape(10, 1, 5)
    worst = stein.shrunk_least_squares_risk(betas, grams, form=form, loss=loss).max(axis=0)
    expected = worst <= stein.least_squares_risk(grams, loss=loss)
    assert stein.dominates_least_squares(grams, form=form, loss=loss).tolist() == expected.tolist()
    assert expected.any() and expected.all() == (form == loss)


def test_ridge_decomposition_by_simulation(rng):
    X, truth = rng.normal(size=(8, 3))[:, [0, 1, 2, 2]], np.arange(8.0)
    best = X @ np.linalg.lstsq(X, truth)[0]
    hat = X @ np.linalg.solve(X.T @ X + 3 * np.eye(4), X.T)
    fits = (truth + rng.laplace(size=(DRAWS, 8))) @ hat
    parts = bias_variance.ridge_decomposition(X, truth, 3, 2)
    assert_allclose(parts[:2], [squared(truth - best), squared(hat @ truth - best)])
    assert_mean(squared(fits - truth), parts.total)
    assert bias_variance.ridge_decomposition(X, truth).variance == pytest.approx(3)


def test_nested_models_are_separate_least_squares_fits(rng):
    X, truth = rng.normal(size=(2, 8, 4)), rng.normal(size=8)
    separate = [bias_variance.ridge_decomposition(X[..., :k], truth, 0, 2) for k in range(1, 5)]
    assert_allclose(bias_variance.nested_decomposition(X, truth, 2), np.moveaxis(separate, 0, -1), atol=1e-12)


def test_keeping_some_coefficients_by_simulation(rng):
    noise, beta = 2 * rng.normal(size=(DRAWS, 6)), np.arange(6.0, 0, -1)
    first = (beta + noise) * (np.arange(6) < 2)
    assert_mean(squared(first - beta), bias_variance.keep_first_decomposition(beta, 2, 4).total)
    largest = np.cumulative_sum(np.sort(noise**2)[:, ::-1], axis=1, include_initial=True)
    assert_mean(largest, bias_variance.keep_largest_null_risk(6, np.arange(7), 4))


def test_proportion_risks_by_enumeration():
    successes = np.arange(14)

    def risk(estimates, p):
        p = np.asarray(p)[:, None]
        return np.sum(stats.binom.pmf(successes, 13, p) * (estimates - p) ** 2, axis=1)

    p, bayes = np.linspace(0, 1, 9), proportion.bayes_estimate(successes, 13, 0.7, 4)
    minimax = proportion.minimax_estimate(successes, 13)
    assert_allclose(risk(successes / 13, p), proportion.mle_risk(p, 13))
    assert_allclose(risk(bayes, p), proportion.bayes_estimate_risk(p, 13, 0.7, 4))
    assert_allclose(risk(minimax, p), proportion.minimax_risk(13))
    for rule, ties in (
        (bayes, proportion.bayes_crossovers(13, 0.7, 4)),
        (minimax, proportion.minimax_crossovers(13)),
    ):
        assert_allclose(risk(rule, ties), risk(successes / 13, ties))
    assert proportion.minimax_estimate(0, 0) == 0.5


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (one.plug_in_relative_risk, ([0, 3, 2000], [2, np.inf, 9])),
        (lambda n: np.stack(one.plug_in_landmarks(n), axis=-1), ([2, np.inf],)),
        (stein.positive_part_risk, ([3, 50], [0, 20], [1, 2])),
        (stein.james_stein, ([[1, 2, 3], [0, 1, 0]], [1, 2])),
        (stein.shrunk_least_squares_risk, ([[1] * 5, [2] * 5], [PAIR, EQUICORRELATED], [1, 2])),
        (
            lambda *a: ridge_forms.ridge_posterior(*a)[1],
            ([PAIR, EQUICORRELATED], np.eye(5)[:2], [0, 1], [1, 2]),
        ),
        (robbins.discrete_posterior_mean, ([[0, 1], [5, 900]], [[1, 2], [3, 4]], [[1, 1], [1, 0]])),
    ],
)
def test_a_batch_equals_its_problems_one_by_one(function, arguments):
    assert_allclose(function(*arguments), [function(*each) for each in zip(*arguments, strict=True)])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: one.summarise([1]), "at least 2"),
        (lambda: stein.james_stein([1, 2]), "at least 3"),
        (lambda: stein.least_squares_risk(np.ones((3, 3))), "full rank"),
        (lambda: stein.least_squares_risk(PAIR, loss="squared"), "loss must be"),
        (lambda: stein.dominates_least_squares(PAIR, form="plain"), "form must be"),
        (lambda: ridge_forms.ridge_estimate(PAIR, np.ones(5), -1), "negative"),
        (lambda: ridge_forms.ridge_posterior(np.ones((3, 2)), np.ones(3), 0), "full column rank"),
        (lambda: ridge_forms.constrained_estimate(PAIR, np.ones(5), 0), "positive"),
        (lambda: bias_variance.nested_decomposition(np.ones((3, 2)), np.ones(3)), "full column rank"),
        (lambda: bias_variance.keep_largest_null_risk(5, 6), "between 0"),
    ],
)
def test_arguments_outside_a_formulas_range_are_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
