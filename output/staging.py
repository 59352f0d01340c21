"""Hidden folders in which results are written before they are published."""

import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".shrinklab-unfinished-"
_ABANDONED_SECONDS = 24 * 3600


@contextmanager
def staging_folder(out: Path) -> Iterator[Path]:
    """Inside `out`, so that publishing is a rename on one file system. It is locked while in use."""
    _clear_leftovers(out)
    folder = out / (_PREFIX + secrets.token_hex(8))
    with _owning(folder):
        folder.mkdir()  # mkdtemp's owner-only permissions would pass to the results on Windows
        yield folder


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Remove `folder` at the end. Raises TimeoutError if a live run owns it; a lock dies with its process."""
    lock = FileLock(_lock_file(folder), blocking=False)
    lock.acquire()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        _lock_file(folder).unlink(missing_ok=True)


def _lock_file(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


def _clear_leftovers(out: Path) -> None:
    for folder in out.glob(f"{_PREFIX}*/"):
        with suppress(OSError):
            # Version 0.1.0 took no lock, so only age shows that its run is over.
            if _lock_file(folder).exists() or time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                with _owning(folder):
                    pass
