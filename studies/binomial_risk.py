"""Figure 1 of Rizzo, Gajo, Souza and Chaves (2015): the minimax rule against the sample proportion."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shrinklab.analytic.base import Array
from shrinklab.analytic.closed_forms import proportion
from shrinklab.report import page
from shrinklab.studies import theory
from shrinklab.studies.commands import main
from shrinklab.studies.measures import exact_row, mean_row
from shrinklab.studies.study import Cell, Experiment, Plot, Row, Study, grid, select

TRIALS = (4, 10, 20, 40, 100, 400)
LINES = {
    "raw": ("sample proportion", page.colour("raw"), "-"),
    "minimax": ("minimax", page.colour("minimax"), "--"),
    "fixed": ("Bayes, uniform prior", page.BLUE, ":"),
}


def risks(p: Array, n: int) -> dict[str, Array]:
    return {
        "raw": proportion.mle_risk(p, n),
        "minimax": np.full_like(p, proportion.minimax_risk(n)),
        "fixed": proportion.bayes_estimate_risk(p, n, 1, 1),
    }


def simulate(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    n = cell["n"]
    for p in np.arange(1, 20) / 20:
        successes = rng.binomial(n, p, cell["replicates"])
        estimates = {
            "raw": successes / n,
            "minimax": proportion.minimax_estimate(successes, n),
            "fixed": proportion.bayes_estimate(successes, n, 1, 1),
        }
        for method, exact in risks(p, n).items():
            yield mean_row(method, "mse", (estimates[method] - p) ** 2, theory=exact, p=p)
    crossovers = {"minimax": proportion.minimax_crossovers(n), "fixed": proportion.bayes_crossovers(n, 1, 1)}
    for method, (lower, upper) in crossovers.items():
        yield exact_row(method, "beats raw from", lower)
        yield exact_row(method, "beats raw up to", upper)


def draw_risks(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.5, 5.2))
    p = np.linspace(0, 1, 201)
    for axes, n in zip(figure.subplots(2, 3, sharex=True).flat, TRIALS, strict=True):
        lower, upper = map(float, proportion.minimax_crossovers(n))
        axes.axvspan(lower, upper, color=page.colour("minimax"), alpha=0.08, lw=0, label="minimax wins")
        for method, exact in risks(p, n).items():
            label, colour, dashes = LINES[method]
            axes.plot(p, exact, dashes, color=colour, label=label, linewidth=1.2)
            theory.draw_points(axes, select(table, n=n, method=method, measure="mse"), "p", colour)
        axes.set(title=f"n = {n}: wins from {lower:.2f} to {upper:.2f}", xlim=(0, 1), ylim=(0, None))
    figure.supxlabel("True proportion")
    figure.supylabel("Mean squared error")
    theory.legend_above(figure)
    return figure


def draw_crossovers() -> Figure:
    figure = Figure(figsize=(8.5, 3.6))
    axes, n = figure.subplots(), np.geomspace(1, 1e6, 200)
    axes.fill_between(
        n,
        *proportion.minimax_crossovers(n),
        color=page.colour("minimax"),
        alpha=0.25,
        lw=0,
        label="minimax beats the sample proportion",
    )
    lower, upper = proportion.bayes_crossovers(n, 1, 1)
    axes.plot(n, lower, ":", n, upper, ":", color=page.BLUE, label="between these, the uniform prior does")
    axes.set(xscale="log", xlabel="Trials", ylabel="True proportion", xlim=(1, 1e6), ylim=(0, 1))
    theory.legend_above(figure)
    return figure


def figures(table: pd.DataFrame) -> Iterator[Plot]:
    yield Plot("risk", draw_risks(table), f"The paper's figure 1, with the crossovers. {theory.KEY}")
    yield Plot(
        "crossovers", draw_crossovers(), "Exact ranges in which each rule beats the sample proportion."
    )


def findings(table: pd.DataFrame) -> Iterator[str]:
    few, many = TRIALS[0], TRIALS[-1]
    lower, upper = proportion.minimax_crossovers([few, many])
    yield (
        f"The minimax rule beats the sample proportion from {lower[0]:.2f} to {upper[0]:.2f} with {few} "
        f"trials, but only from {lower[1]:.2f} to {upper[1]:.2f} with {many}. The range closes in on 1/2 "
        "with a width of order n^(-1/4)."
    )
    ratio = proportion.minimax_risk(many) / proportion.mle_risk([0.5, 0.05], many)
    yield (
        f"With {many} trials it saves at most {1 - ratio[0]:.0%} of the squared error, and at a true "
        f"proportion of 0.05 it has {ratio[1]:.1f} times as much. It is a poor rule for rare events."
    )
    yield theory.agreement(table)


def tables(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    crossovers = table[table["measure"] != "mse"]
    return {"Exact crossovers": crossovers.pivot(index="n", columns=["method", "measure"], values="value")}


STUDY = Study(
    name="binomial_risk",
    title="The risk of one proportion",
    aim="Reproduce figure 1 of Rizzo, Gajo, Souza and Chaves (2015), and find exactly where the minimax "
    "rule beats the sample proportion.",
    data="One binomial count of n trials, at true proportions from 0.05 to 0.95. The paper's text does not "
    "name its values of n; ours run from 4 to 400.",
    methods="raw: Y/n. minimax: (Y + √n/2)/(n + √n), the Bayes rule whose risk is constant. fixed: "
    "(Y + 1)/(n + 2), the Bayes rule for a uniform prior. At n = 4 the last two coincide.",
    measures="Mean squared error, and the proportions at which a rule ties with Y/n.",
    experiments={
        "risk": Experiment(
            {"quick": grid(n=TRIALS, replicates=10_000), "full": grid(n=TRIALS, replicates=1_000_000)},
            simulate,
        )
    },
    figures=figures,
    findings=findings,
    tables=tables,
)

if __name__ == "__main__":
    main(__file__)
