"""Time every operation at every size and through every interface, and print the worst first.

A ratio is the fastest peer's time over voxelmill's. Shapes, types and content follow the seed,
which changes from run to run unless it is given.
"""

import argparse
import dataclasses
import importlib.util
import itertools
import math
import os
import pickle
import re
import secrets
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import sweep_cases
import sweep_cle
import sweep_timing
from harness import Array
from sweep_inputs import SIZES, write_inputs
from sweep_timing import Job, Timings, collect

import voxelmill as vm

INTERFACES = ("numpy", "card", "cle", "command")
# Results are compared with this peer's.
REFERENCES = {"numpy": "arrays", "card": "arrays", "cle": "pyclesperanto", "command": "arrays"}


@dataclasses.dataclass(frozen=True)
class Row:
    """One line of the table."""

    interface: str
    size: str
    name: str
    seconds: float
    peer: str
    peer_seconds: float
    verdict: str

    @property
    def ratio(self) -> float:
        """How many times as fast as the peer voxelmill is."""
        return self.peer_seconds / self.seconds

    def __str__(self) -> str:
        times = f"{1e3 * self.seconds:.3g} | {self.peer} {1e3 * self.peer_seconds:.3g}"
        case = f"{self.name} | {self.size} | {self.interface}"
        return f"| {self.ratio:.2f} | {case} | {times} | {self.verdict} |"


def _verdict(case: sweep_cases.Case, ours: Array, right: Array | None) -> str:
    if len(ours) == 1:
        return "WRONG"
    if right is None or len(right) == 1:
        return "unchecked"
    if ours.shape != right.shape or ours[0] != right[0]:
        return "WRONG"
    largest = np.nanmax(np.abs(right[1:]))
    agrees = np.isclose(ours[1:], right[1:], rtol=0, atol=case.tolerance * largest, equal_nan=True)
    return "right" if agrees.mean() >= case.share else "WRONG"


def _rows(job: Job, ours: Timings, peers: dict[str, Timings]) -> list[Row]:
    rows = []
    for (interface, size, name), (seconds, _, samples) in ours.items():
        # A command's peer is a script, which starts, reads, computes from the host and writes.
        key = ("numpy" if interface == "command" else interface, size, name)
        found = [timings[key][:2] for timings in peers.values() if key in timings]
        peer_seconds, peer = min(found, default=(math.inf, ""))
        if peer_seconds == math.inf:
            continue
        if interface == "command":
            peer_seconds += sweep_timing.script_overhead(job.folder, job.device, size)
        case = next(case for case in job.cases(interface) if case.name == name)
        reference = peers.get(REFERENCES[interface], {}).get(key)
        verdict = _verdict(case, samples, reference and reference[2])
        rows.append(Row(interface, size, name, seconds, peer, peer_seconds, verdict))
    return sorted(rows, key=lambda row: row.ratio)


def _compile(job: Job, timers: list[Callable[[Job], None]]) -> None:
    """Fill the libraries' kernel caches from many processes at once, on small inputs."""
    shares = max((os.cpu_count() or 1) // 2, 1)
    sizes = tuple({"frame" if len(SIZES[size]) == 2 else "stack" for size in job.sizes})
    wanted = {key: names for key, names in job.names.items() if key in ("numpy", "cle")}
    jobs = [
        dataclasses.replace(job, sizes=sizes, names={k: v[nth::shares] for k, v in wanted.items()})
        for nth in range(shares)
    ]
    with ThreadPoolExecutor(shares * len(timers)) as pool:
        list(pool.map(lambda pair: collect(*pair), itertools.product(timers, jobs)))


def _print(rows: list[Row]) -> None:
    print("| Ratio | Case | Size | Interface | voxelmill, ms | Peer, ms | Result |")
    print("|---" * 7 + "|", *rows, sep="\n")
    print("\n| Interface | Size | Geometric mean | Slower |\n" + "|---" * 4 + "|")
    for interface, size in itertools.product(INTERFACES, SIZES):
        own = [row for row in rows if (row.interface, row.size) == (interface, size)]
        if ratios := [row.ratio for row in own if row.ratio]:
            slower = f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
            print(f"| {interface} | {size} | {statistics.geometric_mean(ratios):.2f} | {slower} |")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="an id; the best by default")
    parser.add_argument("--interface", action="append", choices=INTERFACES, help="all by default")
    parser.add_argument("--size", action="append", choices=list(SIZES), help="all by default")
    parser.add_argument("--only", default="", help="a regular expression for cases' names")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10_000))
    parser.add_argument("--folder", help="where temporary files go, such as a RAM disk")
    parser.add_argument(
        "--peers", type=Path, help="a file that keeps the peers' times for later runs of one seed"
    )
    return parser.parse_args()


def main() -> int:
    """Run the sweep. The exit status is 1 if any result was wrong."""
    options = _options()
    device = options.device or vm.devices()[0].id
    interfaces = set(options.interface or INTERFACES)
    names = {
        interface: [case.name for case in cases if re.search(options.only, case.name)]
        for interface in interfaces | ({"numpy"} if "command" in interfaces else set())
        for cases in [sweep_cle.CASES if interface == "cle" else sweep_cases.CASES]
    }
    timers = {"arrays": sweep_timing.time_arrays}
    if device != "cpu" and importlib.util.find_spec("pyclesperanto"):
        timers["pyclesperanto"] = sweep_timing.time_pyclesperanto
    is_kept = options.peers is not None and options.peers.exists()
    print(f"{device}, {os.cpu_count()} cores, seed {options.seed}\n", flush=True)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        job = Job(Path(folder), device, options.seed, tuple(options.size or SIZES), names)
        for size in {*job.sizes, "frame", "stack"}:
            write_inputs(job.folder, size, job.seed)
        if device != "cpu":
            _compile(job, [sweep_timing.time_voxelmill, *([] if is_kept else timers.values())])
        ours = collect(sweep_timing.time_voxelmill, job) | sweep_timing.time_commands(job)
        if is_kept:
            peers = pickle.loads(options.peers.read_bytes())
        else:
            peers = {name: collect(timer, job) for name, timer in timers.items()}
        if options.peers and not is_kept:
            options.peers.write_bytes(pickle.dumps(peers))
        rows = _rows(job, ours, peers)
    _print(rows)
    return int(any(row.verdict == "WRONG" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
