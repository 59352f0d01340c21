"""The installed version, apart from `__init__` because reading it is slow."""

from importlib.metadata import version

__version__ = version("shrinklab")
