"""Choosing a device. The choice is voxelmill's own, as `voxelmill.configure` makes it."""

import contextlib
import threading

from .. import _settings
from .._devices import Device, devices
from .._errors import InputError, UnknownDeviceError, warn
from .._image import lazy, plan
from ._engine import gaussian
from ._keywords import with_old_keywords

__all__ = [
    "get_backend_name", "get_device", "info", "list_available_backends", "list_available_devices",
    "select_backend", "select_device", "wait_for_kernel_to_finish",
]  # fmt: skip

NO_CHANGE = contextlib.nullcontext()
_waiting = threading.Event()


def waits() -> bool:
    """Tell whether every call is to be computed at once."""
    return _waiting.is_set()


def working_on(device: Device | None) -> contextlib.AbstractContextManager[None]:
    """Use a device, or whichever is selected."""
    return NO_CHANGE if device is None else _settings.using(device=device)


def _ids(device: Device) -> tuple[str, ...]:
    return (device.id, *device.other_ids)


def _of_type(device_type: str | None) -> list[Device]:
    if device_type not in ("all", "gpu", "cpu", None):
        raise InputError(f'device_type must be "all", "gpu" or "cpu", but is {device_type!r}.')
    unwanted = {"gpu": "cpu", "cpu": "gpu"}.get(device_type or "all")
    is_cpu = ("cpu", "opencl-cpu", "software")
    return [each for each in devices() if ("cpu" if each.kind in is_cpu else "gpu") != unwanted]


def _current_id() -> str:
    return plan(gaussian(lazy([1.0]), 1)).device.split(",")[0]


def get_device() -> Device:
    """Give the device that work runs on."""
    current = _current_id()
    return next(device for device in devices() if current in _ids(device))


@with_old_keywords
def select_device(device_id: str | int | None = "", device_type: str = "all") -> Device:
    """Choose the device for this process, by its index, its id or a part of its name.

    If no device has that name the best one is used, with a `voxelmill.FallbackWarning`.

    Examples
    --------
    >>> cle.select_device("cpu").id
    'cpu'
    """
    found = _of_type(device_type)
    if device_id is None or isinstance(device_id, str):
        name = (device_id or "").lower()
        named = [each for each in found if name in _ids(each)]
        found = named or [each for each in found if name in each.name.lower()]
        chosen = name if named else found[0].id if found else None
        chosen = None if not name and device_type in ("all", None) else chosen
    elif -len(found) <= device_id < len(found):
        chosen = found[device_id].id
    else:
        raise UnknownDeviceError(
            f"There is no device {device_id} among {list_available_devices(device_type)}."
        )
    _settings.configure(device=chosen)
    device = get_device()
    if not found:
        message = f'No device of type "{device_type}" is named "{device_id}". Using {device.name}.'
        warn([{"kind": "fallback", "message": message}])
    return device


@with_old_keywords
def list_available_devices(device_type: str = "all") -> list[str]:
    """Name the devices, best first. `device_type` is "all", "gpu" or "cpu"."""
    return [device.name for device in _of_type(device_type)]


def list_available_backends() -> list[str]:
    """Name the back ends that reach a device here."""
    return list(dict.fromkeys(id.partition(":")[0] for each in devices() for id in _ids(each)))


def select_backend(name: str) -> None:
    """Use the best device of a back end: "cuda", "opencl" or "cpu"."""
    if name not in list_available_backends():
        raise UnknownDeviceError(
            f"The back ends here are {list_available_backends()}, not {name!r}."
        )
    _settings.configure(device=name)


def get_backend_name() -> str:
    """Name the back end that work runs on."""
    return _current_id().partition(":")[0]


def info() -> str:
    """Describe every device."""
    return "\n".join(
        f"{device.id}: {device.name} ({device.driver}), {device.memory / 1e9:.1f} GB"
        for device in devices()
    )


@with_old_keywords
def wait_for_kernel_to_finish(wait: bool | None = True, device: Device | None = None) -> None:
    """Compute every call at once, as for timing it, or let pointwise calls be lazy again.

    The choice holds for all devices, whichever `device` is given.
    """
    (_waiting.set if wait or wait is None else _waiting.clear)()
