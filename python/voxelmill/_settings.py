"""Where work runs, and within what limits."""

import contextlib
import dataclasses
import enum
import numbers
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from . import _native
from ._errors import InputError

__all__ = ["configure", "using"]


class _Keep(enum.Enum):
    KEEP = enum.auto()

    def __repr__(self) -> str:
        return "<unchanged>"


_KEEP = _Keep.KEEP


@dataclasses.dataclass(frozen=True)
class Settings:
    """What is None comes from the environment, or else is automatic."""

    device: str | None = None
    memory: int | None = None
    host_memory: int | None = None
    progress: bool | None = None


class _Scope:
    """The options that `using` has set. It remembers the settings that they last resulted in."""

    def __init__(self, changes: Mapping[str, Any]) -> None:
        self.changes = changes
        self.latest: tuple[Settings | None, Settings] = None, Settings()


_defaults = Settings()
_NO_CHANGES = _Scope({})
_scope: ContextVar[_Scope] = ContextVar("voxelmill", default=_NO_CHANGES)


def current() -> Settings:
    """Give the settings of this thread or task."""
    scope = _scope.get()
    based_on, settings = scope.latest
    if based_on is not (defaults := _defaults):
        settings = dataclasses.replace(defaults, **scope.changes)
        scope.latest = defaults, settings
    return settings


def _checked(**given: Any) -> dict[str, Any]:
    changes = {name: value for name, value in given.items() if value is not _KEEP}
    device = changes.get("device")
    progress = changes.get("progress")
    if not isinstance(device, str | None):
        listed = device if isinstance(device, list | tuple) else [device]
        names: list[Any] = [getattr(each, "id", each) for each in listed]
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError(
                f'device must name a device, such as "auto", "cpu" or "opencl:0", or be a list of '
                f"them, but is {device!r}."
            )
        changes["device"] = ",".join(names)
    if not isinstance(progress, bool | None):
        raise InputError(f"progress must be True, False or None, but is {progress!r}.")
    for name in ("memory", "host_memory"):
        size = changes.get(name)
        if size is not None:
            text = str(size) if isinstance(size, str | numbers.Real) else repr(size)
            changes[name] = _native.parse_bytes(text)
    return changes


def configure(
    *,
    device: Any = _KEEP,
    memory: float | str | _Keep | None = _KEEP,
    host_memory: float | str | _Keep | None = _KEEP,
    progress: bool | _Keep | None = _KEEP,
) -> None:
    """Set the process's defaults.

    An option that is left out stays as it is. None goes back to ``VOXELMILL_DEVICE``,
    ``VOXELMILL_MEMORY`` or ``VOXELMILL_HOST_MEMORY``, or else to the automatic choice.

    Parameters
    ----------
    device : str or Device, or a list of them
        ``"auto"``, an id such as ``"opencl:1"`` or ``"cpu"``, a back end, or part of a name. It is
        looked up when work starts. A list, or ``"all"`` for every GPU of the best kind, shares each
        run. Work moves to a device that was not named only under ``"auto"`` and ``"all"``.
    memory : int or str
        The most that all threads together use on the device, in bytes or as text: ``"2GB"`` is
        2·10⁹ and ``"2GiB"`` is 2³¹.
    host_memory : int or str
        The most host memory that is used beside your own arrays.
    progress : bool
        Whether calls longer than a second show progress. By default they do in terminals and
        notebooks.
    """
    global _defaults
    changes = _checked(device=device, memory=memory, host_memory=host_memory, progress=progress)
    _defaults = dataclasses.replace(_defaults, **changes)


@contextlib.contextmanager
def using(
    *,
    device: Any = _KEEP,
    memory: float | str | _Keep | None = _KEEP,
    host_memory: float | str | _Keep | None = _KEEP,
    progress: bool | _Keep | None = _KEEP,
) -> Iterator[None]:
    """Apply the options of `configure` to work that this thread or task starts within the block.

    Examples
    --------
    >>> with vm.using(device="cpu", memory="1MB"):
    ...     smooth = vm.gaussian(np.ones((500, 500)), 2)
    >>> vm.last_run().device_bytes <= 1_000_000
    True
    """
    changes = _checked(device=device, memory=memory, host_memory=host_memory, progress=progress)
    token = _scope.set(_Scope({**_scope.get().changes, **changes}))
    try:
        yield
    finally:
        _scope.reset(token)
