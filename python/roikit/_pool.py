"""RoIPool and precise pooling: each bin covers an area of the map."""

from collections.abc import Sequence
from typing import Any, Unpack

from ._call import backward, forward
from ._core import operator
from ._types import Array, Boxes, Convention, Options, PerAxis, PoolMode, Shape, Wrt


def roi_pool(
    input: Array,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    *,
    mode: PoolMode = "max",
    convention: Convention = "torchvision",
    return_indices: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Pools [N,C,H,W] maps into [K,C,Ph,Pw] patches, one for each box (n, x1, y1, x2, y2).

    Boxes and bins are rounded to whole pixels. `return_indices` returns a pair: the patches, and
    the int32 position h * W + w of each maximum, or -1 for an empty bin. mode="avg" needs
    convention="megengine"; mode="bilinear" needs convention="openvino" and normalised boxes.
    """
    op = operator("roi_pool", convention, mode, spatial_scale)
    return forward(op, input, boxes, output_size, options, return_indices)


def roi_pool_backward(
    grad: Array,
    boxes: Boxes,
    input_shape: Shape,
    spatial_scale: float = 1.0,
    *,
    mode: PoolMode = "max",
    convention: Convention = "torchvision",
    indices: Array | None = None,
    input: Array | None = None,
    wrt: Wrt = "input",
    **options: Unpack[Options],
) -> Any:
    """The gradient of roi_pool's input, given that of its result.

    mode="max" needs the forward call's `indices`. With mode="bilinear", `input` and wrt="boxes",
    the result is the gradient of the boxes instead.
    """
    op = operator("roi_pool", convention, mode, spatial_scale)
    return backward(op, grad, boxes, input_shape, options, input, indices, wrt)


def multiscale_roi_pool(
    inputs: Sequence[Array],
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scales: Sequence[float],
    *,
    mode: PoolMode = "max",
    convention: Convention = "torchvision",
    canonical_scale: float | None = None,
    canonical_level: int | None = None,
    return_indices: bool = False,
    **options: Unpack[Options],
) -> Any:
    """roi_pool over a feature pyramid; levels are chosen as in multiscale_roi_align."""
    op = operator(
        "multiscale_roi_pool",
        convention,
        mode,
        spatial_scales,
        canonical_scale=canonical_scale,
        canonical_level=canonical_level,
    )
    return forward(op, inputs, boxes, output_size, options, return_indices)


def multiscale_roi_pool_backward(
    grad: Array,
    boxes: Boxes,
    input_shapes: Sequence[Shape],
    spatial_scales: Sequence[float],
    *,
    mode: PoolMode = "max",
    convention: Convention = "torchvision",
    canonical_scale: float | None = None,
    canonical_level: int | None = None,
    indices: Array | None = None,
    **options: Unpack[Options],
) -> list[Array]:
    """A list of the gradients of the maps. mode="max" needs the forward call's `indices`."""
    op = operator(
        "multiscale_roi_pool",
        convention,
        mode,
        spatial_scales,
        canonical_scale=canonical_scale,
        canonical_level=canonical_level,
    )
    return backward(op, grad, boxes, input_shapes, options, indices=indices)


def ps_roi_pool(
    input: Array,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    *,
    convention: Convention = "torchvision",
    **options: Unpack[Options],
) -> Array:
    """Position-sensitive average RoIPool; channels are read as in ps_roi_align."""
    op = operator("ps_roi_pool", convention, "avg", spatial_scale)
    return forward(op, input, boxes, output_size, options)


def ps_roi_pool_backward(
    grad: Array,
    boxes: Boxes,
    input_shape: Shape,
    spatial_scale: float = 1.0,
    *,
    convention: Convention = "torchvision",
    **options: Unpack[Options],
) -> Array:
    """The gradient of ps_roi_pool's input, given that of its result."""
    op = operator("ps_roi_pool", convention, "avg", spatial_scale)
    return backward(op, grad, boxes, input_shape, options)


def precise_roi_pool(
    input: Array,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    *,
    convention: Convention = "torchvision",
    **options: Unpack[Options],
) -> Array:
    """The exact mean of the bilinearly interpolated map over each bin, with no sampling."""
    op = operator("precise_roi_pool", convention, "avg", spatial_scale)
    return forward(op, input, boxes, output_size, options)


def precise_roi_pool_backward(
    grad: Array,
    boxes: Boxes,
    input_shape: Shape,
    spatial_scale: float = 1.0,
    *,
    convention: Convention = "torchvision",
    input: Array | None = None,
    wrt: Wrt = "input",
    **options: Unpack[Options],
) -> Any:
    """The gradient of precise_roi_pool's input or, with `input` and wrt="boxes", of its boxes."""
    op = operator("precise_roi_pool", convention, "avg", spatial_scale)
    return backward(op, grad, boxes, input_shape, options, input, None, wrt)
