"""The table of cases that runs on every back end."""

import zlib
from dataclasses import dataclass, replace

import ml_dtypes  # noqa: F401 (gives NumPy its "bfloat16")
import numpy as np

from . import boxes
from .calls import Call
from .layouts import LAYOUTS, NCHW, NHWC, VIEWS, Layout
from .variants import FAMILIES, VARIANTS, Variant
from .variants import variant as variant_of

FLOAT_TYPES = ("float32", "float16", "bfloat16", "float64")
EIGHT_BIT_TYPES = ("uint8", "int8", "uint8_to_float32", "int8_to_float32")
QUANTIZATION = {"uint8": (0.03125, 121), "int8": (0.027, -9)}
PYRAMID_SCALES = (1 / 4, 1 / 8, 1 / 16, 1 / 32)


@dataclass(frozen=True)
class Scene:
    """Shapes and boxes, stated for 2D. 1D keeps the width, and 3D adds a depth of 5 in 2 bins."""

    name: str
    size: tuple = (13, 17)
    bins: tuple = (3, 4)
    channels: int = 5  # of the output
    batch: int = 2
    draw: object = boxes.scattered
    count: int = 12
    ratio: object = 2
    scale: float = 0.5


@dataclass(frozen=True)
class Problem:
    variant: Variant
    scene: Scene
    dtype: str = "float32"

    def __str__(self):
        return f"{self.variant}-{self.scene.name}-{self.dtype}"

    def call(self, seed=0):
        variant, scene = self.variant, self.scene
        rng = np.random.default_rng([seed, zlib.crc32(str(self).encode())])
        size, bins = (5, *scene.size)[-variant.rank :], (2, *scene.bins)[-variant.rank :]
        ratio = scene.ratio
        options, scale, sizes = {}, scene.scale, [size]
        if variant.is_align:
            per_axis = isinstance(ratio, tuple)
            options["sampling_ratio"] = (2, *ratio)[-variant.rank :] if per_axis else ratio
        if variant.is_pyramid:
            options["spatial_scales"], scale = PYRAMID_SCALES, PYRAMID_SCALES[1]
            sizes = [np.ceil(np.multiply(size, s / scale)).astype(int) for s in PYRAMID_SCALES]
        elif variant.is_normalised:
            scale = np.maximum(np.array(size) - 1, 1)[:, None]
        elif variant.rank == 3:
            options["spatial_scale"] = (scale / 2, scale, scale * 2)
            scale = np.array(options["spatial_scale"])[:, None]
        else:
            options["spatial_scale"] = scale

        ends = scene.draw(rng, scene.count, size, bins, ratio) / scale
        if variant.is_pyramid and scene.draw in (boxes.scattered, boxes.awkward):
            ends = np.concatenate([ends, level_boundaries(rng)[: 2 * scene.count]])
        rows = np.column_stack([rng.integers(scene.batch, size=len(ends)), self._rows(rng, ends)])

        stored = self.dtype.partition("_")[0]
        channels = scene.channels * (np.prod(bins) if variant.is_position_sensitive else 1)
        maps = [pixels(rng, (scene.batch, channels, *size), stored) for size in sizes]
        rows = rows.astype(np.float64 if stored == "float64" else np.float32)
        return Call(
            variant, maps, rows, bins, options, QUANTIZATION.get(stored), stored != self.dtype
        )

    def _rows(self, rng, ends):
        if self.variant.operator == "crop_and_resize":
            return boxes.as_corners(ends[:, ::-1])
        if not self.variant.is_rotated:
            return boxes.as_corners(ends)
        # Boxes placed exactly on a border stay upright, where no sine is rounded.
        degrees = np.zeros(len(ends))
        if self.scene.draw not in (boxes.grazing, boxes.thresholds):
            degrees[: self.scene.count] = rng.uniform(-400, 400, self.scene.count)
            degrees[: self.scene.count : 4] = np.round(degrees[: self.scene.count : 4] / 90) * 90
        in_degrees = self.variant.convention == "detectron2"
        return boxes.as_rotated(ends, degrees if in_degrees else np.radians(degrees))


def level_boundaries(rng):
    """Boxes whose area is exactly at a pyramid's thresholds or just short of them."""
    sides = np.array([448, 447.9, 224, 223.9, 112, 111.9])[:, None] * [0.5, 2]
    starts = rng.integers(-40, 20, sides.shape)
    return np.stack([starts, starts + sides], axis=-1)


def pixels(rng, shape, dtype):
    if dtype in QUANTIZATION:
        return rng.integers(256, size=shape).astype(dtype)
    return rng.standard_normal(shape).astype(dtype)


@dataclass(frozen=True)
class Case:
    problem: Problem
    layout: Layout

    def __str__(self):
        return f"{self.problem}-{self.layout}"


PLAIN = Scene("plain", channels=19)
AWKWARD = Scene("awkward", draw=boxes.awkward, ratio=None)
BORDERS = [
    Scene("two_samples", draw=boxes.awkward, channels=9),
    Scene("adaptive", draw=boxes.scattered, count=24, bins=(2, 5), ratio=0, scale=0.3, channels=2),
]
# With this many samples, the CPU's averages merge them into tables.
MANY_BINS = Scene("many_bins", draw=boxes.awkward, bins=(9, 10), channels=9)
GRAZING = Scene("grazing", draw=boxes.grazing, count=24, ratio=3, scale=1, channels=1)
EDGES = [
    Scene(f"{p}_bins", (2, 70), (1, p), 24, 1, boxes.every_length, 64, scale=1) for p in (6, 7, 14)
]
THRESHOLDS = Scene("thresholds", bins=(1, 1), ratio=1, channels=1, draw=boxes.thresholds, count=20)
CHANNEL_COUNTS = [
    Scene(f"{c}_channels", size=(6, 19), bins=(2, 3), channels=c, count=5)
    for c in (1, 2, 3, 4, 7, 8, 16, 33, 64, 100, 259)
]
SHAPES = [
    Scene("no_boxes", count=0),
    Scene("one_bin", bins=(1, 1), ratio=0),
    Scene("one_pixel", size=(1, 1), draw=boxes.awkward),
    Scene("one_row", size=(1, 40), bins=(1, 7), ratio=1, channels=3),
    Scene("seven_by_seven", size=(25, 38), bins=(7, 7), channels=32, count=6),
    Scene("seven_by_seven_odd", size=(25, 38), bins=(7, 7), channels=17, count=6),
    Scene("whole_map", size=(8, 15), bins=(14, 14), draw=boxes.whole, count=2, channels=1),
    Scene("ratio_per_axis", ratio=(1, 3)),
    Scene("high_ratio", bins=(2, 2), ratio=17, count=3, channels=3),
    Scene("tiny_boxes", draw=boxes.tiny),
    Scene("huge_boxes", draw=boxes.huge, ratio=0, count=4),
    Scene("many_boxes", size=(6, 7), bins=(2, 2), batch=5, count=300, channels=9),
    Scene("many_wide_boxes", size=(20, 60), bins=(3, 2), count=90, channels=260),
    Scene("large_map", size=(150, 210), ratio=0, batch=1, count=4, channels=3),
    Scene("long_axis", size=(2, 5000), bins=(1, 2), ratio=0, batch=1, count=6, channels=9),
]
# On the CPU such boxes share batches, in runs that larger boxes and other maps break up.
FEW_BINS = [
    Scene("one_bin_each", size=(5, 7), bins=(1, 1), channels=2, batch=3, count=140, ratio=0),
    Scene("four_bins_each", size=(30, 11), bins=(2, 2), channels=13, count=70, ratio=1),
]
# Most rows of the gradient have no box.
SPARSE = Scene("sparse", size=(70, 90), bins=(2, 2), channels=3, draw=boxes.tiny, count=3)
LARGE_OUTPUTS = [
    Scene("image_crop", size=(90, 120), bins=(224, 227), ratio=1, count=2, channels=3),
    Scene("wide_output", size=(9, 700), bins=(2, 1500), ratio=0, count=2, channels=10),
    Scene("tall_output", size=(60, 9), bins=(300, 2), count=2, channels=17),
]
# Large enough for threads, several groups of channels and stores that bypass the cache.
DETECTOR = Scene("detector", size=(19, 25), bins=(7, 7), channels=264, batch=8, count=200)
DEEP = Scene("deep", size=(5, 7), bins=(2, 2), channels=2051, batch=1, count=6)

STRIDED = [layout for layout in VIEWS if layout.name in ("NCHW_every_other", "NHWC_window")]


def _problems():
    """Pairs of a problem and its layouts."""
    for variant in VARIANTS:
        yield Problem(variant, AWKWARD), [NCHW]
        yield Problem(variant, BORDERS[0]), [NHWC]
        yield Problem(variant, BORDERS[1], "float64"), [NCHW]
        if variant.mode != "max" and not variant.is_position_sensitive:
            yield Problem(variant, MANY_BINS), [NCHW]
        if variant.is_align and variant.mode == "avg":
            yield Problem(variant, GRAZING), [NCHW]
        if variant.is_pyramid:
            yield Problem(variant, THRESHOLDS), [NCHW]
        if variant.operator in ("roi_pool", "ps_roi_pool"):
            yield from ((Problem(variant, scene), [NCHW]) for scene in EDGES)
    for variant in FAMILIES:
        for dtype in FLOAT_TYPES + EIGHT_BIT_TYPES * variant.has_8_bit:
            views = VIEWS if dtype == "float32" else STRIDED
            yield Problem(variant, PLAIN, dtype), LAYOUTS + views
            if dtype != "float32":
                yield Problem(variant, replace(AWKWARD, channels=3), dtype), [NCHW, NHWC]
        if variant.has_8_bit and variant.mode != "max":
            for dtype in ("bfloat16", "int8"):
                yield Problem(variant, MANY_BINS, dtype), [NHWC]
            for dtype in ("uint8", "uint8_to_float32"):
                yield Problem(variant, LARGE_OUTPUTS[0], dtype), [NCHW, NHWC]
        for scene in [*CHANNEL_COUNTS, DEEP, *SHAPES]:
            yield Problem(variant, scene), [NCHW, NHWC]
        for scene in [*FEW_BINS, SPARSE]:
            yield Problem(variant, scene), [*LAYOUTS, *STRIDED]
        yield Problem(variant, FEW_BINS[0], "float64"), [NCHW]
        yield Problem(variant, FEW_BINS[1], "bfloat16"), [NCHW, LAYOUTS[3]]
        # A position-sensitive map has a channel for each bin.
        if not variant.is_position_sensitive:
            yield from ((Problem(variant, scene), [NCHW, NHWC]) for scene in LARGE_OUTPUTS)
    unaligned = [layout for layout in VIEWS if layout.view == "unaligned"]
    yield Problem(variant_of("roi_align"), DETECTOR), [*LAYOUTS, *unaligned]
    yield Problem(variant_of("multiscale_roi_align"), DETECTOR, "float16"), [NCHW, NHWC]
    yield Problem(variant_of("roi_pool"), replace(DETECTOR, count=100)), [NCHW, NHWC]
    yield Problem(variant_of("ps_roi_align"), replace(DETECTOR, channels=21, batch=1)), [NCHW, NHWC]


CASES = [Case(problem, layout) for problem, layouts in _problems() for layout in layouts]
