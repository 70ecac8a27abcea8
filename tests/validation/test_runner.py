import os
import shutil
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import circpymc as cp
from tests.support import HEED_CTRL_C, IN_PROCESS, QUIET

CALL = {"model": "ci_loops", "replicates": 120}


@pytest.fixture(scope="module")
def uninterrupted():
    return cp.sbc(**CALL, **IN_PROCESS).ranks


def test_results_do_not_depend_on_the_workers(uninterrupted):
    pd.testing.assert_frame_equal(cp.sbc(**CALL, cores=2, **QUIET).ranks, uninterrupted)


def test_a_dask_cluster_gives_the_same(uninterrupted):
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        pd.testing.assert_frame_equal(cp.sbc(**CALL, client=client, **QUIET).ranks, uninterrupted)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_script_leaves_no_process_and_resumes_with_nothing_lost(uninterrupted, tmp_path, how):
    folder, script = tmp_path / "checkpoint", tmp_path / "unguarded.py"
    script.write_text(
        f"{HEED_CTRL_C}import circpymc as cp\ncp.sbc(**{CALL}, seed=1, cores=2, checkpoint={str(folder)!r})\n"
    )
    with subprocess.Popen([sys.executable, script], stderr=subprocess.DEVNULL) as process:
        while len(list(folder.glob("*.npz"))) < 5 and process.poll() is None:
            time.sleep(0.02)
        workers = psutil.Process(process.pid).children(recursive=True)
        os.kill(process.pid, how)
    alive = psutil.wait_procs(workers, timeout=15)[1]
    assert not [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]
    finished = {path: path.stat().st_mtime_ns for path in folder.glob("*.npz")}
    assert 5 <= len(finished) < 120
    damaged, _ = finished.popitem()
    damaged.write_bytes(b"cut short")
    pd.testing.assert_frame_equal(cp.sbc(**CALL, checkpoint=folder, cores=1, progressbar=False).ranks, uninterrupted)
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())


@pytest.mark.parametrize(
    "other",
    [
        {"seed": 2},
        {"model": "ci_full"},
        {"priors": "textbook"},
        {"draws": 300},
        {"replicates": 4},
        {"data": cp.design(repetitions=2)},
    ],
)
def test_a_checkpoint_of_other_settings_is_refused(tmp_path, other):
    call = {"model": "ci_loops", "replicates": 3, "checkpoint": tmp_path, **IN_PROCESS}
    cp.sbc(**call)
    with pytest.raises(cp.InputError, match="other settings"):
        cp.sbc(**call | other)


def test_a_checkpoint_of_format_1_still_resumes(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parent.parent / "stored" / "checkpoint_1", tmp_path / "checkpoint")
    monkeypatch.setattr(import_module("circpymc.validation.sbc"), "fit_replicate", None)
    assert cp.sbc(model="pba", replicates=3, checkpoint=folder, **IN_PROCESS).ranks.shape == (3, 2)
