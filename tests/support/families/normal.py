PRIOR = {"mu": 0.3, "tau": 1.2}


def columns(sizes, rng):
    return {"estimate": rng.normal(rng.normal(0, 5, sizes.shape), sizes), "se": sizes}


def moved(arrays, scale):
    return (
        {"estimate": scale * (arrays["estimate"] + 50), "se": scale * arrays["se"]},
        {"prior": {"mu": scale * (PRIOR["mu"] + 50), "tau": scale * PRIOR["tau"]}, "no_effect": scale * 50},
        lambda rows: rows / scale - [[50], [0], [50], [50]],
    )
