import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from shrinklab.analytic import Normal, fit
from shrinklab.comparison.examples import EXAMPLES
from shrinklab.models import collapsed
from shrinklab.report import page
from shrinklab.studies import calibration, real_data, robbins, samplers
from shrinklab.studies.halves import HALVES, load_halves
from shrinklab.studies.sampler_tools import model_trials, uniformity
from shrinklab.studies.study import grid, select


def run(study, kind, cells):
    """Some cells of a study's table; the whole design would compile every model."""
    rng, simulate = np.random.default_rng(0), study.experiments[kind].simulate
    return pd.DataFrame({"kind": kind} | cell | row for cell in cells for row in simulate(cell, rng))


def one(table, **wanted):
    (row,) = select(table, **wanted).itertuples()
    return row


def present(study, table):
    with page.style():
        names = [plot.name for plot in study.figures(table)]
    assert all(len(frame) for frame in study.tables(table).values())
    return names, " ".join(study.findings(table))


def test_p_values_match_a_count_of_every_outcome():
    size, levels = 5, 4
    outcomes = np.array(list(itertools.product(range(levels), repeat=size)))
    counts = (outcomes[:, :, None] <= np.arange(levels - 1)).sum(axis=1)
    law = stats.binom(size, np.arange(1, levels) / levels)
    statistic = np.minimum(law.cdf(counts), law.sf(counts - 1)).min(axis=1)
    for index in np.unique(statistic, return_index=True)[1]:
        expected = np.mean(statistic <= statistic[index] + 1e-12)
        assert uniformity.p_value(outcomes[index], levels) == pytest.approx(expected)


def test_the_band_has_its_error_rate_and_agrees_with_the_p_value():
    ranks = np.random.default_rng(0).integers(20, size=(20_000, 100))
    shares = (ranks[:, :, None] <= np.arange(19)).mean(axis=1)
    lower, upper = uniformity.band(100, 20, 0.1)
    outside = ((shares < lower - 1e-12) | (shares > upper + 1e-12)).any(axis=1)
    assert 0.085 < outside.mean() < 0.106
    assert [uniformity.p_value(row, 20) <= 0.1 for row in ranks[:200]] == outside[:200].tolist()


def test_tied_ranks_are_uniform():
    ranks = uniformity.ranks(np.zeros(4000), np.zeros((4000, 3)), np.random.default_rng(0))
    assert np.bincount(ranks) == pytest.approx([1000] * 4, abs=110)


def calibrate(model, kind="models", replicates=50):
    return run(calibration.STUDY, kind, calibration.cases(model, "mild", replicates, "normal"))


def test_calibration_passes_for_the_real_models_and_fails_for_a_wrong_prior():
    real = [calibrate("collapsed"), calibrate("non-centred"), calibrate("flexible", replicates=15)]
    table = pd.concat([*real, calibrate("collapsed", "wrong")])
    assert calibration.verdicts(table)["passes"].tolist() == [True, True, True, False]
    names, text = present(calibration.STUDY, table)
    assert len(names) == 3
    assert not list(calibration.STUDY.failures(table))
    assert "passes for all 3" in text and "rejects 1 of 1" in text


def test_calibration_passes_under_the_default_hyperprior():
    table = run(calibration.STUDY, "models", calibration.cases("collapsed", "default", 30, "normal"))
    assert calibration.verdicts(table)["passes"].all()


def test_calibration_fails_for_a_wrong_likelihood(monkeypatch):
    right = collapsed.inputs

    def overconfident(guide):
        values = right(guide)
        values["variance_sums"][0] /= 4
        return values

    monkeypatch.setattr(collapsed, "inputs", overconfident)
    table = calibrate("collapsed", replicates=80)
    assert "FAILS for normal collapsed" in next(calibration.findings(table))
    assert "normal collapsed model fails" in next(calibration.STUDY.failures(table))


def test_calibration_fails_for_a_model_of_the_wrong_table(monkeypatch):
    right = model_trials.compiled_unit_level
    monkeypatch.setattr(
        model_trials, "compiled_unit_level", lambda data, *rest: right(Normal(-data.raw, data.se), *rest)
    )
    table = calibrate("non-centred", replicates=30)
    assert one(table, measure="p-value", quantity="misfit").value < calibration.level(table)


def test_samplers_find_the_funnel_and_only_timing_varies():
    cells = grid(family="normal", units=8, shrinkage=0.9, replicates=8)
    table, again = (run(samplers.STUDY, "simulation", cells) for _ in range(2))
    pd.testing.assert_frame_equal(*map(samplers.STUDY.without_timing, (table, again)))
    assert one(table, method="collapsed", measure=samplers.DIVERGED).value == 0
    assert one(table, method="centred", measure=samplers.DIVERGED).value > 0
    for form in "collapsed", "non-centred":
        assert one(table, method=form, measure=samplers.TAIL).value == pytest.approx(0.1, abs=0.02)
    names, text = present(samplers.STUDY, table)
    assert len(names) == 3
    assert "The collapsed model diverged in 0 of 8 runs." in text


def test_real_data_verdicts_and_predictions(monkeypatch):
    # Sampling the binomial model would cost another compilation.
    methods = real_data.METHODS | {"mcmc": replace(real_data.METHODS["mcmc"], families=("normal",))}
    monkeypatch.setattr(real_data, "METHODS", methods)
    cells = grid(example=("eight-schools", "bcg", "baseball"), draws=300, replicates=1)
    splits = run(real_data.STUDY, "splits", grid(example="diabetes", rows=350, replicates=20))
    table = pd.concat([run(real_data.STUDY, "verdicts", cells), splits], ignore_index=True)

    # REML puts the eight schools' spread at zero, and BCG's well above it.
    assert one(table, example="eight-schools", method="reml", measure="at boundary").value == 1
    assert select(table, example="bcg", method="james-stein").empty  # its standard errors are unequal
    players = pd.read_csv(EXAMPLES["baseball"].path)
    raw = one(table, example="baseball", method="raw", measure="squared error")
    assert raw.value == pytest.approx(np.mean((players["successes"] / 45 - players["truth"]) ** 2))

    patients = pd.read_csv(EXAMPLES["diabetes"].path)
    X = patients.assign(y=1).to_numpy()
    hat = X @ np.linalg.pinv(X)
    leave_one_out = np.mean(((patients["y"] - hat @ patients["y"]) / (1 - np.diag(hat))) ** 2)
    held_out = one(splits, method="raw", measure="squared error")
    assert held_out.value == pytest.approx(leave_one_out, abs=3 * held_out.mcse)
    assert one(splits, method="exact", measure="coverage").value == pytest.approx(0.95, abs=0.02)

    names, text = present(real_data.STUDY, table)
    assert len(names) == 2
    assert "agrees with full Bayes on: bcg." in text


def test_a_held_out_half_is_scored_by_its_deviance():
    table = run(real_data.STUDY, "halves", grid(example="immunised"))
    first, second = load_halves("immunised")
    laws = (stats.binom(second.precision[0], each) for each in (second.raw[0], fit(first, "exact").mean))
    best, ours = (law.logpmf(second.events[0]).sum() for law in laws)
    found = one(table, method="exact", measure="held-out deviance")
    assert found.replicates == 155 and found.value * found.replicates == pytest.approx(2 * (best - ours))
    assert [load_halves(name)[0].n_units for name in HALVES] == [3438, 3914, 159, 2197, 2246]


def test_regret_is_the_excess_error_and_the_wrong_shape_costs_most():
    cells = grid(prior=("gamma", "two bumps"), units=robbins.TABULATED, replicates=10)
    table = run(robbins.STUDY, "simulation", cells)
    assert not table.loc[table["count"].isna(), "failures"].any()
    gamma, bumps = (select(table, prior=prior) for prior in ("gamma", "two bumps"))

    # The oracle's risk under a gamma prior is the mean over 1 + rate.
    risk = one(gamma, method="oracle", measure="squared error")
    assert risk.value == pytest.approx(5 / 1.5, abs=3 * risk.mcse)
    assert one(bumps, method="oracle", measure="coverage").value == pytest.approx(0.95, abs=0.015)
    plug_in, oracle = (one(bumps, method=name, measure="squared error").value for name in ("ml", "oracle"))
    assert one(bumps, method="ml", measure="regret").value == pytest.approx(plug_in - oracle, abs=0.3)

    inside, outside = (select(rows, measure="regret").set_index("method")["value"] for rows in (gamma, bumps))
    assert inside["ml"] < inside["npmle"] < inside["robbins"]
    assert outside["mcmc-flexible"] < outside["exact"] < outside["robbins"]
    shown = robbins.intervals(table).loc[("gamma", "oracle"), "squared error"]
    assert shown.startswith(f"{risk.value:.3f}")
    assert len(present(robbins.STUDY, table)[0]) == 2
