"""Runs a call with autograd. Its derivatives are calls too, and run in the same way."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .. import _core
from ._call import AXES, BACKWARD, BOX_BACKWARD, FORWARD, OPERATORS, Call
from ._kernels import compute
from ._onnx import standard_nodes
from ._routes import DIRECT, DISPATCHED, RECORDED, is_tracing

Kernel: TypeAlias = Callable[[Call, Sequence[Tensor], Tensor, Tensor | None], list[Tensor]]
_UNCHANGED: Mapping[str, Any] = {}


def run(
    call: Call,
    operands: Sequence[Tensor],
    boxes: Tensor,
    batch_indices: Tensor | None,
    changes: Mapping[str, Any] = _UNCHANGED,
) -> list[Tensor]:
    """The results of a call with some fields changed, by the shortest route that is open."""
    route = DISPATCHED if is_dynamo_compiling() else _core.route(operands, boxes, batch_indices)
    if route == DIRECT:
        return compute(call, operands, boxes, batch_indices, changes)
    call = call.changed(changes) if changes else call
    if route == RECORDED:
        return record(compute, call, operands, boxes, batch_indices)
    if is_tracing() and torch.onnx.is_in_onnx_export():
        return [standard_nodes(call.spelt_out(), operands, boxes, batch_indices)]
    return call.dispatch(operands, boxes, batch_indices)


def record(
    kernel: Kernel,
    call: Call,
    operands: Sequence[Tensor],
    boxes: Tensor,
    batch_indices: Tensor | None,
) -> list[Tensor]:
    """Runs the kernel as a node of the autograd graph."""
    apply = _apply_forward if call.direction == FORWARD else _apply_backward
    return list(apply(*operands, boxes, (batch_indices, call, kernel)))


class _Node(torch.autograd.function._SingleLevelFunction):
    """Unlike autograd.Function, this base class works inside the dispatcher under torch.func.

    A node's arguments are the operands, the boxes, and a tuple of the rest of `record`'s.
    """

    apply: ClassVar[Callable[..., tuple[Tensor, ...]]]

    @staticmethod
    def _compiled_autograd_key(ctx: Any) -> tuple[int]:
        return (ctx._autograd_function_id,)  # as autograd.Function has it


class RoikitOp(_Node):
    """A forward pass."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, ...]:
        *operands, boxes, (batch_indices, call, kernel) = arguments
        wants_boxes = call.box_gradients and _wants_box_gradient(call, boxes)
        maps = operands[: call.levels()] if call.tangent else operands
        shapes = maps[0].shape if len(maps) == 1 else [n for level in maps for n in level.shape]
        ctx.facts = call, len(operands), wants_boxes, shapes, call.is_channels_last(maps[0])
        if call.mode != "max" and not wants_boxes:
            ctx.save_for_backward(boxes, batch_indices)
        elif call.has_indices():
            ctx.set_materialize_grads(False)
            indexed = call if call.return_indices else call.changed({"return_indices": True})
            patches, indices = kernel(indexed, operands, boxes, batch_indices)
            ctx.save_for_backward(boxes, batch_indices, indices)
            return (patches, indices) if call.return_indices else (patches,)
        else:
            ctx.save_for_backward(boxes, batch_indices, *maps)
        return tuple(kernel(call, operands, boxes, batch_indices))

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        grad, needs = grads[0], ctx.needs_input_grad
        results: list[Tensor | None] = [None] * len(needs)
        if grad is None:
            return tuple(results)
        boxes, batch_indices, *kept = ctx.saved_tensors
        call, operand_count, wants_boxes, shapes, channels_last = ctx.facts
        changes = {"direction": BACKWARD, "sizes": shapes, "channels_last": channels_last}
        if True in needs[:operand_count]:
            operands = [grad, *kept] if call.mode == "max" else [grad]
            map_grads = run(call, operands, boxes, batch_indices, changes)
            results[operand_count - len(map_grads) : operand_count] = map_grads
        if wants_boxes:
            call = call.changed(changes)
            results[operand_count] = _box_gradient(call, [grad, *kept], boxes, batch_indices)
        return tuple(results)


class RoikitGradientOp(_Node):
    """A backward pass. It is linear in its first operand, and its transpose is the forward pass."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, ...]:
        *operands, boxes, (batch_indices, call, kernel) = arguments
        ctx.set_materialize_grads(False)
        ctx.facts = call, len(operands), call.box_gradients and _wants_box_gradient(call, boxes)
        ctx.save_for_backward(boxes, batch_indices, *operands)
        return tuple(kernel(call, operands, boxes, batch_indices))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        results: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        if all(level is None for level in grads):
            return tuple(results)
        call, operand_count, wants_boxes = ctx.facts
        if call.direction == BOX_BACKWARD:
            raise NotImplementedError("the gradient of the boxes has no derivative in roikit")
        boxes, batch_indices, grad, *winners = ctx.saved_tensors
        maps = [
            grad.new_zeros(shape) if level is None else level
            for level, shape in zip(grads, call.shapes(), strict=True)
        ]
        spatial = call.axes()[2]
        forward = call._replace(
            direction=FORWARD,
            sizes=grad.shape[spatial : spatial + AXES[call.name]],
            return_indices=False,
            extrapolation_value=0.0,
            tangent=bool(winners) and not call.has_indices(),
        )
        if ctx.needs_input_grad[0] and call.has_indices():
            results[0] = _read_at_indices(forward, maps, winners[0], boxes, batch_indices)
        elif ctx.needs_input_grad[0]:
            (results[0],) = run(forward, [*winners, *maps], boxes, batch_indices)
        if wants_boxes:
            results[operand_count] = _box_gradient(call, [grad, *maps], boxes, batch_indices)
        return tuple(results)


_apply_forward, _apply_backward = RoikitOp.apply, RoikitGradientOp.apply


def _wants_box_gradient(call: Call, boxes: Tensor) -> bool:
    """For a call with `box_gradients`."""
    if boxes.requires_grad and call.name + BOX_BACKWARD not in OPERATORS:
        raise ValueError(f"{call.name} has no box_gradients")
    if boxes.requires_grad and call.mode == "max":
        raise ValueError("mode='max' has no box_gradients")
    return boxes.requires_grad


def _box_gradient(
    call: Call, operands: Sequence[Tensor], boxes: Tensor, batch_indices: Tensor | None
) -> Tensor:
    (rows,) = run(call, operands, boxes, batch_indices, {"direction": BOX_BACKWARD})
    if boxes.ndim < 5:
        return rows
    # Boxes that are packed in blocks have their gradient in plain rows.
    batch, block, _ = call.axes()
    count, blocks, lanes = boxes.shape[batch], boxes.shape[block], boxes.shape[-1]
    rows = torch.nn.functional.pad(rows, (0, blocks * lanes - rows.shape[1]))
    return rows.view(count, blocks, 1, 1, lanes).movedim(0, batch)


def _read_at_indices(
    call: Call, maps: Sequence[Tensor], indices: Tensor, boxes: Tensor, batch_indices: Tensor | None
) -> Tensor:
    """What a max RoIPool gives on `maps` if its winners are those in `indices`."""
    batch, _, spatial = call.axes()
    axes, front = (batch, spatial, spatial + 1), (0, 1, 2)
    maps = [level.movedim(axes, front) for level in maps]  # N, H, W, then the channel axes
    indices = indices.movedim(axes, front)
    # Pooling maps that hold their own number tells the level and image of each bin.
    starts: list[int] = []
    numbered, pixels = [], 0
    for level in maps:
        images, height, width = level.shape[:3]
        numbers = torch.arange(images, device=level.device) + len(starts)
        numbers = numbers.to(torch.promote_types(level.dtype, torch.float32))
        numbered.append(numbers.view(-1, 1, 1, 1).expand(-1, height, width, 1))
        starts += [pixels + image * height * width for image in range(images)]
        pixels += images * height * width
    if boxes.ndim == 5:
        boxes = boxes.movedim(batch, 0)
    plain = call._replace(layout="NHWC", channels=None)
    (numbers,) = run(plain, numbered, boxes.detach(), batch_indices)
    rows = torch.tensor(starts, device=indices.device)[numbers.long()] + indices.flatten(3)
    table = torch.cat([level.reshape(-1, rows.shape[3]) for level in maps])
    values = table.gather(0, rows.clamp(min=0).flatten(0, 2)).view(indices.shape)
    return values.masked_fill(indices < 0, 0).movedim(front, axes)
