"""Small inputs that trip up shrinkage software."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.precise import precise_beta_binomial

from shrinklab import NotApplicable, compare, shrink
from shrinklab.analytic import METHODS, Binomial, Normal, Poisson, Ridge, fit, npmle

SUMMARY = ["mean", "sd", "lower", "upper"]
WIDE = pd.DataFrame(
    [[1, 0, 2, 1, 3], [0, 1, 1, 3, 1], [2, 2, 0, 1, 0], [3, 1, 1, 0, 2]], columns=list("abcde")
)
WIDE_Y = [1, 2.5, -1, 0.5]


def test_spread_estimated_as_zero():
    table = {"estimate": [1.1, 0.4, 0.9, 1.6, 0.7, 1.3], "se": [1] * 6}
    result = compare(table, "normal", mcmc=False, hyperprior="beta(0.5,1)")
    assert result.fits["reml"].hyper["tau"] == 0
    assert_allclose(result.fits["reml"].table[["mean", "sd"]], [[1.0, 0.408]] * 6, atol=5e-4)
    assert_allclose(
        result.fits["exact"].table.loc[3, ["mean", "sd"]].astype(float), [1.1607, 0.6360], atol=5e-5
    )
    no_width = [each for each in result.fits.values() if (each.table["upper"] == each.table["lower"]).any()]
    assert {each.method for each in no_width} == {"moments", "ml", "npmle"}
    assert all(each.at_boundary and "no width" in each.notes[0] for each in no_width)
    assert "boundary" in result.answer.cause


@pytest.mark.parametrize("scale", 10.0 ** np.arange(-9, 10, 3))
def test_units_of_measurement(scale):
    table = pd.DataFrame({"estimate": [-0.9, 0.2, 1.4, 0.5, 2.3, -0.1], "se": [0.2, 0.9, 0.4, 0.3, 1.1, 0.6]})
    assert_allclose((shrink(table * scale, "normal", "reml").hyper["tau"] / scale) ** 2, 0.847254, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "table", "row"),
    [
        ("normal", {"estimate": [2.5, -0.7, 1.8, 0.3, -1.2], "se": [0, 0.8, 0.6, 1.0, 0.9]}, 1),
        ("poisson", {"count": [1, 2, 3], "exposure": [1, 0, 1]}, 2),
        ("binomial", {"successes": [1, 2, 5], "trials": [3, 3, 3]}, 3),
        ("poisson", {"count": [1, -2, 3]}, 2),
        ("binomial", {"successes": [1, 1.5, 2], "trials": [3, 3, 3]}, 2),
    ],
)
def test_impossible_rows_are_refused_by_row(family, table, row):
    with pytest.raises(ValueError, match=f"[Rr]ow {row}"):
        shrink(table, family)
    with pytest.raises(ValueError, match=f"unit {row}"):
        {"normal": Normal, "binomial": Binomial, "poisson": Poisson}[family](*table.values())


NO_INFORMATION = {
    "normal": ({"estimate": [3, -1, 0.5, 4, 1.0], "se": [1.0] * 5}, {"estimate": 99, "se": np.inf}),
    "binomial": (
        {"successes": [1, 9, 4, 2, 7], "trials": [10, 12, 9, 15, 11]},
        {"successes": 0, "trials": 0},
    ),
    "poisson": ({"count": [0, 1, 2, 9, 14], "exposure": [2] * 5}, {"count": 0, "exposure": 0}),
}


@pytest.mark.parametrize(
    ("family", "method"),
    [
        (family, name)
        for name, each in METHODS.items()
        for family in NO_INFORMATION
        if family in each.families and name != "fixed"
    ],
)
def test_a_unit_with_no_information(family, method):
    table, empty = NO_INFORMATION[family]
    without = shrink(table, family, method)
    found = shrink({name: [*values, empty[name]] for name, values in table.items()}, family, method).table[
        SUMMARY
    ]
    assert_allclose(found.iloc[:-1], without.table[SUMMARY], rtol=1e-5, atol=1e-7)
    if method == "raw":
        assert found.iloc[-1].isna().all()
    elif len(without.population):
        assert_allclose(found.iloc[-1], without.population.loc["new unit", SUMMARY], rtol=1e-5)
    else:
        assert np.isfinite(found["mean"].iloc[-1])


def test_moments_that_do_not_exist_are_infinite():
    def new_unit(table, family):
        row = shrink(table, family).population.loc["new unit"]
        assert np.isfinite(row[["median", "lower", "upper"]]).all()
        return np.isinf(row[["mean", "sd"]]).tolist()

    assert new_unit({"estimate": [1, 3], "se": [1, 1]}, "normal") == [False, True]
    assert new_unit({"estimate": [1, 3, 2], "se": [1, 1, 1]}, "normal") == [False, False]
    assert new_unit({"count": [0, 4, 9]}, "poisson") == [False, True]
    assert new_unit({"count": [0, 0, 0]}, "poisson") == [True, True]


def test_a_new_poisson_units_mean_counts_its_long_tail():
    counts, step = np.array([0, 2, 5]), 0.02
    # In log shape and an asinh of log rate, the tail that goes as a power of log rate is in reach.
    log_shape, t = np.arange(-40, 25, 5 * step)[:, None], np.arange(-18, 3.8, step)
    u, shape = np.sinh(t), np.exp(log_shape)
    v = log_shape - u
    rising = sum(np.log(shape + j) for count in counts for j in range(count))
    logs = rising - 3 * shape * np.logaddexp(0, -u) - counts.sum() * np.logaddexp(0, u) + np.log(np.cosh(t))
    logs += u / 2 - np.logaddexp(0, u + np.log(4)) + v / 2 - np.logaddexp(0, v)
    assert_allclose(
        fit(Poisson(counts)).new_units().mean, np.exp(logs + v).sum() / np.exp(logs).sum(), rtol=1e-4
    )


def test_a_missing_value():
    table = {"estimate": [0.2, None, 0.9, -0.4, 1.5], "variance": [0.04, 0.09, 0.04, 0.16, 0.09]}
    with pytest.raises(ValueError, match="[Rr]ow 2.*--drop-missing"):
        shrink(table, "normal")
    result = compare(table, "normal", mcmc=False, drop_missing=True)
    assert_allclose(result.fits["moments"].hyper["tau"] ** 2, 0.39828, atol=5e-6)
    assert any("row 2" in note.lower() for note in result.summary["notes"])


def test_se_or_variance():
    estimates = {"estimate": [0.1, 0.5, -0.2, 0.8]}
    for column, tau2, word in (("se", 0.1533, "standard error"), ("variance", 0, "variance")):
        found = shrink(estimates | {column: [0.2] * 4}, "normal", "moments")
        assert_allclose(found.hyper["tau"] ** 2, tau2, atol=5e-5)
        assert word in repr(found)
    with pytest.raises(ValueError, match="se.*variance"):
        shrink(estimates | {"se": [0.2] * 4, "variance": [0.2] * 4}, "normal")


def test_no_successes_and_no_failures():
    trials = [12, 40, 7, 95, 23]
    none, every = (
        compare({"successes": each, "trials": trials}, "binomial", mcmc=False) for each in ([0] * 5, trials)
    )
    for result, mean in ((none, 0), (every, 1)):
        assert result.plug_in.at_boundary and result.plug_in.hyper["mean"] == mean
        assert result.verdict == "diverges" and result.plug_in.loglik == pytest.approx(0, abs=1e-9)
    low, high = none.exact.table, every.exact.table
    assert ((low["mean"] > 0) & (low["mean"] < low["upper"]) & (low["upper"] < 0.1)).all()
    assert_allclose(1 - high[["mean", "upper", "lower"]], low[["mean", "lower", "upper"]], atol=1e-7)
    assert_allclose(high["sd"], low["sd"], rtol=1e-5)


def test_no_events():
    result = compare({"count": [0] * 4, "exposure": [1, 5, 2, 9]}, "poisson", mcmc=False)
    assert result.plug_in.at_boundary and "no events" in result.plug_in.notes[0]
    assert ((result.exact.table["mean"] > 0) & np.isfinite(result.exact.table["upper"])).all()


def test_less_spread_than_chance():
    found = shrink({"successes": [9, 10, 11, 10, 10, 9, 11, 10], "trials": [50] * 8}, "binomial", "ml")
    assert found.hyper == {"mean": 0.2, "concentration": np.inf} and found.at_boundary
    assert_allclose(found.loglik, -15.97926, atol=5e-6)
    assert_allclose(found.table["mean"], 0.2)


@pytest.mark.parametrize("concentration", 10.0 ** np.arange(-6, 19, 2))
@pytest.mark.parametrize("scale", [1, 25_000_000])
def test_log_probabilities_at_any_concentration_and_count(concentration, scale):
    events, size = (12, 40) if scale == 1 else (10 * scale + 9000, 40 * scale)
    found = fit(
        Binomial([events], [size]), "fixed", prior={"mean": 0.25, "concentration": concentration}
    ).loglik
    assert_allclose(found, precise_beta_binomial(events, size, 0.25, concentration), atol=1e-9)
    if scale == 1 and concentration > 1e11:
        assert_allclose(found, -2.24694828, atol=1e-8)
    with mpmath.workdps(60):
        shape, expected = mpmath.mpf(concentration), mpmath.mpf(size) / 4
        precise = mpmath.loggamma(shape + events) - mpmath.loggamma(shape) - mpmath.loggamma(events + 1)
        precise -= shape * mpmath.log1p(expected / shape) + events * mpmath.log1p(shape / expected)
    found = fit(Poisson([events], [size]), "fixed", prior={"mean": 0.25, "shape": concentration}).loglik
    assert_allclose(found, float(precise), atol=1e-9)


def test_huge_counts_give_the_normal_familys_answer():
    rng = np.random.default_rng(0)
    trials = np.full(9, 4e13)
    successes = rng.binomial(trials.astype(int), 0.3 + 1e-7 * rng.standard_normal(9))
    normal = fit(Normal(successes / trials, np.sqrt(0.21 / trials)))
    found = fit(Binomial(successes, trials))
    assert found.converged
    assert_allclose(
        (np.array([found.mean, *found.interval()]) - [normal.mean, *normal.interval()]) / normal.sd,
        0,
        atol=2e-3,
    )


def test_robbins_at_gaps():
    counts = [0, 0, 0, 1, 1, 2, 2, 2, 3, 9]
    found = shrink({"count": counts}, "poisson", "robbins")
    assert_allclose(found.table["mean"], [2 / 3] * 3 + [3] * 2 + [1] * 3 + [0, 0])
    assert found.estimate.flagged.tolist() == [False] * 8 + [True] * 2 and "2 rows" in found.notes[0]
    with pytest.raises(NotApplicable, match="equal exposures"):
        shrink({"count": counts, "exposure": [1] * 9 + [2]}, "poisson", "robbins")


def test_a_mixture_fit_does_not_stop_early(monkeypatch):
    data = Poisson([2, 4, 11, 19, 42, 81], 1000 * np.array([1, 2, 5, 10, 20, 40]))
    found = fit(data, "npmle")
    assert found.loglik >= -13.46827 and found.converged
    monkeypatch.setattr(npmle, "_MAX_ROUNDS", 1)
    assert not fit(data, "npmle").converged


def test_more_predictors_than_rows():
    found = shrink(WIDE.assign(y=WIDE_Y), "ridge", hyperprior="beta(0.5,1)").table
    assert_allclose(found.loc[0, ["mean", "sd"]].astype(float), [-0.0924, 0.7190], atol=5e-5)
    assert_allclose(
        shrink((WIDE + 1000).assign(y=WIDE_Y), "ridge", hyperprior="beta(0.5,1)").table[SUMMARY],
        found[SUMMARY],
        rtol=1e-8,
    )


def test_unseen_directions_keep_their_prior_variance():
    standard = ((WIDE - WIDE.mean()) / WIDE.std(ddof=0)).to_numpy()
    covariance = 1.5**2 * np.linalg.inv(standard.T @ standard + 2 * np.eye(5))
    found = fit(Ridge(WIDE, WIDE_Y), "fixed", prior={"penalty": 2, "sigma": 1.5})
    assert_allclose(found.sd, np.sqrt(np.diag(covariance)) / WIDE.std(ddof=0))


def test_spread_that_cannot_be_identified():
    with pytest.raises(ValueError, match="one trial"):
        compare({"successes": [0, 1, 1, 0, 1], "trials": [1] * 5}, "binomial", mcmc=False)


def test_all_or_none_units():
    found = shrink({"successes": [0, 5, 0, 5], "trials": [5] * 4}, "binomial", "ml")
    assert (
        found.hyper == pytest.approx({"mean": 0.5, "concentration": 0})
        and "concentration is 0" in found.notes[0]
    )
    assert_allclose(found.table["mean"], [0, 1, 0, 1], atol=1e-100)
    assert_allclose(found.loglik, 4 * np.log(0.5))


def test_evidence_highest_at_no_penalty():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 20))
    batch = Ridge(X, rng.normal(size=(60, 20)) @ X.T)
    data = batch.table(np.flatnonzero(fit(batch, "ml").hyper["penalty"] == 0)[0])
    found, nearby = fit(data, "ml"), fit(data, "fixed", prior={"penalty": 1e-9})
    assert found.at_boundary and (found.sd > 0).all()
    assert_allclose(
        found.mean * X.std(axis=0), np.linalg.pinv((X - X.mean(0)) / X.std(0), rcond=1e-10) @ data.outcome[0]
    )
    assert_allclose([*found.sd, found.loglik], [*nearby.sd, nearby.loglik], rtol=1e-6)


@pytest.mark.parametrize("method", ["ml", "exact"])
def test_an_exact_fit_names_the_repeated_rows(tmp_path, method):
    rng = np.random.default_rng(0)
    # Smooth, nearly collinear columns, as in spectra.
    X = np.cumsum(np.cumsum(rng.normal(size=(12, 30)), axis=1), axis=1) + 1e3
    table = pd.DataFrame(X).add_prefix("x").assign(y=rng.normal(size=12))
    table.iloc[[*range(12), 4]].to_csv(tmp_path / "spectra.csv", index=False)
    with pytest.raises(ValueError, match="rows 6 and 14 are repeats"):
        shrink(tmp_path / "spectra.csv", "ridge", method)


@pytest.mark.parametrize(
    ("family", "table", "cause"),
    [
        ("normal", pd.DataFrame({"estimate": [], "se": []}), "no .*rows"),
        ("normal", {"estimate": [1.0], "se": [1.0]}, "at least 2 units"),
        ("poisson", {"count": [3, 0], "exposure": [1, 0]}, "at least 2 units"),
        ("ridge", {"y": [1, 2, 4], "x": [1, 5, 2]}, "at least 4"),
        ("ridge", {"y": [2, 2, 2, 2, 2], "x": [1, 5, 2, 4, 9]}, "constant"),
        ("ridge", {"y": [3, 11, 5, 9, 19], "x": [1, 5, 2, 4, 9]}, "exactly"),
    ],
)
def test_degenerate_tables_are_refused_with_the_cause(family, table, cause):
    with pytest.raises(ValueError, match=cause):
        compare(table, family, mcmc=False)


def test_one_unit_under_a_given_prior():
    found = shrink({"estimate": [2.0], "se": [1.0]}, "normal", "fixed", prior={"mu": 0, "tau": 1}).table
    assert_allclose(found.loc[0, ["mean", "sd"]].astype(float), [1, np.sqrt(0.5)])


def test_methods_that_do_not_apply_are_left_out_with_the_reason():
    two = compare({"estimate": [1, 4], "se": [1, 1]}, "normal", mcmc=False)
    assert two.verdict == "diverges" and "at least 4 units" in two.left_out["morris"]
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 2))
    table = {
        "y": x.sum(axis=1) + rng.normal(size=20),
        "a": x[:, 0],
        "b": x[:, 1],
        "copy": x[:, 0],
        "k": [7] * 20,
    }
    result = compare(table, "ridge", mcmc=False)
    assert "follow from the others" in result.left_out["raw"] and any(
        "constant" in note for note in result.notes
    )
    found = result.exact.table.set_index("unit")
    assert found.index.tolist() == ["a", "b", "copy"]
    assert_allclose(found.loc["a"], found.loc["copy"], rtol=1e-8)


@pytest.mark.parametrize("method", ["moments", "reml", "exact"])
def test_a_nearly_exact_unit_and_a_wild_outlier(method):
    y = [1, 3, -2, 0.5, 4, 2, 0]
    precise, nearly_exact = (fit(Normal(y, [se] + [1] * 6), method) for se in (1e-4, 1e-14))
    assert_allclose(nearly_exact.mean, precise.mean, atol=1e-5)
    with pytest.raises(NotApplicable, match="unit 1 .* too close to 0"):
        fit(Normal(y, [1e-30] + [1] * 6), method)
    unshrunk = fit(Normal([*y, 1e18], 1), method)
    assert_allclose([unshrunk.mean[:7], unshrunk.sd[:7]], [y, [1] * 7], atol=1e-9)
