"""CuPy's arrays, allocator and streams. Imported with the first array."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import cupy

from ._arrays import DTYPES, Kind, Sizes


def _wrap_stream(handle: int) -> Any:
    if hasattr(cupy.cuda.Stream, "from_external"):  # CuPy 14, which deprecates ExternalStream
        return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
    return cupy.cuda.ExternalStream(handle)


class CuPy(Kind):
    dtypes = DTYPES

    def stream(self, device: int) -> int:
        return int(cupy.cuda.get_current_stream(device).ptr)

    @contextmanager
    def on_stream(self, like: Any, stream: int) -> Iterator[Kind]:
        with like.device, _wrap_stream(stream):
            yield self

    def empty(self, like: Any, shape: Sizes, strides: Sizes, dtype: Any, size: int) -> Any:
        element = cupy.dtype(dtype)
        steps = tuple(stride * element.itemsize for stride in strides) if size else None
        with like.device:
            return cupy.ndarray(shape, element, cupy.cuda.alloc(size), steps)

    def numbers(self, values: Any, like: Any, name: str) -> Any:
        if hasattr(values, "__cuda_array_interface__"):
            values = cupy.asarray(values)
            if values.dtype.kind in "bc":
                raise TypeError(f"{name} must hold real numbers, not {values.dtype}")
        else:
            values = super().numbers(values, like, name)
        with like.device:
            return cupy.asarray(values, cupy.float64)

    def concatenate(self, parts: Sequence[Any], like: Any) -> Any:
        with like.device:
            return cupy.concatenate(
                [
                    part if isinstance(part, cupy.ndarray) else self.numbers(part, like, "boxes")
                    for part in parts
                ]
            )

    def image_indices(self, counts: list[int], like: Any) -> Any:
        with like.device:
            return cupy.concatenate(
                [cupy.full(count, i, cupy.int32) for i, count in enumerate(counts)]
            )


CUPY = CuPy()
