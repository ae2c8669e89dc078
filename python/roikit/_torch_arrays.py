"""PyTorch's tensors, allocator, streams and threads. Imported with the first tensor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from ._arrays import Kind, plain_tensor

# Since PyTorch 2.10, and 20 times quicker than a capsule.
_HAS_EXCHANGE_API = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")
_LARGE_BYTES = 1 << 16


class Torch(Kind):
    threads = staticmethod(torch.get_num_threads)

    def stream(self, device: int) -> int:
        # torch.cuda.current_stream builds an object, which takes longer than a launch.
        return torch._C._cuda_getCurrentRawStream(device)

    @contextmanager
    def on_stream(self, like: torch.Tensor, stream: int) -> Iterator[Kind]:
        if not like.is_cuda:
            yield self
            return
        cuda: Any = torch.cuda
        device = like.device
        with cuda.stream(
            cuda.ExternalStream(stream, device) if stream > 1 else cuda.default_stream(device)
        ):
            yield self

    def empty(
        self,
        like: torch.Tensor,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None,
        dtype: str | None,
        size: int,
    ) -> torch.Tensor:
        element = getattr(torch, dtype) if dtype else None
        if size >= _LARGE_BYTES and torch.are_deterministic_algorithms_enabled():
            # In this mode new tensors are filled with NaN, which is wasted on a result.
            memory: Any = torch.UntypedStorage(size, device=like.device)  # type: ignore[no-untyped-call]
            return like.new_empty(0, dtype=element).set_(memory, 0, shape, strides or ())
        if strides:
            return like.new_empty_strided(shape, strides, dtype=element)
        return like.new_empty(*shape, dtype=element) if element else like.new_empty(*shape)

    def export(self, array: Any, name: str) -> object:
        if _HAS_EXCHANGE_API and isinstance(array, torch.Tensor):
            return plain_tensor(array, name)
        return super().export(array, name)

    def numbers(self, values: Any, like: torch.Tensor, name: str) -> torch.Tensor:
        if not isinstance(values, torch.Tensor):
            return torch.tensor(super().numbers(values, like, name), device=like.device)
        if values.is_complex() or values.dtype == torch.bool:
            raise TypeError(f"{name} must hold real numbers, not {values.dtype}")
        return values.double()

    def concatenate(self, parts: Sequence[Any], like: torch.Tensor) -> torch.Tensor:
        # Mixed types would be promoted, and int32 with float16 gives float16.
        dtype = getattr(parts[0], "dtype", None)
        if not all(isinstance(part, torch.Tensor) and part.dtype == dtype for part in parts):
            parts = [self.numbers(part, like, "boxes") for part in parts]
        return torch.cat(tuple(parts))

    def image_indices(self, counts: list[int], like: torch.Tensor) -> torch.Tensor:
        return torch.cat(
            [like.new_full((count,), i, dtype=torch.int32) for i, count in enumerate(counts)]
        )

    def mark_written(self, array: Any) -> None:
        if isinstance(array, torch.Tensor) and not array.is_inference():
            torch.autograd.graph.increment_version(array)


class Dispatcher(Torch):
    """For kernels inside PyTorch's dispatcher, which has already dealt with autograd."""

    export = None  # type: ignore[assignment]  # the extension reads the tensors itself


TORCH = Torch()
DISPATCHER = Dispatcher()
