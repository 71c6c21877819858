"""pyclesperanto's calling convention, around functions that are written for lazy images.

A parameter that is annotated `Image` or `Array` takes any array, and arrives as that type. Every
function gains a last parameter, ``device``, and takes pyclesperanto_prototype's keywords.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from .._devices import Device
from .._image import Image
from . import _devices
from ._array import Array, as_array, deliver
from ._chains import fits_budget
from ._grids import size
from ._keywords import translated
from ._state import updating
from ._types import Rule

_Result = TypeVar("_Result")
Operation = Callable[..., Array]
_Decorator = Callable[[Callable[..., Image]], Operation]
_IMAGES = (Image, Image | None)
_ARRAYS = (Array, Array | None)


def _optional(name: str, annotation: Any) -> inspect.Parameter:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Parameter(name, kind, default=None, annotation=annotation)


def _binder(
    signature: inspect.Signature,
) -> Callable[[tuple[Any, ...], dict[str, Any], str], dict[str, Any]]:
    """Give a function that names a call's arguments and adds the defaults."""
    parameters = signature.parameters.values()
    defaults = {each.name: each.default for each in parameters}
    required = {each.name for each in parameters if each.default is each.empty}
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

    def bind(args: tuple[Any, ...], keywords: dict[str, Any], name: str) -> dict[str, Any]:
        given = dict(zip(positional, args, strict=False), **keywords)
        # Signature.bind takes longer than a small kernel, so it gets only unusual calls.
        if len(given) == len(args) + len(keywords) and required <= given.keys() <= defaults.keys():
            return defaults | given
        try:
            bound = signature.bind(*args, **translated(name, signature, keywords))
        except TypeError as cause:
            raise TypeError(f"{name}(): {cause}") from None
        bound.apply_defaults()
        return bound.arguments

    return bind


def _published(
    body: Callable[..., Any],
    parameters: list[inspect.Parameter],
    run: Callable[[dict[str, Any], Device | None], Any],
) -> Callable[..., Any]:
    shown = [
        each.replace(annotation=Any) if each.annotation in _IMAGES + _ARRAYS else each
        for each in [*parameters, _optional("device", Device | None)]
    ]
    returned = inspect.signature(body).return_annotation
    signature = inspect.Signature(
        sorted(shown, key=lambda each: each.kind),
        return_annotation=Array if returned is Image else returned,
    )
    bind = _binder(signature)

    @functools.wraps(body)
    def call(*args: Any, **keywords: Any) -> Any:
        values = bind(args, keywords, call.__name__)
        device = values.pop("device")
        for each in values.values():
            if device is None and isinstance(each, Array):
                device = each._device
        if device is None:
            return run(values, None)
        with _devices.working_on(device):
            return run(values, device)

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _taking(parameters: list[inspect.Parameter], kinds: Any) -> list[inspect.Parameter]:
    return [each for each in parameters if each.annotation in kinds]


def _arrays(
    parameters: list[inspect.Parameter], values: dict[str, Any], *, borrow: bool
) -> dict[str, Array]:
    return {
        each.name: as_array(values[each.name], borrow=borrow)
        for each in parameters
        if not (values[each.name] is each.default is None)
    }


def function(body: Callable[..., _Result]) -> Callable[..., _Result]:
    """Publish a function that keeps no reference to its images after it returns."""
    parameters = list(inspect.signature(body).parameters.values())
    for_images = _taking(parameters, _IMAGES)
    for_arrays = _taking(parameters, _ARRAYS)

    def run(values: dict[str, Any], device: Device | None) -> Any:
        inputs = _arrays(for_images, values, borrow=True)
        values |= {name: array._read(repeatedly=True) for name, array in inputs.items()}
        result = body(**values | _arrays(for_arrays, values, borrow=False))
        if isinstance(result, Array):
            result._device = device or result._device
        return result

    return _published(body, parameters, run)


def _image_function(rule: Rule, output: str, *, is_costly: bool, repeatedly: bool) -> _Decorator:
    def publish(body: Callable[..., Image]) -> Operation:
        own = list(inspect.signature(body).parameters.values())
        for_images = _taking(own, _IMAGES)
        parameters = list(own)
        sees_output = any(each.name == output for each in own)
        if not sees_output:
            required = sum(each.default is each.empty for each in own)
            parameters.insert(required, _optional(output, Any))

        def build(values: dict[str, Any], inputs: dict[str, Array]) -> Image:
            images = {name: array._read(repeatedly=repeatedly) for name, array in inputs.items()}
            first = next(iter(images.values()))
            # dask probes functions with empty arrays, in which there is nothing to measure.
            return first if repeatedly and size(first) == 0 else body(**values | images)

        def run(values: dict[str, Any], device: Device | None) -> Array:
            target = values[output] if sees_output else values.pop(output)
            inputs = _arrays(for_images, values, borrow=False)
            with updating(target, inputs.values()):
                result = build(values, inputs)
                pending = [array for array in inputs.values() if array._image._graph.depth()]
                # Halos add up along a chain of images that are too large to keep. If it no longer
                # fits the budget, its inputs are computed first.
                if pending and is_costly and not repeatedly and not fits_budget(result):
                    for array in pending:
                        array._persist("on_disk")
                    result = build(values, inputs)
                dtype = rule([array.dtype for array in inputs.values()], result.dtype)
                arrays = list(inputs.values())
                return deliver(result, dtype, target, arrays, device, is_costly=is_costly)

        return _published(body, parameters, run)

    return publish


def pointwise(rule: Rule, output: str = "output_image") -> _Decorator:
    """Publish a function whose result costs next to nothing, in the type that `rule` gives.

    The parameter `output` is added after the required ones, unless the function has it itself.
    """
    return _image_function(rule, output, is_costly=False, repeatedly=False)


def filtering(rule: Rule, output: str = "output_image") -> _Decorator:
    """As `pointwise`, for a result that is worth computing only once."""
    return _image_function(rule, output, is_costly=True, repeatedly=False)


def multipass(rule: Rule, output: str = "output_image") -> _Decorator:
    """As `filtering`, for a function that reads its images in several passes."""
    return _image_function(rule, output, is_costly=True, repeatedly=True)


def named(name: str, summary: str, published: Callable[..., _Result]) -> Callable[..., _Result]:
    """Set the name and docstring of a generated function, so that it can be pickled."""
    published.__name__ = published.__qualname__ = name
    published.__module__ = "voxelmill.cle"
    published.__doc__ = summary
    return published


def variant(name: str, general: Callable[..., _Result], **fixed: Any) -> Callable[..., _Result]:
    """Offer a function under another name, with some options fixed.

    A keyword ``default_x`` gives the option ``x`` another default instead.
    """
    defaults = {key[8:]: fixed.pop(key) for key in list(fixed) if key.startswith("default_")}
    whole = inspect.signature(general)
    signature = whole.replace(
        parameters=[
            each.replace(default=defaults.get(each.name, each.default))
            for each in whole.parameters.values()
            if each.name not in fixed
        ]
    )
    bind = _binder(signature)

    def call(*args: Any, **keywords: Any) -> _Result:
        return general(**bind(args, keywords, name) | fixed)

    call.__signature__ = signature  # type: ignore[attr-defined]
    options = ", ".join(f"{key}={value!r}" for key, value in (fixed | defaults).items())
    return named(name, f"As `{general.__name__}`{f' with {options}' if options else ''}.", call)
