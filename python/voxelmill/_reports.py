"""What a run would take, and what one took."""

import dataclasses
import json
import re
import threading
from typing import Any

import numpy as np

from ._html import bytes_text, table
from ._watch import give_notices

__all__ = ["Plan", "Run", "last_run"]


@dataclasses.dataclass(frozen=True, repr=False)
class Plan:
    """What computing an image would take. Sizes are peaks, in bytes. It prints as a table.

    Attributes
    ----------
    device, device_name : str
        The id and name of the device.
    axes, shape, dtype
        Those of the result.
    tiles : int
        How many tiles. Each share of a projected axis counts as one.
    tile_shape : tuple of int
        The largest tile of the result.
    device_bytes, host_bytes, scratch_bytes : int
        The working set on the device, on the host beside your own arrays, and in temporary files.
    overhead : float
        The share of the voxels read that are read again as halos, from 0 to 1.
    """

    device: str
    device_name: str
    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    tiles: int
    tile_shape: tuple[int, ...]
    device_bytes: int
    host_bytes: int
    scratch_bytes: int
    overhead: float
    _table: str

    def __repr__(self) -> str:
        return self._table

    def _rows(self) -> list[list[str]]:
        return [re.split(" {2,}", line, maxsplit=1) for line in self._table.splitlines()]

    def _repr_html_(self) -> str:
        return table(self._rows())


def read_plan(report: str, text: str) -> Plan:
    """Build a plan from the engine's JSON, and give its warnings."""
    fields = json.loads(report)
    give_notices(fields.pop("notices"))
    fields.update(
        shape=tuple(fields["shape"]),
        tile_shape=tuple(fields["tile_shape"]),
        dtype=np.dtype(fields["dtype"]),
    )
    return Plan(**fields, _table=text)


@dataclasses.dataclass(frozen=True)
class Run:
    """What a run did.

    Attributes
    ----------
    device, device_name : str
        The id and name of the device that it ended on.
    tiles : int
        How many tiles were computed.
    device_bytes : int
        The most that it held on the device.
    longest_launch : float
        The seconds that the longest kernel launch took; zero on the CPU.
    retries : int
        How often it went on with smaller tiles or on another device.
    seconds : float
        How long it took.
    """

    device: str
    device_name: str
    tiles: int
    device_bytes: int
    longest_launch: float
    retries: int
    seconds: float

    def _repr_html_(self) -> str:
        return table(
            [
                ("device", f"{self.device_name} ({self.device})"),
                ("tiles", self.tiles),
                ("device memory", bytes_text(self.device_bytes)),
                ("longest launch", f"{self.longest_launch * 1000:.1f} ms"),
                ("retries", self.retries),
                ("time", f"{self.seconds:.3f} s"),
            ]
        )


_thread = threading.local()


def record_run(report: str) -> None:
    """Keep the engine's JSON report for `last_run`. Its notices were given as they arose."""
    _thread.report = report


def last_run() -> Run | None:
    """Describe the last run that this thread finished, if there was one."""
    if not hasattr(_thread, "report"):
        return None
    fields = json.loads(_thread.report)
    del fields["notices"]
    return Run(**fields)
