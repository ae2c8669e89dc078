"""One row of a table: a workload, a pass and a mode, with the inputs that every contestant gets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bench.timing import Contestant
from bench.workloads import Array, Workload, aligned_copy, normal

EIGHT_BIT = {"uint8": (1 / 32, 128), "int8": (1 / 32, 0)}  # scale and zero point
SAMPLED_ROWS = 16


@dataclass(frozen=True)
class Job:
    workload: Workload
    direction: str = "forward"  # or "backward", or "boxes" for the boxes' gradient
    mode: str = ""  # the operator's own by default
    convention: str = ""  # likewise
    dtype: str = "float32"
    to_float: bool = False  # 8-bit maps give float32
    seed: int = 0

    @classmethod
    def of(cls, workload: Workload, direction: str, mode: str = "") -> "Job":
        """Takes "tapmax" for ONNX's maximum, which is a mode of its own in all but name."""
        if mode == "tapmax":
            return cls(workload, direction, "max", "onnx")
        return cls(workload, direction, mode)

    @property
    def full_mode(self) -> str:
        defaults = {"roi_pool": "max", "crop_and_resize": "bilinear"}
        return self.mode or defaults.get(self.operator, "avg")

    @property
    def kind(self) -> str:
        """The operator and its mode, as the peers look them up."""
        tapmax = (self.operator, self.mode, self.convention) == ("roi_align", "max", "onnx")
        return f"{self.operator} {'tapmax' if tapmax else self.full_mode}"

    @property
    def operator(self) -> str:
        return self.workload.operator

    @property
    def is_pyramid(self) -> bool:
        return len(self.workload.strides) > 1

    @property
    def function(self) -> str:
        """The name of roikit's forward function."""
        return "multiscale_" * self.is_pyramid + self.operator

    @property
    def is_normalised(self) -> bool:
        return self.operator == "crop_and_resize" or self.mode == "bilinear"

    @property
    def backward_reads(self) -> str:
        """What a backward pass needs of the forward one: "maps", "indices" or nothing."""
        if self.kind == "roi_pool max":
            return "indices"
        return "maps" if self.mode == "max" or self.direction == "boxes" else ""

    @property
    def map_type(self) -> np.dtype[Any]:
        if self.dtype == "bfloat16":
            import ml_dtypes  # here, because the peers' environments lack it

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self.dtype)

    @property
    def output_type(self) -> np.dtype[Any]:
        return np.dtype(np.float32) if self.to_float else self.map_type

    @cached_property
    def maps(self) -> list[Array]:
        return [self._typed(features) for features in self.workload.maps(self.seed)]

    @cached_property
    def grad(self) -> Array:
        return self._typed(normal(self.workload.output_shape, self.seed + 100))

    @cached_property
    def boxes(self) -> Array:
        """The image index, then coordinates with x first, in the operator's unit."""
        workload = self.workload
        boxes = workload.boxes(self.seed)
        if (self.operator, self.direction) == ("ps_roi_pool", "backward"):
            # At the far edges torchvision's backward is not its forward's derivative.
            far = np.array(workload.image[::-1] * 2) - 3 * workload.strides[0]
            boxes[:, 1:] = boxes[:, 1:].clip(0, far.clip(0))
        return workload.normalised(boxes) if self.is_normalised else boxes

    def box_arguments(self, rows: Array | slice = slice(None)) -> tuple[Array, ...]:
        boxes = self.boxes[rows]
        if self.operator == "crop_and_resize":
            return boxes[:, [2, 1, 4, 3]].copy(), boxes[:, 0].astype(np.int32)
        return (boxes,)

    @property
    def arguments(self) -> tuple[object, ...]:
        """The positional arguments that follow the output size."""
        workload = self.workload
        if self.operator == "crop_and_resize":
            return (self.full_mode,)
        if self.is_normalised:
            return (1.0,)
        scale = workload.scales if self.is_pyramid else workload.scales[0]
        if self.operator == "ps_roi_align":
            return scale, workload.sampling_ratio
        return (scale, workload.sampling_ratio, True) if "align" in self.operator else (scale,)

    @property
    def keywords(self) -> dict[str, Any]:
        only_choice = {"avg": "megengine", "bilinear": "openvino"}
        convention = self.convention
        if self.operator == "roi_pool":
            convention = only_choice.get(self.mode, convention)
        elif self.operator == "roi_align_rotated":
            convention = convention or "mmcv"
        mode = "" if self.operator == "crop_and_resize" else self.mode
        return {key: value for key, value in (("mode", mode), ("convention", convention)) if value}

    @property
    def sampled_rows(self) -> Array:
        count = self.workload.output_shape[0]
        return np.unique(np.linspace(0, count - 1, SAMPLED_ROWS).astype(np.int64))

    @property
    def sampled_channels(self) -> tuple[Array, Array]:
        """Two of the output's channels, and the maps' channels that they read."""
        count = self.workload.output_shape[1]
        group = self.workload.channels // count
        channels = np.unique([count // 3, count - 1])
        return channels, (channels[:, None] * group + np.arange(group)).ravel()

    def sample(self, result: Any) -> Array:
        """The part of a channels-first result that is checked. Map gradients come as a list."""
        if self.direction == "backward":
            parts = [np.ravel(grad[:, self.sampled_channels[1]]) for grad in result]
            return np.concatenate(parts).astype(np.float64)
        return np.asarray(result[self.sampled_rows], np.float64)

    def _typed(self, values: Array) -> Array:
        if self.dtype in EIGHT_BIT:
            scale, zero_point = EIGHT_BIT[self.dtype]
            limits = np.iinfo(self.dtype)
            values = np.rint(values / scale + zero_point).clip(limits.min, limits.max)
        return values if self.dtype == "float32" else aligned_copy(values, self.map_type)


@dataclass(frozen=True)
class Entry:
    """A contestant that is ready to run a job."""

    run: Contestant
    result: Callable[[], Any] | None  # runs once more, for Job.sample; the floor has none
    rules: Mapping[str, str] = field(default_factory=dict)  # how its framework differs from the job
