"""Running one window through ONNX Runtime or PyTorch. The engine places and joins the windows."""

import contextlib
import dataclasses
import itertools
import re
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ._digest import digest
from ._errors import BudgetError, Error, InputError

# An address on a card, and the shape of the float32 array there, without a batch axis.
OnCard = tuple[int, list[int]]

_NO_MEMORY = re.compile(
    r"out of memory|failed to allocate|can't allocate|bad.alloc|alloc_failed", re.IGNORECASE
)
_ONNX_TYPES = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
}


@contextlib.contextmanager
def _explained(name: str, shape: list[int]) -> Iterator[None]:
    """Turn a runtime's exception into one that names the cause and a remedy."""
    try:
        yield
    except Error:
        raise
    except Exception as cause:
        reason = str(cause).strip().partition("\n")[0][:300] or type(cause).__name__
        if isinstance(cause, MemoryError) or _NO_MEMORY.search(str(cause)):
            raise BudgetError(
                f"predict: {name} ran out of memory on a window of {tuple(shape[1:])}. Give a "
                f"smaller window, or leave it more of the card by lowering memory. ({reason})"
            ) from None
        raise InputError(
            f"predict: {name} failed on an input of shape {(1, *shape)}. Check that the image has "
            f"the channels and axes that it was trained on, or give its window. ({reason})"
        ) from cause


def _maps(name: str, outputs: list[Any], shape: list[int]) -> list[Any]:
    """Give the outputs that are images of the first one's size, without their batch axis."""
    maps = [
        each[:, None] if each.ndim == len(shape) else each
        for each in outputs
        if getattr(each, "ndim", 0) in (len(shape), len(shape) + 1) and each.shape[0] == 1
    ]
    if not maps:
        found = [tuple(x.shape) if hasattr(x, "shape") else type(x).__name__ for x in outputs]
        raise InputError(
            f"predict: {name} returned {', '.join(map(str, found))} for an input of shape "
            f"{(1, *shape)}. It must return a batch of one image, with the same spatial axes."
        )
    return [each[0] for each in maps if each.shape[2:] == maps[0].shape[2:]]


def _length(stated: Any) -> int | None:
    return stated if isinstance(stated, int) and stated > 0 else None


class OnnxFile:
    """An ONNX file. No custom operator is registered, so the file can run no code of its own."""

    def __init__(self, path: Path) -> None:
        self.name = Path(path).name
        self._session = self._load(path)
        inputs = self._session.get_inputs()
        given = inputs[0] if len(inputs) == 1 else None
        if not (
            given
            and given.type in _ONNX_TYPES
            and len(given.shape) in (4, 5)
            and _length(given.shape[0]) in (None, 1)
        ):
            found = ", ".join(f"{each.name} {each.type} {each.shape}" for each in inputs)
            raise InputError(
                f"predict: {self.name} has the inputs {found or 'none'}. It must have one, of "
                "floats, with a batch of one, channels, and two or three spatial axes. Export it "
                "that way."
            )
        self._input = given.name
        self._dtype = _ONNX_TYPES[given.type]
        first, *middle, last = map(_length, given.shape[1:])
        # TensorFlow's models have their channels last.
        self._channels_last = last is not None and (first is None or last < first) and last < 16
        self.channels = last if self._channels_last else first
        self.lengths = [first, *middle] if self._channels_last else [*middle, last]
        outputs = self._session.get_outputs()
        is_plain = (
            not self._channels_last
            and [given.type, *(each.type for each in outputs)] == ["tensor(float)"] * 2
            and len(outputs[0].shape) == len(given.shape)
        )
        is_on_card = "CUDAExecutionProvider" in self._session.get_providers()
        self.card = 0 if is_plain and is_on_card else None

    def _load(self, path: Path) -> Any:
        try:
            import onnxruntime
        except ImportError:
            raise InputError(
                "predict needs ONNX Runtime for an ONNX file. Install voxelmill with its extra "
                '"onnx", or onnxruntime-gpu for a model on the card.'
            ) from None
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        providers: list[Any] = ["CPUExecutionProvider"]
        if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
            providers.insert(0, ("CUDAExecutionProvider", {"use_tf32": 0}))
        try:
            return onnxruntime.InferenceSession(str(path), options, providers)
        except Exception as cause:
            if _NO_MEMORY.search(str(cause)):
                raise BudgetError(
                    f"predict: there is no memory to load {self.name}. Free some of the card's."
                ) from None
            raise InputError(
                f"predict: {self.name} is not an ONNX model that ONNX Runtime can load. Export the "
                f"model to ONNX, or pass a PyTorch module itself. ({cause!s:.300})"
            ) from None

    def run(self, values: NDArray[Any], shape: list[int]) -> NDArray[Any]:
        """Give the output for one window."""
        batch = values.reshape(1, *shape)
        batch = np.moveaxis(batch, 1, -1) if self._channels_last else batch
        with _explained(self.name, shape):
            feed = {self._input: np.ascontiguousarray(batch, self._dtype)}
            outputs = self._session.run(None, feed)
            if self._channels_last:
                outputs = [np.moveaxis(x, -1, 1) if x.ndim == batch.ndim else x for x in outputs]
            return np.ascontiguousarray(np.concatenate(_maps(self.name, outputs, shape)), "float32")

    def run_on_card(self, window: OnCard, output: OnCard) -> None:
        """As `run`, between the engine's own buffers."""
        with _explained(self.name, window[1]):
            binding = self._session.io_binding()
            name = self._session.get_outputs()[0].name
            binding.bind_input(self._input, "cuda", 0, np.float32, [1, *window[1]], window[0])
            binding.bind_output(name, "cuda", 0, np.float32, [1, *output[1]], output[0])
            self._session.run_with_iobinding(binding)
            binding.synchronize_outputs()


# Pickles refer to this class by name, so it keeps its name, its module and its fields.
@dataclasses.dataclass(frozen=True, eq=False)
class Module:
    """A PyTorch module. It poses as an array, so that a graph can hold it."""

    module: Any
    # Channels of zeros are added up to this many.
    min_channels: int = 1

    _voxelmill_network: ClassVar = True
    shape: ClassVar = (1,)
    dtype: ClassVar = np.dtype(bool)
    channels: ClassVar = None

    def __getitem__(self, key: Any) -> Any:
        raise TypeError("A model has no pixels.")

    def _voxelmill_identity(self) -> str | None:
        return digest(self.module)

    @property
    def name(self) -> str:
        """The name for messages."""
        return type(self.module).__name__

    def _weights(self) -> list[Any]:
        tensors = itertools.chain(self.module.parameters(), self.module.buffers())
        floats = [tensor for tensor in tensors if tensor.is_floating_point()]
        # A layer's weights tell the type of the input better than a scalar does.
        return sorted(floats, key=lambda tensor: -tensor.ndim)

    @property
    def lengths(self) -> list[None]:
        """One for each spatial axis of its convolutions, if it has any."""
        ndim = max((tensor.ndim for tensor in self._weights()), default=0)
        return [None] * (ndim - 2) if ndim in (4, 5) else []

    @property
    def card(self) -> int | None:
        """CUDA's number of the card that it is on."""
        weights = self._weights()
        is_on_card = weights and weights[0].is_cuda and sys.modules["torch"].version.hip is None
        return weights[0].get_device() if is_on_card else None

    def _forward(self, window: Any) -> Any:
        torch = sys.modules["torch"]
        shape = list(window.shape)
        if weights := self._weights():
            window = window.to(weights[0].device, weights[0].dtype)
        if (missing := self.min_channels - shape[0]) > 0:
            window = torch.cat([window, window.new_zeros(missing, *shape[1:])])
        training = [layer for layer in self.module.modules() if layer.training]
        try:
            self.module.eval()
            with torch.no_grad():
                outputs = self.module(window[None])
        finally:
            for layer in training:
                layer.training = True
        if isinstance(outputs, Mapping):
            outputs = list(outputs.values())
        outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
        return torch.cat([each.float() for each in _maps(self.name, outputs, shape)])

    def run(self, values: NDArray[Any], shape: list[int]) -> NDArray[Any]:
        """Give the output for one window."""
        with _explained(self.name, shape):
            output = self._forward(sys.modules["torch"].from_numpy(values.reshape(shape)))
            return np.ascontiguousarray(output.cpu().numpy())

    def run_on_card(self, window: OnCard, output: OnCard) -> None:
        """As `run`, between the engine's own buffers."""
        torch = sys.modules["torch"]

        def tensor(address: int, shape: list[int]) -> Any:
            facts = {
                "shape": tuple(shape),
                "typestr": "<f4",
                "data": (address, False),
                "version": 2,
            }
            array = types.SimpleNamespace(__cuda_array_interface__=facts)
            return torch.as_tensor(array, device=f"cuda:{self.card}")

        with _explained(self.name, window[1]), torch.cuda.device(self.card):
            try:
                found = self._forward(tensor(*window))
                if list(found.shape) != output[1]:
                    raise InputError(
                        f"predict: {self.name} returned the shape {tuple(found.shape)}, and before "
                        f"that {tuple(output[1])}. It must return one shape for all windows."
                    )
                tensor(*output).copy_(found)
            finally:
                torch.cuda.current_stream().synchronize()
