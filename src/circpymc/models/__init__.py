"""Agents, levels, responses and priors, and the PyMC models that they make."""

from circpymc import lazy

__getattr__, __dir__, __all__ = lazy.attach(__name__, __file__)
