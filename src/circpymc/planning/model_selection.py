"""`model_selection` is offered beside `model_recovery`, which asks the same question of a design."""

from circpymc.analysis.model_selection import ModelSelection, model_selection

__all__ = ["ModelSelection", "model_selection"]
