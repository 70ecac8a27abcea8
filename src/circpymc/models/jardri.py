"""The Jardri transform, with a value and gradients that hold over its whole range."""

from functools import cache
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.tensor import TensorType, TensorVariable


class Jardri(OpFromGraph):
    """The transform as one operation of L and 1 − w, which has its own gradient."""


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
    return with_doubt(evidence.astype("float64"), _one_minus(w.astype("float64")))


def with_doubt(evidence: TensorVariable, doubt: TensorVariable) -> TensorVariable:
    """The transform, given 1 − w. Near w = 1 that is all that matters, and w itself has lost its digits."""
    if evidence.type != doubt.type:
        evidence, doubt = pt.second(doubt, evidence), pt.second(evidence, doubt)
    return _operation(evidence.type, doubt.type)(evidence, doubt)


def _one_minus(w: TensorVariable) -> TensorVariable:
    if w.owner is not None and w.owner.op == pt.sub:
        whole, part = w.owner.inputs
        constant = pt.get_underlying_scalar_constant_value(whole, raise_not_constant=False)
        if not isinstance(constant, TensorVariable) and constant == 1 and part.type == w.type:
            return part
    return 1 - w


def _parts(evidence: TensorVariable, doubt: TensorVariable) -> tuple[TensorVariable, ...]:
    """With e = exp(−|L|): e, 1 − e, and the ratio's numerator and denominator. None overflows."""
    decay, rise = pt.exp(-pt.abs(evidence)), -pt.expm1(-pt.abs(evidence))
    return decay, rise, 1 - doubt * rise, decay + doubt * rise


def _pullback(inputs: list[TensorVariable], _: Any, cotangents: list[TensorVariable]) -> list[TensorVariable]:
    # Differentiating through |L| would give a zero slope at L = 0, and 0/0 at w = 1.
    evidence, doubt = inputs
    decay, rise, numerator, denominator = _parts(evidence, doubt)
    inverse = pt.reciprocal(numerator * denominator)
    by_evidence = pt.switch(doubt > 0, (1 - 2 * doubt) * decay * inverse, 1.0)
    by_doubt = -pt.sign(evidence) * rise * (1 + decay) * inverse
    return [cotangents[0] * by_evidence, cotangents[0] * by_doubt]


@cache
def _operation(evidence_type: TensorType, doubt_type: TensorType) -> OpFromGraph:
    evidence, doubt = evidence_type(), doubt_type()
    _, rise, _, denominator = _parts(evidence, doubt)
    value = pt.switch(doubt > 0, pt.sign(evidence) * pt.log1p((1 - 2 * doubt) * rise / denominator), evidence)
    return Jardri([evidence, doubt], [value], inline=True, pullback=_pullback, name="jardri")
