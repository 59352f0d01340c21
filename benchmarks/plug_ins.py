"""Plug-in fits and the NPMLE beside other packages. Both sides start from arrays in memory."""

import warnings

import numpy as np
from harness import Timed, in_r, isolated, ratio_heading, ratio_row, timed

from tables import Size, arrays, case_name, table

# The peers search a grid for `loo`, where we solve for the optimum.
PENALTIES = np.geomspace(1e-2, 1e5, 100)


def ours(family: str, size: Size, method: str) -> Timed:
    from shrinklab.analytic import FAMILIES, fit
    from shrinklab.analytic.families import conjugate

    given = arrays(family, size)

    def work() -> object:
        data = FAMILIES[family](**given)
        estimate = fit(data, method)
        if method == "npmle":
            return float(estimate.loglik)
        return estimate.mean if family == "ridge" else float(estimate.hyper[conjugate(data).spread.name])

    return timed(work)


def pymare(family: str, size: Size, method: str) -> Timed:
    from pymare.estimators import VarianceBasedLikelihoodEstimator

    given = arrays(family, size)
    y, v = given["estimate"][:, None], given["se"][:, None] ** 2
    estimator, X = VarianceBasedLikelihoodEstimator(method="reml"), np.ones_like(y)
    return timed(lambda: float(np.sqrt(np.ravel(estimator.fit(y, v, X).params_["tau2"])[0])))


def statsmodels(family: str, size: Size, method: str) -> Timed:
    from statsmodels.discrete.discrete_model import NegativeBinomial

    given = arrays(family, size)
    count, exposure, X = given["count"], given["exposure"], np.ones((len(given["count"]), 1))
    warnings.simplefilter("ignore")
    return timed(lambda: 1 / NegativeBinomial(count, X, exposure=exposure).fit(disp=False).params[-1])


def scikit_learn(family: str, size: Size, method: str) -> Timed:
    from scipy.linalg import helmert
    from sklearn.linear_model import BayesianRidge, RidgeCV

    X, y = arrays(family, size).values()
    if method == "loo":
        return timed(lambda: RidgeCV(PENALTIES).fit(X / (scales := X.std(axis=0)), y).coef_ / scales)
    # On n - 1 contrasts its evidence is ours. Preparing them is not counted.
    scales, contrasts = X.std(axis=0), helmert(len(y))
    X, y = contrasts @ (X / scales), contrasts @ y
    model = BayesianRidge(alpha_1=0, alpha_2=0, lambda_1=0, lambda_2=0, fit_intercept=False)
    return timed(lambda: model.fit(X, y).coef_ / scales)


def fastridge(family: str, size: Size, method: str) -> Timed:
    from fastridge import RidgeEM, RidgeLOOCV

    X, y = arrays(family, size).values()
    model = RidgeLOOCV(alphas=PENALTIES) if method == "loo" else RidgeEM()
    return timed(lambda: np.ravel(model.fit(X, y).coef_))


PYTHON_PEERS = {
    "PyMARE": pymare,
    "statsmodels": statsmodels,
    "scikit-learn": scikit_learn,
    "fastridge": fastridge,
}


def against(family: str, size: Size, method: str, peers: list[str], target: float, allowed: float) -> None:
    mine = isolated(ours, family, size, method)
    for peer in peers:
        theirs = (
            isolated(PYTHON_PEERS[peer], family, size, method)
            if peer in PYTHON_PEERS
            else in_r(peer, table(family, size))
        )
        if theirs is None:
            continue
        case = f"`{method}`, {case_name(family, size)}"
        if method == "npmle":
            lead = mine.answer - theirs.answer
            ratio_row(
                case, mine, peer, theirs, target, max(-lead, 0), allowed, f"; ours is {lead:.2g} higher"
            )
        else:
            gap = np.linalg.norm(theirs.answer - mine.answer) / np.linalg.norm(mine.answer)
            ratio_row(case, mine, peer, theirs, target, float(gap), allowed)


def hyperparameters() -> None:
    ratio_heading("Plug-in fits (answers: relative difference in the spread)")
    for size, target in ((20, 1), (10_000, 2), (100_000, 2)):
        # metafor builds units-by-units matrices, which is minutes and gigabytes at 10,000.
        against("normal", size, "reml", ["PyMARE", "metafor"] if size == 20 else ["PyMARE"], target, 1e-3)
        against("binomial", size, "ml", ["VGAM"], target, 1e-2)
        against("poisson", size, "ml", ["statsmodels", "glm.nb"], target, 1e-2)


def ridge() -> None:
    ratio_heading("Ridge (answers: relative difference in the coefficients)")
    for size in ((5000, 200), (200, 5000)):
        # With more predictors than rows fastridge's answers are far from both ours and scikit-learn's.
        peers = ["scikit-learn", "fastridge"] if size[0] > size[1] else ["scikit-learn"]
        for method, allowed in (("ml", 0.01), ("loo", 0.05)):
            against("ridge", size, method, peers, 2, allowed)


def npmle() -> None:
    ratio_heading("NPMLE (answers: how far our log-likelihood falls short)")
    for size in (10_000, 100_000):
        against("normal", size, "npmle", ["mixsqp"], 10, 0)
