"""From formulas to design matrices, coefficients and the quantities that are reported."""
