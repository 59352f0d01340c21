"""James-Stein shrinkage: why it is needed, its exact risk, SURE, and full Bayes beside it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from shrinklab.analytic.closed_forms import stein
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.methods import fit
from shrinklab.report import page
from shrinklab.studies import theory
from shrinklab.studies.commands import main
from shrinklab.studies.measures import mean_row, ratio_row
from shrinklab.studies.study import Cell, Experiment, Plot, Row, Study, grid, select

# Below five means the plain rule's loss has infinite variance, and so no Monte Carlo error.
UNITS = (5, 10, 50)
SPREADS = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3)
RULES = {"plain": (page.GREEN, "--"), "positive part": (page.colour("james-stein"), "-")}
RIVALS = {"james-stein": "o", "ml": "s", "reml": "^", "exact": "D"}
SPREAD_LABEL = "Spread of the true means, in standard errors"


def simulate_fixed(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    p = cell["units"]
    truth = np.full(p, float(cell["spread"]))  # only its length matters
    x = truth + rng.normal(size=(cell["replicates"], p))
    yield mean_row(
        "raw", "squared length", np.mean(x**2, axis=-1), theory=stein.expected_squared_norm(truth, 1) / p
    )
    for method, positive, risk in (
        ("plain", False, stein.james_stein_risk),
        ("positive part", True, stein.positive_part_risk),
    ):
        estimate, exact = stein.james_stein(x, positive=positive), risk(p, truth @ truth) / p
        loss, sure = (
            np.mean((estimate - truth) ** 2, axis=-1),
            stein.james_stein_sure(x, positive=positive) / p,
        )
        yield mean_row(method, "risk", loss, theory=exact)
        yield mean_row(method, "sure", sure, theory=exact)
        yield mean_row(method, "sure is negative", sure < 0)
        yield mean_row(method, "squared length", np.mean(estimate**2, axis=-1))


def simulate_rivals(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    p, spread = cell["units"], cell["spread"]
    truth = spread * rng.normal(size=(cell["replicates"], p))
    x = truth + rng.normal(size=truth.shape)
    shrinkage = float(stein.expected_shrinkage(spread**2))
    estimates = {"oracle": (1 - shrinkage) * x} | {
        method: fit(Normal(x, np.ones_like(x)), method).mean for method in RIVALS
    }
    exact = {"oracle": 1 - shrinkage} | {
        method: plug_in_bayes_risk(p, shrinkage, constant) / p
        for method, constant in (("james-stein", p - 3), ("reml", p - 1), ("ml", p))
    }
    losses = {method: np.mean((estimate - truth) ** 2, axis=-1) for method, estimate in estimates.items()}
    for method, loss in losses.items():
        yield mean_row(method, "risk", loss, theory=exact.get(method, np.nan))
        yield ratio_row(method, "risk over full Bayes", loss, losses["exact"])


def plug_in_bayes_risk(units: int, shrinkage: float, constant: float) -> float:
    """Bayes risk of shrinking towards the grand mean by min(1, constant / S), S the sum of squares.

    With equal standard errors every plug-in has this form. For true shrinkage B, B S is chi-square on
    units - 1 degrees of freedom, and the rule adds E[(its shrinkage - B)^2 S] to the risk of knowing B.
    """
    df, cut = units - 1, constant * shrinkage
    pooled = (1 - shrinkage) ** 2 / shrinkage * df * special.chdtr(df + 2, cut)
    above = special.chdtrc([df - 2, df, df + 2], cut) @ [constant**2 / (df - 2), -2 * constant, df]
    return float(units - df * shrinkage + pooled + shrinkage * above)


def draw_lengths(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.5, 3.5))
    axes = figure.subplots()
    rows = select(table, kind="fixed truth", units=UNITS[1], measure="squared length")
    rows = rows.assign(truth=rows["spread"] ** 2).query("truth <= 4")
    axes.plot([0, 4], [0, 4], ":", color=page.BLACK, label="the truth")
    theory.draw_both(axes, select(rows, method="raw"), "truth", page.colour("raw"), "unbiased estimates")
    shrunk = select(rows, method="positive part")
    theory.draw_points(
        axes, shrunk, "truth", page.colour("james-stein"), markersize=4, label="positive-part James-Stein"
    )
    axes.set(xlabel="Mean square of the true means", ylabel="Mean square of the estimates")
    theory.legend_above(figure)
    return figure


def draw_risks(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.5, 3.6))
    spread = np.linspace(0, SPREADS[-1], 100)
    for axes, p in zip(figure.subplots(1, len(UNITS), sharey=True), UNITS, strict=True):
        axes.axhline(1, color=page.colour("raw"), label="no shrinkage")
        for method, risk in zip(RULES, (stein.james_stein_risk, stein.positive_part_risk), strict=True):
            colour, dashes = RULES[method]
            rows = select(table, kind="fixed truth", units=p, method=method)
            axes.plot(spread, risk(p, p * spread**2) / p, dashes, color=colour, label=method, linewidth=1.2)
            theory.draw_points(axes, select(rows, measure="risk"), "spread", colour)
            sure = select(rows, measure="sure")
            axes.plot(
                sure["spread"],
                sure["value"],
                "o",
                color=page.BLACK,
                fillstyle="none",
                markersize=6.5,
                markeredgewidth=0.5,
                label="average SURE",
            )
        axes.set(title=f"{p} means", ylim=(0, 1.08))
    figure.supxlabel("Root mean square of the true means, in standard errors")
    figure.supylabel("Risk per mean")
    theory.legend_above(figure)
    return figure


def draw_rivals(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.5, 5.8))
    risks, ratios = figure.subplots(2, len(UNITS), sharex=True, sharey="row")
    for top, bottom, p in zip(risks, ratios, UNITS, strict=True):
        rows = select(table, kind="random truth", units=p)
        oracle = select(rows, method="oracle", measure="risk")
        theory.draw_both(top, oracle, "spread", page.colour("oracle"), "oracle", linestyle=":")
        for method, marker in RIVALS.items():
            label = "full Bayes" if method == "exact" else method
            for axes, measure in (top, "risk"), (bottom, "risk over full Bayes"):
                points = select(rows, method=method, measure=measure)
                theory.draw_points(
                    axes, points, "spread", page.colour(method), fmt=f"{marker}-", linewidth=1, label=label
                )
        top.set_title(f"{p} means")
    risks[0].set_ylabel("Risk per mean")
    ratios[0].set_ylabel("Risk relative to full Bayes")
    figure.supxlabel(SPREAD_LABEL)
    theory.legend_above(figure, columns=5)
    return figure


def figures(table: pd.DataFrame) -> Iterator[Plot]:
    caption = (
        f"Unbiased estimates of {UNITS[1]} means are too long, and shrunken ones too short away from zero."
    )
    yield Plot("inflation", draw_lengths(table), f"{caption} {theory.KEY}")
    yield Plot("risk", draw_risks(table), f"Shrinking towards zero gains at every truth. {theory.KEY}")
    caption = (
        "Shrinking towards an estimated mean. Below 1 in the lower row, a plug-in beats full Bayes. Points "
        "are simulated, with bars of two Monte Carlo standard errors."
    )
    yield Plot("full_bayes", draw_rivals(table), caption)


def findings(table: pd.DataFrame) -> Iterator[str]:
    p = UNITS[1]
    yield (
        f"Unbiased estimates overstate the squared length of {p} means by {p} error variances. James-Stein "
        f"cuts the risk at zero from {p} to {stein.james_stein_risk(p, 0):.0f}, and its positive part to "
        f"{stein.positive_part_risk(p, 0):.2f}. With the truth two standard errors out in every coordinate, "
        f"the saving is {1 - stein.positive_part_risk(p, 4 * p) / p:.0%}."
    )
    negative = select(table, units=p, spread=0, method="positive part", measure="sure is negative").iloc[0]
    yield (
        "SURE is right on average, but one table's value is noisy: when the truth is zero it is negative in "
        f"{negative['value']:.1%} of tables (Monte Carlo error {negative['mcse']:.1%})."
    )
    for p in UNITS:
        ratios = select(table, units=p, measure="risk over full Bayes")
        ranges = "; ".join(
            f"{method} {describe(select(ratios, method=method))}" for method in RIVALS if method != "exact"
        )
        yield f"With {p} means, risk relative to full Bayes (and its Monte Carlo error) ranges: {ranges}."
    yield theory.agreement(table)


def describe(rows: pd.DataFrame) -> str:
    ends = rows.sort_values("value").iloc[[0, -1]]
    return " to ".join(
        f"{row.value:.2f} ({row.mcse:.1g}) at spread {row.spread:g}" for row in ends.itertuples()
    )


STUDY = Study(
    name="james_stein",
    title="James-Stein and full Bayes",
    aim="Show why unbiased estimates of many means are too long, how much James-Stein shrinkage saves, and "
    "whether full Bayes saves more.",
    data="5, 10 or 50 means, each observed once with standard normal error. fixed truth: the same means in "
    "every replicate, of the given root mean square. random truth: means drawn afresh from a normal "
    "distribution with the given spread.",
    methods="Towards zero: plain James-Stein and its positive part. Towards an estimated mean: james-stein "
    "(positive part), the ml and reml plug-ins, and exact (full Bayes with the default hyperprior). The "
    "oracle knows the true prior.",
    measures="Squared length, squared error (risk) and Stein's unbiased risk estimate (SURE), all per mean; "
    "and risk relative to full Bayes on the same tables.",
    experiments={
        "fixed truth": Experiment(
            {
                "quick": grid(units=UNITS, spread=SPREADS, replicates=10_000),
                "full": grid(units=UNITS, spread=SPREADS, replicates=200_000),
            },
            simulate_fixed,
        ),
        "random truth": Experiment(
            {
                "quick": grid(units=UNITS, spread=(0, 0.5, 1, 1.5, 2, 3), replicates=1000),
                "full": grid(units=UNITS, spread=SPREADS, replicates=20_000),
            },
            simulate_rivals,
            cost=lambda cell: 1e-5 * cell["units"] * cell["replicates"],
        ),
    },
    figures=figures,
    findings=findings,
)

if __name__ == "__main__":
    main(__file__)
