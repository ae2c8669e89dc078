"""RoIAlign, upright and rotated. Coordinates keep the type of the box, in the written order."""

from dataclasses import dataclass, replace

import numpy as np

from .patches import ABSENT, SampleMaximum, SampleSum, Taps, WeightedSum, grid, join


@dataclass(frozen=True)
class Rules:
    aligned: bool = False  # the default
    ratio: int = 0  # the default
    before: float = 0.0
    after: float = 0.0
    min_size: float = 1.0
    aligned_min_size: float = -np.inf
    border: str = "clamp"
    spacing: str = "divided"
    maximum: str = "samples"


CONVENTIONS = {
    "torchvision": Rules(),
    "onnx": Rules(maximum="taps"),
    "openvino": Rules(spacing="stepped", maximum="samples and zero"),
    "tvm": Rules(),
    "mnn": Rules(spacing="double"),
    "megengine": Rules(
        aligned=True, ratio=2, min_size=0, aligned_min_size=0, border="zero", spacing="fractional"
    ),
    "mmcv": Rules(aligned=True),
    "detectron2": Rules(aligned=True),
}
OPENVINO_PYRAMID = Rules(aligned_min_size=1)
SHIFTS = {
    "after_scale": (0, -0.5),
    "before_scale": (-0.5, 0),
    "centres": (0.5, -0.5),
    "none": (0, 0),
}


def with_alignment(rules, aligned, half_pixel):
    if not (rules.aligned if aligned is None else aligned):
        return rules
    before, after = SHIFTS[half_pixel]
    return replace(rules, before=before, after=after, min_size=rules.aligned_min_size)


def sample_positions(start, length, bins, ratio, spacing):
    """[bins, samples]"""
    real = type(start)
    size = length / real(bins)
    count = ratio if ratio > 0 else max(int(np.ceil(size)), 0)
    p = np.arange(bins).astype(real)[:, None]
    k = np.arange(count).astype(real) + real(0.5)
    g = real(max(count, 1))
    if spacing == "fractional":
        return start + size * (p + (real(1) / g) * k)
    if spacing == "double":
        return ((start + p * size) + k.astype(np.float64) * (size / g)).astype(real)
    if spacing == "stepped":
        return (start + p * size) + k * (size / g)
    return (start + p * size) + (k * size) / g


def worth_visiting(near):
    """The sample numbers that are near the map in some bin, and one of each run of the others."""
    some = near.any(axis=0)
    return np.flatnonzero(some | np.concatenate([[True], some[:-1]]))


def linear_taps(t, size, border):
    """Pixels, weights and the weights' derivatives by t, each with a last axis of two taps."""
    t = t.astype(np.float64)[..., None]
    at = np.clip(t, 0, size - 1) if border == "clamp" else t
    pixels = np.floor(at).astype(np.int64) + np.array([0, 1])
    weights = 1 - np.abs(at - pixels)
    slopes = np.where(at == t, [-1.0, 1.0], 0.0)
    if border == "clamp":
        pixels = np.where((t < -1) | (t > size), ABSENT, np.minimum(pixels, size - 1))
    else:
        pixels = np.where((pixels < 0) | (pixels >= size), ABSENT, pixels)
    return pixels, weights, slopes


def axis_taps(ends, scale, size, bins, ratio, rules, average):
    real = ends.dtype.type
    start, end = (ends + real(rules.before)) * real(scale) + real(rules.after)
    grown = end - start < rules.min_size
    length = real(rules.min_size) if grown else end - start
    t = sample_positions(start, length, bins, ratio, rules.spacing)
    count = t.shape[1]
    if count == 0:
        return None
    k = worth_visiting((t >= -1) & (t <= size))
    pixels, weights, slopes = linear_taps(t[:, k], size, rules.border)
    if not average:
        return Taps(pixels, weights)
    along = 0.0 if grown else ((np.arange(bins)[:, None] + (k + 0.5) / count) / bins)[..., None]
    slopes = slopes * float(real(scale)) / count
    kink = end - start == rules.min_size or np.any((weights == 0) & (slopes != 0))
    by_ends = (slopes * (1 - along), slopes * along)
    return Taps(pixels, weights / count, by_ends, scale, 0.5 / count, kink)


def upright(box, scales, size, bins, ratios, rules, mode):
    """The box is (x1, y1, ..., x2, y2, ...); the other arguments are in array order."""
    ends = box.reshape(2, -1).T[::-1]
    axes = [
        axis_taps(*axis, rules, mode == "avg")
        for axis in zip(ends, scales, size, bins, ratios, strict=True)
    ]
    if any(axis is None for axis in axes):
        return None
    if mode == "avg":
        return WeightedSum(axes)
    offsets, weights = grid(axes, size)
    if rules.maximum == "taps":
        offsets, weights = (array.reshape(*bins, -1, 1) for array in (offsets, weights))
    if rules.maximum == "samples and zero":
        one_in_front = [(0, 0)] * len(bins) + [(1, 0), (0, 0)]
        offsets = np.pad(offsets, one_in_front, constant_values=ABSENT)
        weights = np.pad(weights, one_in_front)
    return SampleMaximum(offsets, weights)


def rotated(box, scale, size, bins, ratios, rules, degrees, clockwise):
    real = box.dtype.type
    centre = box[1::-1] * real(scale) + real(rules.after)
    lengths = np.maximum(box[3:1:-1] * real(scale), real(rules.min_size))
    angle = float(real(float(box[4]) * np.pi / 180) if degrees else box[4])
    cos, sin = real(np.cos(angle)), real(np.sin(-angle if clockwise else angle))

    # Only samples within a circle about the map's middle can be on it.
    dy, dx = np.array(size) / 2 - centre
    middle = (dy * cos + dx * sin, dx * cos - dy * sin)
    radius = np.hypot(*size) / 2 + 3 + 1e-6 * (np.abs(lengths).max() + np.abs(centre).max())
    local, count = [], 1
    for length, p, ratio, mid in zip(lengths, bins, ratios, middle, strict=True):
        t = sample_positions(-length / real(2), length, p, ratio, rules.spacing)
        if t.size == 0:
            return None
        count *= t.shape[1]
        local.append(t[:, worth_visiting(np.abs(t - mid) <= radius)])

    ty, tx = local[0][:, None, :, None], local[1][None, :, None, :]
    rows, row_weights, _ = linear_taps((ty * cos - tx * sin) + centre[0], size[0], "clamp")
    columns, column_weights, _ = linear_taps((ty * sin + tx * cos) + centre[1], size[1], "clamp")
    offsets = join(rows[..., None], columns[..., None, :], size[1])
    weights = row_weights[..., None] * column_weights[..., None, :] / count
    return SampleSum(offsets.reshape(*bins, -1, 4), weights.reshape(*bins, -1, 4))
