"""What must hold for a method or a model that is added later."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import shrinklab
from shrinklab.analytic import METHODS, Estimate, InputError, Normal
from shrinklab.analytic.hyperprior import DEFAULT
from shrinklab.analytic.inference.exact import integrate_hyperparameters
from shrinklab.analytic.methods import Method
from shrinklab.analytic.populations.normal import NormalPopulation
from shrinklab.analytic.posterior import Values
from shrinklab.models import Sampler, collapsed, compiling, sampling

TABLE = {"estimate": [2.0, 4.0, 9.0], "se": [1.0, 1.0, 2.0]}


def test_a_method_added_at_run_time_is_known(monkeypatch):
    def halved(data, settings):
        return Estimate(data, Values.only(data.raw[0] / 2))

    monkeypatch.setitem(METHODS, "halved", Method("halved", halved, ("normal",), "half", gives="values"))
    assert_allclose(shrinklab.shrink(TABLE, "normal", "halved").table["mean"], [1, 2, 4.5])
    assert shrinklab.compare(TABLE, "normal", mcmc=False).verdicts["halved"] == "diverges"


@pytest.mark.parametrize(
    ("name", "value"), [("hyperprior", "half-normal(1)"), ("prior", {"mu": 0, "tau": 1})]
)
def test_a_setting_that_would_be_ignored_is_refused(name, value):
    with pytest.raises(InputError, match=f"'ml' would ignore {name}"):
        shrinklab.shrink(TABLE, "normal", "ml", **{name: value})


@pytest.mark.xdist_group("pymc")
def test_a_variable_of_any_name_is_checked():
    with pm.Model() as model:
        z = pm.Normal("z")
        # Its rare large values overflow, though z itself mixes well.
        pm.Deterministic("never_heard_of", pm.math.exp(400 * z))
    compiled, sampler = compiling.compile_model(model), Sampler(chains=2, draws=2000, tune=200, retry=False)
    assert not sampling.sample(compiled, sampler, 0).diagnostics.passed
    assert sampling.sample(compiled, sampler, 0, unchecked=("never_heard_of",)).diagnostics.passed


def test_only_populations_of_one_kind_share_a_compiled_model(monkeypatch):
    class Another(NormalPopulation):
        """With the same family and hyperparameters."""

    class Compiled:
        def with_data(self, **values):
            return self

    monkeypatch.setattr(compiling, "_compiled", {})
    monkeypatch.setattr(compiling, "compile_model", lambda model: Compiled())
    y = np.array([1.0, 5, 2, 8, 3])
    populations = [
        NormalPopulation(Normal(y, 1)),
        NormalPopulation(Normal(y[:4], 2)),
        Another(Normal(y, 1)),
        NormalPopulation(Normal(y, 1, np.arange(5.0)[:, None])),
    ]
    first, alike, *others = (
        collapsed.compiled(integrate_hyperparameters(each, DEFAULT)) for each in populations
    )
    assert alike is first and len({first, *others}) == 3
