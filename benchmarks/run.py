"""Time each workload beside its peer, check every result, and print a table.

A time is the median of several whole calls: a pageable NumPy array in, a freshly allocated one out,
kernels already compiled. Each peer runs in a process of its own.
"""

import argparse
import importlib
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from harness import Bench, Row

import voxelmill as vm

FAMILIES = [
    "filters",
    "geometry",
    "deconvolution",
    "esrrf",
    "segmentation",
    "nuclei",
    "spots",
    "cells",
    "stitching",
    "registration",
    "learned",
    "small_inputs",
    "gpu_arrays",
    "backends",
    "toolbox",
    "sharing",
    "growth",
    "startup",
    "files",
    "stores",
    "readers",
    "batch",
    "host_memory",
    "cluster",
]
HEADING = ["Workload", "Shape", "voxelmill", "Peer", "Ratio", "Target", "Longest launch", "Result"]


def cells(row: Row) -> list[str]:
    """Give a row as text."""
    return [
        row.name,
        "x".join(map(str, row.shape)),
        f"{row.seconds:.3g} s",
        row.peer,
        row.ratio,
        row.target,
        f"{1000 * row.longest_launch:.1f} ms" if row.longest_launch else "",
        "right" if row.is_right else "WRONG",
    ]


def print_line(line: list[str]) -> None:
    """Print one line of a Markdown table at once, so that a run that is cut short loses none."""
    print(f"| {' | '.join(line)} |", flush=True)


def run_family(family: str, bench: Bench) -> int:
    """Print a family's rows, and count what went wrong. A failing peer ends only its family."""
    wrong = 0
    try:
        for row in importlib.import_module(family).rows(bench):
            print_line(cells(row))
            wrong += not row.is_right
    except Exception:
        traceback.print_exc()
        wrong += 1
    return wrong


def main() -> int:
    """Run the benchmark. The exit status is 1 if anything failed or any result was wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", help="an id; the best GPU and cpu by default")
    parser.add_argument("--family", action="append", choices=FAMILIES, help="all by default")
    parser.add_argument("--only", action="append", help="a regular expression for workloads' names")
    parser.add_argument("--long", action="store_true", help="add the long workloads, on one device")
    parser.add_argument("--repeats", type=int, default=7, help="timed calls per workload")
    parser.add_argument("--no-peers", action="store_true", help="time voxelmill alone")
    parser.add_argument("--folder", help="where temporary files go, such as a RAM disk")
    options = parser.parse_args()
    names = {each: d.name for d in vm.devices() for each in (d.id, *d.other_ids)}
    if unknown := set(options.device or []) - set(names):
        parser.error(f"no such device: {', '.join(unknown)}. Choose from {', '.join(names)}.")
    repeats, only, wrong = max(options.repeats, 1), tuple(options.only or ()), 0
    devices = options.device or list(dict.fromkeys([next(iter(names)), "cpu"]))
    for device in devices:
        with_long = options.long and device == devices[0]
        print(f"\n{names[device]} ({device}), {os.cpu_count()} cores\n")
        print_line(HEADING)
        print_line(["---"] * len(HEADING))
        for family in options.family or FAMILIES:
            began = time.perf_counter()
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                bench = Bench(device, Path(folder), repeats, only, not options.no_peers, with_long)
                wrong += run_family(family, bench)
            print(f"{family} took {time.perf_counter() - began:.0f} s", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
