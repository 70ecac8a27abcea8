"""From the state to each unit's parameters, on the link scale."""

from collections.abc import Callable, Mapping

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from circpymc.accelerator.inputs import Inputs, Key, scatter
from circpymc.formulas.coefficients import Coefficients, Factor, Predictor, Varying

type State = Mapping[Key, TensorVariable]
type Score = Callable[[Varying, TensorVariable, TensorVariable], TensorVariable]


def state_inputs(coefficients: Coefficients, inputs: Inputs) -> dict[Key, TensorVariable]:
    """A placeholder for each vector of the state."""
    return {key: inputs.real(*key) for key in coefficients.keys}


def common_part(predictor: Predictor, state: State, inputs: Inputs, axis: str) -> TensorVariable:
    """The baseline plus the slopes, for each position on `axis`."""
    value = state[predictor.baseline.key][inputs.index(axis, predictor.baseline.name)]
    for block in predictor.slopes:
        entries = f"{axis}.{block.name}"
        products = inputs.real(entries, "value") * state[block.key][inputs.index(entries, "column")]
        value = value + scatter(products, inputs.index(entries, "row"), like=value)
    return value


def cholesky(factor: Factor, state: State) -> list[dict[int, TensorVariable]]:
    """The rows of the correlation matrix's Cholesky factor, from its partial correlations."""
    rows = []
    for i in range(len(factor.effects)):
        row, remaining = {}, pt.as_tensor(1.0, dtype="float64")
        for j, block in enumerate(factor.partials[:i]):
            share = state[block.key][i - j - 1]
            row[j] = remaining * (2 * share - 1)
            remaining = remaining * 2 * pt.sqrt(share * (1 - share))
        rows.append({**row, i: remaining})
    return rows


def link_values(
    coefficients: Coefficients,
    common: Mapping[str, TensorVariable],
    state: State,
    inputs: Inputs,
    score: Score | None = None,
) -> dict[str, TensorVariable]:
    """Add the effects diag(σ)·chol(Ω)·z to each parameter's common part.

    `score(effect, mean, sd)` supplies z in place of the state, given the effect's distribution
    conditional on the effects before it.
    """
    values = dict(common)
    for factor in coefficients.factors:
        scores: list[TensorVariable] = []
        for i, (effect, row) in enumerate(zip(factor.effects, cholesky(factor, state), strict=True)):
            spread = state[effect.spread.key][inputs.index(factor.axis, "spread")]
            mean, sd = spread * sum(row[j] * scores[j] for j in row if j < i), spread * row[i]
            scores.append(state[effect.key] if score is None else score(effect, mean, sd))
            deviation = (mean + sd * scores[i])[inputs.index("unit", factor.axis)]
            if not effect.is_intercept:
                deviation = deviation * inputs.real("unit", effect.key.name)
            values[effect.parameter] = values[effect.parameter] + deviation
    return values


def common_parts(coefficients: Coefficients, state: State, inputs: Inputs) -> dict[str, TensorVariable]:
    """Each free parameter's common part, for each unit."""
    return {each.parameter: common_part(each, state, inputs, "unit") for each in coefficients.predictors}


def natural_values(coefficients: Coefficients, on_link: Mapping[str, TensorVariable]) -> dict[str, TensorVariable]:
    """The natural values of the free parameters given, of those tied to them, and of fixed ones."""
    links = dict(coefficients.links)
    values = {name: links[name].inverse(value) for name, value in on_link.items()}
    values |= {name: pt.as_tensor(value, dtype="float64") for name, value in coefficients.fixed}
    return values | {name: values[leader] for name, leader in coefficients.tied if leader in values}
