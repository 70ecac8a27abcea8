"""What a design can answer, found by simulating it."""

from circpymc import lazy

__getattr__, __dir__, __all__ = lazy.attach(__name__, __file__)
