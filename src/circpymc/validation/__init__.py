"""Checks that let a researcher convince a reviewer."""

from circpymc import lazy

__getattr__, __dir__, __all__ = lazy.attach(__name__, __file__)
