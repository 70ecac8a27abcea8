"""A model's posterior as the sampler sees it: positions, and the states that they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from circpymc.accelerator.arrays import run
from circpymc.accelerator.inputs import Key
from circpymc.accelerator.kernel import BoundKernel, compile_kernel
from circpymc.assembly.collapsing import interleaved, with_twins
from circpymc.assembly.model import Model, take_draws
from circpymc.models.responses import Observed
from circpymc.parallel import chunks
from circpymc.sampling import centring
from circpymc.sampling.density import Density, density


@dataclass(frozen=True, eq=False)
class Posterior:
    """A model and its outcomes, in one choice of coordinates (see `circpymc.sampling.density`)."""

    model: Model
    density: Density
    arrays: Mapping[Key, np.ndarray]
    centre: np.ndarray
    reach: np.ndarray

    @classmethod
    def of(cls, model: Model, observed: Observed, keep: np.ndarray | None = None) -> "Posterior":
        """The posterior given the trials in `keep`, or all, in non-centred coordinates."""
        cells = model.collapse(observed)
        arrays = interleaved(cells.arrays if keep is None else cells.keeping(keep))
        arrays, sizes = arrays | centring.non_centred(model), model.regression.sizes
        # Typical values start widely apart, so that R-hat can tell; the rest start modestly.
        starts = model.response.start(model.response.outcome(observed))
        boxes = dict.fromkeys(model.structure.keys, (0.0, 0.5))
        boxes |= {each.baseline.key: (starts.get(each.parameter, 0.0), 1.0) for each in model.structure.predictors}
        boxes |= {effect.spread.key: (-1.0, 0.5) for effect in model.structure.effects}
        centre, reach = np.repeat(list(boxes.values()), [sizes[key] for key in boxes], axis=0).T
        return cls(
            model, density(with_twins(model.structure, list(model.study.sources.values()))), arrays, centre, reach
        )

    def kernel(self) -> BoundKernel:
        """The compiled log-density."""
        structure, sizes = self.model.structure, self.model.regression.sizes
        compiled = compile_kernel(self.density.gradient, tuple(structure.keys))
        return compiled.bind(self.arrays, [sizes[key] for key in structure.keys])

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """A position at which to begin a chain."""
        return self.centre + self.reach * rng.uniform(-1, 1, len(self.centre))

    def state(self, positions: np.ndarray) -> dict[Key, np.ndarray]:
        """The states at positions of shape (length, draws), written over those positions."""
        vectors, program = self._split(positions), self.density.state
        for part in chunks(positions.shape[1], max(map(len, vectors.values()))):
            results = [result.copy() for result in run(program, {**self.arrays, **take_draws(vectors, part)})]
            for vector, result in zip(vectors.values(), results, strict=True):
                vector[:, part] = result
        return vectors

    def recentred(self, positions: np.ndarray) -> "Posterior":
        """The same posterior, in coordinates fitted to some of its draws."""
        conditionals = run(self.density.conditionals, {**self.arrays, **self._split(positions)})
        return replace(self, arrays={**self.arrays, **centring.fitted(self.model.structure, conditionals)})

    def _split(self, positions: np.ndarray) -> dict[Key, np.ndarray]:
        keys, sizes = self.model.structure.keys, self.model.regression.sizes
        return dict(zip(keys, np.split(positions, np.cumsum([sizes[key] for key in keys])[:-1]), strict=True))
