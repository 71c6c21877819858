"""What code in a child process starts with. It imports little, to start fast and stay small."""

import json
import os
import sys
from pathlib import Path

import numpy as np

import voxelmill as vm
from support.inputs import noise

__all__ = ["check_median", "median_of_seven", "memory", "noise", "np", "os", "report", "sys", "vm"]


def report(**facts):
    print(json.dumps(facts), flush=True)


def median_of_seven(volume):
    padded = np.pad(volume, 1, "edge")
    shifted = [np.roll(padded, step, axis) for axis in range(3) for step in (-1, 1)]
    return np.sort([padded, *shifted], 0)[3, 1:-1, 1:-1, 1:-1]


def check_median():
    """Prove that a call works, and give the device that it ran on."""
    array = noise((5, 9, 11))
    assert np.array_equal(vm.median(array, 1), median_of_seven(array))
    return vm.last_run().device


def memory(field):
    """VmRSS or VmHWM in bytes. Unlike getrusage, they leave out the parent's peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(field))
