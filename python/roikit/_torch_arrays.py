"""PyTorch's tensors, allocator, streams and threads. Imported with the first tensor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from ._arrays import DTYPES, Kind, Sizes, plain_tensor
from ._torch_memory import new_storage, reused_storage

# Since PyTorch 2.10, and 20 times quicker than a capsule.
_HAS_EXCHANGE_API = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")
_LARGE_BYTES = 1 << 16


class Torch(Kind):
    threads = staticmethod(torch.get_num_threads)
    dtypes = tuple(getattr(torch, name) for name in DTYPES)
    # What Inductor's code allocates with. It takes half the time of torch.empty, and never fills.
    empty_on_host = staticmethod(torch._C._dynamo.guards._empty_strided_cpu)  # type: ignore[attr-defined]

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
        self, like: torch.Tensor, shape: Sizes, strides: Sizes, dtype: Any, size: int
    ) -> torch.Tensor:
        if like.is_cpu:
            memory = reused_storage(size)
        elif size >= _LARGE_BYTES and torch.are_deterministic_algorithms_enabled():
            # In this mode new tensors are filled with NaN, which is wasted on a result.
            memory = new_storage(size, device=like.device)
        else:
            return like.new_empty_strided(shape, strides, dtype=dtype)
        return torch.empty(0, dtype=dtype, device=like.device).set_(memory, 0, shape, strides)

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


TORCH = Torch()
