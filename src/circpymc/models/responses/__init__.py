"""Responses: how a belief becomes what is observed. Each is one file and one entry of `RESPONSES`."""

from circpymc.models.responses.choice import Choice
from circpymc.models.responses.confidence import Confidence
from circpymc.models.responses.diffusion import Diffusion
from circpymc.models.responses.draws import DrawsToDecision
from circpymc.models.responses.rating import Rating
from circpymc.models.responses.response import Observed, Response

BUILT_IN_RESPONSES: tuple[type[Response], ...] = (Choice, Rating, Confidence, Diffusion, DrawsToDecision)
RESPONSES = {kind.name: kind for kind in BUILT_IN_RESPONSES}

__all__ = ["BUILT_IN_RESPONSES", "RESPONSES", "Choice", "Observed", "Response"]
