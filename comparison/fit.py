"""One method's result on a user's table, with its labels."""

from dataclasses import replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinklab.analytic.base import Array, Index, InputError, NotApplicable
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.family import Parameter
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.likelihoods.regression import ExactFit
from shrinklab.analytic.methods import Method, find_method, run
from shrinklab.analytic.multilevel.fitted import FittedMultilevel
from shrinklab.analytic.multilevel.population import MultilevelPopulation
from shrinklab.analytic.populations.conjugate import Conjugate
from shrinklab.analytic.populations.fitted import FittedPopulation
from shrinklab.analytic.posterior import Answer, tail_of
from shrinklab.analytic.questions import ranking, signs
from shrinklab.analytic.questions.information import information, misleads
from shrinklab.analytic.settings import EXACT, NORMAL
from shrinklab.comparison.likelihoods import uses_exact
from shrinklab.comparison.predictor import NEW_UNIT, Predictor, unit_frame
from shrinklab.comparison.rounding import rounding_band
from shrinklab.comparison.saved import SavedFit, population_weights
from shrinklab.comparison.spread import converted_sds, needs_converting
from shrinklab.comparison.wording.remarks import remarks
from shrinklab.models.checks import Diagnostics
from shrinklab.models.methods import METHODS, Sampled
from shrinklab.models.settings import SamplingSettings
from shrinklab.tables.limits import within_memory
from shrinklab.tables.table import Source, Table
from shrinklab.tables.words import printable

if TYPE_CHECKING:
    import xarray as xr

POOLED = "pooled"
ENDS = ["median", "lower", "upper"]
_PAIR_DRAWS = 200_000
FIT_ADVICE = "fit this table. Use fewer --methods"


class Fit:
    """Values are on the fitted scale. Tables add columns for the ratios or correlations that those stand for."""

    def __init__(
        self,
        source: Table,
        method: str | Method,
        settings: SamplingSettings,
        level: float = 0.95,
        estimate: Estimate | None = None,
    ) -> None:
        """Runs the method, unless its `estimate` is at hand."""
        tail_of(level)
        self.declared = chosen = find_method(method, source.family, METHODS)
        self.source, self.method, self.level, self.seed = source, chosen.name, level, settings.seed
        self._exact_likelihood = uses_exact(source, chosen, settings)
        try:
            with within_memory(FIT_ADVICE):
                data = source.exact_data if self._exact_likelihood else source.data
                self.estimate: Estimate = estimate or run(chosen, data, for_table(settings, source))
        except ExactFit as error:
            raise ExactFit(error.repeated, source.rows) from None
        # Equal rows have equal answers, so each kind of row is worked out once.
        self._examples, self._kind = source.data.distinct()
        self._intervals: dict[float, tuple[Array, Array]] = {}

    @cached_property
    def distinct(self) -> Answer:
        """The answer for one row of each kind, in the order of `Likelihood.distinct`."""
        return self.estimate.answer.take(self._examples)

    def distinct_interval(self, level: float) -> tuple[Array, Array]:
        if level not in self._intervals:
            self._intervals[level] = self.distinct.interval(level)
        return self._intervals[level]

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per unit, in input order: unit, mean, sd, and the central interval's lower and upper."""
        return unit_frame(self.source.schema, self.source.label_column, *self.summarise())

    def summarise(self) -> list[Array]:
        """The columns of `table` from mean to upper, afresh: they are not kept in memory."""
        with within_memory(FIT_ADVICE):
            values = (self.distinct.mean, self.distinct.sd, *self.distinct_interval(self.level))
            return [column[self._kind] for column in values]

    @cached_property
    def hyper(self) -> dict[str, float]:
        """A plug-in's estimates (0 or inf at a boundary), or posterior medians."""
        return {name: float(value) for name, value in self.estimate.hyper.items()}

    @property
    def likelihood(self) -> str | None:
        """For two arms' counts, "exact" or "normal"."""
        return None if self.source.arms is None else EXACT if self._exact_likelihood else NORMAL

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

    @cached_property
    def details(self) -> dict[str, float]:
        """Figures particular to the method, such as a plug-in's information score."""
        score = None if misleads(self.method, self.estimate.data) else information(self.estimate)
        found = {**self.estimate.details, "information": score}
        return {name: float(value[0]) for name, value in found.items() if value is not None}

    @property
    def notes(self) -> tuple[str, ...]:
        """In words: a failed check, a fit at a boundary, values not to be trusted."""
        return tuple(remarks({self.method: self.estimate}, self.source))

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

        With covariates, the new unit and the mean of counts are at their means. Mu is the intercept, so the
        row "pooled" is added for it.
        """
        scale = self.source.shown_scale
        columns = [*ENDS, "mean", "sd", *(scale.columns if scale else [])]
        rows = {name: list(row.values()) for name, row in self.quantities.items()}
        return pd.DataFrame.from_dict(rows, "index", float, columns).rename_axis("quantity")

    @cached_property
    def quantities(self) -> dict[str, dict[str, float]]:
        """The rows of `population` as plain numbers, which are far quicker to look up."""
        probabilities, estimate = [0.5, tail_of(self.level), 1 - tail_of(self.level)], self.estimate
        rows = {
            name: np.append(values, [np.nan, np.nan])
            for name, values in estimate.hyper_quantiles(probabilities).items()
        }
        laws = {}
        if estimate.learnt is not None and isinstance(estimate.data, UnitLikelihood):
            fitted, typical = estimate.fitted, estimate.data.unobserved()
            assert isinstance(fitted, FittedPopulation | FittedMultilevel)
            laws = {POOLED: fitted.mean_at(typical)} if self.has_intercept else {}
            laws[NEW_UNIT] = fitted.update(typical)
        for name, law in laws.items():
            rows[name] = np.append(law.quantiles(probabilities), [law.mean, law.sd])
        found = {
            name: dict(zip([*ENDS, "mean", "sd"], row.tolist(), strict=True)) for name, row in rows.items()
        }
        if scale := self.source.shown_scale:
            others = {each.name for each in self.parameters if not scale.shows(each)}
            for name, row in rows.items():
                shown = np.full(3, np.nan) if name in others else self.source.shown(row[:3])
                found[name] |= zip(scale.columns, shown.tolist(), strict=True)
        return found

    def ends(self, quantity: str | None = None) -> Array:
        """The median, lower and upper end of a row of `population`; by default, of its mean."""
        return np.array([self.quantities[quantity or self._pooled_name][end] for end in ENDS])

    @cached_property
    def between_sd(self) -> Array:
        """How much units differ, as an sd: its median, lower and upper end. A plug-in's ends are NaN."""
        if not needs_converting(self.estimate):
            return self.ends(self.parameter("spread").name)
        sds, tail = converted_sds(self.estimate), tail_of(self.level)
        return np.quantile(sds, [0.5, tail, 1 - tail]) if len(sds) > 1 else np.array([sds[0], np.nan, np.nan])

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """What each hyperparameter in `population` is."""
        return () if self.estimate.learnt is None else self.estimate.learnt.population.parameters

    @property
    def splits_variance(self) -> bool:
        """Whether each component of the posterior is one value of the hyperparameters."""
        return self.estimate.learnt is not None and isinstance(self.estimate.learnt.population, Conjugate)

    def parameter(self, role: str) -> Parameter:
        return next(each for each in self.parameters if each.role == role)

    @property
    def has_intercept(self) -> bool:
        """Whether the population's location is at covariates 0, away from the pooled value."""
        data = self.estimate.data
        return isinstance(data, UnitLikelihood) and not data.location_is_pooled

    @property
    def pooled(self) -> pd.Series:
        """The row of `population` that is its mean; with covariates, at their means."""
        return self.population.T[self._pooled_name]

    @property
    def _pooled_name(self) -> str:
        return POOLED if self.has_intercept else self.parameter("location").name

    @property
    def populations(self) -> pd.Series:
        """The posterior weight of each shape of population that the method averages over."""
        weights = self.estimate.population_weights
        return population_weights({name: float(values[0]) for name, values in weights.items()})

    @cached_property
    def clusters(self) -> pd.DataFrame | None:
        """With clusters, one row for each: its number of units, and the value of a unit in its middle."""
        learnt, clusters = self.estimate.learnt, self.source.clusters
        if clusters is None or learnt is None:
            return None
        assert isinstance(learnt.population, MultilevelPopulation)
        law = learnt.population.answers.clusters
        frame = unit_frame(self.source.schema, clusters.names, law.mean, law.sd, *law.interval(self.level))
        frame.insert(1, "units", np.bincount(clusters.codes))
        return frame.rename(columns={"unit": "cluster"})

    @cached_property
    def centre(self) -> float:
        """The population's mean by this method; NaN if it has none."""
        if self.estimate.learnt is not None and not self.parameters:
            return float(self.estimate.new_units().mean[0])
        if self.parameters and self.has_intercept:
            return float(self.ends()[0])
        return next((self.hyper[each.name] for each in self.parameters if each.role == "location"), np.nan)

    # Decisions.

    def _per_unit(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, pd.Index(self.source.labels, name="unit"), name=name)

    def prob_above(self, threshold: float) -> pd.Series:
        """Each unit's probability of exceeding `threshold`, which is a ratio or correlation if those are shown.

        A point mass that equals the threshold to within rounding does not exceed it.
        """
        high = rounding_band(self.source.data, self.source.fitted(threshold))[1]
        below = self.estimate.posterior.take(self._examples).cdf(high)
        return self._per_unit(1 - below[self._kind], "p_above")

    def false_sign_rates(self, reference: float | None = None) -> pd.DataFrame:
        """Which units surely lie to one side of `reference`: by default no effect, else the population's mean.

        `lfsr` is the chance that a unit's likelier side is wrong; a value equal to the reference counts as wrong.
        `svalue` is the share of wrong signs expected among this unit and all that are surer.
        """
        data = self.source.data
        given = self.source.null_value if reference is None else self.source.fitted(reference)
        band = rounding_band(data, self.centre if given is None else given)
        with within_memory(FIT_ADVICE):
            rates = signs.false_sign_rates(self.estimate, self._examples, band, ordinary=given is None)[
                self._kind
            ]
        columns = {
            "unit": self.source.label_column,
            "lfsr": rates,
            "svalue": signs.s_values(rates, data.frequency[0]),
        }
        return pd.DataFrame(columns, copy=False)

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
        if draws is None and self.source.data.rows_are_units:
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
        frame = unit_frame(self.source.schema, self.source.labels[units], *summary, differences=True)
        return frame.assign(p_positive=above)

    # Prediction.

    @cached_property
    def _predictor(self) -> Predictor:
        data = self.source.data
        typical = data.unobserved().covariates[0, 0] if isinstance(data, UnitLikelihood) else np.empty(0)
        return Predictor(self.source.schema, self.level, self.estimate.fitted, typical, self.likelihood)

    def update(self, new: Source, **reading: Any) -> pd.DataFrame:
        """Shrink new units towards the fitted population, each by its own data alone."""
        return self._predictor.update(new, **reading)

    def predict(self, new: Source | None = None, *, noise: bool = True, **reading: Any) -> pd.DataFrame:
        """Ridge: y at new rows. Otherwise a new unit, at new covariates if given. Without `noise`, their mean."""
        return self._predictor.predict(new, noise=noise, **reading)

    def saved(self) -> SavedFit:
        """The fitted population without the table's rows, as `shrinklab.load` would return it."""
        if not self.converged:
            raise NotApplicable(f"{self.method} failed its checks, so its population is not saved")
        summaries = self.method, self.hyper, self.population, self.populations
        schema, fitted, typical = self.source.schema, self.estimate.fitted, self._predictor.mean_covariates
        return SavedFit(schema, self.level, fitted, typical, self.likelihood, *summaries)

    def save(self, path: str | Path) -> Path:
        """Write the fitted population as JSON, for `shrinklab.load` and `shrinklab update`."""
        return self.saved().save(path)

    # Display.

    def _heading(self) -> list[str]:
        values = ", ".join(f"{name} = {value:.4g}" for name, value in self.hyper.items())
        title = f"{self.method} ({self.declared.summary}), {self.source.family} family"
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


def for_table(settings: SamplingSettings, source: Table) -> SamplingSettings:
    """Only the table knows that a ratio to an expected count has its spike at 1.

    And that its events are too few to rule a spike out, which would then only draw the pooled effect to it.
    """
    return replace(settings, no_effect=source.null_value, with_spike=not source.has_rare_events)


def _checked(draws: int | None) -> int | None:
    if draws is not None and draws < 1:
        raise InputError(f"draws must be at least 1, not {draws}")
    return draws
