import numpy as np

PRIOR = {"mean": 0.3, "concentration": 9.0}


def columns(sizes, rng):
    trials = np.floor(8 * sizes)
    return {"successes": rng.binomial(trials.astype(int), rng.beta(2, 4, sizes.shape)), "trials": trials}


def moved(arrays, scale):
    """Proportions have no scale, but successes and failures can trade places."""
    return (
        arrays | {"successes": arrays["trials"] - arrays["successes"]},
        {"prior": PRIOR | {"mean": 1 - PRIOR["mean"]}},
        lambda rows: np.stack([1 - rows[0], rows[1], 1 - rows[3], 1 - rows[2]]),
    )
