"""How right `adaptive` is, by simulation: ``python benchmarks/accuracy.py shapes|standard [FAMILY ...]``.

A method's expected squared error is the oracle's posterior variance plus its squared distance from the
oracle's mean, which has far less Monte Carlo error than the distance from the simulated truth.
"""

import sys

import numpy as np
from harness import heading, row
from truths import LOG_SE_SD, TRUTHS, simulate

import shrinklab
from shrinklab.analytic import Binomial, Normal, Poisson, fit
from shrinklab.studies.divergence.scenarios import UnitScenario

# Tables per cell, by the number of units.
SHAPE_TABLES = {200: 40, 1000: 12}
STANDARD_TABLES = {6: 60, 10: 120, 20: 120, 60: 120, 200: 80, 1000: 40}
SHRINKAGES = (0.1, 0.3, 0.6, 0.85)


def mean(values, digits=3):
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.{digits}f}"


def ratio(tops, bottoms):
    value = np.sum(tops) / np.sum(bottoms)
    error = np.std(tops - value * bottoms, ddof=1) / np.sqrt(len(tops)) / np.mean(bottoms)
    return f"{value:.3f} ± {error:.3f}"


def _scores(table, estimate):
    covered, extreme = estimate.covers(table.truth), np.argsort(-table.surprise)[: len(table.truth) // 100]
    return (
        np.mean(table.oracle_variance + (estimate.mean - table.oracle) ** 2),
        covered.mean(),
        covered[extreme].mean(),
    )


def shapes(family, truths=tuple(TRUTHS)[:6]):
    columns = (
        "error over the oracle's",
        "coverage",
        "of the most extreme 1%",
        "`exact`'s error",
        "`exact`'s extreme 1%",
    )
    heading(f"{family}: `adaptive` under each truth", "truth", "units", *columns)
    for truth in truths:
        for units, count in SHAPE_TABLES.items():
            tables = [
                simulate(family, truth, units, np.random.default_rng([7, units, seed]))
                for seed in range(count)
            ]
            best = np.array([table.oracle_variance.mean() for table in tables])
            ours, exact = (
                np.array([_scores(each, fit(each.data, name)) for each in tables]).T
                for name in ("adaptive", "exact")
            )
            row(
                truth,
                units,
                ratio(ours[0], best),
                mean(ours[1]),
                mean(ours[2], 2),
                ratio(exact[0], best),
                mean(exact[2], 2),
            )


def _standard_table(family, units, shrinkage, rng):
    se, zeros = np.exp(LOG_SE_SD * rng.standard_normal(units)), np.zeros(units)
    design, centre = {
        "normal": (Normal(zeros, se), rng.choice([0.0, 0.5, 3.0])),
        "binomial": (Binomial(zeros, np.ceil(40 / se**2)), 0.2),
        "poisson": (Poisson(zeros, 6 / se**2), 1.0),
    }[family]
    batch = UnitScenario(design, shrinkage, mean=centre).draw(1, rng)
    return {name: batch.data.arrays[name][0] for name in design.columns}, batch.oracle


def standard(family):
    columns = [f"error over `exact`'s, shrinkage {shrinkage}" for shrinkage in SHRINKAGES]
    heading(f"{family}: the standard model is true", "units", *columns, "verdicts turned by size or shape")
    for units, count in STANDARD_TABLES.items():
        errors, turned = np.empty((2, count)), np.empty(count)
        for seed in range(count):
            rng = np.random.default_rng([8, units, seed])
            table, oracle = _standard_table(family, units, SHRINKAGES[seed % len(SHRINKAGES)], rng)
            result = shrinklab.compare(table, family, mcmc=False, methods="exact", totals="keep")
            for place, each in enumerate((result.recommended, result.exact)):
                errors[place, seed] = np.mean(oracle.sd**2 + (each.estimate.mean - oracle.mean) ** 2)
            turned[seed] = result.verdict != result.verdicts[result.plug_in.method]
        by_shrinkage = [ratio(*errors[:, start :: len(SHRINKAGES)]) for start in range(len(SHRINKAGES))]
        row(units, *by_shrinkage, f"{turned.sum():.0f} of {count}")


if __name__ == "__main__":
    section, *families = sys.argv[1:]
    for name in families or ("normal", "binomial", "poisson"):
        {"shapes": shapes, "standard": standard}[section](name)
