"""Which methods a comparison runs."""

from shrinklab.analytic.base import InputError
from shrinklab.analytic.families import forgoes_formulas
from shrinklab.analytic.inference.npmle import search_grid
from shrinklab.analytic.likelihoods.base import Likelihood, NaturalLikelihood
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.methods import Method, find_method
from shrinklab.analytic.multilevel.design import Multilevel
from shrinklab.analytic.populations.shapes import STANDARD
from shrinklab.analytic.settings import EXACT, Settings
from shrinklab.comparison.request import Request, listed_methods
from shrinklab.models.methods import METHODS, SAMPLED

_BOOTSTRAP_UNITS, _BOOTSTRAP_PRODUCTS = 10_000, 2_000_000
_FLEXIBLE_ROWS = 2_000
_LASSO_CELLS = 250_000
_SAMPLED_UNITS, _SAMPLED_ROWS = 1_000, 5_000
_SAMPLED_COVARIATES = 40  # each step of the sampler factors their cross-products
_NPMLE_POINTS, _NPMLE_CELLS = 1_500, 30_000_000


def essential(data: Likelihood, settings: Settings) -> list[str]:
    """The methods without which there is no verdict: the plug-in, its own full Bayes, and the recommended one."""
    usual = settings.population in (None, STANDARD.name) and settings.likelihood != EXACT
    return [data.plug_in if usual else "ml", "exact", "adaptive"]


def plan(data: Likelihood, request: Request) -> tuple[dict[str, Method], dict[str, str]]:
    """The methods to run, in the register's order and the user's own last; and why any is left out for its cost."""
    mcmc, settings = request.mcmc, request.settings
    asked = [find_method(each, data.name, METHODS) for each in listed_methods(request.methods)]
    names = [method.name for method in asked]
    if not mcmc and (sampled := [name for name in names if name in SAMPLED]):
        raise InputError(f"{sampled[0]} is sampled, so it cannot be asked for with --no-mcmc")
    if not names:
        names = [name for name, method in METHODS.items() if data.name in method.default_families]
        names = [name for name in names if mcmc or name not in SAMPLED]
        names = [name for name in names if METHODS[name].allows(settings.population)]
        names = [name for name in names if METHODS[name].allows_likelihood(settings.likelihood)]
    unnamed = [
        name for name in (*names, *(["mcmc"] if mcmc else [])) if name not in {each.name for each in asked}
    ]
    left_out = {
        name: f"too slow by default {cost}; name it in --methods to run it"
        for name in unnamed
        if (cost := _too_costly(name, data))
    }
    chosen = {"raw", *names, *essential(data, settings)}
    chosen |= {name for name, wanted in (("mcmc", mcmc), ("fixed", settings.prior is not None)) if wanted}
    chosen -= set(left_out)
    return {each.name: each for each in (*METHODS.values(), *asked) if each.name in chosen}, left_out


def _too_costly(name: str, data: Likelihood) -> str | None:
    slopes = data.slope_names if isinstance(data, Multilevel) else data.covariate_names
    if name == "mcmc" and len(slopes) > _SAMPLED_COVARIATES:
        return f"beyond {_SAMPLED_COVARIATES} covariates"
    if name == "mcmc" and isinstance(data, Multilevel):
        large = data.n_units > _SAMPLED_UNITS or data.members.work > _SAMPLED_ROWS
        return f"beyond {_SAMPLED_UNITS:,} units or {_SAMPLED_ROWS:,} rows of counts" if large else None
    if forgoes_formulas(data):
        return None  # each of these declines, with a better reason
    if name == "bootstrap" and data.simulated_size > _BOOTSTRAP_UNITS:
        return f"beyond {_BOOTSTRAP_UNITS:,} units or rows"
    if name == "bootstrap" and data.simulated_size * len(data.covariate_names) ** 2 > _BOOTSTRAP_PRODUCTS:
        return f"with {len(data.covariate_names):,} covariates"
    if name == "mcmc-flexible" and len(data.distinct()[0]) > _FLEXIBLE_ROWS:
        return f"beyond {_FLEXIBLE_ROWS:,} distinct rows"
    if (
        name in ("lasso", "elastic-net")
        and isinstance(data, Ridge)
        and data.n_units * data.n_rows > _LASSO_CELLS
    ):
        return "for so large a table"
    if name == "npmle":
        assert isinstance(data, NaturalLikelihood)
        rows = data.collapsed()[0]
        points = len(search_grid(rows))
        if points > _NPMLE_POINTS or points * rows.n_units > _NPMLE_CELLS:
            return f"with {points:,} points to search for {rows.n_units:,} distinct rows"
    return None
