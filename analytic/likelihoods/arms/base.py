"""The log of a ratio between two arms, by the likelihood of their counts. Nothing is added to a cell."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array, Mask, NotApplicable
from shrinklab.analytic.hyperprior import DEFAULT, Hyperprior
from shrinklab.analytic.kernels import Bell, Kernel
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.likelihoods.checks import require, require_counts
from shrinklab.analytic.likelihoods.curves import (
    FINE,
    MIDDLING,
    QUICK,
    WINDOW_CENTRES,
    Curves,
    Rule,
    windows_for,
)
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.mixture import Units
from shrinklab.analytic.numerics.special import log_choose
from shrinklab.analytic.scales import LINE

# A trial with a zero cell bounds its ratio on one side only. With fewer trials than this that bound it on both,
# the default hyperprior leaves such a trial's posterior with no variance; with none, there is no posterior.
FEWEST_BOUNDED = 3
# Then the pooled ratio is within this factor of 1, and tau is under 2, each with prior probability 0.95.
WIDEST_POOLED_RATIO = 250
WEAK_PRIOR = Hyperprior(
    "half-normal", (1.0,), other=(0.0, float(np.log(WIDEST_POOLED_RATIO) / special.ndtri(0.975)))
)
_SHORTCUT = "--likelihood normal adds 0.5 to the cells instead, which biases the answer"


class TwoArms(UnitLikelihood):
    """A subclass gives one ratio's likelihood from the `cells` a, b, c, d: events and non-events in each arm."""

    name = "normal"
    columns = ("events1", "n1", "events2", "n2")
    measure = "estimate"
    takes_covariates = True
    scale = LINE
    no_effect = 0.0
    parts_per_prior = len(WINDOW_CENTRES)
    densities = "two-arms"
    # More priors than this are a sample, whose own error is far above a rough rule's.
    most_fine_priors = 64

    def __init__(
        self,
        events1: ArrayLike,
        n1: ArrayLike,
        events2: ArrayLike,
        n2: ArrayLike,
        covariates: ArrayLike | None = None,
        covariate_names: Sequence[str] = (),
    ) -> None:
        a, first, c, second = self.store(events1=events1, n1=n1, events2=events2, n2=n2)
        for name, values in self.arrays.items():
            require_counts(values, name)
        require((a <= first) & (c <= second), "an arm has more events than members")
        self.cells = np.stack([a, first - a, c, second - c])
        self.informative = (first > 0) & (second > 0) & self.informs(*self.cells)
        self.arrays["size"] = first * second / np.maximum(first + second, 1)
        # The normal approximation only says where to look, and how large a typical standard error is.
        estimate, variance = self.approximation(*self.cells + 0.5)
        se = np.where(self.informative, np.sqrt(variance), np.inf)
        self.rough = Normal(estimate.reshape(self.shape), se.reshape(self.shape), covariates, covariate_names)
        self.raw, self.precision = self.rough.raw, self.rough.precision
        self.store_covariates(covariates, covariate_names)

    @staticmethod
    @abstractmethod
    def informs(a: Array, b: Array, c: Array, d: Array) -> Mask:
        """The trials that say something of the ratio."""

    @staticmethod
    @abstractmethod
    def approximation(a: Array, b: Array, c: Array, d: Array) -> tuple[Array, Array]:
        """The log ratio and its variance, from cells above 0."""

    @staticmethod
    @abstractmethod
    def risks(theta: Array, a: Array, b: Array, c: Array, d: Array) -> tuple[Array, Array]:
        """The two arms' likeliest risks, if the log ratio is theta."""

    @classmethod
    @abstractmethod
    def log_support(cls, theta: Array, a: Array, b: Array, c: Array, d: Array) -> Array:
        """The log-likelihood at theta, less that at no effect."""

    @property
    @abstractmethod
    def bounded(self) -> Mask:
        """The trials whose likelihood falls away on both sides."""

    @property
    def size(self) -> Array:
        return self.arrays["size"]

    def unit_variance(self, theta: Array) -> Array:
        return np.ones_like(theta)

    def log_likelihood(self, theta: Array, units: Units) -> Array:
        return self._log_likelihood(theta, self.cells[:, :, units, None], self.informative[:, units, None])

    def _log_likelihood(self, theta: Array, cells: Array, seen: Mask) -> Array:
        """Given the trial's total events. With no effect, they fall in the two arms by the hypergeometric law."""
        a, b, c, d = np.where(seen, cells, 1.0)
        no_effect = log_choose(a, b) + log_choose(c, d) - log_choose(a + c, b + d)
        return np.where(seen, no_effect + self.log_support(theta, a, b, c, d), 0.0)

    def simulate(self, truth: ArrayLike, rng: np.random.Generator) -> Self:
        """Each trial expects as many events as it had."""
        cells = self.cells.reshape(4, *self.shape)
        risks = self.risks(
            np.asarray(truth, dtype=float), *np.where(self.informative.reshape(self.shape), cells, 1)
        )
        arrays = {}
        for arm, (events, rest), risk in zip("12", (cells[:2], cells[2:]), risks, strict=True):
            drawn = rng.binomial((events + rest).astype(np.int64), risk.clip(0, 1))
            arrays["events" + arm] = np.where(self.informative.reshape(self.shape), drawn, events)
            arrays["n" + arm] = events + rest
        shared = len(self.covariates) == 1
        return self.like(arrays, self.covariates[0] if shared else self.covariates.reshape(*self.shape, -1))

    def like(self, arrays: dict[str, Array], covariates: Array) -> Self:
        events1, n1, events2, n2 = (arrays[name] for name in self.columns)
        given = covariates if covariates.shape[-1] else None
        return type(self)(events1, n1, events2, n2, given, self.covariate_names)

    def collapsed(self) -> tuple[Self, Array]:
        """Rare events make many trials alike. The rows keep their curves, which are slow to tabulate."""
        seen = np.flatnonzero(self.informative[0])
        rows = np.column_stack([self.cells[:, 0].T, self.covariates[0]])[seen]
        _, examples, counts = np.unique(rows, axis=0, return_index=True, return_counts=True)
        distinct = self.select(seen[examples])
        distinct.curves = self.curves.take(seen[examples])
        return distinct, counts.astype(float)

    def binned(self) -> tuple[Self, Array]:
        """These rows only place a search or weigh a sample, so the rough rule serves however few the priors."""
        rows, counts = self.collapsed()
        rows.most_fine_priors = 0
        return rows, counts

    # What zero cells leave open.

    @cached_property
    def needs_weak_prior(self) -> bool:
        too_few = self.bounded.sum(axis=1) < FEWEST_BOUNDED + len(self.covariate_names)
        return bool((too_few & (self.informative & ~self.bounded).any(axis=1)).any())

    def usable(self, hyperprior: Hyperprior) -> Hyperprior:
        if not self.needs_weak_prior:
            return hyperprior
        if hyperprior == DEFAULT:
            return WEAK_PRIOR
        return replace(hyperprior, other=hyperprior.other or WEAK_PRIOR.other)

    def require_estimable(self) -> None:
        if (fewest := int(self.informative.sum(axis=1).min())) < 2:
            raise NotApplicable(
                "the spread of a ratio needs at least 2 trials with events, and for an odds ratio non-events too; "
                f"the table has {fewest}. --measure risk-difference uses every trial; {_SHORTCUT}"
            )
        super().require_estimable()
        if not self.covariate_names:
            return
        for table in self.tables():
            known = table.covariates[0, table.bounded[0]]
            if not len(known) or np.linalg.matrix_rank(known - known[0]) < known.shape[1]:
                raise NotApplicable(
                    "too few trials have events in both arms to bound the covariates' slopes. Drop a covariate or "
                    f"join its levels; {_SHORTCUT}"
                )

    def require_maximum(self) -> None:
        if not self.bounded.any(axis=1).all():
            raise NotApplicable(
                "every trial has a zero cell, so the likelihood need have no maximum. Full Bayes has an answer"
            )

    # A prior meets the data.

    @cached_property
    def curves(self) -> Curves:
        """Of every table's trials in turn."""
        cells, seen = self.cells.reshape(4, -1, 1), self.informative.reshape(-1, 1)
        return Curves.tabulate(
            lambda theta, rows: self._log_likelihood(theta, cells[:, rows], seen[rows]),
            self.raw.ravel(),
            np.where(self.informative, self.rough.se, 1.0).ravel(),
        )

    def _under(self, prior: Kernel, units: Units, centres: Array, rough: Rule) -> Array:
        """`Curves.integrate`, as (results, tables, units, components). The `rough` rule serves a sample of priors."""
        rows = np.arange(self.raw.size).reshape(self.raw.shape)[:, units, None]
        seen, rows, mean, sd = np.broadcast_arrays(
            self.informative[:, units, None], rows, prior.mean, np.sqrt(prior.variance)
        )
        rule, count = FINE if mean.shape[-1] <= self.most_fine_priors else rough, len(centres)
        found = np.zeros((1 + 3 * count, *mean.shape))
        if count:
            # A trial that says nothing keeps its prior.
            found[1 : 1 + count], found[1 + count : -count], found[-count:] = 1 / count, mean, sd
        found[:, seen] = self.curves.integrate(
            rows[seen], mean[seen], sd[seen], rule, windows_for(rule, centres)
        )
        return found

    def log_marginal(self, prior: Kernel, units: Units) -> Array:
        return self._under(prior, units, np.empty(0), QUICK)[0]

    def update(self, prior: Kernel, units: Units) -> Kernel:
        _, _, mean, sd = self._under(prior, units, np.zeros(1), QUICK)
        return Bell(mean, sd)

    def posterior_parts(self, weights: Array, prior: Kernel, units: Units) -> tuple[Array, Kernel]:
        shares, mean, sd = np.split(self._under(prior, units, WINDOW_CENTRES, MIDDLING)[1:], 3)
        shares, mean, sd = (np.concatenate(each, axis=-1) for each in (shares * weights, mean, sd))
        return shares, Bell(mean, sd)
