"""Numba, with its machine code kept on disk wherever that is possible."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

import numba

from shrinklab.analytic.numerics.code_cache import private_folder

# Sums may be reordered, which vectorises them. Infinities keep their meaning.
_jit = partial(numba.njit, fastmath={"reassoc", "contract"}, error_model="numpy", nogil=True)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that Python calls. The cache notices changes to that function's own file only."""
    cached = _jit(cache=True, no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # neither the install nor the home folder can be written to
        return cast(Function, cached(function))
    usual = numba.config.CACHE_DIR
    try:
        numba.config.CACHE_DIR = private_folder()
        return cast(Function, cached(function))
    except (RuntimeError, OSError):
        return cast(Function, _jit(function))
    finally:
        numba.config.CACHE_DIR = usual


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that only compiled ones call."""
    return cast(Function, _jit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))
