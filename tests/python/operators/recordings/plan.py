"""What is recorded from each framework."""

from dataclasses import replace

import numpy as np

from .. import boxes
from ..cases import EDGES, GRAZING, THRESHOLDS, Problem, Scene
from ..variants import VARIANTS

SMALL = Scene("two_samples", size=(7, 9), bins=(2, 3), channels=1, draw=boxes.awkward, count=8)
DEFAULTS = replace(
    SMALL, name="default_ratio", draw=boxes.scattered, ratio=None, scale=0.3, count=24
)
ZERO_SIZE = replace(SMALL, name="default_ratio_on_borders", ratio=None)
LAST_BIT = replace(GRAZING, size=SMALL.size, bins=SMALL.bins)
ONE_BIN = replace(SMALL, name="one_bin", bins=(1, 1))
# With 14 samples over these sizes, rounding takes the whole image's last sample off it.
LAST_SAMPLE = replace(SMALL, name="whole_map", size=(8, 15), bins=(14, 14), draw=boxes.whole)


def framework_of(variant):
    """The framework that has this variant on a CPU, if one has. torchvision is run live."""
    convention, options = variant.convention, variant.options
    if variant.operator == "crop_and_resize":
        return "tensorflow"
    if convention == "torchvision" or variant.is_position_sensitive:
        return None
    if convention == "tvm" and options.get("aligned") and "half_pixel" not in options:
        return None
    rotated_pyramid = variant.is_pyramid and variant.is_rotated
    if convention == "mmcv" and ("pool" in variant.operator or rotated_pyramid):
        return None
    if convention == "detectron2" and variant.mode == "max":
        return convention if variant.operator == "multiscale_roi_pool" else None
    return "onnxruntime" if convention == "onnx" else convention


def scenes_of(variant):
    if variant.is_pyramid:
        return [replace(SMALL, bins=(2, 2), batch=1), replace(THRESHOLDS, size=SMALL.size, batch=1)]
    if variant.is_normalised:
        return [SMALL, ONE_BIN, LAST_SAMPLE]
    if not variant.is_align:
        return [SMALL, *(replace(scene, channels=2) for scene in EDGES)]
    if variant.mode == "max":
        return [SMALL, DEFAULTS]
    return [SMALL, DEFAULTS, ZERO_SIZE, LAST_BIT]


def distinct_pixels(shape):
    """Few bits each, so that they compress; the same for each shape, so that they are shared."""
    count = int(np.prod(shape))
    steps = np.random.default_rng(0).permutation(count) - count // 2 + 0.5
    return (steps / 2 ** (count.bit_length() - 2)).reshape(shape).astype(np.float32)


def ramps(shape):
    """Rising and falling along x, so that a maximum shows both edges of its bin."""
    return np.broadcast_to([[[1]], [[-1]]] * np.arange(shape[-1]), shape).astype(np.float32)


def accepts_inverted(variant, scene):
    if not variant.is_align:
        return True
    return scene.ratio is not None and variant.convention != "mmcv" and not variant.is_rotated


def has_faulty_gradient(variant, rows):
    """The boxes for which the framework's backward is not the derivative of its forward."""
    sides = rows[:, 3:5] - rows[:, 1:3]
    if variant.convention == "megengine" and not variant.is_align:
        # It skips pixels outside the box: those of an inverted one, and those that rounding adds.
        return np.any(sides < 0, axis=1) | np.isin(sides[:, 0] + 1, (57, 62))
    # mmcv takes a winning sample at y = -1 for "no sample".
    return (variant.convention == "mmcv" and variant.mode == "max") & (rows[:, 2] < 0)


def recording(variant, scene):
    call = Problem(variant, scene).call()
    rows = call.boxes
    if not accepts_inverted(variant, scene):
        sides = rows[:, 3:5] if variant.is_rotated else rows[:, 3:5] - rows[:, 1:3]
        rows = rows[np.all(sides >= 0, axis=1)]
    if variant.ends_at_minus_one and not variant.is_align and len(rows) > 2:
        rows = np.concatenate([rows, rows[:2]])
        rows[-2, 0] = -1
    fill = ramps if scene.draw is boxes.every_length else distinct_pixels
    call = replace(call, boxes=rows, maps=[fill(features.shape) for features in call.maps])
    grad = np.round(2 * call.grad)
    grad[has_faulty_gradient(variant, rows)] = 0
    return {
        "name": name_of(variant, scene),
        "operator": variant.operator,
        "options": variant.options | call.options,
        "bins": call.bins,
        "boxes": call.boxes,
        "maps": call.maps,
        "grad": grad,
    }


def name_of(variant, scene):
    return f"{variant}-{scene.name}"


def pairs_for(framework):
    variants = [variant for variant in VARIANTS if framework_of(variant) == framework]
    return [(variant, scene) for variant in variants for scene in scenes_of(variant)]


FRAMEWORKS = sorted(set(map(framework_of, VARIANTS)) - {None})
