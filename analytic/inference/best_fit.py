"""Maximum likelihood on the general route."""

from dataclasses import replace

import numpy as np

from shrinklab.analytic.family import Hyper, Nodes
from shrinklab.analytic.inference.averaging import standard_mode
from shrinklab.analytic.inference.modes import FINE, ROUGH, Surface, climb
from shrinklab.analytic.inference.polish import polished
from shrinklab.analytic.numerics.threads import on_one_thread
from shrinklab.analytic.populations.candidate import Candidate
from shrinklab.analytic.populations.shaped import Shaped
from shrinklab.analytic.populations.shapes import STANDARD

# A plug-in whose spread adds no more than this to the log-likelihood is at the boundary.
_NO_GAIN, _POOLED_U = 1e-6, 200.0
_GAIN_PER_ROW = 1.5e-5


@on_one_thread
def best_fit(population: Shaped, candidate: Candidate) -> tuple[Nodes, bool]:
    """One table's maximum-likelihood population, and whether the climb converged."""
    frame = candidate.frame
    standard = (
        None if candidate.fixed_level is not None else standard_mode(frame, candidate.hyperprior).x[:, 0]
    )
    rough = climb(Surface(candidate, *frame.binned, with_prior=False), candidate.starts(standard), ROUGH)
    surface = Surface(candidate, *frame.table.collapsed(), with_prior=False)
    # A shape's ridges are long and flat: worth following while rows are few, and idle when they are many.
    tolerance = min(ROUGH, _GAIN_PER_ROW * surface.rows.n_units) if candidate.shape.dimension else FINE
    best = climb(surface, rough.x[:, :1], tolerance)
    hyper = candidate.hyper(polished(surface, best.x, candidate.dimension))
    # All the units may lie at one point: on the spike, or else wherever is best.
    for pooled in dict.fromkeys([candidate, replace(candidate, shape=STANDARD)]):
        height, point = _one_point(replace(surface, candidate=pooled))
        if height > best.height[0] - _NO_GAIN:
            return _single(_at_boundary(population, pooled, hyper, point)), True
    return _single(population.described(frame, hyper)), best.converged


def _one_point(surface: Surface) -> tuple[float, Hyper]:
    """The best log-likelihood with no spread, and its hyperparameters."""
    candidate = surface.candidate
    x = candidate.starts()[:, :1]
    x[candidate.n_linear] = _POOLED_U
    if candidate.n_linear:
        x[0] = (candidate.frame.pooled_level - candidate.frame.level) / candidate.frame.level_unit
        rough = climb(Surface(candidate, *candidate.frame.binned, with_prior=False), x, FINE)
        x = climb(surface, rough.x, FINE).x
    return float(surface.height(x)[0]), candidate.hyper(polished(surface, x, candidate.n_linear))


def _at_boundary(population: Shaped, pooled: Candidate, fitted: Hyper, point: Hyper) -> Hyper:
    """The `fitted` values with every component at `point`, and a spread of exactly nothing."""
    scale, nothing = population.data.scale, np.zeros(fitted["levels"].shape)
    hyper = fitted | {"levels": point["levels"][:1] + nothing, "spreads": nothing, "slopes": point["slopes"]}
    if pooled.shape.has_spike:
        hyper["shares"] = np.eye(len(nothing), 1)
        hyper |= pooled.shape.reported(hyper["shares"], nothing)
    hyper = population.described(pooled.frame, hyper)
    return hyper | {scale.spread.name: np.full(1, 0.0 if scale.spread.scale == "linear" else np.inf)}


def _single(hyper: Hyper) -> Nodes:
    return Nodes.equal({name: values[None] for name, values in hyper.items()})
