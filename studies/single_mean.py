"""Figures 2 to 4 of Rizzo, Gajo, Souza and Chaves (2015), and the one curve behind all their panels."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shrinklab.analytic.base import Array
from shrinklab.analytic.closed_forms import single_mean as forms
from shrinklab.report import page
from shrinklab.studies import theory
from shrinklab.studies.commands import main
from shrinklab.studies.measures import mean_row, ratio_row
from shrinklab.studies.study import Cell, Experiment, Plot, Row, Study, grid, select

# Errors with mean 0 and variance 1. The paper has the first three.
LAWS: dict[str, Callable[[np.random.Generator, tuple[int, int]], Array]] = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(-np.sqrt(3), np.sqrt(3), size),
    "Laplace": lambda rng, size: rng.laplace(0, np.sqrt(0.5), size),
    "exponential": lambda rng, size: rng.exponential(size=size) - 1,
}
PAPER_LAWS = ("normal", "uniform", "Laplace")
SIZES, VARIANCES = (20, 40, 100), (4, 16, 36)
PANELS = grid(errors=PAPER_LAWS, n=SIZES, variance=VARIANCES, replicates=10_000)
DELTAS = np.linspace(-6, 6, 25)
BATCH = 10_000
PLUG_IN = page.VERMILION


def summaries(cell: Cell, rng: np.random.Generator) -> Array:
    """Each sample's mean error and estimated variance of the mean, in units of the true standard error."""
    n, total = cell["n"], cell["replicates"]
    samples = (LAWS[cell["errors"]](rng, (min(BATCH, total - done), n)) for done in range(0, total, BATCH))
    return np.hstack([forms.summarise(np.sqrt(n) * sample) for sample in samples])


def simulate_panel(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    noise, estimated_variance = summaries(cell, rng)
    v = cell["variance"] / cell["n"]
    for delta in DELTAS:
        mu, mean = np.sqrt(v) * delta, np.sqrt(v) * (delta + noise)
        plug_in_risk = forms.plug_in_risk(mu, cell["variance"], cell["n"])
        for method, estimate, exact in (
            ("raw", mean, v),
            ("oracle", forms.oracle_factor(mu, v) * mean, forms.oracle_risk(mu, v)),
            ("plug-in", forms.plug_in_estimate(mean, v * estimated_variance), if_normal(cell, plug_in_risk)),
        ):
            yield mean_row(method, "mse", (estimate - mu) ** 2, theory=exact, delta=delta, mu=mu)


def simulate_curve(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    noise, estimated_variance = summaries(cell, rng)
    for delta in DELTAS:
        error = forms.plug_in_estimate(delta + noise, estimated_variance) - delta
        risk, bias = forms.plug_in_relative_risk(delta, cell["n"]), forms.plug_in_bias(delta, cell["n"])
        yield ratio_row(
            "plug-in", "relative mse", error**2, noise**2, theory=if_normal(cell, risk), delta=delta
        )
        yield mean_row("plug-in", "bias in se", error, theory=if_normal(cell, bias), delta=delta)


def if_normal(cell: Cell, value: Array) -> Array | float:
    return value if cell["errors"] == "normal" else np.nan


def draw_panels(table: pd.DataFrame, errors: str) -> Figure:
    figure = Figure(figsize=(8.5, 7))
    delta = np.linspace(-6, 6, 241)
    for axes, cell in zip(figure.subplots(3, 3).flat, grid(n=SIZES, variance=VARIANCES), strict=True):
        v = cell["variance"] / cell["n"]
        mu, plug_in = np.sqrt(v) * delta, v * forms.plug_in_relative_risk(delta, cell["n"])
        for method, label, exact, colour, dashes in (
            ("raw", "sample mean", np.full_like(mu, v), page.colour("raw"), "-"),
            ("oracle", "oracle", forms.oracle_risk(mu, v), page.colour("oracle"), ":"),
            ("plug-in", "plug-in (line: normal errors)", plug_in, PLUG_IN, "--"),
        ):
            axes.plot(mu, exact, dashes, color=colour, label=label, linewidth=1.2)
            theory.draw_points(axes, select(table, errors=errors, method=method, **cell), "mu", colour)
        axes.set_title(f"n = {cell['n']}, variance {cell['variance']}")
    figure.supxlabel(f"True mean ({errors} errors)")
    figure.supylabel("Mean squared error")
    theory.legend_above(figure)
    return figure


def draw_curve(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.5, 3.9))
    laws, parts = figure.subplots(1, 2, sharey=True)
    n, delta = SIZES[0], np.linspace(-6, 6, 241)
    risk, bias, marks = (
        forms.plug_in_relative_risk(delta, n),
        forms.plug_in_bias(delta, n),
        forms.plug_in_landmarks(n),
    )

    laws.plot(delta, risk, color=PLUG_IN)
    for errors, colour, marker in zip(
        LAWS, (PLUG_IN, page.BLUE, page.GREEN, page.INDIGO), "os^x", strict=True
    ):
        rows = select(table, kind="curve", measure="relative mse", errors=errors, n=n)
        theory.draw_points(laws, rows, "delta", colour, fmt=marker, markersize=3.5, label=f"{errors} errors")
    laws.set(title=f"By error law, n = {n}", ylabel="Relative to the sample mean's MSE", ylim=(0, 1.45))
    laws.legend(loc="lower center", ncols=2, columnspacing=1)

    parts.stackplot(
        delta,
        risk - bias**2,
        bias**2,
        colors=[page.SKY, page.ORANGE],
        labels=["variance", "squared bias"],
        alpha=0.6,
    )
    parts.plot(delta, risk, color=PLUG_IN)
    parts.plot([marks.crossover, marks.peak_at], [1, marks.peak], "o", color=page.BLACK)
    parts.annotate(
        f"peak {marks.peak:.2f} at {marks.peak_at:.2f}",
        (float(marks.peak_at), float(marks.peak) + 0.05),
        ha="center",
    )
    parts.annotate(f"even at {marks.crossover:.2f}", (float(marks.crossover) + 0.15, 0.9))
    parts.set(title="Its two parts, under normal errors", xlim=(0, 6))
    parts.legend(loc="lower right")
    for axes in laws, parts:
        axes.axhline(1, color=page.BLACK, linewidth=0.8)
    figure.supxlabel("True mean, in standard errors")
    return figure


def figures(table: pd.DataFrame) -> Iterator[Plot]:
    yield Plot(
        "one_curve",
        draw_curve(table),
        f"The plug-in wins below 1 and loses above it; the curve is for normal errors. {theory.KEY}",
    )
    for number, errors in enumerate(PAPER_LAWS, start=2):
        caption = f"The paper's figure {number}, {errors} errors, to 6 standard errors either side of 0."
        yield Plot(errors.lower(), draw_panels(table, errors), f"{caption} {theory.KEY}")


def findings(table: pd.DataFrame) -> Iterator[str]:
    n = SIZES[0]
    marks = forms.plug_in_landmarks(n)
    yield (
        "Measured in standard errors, all the panels are one curve for each n and error law. With normal "
        f"errors and n = {n}, the plug-in has {marks.at_zero:.2f} of the sample mean's MSE at zero, breaks "
        f"even at {marks.crossover:.2f} standard errors, and is {marks.peak - 1:.0%} worse at "
        f"{marks.peak_at:.2f}. More data only moves the hump: its height tends to "
        f"{forms.plug_in_landmarks().peak:.3f}."
    )
    squared_bias = forms.plug_in_bias(marks.peak_at, n) ** 2
    yield (
        "The oracle's factor is a constant, but the plug-in's comes from the mean that it multiplies. The "
        "rule is flat near zero, which damps noise, and steeper than 1 beyond one standard error, which "
        f"amplifies it. At the peak its variance alone is {marks.peak - squared_bias:.2f} times the sample "
        f"mean's, and squared bias adds {squared_bias:.2f}."
    )
    yield (
        "No other rule escapes this: a single normal mean is admissible, so whatever gains somewhere loses "
        f"elsewhere. Here the area above 1 exceeds the area below by {forms.plug_in_excess_area(n):.2f}. "
        "Gains everywhere need three or more means at once."
    )
    curves = select(table, kind="curve", measure="relative mse", n=n)
    peaks = (rows.nlargest(1, "value").iloc[0] for _, rows in curves.groupby("errors", sort=False))
    listed = ", ".join(f"{row['errors']} {row['value']:.3f} ({row['mcse']:.3f})" for row in peaks)
    yield f"Every error law has the hump. Its highest simulated point, with Monte Carlo error: {listed}."
    yield theory.agreement(table)


def tables(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    marks = forms.plug_in_landmarks([2, 5, *SIZES, np.inf])
    names = ("at zero", "breaks even at", "peaks at", "peak")
    frame = pd.DataFrame(
        {"n": ["2", "5", *map(str, SIZES), "infinite"]} | dict(zip(names, marks, strict=True))
    )
    return {"Exact relative MSE under normal errors; positions in standard errors": frame}


STUDY = Study(
    name="single_mean",
    title="Shrinking one mean",
    aim="Reproduce the experiment of Rizzo, Gajo, Souza and Chaves (2015), and explain why their shrunken "
    "mean beats the sample mean only near zero.",
    data="The paper's panels: 10,000 samples of size 20, 40 or 100, with variance 4, 16 or 36 and normal, "
    "uniform or Laplace errors. The paper names no grid of true means; ours runs to 6 standard errors. The "
    "relative curve has more samples, and adds skewed (exponential) errors. A cell's samples serve all its "
    "true means, so neighbouring points err together.",
    methods="raw: the sample mean m. oracle: m times mu²/(mu² + sigma²/n), which needs the truth. plug-in: "
    "the same with m and the sample variance put in.",
    measures="Mean squared error (MSE), its ratio to the sample mean's on the same samples, and bias.",
    experiments={
        "panel": Experiment({"quick": PANELS, "full": PANELS}, simulate_panel),
        "curve": Experiment(
            {
                "quick": grid(errors=LAWS, n=SIZES[0], replicates=100_000),
                "full": grid(errors=LAWS, n=SIZES, replicates=1_000_000),
            },
            simulate_curve,
            cost=lambda cell: 2e-8 * cell["n"] * cell["replicates"],
        ),
    },
    figures=figures,
    findings=findings,
    tables=tables,
)

if __name__ == "__main__":
    main(__file__)
