"""The devices that work can run on."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

from . import _native
from ._html import bytes_text, table

__all__ = ["Device", "devices", "release"]


@dataclasses.dataclass(frozen=True)
class Device:
    """A device. Sizes are in bytes.

    Attributes
    ----------
    id : str
        Such as ``"cuda:0"``, ``"opencl:0"`` or ``"cpu"``.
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
    other_ids : tuple of str
        The same card through other back ends.
    """

    id: str
    name: str
    kind: str
    driver: str
    memory: int
    free: int | None
    max_buffer: int
    other_ids: tuple[str, ...] = ()

    def _repr_html_(self) -> str:
        return _table_of([self])


class _Devices(list[Device]):
    """A list that notebooks show as a table."""

    def _repr_html_(self) -> str:
        return _table_of(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _table_of(listed: Iterable[Device]) -> str:
    rows = [
        (
            ", ".join([device.id, *device.other_ids]),
            device.name,
            device.kind,
            bytes_text(device.memory),
            "" if device.free is None else bytes_text(device.free),
            device.driver,
        )
        for device in listed
    ]
    return table(rows, ("id", "name", "kind", "memory", "free", "driver"))


def devices() -> list[Device]:
    """List every device, best first. The first call loads the drivers."""
    found = json.loads(_native.devices())
    return _Devices(
        Device(**{**fields, "other_ids": tuple(fields["other_ids"])}) for fields in found
    )


def release() -> None:
    """Give back all device memory that no running call is using."""
    _native.release()
