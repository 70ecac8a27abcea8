"""The same group contrasts, with and without room for people to differ."""

import circpymc as cp

levels = cp.compare_levels(cp.example_study(), model="ci_loops", seed=1)
print(levels)
print(levels.loo)
cp.plots.levels(levels).savefig("levels.png", dpi=110)
