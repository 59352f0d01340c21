"""What the four divergence studies share: the design's common part, and how a cell becomes rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array
from shrinklab.analytic.hyperprior import ALTERNATIVES
from shrinklab.analytic.likelihoods.base import Likelihood
from shrinklab.analytic.methods import fit
from shrinklab.analytic.questions.divergence import LEVEL, divergence
from shrinklab.studies.divergence.populations import OWN_SHAPE, TRUE_SHAPES
from shrinklab.studies.divergence.scenarios import Scenario
from shrinklab.studies.divergence.scoring import EXACT, ORACLE, Plan, Scores, paired, score
from shrinklab.studies.measures import mean_row, ratio_row
from shrinklab.studies.study import Cell, Experiment, Row, grid

UNITS = (3, 5, 10, 20, 50, 100, 200, 500, 1000)
SHRINKAGES = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
SOME_UNITS, SOME_SHRINKAGES = (5, 20, 100, 1000), (0.3, 0.7)
OTHER_SHAPES = tuple(shape for shape in TRUE_SHAPES if shape != OWN_SHAPE)
RIVALS = tuple(f"{EXACT} {hyperprior}" for hyperprior in ALTERNATIVES)
# The rule of thumb asks that `support` reach RULE; it is tried with other thresholds too.
RULE, THRESHOLDS = 20, (5, 10, 20, 40)
# A table's coverage lies between 0 and 1, so this many always give a standard error under 0.01.
MOST_REPLICATES = 2600
_PILOT, _AIMED_ERROR = 300, 0.0075

type Theory = Mapping[tuple[str, str], float]


@dataclass(frozen=True)
class Sweep:
    """One family's part in a divergence study.

    Attributes
    ----------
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
    """

    scenario: Callable[[Cell, np.random.Generator], Scenario[Likelihood]]
    base: Cell
    variations: Mapping[str, list[Cell]]
    fast: tuple[str, ...]
    paired: Callable[[int], int]
    slow: tuple[str, ...] = ()
    other_shapes: Cell | None = None  # changes to `base` where the true prior is not the family's
    any_shape: tuple[str, ...] = ("npmle",)
    theory: Callable[[Cell], Theory] = lambda cell: {}

    def experiments(self) -> dict[str, Experiment]:
        found = {
            "map": self._experiment(
                grid(units=UNITS, shrinkage=SHRINKAGES),
                grid(units=(3, 10, 50, 200), shrinkage=(0.1, 0.5, 0.8)),
            ),
            "no spread": self._experiment(
                grid(units=SOME_UNITS, shrinkage=1.0), grid(units=5, shrinkage=1.0)
            ),
        }
        some = grid(units=SOME_UNITS, shrinkage=SOME_SHRINKAGES)
        for kind, changes in self.variations.items():
            full = [cell | change for change in changes for cell in some]
            found[kind] = self._experiment(full, [{"units": 20, "shrinkage": 0.7} | each for each in changes])
        shapes = [{"shape": shape} | (self.other_shapes or {}) for shape in OTHER_SHAPES]
        return found | {
            "shape": self._experiment(
                [cell | shape for shape in shapes for cell in some],
                [{"units": 100, "shrinkage": 0.3} | shape for shape in shapes],
                self.any_shape,
            ),
            "corrections": self._experiment(
                grid(units=(5, 20, 50), shrinkage=SOME_SHRINKAGES),
                grid(units=5, shrinkage=0.7),
                ("bootstrap",),
                lambda tables: min(tables, 1000),
            ),
            "hyperpriors": self._experiment(
                grid(units=(5, 20, 100), shrinkage=(*SOME_SHRINKAGES, 0.95)),
                grid(units=5, shrinkage=(0.3, 0.95)),
                RIVALS,
                lambda tables: tables // 2,
            ),
            "pymc": Experiment(
                {"quick": self._cells(grid(units=10, shrinkage=0.7, replicates=2)), "full": self._sampled()},
                self.refit,
                cost=lambda cell: 1e6,
            ),
        }

    def _cells(self, changes: list[Cell]) -> list[Cell]:
        return [{"units": 0, "shrinkage": 0, "shape": OWN_SHAPE} | self.base | each for each in changes]

    def _sampled(self) -> list[Cell]:
        """The map's corners and middle, and each variation's most extreme level."""
        corners = grid(units=(3, 20, 1000), shrinkage=(0.1, 0.9))
        extremes = [{"units": 20, "shrinkage": 0.7} | changes[-1] for changes in self.variations.values()]
        return self._cells([cell | {"replicates": 6} for cell in corners + extremes])

    def _experiment(
        self,
        full: list[Cell],
        quick: list[Cell],
        extra: tuple[str, ...] = (),
        afforded: Callable[[int], int] = lambda tables: tables,
    ) -> Experiment:
        design = {
            "quick": [cell | {"most": 200, "paired": 40, "detailed": 10} for cell in quick],
            "full": [
                cell | {"most": MOST_REPLICATES, "paired": tables, "detailed": tables // 5}
                for cell in full
                for tables in [afforded(self.paired(cell["units"]))]
            ],
        }
        return Experiment(
            {size: self._cells(cells) for size, cells in design.items()},
            partial(self.simulate, extra=extra),
            cost=lambda cell: cell["units"] + 10_000 * len(extra),
        )

    def simulate(self, cell: Cell, rng: np.random.Generator, extra: tuple[str, ...] = ()) -> Iterator[Row]:
        scenario = self.scenario(cell, rng)
        tables = dict.fromkeys(self.fast, self._replicates(cell, scenario, rng))
        tables |= dict.fromkeys((*self.slow, EXACT, *extra), int(cell["paired"]))
        scores = score(scenario, Plan(tables, cell["detailed"]), rng)
        theory = {(method, "squared error"): error for method, error in scenario.exact_errors().items()}
        theory |= {(ORACLE, "coverage"): LEVEL, (ORACLE, "extreme coverage"): LEVEL, **self.theory(cell)}
        for row in _score_rows(scores):
            # Without any spread the oracle knows the truth, and no unit is better or more extreme.
            if cell["shrinkage"] == 1 and (
                row["method"] == ORACLE or row["measure"].startswith(("extreme", "top tenth"))
            ):
                continue
            yield row | {"theory": theory.get((row["method"], row["measure"]), np.nan)}
        yield from _rule_rows(scenario.design, scores)

    def _replicates(self, cell: Cell, scenario: Scenario[Likelihood], rng: np.random.Generator) -> int:
        """Enough for the aimed error of coverage. The pilot is thrown away, so stopping cannot bias."""
        fewest = max(cell["paired"], cell["most"] // 5)
        if fewest == cell["most"] or cell["most"] < _PILOT:
            return int(cell["most"])
        pilot = score(scenario, Plan(dict.fromkeys(self.fast, _PILOT)), rng).values
        variance = max(np.nanvar(each["coverage"]) for each in pilot.values() if "coverage" in each)
        return int(np.clip(variance / _AIMED_ERROR**2, fewest, cell["most"]))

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
            yield mean_row(method, measure, values)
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


def support(units: ArrayLike, shrinkage: ArrayLike) -> Array:
    """What the rule of thumb measures. With equal errors, the estimated variance of the true values has a
    relative error of about sqrt(2 / support)."""
    return np.asarray(units) * (1 - np.asarray(shrinkage)) ** 2


def _rule_rows(design: Likelihood, scores: Scores) -> Iterator[Row]:
    """The rule as a reader would apply it: with the shrinkage that the plug-in estimates from each table."""
    measures = scores.values[design.plug_in]
    index = support(design.n_units, measures["estimated shrinkage"])
    for threshold in THRESHOLDS:
        met = (index >= threshold).astype(float)
        yield mean_row(design.plug_in, "rule met", met, threshold=threshold)
        for measure in ("coverage", "diverges"):
            values, counted = paired(measures[measure], met)
            if counted.any():
                yield ratio_row(
                    design.plug_in, f"{measure} if rule met", values * counted, counted, threshold=threshold
                )


def precisions(cell: Cell) -> Array:
    """Evenly spaced on the log scale around 1, the largest `imbalance` times the smallest."""
    return cell["imbalance"] ** np.linspace(-0.5, 0.5, cell["units"])


def count_sweep(scenario: Callable[[Cell, np.random.Generator], Scenario[Likelihood]]) -> Sweep:
    """The design of both count families. Full Bayes gets fewer tables, as its integral has two dimensions."""
    return Sweep(
        scenario,
        base={"imbalance": 10, "events": 10.0},
        variations={"precision": grid(imbalance=(1, 1000)), "rare events": grid(events=(1.0, 0.2))},
        fast=("raw", "moments", "ml"),
        paired=lambda units: 500 if units <= 10 else 300 if units <= 20 else 150 if units <= 100 else 100,
    )
