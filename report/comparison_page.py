"""The report of one comparison: as a page, as a notebook's display, and figure by figure."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

from markupsafe import Markup
from matplotlib.figure import Figure

from shrinklab.analytic.base import InputError
from shrinklab.analytic.families import forgoes_formulas
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.questions.shape_check import ALARM_LEVEL
from shrinklab.comparison.comparison import Comparison
from shrinklab.comparison.crashes import Crashes
from shrinklab.comparison.examples import EXAMPLES
from shrinklab.comparison.wording.answer import plain_answer
from shrinklab.models.methods import METHODS
from shrinklab.report import (
    arviz_section,
    meta_tables,
    population_figures,
    ridge_figures,
    tables,
    unit_figures,
)
from shrinklab.report.canvas import Drawn
from shrinklab.report.page import image, render, style
from shrinklab.report.view import View
from shrinklab.tables.words import counted, printable

_MOST_NOTEBOOK_UNITS = 10

type _Draw = Callable[[View], Drawn]

_EVERY_FAMILY: dict[str, tuple[str, _Draw]] = {
    "intervals": ("Raw, plug-in and full-Bayes intervals", unit_figures.intervals),
    "shrinkage": ("How far each method shrinks", unit_figures.shrinkage),
    "agreement": ("How the verdict is reached", unit_figures.agreement),
    "hyperparameters": ("What the plug-in takes as known", population_figures.hyperparameters),
    "variance": ("The variance that the plug-in leaves out", unit_figures.variance),
}
_UNITS_ONLY: dict[str, tuple[str, _Draw]] = {
    "forest": ("Forest plot", unit_figures.forest),
    "funnel": ("Funnel plot", unit_figures.funnel),
    "prior": ("The fitted prior beside the NPMLE", population_figures.prior),
}
_REGRESSION_ONLY: dict[str, tuple[str, _Draw]] = {
    "path": ("The coefficient path", ridge_figures.path),
    "penalty": ("The penalty by each criterion", ridge_figures.penalty),
}


@dataclass(frozen=True)
class Shown:
    """A figure as a template takes it. Without an image, the caption says why."""

    title: str
    image: Markup | None
    caption: str


def show(title: str, draw: Callable[[], Drawn], crashed: Crashes) -> Shown:
    def shown() -> Shown:
        drawn = draw()
        return Shown(title, image(drawn.figure, title), drawn.caption)

    part = f'the figure "{title}"'
    return crashed.attempt(part, shown) or Shown(title, None, crashed.sentence(part))


def _own_figures(view: View) -> dict[str, tuple[str, _Draw]]:
    found = _EVERY_FAMILY | (_UNITS_ONLY if view.data.rows_are_units else _REGRESSION_ONLY)
    # These two move raw values to average covariates by subtraction, which only an unbounded scale allows.
    curved = isinstance(view.data, UnitLikelihood) and view.data.origin is not None
    lacking = {
        "funnel": curved,
        "shrinkage": view.raw is None,
        "variance": not view.result.exact.splits_variance,
        "prior": forgoes_formulas(view.data) or view.data.name not in METHODS["npmle"].families,
    }
    return {name: each for name, each in found.items() if not lacking.get(name)}


def figure_names(result: Comparison) -> list[str]:
    """The figures that this result has."""
    view = View(result)
    traced = arviz_section.traced_methods(view)
    return [*_own_figures(view), *(name for name, plot in arviz_section.PLOTS.items() if plot[0] in traced)]


def figure(result: Comparison, name: str = "intervals") -> Figure:
    """One of the report's figures, newly drawn and unknown to pyplot."""
    if name not in (names := figure_names(result)):
        raise InputError(f"this result has no figure {name!r}; choose from {', '.join(names)}")
    view = View(result)
    with style():
        if name in arviz_section.PLOTS:
            method, _, draw = arviz_section.PLOTS[name]
            return draw(arviz_section.Trace(view, method)).figure
        return _own_figures(view)[name][1](view).figure


def _answer(view: View) -> dict[str, object]:
    """What the page and the notebook's display both start with."""
    result = view.result
    failures = result.failures
    return {
        "text": printable,
        "source": view.source,
        "size": counted(view.data.frequency.sum(), view.noun),
        "verdict": result.verdict,
        "answer": plain_answer(result),
        "failures": failures,
        "cautions": result.cautions,
        "flags": [note for note in result.notes if note not in (*failures, *view.source.notes)],
        "population": tables.population(view),
    }


def fragment(result: Comparison) -> str:
    """The answer, for a notebook: it has no style sheet, and MathJax leaves it alone."""
    view = View(result)
    return render("notebook.html", **_answer(view), units=tables.units(view, _MOST_NOTEBOOK_UNITS))


def page(result: Comparison) -> str:
    """The whole report, as one self-contained HTML file."""
    view = View(result)
    with style():
        figures = {
            name: show(title, partial(draw, view), result.crashed)
            for name, (title, draw) in _own_figures(view).items()
        }
        runs = {
            method: section
            for method in arviz_section.traced_methods(view)
            if (
                section := result.crashed.attempt(
                    f"the ArviZ section of {method}", partial(_sampled, view, method)
                )
            )
        }
    return render(
        "comparison.html",
        **_answer(view),
        result=result,
        noun=view.noun,
        example=next((each for each in EXAMPLES.values() if each.path == view.source.path), None),
        figures=figures,
        units=tables.units(view),
        methods=tables.methods(view),
        sensitivity=tables.sensitivity(view),
        populations=tables.populations(view),
        classical=meta_tables.overview(view),
        leave_one_out=meta_tables.leave_one_out(view),
        model_check=_model_check(result),
        decisions=tables.decisions(view),
        sampler=tables.sampler(view),
        runs=runs,
        version=version("shrinklab"),
    )


def _sampled(view: View, method: str) -> tuple[tables.TextTable, list[Shown]]:
    run = arviz_section.Trace(view, method)
    return run.summary(), [
        show(title, partial(draw, run), view.result.crashed)
        for owner, title, draw in arviz_section.PLOTS.values()
        if owner == method
    ]


def _model_check(result: Comparison) -> str:
    check, data = result.shape_check, result.source.data
    if isinstance(check, str):
        return f"The population's shape was not checked: {check}."
    assert isinstance(data, UnitLikelihood)
    shape = data.scale.name
    outcome = (
        f"A {shape} population fits poorly (p = {check.p_value:.3f})."
        if check.fires
        else f"A {shape} population is not rejected (p = {check.p_value:.2f}), though few or noisy units hide much."
    )
    sampled = "a random " if check.n_units < result.source.data.weight.sum() else ""
    return (
        f"{outcome} The check looks for bumps and odd tails in {sampled}{counted(check.n_units, 'unit')}, against "
        f"tables simulated from the fitted model. It is set to fire on {ALARM_LEVEL:.0%} of tables that follow the "
        "model."
    )
