"""A log-density and its gradient as one C function, which is checked before it is kept."""

import ctypes
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from circpymc.accelerator.arrays import run
from circpymc.accelerator.emitting import LOG_DENSITY, Layout, write_log_density
from circpymc.accelerator.hoisting import hoisted
from circpymc.accelerator.inputs import Arrays, Key
from circpymc.accelerator.machine_code import CFunction, c_function
from circpymc.accelerator.program import Program

_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
_COMPILED: dict[tuple[Program, tuple[Key, ...]], CFunction] = {}


@dataclass(frozen=True, eq=False)
class Kernel:
    """A compiled log-density with its data. `table` holds the axes' lengths and the addresses of `data`."""

    function: CFunction
    table: np.ndarray
    size: int
    data: list[np.ndarray]

    @cached_property
    def _call(self) -> Callable[..., int]:
        return _CALL(self.function.address)

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-density and its gradient, at positions of shape (..., size)."""
        positions = np.array(positions, float, order="C")
        densities, gradients = np.empty(positions.shape[:-1]), np.empty(positions.shape)
        first, slopes, values, table = (each.ctypes.data for each in (positions, gradients, densities, self.table))
        for i in range(densities.size):
            self._call(self.size, first + 8 * self.size * i, slopes + 8 * self.size * i, values + 8 * i, table)
        return densities, gradients


def make_kernel(
    program: Program, sizes: Mapping[Key, int], arrays: Arrays, check: Callable[[Kernel], None] = lambda _: None
) -> Kernel:
    """Compile a program or load it from the cache, and attach data. Sizes come at run time, so it serves any study.

    The program's outputs are the log-density and then its gradient for each vector of `sizes`, which
    lie end to end in the sampler's position. New code is kept only once `check` has not raised.
    """
    parameters, arrays = tuple(sizes), {**arrays, **program.constants}
    lengths = program.lengths(arrays) | {key.axis: size for key, size in sizes.items()}
    program, once, keys = hoisted(program, parameters)
    arrays |= {key: np.broadcast_to(each, lengths[key.axis]) for key, each in zip(keys, run(once, arrays), strict=True)}
    layout = Layout(program, parameters)
    data = [
        np.ascontiguousarray(arrays[step.detail], np.int64 if step.op == "index" else np.float64)
        for step in (program.steps[i] for i in layout.data)
    ]
    _check_bounds(program, dict(zip(layout.data, data, strict=True)), lengths)
    table = np.array([lengths[axis] for axis in layout.axes] + [array.ctypes.data for array in data], np.int64)
    bound = partial(Kernel, table=table, size=sum(sizes.values()), data=data)
    if (program, parameters) not in _COMPILED:
        write = partial(write_log_density, program, parameters)
        _COMPILED[program, parameters] = c_function(
            LOG_DENSITY, write, repr((program, parameters)), lambda function: check(bound(function))
        )
    return bound(_COMPILED[program, parameters])


def _check_bounds(program: Program, data: dict[int, np.ndarray], lengths: dict[str, int]) -> None:
    """The compiled loops check nothing, so every length and index is checked here, once."""
    steps = program.steps
    for i, array in data.items():
        if array.shape != (lengths[str(steps[i].axis)],):
            raise ValueError(f"{steps[i].detail} does not have the length of its axis.")
    for step in steps:
        if step.op in ("gather", "scatter"):
            index = data.get(step.args[1], np.array([steps[step.args[1]].detail]))
            axis = steps[step.args[0]].axis if step.op == "gather" else step.axis
            if len(index) and not 0 <= index.min() <= index.max() < lengths[str(axis)]:
                raise ValueError(f"An index leaves the axis {axis}.")
        if step.op == "recur":
            counts = data[step.args[0]]
            if counts.sum() != lengths[str(step.axis)] or (np.diff(counts, append=0) > 0).any():
                raise ValueError(f"The sequences do not fill the axis {step.axis}.")
