"""Publish a set of result files together, or not at all, and only over files that shrinklab wrote."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shrinklab.analytic.base import InputError
from shrinklab.output.staging import staging_folder
from shrinklab.output.termination import exit_on_sigterm

MANIFEST = ".shrinklab.json"


def check_folder(out: Path, names: Iterable[str], *, protect: Iterable[Path] = ()) -> None:
    """Raise the InputError that `write_folder` would raise for these names, changing nothing."""
    with _as_input_error(out):
        _replaceable(out, list(names), list(protect))


def write_folder(
    out: Path, writers: dict[str, Callable[[Path], None]], *, protect: Iterable[Path] = ()
) -> None:
    """Write each named file with its writer, in order, then publish them all in `out`.

    A writer may decline, by making no file.
    Files of an earlier run that are not written again are removed, unless edited or in `protect`.
    On any failure, Ctrl-C and SIGTERM included, `out` is left as it was.
    """
    protected = list(protect)
    check_folder(out, writers, protect=protected)
    with _as_input_error(out), exit_on_sigterm(), _created(out), staging_folder(out) as staging:
        (staging / "new").mkdir()
        fresh = {}
        for name, writer in writers.items():
            path = staging / "new" / name
            path.parent.mkdir(exist_ok=True)
            writer(path)
            if not path.exists():
                continue
            with path.open("rb+") as file:
                os.fsync(file.fileno())  # some file systems report a full disk only now
            fresh[name] = _digest(path)
        # Asked again, because the folder may have changed while the writers ran.
        earlier = _replaceable(out, list(fresh), protected)
        # Both runs are listed and the manifest moves first, so a killed process orphans no file.
        manifest = {
            name: sorted({run[name] for run in (earlier, fresh) if name in run}) for name in earlier | fresh
        }
        (staging / "new" / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        _publish(out, staging, list(earlier), list(fresh))


@contextmanager
def _as_input_error(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror or error}. Nothing was changed.") from error


@contextmanager
def _created(out: Path) -> Iterator[None]:
    """Make `out`, and remove it again if it stays empty."""
    created = [folder for folder in (out, *out.parents) if not folder.exists()]
    try:
        out.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        _remove_if_empty(created)


def _publish(out: Path, staging: Path, earlier: list[str], fresh: list[str]) -> None:
    def retire(names: list[str]) -> list[tuple[Path, Path]]:
        return [(out / name, staging / "old" / name) for name in names if (out / name).exists()]

    def install(names: list[str]) -> list[tuple[Path, Path]]:
        return [(staging / "new" / name, out / name) for name in names]

    started = []
    try:
        for source, target in retire([MANIFEST]) + install([MANIFEST]) + retire(earlier) + install(fresh):
            target.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, target))
            os.replace(source, target)
    except BaseException:
        for source, target in reversed(started):
            if not source.exists():
                os.replace(target, source)
        raise
    finally:
        _remove_if_empty({(out / name).parent for name in earlier + fresh} - {out})


def _replaceable(out: Path, names: list[str], protect: list[Path]) -> dict[str, str]:
    """The digests of the files in `out` that are ours to replace; refuses if a name needs any other."""
    for name in names:
        if not _is_plain(name):
            raise InputError(f"{name!r} cannot name a result file: it must lie in {out} or one folder below.")
    for folder in {out, *((out / name).parent for name in names)}:
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise InputError(f"Cannot write to {folder}: {nearest} is not a folder. Choose another --out.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write to {folder}: {nearest} is read-only. Choose another --out.")
        if folder != out and _is_foreign(folder):
            raise InputError(f"{folder} is a link or holds another run's results. Choose another --out.")

    def is_input(path: Path) -> bool:
        return path.exists() and any(kept.exists() and path.samefile(kept) for kept in protect)

    listed = _read_manifest(out)
    ours = {}
    for name, digests in listed.items():
        path = out / name
        if not path.is_file() or path.is_symlink() or (path.parent != out and _is_foreign(path.parent)):
            continue
        if not is_input(path) and (digest := _digest(path)) in digests:
            ours[name] = digest
    for name in names:
        path = out / name
        if is_input(path):
            raise InputError(f"{path} is the input, and would be overwritten. Choose another --out.")
        if os.path.lexists(path) and name not in ours:
            cause = "has been edited since shrinklab wrote it" if name in listed else "is not shrinklab's"
            raise InputError(f"{path} {cause}, and would be overwritten. Move it or choose another --out.")
    return ours


def _read_manifest(out: Path) -> dict[str, list[str]]:
    """A missing or damaged manifest claims nothing, so nothing is overwritten on its word."""
    try:
        listed = json.loads((out / MANIFEST).read_bytes())
        return {name: list(digests) for name, digests in listed.items() if _is_plain(name)}
    except (FileNotFoundError, ValueError, AttributeError, TypeError):
        return {}


def _is_plain(name: str) -> bool:
    path = Path(name)
    return 1 <= len(path.parts) <= 2 and not path.anchor and ".." not in path.parts and path.name != MANIFEST


def _is_foreign(subfolder: Path) -> bool:
    return subfolder.is_symlink() or (subfolder / MANIFEST).exists()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
