"""Refusing arrays that a likelihood cannot take."""

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, InputError, Mask

_LARGEST_WHOLE_FLOAT = 2.0**53


def as_tables(**columns: ArrayLike) -> tuple[tuple[int, ...], list[Array]]:
    """The columns' common shape, and each as a float (tables, units) array."""
    try:
        arrays = np.broadcast_arrays(*(np.asarray(column, dtype=float) for column in columns.values()))
    except (TypeError, ValueError) as error:
        raise InputError(f"{', '.join(columns)} must be numbers of matching shapes: {error}") from None
    shape = arrays[0].shape
    if not shape or 0 in shape:
        raise InputError(f"{next(iter(columns))} must hold at least one unit along its last axis")
    return shape, [array.reshape(-1, shape[-1]) for array in arrays]


def require(valid: Mask, rule: str) -> None:
    """Refuse the first unit that breaks `rule`."""
    if not valid.all():
        raise InputError(f"unit {np.argwhere(~valid)[0][-1] + 1}: {rule}")


def require_counts(values: Array, name: str) -> None:
    whole = (values >= 0) & (values <= _LARGEST_WHOLE_FLOAT) & (values == np.floor(values))
    require(whole, f"{name} must be 0, 1, 2, ...")
