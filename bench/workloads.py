"""The shapes that are timed, and their random maps and boxes. Needs NumPy alone."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    name: str
    operator: str  # the roikit function for one map
    batch: int
    image: tuple[int, ...]  # in array order: (w,), (h, w) or (d, h, w)
    strides: tuple[int, ...]  # one per pyramid level
    channels: int
    boxes_per_image: int
    output: int
    sampling_ratio: int = 0  # 0 is adaptive
    box_scale: float = 1.0  # multiplies the sides of every box

    @property
    def scales(self) -> list[float]:
        return [1 / stride for stride in self.strides]

    @property
    def map_shapes(self) -> list[tuple[int, ...]]:
        """Channels first."""
        return [
            (self.batch, self.channels, *(-(-side // stride) for side in self.image))
            for stride in self.strides
        ]

    @property
    def output_size(self) -> tuple[int, ...]:
        return (self.output,) * len(self.image)

    @property
    def output_shape(self) -> tuple[int, ...]:
        """Channels first."""
        shared_by = self.output**2 if self.operator.startswith("ps_") else 1
        return (self.batch * self.boxes_per_image, self.channels // shared_by, *self.output_size)

    def maps(self, seed: int = 0) -> list[Array]:
        """Standard normal float32 features, channels first."""
        return [normal(shape, seed + level) for level, shape in enumerate(self.map_shapes)]

    def boxes(self, seed: int = 0) -> Array:
        """Float32 rows of the image index and the operator's coordinates, in image pixels.

        Rotated boxes are (n, cx, cy, w, h, radians). All others are corners, x first.
        """
        rng = np.random.default_rng(seed)
        rows = []
        for index in range(self.batch):
            box = proposals(rng, self.boxes_per_image, self.image, self.box_scale)
            if self.operator == "roi_align_rotated":
                low, high = box[:, :2], box[:, 2:]
                angle = rng.uniform(-np.pi / 2, np.pi / 2, len(box))
                box = np.column_stack([(low + high) / 2, high - low, angle])
            rows.append(np.column_stack([np.full(len(box), index), box]))
        return np.concatenate(rows).astype(np.float32)

    def levels(self, boxes: Array) -> Array:
        """The map that each box is pooled from, by the FPN rule."""
        if len(self.strides) == 1:
            return np.zeros(len(boxes), np.int64)
        rotated = self.operator == "roi_align_rotated"
        sides = boxes[:, 3:5] if rotated else boxes[:, 3:5] - boxes[:, 1:3]
        with np.errstate(divide="ignore"):
            level = np.floor(4 + np.log2(np.sqrt(sides.prod(axis=1)) / 224) + 1e-6)
        level -= math.log2(self.strides[0])
        return np.asarray(level.clip(0, len(self.strides) - 1), np.int64)

    def normalised(self, boxes: Array) -> Array:
        """Corner boxes with the image's sides as the unit; the index column stays."""
        return np.asarray(boxes / [1, *self.image[::-1] * 2], np.float32)


def proposals(
    rng: np.random.Generator, count: int, image: tuple[int, ...], scale: float = 1.0
) -> Array:
    """Corners, x first, that cluster around a few objects as a proposal network's do."""
    extent = np.array(image[::-1], np.float64)
    height = image[-2] if len(image) > 1 else image[0]

    def objects(n: int) -> tuple[Array, Array]:
        # Both normals were fitted to the 734 COCO boxes in cocoapi's sample results.
        log_size = rng.normal(4.48, 1.05, (n, 1)) + math.log(scale * height / 800)
        log_aspect = rng.normal(-0.16, 0.77, (n, 1))
        log_sides = log_size + log_aspect * np.array([0.5, -0.5, 0])[: len(image)]
        return rng.uniform(0, extent, (n, len(image))), np.exp(log_sides)

    copies = round(0.6 * count)
    picks = rng.integers(12, size=copies)
    centres, sides = (values[picks] for values in objects(12))
    centres = centres + sides * rng.normal(0, 0.25, sides.shape)
    sides = sides * np.exp(rng.normal(0, 0.3, sides.shape))
    fresh_centres, fresh_sides = objects(count - copies)
    centres, sides = np.vstack([centres, fresh_centres]), np.vstack([sides, fresh_sides])
    corners = np.hstack([centres - sides / 2, centres + sides / 2])
    return rng.permutation(corners).clip(0, np.tile(extent, 2))


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """An array that starts on a cache line, as a framework's tensors do."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: Array, dtype: DTypeLike | None = None) -> Array:
    copy = aligned_empty(array.shape, array.dtype if dtype is None else dtype)
    copy[...] = array
    return copy


def channels_last(array: Array) -> Array:
    """A copy with the same axes whose channels are adjacent in memory."""
    return np.moveaxis(aligned_copy(np.moveaxis(array, 1, -1)), -1, 1)


@cache
def _noise() -> Array:
    # A prime length, so that no row or plane of a map repeats another.
    return np.random.default_rng(0).standard_normal(1_000_003, np.float32)


def normal(shape: tuple[int, ...], seed: int = 0) -> Array:
    """Standard normal float32. One long draw is repeated, which is 20 times as fast as drawing."""
    noise = np.roll(_noise(), np.random.default_rng(seed).integers(_noise().size))
    array = aligned_empty(shape)
    flat = array.reshape(-1)
    for start in range(0, flat.size, noise.size):
        flat[start : start + noise.size] = noise[: flat.size - start]
    return array


_DETECTION, _PYRAMID = (800, 1216), (4, 8, 16, 32)

# RoIAlign is aligned in all of them.
ROI_ALIGN = (
    Workload("fpn-box", "roi_align", 1, _DETECTION, _PYRAMID, 256, 1000, 7, 2),
    Workload("fpn-mask", "roi_align", 1, _DETECTION, _PYRAMID, 256, 100, 14, 2),
    Workload("fpn-train", "roi_align", 2, _DETECTION, _PYRAMID, 256, 512, 7),
    Workload("single", "roi_align", 1, _DETECTION, (8,), 256, 1000, 7, 2),
    Workload("c4", "roi_align", 1, _DETECTION, (16,), 1024, 300, 14),
    Workload("small", "roi_align", 1, (256, 256), (8,), 32, 80, 7, 2),
    Workload("crops", "roi_align", 1, (1080, 1920), (1,), 3, 32, 224, 1),
)
_OTHERS = (
    replace(ROI_ALIGN[2], name="fpn-train-16", batch=16),
    Workload("vgg-pool", "roi_pool", 1, (600, 800), (16,), 512, 300, 7),
    Workload("rfcn", "ps_roi_align", 1, (600, 800), (16,), 1029, 300, 7, 2),
    Workload("rfcn-pool", "ps_roi_pool", 1, (600, 800), (16,), 1029, 300, 7),
    Workload("aerial", "roi_align_rotated", 1, (1024, 1024), _PYRAMID, 256, 2000, 7, 2),
    Workload("precise", "precise_roi_pool", 1, _DETECTION, (16,), 256, 300, 7),
    Workload("segments", "roi_align_1d", 2, (2304,), (1,), 256, 500, 16),
    Workload("volume", "roi_align_3d", 1, (64, 96, 96), (1,), 64, 128, 7, 2),
    Workload("frame", "crop_and_resize", 1, (1080, 1920), (1,), 3, 32, 224),
    Workload("tf-features", "crop_and_resize", 1, _DETECTION, (16,), 256, 300, 14),
)
WORKLOADS = {workload.name: workload for workload in ROI_ALIGN + _OTHERS}
