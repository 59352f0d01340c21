"""The trade of bias for variance in Falaki's "Biased Estimators", and where Stein's shrinkage fails."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shrinklab.analytic.base import Array
from shrinklab.analytic.closed_forms import bias_variance as forms
from shrinklab.analytic.closed_forms import ridge_forms, stein
from shrinklab.report import page
from shrinklab.studies import theory
from shrinklab.studies.commands import main
from shrinklab.studies.measures import exact_row, mean_row
from shrinklab.studies.study import Cell, Experiment, Plot, Row, Study, grid, select

POINTS = (np.arange(60) + 0.5) / 60
CURVE = 3.5 * (POINTS > 0.8) + 2.5 * (POINTS < 0.1)
BUMPS = np.exp(-(((POINTS[:, None] - np.linspace(0, 1, 20)) / 0.08) ** 2))
COSINES = np.cos(np.pi * np.outer(POINTS, np.arange(30)))
PENALTIES = 10 ** (np.arange(-12, 9) / 4)

# X'X and the direction of beta, for five predictors.
DESIGNS = {
    "orthonormal": (np.eye(5), np.eye(5)[0]),
    "orthogonal, X'X = 10 I": (10 * np.eye(5), np.eye(5)[0]),
    "one pair correlated 0.9": (
        np.eye(5) + 0.9 * (np.add.outer(range(5), range(5)) == 1),
        np.array([1, -1, 0, 0, 0]),
    ),
    "all correlated 0.9": (0.1 * np.eye(5) + 0.9, np.ones(5)),
}
FORMS: dict[str, stein.Form] = {"james-stein": "prediction", "naive": "naive"}
LOSSES: tuple[stein.Loss, ...] = ("prediction", "coefficient")

COEFFICIENTS = 10_000
SIGNALS = {"100/j": 100 / np.arange(1, COEFFICIENTS + 1), "zero": np.zeros(COEFFICIENTS)}
KEPT = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)


def squared(vectors: Array) -> Array:
    return np.sum(vectors**2, axis=-1)


def split_error(
    X: Array, penalty: float, replicates: int, rng: np.random.Generator, /, **columns: object
) -> Iterator[Row]:
    """A replicate is two independent fits, which gives unbiased estimates of squared bias and variance."""
    y = CURVE + rng.normal(size=(2, replicates, len(CURVE)))
    fits = ridge_forms.ridge_estimate(X, y, penalty) @ X.T
    first, second = fits - X @ ridge_forms.ridge_estimate(X, CURVE, 0)
    exact, method = forms.ridge_decomposition(X, CURVE, penalty), "fixed" if penalty else "raw"
    yield exact_row(method, "model bias", exact.model_bias, theory=exact.model_bias, **columns)
    yield mean_row(
        method, "estimation bias", np.vecdot(first, second), theory=exact.estimation_bias, **columns
    )
    yield mean_row(method, "variance", squared(first - second) / 2, theory=exact.variance, **columns)
    yield mean_row(method, "total", squared(fits - CURVE).mean(axis=0), theory=exact.total, **columns)


def simulate_path(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    for penalty in PENALTIES:
        yield from split_error(BUMPS, penalty, cell["replicates"], rng, penalty=penalty)


def simulate_sizes(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    for size in range(1, COSINES.shape[1] + 1):
        yield from split_error(COSINES[:, :size], 0, cell["replicates"], rng, predictors=size)


def simulate_stein(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    gram, direction = DESIGNS[cell["design"]]
    root = np.linalg.cholesky(gram)
    for signal in np.arange(21) / 2:
        beta = signal * direction / np.linalg.norm(direction @ root)
        least_squares = beta + rng.normal(size=(cell["replicates"], len(beta))) @ np.linalg.inv(root)
        for method, form in FORMS.items():
            error = stein.shrink_least_squares(least_squares, gram, form=form) - beta
            for loss in LOSSES:
                baseline = stein.least_squares_risk(gram, loss=loss)
                exact = stein.shrunk_least_squares_risk(beta, gram, form=form, loss=loss) / baseline
                losses = squared(error @ root if loss == "prediction" else error) / baseline
                yield mean_row(method, f"relative {loss} risk", losses, theory=exact, signal=signal)


def simulate_keeping(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    beta, kept = SIGNALS[cell["truth"]], np.array(KEPT)
    first, largest, shrunk = [], [], []
    for _ in range(cell["replicates"]):
        observed = beta + rng.normal(size=COEFFICIENTS)
        change = (observed - beta) ** 2 - beta**2  # in loss, from keeping a coefficient
        first.append(beta @ beta + np.cumsum(change)[kept - 1])
        largest.append(beta @ beta + np.cumsum(change[np.argsort(-np.abs(observed))])[kept - 1])
        shrunk.append(squared(stein.james_stein(observed) - beta))
    for column, keep in enumerate(KEPT):
        fixed = forms.keep_first_decomposition(beta, keep).total
        chosen = np.nan if beta.any() else forms.keep_largest_null_risk(COEFFICIENTS, keep)
        yield mean_row("keep first", "risk", np.array(first)[:, column], theory=fixed, keep=keep)
        yield mean_row("keep largest", "risk", np.array(largest)[:, column], theory=chosen, keep=keep)
    yield mean_row("james-stein", "risk", shrunk, theory=stein.james_stein_risk(COEFFICIENTS, beta @ beta))


def draw_split(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.5, 3.8))
    sizes, path = figure.subplots(1, 2, sharey=True)
    terms = {
        "total": (page.BLACK, "-"),
        "model bias": (page.GREEN, ":"),
        "estimation bias": (page.VERMILION, "--"),
        "variance": (page.BLUE, "-."),
    }
    for axes, kind, x in (sizes, "size", "predictors"), (path, "path", "penalty"):
        for term, (colour, dashes) in terms.items():
            theory.draw_both(axes, select(table, kind=kind, measure=term), x, colour, term, linestyle=dashes)
    sizes.set(
        title="Least squares, by model size", xlabel="Predictors", ylabel="Squared error", ylim=(-1, 45)
    )
    path.set(title=f"Ridge on {BUMPS.shape[1]} predictors", xlabel="Penalty", xscale="log")
    theory.legend_above(figure)
    return figure


def draw_stein(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 5))
    for panels, loss in zip(figure.subplots(2, len(DESIGNS), sharex=True), LOSSES, strict=True):
        for axes, design in zip(panels, DESIGNS, strict=True):
            rows = select(table, design=design, measure=f"relative {loss} risk")
            axes.axhline(1, color=page.colour("raw"), label="least squares")
            naive, sound = select(rows, method="naive"), select(rows, method="james-stein")
            theory.draw_both(axes, naive, "signal", page.ORANGE, "naive form, with b'b", linestyle="--")
            theory.draw_both(axes, sound, "signal", page.colour("james-stein"), "James-Stein, with b'X'Xb")
            if rows["theory"].max() > 5:
                axes.set_yscale("log")
            else:
                axes.set_ylim(0.2, 1.5)
            axes.set_title(design if loss == LOSSES[0] else "")
        panels[0].set_ylabel(f"Relative {loss} risk")
    figure.supxlabel("Signal: length of X beta, in error standard deviations")
    theory.legend_above(figure)
    return figure


def draw_keeping(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.5, 3.8))
    every = np.unique(np.geomspace(1, COEFFICIENTS, 100).round())
    for axes, (truth, beta) in zip(figure.subplots(1, 2), SIGNALS.items(), strict=True):
        rows = select(table, truth=truth)
        axes.axhline(COEFFICIENTS, color=page.colour("raw"), label="least squares")
        shrunk = select(rows, method="james-stein")["theory"].item()
        axes.axhline(shrunk, color=page.colour("james-stein"), linestyle=":", label="James-Stein on all")
        exact = forms.keep_first_decomposition(beta, every).total
        axes.plot(every, exact, color=page.BLUE, label="keep the first, chosen in advance")
        theory.draw_points(axes, select(rows, method="keep first"), "keep", page.BLUE)
        largest = select(rows, method="keep largest")
        theory.draw_points(
            axes, largest, "keep", page.VERMILION, fmt="s--", label="keep the largest observed"
        )
        axes.set(title=f"True coefficients: {truth}", xscale="log", yscale="log")
    figure.supxlabel(f"Coefficients kept, of {COEFFICIENTS:,}")
    figure.supylabel("Squared error")
    theory.legend_above(figure)
    return figure


def figures(table: pd.DataFrame) -> Iterator[Plot]:
    yield Plot("decomposition", draw_split(table), f"Two ways to trade bias for variance. {theory.KEY}")
    caption = "Stein shrinkage loses to least squares above 1. The second column has log scales."
    yield Plot("stein", draw_stein(table), f"{caption} {theory.KEY}")
    caption = "Keeping a few coefficients. Solid and dotted lines are exact; points and dashes are simulated."
    yield Plot("keeping", draw_keeping(table), caption)


def findings(table: pd.DataFrame) -> Iterator[str]:
    size, path = (
        select(table, kind=kind, measure="total").nsmallest(1, "theory").iloc[0] for kind in ("size", "path")
    )
    yield (
        f"Least squares does best with {size['predictors']:.0f} of {COSINES.shape[1]} predictors (squared "
        f"error {size['theory']:.1f}). On the overlapping predictors, a penalty of {path['penalty']:.2g} "
        f"cuts the error from {forms.ridge_decomposition(BUMPS, CURVE).total:.1f} to {path['theory']:.1f}."
    )
    worst = select(table, kind="stein").groupby(["method", "measure"])["theory"].max()
    yield (
        "Shrinking least squares by 1 - (p-2) sigma²/b'b, as the note does, is proved only for X'X = I. "
        f"With X'X = 10 I it has up to {worst['naive', 'relative prediction risk']:.0f} times the risk. With "
        "b'X'Xb in its place the rule always predicts better, yet its coefficients can be worse: up to "
        f"{worst['james-stein', 'relative coefficient risk']:.2f} times the risk here."
    )
    first, largest = (
        select(table, truth="100/j", keep=100, method=f"keep {rule}").iloc[0] for rule in ("first", "largest")
    )
    yield (
        f"With coefficients 100/j, keeping the first 100 of {COEFFICIENTS:,} has risk {first['theory']:.1f}, "
        f"against {COEFFICIENTS:,} for least squares. That needs the order known in advance: keeping the 100 "
        f"largest observed has risk {largest['value']:.0f} (Monte Carlo error {largest['mcse']:.1f}), and "
        f"{forms.keep_largest_null_risk(COEFFICIENTS, 100):.0f} even when there is no signal to miss."
    )
    yield theory.agreement(table)


def design(replicates: int, **factors: object) -> Mapping[str, list[Cell]]:
    return {
        "quick": grid(**factors, replicates=replicates),
        "full": grid(**factors, replicates=20 * replicates),
    }


STUDY = Study(
    name="bias_variance",
    title="Bias against variance",
    aim='Put numbers on the trade of bias for variance in Falaki\'s note "Biased Estimators", and test its '
    "claim that Stein shrinkage improves least squares.",
    data="Standard normal errors throughout. size, path: a curve with two steps, at 60 points, fitted by up "
    "to 30 cosines or by 20 overlapping bumps. stein: five predictors in four designs, with beta along an "
    "eigenvector of X'X. keep: 10,000 orthonormal predictors.",
    methods="raw: least squares, b. fixed: ridge at a given penalty. james-stein and naive: b times "
    "1 - (p-2)/b'X'Xb and 1 - (p-2)/b'b. keep first and keep largest: b with the rest set to 0.",
    measures="Squared error of the fit, split into model bias (what the predictors cannot express), "
    "estimation bias and variance. Risk of the fit and of the coefficients, relative to least squares.",
    experiments={
        "size": Experiment(design(1000), simulate_sizes),
        "path": Experiment(design(1000), simulate_path),
        "stein": Experiment(design(20_000, design=DESIGNS), simulate_stein),
        "keep": Experiment(design(300, truth=SIGNALS), simulate_keeping),
    },
    figures=figures,
    findings=findings,
)

if __name__ == "__main__":
    main(__file__)
