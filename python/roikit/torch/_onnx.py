"""Export of a call to ONNX's standard nodes, through either of PyTorch's exporters."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _core
from ._call import AXES, FORWARD, Call
from ._routes import is_tracing

# From the enums of roikit.h.
_ONNX_MODES = {0: "avg", 3: "max"}  # ROIKIT_REDUCE_AVG, ROIKIT_REDUCE_TAP_MAX
_BORDER_CLAMP = 0
_EDGES_MULTIPLIED = 0

_ALIGNS = ("roi_align", "multiscale_roi_align", "ps_roi_align", "roi_align_1d")


def standard_nodes(
    call: Call, maps: Sequence[Tensor], boxes: Tensor, batch_indices: Tensor | None
) -> Tensor:
    rule = _core.describe(call)
    obstacle = _obstacle(call, rule, maps[0], boxes)
    if obstacle:
        raise NotImplementedError(f"{call.name}: no standard ONNX node has {obstacle}")
    if call.layout == "NHWC":
        maps = [level.movedim(level.ndim - 1, 1) for level in maps]
    if batch_indices is None:
        indexed = boxes.shape[1] > 2 * AXES[call.name]
        batch_indices = boxes[:, 0] if indexed else torch.zeros_like(boxes[:, 0])
        boxes = boxes[:, 1:] if indexed else boxes
    if len(maps) == 1:
        patches = _pool(call, rule, maps[0], boxes, batch_indices, call.scales[0])
    else:
        # The graph has the shape of torchvision's, which roikit.onnx fuses back into one call.
        levels = _levels(rule["pyramid"], call.scales, boxes)
        patches = maps[0].new_zeros((boxes.shape[0], maps[0].shape[1], *call.sizes))
        for number, (level, scale) in enumerate(zip(maps, call.scales, strict=True)):
            rows = torch.where(levels == number)[0]
            part = _pool(call, rule, level, boxes[rows], batch_indices[rows], scale)
            patches = patches.scatter(0, rows.view(-1, 1, 1, 1).expand_as(part), part)
    return patches.movedim(1, patches.ndim - 1) if call.layout == "NHWC" else patches


def _obstacle(call: Call, rule: dict[str, Any], like: Tensor, boxes: Tensor) -> str | None:
    if call.direction != FORWARD or call.return_indices:
        return "gradients or indices"
    if call.layout.endswith("c") or boxes.ndim != 2 or not like.is_floating_point():
        return "blocked layouts, packed boxes or 8-bit maps"
    if call.name in _ALIGNS:
        height, width = (max(rule["sampling_ratio"][i], 0) for i in (AXES[call.name] - 1, 0))
        if height != width:
            return "a sampling ratio per axis"
        same = rule["reduce"] in _ONNX_MODES and rule["border"] == _BORDER_CLAMP
    elif call.has_indices():
        same = rule["edges"] == _EDGES_MULTIPLIED and not rule["round_half_up"]
    else:
        return "this operator" if call.name != "roi_pool" else f"mode {call.mode!r}"
    if not same or rule["pyramid"]["drop_empty"]:
        return f"the numbers of mode {call.mode!r} in the convention {call.convention!r}"
    return None


def _levels(pyramid: dict[str, Any], scales: Sequence[float], boxes: Tensor) -> Tensor:
    first, last = 0, len(scales) - 1
    if pyramid["levels_from_scales"]:
        first, last = int(-math.log2(scales[0])), int(-math.log2(scales[-1]))
    area = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    size = area.sqrt() / pyramid["canonical_size"]
    if pyramid["inner_epsilon"]:
        size = size + pyramid["inner_epsilon"]
    level = pyramid["canonical_level"] + size.log2() + pyramid["outer_epsilon"]
    levels: Tensor = level.floor().clamp(first, last).long() - first
    return levels


def _pool(
    call: Call, rule: dict[str, Any], level: Tensor, boxes: Tensor, images: Tensor, scale: float
) -> Tensor:
    """The patches of one map."""
    boxes = boxes.to(level.dtype)
    sizes = [int(size) for size in call.sizes]
    if call.has_indices():
        rois = torch.cat([images.to(level.dtype)[:, None], boxes], 1)
        attributes = {"pooled_shape": sizes, "spatial_scale": float(scale)}
        return _node("MaxRoiPool", [level, rois], sizes, attributes)

    # ONNX ties the shift to the least size; any other shift is applied to the boxes.
    grows = rule["min_size"] == 1
    shift = rule["shift_before"] + (rule["shift_after"] + (0 if grows else 0.5)) / scale
    if shift:
        boxes = boxes + shift
    if call.name == "roi_align_1d":  # a map one pixel high, under boxes one pixel high
        top = torch.zeros_like(boxes[:, 0])
        boxes = torch.stack([boxes[:, 0], top, boxes[:, 1], top + 1 / scale], 1)
        level, sizes = level.unsqueeze(2), [1, *sizes]
    attributes = {
        "coordinate_transformation_mode": "output_half_pixel" if grows else "half_pixel",
        "mode": _ONNX_MODES[rule["reduce"]],
        "output_height": sizes[0],
        "output_width": sizes[1],
        "sampling_ratio": max(rule["sampling_ratio"][0], 0),
        "spatial_scale": float(scale),
    }
    patches = _node("RoiAlign", [level, boxes, images.long()], sizes, attributes)
    if call.name == "ps_roi_align":  # of the channels for bin b, keep bin b
        bins = sizes[0] * sizes[1]
        channels = level.shape[1] // bins
        kept = patches.reshape(-1, channels, bins * bins)[:, :, :: bins + 1]
        return kept.reshape(-1, channels, *sizes)
    return patches.flatten(2) if call.name == "roi_align_1d" else patches


def _node(kind: str, inputs: list[Tensor], sizes: list[int], attributes: dict[str, Any]) -> Tensor:
    level, boxes = inputs[:2]
    if is_tracing():
        traced: Tensor = _TracedNode.apply(kind, sizes, attributes, *inputs)
        return traced
    shape = (boxes.shape[0], level.shape[1], *sizes)
    return torch.onnx.ops.symbolic(kind, inputs, attributes, dtype=level.dtype, shape=shape)


class _TracedNode(torch.autograd.Function):
    """A node for the TorchScript exporter, which keeps the shape of the result and no values."""

    @staticmethod
    def forward(ctx: Any, kind: str, sizes: list[int], attributes: Any, *inputs: Tensor) -> Tensor:
        level, boxes = inputs[:2]
        return level.new_zeros((boxes.shape[0], level.shape[1], *sizes))

    @staticmethod
    def symbolic(graph: Any, kind: str, sizes: list[int], attributes: Any, *inputs: Any) -> Any:
        suffixes = {str: "s", float: "f", int: "i", list: "i"}
        typed = {f"{name}_{suffixes[type(value)]}": value for name, value in attributes.items()}
        if graph.opset < 16 and typed.pop("coordinate_transformation_mode_s", "") == "half_pixel":
            raise NotImplementedError("an aligned RoIAlign needs ONNX opset 16 or later")
        return graph.op(kind, *inputs, **typed)
