"""Compile a PyMC model for nutpie, with its machine code kept on disk.

PyTensor caches a model's density, but nutpie wraps that in a C function anew in every process, which takes several
times as long as all the rest. So the wrapper is written here, under a key that PyTensor's cache can find again.
"""

import hashlib
import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numba
import numpy as np
import pymc as pm
from numba import types
from nutpie import compile_pymc
from pymc.initial_point import make_initial_point_fn
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src

from shrinklab.analytic.base import Array

_VECTOR = types.CPointer(types.double)
# The arguments and return codes are those that nutpie expects. After a positive code, the sampler goes on.
_DENSITY = (
    types.int64(types.uint64, _VECTOR, _VECTOR, _VECTOR, types.voidptr),
    """
def entry(size, point, gradient, density, shared):
    try:
        value, slopes = inner({arguments})
    except Exception:
        return 1
    density[0], finite = value[()], isfinite(value[()])
    for at in range(size):
        gradient[at], finite = slopes[at], finite and isfinite(slopes[at])
    return 0 if finite else 3
""",
)
_EXPANSION = (
    types.int64(types.uint64, types.uint64, _VECTOR, _VECTOR, types.voidptr),
    """
def entry(size, count, point, stored, shared):
    try:
        (values,) = inner({arguments})
    except Exception:
        return -2
    for at in range(count):
        stored[at] = values[at]
    return 0
""",
)
_compiled: dict[object, Any] = {}


def compiled_with(kind: object, build: Callable[[], pm.Model], values: dict[str, Array]) -> Any:
    """The compiled model of this `kind`, holding `values` as its data."""
    if kind not in _compiled:
        _compiled[kind] = compile_model(build())
    return _compiled[kind].with_data(**values)


def compile_model(model: pm.Model) -> Any:
    """What `nutpie.compile_pymc_model(model, freeze_model=False)` gives."""
    size, count, density, expansion, start, stored, transformed = compile_pymc._make_functions(
        model, mode="NUMBA", compute_grad=True, join_expanded=True, pymc_initial_point_fn=_starter(model)
    )
    variables = dict.fromkeys([*density.get_shared(), *expansion.get_shared()])
    keys = {variable: f"v{place}" for place, variable in enumerate(variables)}
    data = {key: np.array(variable.get_value(), order="C") for variable, key in keys.items()}
    record = compile_pymc.make_user_data(keys, data)
    dims, coords = compile_pymc._prepare_dims_and_coords(model, stored, transformed)
    return compile_pymc.CompiledPyMCModel(
        dims=dims,
        reparameterized_names=transformed,
        compiled_logp_func=_c_function(*_DENSITY, density, keys, record.dtype),
        compiled_expand_func=_c_function(*_EXPANSION, expansion, keys, record.dtype),
        initial_point_func=start,
        shared_data=data,
        shared_var_keys=keys,
        user_data=record,
        n_expanded=count,
        shape_info=stored,
        logp_func=density,
        expand_func=expansion,
        _n_dim=size,
        _shapes={name: tuple(shape) for name, _, shape in zip(*stored, strict=True)},
        _coords=coords,
    )


def _starter(model: pm.Model) -> Callable[[int], dict[str, Array]]:
    draw = make_initial_point_fn(model=model, jitter_rvs=set(model.free_RVs), return_transformed=True)
    lock = threading.Lock()  # the chains are threads, and share its generator

    def start(seed: int) -> dict[str, Array]:
        with lock:
            return draw(seed)

    return start


def _c_function(
    signature: Any, template: str, function: Any, keys: dict[Any, str], layout: np.dtype[Any]
) -> Any:
    """`function` as C would call it. The `layout` of its last argument gives the data's addresses and shapes."""
    inner, arguments = function.vm.jit_fn, ["carray(point, size)"]
    for variable in function.get_shared():
        field = f"carray(shared, 1, layout)[0]['shared']['{{}}']['{keys[variable]}']".format
        shape = "".join(f"np.intp({field('shape')}[{axis}]), " for axis in range(variable.ndim))
        arguments.append(f"carray(pointer({field('data')}), ({shape}), np.dtype('{variable.dtype}'))")
    source = template.format(arguments=", ".join(arguments))

    graph = CACHED_SRC_FUNCTIONS.get(inner.py_func)  # None if PyTensor cannot tell it from every other
    libraries = [version(name) for name in ("numba", "nutpie", "pytensor", "scipy")]
    key = graph and hashlib.sha256(repr((graph, source, layout, libraries)).encode()).hexdigest()
    names = {"inner": inner, "layout": layout, "carray": numba.carray, "np": np, "isfinite": np.isfinite}
    names |= {"pointer": compile_pymc.address_as_void_pointer, "__name__": __name__}
    entry = compile_numba_function_src(source, "entry", names, cache_key=key)
    return numba.cfunc(signature, cache=bool(key))(entry)
