"""Crop and resize, and OpenVINO's bilinear RoIPool."""

import numpy as np

from .patches import ABSENT, Taps, WeightedSum
from .pool import round_half_away


def crop_taps(ends, size, bins, method, pin_last):
    real, (first, last) = ends.dtype.type, ends
    span = real(size - 1)
    if bins == 1:
        t, along = np.array([0.5 * float(first + last) * (size - 1)]).astype(real), 0.5
    else:
        p = np.arange(bins)
        t = first * span + p.astype(real) * (((last - first) * span) / real(bins - 1))
        along = (p / (bins - 1))[:, None, None]
        if pin_last:
            t[-1] = last * span
    t = t.astype(np.float64)[:, None, None]
    outside = (t < 0) | (t > size - 1)
    if method == "nearest":
        return Taps(np.where(outside, ABSENT, round_half_away(t)), np.ones(t.shape))
    pixels = np.concatenate([np.floor(t), np.ceil(t)], axis=-1).astype(np.int64)
    fraction = t - np.floor(t)
    slopes = np.array([-1.0, 1.0]) * (size - 1)
    return Taps(
        np.where(outside, ABSENT, pixels),
        np.concatenate([1 - fraction, fraction], axis=-1),
        (slopes * (1 - along), slopes * along),
        size - 1,
    )


def crop(box, size, bins, method, fill=0.0, pin_last=False):
    """The box is (x1, y1, x2, y2), normalised."""
    axes = [
        crop_taps(ends, length, p, method, pin_last)
        for ends, length, p in zip((box[1::2], box[0::2]), size, bins, strict=True)
    ]
    return WeightedSum(axes, fill)
