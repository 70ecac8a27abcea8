"""Timing, and effective sample sizes."""

import json
import os
import subprocess
import sys
import time

import numpy as np
from arviz_stats.base import array_stats

CHAINS, CORES, DRAWS = 4, 2, 1000


def timed(function, *arguments, **keywords):
    """Return the seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result


def least_ess(arrays):
    """The least bulk ESS over arrays of shape (chains, draws, ...)."""
    return min(float(np.min(array_stats.ess(np.asarray(each), chain_axis=0, draw_axis=1))) for each in arrays)


def rate(runs):
    """Effective samples a second, over several (seconds, ESS) pairs."""
    seconds, ess = np.sum(runs, axis=0)
    return ess / seconds


def in_new_process(program, **environment):
    """Return the seconds that a program takes from start to end, and the JSON that it prints."""
    command = [sys.executable, "-W", "ignore", "-c", program]
    seconds, output = timed(subprocess.check_output, command, env=os.environ | environment)
    return seconds, json.loads(output or "null")
