"""Methods that are a weighted set of hyperparameter values."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shrinklab.analytic.base import Array, InputError, NotApplicable
from shrinklab.analytic.estimate import Estimate, Learnt
from shrinklab.analytic.families import conjugate, population_of, standard
from shrinklab.analytic.family import Nodes
from shrinklab.analytic.hyperprior import DEFAULT, Hyperprior
from shrinklab.analytic.inference import averaging, cross_validation, exact
from shrinklab.analytic.inference.best_fit import best_fit
from shrinklab.analytic.inference.thinning import thin
from shrinklab.analytic.likelihoods.base import Likelihood
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.populations.base import Parametric
from shrinklab.analytic.populations.candidate import Candidate
from shrinklab.analytic.populations.conjugate import Conjugate, UnitConjugate
from shrinklab.analytic.populations.fitted import FittedPopulation
from shrinklab.analytic.populations.knapp_hartung import KnappHartung
from shrinklab.analytic.populations.normal import NormalPopulation
from shrinklab.analytic.populations.ridge import RidgePopulation
from shrinklab.analytic.populations.shaped import Shaped
from shrinklab.analytic.settings import Settings
from shrinklab.analytic.sparse import methods as sparse

BOOTSTRAP_REFITS = 400
MOST_BOOTSTRAP_UNITS = 200_000
_BOOTSTRAP_CELLS = 2_000_000
# An estimated error above this is reported as a failure to converge: relative for quadrature, and in
# posterior sds for importance sampling.
_ACCEPTED_ERROR, _ACCEPTED_SAMPLING_ERROR = 5e-5, 0.05
# Thinning pays from this many units times nodes, and this many units in one table or in each of a batch.
_THINNED_CELLS, _THINNED_UNITS, _THINNED_BATCH_UNITS = 40_000, 100, 500


def plugged_in(data: Likelihood, nodes: Nodes, population: Parametric[Any] | None = None) -> Estimate:
    """The answer at a single node, by default of the family's standard population."""
    population = population or standard(data)
    return Estimate(
        data,
        population.posterior(nodes),
        Learnt(population, nodes),
        boundary=population.at_boundary(nodes),
        find_loglik=partial(population.loglik, nodes),
    )


def averaged(data: Likelihood, nodes: Nodes, *, tolerance: float, full_bayes: bool) -> Estimate:
    """Average over many nodes, thinned to within `tolerance` when that costs less than it saves."""
    population, single = conjugate(data), data.n_tables == 1
    # A single table is asked for intervals; a study's batch mostly for one probability per unit.
    n_distinct, enough = (
        (len(data.distinct()[0]), _THINNED_UNITS) if single else (data.n_units, _THINNED_BATCH_UNITS)
    )
    worth_thinning = n_distinct >= enough and n_distinct * nodes.weights.shape[1] > _THINNED_CELLS
    learnt = Learnt(population, nodes, thin(population, nodes, tolerance) if worth_thinning else None)
    mixture = population.posterior(learnt.unit_nodes or nodes)
    if not full_bayes:
        return Estimate(data, mixture, learnt)
    tails = nodes.hyperprior, partial(exact.log_evidence, population, nodes.hyperprior)
    if isinstance(population, UnitConjugate):
        learnt = replace(learnt, new_unit_moments=partial(population.new_unit_moments, *tails))
    return Estimate(data, replace(mixture, known_moments=population.tail_moments(*tails)), learnt)


def fixed(data: Likelihood, settings: Settings) -> Estimate:
    if settings.prior is None:
        raise InputError(f"method 'fixed' needs a prior with {', '.join(standard(data).names)}")
    return plugged_in(data, standard(data).given(settings.prior))


def moments(data: Likelihood, settings: Settings) -> Estimate:
    population = conjugate(data)
    assert isinstance(population, UnitConjugate)
    return plugged_in(data, population.by_moments())


def ml(data: Likelihood, settings: Settings) -> Estimate:
    if sparse.has_slab(data, settings.population):
        return sparse.ml(data, settings)
    population = population_of(data, settings.population)
    if isinstance(population, Conjugate):
        return plugged_in(data, population.maximum_likelihood())
    assert isinstance(population, Shaped)
    population.data.require_maximum()
    # The climb starts from a posterior mode, and must not vary with the user's hyperprior.
    starts = candidates(population, replace(settings, hyperprior=DEFAULT))
    fits = [best_fit(population, each) for each in starts]
    estimate = plugged_in(data, Nodes.stacked([nodes for nodes, _ in fits]), population)
    return replace(estimate, unconverged=np.array([not converged for _, converged in fits]))


def reml(data: Normal, settings: Settings) -> Estimate:
    return plugged_in(data, NormalPopulation(data).best_tau(restricted=True))


def knapp_hartung(data: Normal, settings: Settings) -> Estimate:
    population = KnappHartung(data)
    return plugged_in(data, population.best_tau(restricted=True), population)


def gcv(data: Ridge, settings: Settings) -> Estimate:
    population = RidgePopulation(data)
    return plugged_in(data, population.best_by(cross_validation.generalised(population)))


def loo(data: Ridge, settings: Settings) -> Estimate:
    population = RidgePopulation(data)
    return plugged_in(data, population.best_by(cross_validation.leave_one_out(population)))


def full_bayes(data: Likelihood, settings: Settings) -> Estimate:
    if sparse.has_slab(data, settings.population):
        return sparse.full_bayes(data, settings)
    population = population_of(data, settings.population)
    if isinstance(population, Shaped):
        return sampled(
            population,
            [averaging.alone(population, each, settings.seed) for each in candidates(population, settings)],
        )
    found = exact.integrate_hyperparameters(conjugate(data), settings.hyperprior)
    estimate = averaged(data, found.nodes, tolerance=1e-5, full_bayes=True)
    assert estimate.learnt is not None
    direct = found.spread_quantiles if found.means is None else None
    return replace(
        estimate,
        learnt=replace(estimate.learnt, even_sample=found.even_sample, node_quantiles=direct),
        unconverged=~(found.error <= _ACCEPTED_ERROR),
        details={"quadrature_error": found.error},
    )


def candidates(population: Shaped, settings: Settings) -> list[Candidate]:
    """For a population of one shape, each table's."""
    (shape,), no_effect = population.shapes, settings.no_effect_for(population.data)
    return [Candidate(frame, shape, settings.hyperprior, no_effect) for frame in population.frames]


def over_draws(population: Shaped, nodes: Nodes, unit_nodes: Nodes) -> Estimate:
    """Full Bayes from draws of the hyperparameters. `unit_nodes` serve the units that have data."""
    data = population.data
    learnt = Learnt(
        population, nodes, unit_nodes, new_unit_moments=partial(_endless_variance, data, nodes.hyperprior)
    )
    posterior = population.posterior(unit_nodes)
    if not data.informative.all():
        assert isinstance(learnt.fitted, FittedPopulation)
        posterior = learnt.fitted.for_units_without_data(posterior, data)
    return Estimate(data, posterior, learnt)


def _endless_variance(data: Likelihood, hyperprior: Hyperprior) -> tuple[Array, Array]:
    """Draws would give a new unit some finite variance, even where the standard population shows that it has none."""
    unknown, population = np.full(data.n_tables, np.nan), standard(data)
    if not isinstance(population, UnitConjugate):
        return unknown, unknown
    return unknown, population.new_unit_moments(
        hyperprior, partial(exact.log_evidence, population, hyperprior)
    )[1]


def sampled(population: Shaped, tables: list[averaging.Average]) -> Estimate:
    """The answer from each table's importance sample."""
    nodes, unit_nodes = (
        Nodes.stacked([getattr(each, name) for each in tables]) for name in ("nodes", "unit_nodes")
    )
    error = np.array([each.error for each in tables])
    return replace(
        over_draws(population, nodes, unit_nodes),
        unconverged=~(error <= _ACCEPTED_SAMPLING_ERROR),
        details={"monte_carlo_error": error},
    )


def bootstrap(data: Likelihood, settings: Settings) -> Estimate:
    """Laird and Louis's parametric bootstrap: the real data's posterior, averaged over refitted priors."""
    if data.simulated_size > MOST_BOOTSTRAP_UNITS:
        raise NotApplicable(f"the bootstrap simulates every row, and is limited to {MOST_BOOTSTRAP_UNITS:,}")
    refits, boundary = [], []
    for population in map(conjugate, data.tables()):
        rng = np.random.default_rng(settings.seed)
        fitted = population.usual_estimate()
        boundary.append(population.at_boundary(fitted))
        cells = population.data.simulated_size * (1 + len(data.covariate_names))
        size = max(1, min(BOOTSTRAP_REFITS, _BOOTSTRAP_CELLS // cells))
        counts = np.diff([*range(0, BOOTSTRAP_REFITS, size), BOOTSTRAP_REFITS])
        parts = [
            conjugate(population.replicate(fitted, int(count), rng)).usual_estimate().hyper
            for count in counts
        ]
        refits.append({name: np.concatenate([part[name][:, 0] for part in parts]) for name in fitted.hyper})
    nodes = Nodes.equal({name: np.stack([refit[name] for refit in refits]) for name in refits[0]})
    return replace(averaged(data, nodes, tolerance=1e-3, full_bayes=False), boundary=np.concatenate(boundary))
