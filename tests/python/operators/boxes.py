"""Seeded boxes in map pixels, as [K, axis, 2 ends] with the axes in array order."""

import numpy as np


def inside(rng, count, size, bins=None, ratio=None):
    """Every sample is well on the map, with or without a half-pixel shift."""
    fractions = np.sort(rng.uniform(size=(count, len(size), 2)), axis=-1)
    return 0.6 + fractions * np.maximum(np.array(size)[:, None] - 1.7, 0)


def scattered(rng, count, size, bins=None, ratio=None):
    """From under a pixel to past the map's size; some cross its border, a few are inverted."""
    size = np.array(size)
    middles = rng.uniform(-0.1, 1.1, (count, len(size))) * size
    lengths = np.exp(rng.uniform(np.log(size / 24), np.log(size * 1.5), middles.shape))
    lengths[rng.uniform(size=lengths.shape) < 0.05] *= -1
    return np.stack([middles - lengths / 2, middles + lengths / 2], axis=-1)


def on_each_axis(rng, size, intervals):
    """One box for each interval of each axis, lying inside the map on the other axes."""
    groups = []
    for axis, ends in enumerate(intervals):
        groups.append(inside(rng, len(ends), size))
        groups[-1][:, axis] = ends
    return np.concatenate(groups)


def whole(rng, count, size, bins=None, ratio=None):
    """From the first pixel to the last, and to the map's far edge."""
    return np.array([[(0, s - shorter) for s in size] for shorter in (1, 0)], float)


def awkward(rng, count, size, bins, ratio):
    """`count` scattered boxes, then ones on whole and half pixels, the border and beyond."""
    intervals = [
        [
            *[(0, s), (0, s - 1), (-1, s + 1), (-2.5, 1.5), (s - 1.5, s + 2.5), (0.5, 0.5 + 2 * p)],
            *[(-7, -3), (s + 3, s + 5), (2, 2), (3, 1), (2.25, 2.5)],
            # Samples at exactly -1 and s, for one or two samples a bin, shifted or not.
            *[(d - 1.5, d - 1.5 + p) for d in (0, 0.25, 0.5, 0.75)],
            *[(d + s + 0.25 - p, d + s + 0.25) for d in (0, 0.25, 0.5, 0.75)],
        ]
        for s, p in zip(size, bins, strict=True)
    ]
    placed = on_each_axis(rng, size, intervals)
    return np.concatenate([scattered(rng, count, size), placed, whole(rng, 2, size)])


def grazing(rng, count, size, bins, ratio):
    """One sample of each box is within rounding of the border, so the last bit decides."""
    intervals = []
    for s, p in zip(size, bins, strict=True):
        length = rng.uniform(1, s, count)
        along = (rng.integers(p * ratio, size=count) + 0.5) / (p * ratio)
        start = rng.choice([-1, -0.5, s, s + 0.5], count) - along * length
        intervals.append(np.stack([start, start + length], axis=-1))
    return on_each_axis(rng, size, intervals)


def every_length(rng, count, size, bins, ratio):
    """Whole-pixel widths from 1 up, among them those where RoIPool's edge rules part."""
    boxes = np.zeros((count, len(size), 2))
    boxes[:, :, 1] = np.array(size) - 1
    boxes[:, -1] = np.stack([np.ones(count), np.arange(1, count + 1)], axis=-1)
    return boxes


def thresholds(rng, count, size, bins, ratio):
    """Squares about the origin, a few float32 steps short of a pyramid's levels at scale 1/8."""
    sides = np.outer([14, 28, 56], 1 - 2.0**-24 * np.arange(0, 2 * count, 2)).ravel()
    return sides[:, None, None] * np.array([[-0.5, 0.5]] * 2)


def huge(rng, count, size, bins, ratio):
    reach = np.exp(rng.uniform(np.log(200), np.log(30000), (count, len(size), 2)))
    reach[::3, :, 0] = 0
    return reach * [-1, 1]


def tiny(rng, count, size, bins, ratio):
    boxes = inside(rng, count, size)
    boxes[..., 1] = boxes[..., 0] + 10 ** rng.uniform(-6, -1, (count, len(size)))
    return boxes


def as_corners(boxes):
    """(x1, y1, ..., x2, y2, ...)"""
    return boxes[:, ::-1].transpose(0, 2, 1).reshape(len(boxes), 2 * boxes.shape[1])


def as_rotated(boxes, angles):
    return np.column_stack([boxes.mean(axis=-1)[:, ::-1], np.diff(boxes)[:, ::-1, 0], angles])
