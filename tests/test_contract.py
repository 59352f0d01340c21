"""What every registered method promises, in every family that it serves. `support/families` gives the tables."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.families import N_TABLES, batch, families_of, one_table, support_of

from shrinklab.analytic import FAMILIES, Hyperprior
from shrinklab.analytic.methods import CONJUGATE_FAMILIES, run
from shrinklab.analytic.posterior import Posterior
from shrinklab.analytic.questions.divergence import LEVEL, divergence
from shrinklab.models import Sampler
from shrinklab.models.methods import METHODS, SAMPLED
from shrinklab.models.settings import SamplingSettings

SAMPLER = Sampler(chains=2, draws=1500, tune=300, retry=False)
# In posterior sds, for the mean, the sd and an interval's two ends.
MONTE_CARLO_ERROR = np.array([[0.08], [0.06], [0.15], [0.15]])
CASES = [
    pytest.param(
        family,
        method,
        id=f"{family}-{name}",
        marks=[pytest.mark.xdist_group("pymc")] if name in SAMPLED else [],
    )
    for name, method in METHODS.items()
    for family in families_of(method)
]
every_case = pytest.mark.parametrize(("family", "method"), CASES)


def estimate(family, method, arrays, **settings):
    settings = {"prior": support_of(family).PRIOR, "sampler": SAMPLER} | settings
    return run(method, FAMILIES[family](**arrays), SamplingSettings(**settings))


def summary(found):
    """Rows of mean, sd, lower and upper."""
    return np.stack([found.mean, found.sd, *found.interval()])


def answer(family, method, arrays, **settings):
    return summary(estimate(family, method, arrays, **settings))


@cache
def usual(family, method, table=0):
    """The fit that several tests start from."""
    return estimate(family, method, one_table(family, method, table))


def within_monte_carlo_error(found, expected):
    return bool((np.abs(found - expected) < MONTE_CARLO_ERROR * expected[1]).all())


def assert_same(found, expected, family, method, *, same_draws=False):
    """To rounding; to the solver's tolerance for a discrete prior; to Monte Carlo error where the draws differ."""
    scale = np.nanmean(np.abs(expected[0] - expected[0].mean())) + np.nan_to_num(expected[1])
    if family in method.monte_carlo_in and not same_draws:
        if method.name in SAMPLED or "hyperprior" in method.reads:
            assert within_monte_carlo_error(found, expected), (np.abs(found - expected) / expected[1]).max(
                axis=1
            )
        else:
            # A plug-in's few hundred refits place an interval's end far less well than full Bayes's draws.
            assert (np.abs(found - expected) < 0.25 * scale).all()
    else:
        discrete = method.gives == "posterior" and usual(family, method).posterior.discrete
        assert_allclose(found / scale, expected / scale, atol=3e-3 if discrete else 2e-5)


@pytest.mark.parametrize("family", CONJUGATE_FAMILIES)
def test_the_monte_carlo_tolerance_tells_the_plug_in_from_full_bayes(family):
    plug_in = METHODS["ml"]
    found, expected = (summary(usual(family, method)) for method in (plug_in, METHODS[plug_in.rival]))
    assert not within_monte_carlo_error(found, expected)


@every_case
def test_batched_equals_one_by_one(family, method):
    arrays = batch(family, method)
    together = answer(family, method, arrays)
    for table in range(N_TABLES):
        alone = answer(family, method, {name: values[table] for name, values in arrays.items()})
        # Rounding in its starting point sends a chain along another path.
        assert_same(together[:, table], alone, family, method, same_draws=method.name not in SAMPLED)


@every_case
def test_any_leading_axes(family, method):
    arrays = {name: values[:2] for name, values in batch(family, method).items()}
    nested = answer(family, method, {name: values[:, None] for name, values in arrays.items()})
    assert_array_equal(nested[:, :, 0], answer(family, method, arrays))


@every_case
def test_row_order_does_not_matter(family, method):
    arrays, expected = one_table(family, method), summary(usual(family, method))
    order = np.random.default_rng(1).permutation(len(next(iter(arrays.values()))))
    shuffled = answer(family, method, {name: values[order] for name, values in arrays.items()})
    assert_same(shuffled, expected[:, order] if FAMILIES[family].rows_are_units else expected, family, method)


@every_case
def test_input_is_untouched_and_results_repeat(family, method):
    arrays = {name: values.astype(float) for name, values in one_table(family, method).items()}
    for values in arrays.values():
        values.flags.writeable = False
    assert_array_equal(answer(family, method, arrays), summary(usual(family, method)))


@every_case
def test_only_the_settings_that_it_declares_change_its_answer(family, method):
    arrays, expected = one_table(family, method), summary(usual(family, method))
    changes = {
        "seed": 5,
        "hyperprior": Hyperprior.parse("beta(8,2)"),
        "prior": {name: 1.5 * value for name, value in support_of(family).PRIOR.items()},
    }
    declared = {*method.reads, *["seed"] * (family in method.monte_carlo_in)}
    ignored = {name: value for name, value in changes.items() if name not in declared}
    assert_array_equal(answer(family, method, arrays, **ignored), expected)
    for name in changes.keys() & declared:
        found = answer(family, method, arrays, **{name: changes[name]})
        assert not np.array_equal(found, expected, equal_nan=True), name
        if name == "seed":
            assert_same(found, expected, family, method)


@every_case
def test_numeric_type_does_not_matter(family, method):
    # Products of these would overflow 8 bits.
    whole = {name: np.ceil(values).astype(np.int8) for name, values in one_table(family, method).items()}
    expected = answer(family, method, {name: values.astype(float) for name, values in whole.items()})
    assert_array_equal(answer(family, method, whole), expected)
    assert_array_equal(
        answer(family, method, {name: v.astype(np.float32) for name, v in whole.items()}), expected
    )


@every_case
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_equivariance(family, method, scale):
    arrays, settings, back = support_of(family).moved(one_table(family, method), scale)
    found = back(answer(family, method, arrays, **settings))
    assert_same(found, summary(usual(family, method)), family, method)


@every_case
@pytest.mark.parametrize("table", [1, 2])
def test_intervals_are_ordered_nested_and_agree_with_the_distribution(family, method, table):
    found = usual(family, method, table)
    (lower, upper), (inner_lower, inner_upper) = found.interval(0.95), found.interval(0.5)
    assert np.isfinite(found.mean).all()
    assert isinstance(found.answer, Posterior) == (method.gives == "posterior")
    if method.gives == "values":
        assert np.isnan([lower, upper, found.sd, found.covers(found.mean)]).all()
        return
    assert ((lower <= inner_lower) & (inner_lower <= inner_upper) & (inner_upper <= upper)).all()
    assert found.covers((inner_lower + inner_upper) / 2).all()
    assert not found.covers(upper + 0.01 * (upper - lower) + 1e-9).any()
    if method.gives == "posterior":
        # The two sides are equal, unless the end is on a point mass.
        for end, probability in ((lower, 0.025), (upper, 0.975)):
            assert (found.posterior.below(end) <= probability + 1e-6).all()
            assert (found.posterior.cdf(end) >= probability - 1e-6).all()


@pytest.mark.parametrize(
    ("family", "method"), [case for case in CASES if case.values[1].gives == "posterior"]
)
@pytest.mark.parametrize("table", [0, 1, 2])
def test_every_posterior_agrees_with_itself(family, method, table):
    posterior = usual(family, method, table).posterior
    gaps = divergence(posterior, posterior)
    assert (gaps.held >= LEVEL - 2e-6).all() and gaps.unit_agrees.all()


@every_case
def test_an_estimate_pickles(family, method):
    found = usual(family, method)
    copy = pickle.loads(pickle.dumps(found))
    assert copy.hyper == found.hyper
    assert_array_equal(copy.interval(0.8), found.interval(0.8))
