"""The numerical parts, each against a slower or more precise route."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from shrinklab.analytic import Binomial, Hyperprior, Normal, Poisson, Ridge, fit
from shrinklab.analytic.inference.cross_validation import leave_one_out
from shrinklab.analytic.numerics import quadrature
from shrinklab.analytic.numerics.arrays import Tally, weighted_median
from shrinklab.analytic.numerics.special import beta_cdf, beta_quantile
from shrinklab.analytic.populations.ridge import RidgePopulation

SCHOOLS = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])


def test_condensed_sums_equal_the_full_ones():
    rng = np.random.default_rng(0)
    values, weights = np.append(np.exp(rng.normal(0, 3, 5000)), 0)[None], rng.random((1, 5001))
    short = Tally.of(values, weights).condensed()
    assert short.values.size < 300
    for a in (1e-6, 1.0, 1e6):
        for term in (
            lambda x, a=a: np.log1p(x / a),
            lambda x, a=a: 1 / (x + a),
            lambda x, a=a: special.gammaln(x + a),
        ):
            assert_allclose(
                (term(short.values) * short.totals[0]).sum(), (term(values) * weights).sum(), rtol=1e-12
            )


def test_weighted_median_is_that_of_the_repeated_values():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(50, 6)), rng.integers(0, 3, (50, 6)) + (np.arange(6) == 0)
    expected = [np.median(np.repeat(row, times)) for row, times in zip(values, weights, strict=True)]
    assert_allclose(weighted_median(values, weights), expected)


@pytest.mark.parametrize(("a", "b"), [(1e3, 1e3), (1e3, 1e9), (3e7, 2e3), (1e9, 4e9)])
def test_the_beta_distribution_at_large_shapes(a, b):
    probabilities = np.linspace(1e-4, 1 - 1e-4, 49)
    points = np.concatenate([beta_quantile(np.array([a]), np.array([b]), each) for each in probabilities])
    assert_allclose(special.betainc(a, b, points), probabilities, atol=1e-7)
    assert_allclose(beta_cdf(np.array(a), np.array(b), points), probabilities, atol=1e-9)


def test_quadrature_reports_an_integrand_that_it_cannot_resolve():
    axis = quadrature.Axis(np.zeros(2), np.ones(2), np.full(2, 4.0))
    rule = quadrature.integrate(
        lambda which, x: np.where(which == 0, -(x**2) / 2, -0.5 * np.log1p(x**2)), axis
    )
    assert_allclose(rule.log_total[0], np.log(2 * np.pi) / 2, atol=1e-8)
    assert rule.error[0] < 1e-5 and rule.error[1] > 0.1


@pytest.mark.parametrize("spread", [0.0, 0.5])
@pytest.mark.parametrize("family", ["normal", "binomial", "poisson"])
def test_thinned_nodes_serve_every_unit(family, spread):
    rng = np.random.default_rng(1)
    sizes, effects = np.ceil(np.exp(rng.normal(4, 1, 4000))), spread * rng.standard_t(5, 4000)
    data = {
        "normal": lambda: Normal(rng.normal(effects, 5 / np.sqrt(sizes)), 5 / np.sqrt(sizes)),
        "binomial": lambda: Binomial(rng.binomial(sizes.astype(int), special.expit(effects - 2)), sizes),
        "poisson": lambda: Poisson(rng.poisson(sizes * np.exp(effects - 2)), sizes),
    }[family]()
    found = fit(data)
    whole, checked = found.learnt.population.posterior(found.nodes), np.arange(0, 4000, 20)
    assert found.answer.n_components < whole.n_components
    assert_allclose((np.array([found.mean, found.sd]) - [whole.mean, whole.sd]) / whole.sd, 0, atol=5e-5)
    ends = np.array(found.posterior.take(checked).interval()) - whole.take(checked).interval()
    assert_allclose(ends / whole.sd[checked], 0, atol=5e-4)


@pytest.mark.parametrize(
    ("hyperprior", "law"),
    [
        ("half-normal(5)", stats.halfnorm(scale=5)),
        ("half-cauchy(25)", stats.halfcauchy(scale=25)),
        ("log-normal(2,0.7)", stats.lognorm(0.7, scale=2)),
    ],
)
def test_users_hyperpriors_and_the_quantiles_of_tau(hyperprior, law):
    y, se = SCHOOLS

    def density(tau, mean_of_first=False):
        weights = 1 / (se**2 + tau**2)
        mu = weights @ y / weights.sum()
        value = (
            law.pdf(tau)
            * np.sqrt(weights.prod() / weights.sum())
            * np.exp(-weights @ (y - mu) ** 2 / 2)
            * 1e9
        )
        return value * (y[0] + se[0] ** 2 * weights[0] * (mu - y[0]) if mean_of_first else 1)

    found, total = fit(Normal(y, se), hyperprior=hyperprior), integrate.quad(density, 0, np.inf)[0]
    assert_allclose(found.mean[0], integrate.quad(density, 0, np.inf, (True,))[0] / total, rtol=1e-6)
    ends = found.hyper_quantiles([0.025, 0.5, 0.975])["tau"]
    assert_allclose(
        [integrate.quad(density, 0, end)[0] / total for end in ends], [0.025, 0.5, 0.975], atol=5e-4
    )


def test_the_quantiles_of_a_gamma_population_match_a_fine_grid():
    count, exposure = np.array([3, 19, 7, 40, 11, 0]), np.array([1.0, 2.0, 1.5, 3.0, 4.0, 0.5])
    data, probabilities = Poisson(count, exposure), [0.025, 0.5, 0.975]
    found = fit(data, "exact")
    log_shape, log_mean = np.meshgrid(np.linspace(-6, 14, 400), np.linspace(-3, 14, 700), sparse=True)
    shape, mean = np.broadcast_arrays(np.exp(log_shape), np.exp(log_mean))
    rate, typical = shape / mean, data.typical_precision[0]
    # B and mean / (mean + 1 / typical) have beta priors, which are here densities of their logits.
    u, v = np.log(rate / typical), np.log(mean * typical)
    first, second = Hyperprior().mean_prior
    logs = (
        Hyperprior().log_density(u, data.log_reference[0]) + first * v - (first + second) * np.logaddexp(0, v)
    )
    logs += sum(
        stats.nbinom.logpmf(y, shape, rate / (rate + e)) for y, e in zip(count, exposure, strict=True)
    )
    mass = np.exp(logs - logs.max())
    for name, grid, margin in (("shape", log_shape, mass.sum(axis=0)), ("mean", log_mean, mass.sum(axis=1))):
        below = (np.cumsum(margin) - margin / 2) / margin.sum()
        ends = np.log(found.hyper_quantiles(probabilities)[name])
        assert_allclose(np.interp(ends, grid.ravel(), below), probabilities, atol=3e-4)


@pytest.mark.parametrize("family", [Normal, Poisson, Ridge])
def test_a_table_has_the_same_hyperparameters_alone_as_in_a_batch(family):
    rng = np.random.default_rng(0)
    outcomes = rng.poisson(rng.gamma(1, [[2], [30], [500]], (3, 7)))
    data = (
        Ridge(rng.normal(size=(7, 2)), outcomes) if family is Ridge else family(outcomes, np.arange(1.0, 8))
    )
    together = fit(data, "exact").hyper_quantiles([0.05, 0.9])
    for index, table in enumerate(data.tables()):
        for name, ends in fit(table, "exact").hyper_quantiles([0.05, 0.9]).items():
            assert ends[0] < ends[1]
            assert_allclose(together[name][:, index], ends.ravel(), rtol=1e-4)


@pytest.mark.parametrize("penalty", [0.0, 3.0, np.inf])
def test_a_wide_plug_ins_mean_alone_is_that_of_its_posterior(penalty):
    rng = np.random.default_rng(0)
    data = Ridge(rng.normal(5, np.arange(1, 16), (8, 15)), rng.normal(size=(2, 8)), rng.uniform(1, 9, 8))
    found = fit(data, "fixed", prior={"penalty": penalty})
    assert_allclose(found.mean, found.posterior.quantile(0.5), atol=1e-14)
    assert_allclose(found.posterior.take(np.array([3, 1])).mean, found.mean[:, [3, 1]], atol=1e-14)


@pytest.mark.parametrize("text", ["flat", "beta(1)", "beta(0,1)", "half-normal(x)", "gamma(1,1)"])
def test_a_bad_hyperprior_is_refused(text):
    with pytest.raises(ValueError, match="hyperprior"):
        Hyperprior.parse(text)


def test_maximum_likelihood_takes_the_higher_of_two_peaks():
    # Precise units that agree favour no spread; imprecise ones far apart favour a large one.
    for n_precise in (3, 12):
        y, se = np.append(np.zeros(n_precise), [-9, 9, -8, 8]), np.append(np.full(n_precise, 0.01), [1.5] * 4)
        taus = np.append(0, np.geomspace(1e-3, 50, 4000))[:, None]
        weights = 1 / (se**2 + taus**2)
        logliks = stats.norm.logpdf(y, (weights @ y / weights.sum(axis=1))[:, None], weights**-0.5).sum(
            axis=1
        )
        found = fit(Normal(y, se), "ml")
        assert found.loglik >= logliks.max() - 1e-9
        assert found.at_boundary == (n_precise == 12)


def test_frequencies_equal_repeated_rows():
    successes, trials, frequency = (
        np.array([0, 1, 3, 6, 2]),
        np.array([4, 5, 9, 7, 20]),
        np.array([5, 2, 0, 1, 3]),
    )
    for family in (Binomial, Poisson):
        for method in ("moments", "ml", "exact", "npmle"):
            short = fit(family(successes, trials, frequency), method)
            long = fit(family(successes.repeat(frequency), trials.repeat(frequency)), method)
            assert_allclose(short.mean.repeat(frequency), long.mean, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "prior"), [(Binomial, {"mean": 0.2, "concentration": 9}), (Poisson, {"mean": 0.2, "shape": 2})]
)
def test_moments_recover_the_population(family, prior):
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 60, 200_000)
    truth = rng.beta(1.8, 7.2, len(sizes)) if family is Binomial else rng.gamma(2, 0.1, len(sizes))
    found = fit(family(0 * sizes, sizes).simulate(truth, rng), "moments").hyper
    assert_allclose(list(found.values()), list(prior.values()), rtol=0.02)


def test_raw_limits_are_the_exact_ones():
    lower, upper = fit(Binomial([0, 3, 12], 12), "raw").interval()
    assert_allclose(
        np.transpose([lower, upper]), [stats.binomtest(k, 12).proportion_ci() for k in (0, 3, 12)], atol=1e-9
    )
    lower, upper = fit(Poisson([0, 5], 2), "raw").interval()
    assert lower[0] == 0
    assert_allclose([*stats.poisson.cdf([0, 5], 2 * upper), stats.poisson.sf(4, 2 * lower[1])], 0.025)


def test_morris_and_james_stein_at_equal_variances():
    y, k = np.array([4.1, -2.0, 0.3, 6.2, 1.1, -3.5, 2.2]), 7
    gaps = y - y.mean()
    shrinkage = (k - 3) * 1.5**2 / (gaps @ gaps)
    variance = 1.5**2 * (1 - (k - 1) / k * shrinkage) + 2 / (k - 3) * shrinkage**2 * gaps**2
    for method in ("james-stein", "morris"):
        assert_allclose(fit(Normal(y, 1.5), method).mean, y - shrinkage * gaps)
    assert_allclose(fit(Normal(y, 1.5), "morris").sd, np.sqrt(variance))


def test_the_bootstrap_averages_over_refitted_priors():
    rng = np.random.default_rng(0)
    y = np.array([4.1, -2.0, 0.3, 6.2, 1.1, -3.5, 2.2])
    # With equal variances a refit is the mean and variance of a simulated table.
    simulated = rng.normal(y.mean(), y.std(ddof=1), (200_000, len(y)))
    shrinkage = np.minimum(1.5**2 / simulated.var(axis=1, ddof=1), 1)[:, None]
    means = y + shrinkage * (simulated.mean(axis=1, keepdims=True) - y)
    found = fit(Normal(y, 1.5), "bootstrap")
    assert (np.abs(found.mean - means.mean(axis=0)) < 4 * means.std(axis=0) / np.sqrt(400)).all()
    assert_allclose(found.sd**2, 1.5**2 * (1 - shrinkage.mean()) + means.var(axis=0), rtol=0.15)


def test_least_squares_james_stein_and_leave_one_out_by_direct_refits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(15, 4)) * [1, 10, 0.1, 3] + 5
    y = X @ [0.5, 0.05, 3, 0] + rng.normal(size=15)
    data, design = Ridge(X, y), np.column_stack([np.ones(15), X])
    coefficients, (rss,), *_ = np.linalg.lstsq(design, y)
    se = np.sqrt(rss / 10 * np.diag(np.linalg.inv(design.T @ design)))
    assert_allclose(fit(data, "raw").interval()[1], (coefficients + stats.t.ppf(0.975, 10) * se)[1:])
    explained = ((design @ coefficients - y.mean()) ** 2).sum()
    assert_allclose(fit(data, "james-stein").mean, (1 - 2 * rss / 12 / explained) * coefficients[1:])

    design[:, 1:] = X / X.std(axis=0)

    def refit_error(log_penalty):
        penalty = np.diag([0] + 4 * [np.exp(log_penalty)])
        rest = [(np.delete(design, i, 0), np.delete(y, i)) for i in range(15)]
        fitted = [
            row @ np.linalg.solve(A.T @ A + penalty, A.T @ b)
            for row, (A, b) in zip(design, rest, strict=True)
        ]
        return np.mean((y - fitted) ** 2)

    assert_allclose(
        np.exp(-leave_one_out(RidgePopulation(data)).value(np.array([0]), np.log([2 / 15]))),
        refit_error(np.log(2)),
    )
    best = optimize.minimize_scalar(refit_error, (-3, 3), tol=1e-10).x
    assert_allclose(fit(data, "loo").hyper["penalty"], np.exp(best), rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_no_point_has_a_gradient_above_the_npmles_reported_gap(seed):
    rng = np.random.default_rng(seed)
    se = np.exp(rng.normal(0, 1, 150))
    y = np.append(rng.normal(rng.choice([-2, 3], 149), se[:-1]), 60)
    found = fit(Normal(y, se), "npmle")
    atoms, weights = found.fitted.components.mean.ravel(), found.fitted.shares.ravel()
    fitted = stats.norm.pdf(y, atoms[:, None], se).T @ weights
    gradient = stats.norm.pdf(y, np.linspace(y.min(), y.max(), 40_000)[:, None], se) @ (1 / fitted)
    assert_allclose(found.loglik, np.log(fitted).sum())
    assert found.converged and gradient.max() - 150 <= found.details["optimality_gap"][0] + 1e-7


@pytest.mark.parametrize("family", [Binomial, Poisson])
def test_coverage_settled_early_equals_that_from_the_whole_distribution(family):
    rng = np.random.default_rng(0)
    truth = rng.beta(2, 6, (40, 10))
    found = fit(family(np.zeros(10), rng.integers(5, 40, 10)).simulate(truth, rng))
    points = truth * rng.uniform(0.3, 2, truth.shape)
    below = found.posterior.cdf(points)
    for level in (0.5, 0.95):
        assert (found.covers(points, level) == (np.abs(below - 0.5) <= level / 2)).all()
