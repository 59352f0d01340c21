"""Coverage and bias for two arms' counts, by each likelihood: python benchmarks/two_arms.py [TABLES] [DESIGN ...]."""

import sys
import time

import numpy as np
from scipy import special

import shrinklab

# Trials, arms' typical sizes, the typical control risk, the measure, and the true mu and tau.
DESIGNS = {
    "rare-null": (40, 300, 100, 0.003, "odds-ratio", 0.0, 0.0),
    "rare-harm": (40, 300, 150, 0.004, "odds-ratio", 0.4, 0.0),
    "varied": (18, 140, 140, 0.04, "odds-ratio", -1.2, 0.8),
    "few": (4, 100, 100, 0.02, "odds-ratio", -0.7, 0.3),
    "cures": (10, 30, 30, 0.96, "risk-ratio", -0.03, 0.0),
    "null-difference": (40, 300, 100, 0.003, "risk-difference", 0.0, 0.0),
    "rare-difference": (40, 300, 100, 0.003, "risk-difference", 0.003, 0.0),
}
SIZE_SPREAD = RISK_SPREAD = 0.4
TREATED_RISK = {
    "odds-ratio": lambda control, theta: special.expit(special.logit(control) + theta),
    "risk-ratio": lambda control, theta: np.minimum(control * np.exp(theta), 1),
    "risk-difference": lambda control, theta: control + theta,
}


def simulated(design, rng):
    count, n1, n2, risk, measure, mu, tau = design
    sizes = np.outer([n1, n2], rng.lognormal(0, SIZE_SPREAD, count)).astype(int)
    control, theta = (
        special.expit(rng.normal(special.logit(risk), RISK_SPREAD, count)),
        rng.normal(mu, tau, count),
    )
    events = rng.binomial(sizes, [TREATED_RISK[measure](control, theta), control])
    return {"events1": events[0], "n1": sizes[0], "events2": events[1], "n2": sizes[1]}, theta


def scores(fit, mu, theta):
    """Whether the pooled interval covers, the share of the units' that do, and the pooled value's error."""
    pooled, units = fit.pooled, fit.table
    covered = (units["lower"] <= theta) & (theta <= units["upper"])
    return pooled["lower"] <= mu <= pooled["upper"], covered.mean(), pooled["median"] - mu


def main(tables=100, *names):
    for name in names or DESIGNS:
        design, rng, start = DESIGNS[name], np.random.default_rng(0), time.process_time()
        found, refused = {"reml": [], "adaptive": []}, 0
        for _ in range(int(tables)):
            table, theta = simulated(design, rng)
            try:
                fits = [shrinklab.shrink(table, "normal", method, measure=design[4]) for method in found]
            except (ValueError, shrinklab.ChecksFailed) as error:
                print(f"  {error}")
                refused += 1
                continue
            for fit in fits:
                found[fit.method].append(scores(fit, design[5], theta))
        print(f"{name}: {refused} refused, {time.process_time() - start:.0f} s")
        for method, rows in found.items():
            means, errors = np.mean(rows, axis=0), np.std(rows, axis=0) / np.sqrt(len(rows))
            figures = zip(("pooled", "units", "bias"), means, errors, strict=True)
            print(
                f"  {method:9}",
                *(f"{what} {mean:.3g} ({error:.1g})" for what, mean, error in figures),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
