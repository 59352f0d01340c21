"""A fitted population applied to a user's new units or rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinklab.analytic.base import Array, InputError, NotApplicable
from shrinklab.analytic.families import FAMILIES
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.populations.base import Fitted
from shrinklab.analytic.populations.fitted_regression import FittedRegression
from shrinklab.analytic.posterior import Answer
from shrinklab.analytic.settings import EXACT
from shrinklab.tables.cells import Labels
from shrinklab.tables.limits import within_memory
from shrinklab.tables.reading import Source
from shrinklab.tables.schema import Schema
from shrinklab.tables.table import Table

NEW_UNIT = "new unit"
SUMMARY = ["mean", "sd", "lower", "upper"]


def unit_frame(
    schema: Schema, labels: "Labels | pd.Series", *summary: Array, differences: bool = False
) -> pd.DataFrame:
    """From each unit's mean, sd, lower and upper end. Where another scale is shown, it adds those values."""
    columns = {"unit": labels} | dict(zip(SUMMARY, summary, strict=True))
    if (scale := schema.shown_scale) and (scale.shows_differences or not differences):
        columns |= zip(scale.columns, map(schema.shown, (summary[0], *summary[2:])), strict=True)
    return pd.DataFrame(columns, copy=False)


@dataclass(frozen=True, eq=False)
class Predictor:
    schema: Schema
    level: float
    fitted: Fitted
    mean_covariates: Array
    likelihood: str | None  # of two arms' counts

    def update(self, new: Source, **reading: Any) -> pd.DataFrame:
        """Shrink new units towards the fitted population, each by its own data alone.

        They are read as the fitted table was; `reading` changes that, as in ``sheet=2``.
        """
        return self.updated(new, **reading)[1]

    def updated(self, new: Source, **reading: Any) -> tuple[Table, pd.DataFrame]:
        """The new units as they were read, and the result of `update`."""
        if isinstance(self.fitted, FittedRegression):
            raise NotApplicable(f"{self.schema.family} has no new units; use predict for new rows")
        table = self.schema.read(new, **reading)
        data = table.by_exact_likelihood(alone=True) if self.likelihood == EXACT else table.data
        assert isinstance(data, UnitLikelihood)
        examples, kind = data.distinct()
        with within_memory("update so many units. Split the table"):
            summary = self._summary(self.fitted.update(data).take(examples))
            return table, unit_frame(self.schema, table.labels, *(values[kind] for values in summary))

    def predict(self, new: Source | None = None, *, noise: bool = True, **reading: Any) -> pd.DataFrame:
        """Ridge: y at new rows. Otherwise a new unit, at new covariates if given. Without `noise`, their mean."""
        fitted, schema = self.fitted, self.schema
        if new is None and noise and not isinstance(fitted, FittedRegression):
            law = fitted.update(self._without_data(self.mean_covariates[None]))
            return unit_frame(schema, np.array([NEW_UNIT], dtype=object), *self._summary(law))
        if new is None or not schema.terms:
            raise InputError(
                "predict takes new rows for ridge and for covariates; update takes new units' data, and "
                "population has the mean"
            )
        rows = schema.design(new, **reading)
        if isinstance(fitted, FittedRegression):
            law = fitted.predictions(rows, noise=noise)
        else:
            law = (fitted.update if noise else fitted.mean_at)(self._without_data(rows))
        numbers = np.arange(1, len(rows) + 1).astype(object)
        frame = unit_frame(schema, numbers, *self._summary(law)).rename(columns={"unit": "row"})
        return frame.set_axis(new.index) if isinstance(new, pd.DataFrame) and len(new) == len(rows) else frame

    def _without_data(self, covariates: Array) -> UnitLikelihood:
        kind = FAMILIES[self.schema.family]
        assert issubclass(kind, UnitLikelihood)
        arrays = {name: np.full(len(covariates), value) for name, value in kind.no_data().items()}
        return kind(**arrays | ({"covariates": covariates} if covariates.shape[1] else {}))

    def _summary(self, law: Answer) -> tuple[Array, ...]:
        return law.mean, law.sd, *law.interval(self.level)
