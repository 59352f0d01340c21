"""What a meta-analysis is expected to report, with the table's labels. All of it rests on the REML fit."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from shrinklab.analytic.base import NotApplicable
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.posterior import tail_of
from shrinklab.analytic.questions.heterogeneity import ChiSquare, RandomEffects
from shrinklab.comparison.fit import Fit
from shrinklab.comparison.predictor import unit_frame
from shrinklab.tables.table import Table

EVERY_COVARIATE = "all covariates"


class MetaAnalysis:
    """With covariates, Q and I-squared are of what they leave. Shares are in percent, as they are published."""

    def __init__(self, source: Table, model: RandomEffects, level: float) -> None:
        self._source, self._model, self._level = source, model, level
        cochran = model.cochran
        self.q, self.df, self.p_value = cochran.statistic, cochran.df, cochran.p_value
        self.tau, self.i_squared = float(model.tau[0]), float(100 * model.i_squared[0])

    @property
    def weights(self) -> pd.Series:
        return pd.Series(
            100 * self._model.weights[0], pd.Index(self._source.labels, name="unit"), name="weight"
        )

    @cached_property
    def covariate_tests(self) -> pd.DataFrame:
        """Wald's test of each covariate, with all its levels at once, and of all the covariates together."""
        terms = self._source.schema.terms
        owner = np.repeat(np.arange(len(terms)), [len(term.names) for term in terms])
        slopes = [(term.name, np.flatnonzero(owner == place)) for place, term in enumerate(terms)]
        if len(terms) > 1:
            slopes.append((EVERY_COVARIATE, np.arange(len(owner))))
        rows = [{"covariate": name} | _figures(self._model.wald(places)) for name, places in slopes]
        return pd.DataFrame(rows, columns=["covariate", "statistic", "df", "p_value"])

    @cached_property
    def leave_one_out(self) -> pd.DataFrame:
        """The pooled value without each study, at the whole table's mean covariates, with tau and I-squared."""
        model, studies = self._model, self._model.studies_to_leave_out()
        mean = se = tau = i_squared = np.empty(0)
        try:
            if len(studies):
                refits = model.without(studies)
                mean, se = refits.mean_at(model.data.unobserved().covariates[0, 0])
                tau, i_squared = refits.tau, 100 * refits.i_squared
        except NotApplicable:  # what is left of the table cannot be fitted
            studies = studies[:0]
        margin = -special.ndtri(tail_of(self._level)) * se
        frame = unit_frame(
            self._source.schema, self._source.labels[studies], mean, se, mean - margin, mean + margin
        )
        return frame.assign(tau=tau, i_squared=i_squared)

    def to_dict(self) -> dict[str, Any]:
        """Without the weights, which are a column of the estimates."""
        figures = {name: getattr(self, name) for name in ("q", "df", "p_value", "i_squared", "tau")}
        return figures | {
            name: getattr(self, name).to_dict("records") for name in ("covariate_tests", "leave_one_out")
        }

    def __repr__(self) -> str:
        return (
            f"Q = {self.q:.4g} on {self.df:,} df (p = {self.p_value:.2g}); "
            f"I-squared = {self.i_squared:.3g}%; tau = {self.tau:.4g}"
        )


def _figures(test: ChiSquare) -> dict[str, Any]:
    return asdict(test) | {"p_value": test.p_value}


def meta_analysis(source: Table, reml: Fit | None, level: float) -> MetaAnalysis | None:
    """For estimates with standard errors; None for any other table. `reml` saves a fit, if it is at hand."""
    data = source.data
    if not isinstance(data, Normal):
        return None
    model = (
        RandomEffects.by_reml(data) if reml is None else RandomEffects(data, np.array([reml.hyper["tau"]]))
    )
    return MetaAnalysis(source, model, level)
