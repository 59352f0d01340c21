"""The sampled methods, and the register of all methods. Importing this does not import PyMC."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic import methods
from shrinklab.analytic.base import NotApplicable
from shrinklab.analytic.estimate import Estimate, Learnt
from shrinklab.analytic.families import conjugate, population_of
from shrinklab.analytic.family import Hyper, Nodes
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.inference import averaging, exact
from shrinklab.analytic.likelihoods.base import Likelihood, NaturalLikelihood
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.methods import EVERY_FAMILY, NATURAL_FAMILIES, Method
from shrinklab.analytic.multilevel import methods as multilevel
from shrinklab.analytic.multilevel.design import Multilevel
from shrinklab.analytic.parametric import averaged, candidates, over_draws
from shrinklab.analytic.populations import flexible
from shrinklab.analytic.populations.conjugate import Conjugate
from shrinklab.analytic.populations.free_form import FreeForm, require_no_covariates
from shrinklab.analytic.populations.shaped import Shaped
from shrinklab.analytic.settings import Settings
from shrinklab.analytic.sparse import methods as sparse
from shrinklab.models import multilevel_draws
from shrinklab.models.agreement import gap_from_quadrature, gap_from_sample
from shrinklab.models.settings import Sampler, SamplingSettings

if TYPE_CHECKING:
    from shrinklab.models.sampling import Run

MOST_FLEXIBLE_ROWS = 100_000
# A large table's units are averaged over this many of the draws of a shaped population, evenly spaced.
_UNIT_CELLS, _FEWEST_UNIT_DRAWS = 20_000_000, 1000


@dataclass(frozen=True)
class Sampled(Estimate):
    """An estimate from draws, with one run per table. `converged` says whether every check passed."""

    runs: tuple["Run", ...] = ()


def _with_runs(estimate: Estimate, runs: list["Run"]) -> Sampled:
    values = {field.name: getattr(estimate, field.name) for field in fields(estimate)}
    failed = np.array([not run.diagnostics.passed for run in runs])
    return replace(Sampled(**values), unconverged=failed, runs=tuple(runs))


def _sampler(settings: Settings) -> Sampler:
    return settings.sampler if isinstance(settings, SamplingSettings) else Sampler()


def _with_gap(run: "Run", gap: Callable[[int], float]) -> "Run":
    checks = run.diagnostics
    return (
        replace(run, diagnostics=replace(checks, disagreement=gap(checks.chains))) if checks.complete else run
    )


def mcmc(data: Likelihood, settings: Settings) -> Sampled:
    if sparse.has_slab(data, settings.population):
        return _mcmc_sparse(data, settings)
    population = population_of(data, settings.population)
    if isinstance(population, Shaped):
        return _mcmc_shaped(population, settings)
    runs, tables = [], []
    for table in map(conjugate, data.tables()):
        guide = exact.integrate_hyperparameters(table, settings.hyperprior)
        run = _sample_conjugate(guide, _sampler(settings), settings.seed)
        draws = {name: values[None] for name, values in _hyper_draws(table, run).items()}
        tables.append(Nodes.equal(draws, settings.hyperprior))
        runs.append(_with_gap(run, partial(gap_from_quadrature, guide, tables[-1])))
    return _with_runs(averaged(data, Nodes.stacked(tables), tolerance=3e-4, full_bayes=True), runs)


def _sample_conjugate(guide: exact.Quadrature, sampler: Sampler, seed: int) -> "Run":
    # It inspects the whole stack as it loads, which takes half a second from the depth at which nutpie imports it.
    import arviz_base  # noqa: F401

    from shrinklab.models import collapsed, compiling, sampling, unit_level

    if sampler.model == "collapsed":
        return sampling.sample(collapsed.compiled(guide), sampler, seed)
    centred = sampler.model == "centred"
    model = unit_level.unit_level_model(guide.population.data, guide.nodes.hyperprior, centred=centred)
    return sampling.sample(compiling.compile_model(model), sampler, seed)


def _hyper_draws(population: Conjugate[Any], run: "Run") -> Hyper:
    """The draws of every hyperparameter that the run holds, as the population's nodes name them."""
    found = {name: run.draws(name).ravel() for name in population.names if name in run.trace["posterior"]}
    if slopes := population.names_of("slope"):
        found |= dict(zip(slopes, run.draws("slope").reshape(-1, len(slopes)).T, strict=True))
    finite = np.isfinite(list(found.values())).all(axis=0)
    return population.from_reported({name: values[finite] for name, values in found.items()})


def _mcmc_shaped(population: Shaped, settings: Settings) -> Sampled:
    from shrinklab.models import compiling, sampling, shaped

    data, sampler, runs, tables = population.data, _sampler(settings), [], []
    if sampler.model != "collapsed":
        raise NotApplicable(f"this population has only the collapsed model, not the {sampler.model} one")
    for candidate in candidates(population, settings):
        frame, single = candidate.frame, Shaped(candidate.frame.table, population.shapes)
        guide = averaging.alone(single, candidate, settings.seed)
        compiled = compiling.compile_model(shaped.build(candidate, *guide.coordinates))
        run = sampling.sample(compiled, sampler, settings.seed, shaped.INTERCHANGEABLE)
        x = run.draws("coordinates").reshape(-1, candidate.dimension)
        x = x[np.isfinite(x).all(axis=1)].T
        hyper = population.described(frame, candidate.hyper(x)) | {"log_prior": candidate.log_prior(x)}
        tables.append(
            Nodes.equal({name: values[None] for name, values in hyper.items()}, settings.hyperprior)
        )
        runs.append(_with_gap(run, partial(gap_from_sample, single, guide, tables[-1])))
    nodes = Nodes.stacked(tables)
    count = min(nodes.weights.shape[1], max(_UNIT_CELLS // data.n_units, _FEWEST_UNIT_DRAWS))
    spaced = np.linspace(0, nodes.weights.shape[1] - 1, count).astype(np.intp) + np.zeros(
        (data.n_tables, 1), np.intp
    )
    few = nodes.take(spaced, np.full(spaced.shape, 1 / count))
    return _with_runs(over_draws(population, nodes, few), runs)


def _mcmc_sparse(data: Ridge, settings: Settings) -> Sampled:
    from shrinklab.models import spike_slab

    sampler, hyperprior = _sampler(settings), settings.hyperprior
    spike_slab.require_sparse(data, settings.population, sampler.model)
    found = [spike_slab.sample(table, hyperprior, sampler, settings.seed) for table in data.tables()]
    estimate = sparse.estimate_of(data, [sample for sample, _ in found], settings.population, hyperprior)
    return _with_runs(estimate, [run for _, run in found])


def mcmc_multilevel(data: Multilevel, settings: Settings) -> Sampled:
    from shrinklab.models import compiling, sampling
    from shrinklab.models.multilevel import multilevel_model

    guide, sampler = multilevel.full_bayes(data, settings), _sampler(settings)
    if sampler.model != "collapsed":
        raise NotApplicable(f"with {data.design_words} there is one model, and no {sampler.model} form of it")
    compiled = compiling.compile_model(multilevel_model(data, settings.hyperprior))
    run = sampling.sample(compiled, sampler, settings.seed, multilevel_draws.COORDINATES)
    estimate = multilevel_draws.estimate_from(data, run, settings.hyperprior)
    return _with_runs(estimate, [_with_gap(run, partial(multilevel_draws.gap_from_lattice, guide, run))])


def mcmc_flexible(data: NaturalLikelihood, settings: Settings) -> Sampled:
    from shrinklab.models import flexible_runs

    require_no_covariates(data)
    runs, kernels = [], []
    for table in data.tables():
        if len(table.distinct()[0]) > MOST_FLEXIBLE_ROWS:
            raise NotApplicable(f"mcmc-flexible is limited to {MOST_FLEXIBLE_ROWS:,} distinct rows")
        runs.append(flexible_runs.sample(table, _sampler(settings), settings.seed))
        kernels.append(flexible.components(table)[0])
    moments = (np.concatenate([getattr(kernel, part) for kernel in kernels]) for part in ("mean", "variance"))
    population = FreeForm(data, data.conjugate(*moments), discrete=False)
    nodes = Nodes.equal(
        {"shares": np.stack([run.draws("weights").reshape(-1, flexible.N_COMPONENTS).T for run in runs])}
    )
    return _with_runs(Estimate(data, population.posterior(nodes), Learnt(population, nodes)), runs)


SAMPLED = {
    method.name: method
    for method in (
        Method(
            "mcmc",
            mcmc,
            EVERY_FAMILY,
            "full Bayes by PyMC",
            reads=("hyperprior", "population", "likelihood"),
            monte_carlo_in=EVERY_FAMILY,
            multilevel=mcmc_multilevel,
        ),
        Method(
            "mcmc-flexible",
            mcmc_flexible,
            NATURAL_FAMILIES,
            "full Bayes with a prior of any shape",
            "mcmc-flexible",
            monte_carlo_in=NATURAL_FAMILIES,
            compared_in=("poisson",),  # for Robbins's rule to be judged against
        ),
    )
}
# A view, so that a method added to either register at run time is known everywhere.
METHODS = ChainMap(SAMPLED, methods.METHODS)


def fit(
    data: Likelihood,
    method: str = "mcmc",
    *,
    prior: Mapping[str, ArrayLike] | None = None,
    hyperprior: Hyperprior | str | None = None,
    population: str | None = None,
    seed: int = 0,
    sampler: Sampler | None = None,
) -> Estimate:
    """As `analytic.fit`, with the sampled methods too. Check `converged` before using a sampled result."""
    settings = SamplingSettings(
        prior, Hyperprior.parse(hyperprior), seed, population, sampler=sampler or Sampler()
    )
    return methods.run(methods.find_method(method, data.name, METHODS), data, settings)
