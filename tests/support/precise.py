"""Slow, exact values that several tests compare with."""

import mpmath


def precise_beta_binomial(successes, trials, mean, concentration):
    with mpmath.workdps(60):
        a, b = mpmath.mpf(mean) * concentration, (1 - mpmath.mpf(mean)) * concentration
        ways = mpmath.binomial(trials, successes)
        return float(
            mpmath.log(ways * mpmath.beta(a + successes, b + trials - successes) / mpmath.beta(a, b))
        )
