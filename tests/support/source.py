"""The checkout's source files, and what each imports."""

import ast
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = {folder: package for package, folder in PYPROJECT["tool"]["setuptools"]["package-dir"].items()}


def source_files(pattern="*"):
    """Relative to the checkout."""
    found = (path for folder in PACKAGES for path in (ROOT / folder).rglob(pattern))
    return [
        path.relative_to(ROOT)
        for path in found
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    ]


def imports_of(path, *, for_types=True):
    """Dotted names, wherever in the file they are imported; those under TYPE_CHECKING only if `for_types`."""

    def walk(node):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif for_types or not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            for child in ast.iter_child_nodes(node):
                yield from walk(child)

    return set(walk(ast.parse((ROOT / path).read_bytes())))
