"""Flattening a PyTensor graph into a list of distinct, simple steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor, Subtensor

from circpymc.accelerator.inputs import Inputs
from circpymc.accelerator.operations import COMPOUND, PRIMITIVES
from circpymc.errors import InputError

_PASS_THROUGH = (DimShuffle, CheckAndRaise, SpecifyShape, TypeCastingOp, Alloc, ScalarFromTensor, TensorFromScalar)


class Step(NamedTuple):
    """One operation on the results of earlier steps.

    `op` is a primitive's name, or "real", "index" (`detail` is the key), "constant" (the value),
    "gather" (source, index), "scatter" (values, index) or "sum". For the last two, `detail` is the
    axis that is looped over. `axis` is the result's own, and None for a scalar.
    """

    op: str
    args: tuple[int, ...] = ()
    axis: str | None = None
    detail: Any = None


@dataclass(frozen=True)
class Program:
    """Steps in an order in which they can run, and those whose results are wanted."""

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]


class _Value(NamedTuple):
    step: int
    axis: str | None  # The variable's axis: a scalar step may stand for a constant vector.


def flatten(inputs: Inputs, outputs: Sequence[Variable]) -> Program:
    """Flatten the graph from `inputs` to `outputs`, merging repeats and folding constants."""
    builder = _Builder()
    known = {
        variable: _Value(
            builder.add(Step("index" if variable.dtype == "int64" else "real", (), key.axis, key)), key.axis
        )
        for key, variable in inputs.variables.items()
    }
    wanted = [_checked(value).step for value in builder.graph(known, outputs)]
    return _pruned(builder.steps, wanted)


def _checked(value: _Value | str) -> _Value:
    if isinstance(value, str):
        raise InputError(
            f"The model uses {value}, which cannot be run trial by trial. Write agents with elementwise "
            "PyTensor operations (+, *, exp, log, switch, jardri, ...) and Python's own sum over sources."
        )
    return value


def _pruned(steps: Sequence[Step], outputs: Sequence[int]) -> Program:
    needed = set(outputs)
    for i in reversed(range(len(steps))):
        if i in needed:
            needed.update(steps[i].args)
    new = {old: i for i, old in enumerate(sorted(needed))}
    kept = (steps[old]._replace(args=tuple(new[arg] for arg in steps[old].args)) for old in new)
    return Program(tuple(kept), tuple(new[old] for old in outputs))


class _Builder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._positions: dict[Step, int] = {}

    def add(self, step: Step) -> int:
        if step not in self._positions:
            self._positions[step] = len(self.steps)
            self.steps.append(step)
        return self._positions[step]

    def constant(self, value: float) -> int:
        return self.add(Step("constant", detail=float(value)))

    def value_of(self, step: int) -> float | None:
        return self.steps[step].detail if self.steps[step].op == "constant" else None

    def __call__(self, op: str, *operands: int | float) -> int:
        """Add an elementwise step. An int is an earlier step, and a float is a number."""
        args = tuple(self.constant(each) if isinstance(each, float) else each for each in operands)
        if op in COMPOUND:
            return COMPOUND[op](self, *args)
        values = [self.value_of(arg) for arg in args]
        if None not in values:
            with np.errstate(all="ignore"):
                return self.constant(PRIMITIVES[op](*np.array(values)))
        if op == "switch" and values[0] is not None:
            return args[1] if values[0] else args[2]
        if op in ("add", "mul"):
            neutral = float(op == "mul")
            if neutral in values:
                return args[1 - values.index(neutral)]
            args = tuple(sorted(args))
        axis = next(filter(None, (self.steps[arg].axis for arg in args)), None)
        return self.add(Step(op, args, axis))

    def graph(self, known: Mapping[Any, _Value | str], outputs: Sequence[Variable]) -> list[_Value | str]:
        """Translate a graph. What cannot be translated is kept as its name, and fails only if used."""
        values = dict(known)

        def look_up(variable: Variable) -> _Value | str:
            if isinstance(variable, Constant) and np.size(variable.data) == 1:
                return _Value(self.constant(np.asarray(variable.data).item()), None)
            return values.get(variable, f"the array {variable}")

        for node in toposort(outputs, blockers=known):
            values.update(zip(node.outputs, self._node(node, [*map(look_up, node.inputs)]), strict=True))
        return [*map(look_up, outputs)]

    def _node(self, node: Apply, inputs: list[_Value | str]) -> Sequence[_Value | str]:
        op = node.op
        if isinstance(op, OpFromGraph):
            return self.graph(dict(zip(op.inner_inputs, inputs, strict=True)), op.inner_outputs)
        if isinstance(op, _PASS_THROUGH) or (isinstance(op, Sum) and op.axis == ()):
            return inputs[:1]
        values = [each for each in inputs if isinstance(each, _Value)]
        translate: Callable[[Any, list[_Value]], _Value | str] | None = None
        if isinstance(op, Elemwise):
            translate = self._elementwise
        elif isinstance(op, Sum | Subtensor | AdvancedSubtensor | IncSubtensor | AdvancedIncSubtensor):
            translate = self._across_axes
        if translate is None or len(values) < len(inputs):
            return [next((each for each in inputs if isinstance(each, str)), str(op))] * len(node.outputs)
        return [translate(op, values)]

    def _elementwise(self, op: Elemwise, inputs: list[_Value]) -> _Value | str:
        name = type(op.scalar_op).__name__.lower()
        args = [each.step for each in inputs]
        axis = next(filter(None, (each.axis for each in inputs)), None)
        if name in ("add", "mul"):
            total = args[0]
            for arg in args[1:]:
                total = self(name, total, arg)
            return _Value(total, axis)
        if name == "cast" and not op.scalar_op.o_type.dtype.startswith("float"):
            name = "truth" if op.scalar_op.o_type.dtype == "bool" else "trunc"
        if name in PRIMITIVES or name in COMPOUND:
            return _Value(self(name, *args), axis)
        numbers = [self.value_of(arg) for arg in args]
        return str(op) if None in numbers else _Value(self.constant(op.scalar_op.impl(*numbers)), axis)

    def _across_axes(self, op: Any, inputs: list[_Value]) -> _Value | str:
        first = inputs[0]
        if isinstance(op, Sum):
            return _Value(self.add(Step("sum", (first.step,), None, first.axis)), None) if first.axis else first
        if tuple(op.idx_list) != (0,) or getattr(op, "set_instead_of_inc", False):
            return str(op)
        index = inputs[-1]
        if isinstance(op, Subtensor | AdvancedSubtensor):
            if self.steps[first.step].axis is None:
                return _Value(first.step, index.axis)
            return _Value(self.add(Step("gather", (first.step, index.step), index.axis)), index.axis)
        scattered = self.add(Step("scatter", (inputs[1].step, index.step), first.axis, index.axis))
        return _Value(self("add", first.step, scattered), first.axis)
