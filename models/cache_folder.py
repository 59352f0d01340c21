"""PyTensor cannot be imported if its cache, in the home folder, is read-only."""

import os
from contextlib import suppress

from shrinklab.analytic.numerics.code_cache import private_folder


def move_if_read_only() -> None:
    """It must be called before PyTensor is imported. A folder chosen in PYTENSOR_FLAGS stands."""
    flags, usual = os.environ.get("PYTENSOR_FLAGS", ""), os.path.expanduser("~/.pytensor")
    if "compiledir" in flags or os.access(
        usual if os.path.exists(usual) else os.path.dirname(usual), os.W_OK
    ):
        return
    with suppress(OSError):  # PyTensor's own error then names the folder
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={private_folder()}".lstrip(",")
