"""Find a study by name or path, and fingerprint the code that decides its results."""

import hashlib
import importlib
import importlib.metadata
import os
import platform
import sys
import types
from functools import cache
from pathlib import Path

from shrinklab.analytic.base import InputError
from shrinklab.studies import STUDIES
from shrinklab.studies.study import Study

FOLDER = Path(__file__).resolve().parents[1]
_LIBRARY = ("analytic", "models", "tables", "comparison", "studies")
_PACKAGES = ("shrinklab", "numpy", "scipy", "pandas", "pymc", "pytensor", "nutpie", "arviz")


def locate(name: str | Path) -> str:
    """What any process needs to load the study: a bundled name, or a script's absolute path."""
    if str(name) in STUDIES:
        return str(name)
    script = Path(os.path.expanduser(name)).resolve()
    if script.suffix != ".py":
        raise InputError(
            f"There is no study {str(name)!r}. Give a .py script or one of: {', '.join(STUDIES)}."
        )
    if not script.is_file():
        raise InputError(f"There is no script {name}.")
    return script.stem if script.parent == FOLDER and script.stem in STUDIES else str(script)


def load(reference: str) -> tuple[Study, str]:
    """The study, and the fingerprint of the code that this process runs for it."""
    if reference in STUDIES:
        return _load_bundled(reference)
    return _load_script(Path(reference), Path(reference).read_bytes())


@cache
def versions() -> dict[str, str]:
    """Versions of Python and of the packages that can change a result."""
    return {name: importlib.metadata.version(name) for name in _PACKAGES} | {
        "Python": platform.python_version()
    }


@cache
def _load_bundled(name: str) -> tuple[Study, str]:
    script = FOLDER / f"{name}.py"
    if not script.is_file():
        raise InputError(f"The script of study {name!r} is missing from this installation.")
    fingerprint = _fingerprint(script, _read_once(script))
    return importlib.import_module(f"shrinklab.studies.{name}").STUDY, fingerprint


@cache
def _load_script(script: Path, code: bytes) -> tuple[Study, str]:
    fingerprint = _fingerprint(script, code)
    module = sys.modules[f"_study_{fingerprint}"] = types.ModuleType(f"_study_{fingerprint}")
    module.__file__ = str(script)
    if str(script.parent) not in sys.path:
        sys.path.append(str(script.parent))
    exec(compile(code, script, "exec"), module.__dict__)
    study = getattr(module, "STUDY", None)
    if not isinstance(study, Study):
        raise InputError(f"{script} does not define STUDY = Study(...).")
    return study, fingerprint


def _fingerprint(script: Path, code: bytes) -> str:
    """Covers the script, the modules and packages beside it, the library and the package versions."""
    files = set(script.parent.glob("*.py"))
    folders = [marker.parent for marker in script.parent.glob("*/__init__.py")]
    folders += [Path(importlib.import_module(f"shrinklab.{name}").__path__[0]) for name in _LIBRARY]
    for folder in folders:
        files |= {*folder.rglob("*.py"), *folder.glob("data/*.*")}
    others = filter(os.path.isfile, files - {script})
    contents = [code, repr(versions()).encode(), *map(_read_once, others)]
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(part).digest() for part in contents))).hexdigest()


@cache
def _read_once(path: Path) -> bytes:
    """A process keeps running the modules that it imported, so later edits must not count as its code."""
    return path.read_bytes()
