"""Score methods against the truth and against full Bayes, on the same simulated tables.

A score is one value per table, and NaN where the method failed. Costly methods and measures use only the
first tables, so any two scores are paired over the shorter one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from shrinklab.analytic.base import Array, Index, Mask, NotApplicable
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.likelihoods.base import Likelihood
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.methods import METHODS, Method, fit
from shrinklab.analytic.mixture import Mixture
from shrinklab.analytic.posterior import Answer, Draws, Posterior, Values
from shrinklab.analytic.questions.divergence import LEAST_HELD, LEVEL, Divergence, divergence
from shrinklab.analytic.questions.information import information
from shrinklab.studies.divergence.scenarios import Batch, Scenario

ORACLE, EXACT = "oracle", "exact"
SCORED_UNITS = 24
WIDTH_UNITS = 3
# Outcomes in one batch. Full Bayes holds hundreds of nodes for each.
_BATCH_SIZE, _FULL_BAYES_BATCH_SIZE, _MOST_TABLES = 100_000, 4000, 250
# A verdict is first tried without the lightest nodes, which are most of them and hold this much probability.
_LIGHT_MASS = 0.005


@dataclass(frozen=True)
class Plan:
    """What to compute on how many tables.

    Attributes
    ----------
    tables
        By method. "exact beta(1,1)" is full Bayes under that hyperprior.
    detailed
        The tables that get widths, and a verdict on every method; the headline plug-in always gets one.
        With None, nothing is held against full Bayes.
    scored_units
        Coverage is that of so many units, drawn afresh from each larger table.
    own
        Methods named in `tables`, for those that are not in the register.
    """

    tables: Mapping[str, int]
    detailed: int | None = None
    level: float = 0.95
    scored_units: int = SCORED_UNITS
    own: tuple[Method, ...] = ()

    def method(self, name: str) -> tuple[Method, str | None]:
        """And its hyperprior, if it names one."""
        registered, _, hyperprior = name.partition(" ")
        own = next((each for each in self.own if each.name == name), None)
        return (own, None) if own else (METHODS[registered], hyperprior or None)


@dataclass(frozen=True)
class Scores:
    """Per-table values by method and measure, and why any method does not apply to the design."""

    values: dict[str, dict[str, Array]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def score(scenario: Scenario[Likelihood], plan: Plan, rng: np.random.Generator) -> Scores:
    """Simulate the plan's tables and score its methods, and the oracle on all of them."""
    pieces: dict[str, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
    scores = Scores()
    for start, stop in _batches(scenario, plan):
        batch = scenario.draw(stop - start, rng)
        scorer = _Scorer(batch, scenario.mean, plan, start < (plan.detailed or 0), rng)
        seed, fits = int(rng.integers(2**32)), {}
        for method, count in plan.tables.items():
            if start < count and method not in scores.left_out:
                chosen, hyperprior = plan.method(method)
                try:
                    fits[method] = fit(batch.data, chosen, hyperprior=hyperprior, seed=seed)
                except NotApplicable as reason:
                    scores.left_out[method] = str(reason)
        for method, measures in scorer.everything(fits):
            for measure, values in measures.items():
                pieces[method][measure].append(values)
    for method, found in pieces.items():
        scores.values[method] = {measure: np.concatenate(parts) for measure, parts in found.items()}
    return scores


def paired(first: Array, second: Array) -> tuple[Array, Array]:
    """Two scores on the tables that both have."""
    return first[: len(second)], second[: len(first)]


def _batches(scenario: Scenario[Likelihood], plan: Plan) -> Iterator[tuple[int, int]]:
    """Runs of tables that all get the same work."""
    for first, last in pairwise(sorted({0, plan.detailed or 0, *plan.tables.values()})):
        costly = first < plan.tables.get(EXACT, 0)
        most = (_FULL_BAYES_BATCH_SIZE // scenario.design.n_units) if costly else _MOST_TABLES
        size = max(1, min(most, _MOST_TABLES, _BATCH_SIZE // scenario.size))
        if first < plan.tables.get("bootstrap", 0):
            size = min(size, 10)  # the tables of a batch share the bootstrap's random numbers
        yield from pairwise([*range(first, last, size), last])


class _Scorer:
    def __init__(
        self, batch: Batch, centre: float, plan: Plan, detailed: bool, rng: np.random.Generator
    ) -> None:
        self.batch, self.plan, self.detailed = batch, plan, detailed
        count, units = batch.truth.shape
        self.tables = np.arange(count)
        # Chosen by the data alone, so the oracle covers this unit at its nominal level too.
        extreme = np.abs(batch.oracle.mean - centre).argmax(axis=1)
        sample = [rng.choice(units, min(units, plan.scored_units), replace=False) for _ in self.tables]
        self.scored = np.column_stack([extreme, sample])
        self.truly_best = _in_top_tenth(batch.truth)

    def everything(self, fits: Mapping[str, Estimate]) -> Iterator[tuple[str, dict[str, Array]]]:
        yield ORACLE, self._against_truth(self.batch.oracle)
        plug_in = self.batch.data.plug_in
        for method, estimate in fits.items():
            measures = self._against_truth(estimate.answer)
            if estimate.boundary is not None:
                measures["at boundary"] = estimate.at_boundary.astype(float)
            failed = ~estimate.converged | ~np.isfinite(measures["squared error"])
            yield method, _unless(failed, measures)
            if self.plan.detailed is None or EXACT not in fits:
                continue
            failed = failed | ~fits[EXACT].converged
            scored = method == plug_in or isinstance(self.batch.data, Normal)  # a count's score is costly
            if scored and (known := information(estimate)) is not None:
                yield method, _unless(failed, {"information": known})
            chosen = self.plan.method(method)[0]
            name = chosen.name
            if method != EXACT and chosen.rival == EXACT:
                judged = self.detailed or method == plug_in or name == EXACT
                yield method, _unless(failed, self._against(estimate, fits[EXACT].posterior, judged))
            if name == EXACT != method:
                gap = self._against(fits[plug_in], estimate.posterior, judged=True)
                yield method, _unless(failed, {f"plug-in {what}": each for what, each in gap.items()})

    def _against_truth(self, answer: Answer) -> dict[str, Array]:
        truth = self.batch.truth
        found = (_in_top_tenth(answer.mean) & self.truly_best).sum(axis=1) / self.truly_best.sum(axis=1)
        measures = {"squared error": np.mean((answer.mean - truth) ** 2, axis=1), "top tenth found": found}
        if isinstance(answer, Values) and answer.limits is None:
            return measures
        scored = pick(answer, self.tables, self.scored)
        covered = scored.covers(np.take_along_axis(truth, self.scored, 1), self.plan.level)
        measures |= {"coverage": covered[:, 1:].mean(axis=1), "extreme coverage": covered[:, 0]}
        if self.detailed:
            lower, upper = scored.take(np.arange(1 + min(WIDTH_UNITS, truth.shape[1]))).interval(
                self.plan.level
            )
            measures |= {"width": (upper - lower)[:, 1:].mean(axis=1), "extreme width": (upper - lower)[:, 0]}
        return measures

    def _against(self, estimate: Estimate, rival: Mixture, judged: bool) -> dict[str, Array]:
        by_shift = divergence(Values.only(estimate.mean), rival)
        measures = {"shift": by_shift.shift.mean(axis=1), "largest shift": by_shift.shift.max(axis=1)}
        if judged:
            measures["diverges"] = (~self._agrees(estimate.answer, rival, by_shift)).astype(float)
        return measures

    def _agrees(self, answer: Answer, rival: Mixture, by_shift: Divergence) -> Mask:
        """The verdict. Intervals are costly, so they are examined only where the shifts leave it open."""
        weight = self.batch.data.weight
        agrees = by_shift.agrees(weight)
        tables = np.flatnonzero(agrees)
        if not len(tables):
            return agrees
        units = np.broadcast_to(np.arange(weight.shape[1]), weight[tables].shape)
        lower, upper = pick(answer, tables, units).interval(LEVEL)
        if np.isnan(lower).all():
            return agrees
        shares, kernel = _pick_mixture(rival, tables, units).parts(slice(None))
        light = _lightest(shares)

        def held(used: Mask) -> Array:
            part = Mixture.of(units.shape, kernel, shares * used)
            return part.cdf(upper) - part.below(lower)

        heavy = held(~light)
        undecided = (heavy < LEAST_HELD) & (heavy + _LIGHT_MASS >= LEAST_HELD)
        whole = np.zeros(weight.shape)
        whole[tables] = heavy + held(light & undecided[..., None])
        return replace(by_shift, held=whole).agrees(weight)


def _lightest(shares: Array) -> Mask:
    """In each table, components that hold no more than `_LIGHT_MASS` of any unit."""
    most = shares.max(axis=1, keepdims=True)
    rising = np.sort(most, axis=-1)
    return most < np.where(np.cumsum(rising, axis=-1) > _LIGHT_MASS, rising, np.inf).min(
        axis=-1, keepdims=True
    )


def _unless(failed: Mask, measures: Mapping[str, Array]) -> dict[str, Array]:
    return {measure: np.where(failed, np.nan, values) for measure, values in measures.items()}


def _in_top_tenth(values: Array) -> Mask:
    """Ties fall by position, which says nothing of the truth: complete pooling scores as chance."""
    count = -(-values.shape[1] // 10)
    chosen = np.zeros(values.shape, dtype=bool)
    np.put_along_axis(chosen, np.argpartition(-values, count - 1, axis=1)[:, :count], True, axis=1)
    return chosen


def pick(answer: Answer, tables: Index, units: Index) -> Answer:
    """The answer for some `tables` of a batch, each with its own row of `units`."""
    if isinstance(answer, Mixture):
        return _pick_mixture(answer, tables, units)
    if isinstance(answer, Draws):
        return Draws(answer.values[tables[:, None], units])
    assert isinstance(answer, Values)
    limits = answer.limits and (
        _pick_mixture(answer.limits[0], tables, units),
        _pick_mixture(answer.limits[1], tables, units),
    )
    return Values(answer.mean[tables[:, None], units], answer.sd[tables[:, None], units], limits)


def _pick_mixture(mixture: Posterior, tables: Index, units: Index) -> Mixture:
    assert isinstance(mixture, Mixture)
    needed, places = np.unique(units, return_inverse=True)
    shape, at = (mixture.shape[0], len(needed), mixture.n_components), (tables[:, None], places)
    all_weights, all_kernels = mixture.parts(needed)
    weights, kernel = np.broadcast_to(all_weights, shape)[at], all_kernels.broadcast(shape)[at]
    return Mixture(units.shape, shape[-1], lambda some: (weights[:, some], kernel[:, some]), mixture.discrete)


def label(method: str) -> str:
    """A method's name in figures and sentences."""
    name, space, hyperprior = method.partition(" ")
    return f"full Bayes{space}{hyperprior}" if name == EXACT else method
