"""The devices that work can run on."""

import dataclasses
import json

from . import _native


@dataclasses.dataclass(frozen=True)
class Device:
    """A device. Sizes are in bytes.

    Attributes
    ----------
    id : str
        Such as ``"opencl:0"`` or ``"cpu"``.
    name : str
        The model name.
    kind : str
        ``"discrete"``, ``"integrated"`` or ``"cpu"``; or one that is used only when asked for:
        ``"translation"``, ``"opencl-cpu"`` or ``"software"``.
    driver : str
        The driver and its version.
    memory, max_buffer : int
        All its memory, and its largest single allocation.
    free : int or None
        What is free now, where the driver tells.
    """

    id: str
    name: str
    kind: str
    driver: str
    memory: int
    free: int | None
    max_buffer: int


def devices() -> list[Device]:
    """List every device, best first. The first call loads the drivers."""
    return [Device(**fields) for fields in json.loads(_native.devices())]


def release() -> None:
    """Give back all device memory that no running call is using."""
    _native.release()
