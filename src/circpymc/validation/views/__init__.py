"""The ways in which a predictive check looks at a study. Each suits some kinds of response or design."""
