"""A divergence study's map, with a researcher's own methods, true population or cells."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

from shrinklab.analytic.base import InputError
from shrinklab.analytic.methods import Method, find_method
from shrinklab.comparison.request import listed_methods
from shrinklab.studies.divergence.divergence_study import divergence_study
from shrinklab.studies.divergence.populations import TrueShape
from shrinklab.studies.divergence.scoring import EXACT, ORACLE
from shrinklab.studies.divergence.sweeps import Sweep
from shrinklab.studies.running.selection import checked_shrinkages, checked_units
from shrinklab.studies.study import Study

DIVERGENCE_STUDIES = ("normal_normal", "beta_binomial", "poisson", "ridge")


def sweep_of(study: str) -> Sweep:
    if study not in DIVERGENCE_STUDIES:
        raise InputError(f"{study!r} is not a divergence study; choose from {', '.join(DIVERGENCE_STUDIES)}.")
    return import_module(f"shrinklab.studies.{study}").SWEEP


def vary(
    study: str,
    name: str,
    *,
    methods: str | Method | Sequence[str | Method] = (),
    population: TrueShape | None = None,
    units: int | Sequence[int] = (),
    shrinkages: float | Sequence[float] = (),
) -> Study:
    """The map of a divergence study, as a study of your own. Assign it to ``STUDY`` in a script.

    Parameters
    ----------
    study
        "normal_normal", "beta_binomial", "poisson" or "ridge".
    name
        Of your study and its folder.
    methods
        Further methods, registered or your own. They get the tables that full Bayes gets.
    population
        The shape of the true values, in place of the family's own.
    units, shrinkages
        In place of the map's own.
    """
    sweep = sweep_of(study)
    if population is not None and not isinstance(population, TrueShape):
        raise InputError("population must be a TrueShape; TrueShape.from_sample makes one from draws.")
    own = tuple(find_method(each, sweep.family) for each in listed_methods(methods))
    if ORACLE in (method.name for method in own):
        raise InputError(f"{ORACLE!r} stands for Bayes with the true prior; give your method another name.")
    if EXACT in (method.name for method in own):
        raise InputError(
            f"every map has {EXACT!r}, as the others are held against it; leave it out of methods."
        )
    sweep = replace(sweep, own_methods=own)
    own_map = replace(sweep, own_shape=population).map(checked_units(units), checked_shrinkages(shrinkages))
    usual = import_module(f"shrinklab.studies.{study}").STUDY
    truth = "" if population is None else f" Here the true values have the shape {population.name!r}."
    added = "".join(f" Added: {method.name} ({method.summary})." for method in own)
    return replace(
        divergence_study(
            sweep, name=name, title=f"{name}: a variation of {study}", aim=usual.aim, data="", methods=""
        ),
        data=f"The map alone, of this design.{truth} {usual.data}",
        methods=usual.methods + added,
        experiments={"map": own_map},
        quoted_in="",
    )
