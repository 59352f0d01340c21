"""The hyperparameters' prior densities at their draws, for power-scaling checks."""

import numpy as np
from scipy import special

from shrinklab.analytic.binomial import Binomial
from shrinklab.analytic.counts import mean_shapes
from shrinklab.analytic.family import Family, Hyper, Nodes
from shrinklab.analytic.normal import Normal
from shrinklab.analytic.poisson import Poisson
from shrinklab.analytic.ridge import Ridge


def log_priors(data: Family, nodes: Nodes) -> Hyper:
    """For one table's completed nodes: densities of the reported values, up to constants. Flat ones are left out."""
    # The spread is an exponential of u in every family, so two points give u and the Jacobian is 1 / spread.
    ((name, (at_zero, at_one)),) = data.spread_at(np.zeros(2, dtype=np.intp), np.arange(2.0)).items()
    u = np.log(nodes.hyper[name] / at_zero) / np.log(at_one / at_zero)
    spread = data.reported(nodes.hyper)[data.spread_name]
    density = nodes.hyperprior.log_density(u, data.log_reference[0]) - np.log(spread)
    return {data.spread_name: density} | _other(data, nodes)


def _other(data: Family, nodes: Nodes) -> Hyper:
    values, given = nodes.hyper, nodes.hyperprior.other
    if isinstance(data, Normal) and given is not None:
        return {"mu": -(((values["mu"] - given[0]) / given[1]) ** 2) / 2}
    if isinstance(data, Binomial):
        a, b = mean_shapes(nodes.hyperprior)
        return {"mean": special.xlogy(a - 1, values["mean"]) + special.xlog1py(b - 1, -values["mean"])}
    if isinstance(data, Poisson):
        (a, b), typical_count = mean_shapes(nodes.hyperprior), values["mean"] * data.typical_size[0]
        return {"mean": special.xlogy(a - 1, typical_count) - (a + b) * np.log1p(typical_count)}
    if isinstance(data, Ridge):
        df, scale = given or (0.0, 0.0)
        return {"sigma": -(df + 1) * np.log(values["sigma"]) - df * (scale / values["sigma"]) ** 2 / 2}
    return {}
