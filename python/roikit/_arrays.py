"""What roikit needs from an array library."""

import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from ._memory import Block, reused

LISTS = (list, tuple)
DTYPES = ("float32", "float16", "bfloat16", "float64", "uint8", "int8", "int32", "int64")
Sizes: TypeAlias = tuple[int, ...]

_DLPACK_CUDA = (2, 13)  # device memory and managed memory
_DLPACK_DEFAULT_STREAM = 1


class Kind:
    """The library of a call's first array. The extension calls these methods as it needs them.

    This class itself serves NumPy, whose arrays the extension reads and makes unaided, and
    libraries that roikit does not know, whose arrays it can only read.
    """

    threads: Callable[[], int] | None = None
    """PyTorch's thread count, for a kind that runs on PyTorch's threads."""

    dtypes: tuple[Any, ...] | None = None
    """What `empty` takes for each of DTYPES, in a kind that can make arrays."""

    empty_on_host: Callable[[Sizes, Sizes, Any], Any]
    """A quicker `empty`, for results on the CPU whose memory is not worth reusing."""

    def __init__(self, stream: int | None = None) -> None:
        self._stream = stream

    def stream(self, device: int) -> int:
        """The CUDA stream that a call on this device runs on."""
        if self._stream is None:
            raise TypeError("stream is needed for GPU arrays that are not PyTorch's or CuPy's")
        return self._stream

    def on_stream(self, like: Any, stream: int) -> AbstractContextManager["Kind"]:
        """Gives the kind whose work, allocations included, goes to this stream."""
        return nullcontext(Kind(stream))

    def large_memory(self, size: int) -> Any:
        """At least so many bytes, for a NumPy result."""
        return reused(Block, size)

    def empty(self, like: Any, shape: Sizes, strides: Sizes, dtype: Any, size: int) -> Any:
        """An uninitialised array of `size` bytes on the device of `like`; strides in elements."""
        raise NotImplementedError

    def empty_gradient(self, like: Any, shape: Sizes, strides: Sizes, dtype: Any, size: int) -> Any:
        return self.empty(like, shape, strides, dtype, size)

    def export(self, array: Any, name: str) -> object:
        """What the extension can read of an array that is not NumPy's.

        That is a buffer, a DLPack capsule, or an object that has DLPack's C exchange API.
        """
        if is_tensor(array):
            array = plain_tensor(array, name)
        if not hasattr(array, "__dlpack__"):
            try:
                return memoryview(array)
            except TypeError:
                raise TypeError(f"{name} must be an array, not {type(array).__name__}") from None
        device_type, device = array.__dlpack_device__()
        stream = None
        if device_type in _DLPACK_CUDA:
            stream = self.stream(device) or _DLPACK_DEFAULT_STREAM
        try:
            try:
                return array.__dlpack__(stream=stream, max_version=(1, 0))
            except TypeError:  # a producer from before DLPack 1.0
                return array.__dlpack__(stream=stream)
        except BufferError as error:
            raise TypeError(f"{name} cannot be read through DLPack: {error}") from error

    def numbers(self, values: Any, like: Any, name: str) -> Any:
        """Nested lists, or an array of any real type, as a float64 array for a call on `like`."""
        if hasattr(values, "__dlpack__") and not hasattr(values, "__array__"):
            values = np.from_dlpack(values)
        try:
            array = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"{name} must have rows of equal length") from error
        except (RuntimeError, TypeError):  # it holds tensors that NumPy cannot read
            array = np.asarray(_as_lists(values, name))
        if not np.can_cast(array.dtype, np.longdouble) or array.dtype == np.bool_:
            raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
        return array.astype(np.float64, copy=False)

    def concatenate(self, parts: Sequence[Any], like: Any) -> Any:
        """Arrays or nested lists of boxes, joined along their first axis."""
        return np.concatenate([self.numbers(part, like, "boxes") for part in parts])

    def image_indices(self, counts: list[int], like: Any) -> Any:
        """Each image's index, repeated for each of its boxes.

        A GPU fills these in itself: a copy from the host would wait for the stream.
        """
        return np.arange(len(counts)).repeat(counts)

    def mark_written(self, array: Any) -> None:
        """Tells autograd that a call has overwritten the caller's `out`, which is not NumPy's."""
        if is_tensor(array) and not array.is_inference():
            sys.modules["torch"].autograd.graph.increment_version(array)


def is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def plain_tensor(tensor: Any, name: str) -> Any:
    """A PyTorch tensor whose memory holds its values, and which is not recording gradients."""
    if tensor.requires_grad:
        if sys.modules["torch"].is_grad_enabled():
            raise ValueError(
                f"{name} is recording gradients: call roikit.torch's function, or detach it"
            )
        tensor = tensor.detach()
    if tensor.is_neg():
        raise ValueError(f"{name} is a lazily negated view: call resolve_neg() on it")
    return tensor


def _as_lists(values: Any, name: str) -> Any:
    if isinstance(values, LISTS):
        return [_as_lists(item, name) for item in values]
    if is_tensor(values):
        values = plain_tensor(values, name)
    return values.tolist() if hasattr(values, "tolist") else values


def stream_handle(stream: Any) -> int:
    """The CUstream of an integer, or of a stream object of PyTorch, CuPy or cuda-python."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    try:
        handle = operator.index(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
    except TypeError:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}") from None
    if not 0 <= handle < 1 << 64:
        raise ValueError(f"stream is no CUDA stream's handle: {handle}")
    return handle
