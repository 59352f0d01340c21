"""Posteriors with point masses, as mixtures and as draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from shrinklab.analytic import Normal, NotApplicable
from shrinklab.analytic.kernels import Bell, Beta, Gamma
from shrinklab.analytic.mixture import Mixture
from shrinklab.analytic.posterior import Draws
from shrinklab.analytic.questions.divergence import divergence

ATOM = 0.3
# Each with a point at ATOM and a slab of mean 0.5, and the slab as SciPy has it.
MEANS = np.array([ATOM, 0.5])
SLABS = {
    "normal": (Bell(MEANS, np.array([0, 0.2])), stats.norm(0.5, 0.2)),
    "beta": (Beta(MEANS, 1 - MEANS, np.array([np.inf, 6])), stats.beta(3, 3)),
    "gamma": (Gamma(MEANS, np.array([np.inf, 12])), stats.gamma(6, scale=1 / 12)),
}
SPIKES = np.array([0.0, 0.01, 0.3, 0.9, 0.99, 1.0])


@pytest.mark.parametrize("name", SLABS)
def test_a_spike_beside_a_slab(name):
    kernel, slab = SLABS[name]
    mixture = Mixture.of(SPIKES.shape, kernel, np.stack([SPIKES, 1 - SPIKES], axis=-1)[None])
    for x in (0.1, ATOM, 0.7):
        assert_allclose(mixture.cdf(x), (1 - SPIKES) * slab.cdf(x) + SPIKES * (x >= ATOM), atol=1e-12)
        assert_allclose(mixture.below(x), (1 - SPIKES) * slab.cdf(x) + SPIKES * (x > ATOM), atol=1e-12)
    before, rest = (1 - SPIKES) * slab.cdf(ATOM), np.maximum(1 - SPIKES, 1e-9)
    for p in (0.025, 0.2, 0.5, 0.975):
        on_atom = (before <= p) & (p <= before + SPIKES)
        expected = np.where(on_atom, ATOM, slab.ppf((p - SPIKES * (p > before)) / rest))
        assert_allclose(mixture.quantile(p), expected, rtol=1e-4)
        assert_array_equal(mixture.quantile(p) == ATOM, on_atom)
    lower, upper = mixture.interval()
    for truth in (0.2, ATOM - 1e-9, ATOM, ATOM + 1e-9, 0.6):
        assert_array_equal(mixture.covers(truth), (lower <= truth) & (truth <= upper))


@pytest.mark.parametrize("discrete", [True, False])
def test_points_alone_as_a_mixture_and_as_draws(discrete):
    points, copies = np.array([-1.0, 0.0, 0.5, 4.0]), np.array([2, 60, 35, 3])
    mixture = Mixture.of((1,), Bell(points, np.zeros(4)), copies[None] / 100)
    mixture = Mixture(mixture.shape, 4, mixture.parts, discrete)
    for posterior in (mixture, Draws(np.repeat(points, copies)[None])):
        assert_allclose([posterior.cdf(x)[0] for x in points], [0.02, 0.62, 0.97, 1])
        assert_allclose([posterior.below(x)[0] for x in points], [0, 0.02, 0.62, 0.97], atol=1e-15)
        assert [posterior.quantile(p)[0] for p in (0.01, 0.025, 0.7, 0.975)] == [-1, 0, 0.5, 4]
        assert [posterior.covers(x)[0] for x in (-1, -1e-12, 0, 4, 4.001)] == [0, 0, 1, 1, 0]
        assert_allclose([posterior.mean[0], posterior.sd[0] ** 2], [0.275, 0.5875 - 0.275**2])


@pytest.fixture(scope="module")
def sparse():
    """500 units, 80% of them at 0 and the rest of sd 3: the posterior, and draws made without it."""
    rng = np.random.default_rng(0)
    y = rng.normal(rng.normal(0, 3, 500) * (rng.random(500) > 0.8), 1)
    prior = Bell(np.zeros((1, 1, 2)), np.array([[[0.0, 3.0]]]))
    mixture = Normal(y, 1).posterior_under(np.array([[0.8, 0.2]]), lambda units: prior)
    null, real = 0.8 * stats.norm.pdf(y), 0.2 * stats.norm.pdf(y, scale=10**0.5)
    chosen = rng.random((500, 6000)) < (real / (null + real))[:, None]
    return mixture, Draws(np.where(chosen, rng.normal(0.9 * y[:, None], 0.9**0.5, chosen.shape), 0.0))


def test_intervals_end_on_the_spike_and_not_beside_it(sparse):
    ends = np.abs(sparse[0].interval())
    assert (ends == 0).sum() > 100 and not ((ends > 0) & (ends < 1e-9)).any()


@pytest.mark.parametrize(("first", "second"), [(0, 0), (1, 1), (0, 1), (1, 0)])
def test_a_sparse_posterior_agrees_with_itself_in_either_form(sparse, first, second):
    gaps = divergence(sparse[first], sparse[second])
    assert gaps.unit_agrees.all()
    assert gaps.held.min() >= 0.95 - (1e-5 if first == second else 0.012)


def test_draws_from_another_posterior_diverge(sparse):
    mixture, draws = sparse
    for wrong in (Draws(0.6 * draws.values), Draws(draws.values + 1e-6)):
        assert not divergence(wrong, mixture).agrees(np.ones(500))


@pytest.mark.parametrize("step", ["update", "log_marginal", "quick_log_marginal"])
def test_a_student_t_prior_is_not_taken_for_a_normal(step):
    prior = Bell(np.zeros((1, 1, 1)), np.ones((1, 1, 1)), df=3)
    with pytest.raises(NotApplicable, match="Student t"):
        getattr(Normal([8.0], 1), step)(prior, slice(None))
