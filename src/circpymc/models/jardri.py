"""The Jardri transform, with a value and gradients that hold over its whole range."""

from functools import cache
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.tensor import TensorType, TensorVariable


class Jardri(OpFromGraph):
    """The transform as one operation, which has its own gradient."""


def jardri(log_odds: Any, weight: Any) -> TensorVariable:
    """Pass evidence through a channel of limited reliability.

    F(L, w) = log[(w·eᴸ + 1 − w) / ((1 − w)·eᴸ + w)]

    F(L, 1) = L and F(L, ½) = 0. F is odd in L, and saturates at ±logit(w).

    Parameters
    ----------
    log_odds : tensor_like
        The evidence L.
    weight : tensor_like
        The weight w, from ½ to 1. It broadcasts against `log_odds`.

    Returns
    -------
    TensorVariable

    Examples
    --------
    >>> jardri(2.0, 0.9).eval()
    """
    evidence, w = (
        pt.as_tensor(each, dtype=None if hasattr(each, "type") else "float64") for each in (log_odds, weight)
    )
    evidence, w = evidence.astype("float64"), w.astype("float64")
    if evidence.type != w.type:
        evidence, w = pt.second(w, evidence), pt.second(evidence, w)
    return _operation(evidence.type, w.type)(evidence, w)


def _parts(evidence: TensorVariable, w: TensorVariable) -> tuple[TensorVariable, ...]:
    """With e = exp(−|L|): e, 1 − e, and the ratio's numerator and denominator. None overflows."""
    decay = pt.exp(-pt.abs(evidence))
    return decay, -pt.expm1(-pt.abs(evidence)), w + (1 - w) * decay, (1 - w) + w * decay


def _pullback(inputs: list[TensorVariable], _: Any, cotangents: list[TensorVariable]) -> list[TensorVariable]:
    # Differentiating through |L| would give a zero slope at L = 0, and 0/0 at w = 1.
    evidence, w = inputs
    decay, rise, numerator, denominator = _parts(evidence, w)
    inverse = pt.reciprocal(numerator * denominator)
    by_evidence = pt.switch(w < 1, (2 * w - 1) * decay * inverse, 1.0)
    by_weight = pt.sign(evidence) * rise * (1 + decay) * inverse
    return [cotangents[0] * by_evidence, cotangents[0] * by_weight]


@cache
def _operation(evidence_type: TensorType, weight_type: TensorType) -> OpFromGraph:
    evidence, w = evidence_type(), weight_type()
    _, rise, _, denominator = _parts(evidence, w)
    value = pt.switch(w < 1, pt.sign(evidence) * pt.log1p((2 * w - 1) * rise / denominator), evidence)
    return Jardri([evidence, w], [value], inline=True, pullback=_pullback, name="jardri")
