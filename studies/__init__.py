"""Long runs whose results stand in the docs. Each module is run with `python -m`."""
