"""Where compiled code is kept when its usual folder cannot be written to."""

import os
import stat
import tempfile
from pathlib import Path


def private_folder() -> str:
    """In the temporary folder. What is cached there gets run, so nobody else may be able to write to it."""
    if not hasattr(os, "getuid"):
        raise OSError("a folder's owner cannot be checked")
    folder = Path(tempfile.gettempdir()) / f"shrinklab-numba-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise OSError(f"{folder} is not private")
    return str(folder)
