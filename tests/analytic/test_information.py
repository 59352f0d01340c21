"""The score against numerical Hessians of expected log-likelihoods that are written here, from SciPy's laws."""

import json

import numpy as np
import pytest
from scipy import linalg, special, stats

import shrinklab
from shrinklab.analytic import Binomial, Normal, Poisson, Ridge, fit
from shrinklab.analytic.questions.information import ENOUGH_INFORMATION, information, information_at
from shrinklab.output.contents import summary, write_json


def profiled(expected_loglik, dimension, step=2e-3):
    """Twice the information about coordinate 0, with the others profiled out. The truth is at the origin."""
    moves = step * np.eye(dimension)
    hessian = [
        [sum(s * t * expected_loglik(s * a + t * b) for s in (1, -1) for t in (1, -1)) for b in moves]
        for a in moves
    ]
    return 2 / np.linalg.inv(-np.array(hessian) / (4 * step**2))[0, 0]


def expected_normal_loglik(truth, covariance, error=None):
    squares = truth if error is None else truth + np.outer(error, error)
    return -(np.linalg.slogdet(covariance)[1] + np.trace(np.linalg.solve(covariance, squares))) / 2


@pytest.mark.parametrize("method", ["ml", "moments", "morris", "reml", "knapp-hartung"])
def test_estimates_with_covariates(method):
    rng = np.random.default_rng(0)
    se, covariates = rng.lognormal(0, 1, 14), rng.normal(2000, 1, (14, 3))
    estimate = fit(Normal(rng.normal(0, np.hypot(se, 2)), se, covariates), method)
    design = np.column_stack([np.ones(14), covariates - 2000])
    contrasts = linalg.null_space(design.T)

    def covariance(x):
        return np.diag(se**2 + estimate.hyper["tau"] ** 2 * np.exp(x))

    def whole(x):
        return expected_normal_loglik(covariance(0), covariance(x[0]), design @ x[1:])

    def restricted(x):
        return expected_normal_loglik(*(contrasts.T @ covariance(at) @ contrasts for at in (0, x[0])))

    wanted = profiled(restricted, 1) if method in ("reml", "knapp-hartung") else profiled(whole, 5)
    assert wanted > 2 and information(estimate)[0] == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize(("rows", "columns", "method"), [(40, 30, "gcv"), (15, 40, "ml"), (30, 8, "loo")])
def test_regression(rows, columns, method):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(rows, columns)).cumsum(axis=1)
    estimate = fit(Ridge(X, X @ rng.normal(0, 0.2, columns) + rng.normal(0, 2, rows)), method)
    Z = linalg.null_space(np.ones((1, rows))).T @ (X / X.std(axis=0))

    def covariance(x):
        return np.exp(x[1]) * (np.eye(rows - 1) + Z @ Z.T * np.exp(x[0]) / estimate.hyper["penalty"])

    wanted = profiled(lambda x: expected_normal_loglik(covariance([0, 0]), covariance(x)), 2)
    assert wanted > 0.5 and information(estimate)[0] == pytest.approx(wanted, rel=1e-4)


def of_counts(law, sizes, top):
    cases = [(size, np.arange(top(size) + 1)) for size in sizes]
    truths = [law(size, [0, 0]).pmf(outcomes) for size, outcomes in cases]
    return profiled(
        lambda x: sum(p @ law(size, x).logpmf(y) for p, (size, y) in zip(truths, cases, strict=True)), 2, 0.01
    )


@pytest.mark.parametrize(
    ("mean", "concentration", "trials"),
    [
        (0.2, 30, [1, 2, 7, 50, 333, 10_000]),
        (0.002, 100, [20, 90, 400, 2500]),
        (0.97, 0.5, [1, 3, 40, 900]),
        (0.5, 4000, [700, 1100, 3000]),
    ],
)
def test_proportions(mean, concentration, trials):
    def law(size, x):
        moved, worth = special.expit(special.logit(mean) + x[1]), concentration * np.exp(-x[0])
        return stats.betabinom(size, moved * worth, (1 - moved) * worth)

    hyper = {"mean": np.full((1, 1), mean), "concentration": np.full((1, 1), concentration)}
    found = information_at(Binomial(0, trials), hyper)[0]
    assert found == pytest.approx(of_counts(law, trials, int), rel=0.01)


@pytest.mark.parametrize(
    ("shape", "exposures"), [(0.05, [0.1, 2, 17]), (2, [0.02, 0.3]), (300, [40, 900, 5000])]
)
def test_counts(shape, exposures):
    def law(size, x):
        moved = shape * np.exp(-x[0])
        return stats.nbinom(moved, moved / (moved + 1.5 * size * np.exp(x[1])))

    hyper = {"mean": np.full((1, 1), 1.5), "rate": np.full((1, 1), shape / 1.5)}
    wanted = of_counts(law, exposures, lambda size: law(size, [0, 0]).isf(1e-12))
    assert information_at(Poisson(0, exposures), hyper)[0] == pytest.approx(wanted, rel=0.01)
    twice = Poisson(0, [*exposures, 0], [2] * len(exposures) + [5])
    assert information_at(twice, hyper)[0] == pytest.approx(2 * wanted, rel=0.01)


@pytest.mark.parametrize("size", [1e6, 1e12])
def test_huge_counts_tend_to_the_normal_formula(size):
    """Every unit is shrunk half-way, so each adds a quarter."""
    for data, name in ((Binomial(0, [size] * 8), "concentration"), (Poisson(0, [size] * 8), "rate")):
        hyper = {"mean": np.full((1, 1), 0.3), name: np.full((1, 1), size)}
        assert information_at(data, hyper)[0] == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize(
    "data", [Normal([1, 1, 1], 1), Binomial([0, 0], 5), Binomial([0, 5, 5], 5), Poisson([3, 3, 3])]
)
def test_a_boundary_scores_nothing(data):
    assert information(fit(data, data.plug_in)).tolist() == [0]


def test_a_comparison_shows_the_score_of_the_usual_plug_in(tmp_path):
    result = shrinklab.compare(shrinklab.example("pumps"), "poisson", mcmc=False, methods="moments,npmle")
    assert [name for name, each in result.fits.items() if "information" in each.details] == ["ml"]
    score = result.plug_in.details["information"]
    write_json(summary(result), tmp_path / "summary.json")
    written = json.loads((tmp_path / "summary.json").read_text())
    assert written["information"] == {"score": score, "threshold": ENOUGH_INFORMATION}
    assert f"score is {score:.1f}, under the {ENOUGH_INFORMATION}" in written["answer"]["information"]
    assert result.answer.information in result.answer.paragraphs()


def test_a_design_without_a_derivation_leaves_the_score_out():
    pumps = shrinklab.example("pumps")
    assert "information" not in shrinklab.shrink(pumps, "poisson", "ml", population="sparse").details
    table = pumps.assign(x=np.arange(10) % 2)
    result = shrinklab.compare(table, "poisson", mcmc=False, population="standard", covariates="x")
    assert summary(result)["information"] is None and result.answer.information == ""


def test_ml_keeps_its_score_only_without_covariates():
    table = {"estimate": [1, 5, -3, 8, 0, 4], "se": [1] * 6, "x": [0.1, 1.5, 2.2, 0.7, 1.1, 3.4]}
    for method, covariates, scored in ("ml", (), True), ("ml", "x", False), ("reml", "x", True):
        details = shrinklab.shrink(table, "normal", method, covariates=covariates).details
        assert ("information" in details) == scored
