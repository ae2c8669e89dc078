"""The derivatives of a call, and the derivatives of those."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from .. import _core
from .._torch_arrays import DISPATCHER
from ._call import AXES, BACKWARD, BOX_BACKWARD, FORWARD, OPERATORS, Call
from ._eager import is_plain, is_profiling
from ._kernels import compute

Kernel: TypeAlias = Callable[[Call, Sequence[Tensor], Tensor, Tensor | None], list[Tensor]]


def run(
    call: Call, operands: Sequence[Tensor], boxes: Tensor, batch_indices: Tensor | None
) -> list[Tensor]:
    """The results of a call, with autograd, by the shortest route that is open."""
    tensors = (*operands, boxes) if batch_indices is None else (*operands, boxes, batch_indices)
    if is_plain(tensors) and not is_profiling():  # a profile shows what the dispatcher runs
        return run_plain(call, operands, boxes, batch_indices)
    return call.dispatch(operands, boxes, batch_indices)


def run_plain(
    call: Call, operands: Sequence[Tensor], boxes: Tensor, batch_indices: Tensor | None
) -> list[Tensor]:
    """`run` for tensors that are known to be plain."""
    if (
        operands[0].requires_grad
        and len(operands) == 1
        and call.direction == FORWARD
        and not (boxes.requires_grad or call.return_indices)
        and torch.is_grad_enabled()
    ):
        return [_apply_to_one_map(operands[0], boxes, (call, batch_indices))]
    return record(compute, call, operands, boxes, batch_indices)


def record(
    kernel: Kernel,
    call: Call,
    operands: Sequence[Tensor],
    boxes: Tensor,
    batch_indices: Tensor | None,
) -> list[Tensor]:
    """Runs the kernel, as a node of the autograd graph if one is needed."""
    needed = torch.is_grad_enabled() and torch._C._any_requires_grad(*operands, boxes)
    # Under forward-mode autograd the node refuses tangents, which would else be lost in silence.
    if not needed and forward_ad._current_level < 0:
        return kernel(call, operands, boxes, batch_indices)
    if not torch._C._are_functorch_transforms_active():
        return list(RoikitOp.apply(*operands, boxes, batch_indices, call, kernel))

    def for_outer_transforms(*arguments: Any) -> list[Tensor]:
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            return kernel(*arguments)

    with enable_single_level_autograd_function():
        return list(RoikitOp.apply(*operands, boxes, batch_indices, call, for_outer_transforms))


class RoikitOp(torch.autograd.function._SingleLevelFunction):
    """Unlike autograd.Function, this base class works inside the dispatcher under torch.func."""

    apply: ClassVar[Callable[..., tuple[Tensor, ...]]]

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, ...]:
        *operands, boxes, batch_indices, call, kernel = arguments
        ctx.set_materialize_grads(False)
        wants_boxes = call.box_gradients and boxes.requires_grad
        if wants_boxes and call.name + BOX_BACKWARD not in OPERATORS:
            raise ValueError(f"{call.name} has no box_gradients")
        if wants_boxes and call.mode == "max":
            raise ValueError("mode='max' has no box_gradients")
        if call.direction != FORWARD:
            ctx.facts = call, len(operands), wants_boxes
            ctx.save_for_backward(boxes, batch_indices, *operands)
            return tuple(kernel(call, operands, boxes, batch_indices))
        maps = operands[: call.levels()] if call.tangent else operands
        shapes = [level.shape for level in maps]
        ctx.facts = call, len(operands), wants_boxes, shapes, call.is_channels_last(maps[0])
        if call.has_indices():
            indexed = call if call.return_indices else call._replace(return_indices=True)
            patches, indices = kernel(indexed, operands, boxes, batch_indices)
            ctx.save_for_backward(boxes, batch_indices, indices)
            return (patches, indices) if call.return_indices else (patches,)
        if call.mode == "max" or wants_boxes:
            ctx.save_for_backward(boxes, batch_indices, *maps)
        else:
            ctx.save_for_backward(boxes, batch_indices)
        return tuple(kernel(call, operands, boxes, batch_indices))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        results: list[Tensor | None] = []
        if any(grad is not None for grad in grads):
            direction = ctx.facts[0].direction
            if direction == BOX_BACKWARD:
                raise NotImplementedError("the gradient of the boxes has no derivative in roikit")
            results = (_through_forward if direction == FORWARD else _through_backward)(ctx, grads)
        return (*results, *[None] * (len(ctx.needs_input_grad) - len(results)))

    @staticmethod
    def _compiled_autograd_key(ctx: Any) -> tuple[int]:
        return (ctx._autograd_function_id,)  # as autograd.Function has it


class RoikitMapOp(RoikitOp):
    """The commonest case, one map and one result, which takes a small call a sixth less time."""

    @staticmethod
    def forward(ctx: Any, level: Tensor, boxes: Tensor, rest: tuple[Call, Any]) -> Any:
        call, batch_indices = rest
        last = call.is_channels_last(level)
        ctx.facts = call, 1, False, (level.shape,), last
        is_max = call.mode == "max"
        indexed = is_max and call.has_indices()
        results = _core.compute(call, DISPATCHER, (level,), boxes, batch_indices, last, indexed)
        if is_max:
            ctx.save_for_backward(boxes, batch_indices, results[1] if indexed else level)
        else:
            ctx.save_for_backward(boxes, batch_indices)
        return results[0]


_apply_to_one_map: Callable[..., Any] = RoikitMapOp.apply


def _through_forward(ctx: Any, grads: Sequence[Any]) -> list[Tensor | None]:
    boxes, batch_indices, *kept = ctx.saved_tensors
    call, operand_count, wants_boxes, shapes, channels_last = ctx.facts
    call = call._replace(
        direction=BACKWARD,
        sizes=[size for shape in shapes for size in shape],
        channels_last=channels_last,
        return_indices=False,
        tangent=False,
    )
    results: list[Tensor | None] = [None] * operand_count
    if any(ctx.needs_input_grad[:operand_count]):
        winners = kept if call.mode == "max" else ()
        results[-call.levels() :] = run(call, [grads[0], *winners], boxes, batch_indices)
    if wants_boxes:
        results.append(_box_gradient(call, [grads[0], *kept], boxes, batch_indices))
    return results


def _through_backward(ctx: Any, grads: Sequence[Tensor | None]) -> list[Tensor | None]:
    """The backward pass is linear in its first operand, and its transpose is the forward pass."""
    boxes, batch_indices, grad, *winners = ctx.saved_tensors
    call, operand_count, wants_boxes = ctx.facts
    maps = [
        grad.new_zeros(shape) if level is None else level
        for level, shape in zip(grads, call.shapes(), strict=True)
    ]
    spatial = call.axes()[2]
    size = grad.shape[spatial : spatial + AXES[call.name]]
    forward = call._replace(direction=FORWARD, sizes=size, extrapolation_value=0.0)
    results: list[Tensor | None] = [None] * operand_count
    if ctx.needs_input_grad[0]:
        if call.has_indices():
            results[0] = _read_at_indices(forward, maps, winners[0], boxes, batch_indices)
        else:
            forward = forward._replace(tangent=bool(winners))
            (results[0],) = run(forward, [*winners, *maps], boxes, batch_indices)
    if wants_boxes:
        results.append(_box_gradient(call, [grad, *maps], boxes, batch_indices))
    return results


def _box_gradient(
    call: Call, operands: Sequence[Tensor], boxes: Tensor, batch_indices: Tensor | None
) -> Tensor:
    (rows,) = run(call._replace(direction=BOX_BACKWARD), operands, boxes, batch_indices)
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
