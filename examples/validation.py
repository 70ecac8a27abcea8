"""The checks that a reviewer will ask for."""

import circpymc as cp
from circpymc import validation

trials = cp.example_study()
pooled, hierarchical = (cp.fit(trials, "ci_loops", level, seed=1) for level in ("pooled", "hierarchical"))

print(cp.compare([pooled, hierarchical]).verdict)
print(cp.compare([pooled, hierarchical], leave_out="participant").verdict)
print(cp.ppc(pooled).verdict)
print(cp.ppc(hierarchical).verdict)
print(validation.sensitivity(hierarchical).verdict)
print(validation.recovery(hierarchical, replicates=20, seed=1).verdict)

calibration = cp.sbc(model="ci_loops", level="hierarchical", replicates=100, seed=1)
print(calibration.verdict)
cp.plots.sbc(calibration).savefig("sbc.png")
