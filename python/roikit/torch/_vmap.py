"""A batch of calls runs one by one: merged, a bad image index could reach another sample."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

_MAX_NESTING = 64


def each_sample(
    operator: Any, info: Any, in_dims: Sequence[Any], *arguments: Any
) -> tuple[list[Tensor], int]:
    """The rule for torch.vmap."""
    operands, boxes, batch_indices, *settings = arguments

    def split(tensor: Any, dim: int | None) -> Sequence[Any]:
        if dim is None:
            return [tensor] * max(info.batch_size, 1)
        # An empty batch gets one sample of zeros, to learn the results' shapes from.
        samples: Sequence[Tensor] = tensor.unbind(dim) or [tensor.sum(dim, dtype=tensor.dtype)]
        return samples

    samples = zip(
        zip(*map(split, operands, in_dims[0]), strict=True),
        split(boxes, in_dims[1]),
        split(batch_indices, in_dims[2]),
        strict=True,
    )
    results = zip(*(operator(*sample, *settings) for sample in samples), strict=True)
    return [torch.stack(result)[: info.batch_size] for result in results], 0


def each_gradient(operator: Any, operands: list[Tensor], *rest: Any) -> list[Tensor]:
    """The rule for the older vmap behind `is_grads_batched` and `jacobian(vectorize=True)`."""
    for level in range(_MAX_NESTING):
        # A tensor that is not batched at this level comes back with no samples.
        batches = [torch._remove_batch_dim(tensor, level, 0, 0) for tensor in operands]
        if size := max(len(batch) for batch in batches):
            break
    dims = [0 if len(batch) else None for batch in batches]
    operands = [new if len(new) else old for new, old in zip(batches, operands, strict=True)]
    info = SimpleNamespace(batch_size=size)
    results, _ = each_sample(operator, info, (dims, None, None), operands, *rest)
    return [torch._add_batch_dim(result, 0, level) for result in results]
