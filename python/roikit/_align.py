"""RoIAlign: each bin is the mean or the maximum of interpolated samples."""

from collections.abc import Sequence
from typing import Any, Unpack

from ._call import backward, forward
from ._core import operator
from ._types import AlignMode, Array, Boxes, Convention, HalfPixel, Options, PerAxis, Shape, Wrt


def roi_align(
    input: Array,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    mode: AlignMode = "avg",
    convention: Convention = "torchvision",
    half_pixel: HalfPixel = "after_scale",
    **options: Unpack[Options],
) -> Array:
    """Pools [N,C,H,W] maps into [K,C,Ph,Pw] patches, one for each box (n, x1, y1, x2, y2).

    A box is multiplied by `spatial_scale` and cut into `output_size` bins. Each bin takes
    `sampling_ratio` bilinear samples along each axis, or one for each pixel if that is 0 or less.
    `aligned=True` puts pixel centres at half-integers, in the way that `half_pixel` names. None
    means the convention's own default. roikit.Options describes the other keywords.
    """
    op = operator("roi_align", convention, mode, spatial_scale, sampling_ratio, aligned, half_pixel)
    return forward(op, input, boxes, output_size, options)


def roi_align_backward(
    grad: Array,
    boxes: Boxes,
    input_shape: Shape,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    mode: AlignMode = "avg",
    convention: Convention = "torchvision",
    half_pixel: HalfPixel = "after_scale",
    input: Array | None = None,
    wrt: Wrt = "input",
    **options: Unpack[Options],
) -> Any:
    """The gradient of roi_align's input, given that of its result.

    mode="max" needs the forward call's `input`. With `input` and wrt="boxes", the result is the
    gradient of the boxes instead.
    """
    op = operator("roi_align", convention, mode, spatial_scale, sampling_ratio, aligned, half_pixel)
    return backward(op, grad, boxes, input_shape, options, input, None, wrt)


def multiscale_roi_align(
    inputs: Sequence[Array],
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scales: Sequence[float],
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    mode: AlignMode = "avg",
    convention: Convention = "torchvision",
    half_pixel: HalfPixel = "after_scale",
    canonical_scale: float | None = None,
    canonical_level: int | None = None,
    **options: Unpack[Options],
) -> Array:
    """roi_align over a feature pyramid, finest map first. Rows keep the boxes' order.

    A box whose side is `canonical_scale` goes to `canonical_level`, and each doubling moves it one
    level up. Both default to the convention's own.
    """
    op = operator(
        "multiscale_roi_align",
        convention,
        mode,
        spatial_scales,
        sampling_ratio,
        aligned,
        half_pixel,
        False,
        canonical_scale,
        canonical_level,
    )
    return forward(op, inputs, boxes, output_size, options)


def multiscale_roi_align_backward(
    grad: Array,
    boxes: Boxes,
    input_shapes: Sequence[Shape],
    spatial_scales: Sequence[float],
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    mode: AlignMode = "avg",
    convention: Convention = "torchvision",
    half_pixel: HalfPixel = "after_scale",
    canonical_scale: float | None = None,
    canonical_level: int | None = None,
    inputs: Sequence[Array] | None = None,
    wrt: Wrt = "input",
    **options: Unpack[Options],
) -> Any:
    """A list of the gradients of the maps; the keywords are roi_align_backward's."""
    op = operator(
        "multiscale_roi_align",
        convention,
        mode,
        spatial_scales,
        sampling_ratio,
        aligned,
        half_pixel,
        False,
        canonical_scale,
        canonical_level,
    )
    return backward(op, grad, boxes, input_shapes, options, inputs, None, wrt)


def ps_roi_align(
    input: Array,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    *,
    convention: Convention = "torchvision",
    **options: Unpack[Options],
) -> Array:
    """Position-sensitive RoIAlign: bin b of output channel c reads input channel c * Ph * Pw + b.

    The result is [K, C / (Ph * Pw), Ph, Pw]. Boxes are always aligned.
    """
    op = operator("ps_roi_align", convention, "avg", spatial_scale, sampling_ratio)
    return forward(op, input, boxes, output_size, options)


def ps_roi_align_backward(
    grad: Array,
    boxes: Boxes,
    input_shape: Shape,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    *,
    convention: Convention = "torchvision",
    **options: Unpack[Options],
) -> Array:
    """The gradient of ps_roi_align's input, given that of its result."""
    op = operator("ps_roi_align", convention, "avg", spatial_scale, sampling_ratio)
    return backward(op, grad, boxes, input_shape, options)


def roi_align_1d(
    input: Array,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    mode: AlignMode = "avg",
    convention: Convention = "torchvision",
    half_pixel: HalfPixel = "after_scale",
    **options: Unpack[Options],
) -> Array:
    """roi_align over [N,C,W] sequences, with boxes (n, x1, x2). Aligned by default."""
    op = operator(
        "roi_align_1d", convention, mode, spatial_scale, sampling_ratio, aligned, half_pixel
    )
    return forward(op, input, boxes, output_size, options)


def roi_align_1d_backward(
    grad: Array,
    boxes: Boxes,
    input_shape: Shape,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    mode: AlignMode = "avg",
    convention: Convention = "torchvision",
    half_pixel: HalfPixel = "after_scale",
    input: Array | None = None,
    wrt: Wrt = "input",
    **options: Unpack[Options],
) -> Any:
    """The gradient of roi_align_1d's input; the keywords are roi_align_backward's."""
    op = operator(
        "roi_align_1d", convention, mode, spatial_scale, sampling_ratio, aligned, half_pixel
    )
    return backward(op, grad, boxes, input_shape, options, input, None, wrt)


def roi_align_3d(
    input: Array,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float | Sequence[float] = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    mode: AlignMode = "avg",
    convention: Convention = "torchvision",
    half_pixel: HalfPixel = "after_scale",
    **options: Unpack[Options],
) -> Array:
    """roi_align over [N,C,D,H,W] volumes, with boxes (n, x1, y1, z1, x2, y2, z2).

    Aligned by default. Sizes, ratios and scales per axis are in array order: (d, h, w).
    """
    op = operator(
        "roi_align_3d", convention, mode, spatial_scale, sampling_ratio, aligned, half_pixel
    )
    return forward(op, input, boxes, output_size, options)


def roi_align_3d_backward(
    grad: Array,
    boxes: Boxes,
    input_shape: Shape,
    spatial_scale: float | Sequence[float] = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    mode: AlignMode = "avg",
    convention: Convention = "torchvision",
    half_pixel: HalfPixel = "after_scale",
    input: Array | None = None,
    wrt: Wrt = "input",
    **options: Unpack[Options],
) -> Any:
    """The gradient of roi_align_3d's input; the keywords are roi_align_backward's."""
    op = operator(
        "roi_align_3d", convention, mode, spatial_scale, sampling_ratio, aligned, half_pixel
    )
    return backward(op, grad, boxes, input_shape, options, input, None, wrt)
