"""Agents and responses are written for one trial. This gives their operations a vector of trials."""

from collections.abc import Callable, Sequence
from functools import reduce

import pytensor.tensor as pt
from pytensor.graph import graph_replace, vectorize_graph
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import All

from circpymc.models.jardri import Jardri, with_doubt


def vectorised(node: Apply, inputs: Sequence[TensorVariable]) -> list[TensorVariable]:
    """An operation's results for inputs of which some have gained a leading axis of trials."""
    if all(each.ndim == 0 for each in node.inputs):
        if isinstance(node.op, Jardri):
            return [with_doubt(*inputs)]
        if isinstance(node.op, Elemwise):
            return list(node.op.make_node(*inputs).outputs)
    # On a copy of the node alone, so that nothing further up the graph is replaced.
    alone = [each if new is each else each.type() for each, new in zip(node.inputs, inputs, strict=True)]
    replacements = {old: new for old, new in zip(alone, inputs, strict=True) if old is not new}
    return list(vectorize_graph(node.op.make_node(*alone).outputs, replacements))


def unstacked(output: TensorVariable) -> TensorVariable:
    """A graph with `&` where PyMC stacks the checks of a distribution's parameters, which would give a matrix."""
    chains = {
        node.outputs[0]: reduce(pt.and_, [each.astype("bool") for each in stack.inputs])
        for node in toposort([output])
        if isinstance(node.op, All) and (stack := node.inputs[0].owner) and isinstance(stack.op, MakeVector)
    }
    return graph_replace([output], chains)[0] if chains else output


def rebuilt(
    outputs: Sequence[TensorVariable], replacements: dict[TensorVariable, TensorVariable]
) -> list[TensorVariable]:
    """A graph for one trial, with vectors in place of some of its scalars."""
    found = dict(replacements)
    for node in toposort(outputs, blockers=replacements):
        if any(each in found for each in node.inputs):
            results = vectorised(node, [found.get(each, each) for each in node.inputs])
            found.update(zip(node.outputs, results, strict=True))
    return [found.get(each, each) for each in outputs]


def for_every_trial(function: Callable[..., TensorVariable], vectors: Sequence[TensorVariable]) -> TensorVariable:
    """Apply a function of scalars to vectors."""
    scalars = [pt.dscalar() for _ in vectors]
    return rebuilt([function(*scalars)], dict(zip(scalars, vectors, strict=True)))[0]
