"""RoIPool over pixel ranges, and precise pooling."""

import numpy as np

from .patches import ABSENT, SampleMaximum, Taps, WeightedSum, grid

EDGES = {"openvino": "exact", "mnn": "accumulated", "mmcv": "free"}


def round_half_away(values):
    whole = np.trunc(values)
    return (whole + np.sign(values) * (np.abs(values - whole) >= 0.5)).astype(np.int64)


def bin_edges(ends, scale, bins, convention, inclusive):
    """Each bin's first pixel and the one after its last, before clipping."""
    real, edges = ends.dtype.type, EDGES.get(convention, "multiplied")
    p = np.arange(bins + 1)
    if edges == "free":
        start, end = ends[0] * real(scale), (ends[1] + real(1)) * real(scale)
        if end <= start:
            return np.zeros(bins), np.zeros(bins)
        at = p.astype(real) * ((end - start) / real(bins)) + start
        return np.floor(at[:-1]), np.ceil(at[1:])

    scaled = ends * real(scale)
    start, end = np.floor(scaled + real(0.5)) if convention == "tvm" else round_half_away(scaled)
    start, length = int(start), max(int(end) - int(start) + inclusive, 1)
    if edges == "exact":
        return start + p[:-1] * length // bins, start - (-p[1:] * length // bins)
    size = real(length) / real(bins)
    at = np.cumsum(size * (p > 0), dtype=real) if edges == "accumulated" else p.astype(real) * size
    at = at.astype(np.float64)
    return start + np.floor(at[:-1]), start + np.ceil(at[1:])


def range_taps(edges, limit, mode):
    low, high = (np.clip(edge, 0, limit).astype(np.int64)[:, None, None] for edge in edges)
    pixels = low + np.arange(max((high - low).max(), 1))[:, None]
    if mode == "avg":
        weights = np.ones(pixels.shape) / np.maximum(high - low, 1)
        return Taps(np.where(pixels < high, pixels, ABSENT), weights)
    # Short bins repeat their last pixel, which cannot change a maximum.
    pixels = np.where(low < high, np.minimum(pixels, high - 1), ABSENT)
    return Taps(pixels, np.ones(pixels.shape))


def ranges(box, scale, size, bins, mode, convention, position_sensitive=False):
    inset = int(position_sensitive)
    axes = [
        range_taps(bin_edges(ends, scale, p, convention, 1 - inset), length - inset, mode)
        for ends, length, p in zip((box[1::2], box[0::2]), size, bins, strict=True)
    ]
    return WeightedSum(axes) if mode == "avg" else SampleMaximum(*grid(axes, size))


def hat(t):
    return np.maximum(0, 1 - np.abs(t))


def hat_integral(low, high):
    """By the trapezoid rule, which is exact on each of the hat's two flanks."""
    total = 0
    for flank in ((-1, 0), (0, 1)):
        a, b = np.clip(low, *flank), np.clip(high, *flank)
        total = total + (b - a) * (hat(a) + hat(b)) / 2
    return total


def precise_taps(ends, scale, size, bins):
    real = ends.dtype.type
    start, end = ends * real(scale)
    width = max(end - start, real(0)) / real(bins)
    if width == 0:
        return None
    p = np.arange(bins)[:, None, None]
    low = start + width * p.astype(real)
    pixels = np.arange(size)[:, None]
    a, b = low - pixels.astype(np.float64), (low + width) - pixels.astype(np.float64)
    # The mean is over the bin as its rounded ends give it, which may be a single point.
    width = (low + width).astype(np.float64) - low
    point, width = width == 0, np.where(width == 0, np.spacing(low), width)
    weights = np.where(point, hat(a), hat_integral(a, b) / width)
    reach = np.where(point, 1, (np.clip(b, -1, 1) - np.clip(a, -1, 1)) / width) / 2
    by_a, by_b = (weights - hat(a)) / width, (hat(b) - weights) / width
    by_end = by_a * (p / bins) + by_b * ((p + 1) / bins)
    slopes = ((by_a + by_b - by_end) * float(real(scale)), by_end * float(real(scale)))
    return Taps(
        np.where((a <= 1) & (b >= -1), pixels, ABSENT), weights, slopes, scale / width.min(), reach
    )


def precise(box, scale, size, bins):
    axes = [
        precise_taps(ends, scale, length, p)
        for ends, length, p in zip((box[1::2], box[0::2]), size, bins, strict=True)
    ]
    return None if any(axis is None for axis in axes) else WeightedSum(axes)
