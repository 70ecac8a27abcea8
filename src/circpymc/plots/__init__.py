"""Figures. Each function returns a matplotlib `Figure` and changes no global state."""

from circpymc import lazy

__getattr__, __dir__, __all__ = lazy.attach(__name__, __file__)
