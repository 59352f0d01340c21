"""Errors in the parts of a run that the estimates and the verdict do not need."""

import warnings
from collections.abc import Callable

from shrinklab.analytic.base import NotApplicable

_LONGEST_CAUSE = 300


class CrashWarning(RuntimeWarning):
    """A part of a run crashed, and the rest went on. Turn this into an error to see the traceback."""


class Crashes(dict[str, str]):
    """The error of each part that crashed, by the part's name."""

    def attempt[T](self, part: str, work: Callable[[], T]) -> T | None:
        """The result of `work`, or None if it crashed."""
        self.pop(part, None)
        try:
            return work()
        except NotApplicable:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:_LONGEST_CAUSE]
            self[part] = f"{type(error).__name__}: {cause}".removesuffix(": ")
            warnings.warn(self.sentence(part), CrashWarning, stacklevel=2)
            return None

    def sentence(self, part: str) -> str:
        return f"Could not make {part} ({self[part]}). The other results stand."

    def sentences(self) -> list[str]:
        return [self.sentence(part) for part in self]
