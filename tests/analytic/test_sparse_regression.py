"""The spike-and-slab sampler against the listed posterior, its mixing checks, its plug-ins, and weighted rows."""

import os
import tempfile
from functools import cache

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.linear_model import ElasticNet, LassoCV
from sklearn.linear_model import Ridge as PeerRidge
from support.regressions import Listed, regression

from shrinklab.analytic import Ridge, fit
from shrinklab.analytic.base import InputError, NotApplicable
from shrinklab.analytic.hyperprior import DEFAULT
from shrinklab.analytic.sparse import chains, lasso, methods
from shrinklab.analytic.sparse.compiling import compiled
from shrinklab.analytic.sparse.problem import problem_of

EVEN = {"standard": 0.3, "heavy-tailed": 0.3, "sparse": 0.4}
TABLES = {
    "tall": regression(30, 6, 2, signal=1.5, seed=1),
    "collinear": regression(25, 6, 1, correlation=0.98, seed=2),
    "wide": regression(7, 7, 1, signal=9, seed=3),
}


@cache
def listed_of(table):
    X, y, _ = TABLES[table]
    return Listed(X, y, EVEN, X[:2] * 1.5)


# With next to no work allowed only the cheap steps run; with a little, the collapsed ones' rate depends on the set.
@pytest.mark.parametrize(
    ("table", "work"), [("tall", 1e-9), ("tall", 2e2), ("collinear", 1e9), ("wide", 2e2)]
)
def test_long_chains_find_the_listed_posterior(table, work, monkeypatch):
    monkeypatch.setattr(chains, "DRAWS", 5000)
    monkeypatch.setattr(chains, "_ROUNDS", [(12 if work < 1 else 4, work)] * 3)
    X, y, _ = TABLES[table]
    data, new = Ridge(X, y), X[:2] * 1.5
    listed, found = listed_of(table), chains.sample(problem_of(data, DEFAULT, EVEN), 0)
    estimate = methods.estimate_of(data, [found], None, DEFAULT)
    for name, members in found.draws.populations.items():
        assert members.mean() == pytest.approx(listed.populations[name], abs=0.025)
    assert_allclose(estimate.mean / listed.sd, listed.mean / listed.sd, atol=0.04)
    assert_allclose(estimate.sd, listed.sd, rtol=0.06)
    for x in (listed.mean - 1.5 * listed.sd, 0 * listed.mean, listed.mean + 2 * listed.sd):
        assert_allclose(estimate.posterior.cdf(x), listed.cdf(x), atol=0.025)
    assert_allclose(estimate.posterior.cdf(0.0) - estimate.posterior.below(0.0), listed.zero, atol=0.025)
    predicted = estimate.fitted.predictions(new, noise=True)
    assert_allclose(predicted.mean, y.mean() + (new - X.mean(axis=0)) @ estimate.mean)
    assert_allclose(predicted.sd, listed.predicted_sd, rtol=0.04)
    drawn = estimate.draw(20_000, np.random.default_rng(0))
    assert_allclose(drawn.mean(axis=1) / listed.sd, listed.mean / listed.sd, atol=0.06)
    assert_allclose(drawn.std(axis=1), listed.sd, rtol=0.1)


@pytest.mark.parametrize("population", ["sparse", "heavy-tailed"])
def test_one_population_alone(population):
    X, y, _ = TABLES["collinear"]
    listed, found = Listed(X, y, {population: 1.0}, X[:1]), fit(Ridge(X, y), "exact", population=population)
    assert found.converged
    assert_allclose(found.mean / listed.sd, listed.mean / listed.sd, atol=0.1)


def test_the_sparse_plug_in_maximises_the_listed_marginal_likelihood():
    X, y, _ = regression(60, 8, 3, signal=3, seed=4)
    Z, centred = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    sets = np.array([each for each in np.ndindex(*[2] * 8) if 1 <= sum(each) <= 4])
    kernels = (Z * sets[:, None]) @ Z.T
    values, vectors = np.linalg.eigh(kernels)

    def loglik(share, slab):
        variances = 1 + slab * values
        logs = (
            -(np.log(variances).sum(axis=1) + 59 * np.log(((centred @ vectors) ** 2 / variances).sum(axis=1)))
            / 2
        )
        return special.logsumexp(logs + special.log_softmax(sets.sum(axis=1) * special.logit(share)))

    best = optimize.minimize(lambda x: -loglik(*np.exp(x)), [-1, 0], bounds=[(-6, np.log(4 / 9)), (-9, 9)])
    hyper = fit(Ridge(X, y), "ml", population="sparse").hyper
    share = 1 - hyper["null_share"]
    assert loglik(share, 1 / (share * hyper["penalty"])) > -best.fun - 0.05


def error_of(coefficients, truth):
    return ((coefficients - truth) ** 2).sum()


def test_a_sparse_truth_beats_the_lasso_and_a_dense_one_is_ridge():
    X, y, truth = regression(100, 250, 6, correlation=0.5)
    found, scales = fit(Ridge(X, y), "adaptive"), X.std(axis=0)
    assert error_of(found.mean, truth) < 0.7 * error_of(LassoCV().fit(X / scales, y).coef_ / scales, truth)
    assert found.population_weights["sparse"] > 0.8
    X, y, _ = regression(150, 60, 60)
    found, ridge = (fit(Ridge(X, y), method) for method in ("adaptive", "exact"))
    assert found.population_weights["standard"] > 0.7
    assert_allclose(found.mean / ridge.sd, ridge.mean / ridge.sd, atol=0.1)
    assert_allclose(found.interval() / ridge.sd, ridge.interval() / ridge.sd, atol=0.15)
    assert_allclose(found.shrinkage, ridge.shrinkage, atol=0.02)


def test_the_means_of_collinear_coefficients_fit_the_rows_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 1)) + 1e-4 * (own := rng.normal(size=(30, 20)))
    y = own @ np.tile([1.0, -1.0], 10) + 0.1 * rng.normal(size=30)
    found = fit(Ridge(X, y), "exact", population="heavy-tailed")
    assert found.converged and np.std(y - X @ found.mean) < 0.1


def like_spectra(baseline, rng):
    """A baseline that all the predictors share dwarfs the directions that explain y."""
    own = (rng.normal(size=(210, 12)) * 0.5 ** np.arange(12)) @ rng.normal(size=(12, 30))
    signal = own @ rng.normal(size=30)
    return baseline * rng.normal(size=(210, 1)) + own, signal / signal.std() + 0.3 * rng.normal(size=210)


@pytest.mark.parametrize(("baseline", "rows"), [(300, 10), (1e5, 20)])
def test_few_rows_of_spectra_are_not_shrunk_to_nothing(baseline, rows):
    rng, errors = np.random.default_rng(0), {"ml": 0.0, "exact": 0.0, "adaptive": 0.0}
    for _ in range(3):
        X, y = like_spectra(baseline, rng)
        for method in errors:
            fitted = fit(Ridge(X[:rows], y[:rows]), method).fitted
            errors[method] += error_of(fitted.predictions(X[rows:], noise=False).mean, y[rows:])
    assert errors["adaptive"] < min(1.05 * errors["ml"], 0.8 * errors["exact"])


def test_chains_cross_between_far_modes_of_the_penalty():
    X, y = like_spectra(1e5, np.random.default_rng(8))
    problem = problem_of(Ridge(X[:20], y[:20]), DEFAULT, {"standard": 1, "heavy-tailed": 1e-9})
    u = problem.u_grid
    shrunk = 1 / (1 + problem.squares / problem.typical_square / np.exp(u)[:, None])
    squares = problem.unexplained + shrunk @ problem.outcome**2
    masses = special.softmax(problem.log_hyperprior + (np.log(shrunk).sum(axis=1) - 19 * np.log(squares)) / 2)
    low, found = masses[u < -12].sum(), chains.sample(problem, 0)
    assert 0.2 < low < 0.8 and masses[abs(u + 12) < 2].sum() < 1e-3 and found.mixed
    assert np.mean(found.draws.penalty < problem.typical_square * np.exp(-12)) == pytest.approx(low, abs=0.06)


def test_two_copies_of_a_predictor_share_its_effect():
    X, y, truth = regression(80, 200, 3, signal=20)
    real = np.abs(truth).argmax()
    found = fit(Ridge(np.column_stack([X, X[:, real]]), y), "adaptive")
    assert found.mean[[real, -1]] == pytest.approx(truth[real] / 2, rel=0.2)
    assert (found.posterior.cdf(0.0) - found.posterior.below(0.0))[[real, -1]] == pytest.approx(0.48, abs=0.1)


def test_chains_that_cannot_cross_between_copies_fail_and_adaptive_is_then_ridge(monkeypatch):
    X, y, truth = regression(60, 12, 1, signal=1e9)
    data = Ridge(np.column_stack([X, X[:, truth != 0]]), y)
    # Without swaps, and with no time to find another way.
    monkeypatch.setattr(chains, "_COLLAPSED_STEPS", 0)
    monkeypatch.setattr(chains, "_ROUNDS", chains._ROUNDS[:1] * 3)
    assert not fit(data, "exact", population="sparse").converged
    found = fit(data, "adaptive")
    assert found.converged and found.details["unmixed_error"] > 0.1
    assert_array_equal(found.interval(), fit(data, "exact").interval())


def test_a_batch_is_its_tables_and_units_do_not_matter():
    tables = [regression(40, 20, real, seed=real) for real in (1, 20)]
    X, y = (np.stack([table[part] for table in tables]) for part in (0, 1))
    together = fit(Ridge(X, y), "adaptive")
    predicted = together.fitted.predictions(X[0, :3], noise=True)
    for index in range(2):
        alone = fit(Ridge(X[index], y[index]), "adaptive")
        assert_allclose(together.mean[index] / alone.sd, alone.mean / alone.sd, atol=0.15)
        assert_allclose(predicted.sd[index], alone.fitted.predictions(X[0, :3], noise=True).sd, rtol=0.05)
        moved = fit(Ridge(X[index] * 1e6, y[index] * 1e-9 + 1e-7), "adaptive")
        assert_allclose(moved.mean * 1e15 / alone.sd, alone.mean / alone.sd, atol=0.15)


def test_few_predictors_and_too_many_are_ridge(monkeypatch):
    few, many = Ridge(*regression(40, 5, 1)[:2]), Ridge(*regression(40, 30, 1)[:2])
    monkeypatch.setattr(methods, "MOST_CELLS", 899)
    for data in (few, many):
        assert_array_equal(fit(data, "adaptive").mean, fit(data, "exact").mean)
    with pytest.raises(NotApplicable, match="limited to 899"):
        fit(many, "exact", population="sparse")
    with pytest.raises(NotApplicable, match="populations are standard, heavy-tailed, sparse"):
        fit(few, "exact", population="mixture")


@pytest.mark.parametrize("method", ["lasso", "elastic-net"])
def test_the_plug_ins_are_scikit_learns_at_the_reported_penalty(method):
    X, y, truth = regression(80, 40, 3)
    found = fit(Ridge(X, y), method)
    peer = ElasticNet(float(found.hyper["alpha"]), l1_ratio=float(found.hyper.get("l1_ratio", 1)), tol=1e-9)
    assert_allclose(
        found.mean, peer.fit(X / X.std(axis=0), y / y.std()).coef_ * y.std() / X.std(axis=0), atol=1e-3
    )
    assert error_of(found.mean, truth) < 0.5 * error_of(fit(Ridge(X, y), "ml").mean, truth)


def test_shuffling_collinear_predictors_moves_the_lassos_penalty_a_step_at_most(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(rng.normal(0, 1.3, (60, 1)), size=(60, 130))
    data = Ridge(X, rng.normal(X[:, :4] @ [2, -2, 1, -1]))
    assert lasso._order(data) == "random" and lasso._order(Ridge(*regression(80, 40, 3)[:2])) == "cyclic"
    shuffled = fit(data, "lasso").hyper["alpha"]
    monkeypatch.setattr(lasso, "_SHARED_PREDICTORS", np.inf)
    assert_allclose(shuffled, fit(data, "lasso").hyper["alpha"], rtol=0.08)


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
def test_code_is_cached_in_a_private_temporary_folder_or_else_not_at_all(tmp_path, monkeypatch):
    # With only the locator of NUMBA_CACHE_DIR, Numba acts as if the install and the home were read-only.
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def double(x):
        return 2 * x

    assert compiled(double)(2) == 4 and list(tmp_path.rglob("*.nbi")) and numba.config.CACHE_DIR == ""
    next(tmp_path.iterdir()).chmod(0o777)
    uncached = compiled(double)
    assert uncached(2) == 4 and not uncached.stats.cache_hits


# Weighted rows.


def weighted(rows=40, columns=4):
    X, y, _ = regression(rows, columns, columns)
    return X, y, np.random.default_rng(5).lognormal(0, 1, rows)


def test_weighted_least_squares_and_ridge():
    X, y, weights = weighted()
    design = np.column_stack([np.ones(40), X]) * np.sqrt(weights)[:, None]
    values, rss, *_ = np.linalg.lstsq(design, y * np.sqrt(weights))
    raw = fit(Ridge(X, y, weights), "raw")
    assert_allclose(raw.mean, values[1:])
    assert_allclose(raw.sd, np.sqrt(np.diag(np.linalg.inv(design.T @ design))[1:] * rss / 35))
    scales = np.sqrt(np.diag(np.cov(X.T, aweights=weights, bias=True)))
    peer = PeerRidge(7.0).fit(X / scales, y, weights / weights.mean())
    found = fit(Ridge(X, y, weights), "fixed", prior={"penalty": 7.0})
    assert_allclose(found.fitted.predictions(X, noise=False).mean, peer.predict(X / scales))


def test_weighted_leave_one_out_against_refits():
    X, y, weights = weighted(15)
    weights /= weights.mean()
    Z = X / np.sqrt(np.diag(np.cov(X.T, aweights=weights, bias=True)))

    def error(penalty):
        others = ~np.eye(15, dtype=bool)
        fits = (PeerRidge(penalty).fit(Z[rows], y[rows], weights[rows]) for rows in others)
        return weights @ (y - [each.predict(Z[[row]])[0] for row, each in enumerate(fits)]) ** 2

    best = float(fit(Ridge(X, y, weights), "loo").hyper["penalty"])
    assert error(best) < min(error(best * 1.03), error(best / 1.03))


@pytest.mark.parametrize("method", ["ml", "gcv", "exact", "bootstrap", "lasso", "adaptive"])
def test_a_common_factor_of_the_weights_changes_nothing(method):
    X, y, weights = weighted(30, 50)
    first, second, plain = (
        fit(Ridge(X, y, each), method).mean for each in (weights, weights * 2.0**900, None)
    )
    assert_array_equal(first, second)
    assert not np.allclose(first, plain, rtol=0.05)


@pytest.mark.parametrize("weights", [[1, 1, 1], [1, 1, 1, -1], [1, 1, 1, np.nan]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights must be"):
        Ridge(*regression(4, 2, 1)[:2], weights)
