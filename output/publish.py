"""Save the results of one input table, and choose a folder that holds no other table's."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from shrinklab.comparison.examples import EXAMPLES
from shrinklab.comparison.request import Progress, no_progress
from shrinklab.output.folder import write_folder
from shrinklab.tables.limits import within_memory

type Writers = dict[str, Callable[[Path], None]]

_ORIGIN = ".shrinklab-origin"


def write_text(text: str, path: Path) -> None:
    path.write_text(text, encoding="utf-8")


def publish(
    out: str | Path,
    writers: Writers,
    source: Path | None,
    progress: Progress = no_progress,
    *,
    keep: Sequence[Path] = (),
) -> Path:
    """Write all the files or none, and return the folder. `source` is the table's file, if it has one.

    Neither it nor the other inputs in `keep` are replaced or removed.
    """

    def announced(name: str, path: Path) -> None:
        progress(f"Writing {name}")
        writers[name](path)

    folder = Path(os.path.expanduser(out))
    files: Writers = {name: partial(announced, name) for name in writers}
    files[_ORIGIN] = partial(write_text, _origin(source, folder))
    with within_memory("write the results. Use fewer --methods"):
        write_folder(folder, files, protect=[source, *keep] if source else keep)
    return folder


def default_folder(source: Path | None, suffix: str = "") -> Path:
    """results/NAME, or NAME-2 and so on where that holds the results of another file."""
    name = (source.stem if source else "input") + suffix
    first = Path("results", name)
    # An earlier number may have been deleted since this file got its own.
    for folder in sorted(first.parent.glob("*/")):
        if name in (folder.name, folder.name.rpartition("-")[0]) and _recorded(folder) == _origin(
            source, folder
        ):
            return folder
    numbered = (first if place == 1 else first.with_name(f"{name}-{place}") for place in count(1))
    return next(
        folder
        for folder in numbered
        if _recorded(folder) is None and (folder == first or not folder.exists())
    )


def _recorded(folder: Path) -> str | None:
    record = folder / _ORIGIN
    return record.read_text(encoding="utf-8", errors="replace") if os.path.isfile(record) else None


def _origin(source: Path | None, folder: Path) -> str:
    """Survives edits to the file, and moving it together with its results. Hashed, as results get shared."""
    if source is None:
        return "no file"
    if any(source == example.path for example in EXAMPLES.values()):
        return f"example {source.stem}"
    # A link keeps its own name, so pointing it at newer data counts as an edit.
    place, folder = source.parent.resolve() / source.name, folder.resolve()
    if place.anchor == folder.anchor:
        place = place.relative_to(folder, walk_up=True)
    return hashlib.sha256(os.fsencode(place.as_posix())).hexdigest()
