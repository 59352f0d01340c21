"""Full Bayes over several candidate populations of one table, by adaptive importance sampling.

Each candidate is sampled in rounds, from a proposal that starts at its modes and is refitted to its draws.
Draws are weighted against the mixture of all its proposals so far, which also gives its evidence. Each new
round goes to the candidate that adds most to the error of some probe units' means, until that is small.
"""

from dataclasses import dataclass

import numpy as np

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.inference.modes import Modes
from shrinklab.analytic.inference.proposals import Proposal, effective_size, log_sum
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.numerics.standing_for import few_standing_for
from shrinklab.analytic.populations.candidate import Candidate

# The Monte Carlo error sought in any probe unit's mean, in its posterior sds.
TARGET_ERROR = 0.0075
# However little the units' means need, the hyperparameters' own quantiles need this many effective draws.
# A small table's are wide and its draws are cheap, so it gets as many as make up this many draws times units.
_LEAST_EFFECTIVE, _CHEAP_WORK, _FEWEST_UNITS = 300, 100_000, 4
_FIRST_DRAWS, _LARGEST_ROUND, _MOST_DRAWS = 128, 4096, 80_000
_SCOUTS_SHARE = 0.15
# Until a candidate has enough effective draws, its evidence may be too low and its error unseen. It needs this
# many for each of its shape's hyperparameters, or fewer in proportion when its weight is under the second figure.
_TRUSTED_DRAWS, _FULL_WEIGHT = 150, 0.06
_POOL_SIZES = (400, 2000)
_NEGLIGIBLE_FEATURE = 0.003


class Stream:
    """One candidate's draws so far. `probed` holds the probes' means, variances and point masses at each."""

    def __init__(self, candidate: Candidate, modes: Modes, log_prior_weight: float, probes: Index) -> None:
        self.candidate, self.log_prior_weight, self.probes = candidate, log_prior_weight, probes
        # Laplace's estimates are rough, so lower modes get more than their share.
        shares = np.exp((modes.log_masses - modes.log_masses.max()) / 3)
        self.next = Proposal(shares / shares.sum(), modes.x.T, np.linalg.inv(modes.information))
        self.scout = _scout(candidate, self.next.centres[0], self.next.scatters[0])
        self.rounds: list[tuple[Proposal, int]] = []
        self.x, self.probed = np.empty((candidate.dimension, 0)), np.empty((3, len(probes), 0))
        self.log_target, self.log_proposed = np.empty((2, 0))

    @property
    def log_weights(self) -> Array:
        """Their exponentials add up to the evidence."""
        return self.log_target - self.log_proposed

    def doubt(self, weight: float) -> float:
        """0 if it has the effective draws that its weight needs; else the more, the more that could matter."""
        needed = _TRUSTED_DRAWS * self.candidate.shape_coordinates.sum() * min(weight / _FULL_WEIGHT, 1)
        effective = effective_size(np.exp(self.log_weights - self.log_weights.max()))
        return 0.0 if effective >= needed or len(self.log_target) >= _MOST_DRAWS / 4 else weight / effective

    def extend(self, count: int, rng: np.random.Generator) -> None:
        if self.rounds:
            self.next = self.next.refitted(self.x, self.log_weights, rng)
        candidate, proposal = self.candidate, self.next.mixed_with(self.scout, _SCOUTS_SHARE)
        x = proposal.draw(count, rng)
        self.rounds.append((proposal, x.shape[1]))
        earlier = np.logaddexp(self.log_proposed, np.log(x.shape[1]) + proposal.log_density(self.x))
        fresh = log_sum(np.stack([np.log(size) + proposal.log_density(x) for proposal, size in self.rounds]))
        target = candidate.loglik(x, *candidate.frame.binned) + candidate.log_prior(x)
        self.x, self.log_proposed = np.hstack([self.x, x]), np.concatenate([earlier, fresh])
        self.log_target = np.concatenate([self.log_target, target])
        self.probed = np.concatenate([self.probed, self._probe(x)], axis=-1)

    def _probe(self, x: Array) -> Array:
        table, fitted = self.candidate.frame.table, self.candidate.fitted(x)
        with np.errstate(all="ignore"):
            shares, prior = fitted.shares_by_node(table, self.probes)
            kernel = table.update(prior, self.probes)
            means, variances = (
                np.broadcast_to(values[0], (len(self.probes), prior.mean.shape[-1])).reshape(
                    len(self.probes), -1, x.shape[1]
                )
                for values in (kernel.mean, kernel.variance)
            )
            mean = (shares[0] * means).sum(axis=1)
            variance = (shares[0] * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)
            return np.nan_to_num(
                [mean, variance, (shares[0] * (variances == 0)).sum(axis=1)], posinf=0, neginf=0
            )


def _scout(candidate: Candidate, mode: Array, covariance: Array) -> Proposal:
    """Looks for mass that no mode led to: the shape comes from its prior, and the rest from near the best mode."""
    own = candidate.shape_coordinates
    return Proposal(
        np.ones(1), (mode * ~own)[None], (1.5 * covariance * np.outer(~own, ~own) + np.diag(own))[None]
    )


@dataclass(frozen=True)
class Weighted:
    """The draws of all streams, in their order, with their weights."""

    streams: list[Stream]
    weights: Array
    owner: Index
    features: (
        Array  # (4, probes, draws): in posterior sds, a mean's offset and a variance; its root; a point mass
    )
    error: float  # the largest Monte Carlo error of a probe's mean, in its sds

    @property
    def stream_weights(self) -> Array:
        return np.bincount(self.owner, self.weights, len(self.streams))


def sample(streams: list[Stream], rng: np.random.Generator) -> Weighted:
    for stream in streams:
        stream.extend(_FIRST_DRAWS, rng)
    table = streams[0].candidate.frame.table
    informative = table.informative[0, streams[0].probes]
    effective = max(_LEAST_EFFECTIVE, _CHEAP_WORK / max(table.n_units, _FEWEST_UNITS))
    while True:
        sizes = np.array([len(stream.log_target) for stream in streams])
        owner = np.repeat(np.arange(len(streams)), sizes)
        logs = np.concatenate([stream.log_weights + stream.log_prior_weight for stream in streams])
        weights = np.exp(logs - log_sum(logs))
        means, variances, masses = (np.hstack([stream.probed[row] for stream in streams]) for row in range(3))
        gaps = means - (means @ weights)[:, None]
        total = np.maximum((gaps**2 + variances) @ weights, TINY)[:, None]
        gaps /= np.sqrt(total)

        # Each stream's part of each probe's squared error; the last row stands for the hyperparameters.
        terms = (
            np.vstack([gaps[informative], np.full(len(logs), TARGET_ERROR * np.sqrt(effective))]) * weights
        )
        starts = np.cumsum(sizes) - sizes
        parts = np.add.reduceat(terms**2, starts, axis=1)
        parts[:-1] -= np.add.reduceat(terms[:-1], starts, axis=1) ** 2 / sizes
        worst = parts[parts.sum(axis=1).argmax()]
        doubts = [
            stream.doubt(weight)
            for stream, weight in zip(streams, np.add.reduceat(weights, starts), strict=True)
        ]
        doubted = max(doubts) > 0
        excess = worst.sum() / TARGET_ERROR**2
        if (excess <= 1 and not doubted) or sizes.sum() >= _MOST_DRAWS:
            features = np.stack([gaps, (gaps**2 + variances / total) / 2, np.sqrt(variances / total), masses])
            # The extra draws of a small table are sought, but to fall short of them is no failure.
            parts[-1] *= _LEAST_EFFECTIVE / effective
            return Weighted(streams, weights, owner, features, float(np.sqrt(parts.sum(axis=1).max())))
        chosen = int(np.argmax(doubts if doubted else worst / sizes))
        growth = 1.0 if doubted else np.clip(excess - 0.8, 0.4, 1.5)
        streams[chosen].extend(int(min(growth * sizes[chosen], _LARGEST_ROUND)), rng)


def calibrated(draws: Weighted, rng: np.random.Generator) -> tuple[Index, Array] | None:
    """A few draws, with new weights that give the probes' features their values under all; None if none do."""
    owners = draws.owner == np.arange(len(draws.streams))[:, None]
    return few_standing_for(
        np.vstack([*draws.features, owners]),
        draws.weights,
        rng,
        pool_sizes=_POOL_SIZES,
        negligible=_NEGLIGIBLE_FEATURE,
        tolerance=TARGET_ERROR / 2,
    )
