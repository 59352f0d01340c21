"""A textbook PyMC script, for a whole command to be held against: python textbook.py normal|binomial TABLE.csv."""

import sys

import arviz as az
import pandas as pd
import pymc as pm

family, table = sys.argv[1], pd.read_csv(sys.argv[2])
with pm.Model():
    if family == "normal":
        mu, tau = pm.Normal("mu", 0, 50), pm.HalfCauchy("tau", 10)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=len(table)))
        pm.Normal("y", theta, table["se"].to_numpy(), observed=table["estimate"].to_numpy())
    else:
        mean, concentration = pm.Uniform("mean"), pm.Pareto("concentration", 0.5, 1)
        theta = pm.Beta("theta", mean * concentration, (1 - mean) * concentration, shape=len(table))
        pm.Binomial("y", table["trials"].to_numpy(), theta, observed=table["successes"].to_numpy())
    trace = pm.sample(nuts_sampler="nutpie", random_seed=0, quiet=True)
print(az.summary(trace))
