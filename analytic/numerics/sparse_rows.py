"""Products with a matrix that is mostly zeros, as the columns of a category with many levels are."""

from typing import TYPE_CHECKING

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.numerics.arrays import ranks_within

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A sparse product costs about ten times as much for each entry, and has to be set up.
MOST_FILLED, _FEWEST_COLUMNS = 0.1, 30


def is_sparse(rows: Array) -> bool:
    """For one table's (1, rows, columns)."""
    return len(rows) == 1 and rows.shape[-1] >= _FEWEST_COLUMNS and (rows != 0).mean() < MOST_FILLED


def compressed(rows: Array) -> "csr_array":
    from scipy.sparse import csr_array

    where = np.nonzero(rows != 0)
    return csr_array((rows[where], where), shape=rows.shape)


def outer_products(rows: "csr_array") -> "csr_array":
    """Each row's outer product with itself, laid out as a row."""
    lengths, width = np.diff(rows.indptr), rows.shape[1]
    partners = np.repeat(lengths, lengths)
    first = np.repeat(np.arange(rows.nnz), partners)
    second = np.repeat(rows.indptr[:-1], lengths**2) + ranks_within(partners)
    places = rows.indices[first].astype(np.intp) * width + rows.indices[second]
    return type(rows)(
        (rows.data[first] * rows.data[second], places, np.append(0, np.cumsum(lengths**2))),
        shape=(len(lengths), width**2),
    )


def squared_lengths(rows: Array, matrices: Array) -> Array:
    """Of (tables, rows, columns) times each of (tables, nodes, columns, k), as (tables, rows, nodes)."""
    if len(matrices) > 1 or not is_sparse(rows):
        products = rows[:, None] @ matrices
        return np.vecdot(products, products).mT
    sparse = compressed(rows[0])
    return np.stack([np.vecdot(each, each) for each in map(sparse.dot, matrices[0])], axis=-1)[None]
