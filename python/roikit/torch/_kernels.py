"""A call on real tensors, on quantized ones and on fake ones."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from .. import _core
from .._torch_arrays import Torch
from ._call import AXES, BACKWARD, BOX_BACKWARD, POSITION_SENSITIVE, Call


class _Dispatcher(Torch):
    """The kind of plain tensors, for which autograd has been dealt with."""

    export = None  # type: ignore[assignment]  # the extension reads the tensors itself


DISPATCHER = _Dispatcher()

# Takes the arguments of the two functions below and, optionally, changes to the call.
compute: Callable[..., list[Tensor]] = partial(_core.compute, DISPATCHER)


def compute_quantized(
    call: Call, operands: Sequence[Tensor], boxes: Tensor, batch_indices: Tensor | None
) -> list[Tensor]:
    """PyTorch's quantized tensors are 8-bit ones that carry their scale and zero point."""
    boxes = boxes.dequantize() if boxes.is_quantized else boxes
    if not any(level.is_quantized for level in operands):
        return compute(call, operands, boxes, batch_indices)
    (scale, zero_point), *others = {(level.q_scale(), level.q_zero_point()) for level in operands}
    if others or call.quantization is not None:
        raise ValueError("quantized tensors must share one quantization, and bring it themselves")
    call = call._replace(quantization=(scale, zero_point))
    patches, *rest = compute(call, [level.int_repr() for level in operands], boxes, batch_indices)
    if not patches.is_floating_point():
        patches = torch._make_per_tensor_quantized_tensor(patches, scale, zero_point)
    return [patches, *rest]


def describe_results(
    call: Call, operands: Sequence[Tensor], boxes: Tensor, batch_indices: Tensor | None
) -> list[Tensor]:
    """Empty tensors like those that `compute` returns."""
    like = operands[0]
    batch, channel, spatial = call.axes()
    count = boxes.shape[batch if boxes.ndim == 5 else 0]
    if call.direction == BOX_BACKWARD:
        rows = (count, 4 + (batch_indices is None)) if boxes.ndim == 5 else boxes.shape
        return [like.new_empty(rows, dtype=torch.promote_types(like.dtype, torch.float32))]

    blocked = call.layout.endswith("c")
    order = list(range(like.ndim))
    if not blocked:
        order.insert(like.ndim if call.is_channels_last(like) else 1, order.pop(channel))

    def empty(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return torch.empty_permuted(shape, order, dtype=dtype, device=like.device)

    if call.direction == BACKWARD:
        return [empty(shape, like.dtype) for shape in call.shapes()]
    shape = list(like.shape)
    shape[batch] = count
    shape[spatial : spatial + AXES[call.name]] = call.sizes
    if call.name in POSITION_SENSITIVE:
        lanes = shape[-1] if blocked else 1
        channels = (call.channels or shape[channel] * lanes) // (call.sizes[0] * call.sizes[1])
        shape[channel] = (channels + lanes - 1) // lanes
    patches = empty(shape, call.dtype or like.dtype)
    return [patches, empty(shape, torch.int32)] if call.return_indices else [patches]
