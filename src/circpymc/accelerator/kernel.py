"""Compiling a log-density and its gradient into one C function that nutpie can call."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from circpymc.accelerator.inputs import Arrays, Key
from circpymc.accelerator.loops import Loop, schedule
from circpymc.accelerator.machine_code import CFunction, c_function
from circpymc.accelerator.program import Program
from circpymc.accelerator.vector_math import DOUBLE, EMITTERS, INT

_DOUBLES, _BYTES = DOUBLE.as_pointer(), ir.IntType(8).as_pointer()
# It takes the position's size, the position, room for the gradient and the log-density, and the table.
_LOG_DENSITY = ir.FunctionType(INT, [INT, _DOUBLES, _DOUBLES, _DOUBLES, INT.as_pointer()])
_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
_NOT_FINITE, _NO_MEMORY = 3, -1  # A positive code makes nutpie count a divergence, and a negative one stops it.
_LINE = 8  # Doubles in a cache line.
_LONG_CHAINS = ("exp", "expm1", "log", "log1p")


@dataclass(frozen=True)
class Kernel:
    """A compiled log-density. Sizes and data come at run time, so it serves any study.

    The program's outputs are the log-density and then its gradient for each of `parameters`,
    which lie end to end in the sampler's position.
    """

    program: Program
    parameters: tuple[Key, ...]
    function: CFunction

    def bind(self, arrays: Arrays, sizes: Sequence[int]) -> "BoundKernel":
        """Attach data, and the length of each parameter."""
        layout = _Layout(self.program, self.parameters)
        lengths = {key.axis: len(values) for key, values in arrays.items()}
        lengths |= {key.axis: size for key, size in zip(self.parameters, sizes, strict=True)}
        data = [
            np.ascontiguousarray(arrays[step.detail], np.int64 if step.op == "index" else np.float64)
            for step in (self.program.steps[i] for i in layout.data)
        ]
        _check_bounds(self.program, dict(zip(layout.data, data, strict=True)), lengths)
        table = [lengths[axis] for axis in layout.axes] + [array.ctypes.data for array in data]
        return BoundKernel(self.function, np.array(table, np.int64), int(sum(sizes)), data)


@dataclass(frozen=True, eq=False)
class BoundKernel:
    """A kernel with its data. `table` holds the axes' lengths and the addresses of `data`."""

    function: CFunction
    table: np.ndarray
    size: int
    data: list[np.ndarray]

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-density and its gradient at one position."""
        buffers = (np.array(position, float).reshape(self.size), np.empty(self.size), np.empty(1))
        _CALL(self.function.address)(self.size, *(each.ctypes.data for each in (*buffers, self.table)))
        return buffers[2].item(), buffers[1]


@lru_cache(maxsize=128)
def compile_kernel(program: Program, parameters: tuple[Key, ...]) -> Kernel:
    """Compile a program, or load it from the disk cache."""

    def write(builder: ir.IRBuilder) -> None:
        builder.ret(_Emitter(program, parameters, builder).function(*builder.function.args[1:]))

    return Kernel(program, parameters, c_function(_LOG_DENSITY, write, repr((program, parameters))))


@cache
def position_copier() -> CFunction:
    """The function by which nutpie stores a draw: here, just the position."""

    def write(b: ir.IRBuilder) -> None:
        size, _, position, stored, _ = b.function.args
        cgutils.memcpy(b, stored, position, size)
        b.ret(INT(0))

    return c_function(ir.FunctionType(INT, [INT, INT, _DOUBLES, _DOUBLES, INT.as_pointer()]), write, "copy")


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


def _ask_for_width(module: ir.Module, back_edge: Any, width: int) -> None:
    """Where the processor's vectors are narrower, this runs several side by side, which hides their latency."""
    hints = [
        module.add_metadata([f"llvm.loop.{name}", ir.IntType(32)(value)])
        for name, value in (("vectorize.width", width), ("interleave.count", 1))
    ]
    # LLVM wants a loop's node to name itself first, which llvmlite cannot do in one step.
    node = module.add_metadata([module.get_unique_name("hints")])
    node.operands = (node, *hints)
    back_edge.set_metadata("llvm.loop", node)


class _Layout:
    """The order of the entries in a kernel's table."""

    def __init__(self, program: Program, parameters: tuple[Key, ...]) -> None:
        steps = program.steps
        looped = {step.detail for step in steps if step.op == "sum"}
        self.axes = sorted(filter(None, {step.axis for step in steps} | {key.axis for key in parameters} | looped))
        self.data = [
            i for i, step in enumerate(steps) if step.op in ("real", "index") and step.detail not in parameters
        ]


class _Emitter:
    """Writes a program's loops as LLVM instructions."""

    def __init__(self, program: Program, parameters: tuple[Key, ...], builder: ir.IRBuilder) -> None:
        self.program, self.steps, self.parameters, self.builder = (program, program.steps, parameters, builder)
        self.plan = schedule(program)
        self.lengths: dict[str | None, Any] = {None: INT(1)}
        self.pointers: dict[int, Any] = {}

    def function(self, position: Any, gradient: Any, density: Any, table: Any) -> Any:
        b = self.builder
        starts = self._locate_inputs(position, table)
        workspace = self._allocate()
        for loop in self.plan.loops:
            self._run(loop)
        outputs = [(density, None)] + [(b.gep(gradient, [starts[key]]), key.axis) for key in self.parameters]
        # Zero times a number is zero, unless that number is infinite or NaN.
        probe = cgutils.alloca_once_value(b, DOUBLE(0.0))
        for output, (target, axis) in zip(self.program.outputs, outputs, strict=True):
            with cgutils.for_range(b, self.lengths[axis]) as each:
                value = self._read(b, self.pointers, output, each.index)
                b.store(value, b.gep(target, [each.index]))
                b.store(b.fadd(b.load(probe), b.fmul(value, DOUBLE(0.0)), flags=("reassoc",)), probe)
        b.call(ir.Function(b.module, ir.FunctionType(ir.VoidType(), [_BYTES]), "free"), [workspace])
        return b.select(b.fcmp_ordered("==", b.load(probe), DOUBLE(0.0)), INT(0), INT(_NOT_FINITE))

    def _locate_inputs(self, position: Any, table: Any) -> dict[Key, Any]:
        b, layout = self.builder, _Layout(self.program, self.parameters)
        entries = (b.load(b.gep(table, [INT(i)])) for i in range(len(layout.axes) + len(layout.data)))
        self.lengths |= {axis: next(entries) for axis in layout.axes}
        for i in layout.data:
            kind = INT if self.steps[i].op == "index" else DOUBLE
            self.pointers[i] = b.inttoptr(next(entries), kind.as_pointer())
        starts, start = {}, INT(0)
        for key in self.parameters:
            starts[key], start = start, b.add(start, self.lengths[key.axis])
        for i, step in enumerate(self.steps):
            if step.op == "real" and step.detail in starts:
                self.pointers[i] = b.gep(position, [starts[step.detail]])
        return starts

    def _allocate(self) -> Any:
        """One block for each call, since chains run the kernel at the same time."""
        b, offsets, end = self.builder, [], INT(0)
        for i in self.plan.stored:
            offsets.append(end)
            end = b.add(end, b.and_(b.add(self.lengths[self.steps[i].axis], INT(_LINE - 1)), INT(-_LINE)))
        malloc = ir.Function(b.module, ir.FunctionType(_BYTES, [INT]), "malloc")
        block = b.call(malloc, [b.mul(b.add(end, INT(_LINE)), INT(8))])
        with cgutils.if_unlikely(b, cgutils.is_null(b, block)):
            b.ret(INT(_NO_MEMORY))
        misalignment = b.and_(b.neg(b.ptrtoint(block, INT)), INT(8 * _LINE - 1))
        aligned = b.bitcast(b.gep(block, [misalignment]), DOUBLE.as_pointer())
        for i, offset in zip(self.plan.stored, offsets, strict=True):
            self.pointers[i] = b.gep(aligned, [offset])
        return block

    def _run(self, loop: Loop) -> None:
        """Emit a loop as a function, whose arguments can be declared not to overlap."""
        outer = self.builder
        touched = sorted({i for step in loop.steps for i in (step, *self.steps[step].args) if i in self.pointers})
        for i in loop.steps:
            if self.steps[i].op in ("scatter", "sum"):
                cgutils.memset(outer, self.pointers[i], outer.mul(self.lengths[self.steps[i].axis], INT(8)), 0)
        signature = ir.FunctionType(ir.VoidType(), [INT, *(self.pointers[i].type for i in touched)])
        function = ir.Function(outer.module, signature, outer.module.get_unique_name("loop"))
        function.linkage = "internal"
        function.attributes.add("noinline")
        for argument in function.args[1:]:
            argument.add_attribute("noalias")
        b = ir.IRBuilder(function.append_basic_block())
        self._body(b, loop, function.args[0], dict(zip(touched, function.args[1:], strict=True)))
        b.ret_void()
        outer.call(function, [self.lengths[loop.axis], *(self.pointers[i] for i in touched)])

    def _body(self, b: ir.IRBuilder, loop: Loop, length: Any, pointers: dict[int, Any]) -> None:
        values: dict[int, Any] = {}
        with cgutils.for_range(b, length if loop.axis else INT(1)) as each:

            def value(i: int) -> Any:
                return values[i] if i in values else self._read(b, pointers, i, each.index)

            def element(vector: int, index: int) -> Any:
                step = self.steps[index]
                at = INT(int(step.detail)) if step.op == "constant" else value(index)
                return b.gep(pointers[vector], [at], inbounds=True)

            for i in loop.steps:
                op, args, _, _ = self.steps[i]
                if op in ("sum", "scatter"):
                    total = pointers[i] if op == "sum" else element(i, args[1])
                    b.store(b.fadd(b.load(total), value(args[0]), flags=("reassoc", "nsz")), total)
                    continue
                values[i] = b.load(element(*args)) if op == "gather" else EMITTERS[op](b, *map(value, args))
                if i in pointers:
                    b.store(values[i], b.gep(pointers[i], [each.index], inbounds=True))
            body = b.block
        if loop.axis and any(self.steps[i].op in _LONG_CHAINS for i in loop.steps):
            # A parameter with an axis to itself is short, and vectorising its prior only slows compiling.
            _ask_for_width(b.module, body.terminator, 1 if Key(loop.axis, loop.axis) in self.parameters else _LINE)

    def _read(self, b: ir.IRBuilder, pointers: dict[int, Any], i: int, at: Any) -> Any:
        step = self.steps[i]
        if step.op == "constant":
            return DOUBLE(step.detail)
        return b.load(b.gep(pointers[i], [at if step.axis else INT(0)], inbounds=True))
