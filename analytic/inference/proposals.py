"""Mixtures of Student t distributions to draw from, and how they are refitted to weighted draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array
from shrinklab.analytic.numerics.arrays import evenly_weighted

_DF = 6.0
_MOST_PARTS = 12
_LEAST_SHARE = 0.01
_FITTED_DRAWS = 2500
_FITTING_ROUNDS = 2


@dataclass(frozen=True)
class Proposal:
    shares: Array
    centres: Array  # (parts, coordinates)
    scatters: Array  # (parts, coordinates, coordinates)

    @cached_property
    def _roots(self) -> Array:
        return np.linalg.cholesky(self.scatters * (1 + 1e-9 * np.eye(self.centres.shape[1])))

    @cached_property
    def _whiteners(self) -> Array:
        return np.linalg.inv(self._roots)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """As (coordinates, count), in pairs that mirror each other about their part's centre."""
        part = evenly_weighted(self.shares, count // 2, rng.random())
        noise = rng.standard_normal((len(part), self.centres.shape[1]))
        noise *= np.sqrt(_DF / rng.chisquare(_DF, len(part)))[:, None]
        offsets = np.matvec(self._roots[part], noise)
        return np.concatenate([self.centres[part] + offsets, self.centres[part] - offsets]).T

    def _log_parts(self, x: Array) -> Array:
        size = len(x)
        standard = self._whiteners @ (x - self.centres[..., None])
        constant = (
            special.gammaln((_DF + size) / 2) - special.gammaln(_DF / 2) - size / 2 * np.log(_DF * np.pi)
        )
        volumes = np.log(np.diagonal(self._roots, 0, 1, 2)).sum(axis=1)
        falls = (_DF + size) / 2 * np.log1p(np.einsum("pij,pij->pj", standard, standard) / _DF)
        return (np.log(self.shares) + constant - volumes)[:, None] - falls

    def log_density(self, x: Array) -> Array:
        return log_sum(self._log_parts(x))

    def refitted(self, x: Array, log_weights: Array, rng: np.random.Generator) -> "Proposal":
        """A few rounds of EM on weighted draws, with one more part where the weight is largest."""
        size = len(x)
        weights = _flattened(log_weights, least_effective=5 * size)
        chosen, copies = np.unique(evenly_weighted(weights, _FITTED_DRAWS, rng.random()), return_counts=True)
        proposal, points, shares = self, x[:, chosen], copies / _FITTED_DRAWS
        if (
            len(self.shares) < _MOST_PARTS
            and effective_size(np.exp(log_weights - log_weights.max())) < len(weights) / 2
        ):
            proposal = self._with_part_at(x[:, log_weights.argmax(), None])
        for _ in range(_FITTING_ROUNDS):
            logs = proposal._log_parts(points)
            masses = np.exp(logs - log_sum(logs)) * shares
            kept = masses.sum(axis=1) > _LEAST_SHARE
            masses, totals = masses[kept], masses[kept].sum(axis=1)
            centres = masses @ points.T / totals[:, None]
            gaps = points - centres[..., None]
            scatters = (gaps * masses[:, None]) @ gaps.mT / totals[:, None, None]
            # Few draws say little of a covariance, so the old one counts for as many as it has rows.
            trust = (1 / (1 + size * (masses**2).sum(axis=1) / totals**2))[:, None, None]
            scatters = trust * scatters + (1 - trust) * proposal.scatters[kept]
            proposal = Proposal(totals / totals.sum(), centres, scatters)
        return proposal

    def _with_part_at(self, point: Array) -> "Proposal":
        nearest = self.scatters[self._log_parts(point).argmax()]
        return self.mixed_with(Proposal(np.ones(1), point.T, nearest[None]), 1 / (len(self.shares) + 1))

    def mixed_with(self, other: "Proposal", share: float) -> "Proposal":
        return Proposal(
            np.concatenate([self.shares * (1 - share), other.shares * share]),
            np.concatenate([self.centres, other.centres]),
            np.concatenate([self.scatters, other.scatters]),
        )


def log_sum(logs: Array) -> Array:
    """Over the first axis; SciPy's `logsumexp` takes several times as long on small arrays."""
    highest = logs.max(axis=0)
    return highest + np.log(np.exp(logs - highest).sum(axis=0))


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _flattened(log_weights: Array, least_effective: float) -> Array:
    """The weights, raised to a power under 1 if that is what it takes to have enough to fit to."""
    relative = log_weights - log_weights.max()
    for power in 0.7 ** np.arange(40):
        weights = np.exp(power * relative)
        if effective_size(weights) >= least_effective:
            break
    return weights
