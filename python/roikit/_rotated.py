"""RoIAlign of rotated boxes."""

from collections.abc import Sequence
from typing import Unpack

from ._call import backward, forward
from ._core import operator
from ._types import Array, Boxes, Convention, HalfPixel, Options, PerAxis, Shape


def roi_align_rotated(
    input: Array,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    convention: Convention,
    clockwise: bool = False,
    half_pixel: HalfPixel = "after_scale",
    **options: Unpack[Options],
) -> Array:
    """roi_align of boxes (n, centre x, centre y, width, height, angle).

    The convention sets the angle's unit: degrees for "detectron2", radians for "mmcv" and
    "openvino". A positive angle turns the box anticlockwise on the screen, unless `clockwise`.
    """
    op = operator(
        "roi_align_rotated",
        convention,
        "avg",
        spatial_scale,
        sampling_ratio,
        aligned,
        half_pixel,
        clockwise,
    )
    return forward(op, input, boxes, output_size, options)


def roi_align_rotated_backward(
    grad: Array,
    boxes: Boxes,
    input_shape: Shape,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    convention: Convention,
    clockwise: bool = False,
    half_pixel: HalfPixel = "after_scale",
    **options: Unpack[Options],
) -> Array:
    """The gradient of roi_align_rotated's input, given that of its result."""
    op = operator(
        "roi_align_rotated",
        convention,
        "avg",
        spatial_scale,
        sampling_ratio,
        aligned,
        half_pixel,
        clockwise,
    )
    return backward(op, grad, boxes, input_shape, options)


def multiscale_roi_align_rotated(
    inputs: Sequence[Array],
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scales: Sequence[float],
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    convention: Convention,
    clockwise: bool = False,
    half_pixel: HalfPixel = "after_scale",
    canonical_scale: float | None = None,
    canonical_level: int | None = None,
    **options: Unpack[Options],
) -> Array:
    """roi_align_rotated over a feature pyramid; levels are chosen as in multiscale_roi_align."""
    op = operator(
        "multiscale_roi_align_rotated",
        convention,
        "avg",
        spatial_scales,
        sampling_ratio,
        aligned,
        half_pixel,
        clockwise,
        canonical_scale,
        canonical_level,
    )
    return forward(op, inputs, boxes, output_size, options)


def multiscale_roi_align_rotated_backward(
    grad: Array,
    boxes: Boxes,
    input_shapes: Sequence[Shape],
    spatial_scales: Sequence[float],
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    convention: Convention,
    clockwise: bool = False,
    half_pixel: HalfPixel = "after_scale",
    canonical_scale: float | None = None,
    canonical_level: int | None = None,
    **options: Unpack[Options],
) -> list[Array]:
    """A list of the gradients of the maps, given that of the result."""
    op = operator(
        "multiscale_roi_align_rotated",
        convention,
        "avg",
        spatial_scales,
        sampling_ratio,
        aligned,
        half_pixel,
        clockwise,
        canonical_scale,
        canonical_level,
    )
    return backward(op, grad, boxes, input_shapes, options)
