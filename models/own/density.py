"""A user's model, compiled once to serve full Bayes, the plug-in and the search between them.

A point is the hyperparameters' coordinates and then the other variables'. Switches held as data drop the
hyperprior, hold the hyperparameters still, and put variables in their non-centred form.
"""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.transforms import IntervalTransform
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.xtensor.type import XTensorType, as_xtensor

from shrinklab.analytic.base import Array, InputError, Mask
from shrinklab.models.compiling import compile_model
from shrinklab.models.own import centring
from shrinklab.models.own.cloud import Frame
from shrinklab.models.own.ranges import Ranges
from shrinklab.models.own.roles import Roles, free_parents

COORDINATES = "coordinates"
# Up to this many integrated values get a full matrix, whose cost grows with their square.
MOST_DENSE = 300
MOST_HYPER = 100


@dataclass(frozen=True)
class Form:
    """The variables that are sampled in non-centred form, though the model has them centred."""

    uncentred: tuple[str, ...] = ()


class Density:
    def __init__(self, roles: Roles) -> None:
        self.roles, self._model = roles, roles.model
        model, order = roles.model, [*roles.fixed, *roles.integrated]
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            point = make_initial_point_fn(model=model, return_transformed=True)(0)
        self._starts = {name: np.asarray(point[self._value(name).name], float) for name in order}
        if unstarted := [name for name, start in self._starts.items() if not np.isfinite(start).all()]:
            raise InputError(
                f"{', '.join(unstarted)} has no finite initial value. Check its parameters, or give it an initval."
            )
        ends = np.cumsum([each.size for each in self._starts.values()])
        self._places = {
            name: slice(end - self._starts[name].size, end) for name, end in zip(order, ends, strict=True)
        }
        self.n_hyper = int(ends[len(roles.fixed) - 1])
        self.n_integrated = int(ends[-1]) - self.n_hyper
        self._start = np.concatenate([each.ravel() for each in self._starts.values()])
        self.kept = list(dict.fromkeys([*roles.hyper, *order, *roles.units]))
        self._outputs = dict(zip(self.kept, _in_values(model, self.kept), strict=True))
        sizes = _plainly(
            [self._value(name) for name in order], [each.size for each in self._outputs.values()]
        )
        self.sizes = dict(zip(self.kept, map(int, sizes(*self._starts.values())), strict=True))
        self._check_hyper()
        self._bounded = self._constant_bounds()
        self._standards = self._find_standards()
        self._compiled: Any = None
        self._reported: Any = None

    def _value(self, name: str) -> Any:
        return self._model.rvs_to_values[self._model[name]]

    def _check_hyper(self) -> None:
        roles = self.roles
        if self.n_hyper > sum(self.sizes[name] for name in roles.hyper):
            raise InputError(
                f"{', '.join(roles.hyper)} can be fixed only by fixing {', '.join(roles.fixed)}, which is more "
                "than was named. Name as hyper the free variables that the plug-in should fix."
            )
        if self.n_hyper > MOST_HYPER:
            raise InputError(f"hyper is limited to {MOST_HYPER} values, and has {self.n_hyper:,}.")
        values = {self._value(name): name for name in roles.integrated}
        for name in roles.fixed:
            inputs = ancestors([self._outputs[name]])
            if loose := sorted(values[each] for each in inputs if each in values):
                raise InputError(f"The range of {name!r} depends on {', '.join(loose)}. Add that to hyper.")

    def _constant_bounds(self) -> dict[str, tuple[Array, Array]]:
        """Of each hyperparameter whose hyperprior confines it between numbers."""
        found = {}
        for name in self.roles.fixed:
            variable = self._model[name]
            transform = self._model.rvs_to_transforms[variable]
            if not isinstance(transform, IntervalTransform):
                continue
            given = transform.args_fn(*variable.owner.inputs)
            ends = [
                pt.as_tensor(far if end is None else end)
                for end, far in zip(given, (-np.inf, np.inf), strict=True)
            ]
            if not free_parents(self._model, ends):
                low, high = (np.broadcast_to(end, self._starts[name].shape) for end in _plainly([], ends)())
                found[name] = low.ravel(), high.ravel()
        return found

    def _find_standards(self) -> dict[str, list[Any]]:
        model, found = self._model, {}
        for name in self.roles.integrated:
            standard = centring.location_and_scale(model, model[name])
            if standard is not None and free_parents(model, standard[1:]):
                found[name] = model.replace_rvs_by_values(list(standard))
        return found

    @property
    def centred(self) -> tuple[str, ...]:
        """The variables whose scale is unknown, and which have a non-centred form."""
        return tuple(self._standards)

    @property
    def ranges(self) -> Ranges:
        """What the hyperprior allows each of the hyperparameters' coordinates, once it is dropped."""
        lower, upper = np.full(self.n_hyper, -np.inf), np.full(self.n_hyper, np.inf)
        for name, (low, high) in self._bounded.items():
            lower[self._places[name]], upper[self._places[name]] = low, high
        return Ranges(lower, upper)

    def owners(self, which: Mask) -> list[str]:
        """The variables that these of the hyperparameters' coordinates belong to."""
        return [name for name in self.roles.fixed if which[self._places[name]].any()]

    # The graph.

    def _piece(self, point: Any, name: str) -> Any:
        return point[self._places[name]].reshape(self._starts[name].shape)

    def _unbounded(self) -> Any:
        """The model without the transforms of its bounded hyperparameters, so that they can leave their bounds."""
        if not self._bounded:
            return self._model
        for variable in self._model.free_RVs:  # it refuses these, and they have been read
            self._model.rvs_to_initial_values[variable] = None
        return remove_value_transforms(self._model, list(self._bounded))

    def compile(self) -> None:
        roles, hyper, model = self.roles, self.n_hyper, self._unbounded()

        def value(name: str) -> Any:
            return model.rvs_to_values[model[name]]

        def substituted(graphs: list[Any], values: dict[Any, Any]) -> list[Any]:
            return graph_replace(graphs, values, strict=False)

        with pm.Model(model=None) as wrapper:
            data = {name: pm.Data(name, each) for name, each in self._full_data(Form()).items()}
            e = pm.Flat(COORDINATES, shape=len(self._start))
            full, moving = data["hyperprior"] > 0, data["moving"]
            rest = data["factor"] @ e[hyper:] if data["factor"].ndim == 2 else data["factor"] * e[hyper:]
            point = data["centre"] + pt.concatenate([moving * e[:hyper], rest])
            # A dropped hyperprior is read at a harmless point, or its NaNs would reach the gradient.
            harmless = pt.switch(full, point, self._start)
            values: dict[Any, Any] = {}
            pieces = {}
            jacobians, hyper_jacobians = [], []
            for variable in model.free_RVs:
                name = variable.name
                piece = self._piece(point, name)
                if name in self._bounded:
                    original = self._model[name]
                    transform = self._model.rvs_to_transforms[original]
                    arguments = self._piece(harmless, name), *original.owner.inputs
                    piece = pt.switch(full, transform.backward(*arguments), piece)
                    hyper_jacobians.append(transform.log_jac_det(*arguments).sum())
                elif name in self._standards:
                    standard = centring.location_and_scale(model, variable)
                    location, scale = substituted(model.replace_rvs_by_values(standard), values)
                    moved, jacobian = centring.uncentred(variable, piece, location, scale)
                    chosen = data["uncentred"][self.centred.index(name)] > 0
                    piece = pt.switch(chosen, moved, piece)
                    jacobians.append(pt.switch(chosen, jacobian, 0))
                pieces[name], values[value(name)] = piece, _like(value(name), piece)
            priors = [model[name] for name in (*roles.fixed, *roles.prior_potentials)]
            others = [each for each in (*model.basic_RVs, *model.potentials) if each not in priors]
            outputs = _in_values(model, self.kept)
            likelihood, *outputs = substituted([model.logp(others), *outputs], values)
            safe = {
                value(name): _like(value(name), pt.switch(full, pieces[name], start))
                for name, start in self._natural_starts().items()
            }
            (hyperprior,) = substituted([model.logp(priors)], safe)
            spare = (1 - moving) * (e[:hyper] ** 2).sum() / 2  # held coordinates must still be proper
            pm.Potential(
                "density",
                likelihood + sum(jacobians) + pt.switch(full, hyperprior + sum(hyper_jacobians), 0) - spare,
            )
            for name, output in zip(self.kept, outputs, strict=True):
                pm.Deterministic(self.stored_as(name), output)
        wrapper.check_bounds = model.check_bounds
        self._compiled = compile_model(wrapper)
        inputs = [value(name) for name in roles.fixed]
        self._reported = _plainly(inputs, _in_values(model, roles.hyper))

    def _natural_starts(self) -> dict[str, Array]:
        natural = np.concatenate(
            [self.ranges.value(self._start[: self.n_hyper]), self._start[self.n_hyper :]]
        )
        return {
            name: natural[place].reshape(self._starts[name].shape) for name, place in self._places.items()
        }

    def stored_as(self, name: str) -> str:
        """A variable's name in a run's trace, where the user's own could clash with ours."""
        return f"kept{self.kept.index(name)}"

    @property
    def stored(self) -> tuple[str, ...]:
        """These follow from the coordinates and may be constant, so only the coordinates are checked."""
        return tuple(map(self.stored_as, self.kept))

    # The compiled model, in each of its uses.

    def _data(
        self, form: Form, hyper: Array, frame: Frame, *, hyperprior: bool, moving: bool
    ) -> dict[str, Any]:
        data = {
            "centre": np.concatenate([hyper, frame.centre]),
            "factor": frame.factor,
            "hyperprior": np.array(float(hyperprior)),
            "moving": np.array(float(moving)),
        }
        if self.centred:
            data["uncentred"] = np.array([float(name in form.uncentred) for name in self.centred])
        return data

    def start(self, form: Form) -> tuple[Array, Frame]:
        """Where full Bayes starts. Its coordinates are measured from there."""
        point = self._start.copy()
        for name in form.uncentred:
            point[self._places[name]] = 0
        scales = np.ones(self.n_integrated)
        factor = np.diag(scales) if self.n_integrated <= MOST_DENSE else scales
        return point[: self.n_hyper], Frame(point[self.n_hyper :], factor)

    def _full_data(self, form: Form) -> dict[str, Any]:
        return self._data(form, *self.start(form), hyperprior=True, moving=True)

    def full(self, form: Form) -> Any:
        """To sample the posterior."""
        return self._compiled.with_data(**self._full_data(form))

    def given(self, form: Form, hyper: Array, frame: Frame) -> Any:
        """To sample the other variables, in the coordinates of `frame`, with the hyperparameters fixed."""
        return self._compiled.with_data(**self._data(form, hyper, frame, hyperprior=False, moving=False))

    def evaluate(self, form: Form, hyper: Array, frame: Frame, draws: Array) -> tuple[Array, Array, Array]:
        """At each draw, the log density without the hyperprior, and its gradients in `hyper` and in the draw."""
        compiled = self._compiled.with_data(**self._data(form, hyper, frame, hyperprior=False, moving=True))
        logs, gradients = _evaluate(compiled, np.hstack([np.zeros((len(draws), self.n_hyper)), draws]))
        return logs, gradients[:, : self.n_hyper], gradients[:, self.n_hyper :]

    def reported(self, hyper: Array) -> Array:
        """The values of the variables named as hyper, end to end."""
        pieces = (
            hyper[self._places[name]].reshape(self._starts[name].shape).astype(self._value(name).dtype)
            for name in self.roles.fixed
        )
        with np.errstate(all="ignore"):
            return np.concatenate([np.ravel(each) for each in self._reported(*pieces)])


def _in_values(model: pm.Model, names: list[str]) -> list[Any]:
    """These variables as plain tensors, and as functions of the values that are sampled."""
    graphs = model.replace_rvs_by_values([model[name] for name in names])
    return [pt.as_tensor(each, allow_xtensor_conversion=True) for each in graphs]


def _like(value: Any, piece: Any) -> Any:
    """`piece`, fit to stand in for `value`. The variables of pymc.dims carry their dims."""
    piece = piece.astype(value.dtype)
    if isinstance(value.type, XTensorType):
        piece = as_xtensor(pt.specify_shape(piece, value.type.shape), value.type.dims)
    return value.type.filter_variable(piece)


def _plainly(inputs: list[Any], outputs: list[Any]) -> Any:
    """A function that is called too seldom to repay compiling."""
    return pytensor.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")


def _evaluate(compiled: Any, points: Array) -> tuple[Array, Array]:
    """Through the C function that the sampler calls: any other way in would compile the model again."""
    count, size = points.shape
    point, gradient, log = np.empty(size), np.empty(size), np.empty(1)
    pointers = [each.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for each in (point, gradient, log)]
    call, data = compiled.compiled_logp_func.ctypes, compiled.user_data.ctypes.data
    logs, gradients = np.full(count, -np.inf), np.zeros((count, size))
    for row in range(count):
        point[:] = points[row]
        if call(size, *pointers, data):  # not finite
            break
        logs[row], gradients[row] = log[0], gradient
    return logs, gradients
