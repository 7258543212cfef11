"""Discrete graphical models, and models of human attention built on them."""

import lazy_loader

__version__ = "0.1.0.dev0"

# __init__.pyi lists the public names, for this loader and for type checkers.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
