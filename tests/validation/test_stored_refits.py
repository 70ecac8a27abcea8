import shutil
from pathlib import Path

import pandas as pd
import pytest

import circpymc as cp
from circpymc.validation import loo_participants

STORED = Path(__file__).parents[1] / "stored" / "people_1"


@pytest.mark.filterwarnings("ignore::circpymc.ConvergenceWarning")
def test_the_refits_in_a_checkpoint_of_format_1_go_to_the_people_whom_they_left_out(tmp_path):
    checkpoint = shutil.copytree(STORED / "checkpoint", tmp_path / "checkpoint")
    found = loo_participants(cp.load(STORED / "fit.nc"), checkpoint=checkpoint, cores=1, progressbar=False).table
    expected = pd.read_csv(STORED / "expected.csv")
    is_refitted = (expected["method"] == "refitting").to_numpy()
    assert 0 < is_refitted.sum() < len(expected)
    assert found["method"].tolist() == expected["method"].tolist()
    assert found["elpd"][is_refitted].tolist() == pytest.approx(expected["elpd"][is_refitted].tolist(), rel=1e-12)
