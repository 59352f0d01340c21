"""The usual shortcuts for a sparse regression: scikit-learn's lasso and elastic net, tuned by cross-validation."""

import warnings

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.posterior import Values
from shrinklab.analytic.settings import Settings

FOLDS = 5
L1_RATIOS = (0.1, 0.5, 0.9)
_MOST_ITERATIONS = 200_000  # of the last fit; collinear spectra need far more than scikit-learn's default
# Once this many predictors' worth of variance lies along one direction, beyond chance, visiting them in
# turn crawls: a shuffled order is up to ten times as fast. Below it, that order is up to twice as slow.
_SHARED_PREDICTORS = 50


def lasso(data: Ridge, settings: Settings) -> Estimate:
    return _cross_validated(data, (1.0,))


def elastic_net(data: Ridge, settings: Settings) -> Estimate:
    return _cross_validated(data, L1_RATIOS)


def _cross_validated(data: Ridge, ratios: tuple[float, ...]) -> Estimate:
    fits = [_one_table(table, ratios) for table in data.tables()]
    values, alpha, ratio, failed = map(np.array, zip(*fits, strict=True))
    return Estimate(
        data,
        Values.only(values.reshape(data.shape)),
        estimated={"alpha": alpha} | ({"l1_ratio": ratio} if len(ratios) > 1 else {}),
        unconverged=failed,
    )


def _order(table: Ridge) -> str:
    largest = table.spectrum.squares.max() / table.n_rows
    by_chance = (1 + np.sqrt(table.n_units / table.n_rows)) ** 2
    return "random" if largest - by_chance > _SHARED_PREDICTORS else "cyclic"


def _one_table(table: Ridge, ratios: tuple[float, ...]) -> tuple[Array, float, float, bool]:
    """The coefficients, alpha for standardised predictors and y, the L1 ratio, and whether the solver failed."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import ElasticNet, ElasticNetCV
    from sklearn.model_selection import PredefinedSplit

    spectrum, weights = table.spectrum, table.spectrum.weights
    X = (spectrum.predictors[0] - spectrum.means[0]) / spectrum.scales[0]
    y = table.outcome[0] - table.outcome_mean[0]
    scale = np.sqrt(np.average(y**2, weights=weights))
    # Dealing the rows out in order of y makes the folds alike, and free of the rows' order and of a seed.
    folds = PredefinedSplit(np.argsort(np.lexsort((X[:, 0], y))) % FOLDS)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        chosen = ElasticNetCV(l1_ratio=list(ratios), cv=folds, selection=_order(table), random_state=0)
        chosen.fit(X, y / scale, sample_weight=weights)
        final = ElasticNet(
            chosen.alpha_,
            l1_ratio=chosen.l1_ratio_,
            precompute=len(X) > table.n_units,
            max_iter=_MOST_ITERATIONS,
        ).fit(X, y / scale, sample_weight=weights)
    values = final.coef_ * scale / spectrum.scales[0] + 0.0
    return values, chosen.alpha_, chosen.l1_ratio_, final.n_iter_ >= _MOST_ITERATIONS
