"""Every row of the user's table, fitted or not, so that results can be handed back row for row."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shrinklab.analytic.base import Index, Mask
from shrinklab.tables.cells import Labels


class Reason(IntEnum):
    """Why a row is not fitted."""

    NONE = 0
    MISSING = 1
    SUMMARY = 2
    EXCLUDED = 3
    NO_WEIGHT = 4

    @property
    def words(self) -> str:
        return (
            "",
            "a missing value",
            "a total or pool of other rows",
            "named by --exclude",
            "a weight of 0",
        )[self]


@dataclass(frozen=True, eq=False)
class InputRows:
    numbers: Index  # as in the file or sheet; from 1 in a DataFrame or Parquet
    labels: Labels
    frame: pd.DataFrame  # holds the user's own columns
    reasons: NDArray[np.int8]
    places: Index | None = None  # of these rows in the frame, unless it has no others

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Without the frame's other rows."""
        return type(self), (self.numbers, self.labels, self.columns, self.reasons)

    @cached_property
    def columns(self) -> pd.DataFrame:
        """The user's own. Cutting them out would be most of the cost of a small group, so it waits."""
        return self.frame if self.places is None else self.frame.take(self.places).reset_index(drop=True)

    @property
    def fitted(self) -> Mask:
        return self.reasons == Reason.NONE

    @property
    def reasons_in_words(self) -> Labels:
        return np.array([reason.words for reason in Reason], dtype=object)[self.reasons]

    def take(self, at: Index) -> Self:
        """The rows at these increasing places."""
        if len(at) == len(self.numbers):
            return self
        places = at if self.places is None else self.places[at]
        return type(self)(self.numbers[at], self.labels[at], self.frame, self.reasons[at], places)
