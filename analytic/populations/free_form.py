"""A population of unknown form: fixed components, and only their shares to learn."""

from functools import partial

import numpy as np

from shrinklab.analytic.base import Array, NotApplicable
from shrinklab.analytic.family import Nodes, Parameter
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.likelihoods.base import Likelihood, NaturalLikelihood
from shrinklab.analytic.mixture import Mixture, Units
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.numerics.floors import LOG_LIMIT
from shrinklab.analytic.populations.base import Population
from shrinklab.analytic.populations.fitted import FittedPopulation, Trend

_PRODUCT_CELLS = 1 << 20


class FreeForm(Population[NaturalLikelihood]):
    """`components` is (tables, 1, components). Nodes hold "shares", as (tables, components, nodes)."""

    def __init__(self, data: NaturalLikelihood, components: Kernel, *, discrete: bool) -> None:
        super().__init__(data)
        self.components, self.discrete = components, discrete

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return ()

    def fitted(self, nodes: Nodes) -> FittedPopulation:
        # A new unit's prior is linear in the shares, so their mean keeps all the doubt about them.
        shares, one = nodes.hyper["shares"].mean(axis=-1, keepdims=True), np.ones((self.data.n_tables, 1))
        components, flat = self.components.each(np.matrix_transpose), Trend(np.empty((len(one), 0, 1)))
        return FittedPopulation(one, shares, components, flat, discrete=self.discrete)

    def posterior(self, nodes: Nodes) -> Mixture:
        shares = nodes.hyper["shares"]
        if shares.shape[-1] == 1:
            return self.fitted(nodes).update(self.data)
        return Mixture(self.data.shape, shares.shape[1], partial(self._averaged_parts, shares))

    def _averaged_parts(self, draws: Array, units: Units) -> tuple[Array, Kernel]:
        likelihoods = relative_likelihoods(self.data, self.components, units)
        shares = np.empty(likelihoods.shape)
        for block in blocks(likelihoods.shape[1], draws[:, 0].size, cells=_PRODUCT_CELLS):
            part = likelihoods[:, block]
            shares[:, block] = part * ((1 / (part @ draws)) @ draws.mT) / draws.shape[-1]
        return shares, self.data.update(self.components, units)

    def shrinkage(self, nodes: Nodes, units: Units) -> Array:
        raise NotApplicable("this method has no shrinkage factor")

    def draw(self, nodes: Nodes, units: Units, rng: np.random.Generator) -> Array:
        shares, likelihoods = (
            nodes.hyper["shares"][0],
            relative_likelihoods(self.data, self.components, units)[0],
        )
        total = likelihoods @ shares
        target = total * rng.random(total.shape)
        chosen, below = np.zeros(target.shape, dtype=np.intp), np.zeros(target.shape)
        for likelihood, share in zip(likelihoods.T[:-1], shares[:-1], strict=True):
            below += likelihood[:, None] * share
            chosen += below < target
        updated = self.data.update(self.components, units).broadcast((1, *likelihoods.shape))
        return updated[0, np.arange(len(target))[:, None], chosen].draw(rng)


def relative_likelihoods(data: NaturalLikelihood, kernel: Kernel, units: Units) -> Array:
    """Each unit's marginal likelihood under each component, over its largest."""
    logs = data.log_marginal(kernel, units)
    return np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -LOG_LIMIT))


def require_no_covariates(data: Likelihood) -> None:
    if data.covariate_names:
        raise NotApplicable("a prior of unknown shape is not fitted with covariates")
