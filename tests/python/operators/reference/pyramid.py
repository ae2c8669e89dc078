"""Which of several maps a box reads."""

import math

import numpy as np

NONE = -1  # the box gives zeros

# canonical size and level, epsilon inside and outside the logarithm, levels follow the scales
RULES = {
    "torchvision": (224, 4, 0, 1e-6, True),
    "detectron2": (224, 4, 1e-8, 0, True),
    "mmcv": (56, 0, 1e-6, 0, False),
    "openvino": (224, 2, 1e-6, 0, False),
}


def levels(area, scales, convention, canonical_scale=None, canonical_level=None):
    real = area.dtype.type
    size, level, inner, outer, from_scales = RULES[convention]
    size = size if canonical_scale is None else canonical_scale
    level = level if canonical_level is None else canonical_level
    if len(scales) == 1 and convention != "openvino":
        return np.zeros(len(area), int)
    first, last = 0, len(scales) - 1
    if from_scales:
        first, last = int(-math.log2(scales[0])), int(-math.log2(scales[-1]))
    ratio = np.sqrt(np.maximum(area, 0)) / real(size) + real(inner)
    with np.errstate(divide="ignore"):
        octaves = np.log2(ratio.astype(np.float64)).astype(real)
    index = np.clip(np.floor((real(level) + octaves) + real(outer)), first, last) - first
    dropped = (area <= 0) if convention == "openvino" else (area < 0)
    return np.where(dropped | (index >= len(scales)), NONE, index).astype(int)
