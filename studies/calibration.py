"""Simulation-based calibration: if a model is right, a truth drawn from its prior ranks uniformly."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shrinklab.analytic.base import Array
from shrinklab.analytic.families import conjugate
from shrinklab.analytic.family import Nodes
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.likelihoods.base import Likelihood, NaturalLikelihood
from shrinklab.analytic.populations import flexible
from shrinklab.analytic.populations.free_form import FreeForm, relative_likelihoods
from shrinklab.models.methods import Sampled, fit
from shrinklab.models.settings import Sampler
from shrinklab.report import page
from shrinklab.studies import theory
from shrinklab.studies.commands import main
from shrinklab.studies.measures import exact_row, mean_row
from shrinklab.studies.sampler_tools import model_trials, uniformity
from shrinklab.studies.sampler_tools.recipes import DESIGNS, RECIPES
from shrinklab.studies.study import Cell, Experiment, Plot, Row, Study, grid, select

type Trial = tuple[Array, Array, int]  # the true `QUANTITIES`, their draws, and divergent transitions

ERROR_RATE = 0.01  # of the whole study, shared equally among its checks
UNITS, KEPT = 8, 49
# A model that ignored its data would pass on parameters alone; the misfit depends on the data too.
QUANTITIES = {"spread": page.BLUE, "mean or sigma": page.ORANGE, "unit": page.GREEN, "misfit": page.PINK}
FLEXIBLE_MEANS = {"normal": 0.3, "binomial": 0.3, "poisson": 2.0}  # of the pilot table
# Draws per chain and kept draw: enough that those kept are nearly independent.
THINNING = {"collapsed": 4, "flexible": 6, "non-centred": 6, "centred": 12}
CASE = ["kind", "family", "model", "hyperprior"]


def hyperprior_of(table: Likelihood, name: str) -> Hyperprior:
    """The mild prior keeps the spread away from zero, where centred models are known to fail."""
    other = RECIPES[table.name].other_prior
    if name == "default":
        return Hyperprior(other=other)
    return Hyperprior("log-normal", (model_trials.spread_at(table, 0.4), 0.5), other)


def draw_hyper(table: Likelihood, prior: Hyperprior, rng: np.random.Generator) -> tuple[float, float]:
    """The spread, and the mean or sigma."""
    first, *rest = prior.parameters
    if prior.kind == "relative-cauchy":
        spread = model_trials.spread_at(table, 0.5) * first * abs(rng.standard_cauchy())
    else:
        spread = rng.lognormal(np.log(first), rest[0])
    return spread, RECIPES[table.name].draw_other(table, rng)


def quantities(data: Likelihood, hyper: Iterable[Array | float], units: Array) -> Array:
    """`QUANTITIES` along the first axis, from two hyperparameters and (..., units) values."""
    return np.array([*hyper, units[..., 0], RECIPES[data.name].misfit(data, units)])


def sampler_for(model: str) -> tuple[Sampler, slice]:
    """The settings, and which of the pooled draws to keep."""
    step = 2 * THINNING[model]
    sampler = Sampler(chains=2, draws=KEPT * THINNING[model], tune=200, cores=1, retry=False)
    return sampler, slice(step - 1, None, step)


def parametric_trials(cell: Cell, rng: np.random.Generator, error: float = 1.0) -> Iterator[Trial]:
    """The fitted model's prior has its first parameter multiplied by `error`."""
    table, (sampler, kept) = model_trials.design(cell["family"], UNITS), sampler_for(cell["model"])
    prior = hyperprior_of(table, cell["hyperprior"])
    assumed = replace(prior, parameters=(error * prior.parameters[0], *prior.parameters[1:]))
    for seed in rng.integers(2**32, size=(cell["replicates"],)).tolist():
        hyper, truth, data = model_trials.draw_table(table, *draw_hyper(table, prior, rng), rng)
        if cell["model"] == "collapsed":
            estimate = fit(data, "mcmc", hyperprior=assumed, seed=seed, sampler=sampler)
            assert isinstance(estimate, Sampled) and estimate.nodes is not None
            population = conjugate(data)
            nodes = population.complete(estimate.nodes, np.arange(2 * sampler.draws)[kept], rng)
            run, units = estimate.runs[0], population.draw(nodes, slice(None), rng).T
            drawn = [population.reported(nodes.hyper)[name][0] for name in hyper]
        else:
            compiled = model_trials.compiled_unit_level(data, assumed, cell["model"])
            run = model_trials.sample_checking(compiled, sampler, seed, hyper)
            *drawn, units = (np.concatenate(run.draws(name))[kept] for name in (*hyper, "theta"))
        yield (
            quantities(data, hyper.values(), truth),
            quantities(data, drawn, units),
            run.diagnostics.divergences,
        )


def flexible_trials(cell: Cell, rng: np.random.Generator) -> Iterator[Trial]:
    """The components are placed from a pilot table and then held fixed, so that there is a prior."""
    import pymc as pm

    from shrinklab.models import compiling
    from shrinklab.models import flexible as model

    table, (sampler, kept) = model_trials.design(cell["family"], 5 * UNITS), sampler_for("flexible")
    mean = FLEXIBLE_MEANS[table.name]
    pilot = model_trials.draw_table(table, model_trials.spread_at(table, 0.3), mean, rng)[2]
    assert isinstance(pilot, NaturalLikelihood)
    kernel, fixed = flexible.components(pilot)[0], model.inputs(pilot)
    components = kernel.broadcast((1, 1, flexible.N_COMPONENTS))[0, 0]

    def moments(weights: Array) -> tuple[Array, Array]:
        centre = weights @ components.mean
        return weights @ (components.variance + components.mean**2) - centre**2, centre

    for weights in pm.draw(model.build(fixed)["weights"], cell["replicates"], random_seed=rng):
        truth = components[rng.choice(len(weights), table.n_units, p=weights)].draw(rng)
        data = pilot.simulate(truth, rng)
        likelihoods = relative_likelihoods(data, kernel, slice(None))[0]
        values = fixed | {"likelihoods": likelihoods, "row_counts": np.ones(table.n_units)}
        compiled = compiling.compiled_with(FreeForm, partial(model.build, values), values)
        run = model_trials.sample_checking(compiled, sampler, int(rng.integers(2**32)), ["weights"])
        drawn = np.concatenate(run.draws("weights"))[kept]
        population = FreeForm(data, kernel, discrete=False)
        units = [
            population.draw(Nodes.equal({"shares": one}), slice(None), rng) for one in drawn[:, None, :, None]
        ]
        yield (
            quantities(data, moments(weights), truth),
            quantities(data, moments(drawn), np.hstack(units).T),
            run.diagnostics.divergences,
        )


def simulate(cell: Cell, rng: np.random.Generator, error: float = 1.0) -> Iterator[Row]:
    model = cell["model"]
    trials = flexible_trials(cell, rng) if model == "flexible" else parametric_trials(cell, rng, error)
    truths, draws, divergences = map(np.array, zip(*trials, strict=True))
    if not np.isfinite(draws).all():
        raise FloatingPointError("some draws are not finite, so the truth has no rank")
    yield mean_row(model, "runs with a divergence", divergences > 0)
    for quantity, ranks in zip(QUANTITIES, uniformity.ranks(truths, draws, rng).T, strict=True):
        yield exact_row(model, "p-value", uniformity.p_value(ranks, KEPT + 1), quantity=quantity)
        for rank in range(KEPT):
            yield mean_row(model, "share at or below", ranks <= rank, quantity=quantity, rank=rank)


def level(table: pd.DataFrame) -> float:
    """The error rate of each check, by Bonferroni's rule."""
    return ERROR_RATE / max(len(select(table, kind="models", measure="p-value")), len(QUANTITIES))


def verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """One row per model: its smallest p-value, and whether it passes."""
    smallest = select(table, measure="p-value").groupby(CASE, sort=False)["value"].min()
    runs = select(table, measure="runs with a divergence").set_index(CASE)
    return pd.DataFrame(
        {
            "tables": runs["replicates"],
            "runs with a divergence": runs["value"],
            "smallest p-value": smallest,
            "passes": smallest > level(table),
        }
    )


def draw_ranks(rows: pd.DataFrame, error_rate: float) -> Figure:
    cases, uniform = rows.groupby(CASE, sort=False), np.arange(1, KEPT + 1) / (KEPT + 1)
    columns = min(len(cases), 4 if len(cases) % 4 == 0 else 3)
    lines = -(-len(cases) // columns)
    figure = Figure(figsize=(8.5, 1.1 + 2 * lines))
    for place, ((_, family, model, prior), case) in enumerate(cases, 1):
        axes = figure.add_subplot(lines, columns, place, sharey=figure.axes[0] if place > 1 else None)
        lower, upper = uniformity.band(int(case["replicates"].iloc[0]), KEPT + 1, error_rate)
        axes.fill_between(uniform, lower - uniform, upper - uniform, color="#E4E4E4", label="band")
        for quantity, colour in QUANTITIES.items():
            shares = select(case, quantity=quantity)["value"]
            axes.plot(uniform, shares - uniform, color=colour, linewidth=1.2, label=quantity)
        axes.set(title=f"{family}, {model}\n{prior} prior", xlim=(0, 1), xticks=[0, 0.5, 1])
        axes.tick_params(labelleft=(place - 1) % columns == 0)
    figure.supxlabel("Rank of the truth among the draws, as a fraction")
    figure.supylabel("Rank ECDF less uniform")
    theory.legend_above(figure, columns=5)
    return figure


def figures(table: pd.DataFrame) -> Iterator[Plot]:
    shares = select(table, measure="share at or below")
    right = select(shares, kind="models")
    collapsed = right["model"] == "collapsed"
    key = f"If all models are right, any line leaves its band with probability at most {ERROR_RATE:.0%}."
    for name, rows, caption in (
        ("collapsed", right[collapsed].sort_values("hyperprior", kind="stable"), f"Collapsed models. {key}"),
        ("other_models", right[~collapsed], f"Unit-level and flexible models. {key}"),
        ("wrong_model", select(shares, kind="wrong"), "Wrong on purpose: the spread's prior is halved."),
    ):
        if len(rows):
            yield Plot(name, draw_ranks(rows, level(table)), caption)


def failures(table: pd.DataFrame) -> Iterator[str]:
    for row in select(verdicts(table).reset_index(), kind="models", passes=False).itertuples():
        yield f"The {row.family} {row.model} model fails calibration under the {row.hyperprior} hyperprior."


def findings(table: pd.DataFrame) -> Iterator[str]:
    found = verdicts(table).reset_index()
    right, wrong = (select(found, kind=kind) for kind in ("models", "wrong"))
    failed = [f"{row.family} {row.model}" for row in right.itertuples() if not row.passes]
    outcome = f"FAILS for {', '.join(failed)}" if failed else f"passes for all {len(right)} models and priors"
    if len(right):
        yield (
            f"Calibration {outcome}, at a family-wise error rate of {ERROR_RATE:.0%}. The smallest of "
            f"{len(right) * len(QUANTITIES)} p-values is {right['smallest p-value'].min():.2g}; one of "
            f"{level(table):.2g} or less fails."
        )
    if len(wrong):
        yield (
            f"The test rejects {(~wrong['passes']).sum()} of {len(wrong)} models that are wrong on purpose. "
            "Smaller errors can pass: the bands show how small."
        )


def cases(model: str, hyperprior: str, replicates: int, *families: str) -> list[Cell]:
    """By default, for every family that has this model."""
    chosen = families or [family for family, recipe in RECIPES.items() if model in recipe.forms]
    return grid(family=chosen, model=model, hyperprior=hyperprior, replicates=replicates)


STUDY = Study(
    name="calibration",
    title="Calibration of the PyMC models",
    aim="Check that each PyMC model, as it is sampled, gives the posterior that it claims to.",
    data=f"Hyperparameters are drawn from a proper prior, then {UNITS} units, then their data. "
    f"{DESIGNS} default: the spread is half-Cauchy, as in every fit. mild: the spread is "
    "log-normal with log sd 0.5, about a shrinkage of 0.4. In both, mu is N(0, 2^2), the binomial mean "
    "Beta(2, 4), a typical expected Poisson count beta prime(6, 3), and sigma^2 scaled inverse "
    f"chi-square(6, 1). The flexible model has {5 * UNITS} units, its own prior, and fixed components.",
    methods=f"NUTS with two chains, thinned to {KEPT} draws. Runs are never retried, and those that diverge "
    "are kept. The wrong models assume a spread half as large as the one simulated.",
    measures="The rank of the truth among the draws for the spread (tau, concentration, shape, penalty, or "
    "the flexible prior's variance), the mean or sigma, the first unit, and the units' squared misfit to the "
    "data. Each has an exact test of uniformity over its whole distribution function.",
    experiments={
        "models": Experiment(
            {
                "quick": cases("collapsed", "default", 60)
                + cases("non-centred", "mild", 60, "normal")
                + cases("centred", "mild", 60, "binomial")
                + cases("flexible", "own", 30, "poisson"),
                "full": cases("collapsed", "default", 300)
                + cases("collapsed", "mild", 150)
                + cases("non-centred", "mild", 150)
                + cases("centred", "mild", 150)
                + cases("flexible", "own", 100, *FLEXIBLE_MEANS),
            },
            simulate,
        ),
        "wrong": Experiment(
            {"quick": cases("collapsed", "mild", 60, "normal"), "full": cases("collapsed", "mild", 80)},
            partial(simulate, error=0.5),
        ),
    },
    figures=figures,
    findings=findings,
    failures=failures,
    any_subset=True,
    quoted_in="model-checks.md",
    tables=lambda table: {"Each model's verdict": verdicts(table)},
)

if __name__ == "__main__":
    main(__file__)
