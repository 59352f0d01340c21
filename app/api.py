"""The functions that users call."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from shrinklab.analytic.base import InputError, NotApplicable
from shrinklab.analytic.families import population_of
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.likelihoods.base import NaturalLikelihood
from shrinklab.analytic.methods import Method
from shrinklab.analytic.multilevel.design import Multilevel
from shrinklab.analytic.multilevel.methods import require_plain_settings
from shrinklab.analytic.populations.shaped import Shaped
from shrinklab.analytic.populations.shapes import STANDARD
from shrinklab.analytic.settings import NORMAL
from shrinklab.analytic.sparse.methods import has_slab
from shrinklab.comparison.examples import find_example
from shrinklab.comparison.failure import ChecksFailed as ChecksFailed
from shrinklab.comparison.fit import Fit, for_table
from shrinklab.comparison.likelihoods import uses_exact
from shrinklab.comparison.request import Methods, Progress, Request, no_progress
from shrinklab.groups import MOST_FULL_REPORTS, MOST_GROUPS_IN_FULL, GroupResults
from shrinklab.models.methods import METHODS
from shrinklab.models.settings import MODELS, Sampler, SamplingSettings
from shrinklab.result import Result
from shrinklab.studies.running.workers import Workers
from shrinklab.tables.options import OPTION_NAMES, options_from
from shrinklab.tables.table import Source, Table, load_groups, load_table

if TYPE_CHECKING:
    import pymc as pm

_DRAWS_FOR_MANY_GROUPS = 2_000


def shrink(
    table: Source,
    family: str,
    method: str | Method = "adaptive",
    *,
    level: float = 0.95,
    prior: Mapping[str, float] | None = None,
    hyperprior: Hyperprior | str | None = None,
    population: str | None = None,
    likelihood: str | None = None,
    sampler: Sampler | None = None,
    seed: int = 0,
    **table_options: Any,
) -> Fit:
    """Shrink one table by one method.

    Parameters
    ----------
    table
        A pandas, polars or Arrow table, or the path of a CSV, TSV, xlsx or Parquet file.
    family
        "normal", "binomial", "poisson" or "ridge".
    method
        "adaptive" is full Bayes over several shapes of population; docs/methods.md lists the others.
        Or a `Method` of your own.
    prior
        For "fixed": the hyperparameters by their reported names.
    hyperprior
        For full Bayes, such as "half-normal(0.5)".
    population
        For "ml", "exact", "mcmc" and "adaptive": "standard", "heavy-tailed", "sparse" or "mixture" alone.
    likelihood
        For two arms' counts and the same methods: "exact", the default of "adaptive", or "normal".
    **table_options
        Column names and the like, such as ``successes="clicks"``; see docs/input.md.

    Raises
    ------
    ValueError
        For bad input, or a method that does not apply to the table.
    ChecksFailed
        If the method did not converge.
    """
    _refuse_ignored(
        method,
        {
            "prior": prior,
            "hyperprior": hyperprior,
            "population": None if population == STANDARD.name else population,
            "likelihood": None if likelihood == NORMAL else likelihood,
        },
    )
    settings = SamplingSettings(
        prior,
        Hyperprior.parse(hyperprior),
        seed,
        population,
        likelihood=likelihood,
        sampler=sampler or Sampler(),
    )
    fit = Fit(_load(table, family, table_options), method, settings, level)
    if not fit.converged:
        raise ChecksFailed(fit)
    return fit


def compare(
    table: Source | Table,
    family: str,
    *,
    mcmc: bool = True,
    methods: Methods | None = None,
    level: float = 0.95,
    threshold: float | None = None,
    best: str = "highest",
    versus: str | None = None,
    joint_draws: int | None = None,
    prior: Mapping[str, float] | None = None,
    hyperprior: Hyperprior | str | None = None,
    population: str | None = None,
    likelihood: str | None = None,
    sampler: Sampler | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
    on_answer: Callable[[Result], None] | None = None,
    **table_options: Any,
) -> Result:
    """Fit the plug-ins and full Bayes to one table, and say whether they agree.

    Parameters
    ----------
    mcmc
        Also sample the posterior with PyMC. The verdict never depends on it.
    methods
        In place of the default set: names, or your own `Method`s.
        The raw values, the headline plug-in, "exact" and "adaptive" are always fitted.
    threshold, best, versus
        For decisions: a value to exceed, whether "highest" or "lowest" is best, and a unit to compare with.
    joint_draws
        How many draws stand behind ranks and differences; by default, fewer for larger tables.
    progress
        Called with a few words at each step.
    on_answer
        Called with the result once the estimates and the verdict stand, before any sampling.

    The other parameters are as for `shrink`. A method that fails its checks is listed in `failed`.
    """
    settings = SamplingSettings(
        prior,
        Hyperprior.parse(hyperprior),
        seed,
        population,
        likelihood=likelihood,
        sampler=sampler or Sampler(),
    )
    request = Request(
        settings=settings,
        methods=methods,
        mcmc=mcmc,
        level=level,
        threshold=threshold,
        best=best,
        versus=versus,
        joint_draws=joint_draws,
    )
    progress("Reading the table")
    return Result(_load(table, family, table_options, compare), request, progress, on_answer)


def compare_groups(
    table: Source,
    family: str,
    by: str,
    *,
    workers: int | None = 1,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> GroupResults:
    """Run `compare`, with the same `options`, on each group of rows that share a value of column `by`.

    Long work is shared among so many `workers` (None for one on each core), or by the Dask `scheduler` at this
    address. Neither changes any number.
    """
    pool = Workers(None if scheduler and workers == 1 else workers, scheduler)
    reading = options_from(options, compare, compare_groups)
    options = {name: value for name, value in options.items() if name not in OPTION_NAMES}
    progress("Reading the table")
    groups = load_groups(table, family, by, reading)
    if len(groups.tables) > MOST_FULL_REPORTS and options.get("joint_draws") is None:
        options["joint_draws"] = _DRAWS_FOR_MANY_GROUPS
    if pared_down := len(groups.tables) > MOST_GROUPS_IN_FULL and options.get("methods") is None:
        options["methods"] = "exact"
        options.setdefault("mcmc", options.get("sampler") not in (None, Sampler()))
    versus = options.pop("versus", None)
    versus = None if versus is None else str(versus)
    tables = [each for each in groups.tables.values() if isinstance(each, Table)]
    if versus is not None and not any(versus in each.labels for each in tables):
        raise InputError(f"No group has a unit labelled {versus!r}.")
    return GroupResults(
        by, groups, partial(_compare_group, family, versus, options), progress, versus, pool, pared_down
    )


def _compare_group(family: str, versus: str | None, options: dict[str, Any], group: Table) -> Result:
    return compare(group, family, versus=versus if versus in group.labels else None, **options)


def model(
    table: Source,
    family: str,
    form: str = "collapsed",
    *,
    hyperprior: Hyperprior | str | None = None,
    population: str | None = None,
    likelihood: str | None = None,
    **table_options: Any,
) -> "pm.Model":
    """The PyMC model of a table, to sample or extend: "collapsed", "centred", "non-centred" or "flexible"."""
    from shrinklab import models

    source = _load(table, family, table_options, model)
    settings = SamplingSettings(
        None, Hyperprior.parse(hyperprior), population=population, likelihood=likelihood
    )
    data = source.exact_data if uses_exact(source, METHODS["mcmc"], settings) else source.data
    if has_slab(data, population):
        models.require_sparse(data, population, form)
        return models.sparse_model(data, hyperprior)
    if isinstance(data, Multilevel):
        require_plain_settings(data, settings)
        if form != "collapsed":
            raise NotApplicable(f"with {data.design_words} there is one model, and no {form!r} form of it")
        return models.multilevel_model(data, settings.hyperprior)
    if isinstance(chosen := population_of(data, population), Shaped) and form == "collapsed":
        return models.shaped_model(chosen, for_table(settings, source))
    if population not in (None, STANDARD.name):
        raise InputError(f"the {population} population has only the collapsed model, not {form!r}")
    if isinstance(chosen, Shaped):
        raise NotApplicable(f"this likelihood has only the collapsed model, not {form!r}")
    if form == "collapsed":
        return models.collapsed_model(data, hyperprior)
    if form in MODELS:
        return models.unit_level_model(data, hyperprior, centred=form == "centred")
    if form == "flexible" and isinstance(data, NaturalLikelihood):
        return models.flexible_model(data)
    raise InputError(f"the {family} family has no {form!r} model")


def example(name: str) -> pd.DataFrame:
    """A bundled data set; `shrinklab example` lists them."""
    return pd.read_csv(find_example(name).path)


def _load(
    table: Source | Table, family: str, keywords: dict[str, Any], caller: Callable[..., object] = shrink
) -> Table:
    options = options_from(keywords, caller)
    return table if isinstance(table, Table) else load_table(table, family, options)


def _refuse_ignored(method: str | Method, options: dict[str, object]) -> None:
    chosen = method if isinstance(method, Method) else METHODS.get(method)
    for name, value in options.items():
        if value is not None and chosen is not None and name not in chosen.reads:
            readers = ", ".join(each.name for each in METHODS.values() if name in each.reads)
            raise InputError(f"method {chosen.name!r} would ignore {name}, which is for {readers}")
