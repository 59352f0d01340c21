"""What the shared tests need of each family: a module here with the family's name, which gives

``PRIOR``
    Hyperparameters for the methods that read a prior.
``columns(sizes, rng)``
    The constructor's arguments for a batch of tables, from (tables, units) sizes between 1 and 5. They must
    still be valid when rounded up to whole numbers, which are under 128.
``moved(arrays, scale)``
    One table in other terms, which should change no conclusion: its arrays, the fields of `Settings` in those
    terms, and a function that turns its rows of mean, sd, lower and upper back.
"""

from importlib import import_module

import numpy as np
import pandas as pd

from shrinklab.models.families import has_module
from shrinklab.models.methods import SAMPLED

N_TABLES, N_UNITS = 3, 12


def families_of(method):
    """Sampling needs the family's optional PyTensor module."""
    return [family for family in method.families if method.name not in SAMPLED or has_module(family)]


def support_of(family):
    return import_module(f"{__name__}.{family.replace('-', '_')}")


def batch(family, method, seed=0):
    """With equal sizes, for the methods that need them."""
    rng, shape = np.random.default_rng(seed), (N_TABLES, N_UNITS)
    sizes = np.full(shape, 3.0) if method.needs_equal_sizes else rng.uniform(1, 5, shape)
    return support_of(family).columns(sizes, rng)


def one_table(family, method, seed=0):
    return {name: values[0] for name, values in batch(family, method, seed).items()}


def as_frame(arrays):
    """One table as a user would hold it, with a matrix spread over columns."""
    columns = {}
    for name, values in arrays.items():
        columns |= {name: values} if values.ndim == 1 else {f"{name}{i}": x for i, x in enumerate(values.T)}
    return pd.DataFrame(columns)
