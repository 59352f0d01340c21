"""PyMC models, their sampling and their checks. PyMC is imported only when a model is asked for."""

import lazy_loader

from shrinklab.models.cache_folder import move_if_read_only

move_if_read_only()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
