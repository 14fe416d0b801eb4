"""Regression and association models for clustered categorical responses."""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, so that `jointcat --help` starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
