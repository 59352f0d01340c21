"""What a reader must be told about a fit."""

from collections.abc import Mapping

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.counts import CountFamily
from shrinklab.analytic.estimate import Estimate
from shrinklab.models.methods import Sampled
from shrinklab.tables.cells import list_names
from shrinklab.tables.table import Table
from shrinklab.tables.words import counted, number


def remarks(estimates: Mapping[str, Estimate], source: Table) -> list[str]:
    """Failed checks first; then fits at a boundary, and values not to be trusted."""
    found = [_failure(name, estimate) for name, estimate in estimates.items() if not estimate.converged]
    meanings: dict[str, list[str]] = {}
    for name, estimate in estimates.items():
        if estimate.at_boundary:
            meanings.setdefault(boundary_meaning(estimate), []).append(name)
    found += [f"At a boundary ({', '.join(names)}): {meaning}." for meaning, names in meanings.items()]
    for name, estimate in estimates.items():
        if estimate.flagged is not None and estimate.flagged.any():
            rows = counted(int(estimate.flagged.sum()), "row")
            labels = list_names(list(source.labels[estimate.flagged.ravel()]))
            found.append(
                f"{name} gives 0 for {rows} ({labels}) only because no unit has the next count up; ignore that."
            )
        if estimate.converged and estimate.shape is not None and estimate.shape.discrete:
            found.append(_overconfidence(name, source.shown(estimate.shape.components.mean.ravel())))
    return found


def _overconfidence(method: str, points: Array) -> str:
    where = number(points[0])
    if len(points) > 1:
        where = f"{len(points)} points, from {where} to {number(points[-1])},"
    return (
        f"{method} puts the whole population on {where} and gives no chance to any other value, so its "
        "intervals and its probabilities near 0 or 1 are too sure."
    )


def _failure(method: str, estimate: Estimate) -> str:
    if isinstance(estimate, Sampled):
        causes = list(estimate.runs[0].diagnostics.problems)
    else:
        causes = [
            f"its {name.replace('_', ' ')} is {value[0]:.2g}" for name, value in estimate.details.items()
        ]
    return f"{method} FAILED its checks ({'; '.join(causes)}). Do not use its values."


def boundary_meaning(estimate: Estimate) -> str:
    data, nodes = estimate.data, estimate.nodes
    if nodes is not None and nodes.weights.size > 1:
        return "the refits are simulated from a plug-in that is itself at a boundary"
    hyper = estimate.hyper
    if hyper.get("penalty") == 0:
        return "the best penalty is 0, which gives the minimum-norm least-squares coefficients"
    if data.name == "ridge":
        return "the fit finds no signal, and sets every coefficient to exactly 0"
    if hyper.get("concentration") == 0:
        meaning = "every unit is all successes or all failures, so the concentration is 0"
    elif isinstance(data, CountFamily) and data.unit_variance(data.pooled)[0] == 0:
        meaning = f"there are no {'failures' if data.pooled[0] else 'events'} at all"
    else:
        meaning = "the estimated spread between units is 0"
    return meaning + (
        ", and the intervals have no width" if estimate.answer.take(np.array([0])).sd[0] < 1e-70 else ""
    )
