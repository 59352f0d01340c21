"""What the four divergence studies share: the design's common part, and how a cell becomes rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shrinklab.analytic.base import Array, InputError, NotApplicable
from shrinklab.analytic.families import FAMILIES
from shrinklab.analytic.hyperprior import ALTERNATIVES
from shrinklab.analytic.likelihoods.base import Likelihood
from shrinklab.analytic.likelihoods.counts import Counts
from shrinklab.analytic.methods import Method, fit
from shrinklab.analytic.questions.divergence import LEVEL, divergence
from shrinklab.analytic.questions.information import ENOUGH_INFORMATION
from shrinklab.studies.divergence.populations import OWN_SHAPE, TRUE_SHAPES, TrueShape
from shrinklab.studies.divergence.scenarios import Scenario, UnitScenario
from shrinklab.studies.divergence.scoring import EXACT, ORACLE, Plan, Scores, paired, score
from shrinklab.studies.measures import SHARES, mean_row, ratio_row, share_row
from shrinklab.studies.study import Cell, Experiment, Row, grid

UNITS = {"quick": (3, 10, 50, 200), "full": (3, 5, 10, 20, 50, 100, 200, 500, 1000)}
SHRINKAGES = {"quick": (0.1, 0.5, 0.8), "full": (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)}
SOME_UNITS, SOME_SHRINKAGES = (5, 20, 100, 500), (0.3, 0.7)
OTHER_SHAPES = tuple(shape for shape in TRUE_SHAPES if shape != OWN_SHAPE)
RIVALS = tuple(f"{EXACT} {hyperprior}" for hyperprior in ALTERNATIVES)
DIVERGES_IF_INFORMED = "diverges if the score is enough"
# A table's coverage lies between 0 and 1, so this many always give a standard error under 0.0125.
MOST_REPLICATES = 1600
_PILOT, _AIMED_ERROR = 60, 0.01
_QUICK = {"most": 200, "paired": 40, "detailed": 10}

type Theory = Mapping[tuple[str, str], float]


@dataclass(frozen=True)
class Sweep:
    """One family's part in a divergence study.

    Attributes
    ----------
    family
        Its name.
    scenario
        The design and true prior of a cell.
    base
        The family's own factors, at the values that the map holds them at.
    variations
        Further kinds of cell, as changes to `base`.
    fast, slow
        Methods for every table, and for those that full Bayes is fitted to.
    paired
        At full size, how many tables full Bayes is fitted to, by the number of units.
    theory
        Exact values of a cell, by method and measure, beyond those that every scenario knows.
    own_methods, own_shape
        A user's: further slow methods, and a true prior in place of the family's.
    """

    family: str
    scenario: Callable[[Cell, np.random.Generator], Scenario[Likelihood]]
    base: Cell
    variations: Mapping[str, list[Cell]]
    fast: tuple[str, ...]
    paired: Callable[[int], int]
    slow: tuple[str, ...] = ()
    any_shape: tuple[str, ...] = ("npmle",)
    theory: Callable[[Cell], Theory] = lambda cell: {}
    own_methods: tuple[Method, ...] = ()
    own_shape: TrueShape | None = None

    @property
    def plug_in(self) -> str:
        return FAMILIES[self.family].plug_in

    def experiments(self) -> dict[str, Experiment]:
        found = {
            "map": self.map(),
            "no spread": self._experiment(
                grid(units=SOME_UNITS, shrinkage=1.0), grid(units=5, shrinkage=1.0)
            ),
        }
        for kind, changes in self.variations.items():
            some = grid(units=SOME_UNITS[:-1], shrinkage=SOME_SHRINKAGES)
            full = [cell | change for change in changes for cell in some]
            found[kind] = self._experiment(full, [{"units": 20, "shrinkage": 0.7} | each for each in changes])
        return found | {
            "shape": self._experiment(
                grid(shape=OTHER_SHAPES, units=SOME_UNITS, shrinkage=0.3),
                grid(shape=OTHER_SHAPES, units=100, shrinkage=0.3),
                self.any_shape,
                share=0.5,
            ),
            "corrections": self._experiment(
                grid(units=(5, 20, 50), shrinkage=SOME_SHRINKAGES),
                grid(units=5, shrinkage=0.7),
                ("bootstrap",),
                share=0.5,
            ),
            "hyperpriors": self._experiment(
                grid(units=(5, 20), shrinkage=(*SOME_SHRINKAGES, 0.95)),
                grid(units=5, shrinkage=(0.3, 0.95)),
                RIVALS,
                share=0.4,
            ),
            "pymc": Experiment(
                {"quick": self._cells(grid(units=10, shrinkage=0.7, replicates=2)), "full": self._sampled()},
                self.refit,
                cost=lambda cell: 1e6,
            ),
        }

    def map(self, units: Sequence[int] = (), shrinkages: Sequence[float] = ()) -> Experiment:
        """Over the usual values, unless others are given."""

        def over(size: str, other_units: Sequence[int], other_shrinkages: Sequence[float]) -> list[Cell]:
            cells = grid(
                units=other_units or units or UNITS[size],
                shrinkage=other_shrinkages or shrinkages or SHRINKAGES[size],
            )
            self._require_room(cells)
            return self._sized(cells, size)

        design = {size: over(size, (), ()) for size in UNITS}
        return Experiment(design, self.simulate, cost=lambda cell: cell["units"], over=over)

    def _require_room(self, cells: list[Cell]) -> None:
        """A user's shape, stretched to a cell's variance, may leave the range of a proportion or rate."""
        if self.own_shape is None or not issubclass(FAMILIES[self.family], Counts):
            return
        least, rng = min(cell["shrinkage"] for cell in cells), np.random.default_rng(0)
        scenarios = (
            self.scenario(cell | {"shape": self.own_shape, "shrinkage": least}, rng)
            for cell in self._cells(cells)
        )
        lowest = max(each.lowest_workable_shrinkage() for each in scenarios if isinstance(each, UnitScenario))
        if lowest > least:
            raise InputError(
                f"at a shrinkage of {least:g}, the shape {self.own_shape.name!r} spreads beyond the range of the "
                f"{self.family} family's values. Give shrinkages of {lowest:g} or more, or a shape with shorter tails."
            )

    def _cells(self, changes: list[Cell]) -> list[Cell]:
        shape = str(self.own_shape or OWN_SHAPE)
        return [{"units": 0, "shrinkage": 0, "shape": shape} | self.base | each for each in changes]

    def _sampled(self) -> list[Cell]:
        """The map's corners and middle, and each variation's most extreme level."""
        corners = grid(units=(3, 20, 500), shrinkage=(0.1, 0.9))
        extremes = [{"units": 20, "shrinkage": 0.7} | changes[-1] for changes in self.variations.values()]
        return self._cells([cell | {"replicates": 3} for cell in corners + extremes])

    def _sized(self, changes: list[Cell], size: str, share: float = 1.0) -> list[Cell]:
        """Whole cells, with their numbers of tables. Costly ones get a `share` of the usual paired tables."""
        if size == "quick":
            return [cell | _QUICK for cell in self._cells(changes)]
        return [
            cell | {"most": MOST_REPLICATES, "paired": tables, "detailed": tables // 5}
            for cell in self._cells(changes)
            for tables in [int(share * self.paired(cell["units"]))]
        ]

    def _experiment(
        self, full: list[Cell], quick: list[Cell], extra: tuple[str, ...] = (), share: float = 1.0
    ) -> Experiment:
        return Experiment(
            {"quick": self._sized(quick, "quick"), "full": self._sized(full, "full", share)},
            partial(self.simulate, extra=extra),
            cost=lambda cell: cell["units"] + 10_000 * len(extra),
        )

    def simulate(self, cell: Cell, rng: np.random.Generator, extra: tuple[str, ...] = ()) -> Iterator[Row]:
        scenario = self.scenario(cell | {"shape": self.own_shape or cell["shape"]}, rng)
        slow = (*self.slow, EXACT, *extra, *(method.name for method in self.own_methods))
        tables = dict.fromkeys(self.fast, self._replicates(cell, scenario, rng))
        tables = dict.fromkeys([*tables, *slow], int(cell["paired"])) | tables
        scores = score(scenario, Plan(tables, cell["detailed"], own=self.own_methods), rng)
        theory = {(method, "squared error"): error for method, error in scenario.exact_errors().items()}
        if self.own_shape is None:  # a user's may have point masses, with which the oracle covers more
            theory |= {(ORACLE, "coverage"): LEVEL, (ORACLE, "extreme coverage"): LEVEL, **self.theory(cell)}
        for row in _score_rows(scores):
            # Without any spread the oracle knows the truth, and no unit is better or more extreme.
            if cell["shrinkage"] == 1 and (
                row["method"] == ORACLE or row["measure"].startswith(("extreme", "top tenth"))
            ):
                continue
            yield row | {"theory": theory.get((row["method"], row["measure"]), np.nan)}
        measures = scores.values[self.plug_in]
        if (enough := measures["information"] >= ENOUGH_INFORMATION).any():
            hits = measures["diverges"] * enough
            yield share_row(self.plug_in, DIVERGES_IF_INFORMED, hits, enough, tables=enough.sum())
        for method in self.own_methods:
            if method.name in scores.left_out:
                raise NotApplicable(f"{method.name} does not apply: {scores.left_out[method.name]}")

    def _replicates(self, cell: Cell, scenario: Scenario[Likelihood], rng: np.random.Generator) -> int:
        """Enough for the aimed error of coverage. The pilot is thrown away, so stopping cannot bias."""
        if cell["most"] < MOST_REPLICATES:
            return int(cell["most"])
        pilot = score(scenario, Plan(dict.fromkeys(self.fast, _PILOT)), rng).values
        variance = max(np.nanvar(each["coverage"]) for each in pilot.values() if "coverage" in each)
        return int(np.clip(variance / _AIMED_ERROR**2, 2 * cell["paired"], max(cell["most"], cell["paired"])))

    def refit(self, cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
        """Sample tables with PyMC at its defaults, and hold the result against the quadrature."""
        from shrinklab import models

        data = self.scenario(cell, rng).draw(cell["replicates"], rng).data
        checks = [
            _against_exact(table, models.fit(table, "mcmc", seed=int(rng.integers(2**32)), sampler=sampler))
            for sampler in [models.Sampler(cores=1)]
            for table in data.tables()
        ]
        for measure in checks[0]:
            values = np.array([check[measure] for check in checks], dtype=float)
            yield mean_row("mcmc", measure, values, lowest=values.min(), highest=values.max())


def _against_exact(table: Likelihood, sampled: Any) -> dict[str, float]:
    exact, plug_in = fit(table, EXACT), fit(table, table.plug_in).answer
    gap, checks = divergence(sampled.answer, exact.posterior), sampled.runs[0].diagnostics
    verdicts = [divergence(plug_in, each.posterior).agrees(table.weight) for each in (exact, sampled)]
    return {
        "largest shift": gap.shift.max(),
        "largest error in held": np.abs(gap.held - LEVEL).max(),
        "same verdict": verdicts[0] == verdicts[1],
        "passed": checks.passed,
        "retried": checks.retried,
        "divergences": checks.divergences,
        "R-hat": checks.rhat,
        "bulk ESS": checks.ess_bulk,
        "tail ESS": checks.ess_tail,
    }


def _score_rows(scores: Scores) -> Iterator[Row]:
    """Every score's mean, and the paired comparisons with the oracle and with full Bayes."""
    for method, measures in scores.values.items():
        for measure, values in measures.items():
            yield (share_row if measure in SHARES else mean_row)(method, measure, values)
            if measure not in ("squared error", "width", "extreme width", "coverage", "top tenth found"):
                continue
            for rival, name in ((ORACLE, "oracle"), (EXACT, "full Bayes")):
                if method in (rival, ORACLE) or rival not in scores.values:
                    continue
                ours, theirs = paired(values, scores.values[rival][measure])
                if measure in ("coverage", "top tenth found"):
                    if rival == EXACT:
                        yield mean_row(method, f"{measure} less {name}", ours - theirs)
                elif theirs.any() and (rival == EXACT or measure == "squared error"):
                    yield ratio_row(method, f"{measure} over {name}", ours, theirs)


def precisions(cell: Cell) -> Array:
    """Evenly spaced on the log scale around 1, the largest `imbalance` times the smallest."""
    return cell["imbalance"] ** np.linspace(-0.5, 0.5, cell["units"])


def count_sweep(family: str, scenario: Callable[[Cell, np.random.Generator], Scenario[Likelihood]]) -> Sweep:
    """The design of both count families. Full Bayes gets fewer tables, as its integral has two dimensions."""
    return Sweep(
        family,
        scenario,
        base={"imbalance": 10, "events": 10.0},
        variations={"precision": grid(imbalance=(1, 1000)), "rare events": grid(events=(1.0, 0.2))},
        fast=("raw", "moments", "ml"),
        paired=lambda units: 160 if units <= 10 else 100 if units <= 20 else 50 if units <= 200 else 30,
    )
