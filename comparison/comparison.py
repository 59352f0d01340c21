"""Every method on one table, side by side."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import pandas as pd

from shrinklab.analytic.adaptive import averages, of_one_population
from shrinklab.analytic.base import Mask, NotApplicable
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.methods import Method
from shrinklab.analytic.multilevel.design import Clustered
from shrinklab.analytic.populations.fitted_regression import FittedRegression
from shrinklab.analytic.questions.shape_check import ShapeCheck, check_shape
from shrinklab.analytic.settings import EXACT
from shrinklab.comparison.causes import CLEAR_EVIDENCE, LIKELIHOOD, SPREAD, causes, evident
from shrinklab.comparison.crashes import Crashes
from shrinklab.comparison.decisions import Decisions, decide
from shrinklab.comparison.fit import FIT_ADVICE, Fit, for_table
from shrinklab.comparison.judgement import (
    DIVERGES,
    NOT_JUDGED,
    Judgement,
    changes_sides,
    judge,
)
from shrinklab.comparison.likelihoods import uses_exact
from shrinklab.comparison.meta_analysis import MetaAnalysis, meta_analysis
from shrinklab.comparison.plan import essential, plan
from shrinklab.comparison.request import Progress, Request, no_progress
from shrinklab.comparison.sensitivity import sensitivity
from shrinklab.comparison.wording.cautions import cautions, count_cautions
from shrinklab.comparison.wording.remarks import remarks
from shrinklab.models.methods import METHODS, SAMPLED
from shrinklab.models.settings import SamplingSettings
from shrinklab.tables.limits import within_memory
from shrinklab.tables.table import Table

if TYPE_CHECKING:
    import xarray as xr

_MOST_SAVED_VALUES = 2_000_000
# Another hyperprior or seed can move a Bayes factor by about this factor.
_NEAR = 1.5


class Comparison:
    """The fits and the verdict. Sensitivity, checks and decisions are worked out when first asked for."""

    def __init__(
        self,
        source: Table,
        request: Request,
        progress: Progress = no_progress,
        on_answer: Callable[[Self], None] | None = None,
    ) -> None:
        self.source, self.request = source, request
        self.crashed = Crashes()
        data = source.data
        self.threshold = None if request.threshold is None else source.fitted(request.threshold)
        if request.versus is not None:
            source.position(request.versus)
        with within_memory(FIT_ADVICE):
            plug_in = essential(data, request.settings)[0]
            fits = {name: self._fit(name, progress) for name in (plug_in, "exact")}
            # The standard model under the recommended answer's likelihood: usually `exact` itself.
            self.baseline = self._baseline(fits["exact"], progress)
            fits["adaptive"] = self._adaptive(self.baseline, progress)
            self._planned, self.left_out = plan(data, request)
            self.plug_in, self.exact = fits[plug_in], fits["exact"]
            self.recommended = fits["adaptive"] if fits["adaptive"].converged else self.baseline
            self.fits: dict[str, Fit] = fits
            self.judgements: dict[str, Judgement] = {}
        self._add([name for name in self._planned if name not in fits and name not in SAMPLED], progress)
        if on_answer is not None:
            on_answer(self)
        self._add([name for name in self._planned if name in SAMPLED], progress)

    def _add(self, names: list[str], progress: Progress) -> None:
        fits, judgements = dict(self.fits), {}
        with within_memory(FIT_ADVICE):
            for name in names:
                work = partial(self._fit, self._planned[name], progress)
                try:
                    if fit := self.crashed.attempt(f"the {name} fit", work) if name in SAMPLED else work():
                        fits[name] = fit
                except NotApplicable as reason:
                    self.left_out[name] = str(reason)
            self.fits = {name: fits[name] for name in self._planned if name in fits}
            for name, fit in self.fits.items():
                rival = self.fits.get(fit.declared.rival or "")
                if rival is not None and fit.converged and rival.converged:
                    progress(f"Judging {name}")
                    judgements[name] = self.judgements.get(name) or judge(fit, rival, self._given_reference)
        self.judgements = judgements
        for of_every_method in ("population", "overview"):
            self.__dict__.pop(of_every_method, None)

    def _fit(self, method: str | Method, progress: Progress) -> Fit:
        name = method.name if isinstance(method, Method) else method
        progress(f"Compiling and sampling {name}" if name.startswith("mcmc") else f"Fitting {name}")
        return Fit(self.source, method, self.request.settings, self.request.level)

    def _baseline(self, exact: Fit, progress: Progress) -> Fit:
        source, settings = self.source, self.request.settings
        if not uses_exact(source, METHODS["adaptive"], settings) or exact.estimate.data is source.exact_data:
            return exact
        progress("Fitting the exact likelihood")
        return Fit(source, "exact", replace(settings, likelihood=EXACT), self.request.level)

    def _adaptive(self, exact: Fit, progress: Progress) -> Fit:
        settings = self.request.settings
        if averages(exact.estimate.data, settings):
            return self._fit("adaptive", progress)
        return Fit(
            self.source, "adaptive", settings, self.request.level, of_one_population(exact.estimate, settings)
        )

    @property
    def averaged(self) -> bool:
        """Whether the recommended answer averages over shapes of population, or over a trend with size."""
        estimate = self.recommended.estimate
        return len(estimate.population_weights) > 1 or "trend_probability" in estimate.details

    @property
    def changes_likelihood(self) -> bool:
        """Whether the recommended answer drops the plug-in's normal likelihood for two arms' counts."""
        return self.baseline is not self.exact

    @cached_property
    def _against_baseline(self) -> Judgement | None:
        own = self.judgements.get(self.plug_in.method)
        if own is None or not self.changes_likelihood:
            return own
        return judge(self.plug_in, self.baseline, self._given_reference) if self.baseline.converged else None

    @cached_property
    def against_recommended(self) -> Judgement | None:
        """The plug-in against the recommended answer, however weak the evidence for that answer's extras."""
        own = self._against_baseline
        return judge(self.plug_in, self.recommended, self._given_reference) if own and self.averaged else own

    @property
    def evident(self) -> list[str]:
        """Which of "size" and "shape" the data clearly speak for."""
        return evident(self.recommended)

    @property
    def headline(self) -> Judgement | None:
        """What the verdict rests on. The spread and the likelihood always count; size and shape need evidence."""
        return self.against_recommended if self.evident else self._against_baseline

    @cached_property
    def causes(self) -> dict[str, float]:
        """Each cause's part, from 0 to 1, of the gap between the plug-in and the recommended answer."""
        with within_memory(FIT_ADVICE):
            return causes(self.plug_in, self.exact, self.baseline, self.recommended, self.request.settings)

    @property
    def main_cause(self) -> str | None:
        """Of a divergence: the largest of the causes that count."""
        counted = [SPREAD, LIKELIHOOD, *self.evident]
        return max(counted, key=self.causes.__getitem__) if self.verdict == DIVERGES else None

    @property
    def borderline(self) -> bool:
        return bool(self.why_borderline)

    @cached_property
    def why_borderline(self) -> str:
        """In words, how another reasonable hyperprior or seed could change the verdict; empty if neither could."""
        own, whole = self._against_baseline, self.against_recommended
        if own is None or whole is None:
            return ""
        surely, perhaps = (
            evident(self.recommended, CLEAR_EVIDENCE * factor) for factor in (_NEAR, 1 / _NEAR)
        )
        if perhaps and not surely and own.verdict != whole.verdict:
            return "the evidence against the standard model is close to the amount that counts"
        if self.evident or self.changes_likelihood:
            judged = whole if self.evident else own
            return "another seed could change it" if judged.units.near_the_limits(judged.weight) else ""
        return "another reasonable hyperprior changes it" if self.sensitivity["verdict"].nunique() > 1 else ""

    @property
    def verdicts(self) -> dict[str, str]:
        """Each method against the full Bayes that shares its assumptions."""
        return {
            name: self.judgements[name].verdict if name in self.judgements else NOT_JUDGED
            for name in self.fits
        }

    @property
    def verdict(self) -> str:
        """The plug-in that users would choose (`reml` for normal, else `ml`) against the recommended answer."""
        return NOT_JUDGED if self.headline is None else self.headline.verdict

    @property
    def failed(self) -> list[str]:
        """The methods that failed their checks."""
        return [name for name, fit in self.fits.items() if not fit.converged]

    @property
    def failures(self) -> list[str]:
        """In words, each failed check and each crash so far. Figures and files are made only on request."""
        return [*(self.fits[name].notes[0] for name in self.failed), *self.crashed.sentences()]

    @property
    def saves_population(self) -> bool:
        return self.recommended.converged and not self._population_too_large

    @property
    def _population_too_large(self) -> bool:
        fitted = self.exact.estimate.learnt and self.exact.estimate.fitted
        return isinstance(fitted, FittedRegression) and fitted.loadings.size > _MOST_SAVED_VALUES

    @property
    def _given_reference(self) -> float | None:
        return self.source.null_value if self.threshold is None else self.threshold

    @property
    def reference(self) -> float:
        """On the fitted scale, the value whose side an interval is on: the threshold, no effect, or the mean."""
        return self.recommended.centre if self._given_reference is None else self._given_reference

    @cached_property
    def changes_sides(self) -> Mask:
        """For each kind of row, whether plug-in and full Bayes differ on excluding the reference."""
        return changes_sides(self.plug_in, self.recommended, self._given_reference)

    @property
    def posterior(self) -> "xr.DataTree | None":
        """The ArviZ DataTree of `mcmc`."""
        return self.fits["mcmc"].posterior if "mcmc" in self.fits else None

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        return sensitivity(
            self.exact,
            self.plug_in,
            for_table(self.request.settings, self.source),
            self.verdicts[self.plug_in.method],
        )

    @cached_property
    def decisions(self) -> Decisions:
        return decide(self.recommended, self.plug_in, self.request)

    @cached_property
    def meta_analysis(self) -> MetaAnalysis | None:
        """Q, I-squared, weights, leave-one-out and tests of covariates, for estimates with standard errors."""
        return meta_analysis(self.source, self.fits.get("reml"), self.request.level)

    @cached_property
    def without_clusters(self) -> Fit | None:
        """For estimates in clusters, the usual plug-in if it took them for independent."""
        data = self.source.data
        if not isinstance(data, Clustered) or not isinstance(data.units, Normal):
            return None
        return Fit(replace(self.source, clusters=None), data.plug_in, SamplingSettings(), self.request.level)

    @cached_property
    def shape_check(self) -> ShapeCheck | str:
        """The check of the prior's shape, or why there is none."""
        try:
            return check_shape(self.source.data, self.request.settings.seed)
        except NotApplicable as reason:
            return str(reason)

    @cached_property
    def cautions(self) -> list[str]:
        """Signs of trouble that no method here allows for."""
        return [*cautions(self.plug_in), *count_cautions(self.recommended)]

    @property
    def notes(self) -> list[str]:
        """How the table was read, and each fit's flags."""
        estimates = {name: fit.estimate for name, fit in self.fits.items()}
        unsaved = (
            ["population.json is left out for its size; Fit.save writes it."]
            if self._population_too_large
            else []
        )
        return [*self.source.notes, *remarks(estimates, self.source), *unsaved]

    @cached_property
    def population(self) -> pd.DataFrame:
        """Every method's `Fit.population`, indexed by method and quantity."""
        frames = {
            name: fit.population for name, fit in self.fits.items() if fit.converged and len(fit.population)
        }
        return pd.concat(frames, names=["method"])

    @cached_property
    def overview(self) -> pd.DataFrame:
        """One row per method: its verdict and the figures behind it."""
        rows = {
            name: {"verdict": verdict} | (self.judgements[name].figures() if name in self.judgements else {})
            for name, verdict in self.verdicts.items()
        }
        return pd.DataFrame.from_dict(rows, "index").rename_axis("method")
