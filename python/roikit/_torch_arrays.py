"""PyTorch's tensors, allocator, streams and threads. Imported with the first tensor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack  # type: ignore[attr-defined]

from ._arrays import DTYPES, Kind, Sizes, plain_tensor
from ._memory import Block, reused

# Since PyTorch 2.10, and 20 times quicker than a capsule.
_HAS_EXCHANGE_API = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")
_LARGE_BYTES = 1 << 16


_new_storage: Any = torch.UntypedStorage


class _Storage(Block):
    room = 1  # torch.save writes all of a storage

    def allocate(self) -> Any:
        storage = _new_storage(self.size, device="cpu")
        self.address = storage.data_ptr()
        return storage

    def is_as_new(self) -> bool:
        return (
            torch._C._storage_Use_Count(self.memory._cdata) == 1
            and self.memory.resizable()
            and not self.memory.is_shared()
            and (self.memory.data_ptr(), self.memory.nbytes()) == (self.address, self.size)
        )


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
            memory = reused(_Storage, size)
        elif size >= _LARGE_BYTES and torch.are_deterministic_algorithms_enabled():
            # In this mode new tensors are filled with NaN, which is wasted on a result.
            memory = _new_storage(size, device=like.device)
        else:
            return like.new_empty_strided(shape, strides, dtype=dtype)
        return torch.empty(0, dtype=dtype, device=like.device).set_(memory, 0, shape, strides)

    def empty_gradient(
        self, like: torch.Tensor, shape: Sizes, strides: Sizes, dtype: Any, size: int
    ) -> torch.Tensor:
        gradient = self.empty(like, shape, strides, dtype, size)
        # Autograd adds to a gradient in place only if nothing else holds its storage. DLPack gives
        # the same memory a storage of its own.
        return from_dlpack(to_dlpack(gradient)) if like.is_cpu else gradient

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
