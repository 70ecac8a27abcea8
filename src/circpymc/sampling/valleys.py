"""Filling the valley between two modes, so that chains cross it often.

Chains then move on the posterior times exp(fill), and their draws are resampled in order, with the
weights exp(−fill). That leaves the posterior's own distribution, whatever the fill.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy import linalg, special

from circpymc.accelerator.computation import Computation
from circpymc.accelerator.inputs import Key
from circpymc.accelerator.target import split

# In nats. A shallower valley is crossed anyway, and of a deeper one the draws tell nothing.
_SHALLOWEST, _DEEPEST = 1.5, 6.0
_LEAST_SHARE = 0.02
# A fill under which the mean weight is less than this was too deep, and is lowered until that is doubled.
_LEAST_WEIGHT = 0.25
_SHAPE = [Key("valley", name) for name in ("middle", "depth")]


def _fill(distance: Any, depth: Any, exp: Any) -> Any:
    return depth * exp(-distance * distance / 2)


class Valley(NamedTuple):
    """A valley across the position's first coordinates: ``across @ position - middle`` is the distance in widths."""

    across: np.ndarray
    middle: float
    depth: float

    def fill(self, draws: np.ndarray) -> np.ndarray:
        """What is added to the log-density at draws of shape (coordinates, chains, draws)."""
        return _fill(np.tensordot(self.across, draws[: len(self.across)], 1) - self.middle, self.depth, np.exp)

    def resampled(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Which draw of its chain takes each one's place, of shape (chains, draws)."""
        weights = np.exp(-self.fill(draws)).cumsum(axis=1)
        marks = (np.arange(weights.shape[1]) + rng.random()) / weights.shape[1]
        return np.array([np.searchsorted(each, marks * each[-1]) for each in weights])

    def suited_to(self, draws: np.ndarray) -> "Valley":
        """The same, or a shallower one if its draws stayed in it."""
        weight = np.exp(-self.fill(draws)).mean()
        lower = max(self.depth + np.log(weight / _LEAST_WEIGHT / 2), 0)
        return self if weight >= _LEAST_WEIGHT else self._replace(depth=lower)

    def arrays(self, sizes: Mapping[Key, int]) -> dict[Key, np.ndarray]:
        """What `filled` reads."""
        across = split(np.pad(self.across, (0, sum(sizes.values()) - len(self.across))), sizes)
        shape = dict(zip(_SHAPE, np.array([[self.middle], [self.depth]]), strict=True))
        return shape | {_across(key): each for key, each in across.items()}


def _across(key: Key) -> Key:
    return Key(key.axis, f"{key.name}.across")


@lru_cache(maxsize=16)
def filled(gradient: Computation, keys: tuple[Key, ...]) -> Computation:
    """A log-density and its gradient with a valley filled in, which lies across its first vectors, `keys`."""
    inputs = gradient.inputs.copy()
    vectors = [inputs.real(*key) for key in keys]
    middle, depth = (inputs.real(*key).sum() for key in _SHAPE)
    distance = sum((each * inputs.real(*_across(key))).sum() for key, each in zip(keys, vectors, strict=True)) - middle
    fill = _fill(distance, depth, pt.exp)
    added = [fill, *pytensor.grad(fill, vectors)]
    outputs = [*(a + b for a, b in zip(gradient.outputs, added, strict=False)), *gradient.outputs[len(added) :]]
    lengths = gradient.lengths and {**gradient.lengths, "valley": 1}
    return Computation(inputs, outputs, accelerate=gradient.program is not None, lengths=lengths)


def find_valley(draws: np.ndarray) -> Valley | None:
    """The valley, if any, along the slowest direction of draws of shape (coordinates, chains, draws)."""
    flat, moves = draws.reshape(len(draws), -1), np.diff(draws).reshape(len(draws), -1)
    spread = np.atleast_2d(np.cov(flat)) + 1e-9 * np.eye(len(draws))
    direction = linalg.eigh(moves @ moves.T / moves.shape[1], spread, subset_by_index=[0, 0])[1][:, 0]
    along = np.sort(direction @ flat)
    sides = _two_sides(along)
    width = 0.3 * max(min(each.std() for each in sides), 0.01)
    grid = np.linspace(*map(np.median, sides), 41)
    heights = special.logsumexp(-(((grid[:, None] - along) / width) ** 2) / 2, axis=1)
    # The valley lies under the straight line from one mode to the other.
    below = np.clip(np.linspace(heights[0], heights[-1], len(grid)) - np.maximum(heights, 0), 0, _DEEPEST)
    if min(heights[0], heights[-1]) - heights.min() < _SHALLOWEST or not below.any():
        return None
    middle = np.average(grid, weights=below)
    reach = below.sum() * (grid[1] - grid[0]) / below.max() / np.sqrt(2 * np.pi)
    return Valley(direction / reach, middle / reach, below.max())


def _two_sides(ordered: np.ndarray) -> list[np.ndarray]:
    """Sorted values, split where the two parts' means explain the most variance."""
    count = len(ordered)
    left = np.arange(int(_LEAST_SHARE * count) + 1, int((1 - _LEAST_SHARE) * count))
    explained = np.cumsum(ordered - ordered.mean())[left - 1] ** 2 / (left * (count - left))
    return np.split(ordered, [left[explained.argmax()]])
