"""How often the checks of the model fire: ``python tests/false_alarms.py [TABLES]``."""

import sys

import numpy as np

from shrinklab.analytic import Binomial, Normal, NotApplicable, Poisson
from shrinklab.analytic.questions.shape_check import ALARM_LEVEL, check_shape

FAMILIES = ("normal", "binomial", "poisson")


def simulated(family, size, rng, two_bumps=False):
    """Units of 10 to 60 trials or exposure, a typical one shrunk about a third of the way."""
    sizes = rng.integers(10, 60, size)
    truth = rng.normal(rng.choice([0.2, 0.5], size), 0.03) if two_bumps else None
    if family == "normal":
        se = 0.5 / np.sqrt(sizes)
        return Normal(rng.normal(rng.normal(0.3, 0.12, size) if truth is None else truth, se), se)
    if truth is None:
        truth = rng.beta(5, 12, size) if family == "binomial" else rng.gamma(5, 0.06, size)
    return (Binomial if family == "binomial" else Poisson)(0 * sizes, sizes).simulate(truth, rng)


def p_values(family, size, count, two_bumps=False):
    """One per simulated table; NaN where the check does not run."""
    rng, found = np.random.default_rng([FAMILIES.index(family), size]), np.full(count, np.nan)
    for seed in range(count):
        try:
            found[seed] = check_shape(simulated(family, size, rng, two_bumps), seed).p_value
        except NotApplicable:
            continue
    return found


if __name__ == "__main__":
    tables = int(sys.argv[1]) if sys.argv[1:] else 400
    for family in FAMILIES:
        for size, count, bumps in (
            (20, tables, False),
            (100, tables, False),
            (500, tables // 2, False),
            (500, 20, True),
        ):
            rate = np.mean(p_values(family, size, count, bumps) <= ALARM_LEVEL)
            error = np.sqrt(rate * (1 - rate) / count)
            print(
                f"{family}, {size} units, two bumps {bumps}: {rate:.3f} ({error:.3f}) of {count}", flush=True
            )
