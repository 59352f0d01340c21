import numpy as np

PRIOR = {"penalty": 2.0}


def columns(sizes, rng):
    X = rng.normal(size=(len(sizes), 25, 5))
    return {"X": X, "y": X.sum(axis=-1) + rng.normal(0, 2, X.shape[:-1])}


def moved(arrays, scale):
    units = np.array([1, 1e3, 1e-3, 7, 1]) * scale
    return {"X": (arrays["X"] + 50) * units, "y": 3 * arrays["y"] + 100}, {}, lambda rows: rows * units / 3
