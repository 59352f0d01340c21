"""Risk differences with nothing added to a cell, and standard errors that do not follow each trial's own luck.

No total removes a trial's level of risk from the likelihood of a difference, and with rare events the
likeliest level drags every difference to 0. The plain difference has no bias, so it keeps a normal likelihood.
"""

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array

# An arm's risk is its own once it has many more events, and non-events, than this.
_BORROWED_EVENTS = 10.0


def differences(events: Array, members: Array, *, alone: bool) -> tuple[Array, Array]:
    """Estimates and standard errors from (2, trials) counts. With `alone`, no trial borrows from another."""
    seen = (members > 0).all(axis=0)
    estimate, se = np.zeros(len(seen)), np.full(len(seen), np.inf)
    events, members = events[:, seen], members[:, seen]
    # Agresti and Caffo's risks, for the variance only.
    risks = (events + 1) / (members + 2) if alone else _smoothed_risks(events, members)
    estimate[seen] = events[0] / members[0] - events[1] / members[1]
    se[seen] = np.sqrt((risks * (1 - risks) / members).sum(axis=0))
    return estimate, se


def _smoothed_risks(events: Array, members: Array) -> Array:
    """Each arm's risk over all trials, moved to its trial's level and then towards its own counts."""
    overall = (events.sum(axis=1, keepdims=True) + 1) / (members.sum(axis=1, keepdims=True) + 2)
    size = members.sum(axis=0)
    expected = (overall * members).sum(axis=0) / size
    level = _shrunk(events.sum(axis=0) / size, expected, size)
    guess = special.expit(special.logit(overall) + special.logit(level) - special.logit(expected))
    worth = _BORROWED_EVENTS / np.minimum(guess, 1 - guess)
    return (events + worth * guess) / (members + worth)


def _shrunk(shares: Array, expected: Array, size: Array) -> Array:
    """Beta-binomial posterior means, with the correlation within a trial found by moments."""
    pearson = size @ ((shares - expected) ** 2 / (expected * (1 - expected)))
    correlation = np.clip((pearson - len(size)) / (size - 1).sum(), 0, 0.5)
    return expected + (shares - expected) * size * correlation / (1 + (size - 1) * correlation)
