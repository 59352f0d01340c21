"""Individuals' rows and clusters, against lme4, metafor and brute-force integration."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.interpolate import CubicSpline

import shrinklab
from shrinklab.analytic import (
    Binomial,
    BinomialRows,
    Clustered,
    Normal,
    NormalRows,
    Poisson,
    PoissonRows,
    fit,
)
from shrinklab.analytic.hyperprior import DEFAULT
from shrinklab.analytic.multilevel.full_bayes import Variant
from shrinklab.analytic.numerics.lattice import integrate
from shrinklab.analytic.numerics.peak import find_peak
from shrinklab.comparison.examples import EXAMPLES

DATA = Path(__file__).parents[1] / "data"
PEERS = json.loads((DATA / "multilevel.json").read_text())
ROWS = pd.read_csv(DATA / "multilevel.csv")
FIRSTS = ROWS.drop_duplicates("unit").assign(v=lambda rows: 100 * rows["years"])
MIX = {"covariates": "x,kind,trait"}


def example(name, method):
    return shrinklab.shrink(EXAMPLES[name].path, EXAMPLES[name].family, method, **EXAMPLES[name].options)


CASES = {
    "exams": (lambda: example("exams", "reml"), 1e-5),
    "calendars": (lambda: example("school-calendars", "reml"), 1e-5),
    "contraception": (lambda: example("contraception", "ml"), 2e-4),
    "moderated": (
        lambda: shrinklab.shrink(
            FIRSTS, "normal", "reml", estimate="score", variance="v", covariates="trait", cluster="cluster"
        ),
        1e-5,
    ),
    "nested_reml": (
        lambda: shrinklab.shrink(ROWS, "normal", "reml", outcome="score", cluster="cluster", **MIX),
        1e-5,
    ),
    "nested_ml": (
        lambda: shrinklab.shrink(ROWS, "normal", "ml", outcome="score", cluster="cluster", **MIX),
        1e-5,
    ),
    "binary": (lambda: shrinklab.shrink(ROWS, "binomial", "ml", outcome="event", **MIX), 5e-4),
    "rates": (
        lambda: shrinklab.shrink(ROWS, "poisson", "ml", outcome="count", exposure="years", **MIX),
        5e-4,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_plug_ins_match_lme4_and_metafor(name):
    (fitting, tolerance), peer = CASES[name], PEERS[name]
    found = fitting()
    # At a boundary, metafor stops a little short of 0.
    expected = np.where(np.abs(peer["hyper"]) < 1e-3, 0, peer["hyper"])
    np.testing.assert_allclose(list(found.hyper.values()), expected, rtol=tolerance, atol=tolerance / 5)
    if found.method == "reml":
        widths = (found.population["upper"] - found.population["lower"]).to_numpy()
        np.testing.assert_allclose(
            widths[: np.size(peer["se"])] / 2 / stats.norm.ppf(0.975), peer["se"], rtol=1e-4
        )
    # lme4 leaves constants out of a restricted likelihood, and out of a Poisson one by quadrature.
    if name not in ("exams", "nested_reml", "rates"):
        assert found.loglik == pytest.approx(peer["loglik"], abs=2e-3)


def test_a_normal_unit_is_lmers_effect_at_the_mean_case_mix():
    found, pupils = example("exams", "reml"), shrinklab.example("exams")
    mix = np.dot(PEERS["exams"]["hyper"][:3], [1, pupils["reading"].mean(), (pupils["sex"] == "M").mean()])
    np.testing.assert_allclose(found.table["mean"], mix + np.array(PEERS["exams"]["effects"]), atol=1e-6)


def log_half_cauchy(sd, reference, *, capped):
    """The default hyperprior, as a density of the log."""
    return np.log(sd) - np.log1p((sd / (2 * reference)) ** 2) - capped * (sd / 6) ** 4


def quantiles(grid, masses, probabilities=(0.025, 0.5, 0.975)):
    fine = np.linspace(grid[0], grid[-1], 4000)
    below = np.cumsum(np.exp(CubicSpline(grid, np.log(masses + 1e-300).clip(-60))(fine)))
    return np.interp(probabilities, below / below[-1], fine)


def assert_close(estimate, mean, square, tolerance):
    sd = np.sqrt(square - mean**2)
    assert np.abs((estimate.mean - mean) / sd).max() < tolerance
    np.testing.assert_allclose(estimate.sd, sd, rtol=tolerance)


@pytest.mark.parametrize(
    "clusters", [[0, 0, 0, 1, 1, 2, 3, 3, 3, 3], [0, 0, 1, 2, 3, 4, 5, 6, 7, 8], [0] * 9 + [1]]
)
def test_clustered_estimates_match_dense_integration(clusters):
    rng, same = np.random.default_rng(3), np.equal.outer(clusters, clusters)
    se = rng.uniform(0.3, 1.2, 10)
    y = rng.normal(0, 1.5, 9)[clusters] + rng.normal(0, np.hypot(0.7, se))
    logs = np.linspace(-9, 7, 65)
    tau, between = (np.exp(each).reshape(-1, 1, 1) for each in np.meshgrid(logs, logs, indexing="ij"))
    inverse = np.linalg.inv(tau**2 * np.eye(10) + between**2 * same + np.diag(se**2))
    sums = inverse.sum(axis=2)
    total = sums.sum(axis=1)
    projection = inverse - sums[:, :, None] * sums[:, None] / total[:, None, None]
    density = (np.linalg.slogdet(inverse)[1] - np.log(total) - projection @ y @ y) / 2
    density += sum(log_half_cauchy(each.ravel(), np.median(se), capped=False) for each in (tau, between))
    weights = special.softmax(density)
    means = y - se**2 * (projection @ y)
    variances = se**2 - se**4 * np.diagonal(projection, 0, 1, 2)

    found = fit(Clustered(Normal(y, se), clusters))
    assert found.converged
    assert_close(found, weights @ means, weights @ (variances + means**2), 1e-3)
    ends = found.hyper_quantiles([0.025, 0.5, 0.975])
    for axis, name in enumerate(["tau_cluster", "tau"]):
        np.testing.assert_allclose(
            ends[name], np.exp(quantiles(logs, weights.reshape(65, 65).sum(axis))), rtol=0.04
        )
    below = [weights @ stats.norm.cdf(end, sums @ y / total, total**-0.5) for end in ends["mu"]]
    np.testing.assert_allclose(below, [0.025, 0.5, 0.975], atol=5e-4)


@pytest.mark.parametrize("kind", [BinomialRows, PoissonRows])
def test_counted_rows_match_dense_integration(kind):
    """A unit's value is worked out from its definition, as a mean over all the table's rows."""
    rng, binary = np.random.default_rng(5), kind is BinomialRows
    unit = np.repeat(np.arange(8), [1, 6, 12, 15, 20, 25, 30, 40])
    x = (rng.normal(0, 0.6, 8)[unit] + rng.normal(size=len(unit))).round(0)
    line = -0.6 + 0.7 * x + 0.7 * rng.normal(size=8)[unit]
    y = rng.binomial(1, special.expit(line)) if binary else rng.poisson(np.exp(line - 0.5))
    mean_of, cumulant = (special.expit, lambda t: np.logaddexp(0, t)) if binary else (np.exp, np.exp)
    values, places = np.unique(x, return_inverse=True)
    counts = np.zeros((8, len(values)))
    np.add.at(counts, (unit, places), 1)

    levels, slopes, mus = np.linspace(-14, 9, 576), np.linspace(-0.3, 2, 31), np.linspace(-5, 3, 81)
    logs = np.linspace(-3.2, 2, 27)
    lines = levels[:, None, None] + slopes[:, None] * values
    own = levels[:, None, None] * np.bincount(unit, y) + slopes[:, None] * np.bincount(unit, y * x)
    own = own - cumulant(lines) @ counts.T
    own, value = np.exp(own - own.max(axis=(0, 1))), (mean_of(lines) @ counts.sum(axis=0) / len(y))[..., None]
    prior = stats.norm.pdf(levels, mus[:, None, None], np.exp(logs)[:, None])
    marginal, first, second = (np.tensordot(prior, own * value**power, 1) + 1e-300 for power in range(3))
    pooled = (y.sum() + 0.5) / (len(y) + binary)
    reference = (np.median(np.bincount(unit)) * pooled * (1 - pooled * binary)) ** -0.5
    density = np.log(marginal).sum(axis=-1) + log_half_cauchy(np.exp(logs), reference, capped=True)[:, None]
    weights = np.exp(density - density.max())
    weights[:, 0] /= 1 - np.exp(logs[0] - logs[1])  # for all the smaller spreads
    weights /= weights.sum()

    found = fit(kind(y, unit, x[:, None]))
    assert_close(found, *(np.tensordot(weights, each / marginal, 3) for each in (first, second)), 0.02)
    ends = quantiles(slopes, weights.sum(axis=(0, 1)))
    slope = found.hyper_quantiles([0.025, 0.5, 0.975])["slope[x1]"]
    assert np.abs(slope - ends).max() < 0.04 * (ends[2] - ends[0])


@pytest.mark.parametrize("family", [Binomial, Poisson])
def test_clustered_counts_match_dense_integration(family):
    events, sizes = (
        np.array([0, 2, 1, 9, 14, 6, 3, 0, 5, 21, 11, 2]),
        np.array([20, 25, 40, 30, 50, 22, 35, 12, 45, 60, 28, 30]),
    )
    clusters, binary = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4]), family is Binomial
    levels, logs = np.linspace(-14, 10, 601), np.linspace(-3.2, 2.2, 19)
    value = special.expit(levels) if binary else np.exp(levels)
    own = (
        stats.binom.pmf(events, sizes, value[:, None])
        if binary
        else stats.poisson.pmf(events, sizes * value[:, None])
    )
    blur = stats.norm.pdf(levels[:, None], levels, np.exp(logs)[:, None, None])
    marginal, *moments = (blur @ (own * value[:, None] ** power) + 1e-60 for power in range(3))
    whole = np.stack([marginal[..., clusters == cluster].prod(axis=-1) for cluster in clusters], axis=-1)
    # As (tau_cluster, mu, tau, units).
    total, first, second = (
        np.tensordot(blur[:, ::4], whole * each / marginal, (2, 1)) + 1e-300 for each in (marginal, *moments)
    )
    pooled = (events.sum() + 0.5) / (sizes.sum() + binary)
    prior = log_half_cauchy(
        np.exp(logs), (np.median(sizes) * pooled * (1 - pooled * binary)) ** -0.5, capped=True
    )
    prior[0] -= np.log1p(-np.exp(logs[0] - logs[1]))
    density = (
        np.log(total[..., np.unique(clusters, return_index=True)[1]]).sum(axis=-1)
        + prior
        + prior[:, None, None]
    )
    weights = special.softmax(density)

    found = fit(Clustered(family(events, sizes), clusters))
    # Expectation propagation overstates the sd of the first unit, with no events in a low cluster, by 2.4%.
    assert_close(found, *(np.tensordot(weights, each / total, 3) for each in (first, second)), 0.025)


def test_the_evidence_for_heavy_tails_matches_dense_integration():
    rng, unit = np.random.default_rng(2), np.repeat(np.arange(15), 30)
    y = np.append(rng.normal(0, 0.3, 14), 2.0)[unit] + rng.normal(size=450)
    data, means = NormalRows(y, unit), np.bincount(unit, y) / 30
    squares = ((y - means[unit]) ** 2).sum()
    mu, tau, sigma = np.meshgrid(
        np.linspace(-1.2, 1.5, 91), np.exp(np.linspace(-9, 1.5, 64)), np.exp(np.linspace(-0.25, 0.25, 21))
    )

    def log_evidence(share, ratio):
        core, wide = (
            stats.norm.pdf(means[:, None, None, None], mu, np.hypot(sd, sigma / 30**0.5))
            for sd in (tau, ratio * tau)
        )
        density = (
            np.log((1 - share) * core + share * wide + 1e-300).sum(axis=0)
            - squares / sigma**2 / 2
            - 435 * np.log(sigma)
        )
        return special.logsumexp(density + log_half_cauchy(tau / sigma, 30**-0.5, capped=False))

    heavy, plain = (
        Variant(data, data.layout, DEFAULT, fixed).lattice.log_integral
        for fixed in ({"wide_share": 0.1, "wide_ratio": 5}, {})
    )
    assert heavy - plain == pytest.approx(log_evidence(0.1, 5) - log_evidence(0, 1), abs=0.05)
    assert heavy - plain > 1


def test_adaptive_finds_a_trend_with_size_and_an_outlier():
    rng = np.random.default_rng(0)
    sizes = np.exp(rng.uniform(1.5, 4.5, 120)).astype(int)
    unit = np.repeat(np.arange(120), sizes)
    x = rng.normal(size=len(unit))

    def errors(levels):
        data = BinomialRows(rng.binomial(1, special.expit(levels[unit] + 0.5 * x)), unit, x[:, None])
        truth, fits = (
            special.expit(levels[:, None] + 0.5 * x).mean(axis=1),
            [fit(data, "adaptive"), fit(data)],
        )
        return fits[0], *(np.mean((each.mean - truth) ** 2) for each in fits)

    found, ours, standard = errors(1.2 - 0.6 * np.log(sizes) + rng.normal(0, 0.15, 120))
    assert found.details["trend_probability"] > 0.99 and found.details["trend_direction"] == -1
    assert ours < 0.6 * standard
    found, ours, standard = errors(-1 + rng.normal(0, 0.1, 120) + 2.5 * (np.arange(120) < 5))
    assert found.population_weights["heavy-tailed"] > 0.99 and ours < 0.6 * standard


def test_joint_draws_have_the_correlations_of_a_cluster():
    se, clusters = np.array([1, 2, 1.5, 1, 0.5, 3]), [0, 0, 1, 1, 1, 2]
    prior = {"mu": 0.3, "tau": 0.6, "tau_cluster": 1.1}
    found = fit(Clustered(Normal([1, 2, -1, 0, 0.5, 4], se), clusters), "fixed", prior=prior)
    covariance = np.linalg.inv(
        np.linalg.inv(0.36 * np.eye(6) + 1.21 * np.equal.outer(clusters, clusters)) + np.diag(se**-2)
    )
    np.testing.assert_allclose(found.sd**2, np.diag(covariance))
    np.testing.assert_allclose(np.cov(found.draw(200_000, np.random.default_rng(0))), covariance, atol=0.015)


@pytest.mark.parametrize("method", ["reml", "adaptive"])
def test_answers_follow_the_order_origin_and_unit_of_the_rows(method):
    def answer(rows):
        found = shrinklab.shrink(rows, "normal", method, outcome="score", cluster="cluster", **MIX)
        return found.table.set_index("unit").sort_index()

    moved = ROWS[::-1].assign(score=1e-6 * (ROWS["score"] + 1e7), x=1e4 * ROWS["x"] + 1e9)
    first, second = answer(ROWS), answer(moved)
    np.testing.assert_allclose(1e6 * second["mean"] - 1e7, first["mean"], atol=2e-3)
    np.testing.assert_allclose(1e6 * second["sd"], first["sd"], rtol=1e-3)


def test_the_lattice_follows_a_narrow_curved_ridge():
    def density(x):
        return (stats.norm.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1], 0.3 * x[:, 0] ** 2, 0.2),)

    lattice = integrate(density, find_peak(lambda x: density(x)[0], np.array([1.0, 2.0]), 0.01, 1e-4))
    assert lattice.log_integral == pytest.approx(0, abs=2e-3)
    np.testing.assert_allclose(lattice.weights @ lattice.x, [0, 0.3], atol=3e-3)
    at, weights = lattice.thinned(3)
    assert len(at) <= 10
    np.testing.assert_allclose(weights @ lattice.t[at] ** 2, lattice.weights @ lattice.t**2)
