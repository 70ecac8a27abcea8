"""What the marble design can answer, at the real study's fitted values: `make planning`."""

import circpymc as cp
from circpymc import planning, plots
from circpymc.inference.simulate import EXAMPLE_PARAMETERS
from studies.shared import ROOT


def show(result, plot):
    """Print a result in full, and save its figure for the docs."""
    print(result.verdict, result.table.round(3).to_string(index=False), "", sep="\n", flush=True)
    plot(result).savefig(ROOT / "docs" / "figures" / f"{plot.__name__}.png", dpi=110)


def main():
    """Only fitted group-level figures enter, so the real study's file is not needed."""
    study = cp.design(participants={"control": 40, "patient": 35})
    assumed = {"parameters": EXAMPLE_PARAMETERS, "seed": 1}
    show(planning.false_positives(study, replicates=100, **assumed), plots.false_positives)
    show(planning.power(study, "alpha_self", participants=[5, 10, 20, 30], trials=[35, 105], **assumed), plots.power)
    show(planning.reliability(study, trials=[35, 105, 210, 420], replicates=10, **assumed), plots.reliability)
    show(planning.information(study, **assumed), plots.information)
    show(
        planning.model_recovery(cp.design(participants=10), level="pooled", replicates=100, seed=1),
        plots.model_recovery,
    )


if __name__ == "__main__":
    main()
