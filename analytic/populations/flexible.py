"""A prior of unknown shape: fixed conjugate components, whose weights have a smooth prior.

The components are evenly spaced in asinh of the variance-stabilised value: about evenly in the bulk
of the data, and in proportion to the distance far out, so that one outlier costs no resolution.
The log weights are a Gaussian process along the components, about a mean that falls as a power of
that distance.
"""

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.likelihoods.base import NaturalLikelihood
from shrinklab.analytic.numerics.arrays import weighted_median

N_COMPONENTS = 48
_OVERLAP = 0.5  # a component's sd over its cell's width
_LOG_WEIGHT_SD = 3.5
_CORRELATION_LENGTH = 6.0  # in components


def components(data: NaturalLikelihood) -> tuple[Kernel, Array]:
    """One table's components, as (1, 1, components), and the log of their distance from the bulk."""
    used = data.weight[0] > 0
    stable, weight = data.stabilise(data.raw[:, used]), data.weight[:, used]
    centre = weighted_median(stable, weight)[0]
    noise = weighted_median(data.precision[:, used] ** -0.5, weight)[0]
    scale = max(1.5 * weighted_median(np.abs(stable - centre), weight)[0], noise)
    # With few units the population may reach well past the values seen.
    margin = scale * (0.5 + 4 / np.sqrt(weight.sum()))
    ends = np.clip([stable.min() - margin, stable.max() + margin], *data.stabilise(np.array(data.scale.ends)))
    first, last = np.arcsinh((ends - centre) / scale)
    bent = np.linspace(first, last, N_COMPONENTS + 1)
    edges = data.unstabilise(centre + scale * np.sinh(bent))
    means, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    kernel = data.conjugate(means[None, None], (_OVERLAP * widths[None, None]) ** 2)
    return kernel, np.log(np.cosh((bent[1:] + bent[:-1]) / 2))


def log_weight_basis() -> Array:
    """The matrix that turns standard normals into log weights: a Matern 3/2 process, less its mean."""
    steps = np.arange(N_COMPONENTS)
    distance = np.sqrt(3) * np.abs(steps[:, None] - steps) / _CORRELATION_LENGTH
    centring = np.eye(N_COMPONENTS) - 1 / N_COMPONENTS
    sizes, vectors = np.linalg.eigh(centring @ ((1 + distance) * np.exp(-distance)) @ centring)
    return _LOG_WEIGHT_SD * (vectors * np.sign(vectors[0]) * np.sqrt(np.abs(sizes)))[:, :0:-1]
