"""One table whose units nest in clusters, or are made of individuals' rows, or both.

To the rest of the package it is a likelihood of units: `units` says what each would give by itself.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, InputError, NotApplicable
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.likelihoods.arms.base import TwoArms
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.likelihoods.bases import balanced_design
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.likelihoods.case_mix import CaseMixBinomial
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.likelihoods.poisson import Poisson
from shrinklab.analytic.mixture import Units
from shrinklab.analytic.multilevel import identified
from shrinklab.analytic.multilevel.best_fit import Best, best_fit, first_look
from shrinklab.analytic.multilevel.counted import Counted, Events, Successes
from shrinklab.analytic.multilevel.members import Means, Members, Tabulated
from shrinklab.analytic.multilevel.settling import Layout, Settled
from shrinklab.analytic.numerics.threads import on_one_thread
from shrinklab.analytic.scales import LINE

# Where the link of the mean outcome at the case mix is tabulated; beyond, it runs parallel to the level.
LEVELS = np.linspace(-20, 20, 401)


@dataclass(frozen=True)
class Basis:
    """The fit works with the uncorrelated covariates (x - origin) @ matrix, of mean 0 and sd 1."""

    origin: Array
    matrix: Array

    @classmethod
    def of(cls, covariates: Array, names: Sequence[str]) -> Self:
        to_user = balanced_design(covariates[None], np.ones((1, len(covariates))), names)[1]
        return cls(covariates.mean(axis=0), to_user[0, 1:, 1:])

    @property
    def to_user(self) -> Array:
        """From the working coefficients, the trend's among them, to the intercept and the slopes."""
        slopes = np.pad(self.matrix, ((0, 0), (1, 1)))
        return np.vstack([np.eye(1, slopes.shape[1]) - self.origin @ slopes, slopes])


@dataclass(frozen=True)
class CaseMix:
    """A unit of level t at the working `covariates` has a mean outcome whose link is t + bend(t)."""

    covariates: Array
    bend: Array  # at `LEVELS`

    def linked(self, levels: Array) -> Array:
        return levels + np.interp(levels, LEVELS, self.bend) if self.bend.any() else levels

    def level_of(self, linked: Array) -> Array:
        return linked - np.interp(linked, LEVELS + self.bend, self.bend)


class Multilevel(UnitLikelihood):
    """A subclass sets `members`, `clusters`, `slope_names` and `informative`, and gives `units` and `basis`."""

    members: Members  # with the user's covariates
    clusters: Index | None  # each unit's, from 0 without gaps
    slope_names: tuple[str, ...]

    def _store_clusters(self, clusters: ArrayLike | None, count: int) -> None:
        self.shape, self.frequency = (count,), np.ones((1, count))
        self.clusters = None if clusters is None else codes_of(clusters, count, "cluster", "unit")

    @cached_property
    @abstractmethod
    def units(self) -> UnitLikelihood: ...

    @cached_property
    @abstractmethod
    def basis(self) -> Basis: ...

    def case_mix(self, coefficients: Array, covariance: Array | None = None) -> CaseMix:
        """Where units are compared, if they have no covariates of their own, under coefficients with these moments."""
        return CaseMix(np.zeros(len(self.slope_names)), np.zeros(len(LEVELS)))

    @cached_property
    def layout(self) -> Layout:
        clusters = np.zeros(self.n_units, dtype=np.intp) if self.clusters is None else self.clusters
        return Layout(
            self.members.in_basis(self.basis.origin, self.basis.matrix), clusters, np.zeros(self.n_units)
        )

    @property
    def spread_names(self) -> tuple[str, ...]:
        """The sds that are to be learnt."""
        return ("tau",) if self.clusters is None else ("tau", "tau_cluster")

    @cached_property
    def first_look(self) -> Settled:
        return first_look(self.layout)

    @on_one_thread
    def best(self, *, restricted: bool) -> Best:
        return best_fit(self.layout, self.spread_names, self.first_look, restricted=restricted)

    @cached_property
    def pilot(self) -> Best:
        """The usual plug-in, from which full Bayes starts."""
        self.require_estimable()
        return self.best(restricted=self.layout.members.is_normal)

    def require_estimable(self) -> None:
        if self._obstacle:
            raise NotApplicable(self._obstacle)

    @cached_property
    def _obstacle(self) -> str:
        try:
            self._check()
        except NotApplicable as reason:
            return str(reason)
        return ""

    def _check(self) -> None:
        identified.require_spreads(self.layout, self.informative[0], clustered=self.clusters is not None)

    def require_maximum(self) -> None:
        if isinstance(self.members, Counted):
            identified.require_mixed_unit(self.members)

    @property
    def location_is_pooled(self) -> bool:
        return self.scale is LINE and not self.slope_names

    @property
    def population_name(self) -> str:
        return LINE.name

    @property
    def independence(self) -> str:
        return "independent units" if self.clusters is None else "independent clusters"

    # What each unit would give by itself.

    @cached_property
    def raw(self) -> Array:  # type: ignore[override]
        return self.units.raw

    @cached_property
    def precision(self) -> Array:  # type: ignore[override]
        return self.units.precision

    @property
    def log_reference(self) -> Array:
        return self.units.log_reference

    def log_likelihood(self, theta: Array, units: Units) -> Array:
        return self.units.log_likelihood(theta, units)

    def unit_variance(self, theta: Array) -> Array:
        return self.scale.stretch(theta)

    def unshrunk(self) -> tuple[Array, Array, tuple[Kernel, Kernel]]:
        return self.units.unshrunk()

    def dispersion(self) -> tuple[Array, Array, Array]:
        return self.units.dispersion()

    def table(self, index: int) -> Self:
        return self

    def select(self, units: Index, frequency: Array | None = None) -> UnitLikelihood:  # type: ignore[override]
        return self.units.select(units, frequency)

    def unobserved(self) -> UnitLikelihood:  # type: ignore[override]
        return self.units.unobserved()


class Clustered(Multilevel):
    """The `units` of any one table, with each one's cluster."""

    def __init__(self, units: UnitLikelihood, clusters: ArrayLike) -> None:
        if len(units.shape) > 1 or (units.frequency != 1).any():
            raise InputError("clusters are for one table at a time, with one row for each unit")
        self._units, self.members = units, members_of(units)
        self._store_clusters(clusters, units.n_units)
        self.name, self.measure, self.scale, self.plug_in = (
            units.name,
            units.measure,
            units.scale,
            units.plug_in,
        )
        self.no_effect, self.size_label, self.too_alike = units.no_effect, units.size_label, units.too_alike
        self.informative, self.covariates = units.informative, units.covariates
        self.slope_names = self.covariate_names = units.covariate_names

    @cached_property
    def units(self) -> UnitLikelihood:
        return self._units

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.covariates[0, self.informative[0]], self.slope_names)

    @property
    def design_words(self) -> str:
        return "clusters"

    @property
    def size(self) -> Array:
        return self.units.size

    def _check(self) -> None:
        self.units.require_estimable()
        if isinstance(self.units, TwoArms) and self.units.needs_weak_prior:
            raise NotApplicable(
                "too few trials have no zero cell to bound the ratio within clusters; leave out --cluster"
            )
        if isinstance(self.members, Counted):
            identified.require_events(self.members)
        super()._check()

    def simulate(self, truth: ArrayLike, rng: np.random.Generator) -> Self:
        assert self.clusters is not None
        return type(self)(self.units.simulate(truth, rng), self.clusters)


def codes_of(labels: ArrayLike, count: int, group: str, member: str) -> Index:
    """Each label's place in the order of first appearance."""
    values = np.asarray(labels)
    if values.shape != (count,):
        raise InputError(f"give one {group} for each {member}")
    whole = values.dtype.kind in "iu" and count and values.min() == 0 == values[0]
    if whole and (np.diff(np.maximum.accumulate(values)) <= 1).all():
        return values.astype(np.intp, copy=False)
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


@singledispatch
def members_of(units: UnitLikelihood) -> Members:
    """One table's units, as the multilevel fit takes them."""
    raise NotApplicable(f"the {units.name} family takes no clusters")


@members_of.register
def _(units: Multilevel) -> Members:
    return units.members


@members_of.register
def _(units: Normal) -> Members:
    return Means(units.covariates[0], units.raw[0], units.precision[0])


@members_of.register
def _(units: TwoArms) -> Members:
    return Tabulated(units.covariates[0], units.curves, np.concatenate([units.raw, units.precision]))


@members_of.register
def _(units: Binomial | Poisson) -> Counted:
    kind, covariates = Successes if isinstance(units, Binomial) else Events, units.covariates[0]
    lengths, nothing = np.ones(units.n_units, dtype=np.intp), np.zeros(units.n_units)
    return kind(covariates, lengths, units.events[0], units.precision[0], nothing, 0 * covariates.T)


@members_of.register
def _(units: CaseMixBinomial) -> Members:
    plain = members_of(units.unadjusted)
    assert isinstance(plain, Counted)
    return replace(plain, offsets=np.log(units.risk[0]))
