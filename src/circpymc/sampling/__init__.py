"""Drawing from a posterior until the draws pass their checks."""
