"""The Stan baselines, through CmdStan's own command line."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import CHAINS, CORES, least_ess, timed
from studies.shared import ROOT, SHARED, require

WORK = ROOT / ".bench" / "programs"


def compile_program(name, *, afresh=False):
    """Return the seconds that compiling takes."""
    if "CMDSTAN" not in os.environ:
        raise SystemExit("CMDSTAN must name CmdStan's folder. `make bench` installs it with micromamba.")
    WORK.mkdir(parents=True, exist_ok=True)
    if (WORK / name).exists() and not afresh:
        return 0.0
    shutil.copyfile(require(SHARED / "baselines" / f"{name}.stan"), WORK / f"{name}.stan")
    command = ["make", "-s", "-C", Path(os.environ["CMDSTAN"]), "STANCFLAGS=--O1", WORK / name]
    return timed(subprocess.run, command, check=True, capture_output=True)[0]


def stan_data(name, study):
    """What a program reads: trials, pooled cells, or each participant's cells."""
    trials = pd.DataFrame(
        {
            "ls": study.evidence["self"].log_odds,
            "lo": study.evidence["social"].log_odds,
            "y": study.observed["choice"].astype(int),
        }
    )
    extra = {}
    if name.startswith("hierarchical"):
        trials["p"] = study.participant.codes + 1
        extra = {"P": len(study.participants), "G": len(study.groups), "g": (study.group_of_participant + 1).tolist()}
    if name.endswith("cells"):
        trials = (
            trials.groupby([column for column in trials if column != "y"])["y"].agg(y="sum", n="size").reset_index()
        )
    return {"N": len(trials), **trials.to_dict("list"), **extra}


def sample(name, study, seed):
    """Return the seconds and the least ESS of 1,000 + 1,000 draws in each chain."""
    compile_program(name)
    data, outputs = WORK / "data.json", [WORK / f"chain{i}.csv" for i in range(CHAINS)]
    data.write_text(json.dumps(stan_data(name, study)))

    def chain(i):
        arguments = [
            "sample",
            f"id={i + 1}",
            "data",
            f"file={data}",
            "random",
            f"seed={seed}",
            "output",
            f"file={outputs[i]}",
        ]
        subprocess.run([WORK / name, *arguments], check=True, capture_output=True)

    try:
        with ThreadPoolExecutor(CORES) as pool:
            seconds, _ = timed(lambda: list(pool.map(chain, range(CHAINS))))
        draws = [pd.read_csv(each, comment="#").filter(regex=r"^(mu|sigma|w|a)\.") for each in outputs]
    finally:
        for file in (data, *outputs):
            file.unlink(missing_ok=True)
    return seconds, least_ess([np.stack(draws)])
