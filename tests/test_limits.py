"""Requests past a limit are refused, in a process whose memory is capped far below what they would need."""

import subprocess
import sys

import pytest

PROGRAM = """
import resource, sys
import circpymc as cp
cp.fit, cp.sbc
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
people = lambda count: cp.design({"self": [2], "social": [6]}, repetitions=1).frame.iloc[[0] * count].assign(
    participant=range(count), choice=1, x=range(count)
)
requests = [
    lambda: cp.fit(sys.argv[1]),
    lambda: cp.fit(people(20_001)),
    lambda: cp.fit(people(200).assign(group=range(200))),
    lambda: cp.fit(people(20_000), bias=True, lapse=True),
    lambda: cp.fit(people(20_000), formulas={"w_self": "1 + C(x)"}),
    lambda: cp.fit(people(10), draws=5_000_000),
    lambda: cp.sbc(replicates=10**9),
    lambda: cp.design(participants=20_000, repetitions=10**6),
]
for request in requests:
    try:
        request()
    except cp.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA is enforced only on Linux")
def test_each_limit_gives_a_refusal(tmp_path):
    (tmp_path / "long.csv").write_text("choice,k_self,n_self,k_social,n_social\n" + "1,2,8,6,8\n" * 5_100_000)
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path / "long.csv"], text=True, timeout=120)
    causes = [
        "rows",
        "participants",
        "groups",
        "parameters",
        "design matrix",
        "stored values",
        "replicates",
        "rows",
    ]
    for line, cause in zip(output.splitlines(), causes, strict=True):
        assert cause in line
        assert "past the limit" in line
