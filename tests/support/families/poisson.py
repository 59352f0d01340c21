PRIOR = {"mean": 2.0, "shape": 3.0}


def columns(sizes, rng):
    return {"count": rng.poisson(sizes * rng.gamma(2, 1, sizes.shape)), "exposure": sizes}


def moved(arrays, scale):
    return (
        arrays | {"exposure": scale * arrays["exposure"]},
        {"prior": PRIOR | {"mean": PRIOR["mean"] / scale}},
        lambda rows: rows * scale,
    )
