"""Exponentials, logarithms and erfc without branches or library calls, so that LLVM vectorises them.

They are within a few units in the last place of NumPy's, and erfc within 1e-13. Results under 1e-308 become zero.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from scipy import special

DOUBLE, INT = ir.DoubleType(), ir.IntType(64)
_FUSE = ("contract",)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in a float's low bits.
_ERFC_CENTRE = 3.75
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def _polynomial(b: ir.IRBuilder, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme, whose chain of dependent operations is short."""
    terms = [DOUBLE(each) for each in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[-1:] if len(terms) % 2 else []
        terms = [b.fadd(low, b.fmul(high, x, flags=_FUSE), flags=_FUSE) for low, high in pairs] + odd_one
        x = b.fmul(x, x)
    return terms[0]


def _where(b: ir.IRBuilder, x: Any, relation: str, bound: float, then: Any, otherwise: Any) -> Any:
    return b.select(b.fcmp_ordered(relation, x, DOUBLE(bound)), then, otherwise)


def _exp_less(b: ir.IRBuilder, x: Any, offset: float) -> Any:
    """exp(x) - offset, as 2ⁿ·expm1(r) + (2ⁿ - offset) with |r| ≤ ln(2)/2."""
    held = _where(b, x, "<", -709.0, DOUBLE(-709.0), x)
    shifted = b.fadd(b.fmul(held, DOUBLE(1 / math.log(2)), flags=_FUSE), DOUBLE(_ROUNDER), flags=_FUSE)
    n = b.fsub(shifted, DOUBLE(_ROUNDER))
    r = held
    for part in (_LN2_HIGH, _LN2_LOW):
        r = b.fsub(r, b.fmul(n, DOUBLE(part), flags=_FUSE), flags=_FUSE)
    series = b.fmul(r, _polynomial(b, r, [1 / math.factorial(i) for i in range(1, 14)]))
    scale = b.bitcast(b.shl(b.add(b.bitcast(shifted, INT), INT(1023)), INT(52)), DOUBLE)
    result = b.fadd(b.fmul(scale, series, flags=_FUSE), b.fsub(scale, DOUBLE(offset)), flags=_FUSE)
    return _where(b, x, ">", 709.4, DOUBLE(math.inf), result)


def _log_corrected(b: ir.IRBuilder, x: Any, near_one: Any | None = None) -> Any:
    """log(x), as n·ln(2) + 2·atanh((m - 1)/(m + 1)) for x = 2ⁿ·m. `near_one` is an exact x - 1."""
    bits = b.bitcast(x, INT)
    exponent = b.ashr(b.sub(bits, INT(_SQRT_HALF_BITS)), INT(52))
    excess = b.fsub(b.bitcast(b.sub(bits, b.shl(exponent, INT(52))), DOUBLE), DOUBLE(1.0))
    if near_one is not None:
        excess = b.select(b.icmp_signed("==", exponent, INT(0)), near_one, excess)
    s = b.fdiv(excess, b.fadd(excess, DOUBLE(2.0)))
    series = b.fmul(s, _polynomial(b, b.fmul(s, s), [2 / i for i in range(1, 21, 2)]), flags=_FUSE)
    n = b.sitofp(b.trunc(exponent, ir.IntType(32)), DOUBLE)
    result = b.fadd(b.fmul(n, DOUBLE(math.log(2)), flags=_FUSE), series, flags=_FUSE)
    not_positive = _where(b, x, "==", 0.0, DOUBLE(-math.inf), DOUBLE(math.nan))
    return _where(b, x, ">", 0.0, _where(b, x, "<", math.inf, result, x), not_positive)


@cache
def _erfc_coefficients() -> list[float]:
    def smooth(t: Any) -> Any:
        x = _ERFC_CENTRE * (1 + t) / (1 - t)
        return (1 + 2 * x) * special.erfcx(x)

    return list(np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(smooth, 21)))


def _erfc(b: ir.IRBuilder, x: Any) -> Any:
    """(1 + 2x)·exp(x²)·erfc(x) is nearly a polynomial in (x - c)/(x + c), for every x ≥ 0."""
    size = _call("llvm.fabs.f64")(b, x)
    size = _where(b, size, ">", 30.0, DOUBLE(30.0), size)
    shifted, odd = b.fadd(size, DOUBLE(_ERFC_CENTRE)), b.fadd(b.fadd(size, size), DOUBLE(1.0))
    inverse = b.fdiv(DOUBLE(1.0), b.fmul(shifted, odd))
    t = b.fmul(b.fsub(size, DOUBLE(_ERFC_CENTRE)), b.fmul(odd, inverse))
    scaled = b.fmul(_polynomial(b, t, _erfc_coefficients()), b.fmul(shifted, inverse))
    tail = b.fmul(scaled, _exp_less(b, b.fneg(b.fmul(size, size)), 0.0))
    return _where(b, x, "<", 0.0, b.fsub(DOUBLE(2.0), tail), tail)


def _call(name: str) -> Callable[..., Any]:
    def emit(b: ir.IRBuilder, *args: Any) -> Any:
        function = b.module.globals.get(name) or ir.Function(
            b.module, ir.FunctionType(DOUBLE, [DOUBLE] * len(args)), name
        )
        function.attributes.add("readnone")
        function.attributes.add("nounwind")
        return b.call(function, args)

    return emit


def _compare(relation: str) -> Callable[..., Any]:
    return lambda b, x, y: b.select(b.fcmp_ordered(relation, x, y), DOUBLE(1.0), DOUBLE(0.0))


# One entry for each of `operations.PRIMITIVES`.
EMITTERS: dict[str, Callable[..., Any]] = {
    "add": lambda b, x, y: b.fadd(x, y, flags=_FUSE),
    "sub": lambda b, x, y: b.fsub(x, y, flags=_FUSE),
    "mul": lambda b, x, y: b.fmul(x, y, flags=_FUSE),
    "neg": lambda b, x: b.fneg(x),
    "reciprocal": lambda b, x: b.fdiv(DOUBLE(1.0), x),
    "sign": lambda b, x: _where(b, x, ">", 0.0, DOUBLE(1.0), _where(b, x, "<", 0.0, DOUBLE(-1.0), x)),
    "maximum": lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x),
    "minimum": lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), y, x),
    "lt": _compare("<"),
    "le": _compare("<="),
    "eq": _compare("=="),
    "switch": lambda b, condition, x, y: _where(b, condition, "==", 0.0, y, x),
    "exp": lambda b, x: _exp_less(b, x, 0.0),
    "expm1": lambda b, x: _exp_less(b, x, 1.0),
    "log": _log_corrected,
    "log1p": lambda b, x: _log_corrected(b, b.fadd(x, DOUBLE(1.0)), x),
    "abs": _call("llvm.fabs.f64"),
    "power": _call("llvm.pow.f64"),
    **{name: _call(f"llvm.{name}.f64") for name in ("sqrt", "floor", "trunc", "sin", "cos")},
    "erf": _call("erf"),
    "erfc": _erfc,
    "arctan": _call("atan"),
}
