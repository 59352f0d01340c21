"""The bundled data: every method's verdict, and prediction error where outcomes can be held back."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shrinklab.analytic.base import NotApplicable
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.families import FAMILIES
from shrinklab.analytic.likelihoods.base import Likelihood
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.populations.fitted_regression import FittedRegression
from shrinklab.analytic.questions.divergence import LEAST_HELD, MOST_SHIFT, divergence
from shrinklab.comparison.examples import EXAMPLES
from shrinklab.models.methods import METHODS, SAMPLED, fit
from shrinklab.models.settings import Sampler
from shrinklab.report import page
from shrinklab.studies import theory
from shrinklab.studies.commands import main
from shrinklab.studies.halves import HALVES, RELATIVE_DEVIANCE, simulate_halves
from shrinklab.studies.measures import mean_row, ratio_row, with_error
from shrinklab.studies.study import Cell, Experiment, Plot, Row, Study, grid, select
from shrinklab.tables.table import load_table

# Clusters and rows of individuals need a model compiled for each table, and have few of these methods.
PLAIN = [name for name, example in EXAMPLES.items() if not {"cluster", "outcome"} & set(example.options)]
SPLITS = (("longley", 12), ("diabetes", 20), ("diabetes", 350))  # rows to fit on
AGREES, SHIFT, HELD, RELATIVE = "agrees", "largest shift", "lowest held", "squared error over exact"


def load(example: str) -> Likelihood:
    return load_table(EXAMPLES[example].path, EXAMPLES[example].family).data


def fit_all(data: Likelihood, seed: int, sampler: Sampler | None) -> dict[str, Estimate]:
    """Every method that applies to the table; the sampled ones only if there is a sampler."""
    fits = {}
    for name, method in METHODS.items():
        if data.name in method.families and "prior" not in method.reads and (sampler or name not in SAMPLED):
            with suppress(NotApplicable):
                fits[name] = fit(data, name, seed=seed, sampler=sampler)
    return fits


def judge(estimate: Estimate, rival: Estimate) -> dict[str, float]:
    weight = estimate.data.weight
    gaps, used = divergence(estimate.answer, rival.posterior), weight[0] > 0
    return {
        AGREES: float(gaps.agrees(weight)),
        "share of units agreeing": float(gaps.share_agreeing(weight)),
        SHIFT: gaps.shift[used].max(),
    } | ({} if np.isnan(gaps.held).all() else {HELD: gaps.held[used].min()})


def simulate_verdicts(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    """The table is fixed: replicates differ only in the seed of the samplers and the bootstrap."""
    data, later = load(cell["example"]), pd.read_csv(EXAMPLES[cell["example"]].path).get("truth")
    results: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for seed in rng.integers(2**32, size=(cell["replicates"],)).tolist():
        fits = fit_all(data, seed, Sampler(draws=cell["draws"], tune=cell["draws"] // 2, cores=1))
        for name, estimate in fits.items():
            found = {"converged": float(estimate.converged), "at boundary": float(estimate.at_boundary)}
            rival = METHODS[name].rival
            if rival in fits and rival != name:
                found |= judge(estimate, fits[rival])
            if later is not None:
                error, exact = (np.mean((each.mean - later) ** 2) for each in (estimate, fits["exact"]))
                found |= {"squared error": error, RELATIVE: error / exact}
            for measure, value in found.items():
                results[name, measure].append(value)
    return (mean_row(*key, values) for key, values in results.items())


def simulate_splits(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    whole = load(cell["example"])
    assert isinstance(whole, Ridge)
    X, y = whole.spectrum.predictors[0], whole.outcome[0]
    errors, covered = [], []
    for seed in rng.integers(2**32, size=(cell["replicates"],)).tolist():
        seen, unseen = np.split(rng.permutation(len(y)), [cell["rows"]])
        data = Ridge(X[seen], y[seen])
        fits, centred = fit_all(data, seed, None), X[unseen] - X[seen].mean(axis=0)
        misses = {name: y[unseen] - y[seen].mean() - centred @ each.mean for name, each in fits.items()}
        errors.append({name: np.mean(miss**2) for name, miss in misses.items()})
        covered.append(
            {
                name: each.fitted.predictions(X[unseen], noise=True).covers(y[unseen]).mean()
                for name, each in fits.items()
                if each.learnt is not None and isinstance(each.fitted, FittedRegression)
            }
        )
    squares = pd.DataFrame(errors)
    for name, values in squares.items():
        yield mean_row(str(name), "squared error", values)
        yield ratio_row(str(name), RELATIVE, values, squares["exact"])
    yield from (mean_row(str(name), "coverage", values) for name, values in pd.DataFrame(covered).items())


def draw_verdicts(table: pd.DataFrame) -> Figure:
    rows = select(table, kind="verdicts")
    methods = [name for name in METHODS if len(select(rows, method=name, measure=AGREES))]
    values = rows.set_index(["example", "method", "measure"])["value"]
    figure = Figure(figsize=(10, 5.2))
    axes = figure.subplots()
    for example, method, share in select(rows, measure=AGREES)[["example", "method", "value"]].to_numpy():
        x, y = methods.index(method), PLAIN.index(example)
        label, colour = {1: ("agrees", "#CDE6F5"), 0: ("diverges", "#F6CDB0")}.get(
            share, ("depends on the seed", "#E4E4E4")
        )
        axes.bar(x, 0.92, 0.94, y - 0.46, color=colour, label=label)
        held = values.get((example, method, HELD))
        text = f"{values[example, method, SHIFT]:.2f}" + ("" if held is None else f"\n{held:.0%}")
        axes.text(x, y, text, ha="center", va="center", fontsize=8.5, weight="normal" if share else "bold")
    axes.set_xticks(range(len(methods)), methods, fontsize=8)
    axes.set_yticks(range(len(PLAIN)), PLAIN)
    axes.set(xlim=(-0.5, len(methods) - 0.5), ylim=(len(PLAIN) - 0.5, -0.5))
    axes.set_xlabel(
        "Upper number: largest shift, in full-Bayes sds. Lower: least probability in a 95% interval."
    )
    axes.grid(False)
    theory.legend_above(figure)
    return figure


def predictions(table: pd.DataFrame) -> pd.DataFrame:
    rows = select(table, measure=RELATIVE)
    sizes = rows["rows"].map(", fitted to {:.0f} rows".format, na_action="ignore")
    return rows.assign(case=rows["example"] + sizes.fillna(", rest of the season"))


def halves(table: pd.DataFrame) -> pd.DataFrame:
    rows = select(table, measure=RELATIVE_DEVIANCE)
    return rows.assign(case=rows["example"])


def draw_predictions(rows: pd.DataFrame, label: str) -> Figure:
    cases = rows.groupby("case", sort=False)
    figure = Figure(figsize=(8.5, 5.4))
    for place, (case, rows) in enumerate(cases, 1):
        axes = figure.add_subplot(-(-len(cases) // 2), 2, place)
        axes.axvline(1, color=page.colour("exact"), linestyle=":", linewidth=1)
        for method, value, mcse in rows[["method", "value", "mcse"]].to_numpy():
            axes.errorbar(value, f"{method}  {value:.3f}", xerr=2 * mcse, fmt="o", color=page.colour(method))
        axes.set_title(str(case))
        axes.invert_yaxis()
    figure.supxlabel(f"{label} relative to exact")
    return figure


def figures(table: pd.DataFrame) -> Iterator[Plot]:
    caption = (
        "Each method against the full Bayes that shares its assumptions. A unit agrees with a shift up to "
        f"{MOST_SHIFT} and at least {LEAST_HELD:.0%} held. A method agrees when 95% of units do, so a rare "
        "unit can still be far off."
    )
    yield Plot("verdicts", draw_verdicts(table), caption)
    caption = (
        "Left of the dotted line a method beats exact. Bars are two Monte Carlo standard errors, over "
        "splits or seeds of the same data: they do not say how another data set would turn out."
    )
    yield Plot("prediction", draw_predictions(predictions(table), "Squared prediction error"), caption)
    if len(rows := halves(table)):
        caption = "Each table's held-out half. Bars are two standard errors, over its units."
        yield Plot("halves", draw_predictions(rows, "Held-out deviance"), caption)


def headline(table: pd.DataFrame) -> pd.DataFrame:
    """The plug-in that users would choose, on each data set."""
    table = select(table, kind="verdicts")
    plug_ins = table["example"].map(lambda name: FAMILIES[EXAMPLES[name].family].plug_in)
    rows = table[table["method"] == plug_ins]
    wide = rows.set_index(["example", "method", "measure"])["value"].unstack()
    return wide[[AGREES, "share of units agreeing", SHIFT, HELD, "at boundary"]]


def findings(table: pd.DataFrame) -> Iterator[str]:
    verdicts = headline(table).reset_index()
    agreeing = ", ".join(select(verdicts, agrees=1)["example"]) or "none"
    worst = verdicts.sort_values(HELD).iloc[0]
    yield (
        f"Of {len(verdicts)} data sets, the usual plug-in agrees with full Bayes on: {agreeing}. At worst, "
        f"in {worst['example']}, one of its 95% intervals holds {worst[HELD]:.0%} of the posterior."
    )
    for case, rows in predictions(table).groupby("case", sort=False):
        raw, ml = (select(rows, method=method)["value"].iloc[0] for method in ("raw", "ml"))
        better = ", ".join(rows.query("value + 2 * mcse < 0.99")["method"]) or "none"
        yield (
            f"Predicting {case}: relative to exact, squared error is {raw:.2f} without shrinkage and "
            f"{ml:.2f} for the ml plug-in. Better by over 1%, beyond Monte Carlo error: {better}."
        )
    for row in select(halves(table), method="adaptive").to_dict("records"):
        relative = with_error(row["value"], row["mcse"])
        yield f"On the held-out half of {row['example']}, adaptive has {relative} times the deviance of exact."
    checks = select(table, measure="converged")
    failed = [f"{row.method} on {row.example}" for row in checks.query("value < 1").itertuples()]
    yield f"Fits that failed a convergence check, and are included: {', '.join(failed) or 'none'}."


STUDY = Study(
    name="real_data",
    title="The bundled data",
    aim="See where plug-ins part from full Bayes on real tables, and whether that shows in predictions.",
    data="verdicts: the examples that have one level, each refitted with several seeds. splits: the two "
    "regressions, divided at random into rows to fit and rows to predict. halves: five tables of many units, whose "
    "observations were split at random into a half to fit and a half to predict.",
    methods="Every method that applies, with the default hyperprior. Robbins' rule and the NPMLE are held "
    "against mcmc-flexible, the others against exact. Splits leave out mcmc, whose posterior is exact's. "
    "Halves get the usual plug-in, exact, npmle and adaptive.",
    measures="The verdict, the largest shift and the lowest held probability. Squared error against "
    "baseball's rest-of-season averages, which are noisy themselves, and against held-out outcomes, with the "
    "coverage of 95% prediction intervals. The deviance of a held-out half at the posterior means.",
    experiments={
        "verdicts": Experiment(
            {
                "quick": grid(example=PLAIN, draws=600, replicates=2),
                "full": grid(example=PLAIN, draws=Sampler().draws, replicates=2),
            },
            simulate_verdicts,
        ),
        "splits": Experiment(
            {
                size: [{"example": name, "rows": rows, "replicates": count} for name, rows in SPLITS]
                for size, count in (("quick", 8), ("full", 80))
            },
            simulate_splits,
        ),
        "halves": Experiment(
            {"quick": grid(example=("immunised", "schools")), "full": grid(example=HALVES)}, simulate_halves
        ),
    },
    figures=figures,
    findings=findings,
    quoted_in="model-checks.md",
    tables=lambda table: {"The usual plug-in against full Bayes": headline(table)},
)

if __name__ == "__main__":
    main(__file__)
