"""A model's posterior as the sampler sees it: positions, and the states that they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from circpymc.graphs.arrays import run
from circpymc.graphs.inputs import Key
from circpymc.graphs.kernel import BoundKernel, compile_kernel
from circpymc.models.density import centring_key, density
from circpymc.models.model import Model, chunks, take_draws


@dataclass(frozen=True, eq=False)
class Posterior:
    """A model and its outcomes, in one choice of coordinates (see `circpymc.models.density`)."""

    model: Model
    arrays: Mapping[Key, np.ndarray]
    centre: np.ndarray
    reach: np.ndarray

    @classmethod
    def of(cls, model: Model, outcome: np.ndarray, keep: np.ndarray | None = None) -> "Posterior":
        """The posterior given the trials in `keep`, or all, in non-centred coordinates."""
        cells = model.cells(outcome)
        arrays = cells.arrays if keep is None else cells.keeping(keep)
        sizes, trials = model.regression.sizes, model.regression.units.trials.total()
        for effect in model.structure.effects:
            level, column = arrays[Key("unit", effect.key.axis)], arrays[Key("unit", effect.key.name)]
            arrays[centring_key(effect, "share")] = _projection(level, column, trials)
            arrays[centring_key(effect, "precision")] = arrays[centring_key(effect, "pull")] = np.zeros(sizes[effect.key])
        # Typical values start widely apart, so that R-hat can tell; the rest start modestly.
        starts = model.response.start(outcome)
        boxes = dict.fromkeys(model.structure.keys, (0.0, 0.5))
        boxes |= {each.baseline.key: (starts.get(each.parameter, 0.0), 1.0) for each in model.structure.predictors}
        boxes |= {effect.spread.key: (-1.0, 0.5) for effect in model.structure.effects}
        centre, reach = np.repeat(list(boxes.values()), [sizes[key] for key in boxes], axis=0).T
        return cls(model, arrays, centre, reach)

    def kernel(self) -> BoundKernel:
        """The compiled log-density."""
        structure, sizes = self.model.structure, self.model.regression.sizes
        compiled = compile_kernel(density(structure).gradient, tuple(structure.keys))
        return compiled.bind(self.arrays, [sizes[key] for key in structure.keys])

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """A position at which to begin a chain."""
        return self.centre + self.reach * rng.uniform(-1, 1, len(self.centre))

    def state(self, positions: np.ndarray) -> dict[Key, np.ndarray]:
        """The states at positions of shape (length, draws), written over those positions."""
        vectors, program = self._split(positions), density(self.model.structure).state
        for part in chunks(positions.shape[1], max(map(len, vectors.values()))):
            results = [result.copy() for result in run(program, {**self.arrays, **take_draws(vectors, part)})]
            for vector, result in zip(vectors.values(), results, strict=True):
                vector[:, part] = result
        return vectors

    def recentred(self, positions: np.ndarray) -> "Posterior":
        """The same posterior, in coordinates fitted to some of its draws."""
        structure, arrays = self.model.structure, dict(self.arrays)
        results = iter(run(density(structure).conditionals, {**arrays, **self._split(positions)}))
        for effect in structure.effects:
            mean, sd, score = next(results), next(results), next(results)
            arrays[centring_key(effect, "precision")], arrays[centring_key(effect, "pull")] = _pseudo_observation(mean, sd, mean + sd * score)
        return replace(self, arrays=arrays)

    def _split(self, positions: np.ndarray) -> dict[Key, np.ndarray]:
        keys, sizes = self.model.structure.keys, self.model.regression.sizes
        return dict(zip(keys, np.split(positions, np.cumsum([sizes[key] for key in keys])[:-1]), strict=True))


def _projection(level: np.ndarray, column: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Weights that regress the units' common part on an effect's column, within each level."""
    weight = np.bincount(level, trials * column**2)[level]
    return np.divide(trials * column, weight, out=np.zeros(len(level)), where=weight > 0)


def _pseudo_observation(mean: np.ndarray, sd: np.ndarray, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal observation that would turn the prior N(mean, sd) into the draws `value`."""
    prior_precision = 1 / np.mean(sd**2, axis=1)
    centred_mean = mean - mean.mean(axis=1, keepdims=True)
    slope = (centred_mean * value).mean(axis=1) / np.maximum(centred_mean.var(axis=1), 1e-12)
    residual = (value - np.clip(slope, 0, 1)[:, None] * centred_mean).var(axis=1)
    # Many likelihoods here are flat on one side, which a normal observation overstates.
    precision = np.maximum(1 / np.maximum(residual, 1e-6) - 1.5 * prior_precision, 0)
    weight = precision / (precision + prior_precision)
    return precision, precision * value.mean(axis=1) + weight * prior_precision * (value - mean).mean(axis=1)
