"""A plain NumPy statement of what each operator computes. It shares no code with the library.

The functions take the arguments of roikit's own, with maps always NCHW (crop_and_resize's too) and
boxes as one array, and return a `Pooling`:

    pooling = reference.roi_align(features, boxes, 7, 0.25, 2, True)
    pooling.output(), pooling.map_gradient(grad), pooling.box_gradient(grad)

Coordinates are float32, or float64 for float64 maps. Sums and results are float64. Boxes must be
good: nothing is checked.
"""

import numpy as np

from . import align, crop, pool, pyramid
from .patches import PositionSensitive
from .pooling import Pooling


def _per_axis(value, rank):
    return tuple(np.broadcast_to(value, rank).tolist())


def _coordinates(boxes, features):
    return np.asarray(boxes).astype(np.float64 if features.dtype == np.float64 else np.float32)


def _area(boxes):
    return (boxes[:, 3] - boxes[:, 1]) * (boxes[:, 4] - boxes[:, 2])


def _upright(bins, scales, ratio, aligned, rules, mode="avg", half_pixel="after_scale"):
    rules, rank = align.with_alignment(rules, aligned, half_pixel), len(bins)
    ratios = _per_axis(rules.ratio if ratio is None else ratio, rank)
    return lambda box, level, size: align.upright(
        box, _per_axis(scales[level], rank), size, bins, ratios, rules, mode
    )


def _rotated(bins, scales, ratio, aligned, convention, clockwise=False):
    rules = align.CONVENTIONS[convention]
    rules = align.with_alignment(rules, aligned is None or aligned, "after_scale")
    ratios = _per_axis(ratio or 0, 2)
    return lambda box, level, size: align.rotated(
        box, scales[level], size, bins, ratios, rules, convention == "detectron2", clockwise
    )


def _ranges(bins, scales, mode, convention, **options):
    return lambda box, level, size: pool.ranges(
        box, scales[level], size, bins, mode, convention, **options
    )


def _position_sensitive(input, boxes, bins, plain):
    def describe(*box):
        patch = plain(*box)
        return patch and PositionSensitive(patch)

    channels = input.shape[1] // (bins[0] * bins[1])
    return Pooling(input, _coordinates(boxes, input), bins, describe, channels=channels)


def roi_align(
    input,
    boxes,
    output_size,
    spatial_scale=1.0,
    sampling_ratio=None,
    aligned=None,
    *,
    convention="torchvision",
    **options,
):
    bins = _per_axis(output_size, input.ndim - 2)
    if aligned is None and len(bins) != 2:
        aligned = True
    rules = align.CONVENTIONS[convention]
    describe = _upright(bins, [spatial_scale], sampling_ratio, aligned, rules, **options)
    return Pooling(input, _coordinates(boxes, input), bins, describe)


roi_align_1d = roi_align_3d = roi_align


def multiscale_roi_align(
    inputs,
    boxes,
    output_size,
    spatial_scales,
    sampling_ratio=None,
    aligned=None,
    *,
    convention="torchvision",
    canonical_scale=None,
    canonical_level=None,
    **options,
):
    bins, boxes = _per_axis(output_size, 2), _coordinates(boxes, inputs[0])
    rules = align.OPENVINO_PYRAMID if convention == "openvino" else align.CONVENTIONS[convention]
    levels = pyramid.levels(
        _area(boxes), spatial_scales, convention, canonical_scale, canonical_level
    )
    describe = _upright(bins, spatial_scales, sampling_ratio, aligned, rules, **options)
    return Pooling(inputs, boxes, bins, describe, levels)


def roi_align_rotated(
    input, boxes, output_size, spatial_scale=1.0, sampling_ratio=None, aligned=None, **options
):
    bins = _per_axis(output_size, 2)
    describe = _rotated(bins, [spatial_scale], sampling_ratio, aligned, **options)
    return Pooling(input, _coordinates(boxes, input), bins, describe)


def multiscale_roi_align_rotated(
    inputs,
    boxes,
    output_size,
    spatial_scales,
    sampling_ratio=None,
    aligned=None,
    *,
    convention,
    clockwise=False,
    **canonical,
):
    bins, boxes = _per_axis(output_size, 2), _coordinates(boxes, inputs[0])
    levels = pyramid.levels(boxes[:, 3] * boxes[:, 4], spatial_scales, convention, **canonical)
    describe = _rotated(bins, spatial_scales, sampling_ratio, aligned, convention, clockwise)
    return Pooling(inputs, boxes, bins, describe, levels)


def ps_roi_align(
    input, boxes, output_size, spatial_scale=1.0, sampling_ratio=None, convention=None
):
    bins = _per_axis(output_size, 2)
    plain = _upright(bins, [spatial_scale], sampling_ratio, True, align.Rules())
    return _position_sensitive(input, boxes, bins, plain)


def roi_pool(input, boxes, output_size, spatial_scale=1.0, *, mode="max", convention="torchvision"):
    bins = _per_axis(output_size, 2)

    def bilinear(box, level, size):
        return crop.crop(box, size, bins, mode, pin_last=True)

    describe = bilinear if mode == "bilinear" else _ranges(bins, [spatial_scale], mode, convention)
    return Pooling(input, _coordinates(boxes, input), bins, describe)


def multiscale_roi_pool(
    inputs, boxes, output_size, spatial_scales, *, mode="max", convention="torchvision", **canonical
):
    bins, boxes = _per_axis(output_size, 2), _coordinates(boxes, inputs[0])
    levels = pyramid.levels(_area(boxes), spatial_scales, convention, **canonical)
    return Pooling(inputs, boxes, bins, _ranges(bins, spatial_scales, mode, convention), levels)


def ps_roi_pool(input, boxes, output_size, spatial_scale=1.0, convention=None):
    bins = _per_axis(output_size, 2)
    plain = _ranges(bins, [spatial_scale], "avg", "torchvision", position_sensitive=True)
    return _position_sensitive(input, boxes, bins, plain)


def precise_roi_pool(input, boxes, output_size, spatial_scale=1.0, convention=None):
    bins = _per_axis(output_size, 2)

    def describe(box, level, size):
        return pool.precise(box, spatial_scale, size, bins)

    return Pooling(input, _coordinates(boxes, input), bins, describe)


def crop_and_resize(
    image, boxes, box_indices, crop_size, method="bilinear", extrapolation_value=0.0
):
    bins = _per_axis(crop_size, 2)

    def describe(box, level, size):
        return crop.crop(box[[1, 0, 3, 2]], size, bins, method, extrapolation_value)

    rows = _coordinates(np.column_stack([box_indices, boxes]), image)
    return Pooling(image, rows, bins, describe, y_first=True)
