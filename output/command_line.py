"""What `shrinklab` and the study scripts share as programs. Importing this is cheap."""

import gc
import inspect
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shrinklab.output.termination import exit_on_sigterm

type Command = Callable[..., None]

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def own_process() -> Iterator[None]:
    """Settings that only a program, and not a library, may change."""
    # No window is ever opened, and a notebook's backend may not be installed here.
    os.environ["MPLBACKEND"] = "agg"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack a label's letters
    # The libraries hold a million lasting objects. Searching them for garbage, and again at exit, takes a second.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with exit_on_sigterm():
            yield
    finally:
        gc.freeze()


def parameters_of(command: Command) -> list[inspect.Parameter]:
    return list(inspect.signature(command).parameters.values())


def with_options(*shared: inspect.Parameter) -> Callable[[Command], Command]:
    """Show Typer these parameters in place of a command's ``**options``."""

    def decorate(command: Command) -> Command:
        parameters = [*parameters_of(command)[:-1], *shared]
        command.__dict__["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate
