"""The report's tables, as plain text for a template to escape."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinklab.analytic.populations.shapes import SHAPES
from shrinklab.comparison.fit import ENDS, POOLED
from shrinklab.comparison.predictor import NEW_UNIT
from shrinklab.comparison.spread import BETWEEN_SD, needs_converting
from shrinklab.models.checks import LEAST_ESS, MOST_DISAGREEMENT, MOST_RHAT, Diagnostics
from shrinklab.report.labels import distinct
from shrinklab.report.view import FULL_BAYES, GAP_MEANING, MOST_LISTED, View
from shrinklab.tables.words import number, percent, ranged

FAILED = "FAILED"
_MOST_POPULATION_ROWS = 40


@dataclass
class TextTable:
    """The first column holds labels. `words` are the other columns that are not numbers."""

    headers: list[str]
    rows: list[list[str]]
    caption: str = ""
    words: tuple[int, ...] = ()
    label_columns: int = 48

    def __post_init__(self) -> None:
        labels = distinct([row[0] for row in self.rows], self.label_columns)
        self.rows = [[label, *row[1:]] for label, row in zip(labels, self.rows, strict=True)]

    @classmethod
    def of(cls, columns: dict[str, list[str]], caption: str = "", **layout: Any) -> "TextTable":
        return cls(
            list(columns), [list(row) for row in zip(*columns.values(), strict=True)], caption, **layout
        )

    def only(self, *headers: str) -> "TextTable":
        places = [place for place, header in enumerate(self.headers) if header in headers]
        return TextTable(
            [self.headers[at] for at in places], [[row[at] for at in places] for row in self.rows]
        )


def whole(value: float) -> str:
    return "" if np.isnan(value) else f"{value:,.0f}"


def in_sds(value: float) -> str:
    return "" if pd.isna(value) else f"{value:.2f}" if value < 100 else number(value)


def population(view: View) -> TextTable:
    (plug_in, _), result = view.rivals, view.result
    fits = {FULL_BAYES: result.recommended, plug_in: result.plug_in}
    fits.setdefault(view.exact_label, result.exact)
    names, rows = list(result.recommended.quantities), []
    caption = f"Medians and {view.level_text} intervals. A plug-in has no interval for what it fixes."
    if result.changes_likelihood:
        caption += (
            " The standard model is full Bayes with the plug-in's normal likelihood, one shape and no trend."
        )
    elif result.averaged:
        caption += " The standard model is full Bayes with one shape and no trend."
    caption += " " + " ".join(each.meaning for each in result.recommended.parameters if each.role != "slope")
    glosses = {}
    if view.source.covariate_names:
        location = result.exact.parameter("location").name
        glosses = dict.fromkeys([location, POOLED, NEW_UNIT], ", at the covariates' means")
        if result.exact.has_intercept:
            glosses[location] = ", at covariates 0"
        else:
            caption += f" A slope is the change in {view.units.scale.linked_mean}."
    if len(names) > _MOST_POPULATION_ROWS:
        names, caption = (
            names[: _MOST_POPULATION_ROWS - 3] + names[-3:],
            caption + " summary.json has every slope.",
        )
    for name in names:
        keys, suffix = ENDS, view.fitted_suffix
        if (scale := view.source.shown_scale) and not np.isnan(
            result.recommended.quantities[name][scale.noun]
        ):
            keys, suffix = scale.columns, f" ({view.source.measure})"
        cells = [
            ranged(*(fit.quantities.get(name, {}).get(key, np.nan) for key in keys)) for fit in fits.values()
        ]
        rows.append([name + suffix + glosses.get(name, ""), *cells])
        if name == view.spread.name and needs_converting(result.exact.estimate):
            rows.append([BETWEEN_SD, *(ranged(*fit.between_sd) for fit in fits.values())])
    return TextTable(["", *fits], rows, caption)


def slopes(view: View) -> TextTable | None:
    """What each covariate does, by full Bayes."""
    fit, scale = view.result.recommended, view.source.shown_scale
    found = [each for each in fit.parameters if each.role == "slope"]
    if not found:
        return None
    as_ratio = scale is not None and scale.shows(found[0])
    ends = np.array([fit.ends(each.name) for each in found[:MOST_LISTED]])
    heading = "factor" if as_ratio else "slope" + view.fitted_suffix
    columns = {
        "covariate": [each.covariate for each in found[:MOST_LISTED]],
        f"{heading} ({view.level_text} interval)": [
            ranged(*row) for row in (np.exp(ends) if as_ratio else ends)
        ],
    }
    change = (
        f"The factor on the {view.source.measure}"
        if as_ratio
        else f"The change in {view.units.scale.linked_mean}"
    )
    rest = " summary.json has every slope." if len(found) > MOST_LISTED else ""
    return TextTable.of(
        columns, f"{change} for one more of a covariate, or for a category against its first level.{rest}"
    )


def methods(view: View) -> TextTable:
    result, rows, unjudged = view.result, [], []
    for name, verdict in result.verdicts.items():
        each, figures = result.judgements.get(name), [""] * 6
        if name in result.failed:
            verdict = FAILED
        elif each is not None and each.rival == name:
            verdict = "reference"
        elif name == "adaptive":
            verdict = "recommended"
        elif each is not None:
            width = (
                number(each.median_width_ratio)
                if each.median_width_ratio >= 0.001 or np.isnan(each.median_width_ratio)
                else "0"
            )
            figures = [
                each.rival,
                percent(each.share_agreeing),
                percent(each.lowest_held),
                in_sds(each.largest_shift),
            ]
            figures += [view.source.gap_in_words(each.largest_difference), width]
        elif rival := result.fits[name].declared.rival:
            unjudged.append(
                f"{name} is not judged, as {rival} {'failed' if rival in result.fits else 'was not run'}."
            )
        rows.append([name, result.fits[name].declared.summary, verdict, *figures])
    headers = [
        "method",
        "",
        "verdict",
        "against",
        "agreeing",
        "least held by an interval",
        "largest gap, in sds",
        "largest gap",
        "width ratio",
    ]
    caption = (
        f"Each method is set against the full Bayes that shares its assumptions. {GAP_MEANING} "
        "The width ratio is the median of the method's interval width over full Bayes's."
    )
    return TextTable(headers, rows, " ".join([caption, *unjudged]), (1, 2, 3))


def sensitivity(view: View) -> TextTable:
    spread = view.spread.name
    rows = []
    for _, row in view.result.sensitivity.iterrows():
        moved = [
            in_sds(row["largest_shift"]),
            view.source.gap_in_words(row["largest_difference"]),
            number(row["median_sd_ratio"]),
        ]
        name = row["hyperprior"] + (" (in use)" if row["in_use"] else "")
        rows.append(
            [
                name,
                number(row[spread]),
                *([""] * 3 if row["in_use"] else moved),
                row["verdict"] if row["converged"] else FAILED,
            ]
        )
    return TextTable(
        [
            "hyperprior",
            f"median {spread}",
            "largest gap, in sds",
            "largest gap",
            "median sd ratio",
            "the plug-in",
        ],
        rows,
        "The method exact under each hyperprior, against exact under the one in use. A relative Cauchy is for the "
        f"spread, in multiples of the noise. A beta hyperprior is for the share, from 0 to 1, "
        f"by which a typical {view.noun} is shrunk.",
        (5,),
    )


def populations(view: View) -> TextTable | None:
    """What the recommended answer averages over, if anything."""
    result = view.result
    if not result.averaged:
        return None
    rows = [
        [str(name), SHAPES[str(name)].summary, percent(weight)]
        for name, weight in result.recommended.populations.items()
    ]
    trend = result.recommended.details.get("trend_probability")
    caption = "Full Bayes averages over these shapes, by how well each accounts for the data. " + (
        f"The probability of a trend with size is {percent(trend)}."
        if trend
        else ""
        if trend is None
        else "Size varies too little, beyond any covariates, to show a trend."
    )
    return TextTable(["population", "", "weight"], rows, caption, (1,))


def sampler(view: View) -> TextTable:
    return run_checks({name: fit.diagnostics for name, fit in view.result.fits.items() if fit.diagnostics})


def run_checks(runs: dict[str, Diagnostics]) -> TextTable:
    """The gap from `exact` has a column only if some run was held against it."""
    compared = any(checks.disagreement is not None for checks in runs.values())
    gap = f", and a gap from exact of at most {MOST_DISAGREEMENT:g} Monte Carlo standard errors"
    rows = [
        [
            name,
            "passed" if checks.passed else FAILED,
            f"{checks.chains} × {checks.draws:,}" + (", retried" if checks.retried else ""),
            f"{checks.divergences:,}",
            number(checks.rhat, 4),
            whole(checks.ess_bulk),
            whole(checks.ess_tail),
            *(["" if checks.disagreement is None else f"{checks.disagreement:.1f}"] if compared else []),
        ]
        for name, checks in runs.items()
    ]
    return TextTable(
        [
            "method",
            "checks",
            "chains × draws",
            "divergences",
            "R-hat",
            "bulk ESS",
            "tail ESS",
            *(["gap from exact"] if compared else []),
        ],
        rows,
        "The worst value over the sampled variables. A run passes with a complete trace, no divergences, "
        f"R-hat at most {MOST_RHAT} and ESS at least {LEAST_ESS}{gap if compared else ''}.",
        (1,),
    )
