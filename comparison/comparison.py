"""Every method on one table, side by side."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

import pandas as pd

from shrinklab.analytic.base import Mask, NotApplicable
from shrinklab.analytic.populations.fitted_regression import FittedRegression
from shrinklab.analytic.questions.shape_check import ShapeCheck, check_shape
from shrinklab.comparison.crashes import Crashes
from shrinklab.comparison.decisions import Decisions, decide
from shrinklab.comparison.fit import FIT_ADVICE, Fit
from shrinklab.comparison.judgement import NOT_JUDGED, Judgement, changes_sides, judge
from shrinklab.comparison.plan import essential, plan
from shrinklab.comparison.request import Progress, Request, no_progress
from shrinklab.comparison.sensitivity import sensitivity
from shrinklab.comparison.wording.cautions import cautions
from shrinklab.comparison.wording.remarks import remarks
from shrinklab.models.methods import METHODS, SAMPLED
from shrinklab.tables.limits import within_memory
from shrinklab.tables.table import Table

if TYPE_CHECKING:
    import xarray as xr

_MOST_SAVED_VALUES = 2_000_000


class Comparison:
    """The fits and the verdict. Sensitivity, checks and decisions are worked out when first asked for."""

    def __init__(self, source: Table, request: Request, progress: Progress = no_progress) -> None:
        self.source, self.request = source, request
        self.crashed = Crashes()
        data = source.data
        self.threshold = None if request.threshold is None else source.fitted(request.threshold)
        if request.versus is not None:
            source.position(request.versus)
        with within_memory(FIT_ADVICE):
            fits = {name: self._fit(name, progress) for name in essential(data)}
            names, self.left_out = plan(
                data, request.methods, mcmc=request.mcmc, has_prior=request.settings.prior is not None
            )
            for name in (name for name in names if name not in fits):
                work = partial(self._fit, name, progress)
                try:
                    if fit := self.crashed.attempt(f"the {name} fit", work) if name in SAMPLED else work():
                        fits[name] = fit
                except NotApplicable as reason:
                    self.left_out[name] = str(reason)
            self.fits: dict[str, Fit] = {name: fits[name] for name in names if name in fits}
            self.plug_in, self.exact = (self.fits[name] for name in essential(data))
            self.judgements: dict[str, Judgement] = {}
            for name, fit in self.fits.items():
                rival = self.fits.get(METHODS[name].rival or "")
                if rival is not None and fit.converged and rival.converged:
                    progress(f"Judging {name}")
                    self.judgements[name] = judge(fit, rival, self._given_reference)

    def _fit(self, name: str, progress: Progress) -> Fit:
        progress(f"Compiling and sampling {name}" if name.startswith("mcmc") else f"Fitting {name}")
        return Fit(self.source, name, self.request.settings, self.request.level)

    @property
    def verdicts(self) -> dict[str, str]:
        return {
            name: self.judgements[name].verdict if name in self.judgements else NOT_JUDGED
            for name in self.fits
        }

    @property
    def verdict(self) -> str:
        """That of the plug-in that users would choose: `reml` for normal, else `ml`."""
        return self.verdicts[self.plug_in.method]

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
        return self.exact.converged and not self._population_too_large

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
        return self.exact.centre if self._given_reference is None else self._given_reference

    @cached_property
    def changes_sides(self) -> Mask:
        """For each kind of row, whether plug-in and full Bayes differ on excluding the reference."""
        return changes_sides(self.plug_in, self.exact, self._given_reference)

    @property
    def posterior(self) -> "xr.DataTree | None":
        """The ArviZ DataTree of `mcmc`."""
        return self.fits["mcmc"].posterior if "mcmc" in self.fits else None

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        return sensitivity(self.exact, self.plug_in, self.request.settings.hyperprior, self.verdict)

    @cached_property
    def decisions(self) -> Decisions:
        return decide(self.exact, self.plug_in, self.request)

    @cached_property
    def shape_check(self) -> ShapeCheck | str:
        """The check of the prior's shape, or why there is none."""
        try:
            return check_shape(self.source.data, self.request.settings.seed)
        except NotApplicable as reason:
            return str(reason)

    @cached_property
    def cautions(self) -> list[str]:
        """Signs that the model which both methods assume is wrong."""
        return cautions(self.plug_in, None if isinstance(self.shape_check, str) else self.shape_check)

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
