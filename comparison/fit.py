"""One method's result on a user's table, with its labels."""

from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinklab.analytic.base import Array, Index, InputError, NotApplicable
from shrinklab.analytic.estimate import Answer, Estimate
from shrinklab.analytic.family import UnitFamily
from shrinklab.analytic.methods import find_method, run
from shrinklab.analytic.mixture import Mixture, tail_of
from shrinklab.analytic.normal import Normal
from shrinklab.analytic.questions import ranking
from shrinklab.analytic.ridge import ExactFit, Ridge
from shrinklab.comparison.wording.remarks import remarks
from shrinklab.models.checks import Diagnostics
from shrinklab.models.methods import METHODS, Sampled
from shrinklab.models.settings import SamplingSettings
from shrinklab.tables.cells import Labels
from shrinklab.tables.limits import within_memory
from shrinklab.tables.table import Source, Table
from shrinklab.tables.words import printable

if TYPE_CHECKING:
    import xarray as xr

NEW_UNIT, POOLED = "new unit", "pooled"
_PAIR_DRAWS = 200_000
FIT_ADVICE = "fit this table. Use fewer --methods"


class Fit:
    """Values are on the fitted scale. Where logs of ratios were fitted, tables add the ratios as columns."""

    def __init__(self, source: Table, method: str, settings: SamplingSettings, level: float = 0.95) -> None:
        tail_of(level)
        self.source, self.method, self.level, self.seed = source, method, level, settings.seed
        try:
            with within_memory(FIT_ADVICE):
                self.estimate: Estimate = run(
                    find_method(method, source.family, METHODS), source.data, settings
                )
        except ExactFit as error:
            raise ExactFit(error.repeated, source.rows) from None
        # Equal rows have equal answers, so each kind of row is worked out once.
        self._examples, self._kind = source.data.distinct()
        self._intervals: dict[float, tuple[Array, Array]] = {}

    @cached_property
    def distinct(self) -> Answer:
        """The answer for one row of each kind, in the order of `Family.distinct`."""
        return self.estimate.answer.take(self._examples)

    def distinct_interval(self, level: float) -> tuple[Array, Array]:
        if level not in self._intervals:
            self._intervals[level] = self.distinct.interval(level)
        return self._intervals[level]

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per unit, in input order: unit, mean, sd, and the central interval's lower and upper."""
        return self.summarise()

    def summarise(self) -> pd.DataFrame:
        """A fresh `table`, which is not kept in memory."""
        with within_memory(FIT_ADVICE):
            values = (self.distinct.mean, self.distinct.sd, *self.distinct_interval(self.level))
            return self._frame(self.source.label_column, *(column[self._kind] for column in values))

    def _frame(
        self, labels: "Labels | pd.Series", mean: Array, sd: Array, lower: Array, upper: Array
    ) -> pd.DataFrame:
        columns = {"unit": labels, "mean": mean, "sd": sd, "lower": lower, "upper": upper}
        if self.source.log_scale:
            ratios = {"ratio": mean, "ratio_lower": lower, "ratio_upper": upper}
            columns |= {name: self.source.shown(values) for name, values in ratios.items()}
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def hyper(self) -> dict[str, float]:
        """A plug-in's estimates (0 or inf at a boundary), or posterior medians."""
        return {name: float(value) for name, value in self.estimate.hyper.items()}

    @property
    def at_boundary(self) -> bool:
        return bool(self.estimate.at_boundary)

    @property
    def converged(self) -> bool:
        return bool(self.estimate.converged)

    @property
    def loglik(self) -> float | None:
        """The marginal log-likelihood with all constants, where the method has one."""
        return None if self.estimate.loglik is None else float(self.estimate.loglik)

    @property
    def details(self) -> dict[str, float]:
        """Figures particular to the method, such as the NPMLE's optimality gap."""
        return {name: float(value[0]) for name, value in self.estimate.details.items()}

    @property
    def notes(self) -> tuple[str, ...]:
        """In words: a failed check, a fit at a boundary, values not to be trusted."""
        return tuple(remarks({self.method: self.estimate}))

    @property
    def diagnostics(self) -> Diagnostics | None:
        return self.estimate.runs[0].diagnostics if isinstance(self.estimate, Sampled) else None

    @cached_property
    def posterior(self) -> "xr.DataTree | None":
        """The ArviZ DataTree of a sampled method."""
        if not isinstance(self.estimate, Sampled) or not self.estimate.runs[0].diagnostics.complete:
            return None
        from shrinklab.models.trace import inference_data

        return inference_data(self.estimate, self.source.labels, self.seed)

    @cached_property
    def population(self) -> pd.DataFrame:
        """The hyperparameters and a new unit: median, lower, upper and, for the new unit, mean and sd.

        With covariates, mu is the intercept; the row "pooled" and the new unit are at their means.
        """
        probabilities, estimate = [0.5, tail_of(self.level), 1 - tail_of(self.level)], self.estimate
        rows = {
            name: [*values, np.nan, np.nan]
            for name, values in estimate.hyper_quantiles(probabilities).items()
        }
        data, laws = estimate.data, {}
        if isinstance(data, Normal) and data.covariate_names and estimate.nodes:
            laws[POOLED] = data.trend_at(estimate.nodes, data.unobserved())
        if isinstance(data, UnitFamily) and (estimate.nodes or estimate.shape):
            laws[NEW_UNIT] = estimate.new_units()
        for name, law in laws.items():
            rows[name] = [*(law.quantile(each)[0] for each in probabilities), law.mean[0], law.sd[0]]
        frame = pd.DataFrame.from_dict(rows, "index", float, ["median", "lower", "upper", "mean", "sd"])
        if self.source.log_scale:
            # The spread has no value as a ratio; the level, slopes and a new unit do.
            ratios = (
                frame[["median", "lower", "upper"]]
                .drop(index="tau", errors="ignore")
                .apply(self.source.shown)
            )
            frame[["ratio", "ratio_lower", "ratio_upper"]] = ratios
        return frame.rename_axis("quantity")

    @cached_property
    def centre(self) -> float:
        """The population's mean by this method, for the families of counts."""
        if self.estimate.shape is not None:
            return float(self.estimate.new_units().mean[0])
        return self.hyper.get("mean", np.nan)

    # Decisions.

    def _per_unit(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, pd.Index(self.source.labels, name="unit"), name=name)

    def prob_above(self, threshold: float) -> pd.Series:
        """Each unit's probability of exceeding `threshold`, which is a ratio if ratios are shown."""
        below = self.estimate.posterior.take(self._examples).cdf(self.source.fitted(threshold))
        return self._per_unit(1 - below[self._kind], "p_above")

    def ranks(self, *, lowest: bool = False, draws: int | None = None) -> pd.DataFrame:
        """Each unit's probability of being best, and its median rank with an interval.

        The highest value ranks first, unless `lowest`. `attrs["draws"]` is the number of joint draws.
        """
        found = ranking.rank(
            self.estimate, lowest=lowest, level=self.level, draws=_checked(draws), seed=self.seed
        )
        lower, median, upper = (pd.array(values, dtype="Int64") for values in found.ranks)
        frame = pd.DataFrame(
            {
                "unit": self.source.labels,
                "p_best": found.best,
                "rank": median,
                "rank_lower": lower,
                "rank_upper": upper,
            }
        )
        frame.attrs["draws"] = found.n_draws
        return frame

    def prob_best(self, *, lowest: bool = False, draws: int | None = None) -> pd.Series:
        """Each unit's probability of having the highest true value, or the `lowest`."""
        return self._per_unit(self.ranks(lowest=lowest, draws=draws)["p_best"].to_numpy(), "p_best")

    def difference(self, first: str, second: str, *, draws: int | None = None) -> pd.Series:
        """The true value of unit `first` less that of `second`, and the probability that it is positive."""
        if draws is None and self.source.family != "ridge":
            draws = _PAIR_DRAWS
        return (
            self._differences(np.array([self.source.position(first)]), second, draws)
            .iloc[0]
            .drop("unit")
            .astype(float)
        )

    def differences(self, versus: str, *, draws: int | None = None) -> pd.DataFrame:
        """Every unit's difference from the unit `versus`."""
        if len(self.source.labels) > ranking.MOST_RANKED_UNITS:
            raise NotApplicable(
                f"differences for every unit are limited to {ranking.MOST_RANKED_UNITS:,} units"
            )
        return self._differences(np.arange(len(self.source.labels)), versus, draws)

    def _differences(self, units: Index, versus: str, draws: int | None) -> pd.DataFrame:
        other = self.source.position(versus)
        *summary, above = ranking.differences(
            self.estimate, units, other, level=self.level, draws=_checked(draws), seed=self.seed
        )
        return self._frame(self.source.labels[units], *summary).assign(p_positive=above)

    # Prediction.

    def update(self, new: Source) -> pd.DataFrame:
        """Shrink new units towards the fitted population, each by its own data alone."""
        if self.source.family == "ridge":
            raise NotApplicable("ridge has no new units; use predict for new rows")
        table = self.source.schema.read(new)
        assert isinstance(table.data, UnitFamily)
        return self._summary(table.labels, self.estimate.new_units(table.data))

    def predict(self, new: Source | None = None, *, noise: bool = True) -> pd.DataFrame:
        """Ridge: y at new rows. Otherwise a new unit, at new covariates if given. Without `noise`, their mean."""
        data, nodes = self.estimate.data, self.estimate.nodes
        if new is None and noise and not isinstance(data, Ridge):
            return self._summary(np.array([NEW_UNIT], dtype=object), self.estimate.new_units())
        if new is None or not self.source.schema.terms:
            raise InputError(
                "predict takes new rows for ridge and for covariates; update takes new units' data, and "
                "population has the mean"
            )
        if nodes is None:
            raise NotApplicable(f"method {self.method!r} gives no predictions")
        rows = self.source.schema.design(new)
        if isinstance(data, Ridge):
            law = data.predictions(nodes, rows, noise=noise)
        else:
            assert isinstance(data, Normal)
            units = Normal(np.zeros(len(rows)), np.inf, rows)
            law = self.estimate.new_units(units) if noise else data.trend_at(nodes, units)
        frame = self._summary(np.arange(1, len(rows) + 1).astype(object), law).rename(columns={"unit": "row"})
        return frame.set_axis(new.index) if isinstance(new, pd.DataFrame) and len(new) == len(rows) else frame

    def _summary(self, labels: Labels, mixture: Mixture) -> pd.DataFrame:
        return self._frame(labels, mixture.mean, mixture.sd, *mixture.interval(self.level))

    # Display.

    def _heading(self) -> list[str]:
        values = ", ".join(f"{name} = {value:.4g}" for name, value in self.hyper.items())
        title = f"{self.method} ({METHODS[self.method].summary}), {self.source.family} family"
        return [
            f"{title}: {values}" if values else title,
            *self.source.notes,
            *self.source.cautions,
            *self.notes,
        ]

    def __repr__(self) -> str:
        return "\n".join([*map(printable, self._heading()), repr(self.table)])

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{escape(line)}</p>" for line in self._heading())
        return f'<div class="tex2jax_ignore mathjax_ignore">{lines}{self.table.to_html(max_rows=20, index=False)}</div>'


def _checked(draws: int | None) -> int | None:
    if draws is not None and draws < 1:
        raise InputError(f"draws must be at least 1, not {draws}")
    return draws
