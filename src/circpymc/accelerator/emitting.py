"""Writing a program's loops as LLVM instructions."""

from collections.abc import Mapping, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from circpymc.accelerator.inputs import Key
from circpymc.accelerator.loops import READ_IN_PLACE, Loop, schedule
from circpymc.accelerator.program import Program, Step
from circpymc.accelerator.vector_math import DOUBLE, EMITTERS, INT

DOUBLES, _BYTES = DOUBLE.as_pointer(), ir.IntType(8).as_pointer()
# It takes the position's size, the position, room for the gradient and the log-density, and the table.
LOG_DENSITY = ir.FunctionType(INT, [INT, DOUBLES, DOUBLES, DOUBLES, INT.as_pointer()])
# A positive code makes nutpie count a divergence. A negative one would stop it by a panic.
_NOT_FINITE, _NO_MEMORY = 3, 4
_LINE = 8  # Doubles in a cache line.
_STRETCHES = 9  # Not a power of two, at which the stretches would compete for the same lines of the cache.
_LONG_CHAINS = ("exp", "expm1", "log", "log1p", "erfc")


class Layout:
    """The order of the entries in a kernel's table: the lengths of `axes`, then the addresses of `data`."""

    def __init__(self, program: Program, parameters: tuple[Key, ...]) -> None:
        self.axes = sorted({*program.axes, *(key.axis for key in parameters)})
        self.data = [
            i for i, step in enumerate(program.steps) if step.op in ("real", "index") and step.detail not in parameters
        ]


def write_log_density(program: Program, parameters: tuple[Key, ...], builder: ir.IRBuilder) -> None:
    """Write the body of a `LOG_DENSITY` function."""
    builder.ret(_Emitter(program, parameters, builder).function(*builder.function.args[1:]))


class _Emitter:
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
                value = _read(b, self.steps, self.pointers, output, each.index)
                b.store(value, b.gep(target, [each.index]))
                b.store(b.fadd(b.load(probe), b.fmul(value, DOUBLE(0.0)), flags=("reassoc",)), probe)
        b.call(ir.Function(b.module, ir.FunctionType(ir.VoidType(), [_BYTES]), "free"), [workspace])
        return b.select(b.fcmp_ordered("==", b.load(probe), DOUBLE(0.0)), INT(0), INT(_NOT_FINITE))

    def _locate_inputs(self, position: Any, table: Any) -> dict[Key, Any]:
        b, layout = self.builder, Layout(self.program, self.parameters)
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
            step = self.steps[i]
            offsets.append(end)
            vectors = 2 * len(step.detail.program.outputs) if step.op == "recur" else 1
            end = b.add(end, b.mul(self._padded(step.axis), INT(vectors)))
        malloc = ir.Function(b.module, ir.FunctionType(_BYTES, [INT]), "malloc")
        block = b.call(malloc, [b.mul(b.add(end, INT(_LINE)), INT(8))])
        with cgutils.if_unlikely(b, cgutils.is_null(b, block)):
            b.ret(INT(_NO_MEMORY))
        misalignment = b.and_(b.neg(b.ptrtoint(block, INT)), INT(8 * _LINE - 1))
        aligned = b.bitcast(b.gep(block, [misalignment]), DOUBLES)
        for i, offset in zip(self.plan.stored, offsets, strict=True):
            self.pointers[i] = b.gep(aligned, [offset])
        for i, step in enumerate(self.steps):
            if step.op == "state":
                self.pointers[i] = self._state(step.args[0], step.detail)
        return block

    def _padded(self, axis: str | None) -> Any:
        return self.builder.and_(self.builder.add(self.lengths[axis], INT(_LINE - 1)), INT(-_LINE))

    def _state(self, recurrence: int, which: int) -> Any:
        offset = self.builder.mul(self._padded(self.steps[recurrence].axis), INT(which))
        return self.builder.gep(self.pointers[recurrence], [offset])

    def _run(self, loop: Loop) -> None:
        b = self.builder
        if self.steps[loop.steps[-1]].op == "recur":
            self._recur(loop.steps[-1])
            return
        for i in loop.steps:
            if self.steps[i].op in ("scatter", "sum"):
                cgutils.memset(b, self.pointers[i], b.mul(self.lengths[self.steps[i].axis], INT(8)), 0)
        # A parameter with an axis to itself is short, and vectorising its prior only slows compiling.
        is_short = Key(str(loop.axis), str(loop.axis)) in self.parameters
        _call_loop(b, self.steps, loop, self.pointers, self.lengths[loop.axis], 1 if is_short else _LINE)

    def _recur(self, i: int) -> None:
        """At each time, one vectorised loop over the sequences that are still running."""
        b, (_, (counts, *given), axis, (inner, reverse)) = self.builder, self.steps[i]
        size, times = len(inner.outputs), self.lengths[self.steps[counts].axis]
        states = [self._state(i, which) for which in range(2 * size)]
        # Each result gets a step of its own, since it may be an input, a number or another result.
        steps = [*inner.steps, *(Step("copy", (output,), axis) for output in inner.outputs)]
        loop = Loop(axis, [j for j, step in enumerate(steps) if step.op not in READ_IN_PLACE])
        whole = {len(inner.steps) + k: pointer for k, pointer in enumerate(states[size:])}
        for j, step in enumerate(steps):
            if step.op == "real":
                number = int(step.detail.name)
                whole[j] = states[number] if step.detail.axis == "entering" else self.pointers[given[number]]
        cgutils.memset(b, states[0], b.mul(self._padded(axis), INT(8 * size)), 0)
        last_start = cgutils.alloca_once_value(b, self.lengths[axis] if reverse else INT(0))
        last_count = cgutils.alloca_once_value(b, INT(0))
        with cgutils.for_range(b, times) as each:
            time = b.sub(b.sub(times, INT(1)), each.index) if reverse else each.index
            count, before = b.load(b.gep(self.pointers[counts], [time])), b.load(last_start)
            start = b.sub(before, count) if reverse else b.add(before, b.load(last_count))
            for entering, leaving in zip(states[:size], states[size:], strict=True):
                running_on = b.load(last_count) if reverse else b.select(cgutils.is_null(b, time), INT(0), count)
                cgutils.raw_memcpy(b, b.gep(entering, [start]), b.gep(leaving, [before]), running_on, 8)
            now = {j: b.gep(pointer, [start]) if steps[j].axis else pointer for j, pointer in whole.items()}
            _call_loop(b, steps, loop, now, count, _LINE)
            b.store(start, last_start)
            b.store(count, last_count)


def _call_loop(
    outer: ir.IRBuilder, steps: Sequence[Step], loop: Loop, pointers: Mapping[int, Any], length: Any, width: int
) -> None:
    """Emit a loop as a function, whose arguments can be declared not to overlap."""
    touched = sorted({i for step in loop.steps for i in (step, *steps[step].args) if i in pointers})
    signature = ir.FunctionType(ir.VoidType(), [INT, *(pointers[i].type for i in touched)])
    function = ir.Function(outer.module, signature, outer.module.get_unique_name("loop"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    for argument in function.args[1:]:
        argument.add_attribute("noalias")
    b = ir.IRBuilder(function.append_basic_block())
    arguments, start = dict(zip(touched, function.args[1:], strict=True)), INT(0)
    if any(steps[i].op == "scatter" for i in loop.steps) and width > 1:
        # Neighbours often add to the same sum, so distant stretches take turns and none waits for the last.
        stretch = b.udiv(function.args[0], INT(_STRETCHES))
        with cgutils.for_range(b, stretch) as each, cgutils.for_range(b, INT(_STRETCHES)) as turn:
            _body(b, steps, loop, arguments, b.add(each.index, b.mul(turn.index, stretch)))
        start = b.mul(stretch, INT(_STRETCHES))
    with cgutils.for_range(b, function.args[0] if loop.axis else INT(1), start) as each:
        _body(b, steps, loop, arguments, each.index)
        body = b.block
    if loop.axis and any(steps[i].op in _LONG_CHAINS for i in loop.steps):
        _ask_for_width(b.module, body.terminator, width)
    b.ret_void()
    outer.call(function, [length, *(pointers[i] for i in touched)])


def _body(b: ir.IRBuilder, steps: Sequence[Step], loop: Loop, pointers: Mapping[int, Any], at: Any) -> None:
    values: dict[int, Any] = {}

    def value(i: int) -> Any:
        return values[i] if i in values else _read(b, steps, pointers, i, at)

    def element(vector: int, index: int) -> Any:
        place = INT(int(steps[index].detail)) if steps[index].op == "constant" else value(index)
        return b.gep(pointers[vector], [place], inbounds=True)

    def number(i: int) -> Any:
        return b.sitofp(value(i), DOUBLE) if steps[i].op == "index" else value(i)

    for i in loop.steps:
        op, args, _, _ = steps[i]
        if op in ("sum", "scatter"):
            total = pointers[i] if op == "sum" else element(i, args[1])
            b.store(b.fadd(b.load(total), number(args[0]), flags=("reassoc", "nsz")), total)
            continue
        if op == "gather":
            values[i] = b.load(element(*args))
        else:
            values[i] = number(args[0]) if op == "copy" else EMITTERS[op](b, *map(number, args))
        if i in pointers:
            b.store(values[i], b.gep(pointers[i], [at], inbounds=True))


def _read(b: ir.IRBuilder, steps: Sequence[Step], pointers: Mapping[int, Any], i: int, at: Any) -> Any:
    if steps[i].op == "constant":
        return DOUBLE(steps[i].detail)
    return b.load(b.gep(pointers[i], [at if steps[i].axis else INT(0)], inbounds=True))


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
