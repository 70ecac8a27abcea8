"""Responses: how a belief becomes what is observed. Each is one file and one entry of `RESPONSES`."""

from circpymc.models.responses.choice import Choice
from circpymc.models.responses.confidence import Confidence
from circpymc.models.responses.diffusion import Diffusion
from circpymc.models.responses.draws import DrawsToDecision
from circpymc.models.responses.rating import Rating
from circpymc.models.responses.response import Observed, Response

RESPONSES: dict[str, type[Response]] = {
    kind.name: kind for kind in (Choice, Rating, Confidence, Diffusion, DrawsToDecision)
}

__all__ = ["RESPONSES", "Choice", "Observed", "Response"]
