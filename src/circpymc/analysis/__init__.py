"""What a study and its fits show: descriptives, contrasts, effects and signals."""

from circpymc import lazy

__getattr__, __dir__, __all__ = lazy.attach(__name__, __file__)
