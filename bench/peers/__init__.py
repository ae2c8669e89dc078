"""The other implementations. Each module is imported by a worker, in that peer's environment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.job import Entry, Job
from bench.timing import SelfTimed, time_once
from bench.workloads import Array, aligned_copy

# Module, which is also the name of its environment, and the columns that it fills.
COLUMNS = {
    "torchvision": ("torchvision",),
    "onnxruntime": ("ONNX Runtime",),
    "openvino": ("OpenVINO", "OpenVINO node"),
    "mnn": ("MNN", "MNN packed"),
    "tvm": ("TVM",),
    "mmcv": ("mmcv",),
    "tensorflow": ("TensorFlow",),
}
ALL = tuple(column for columns in COLUMNS.values() for column in columns)
# TensorFlow, which takes channels-last alone, is the only peer of its rows and so counts here too.
GIVEN_NCHW = tuple(column for column in ALL if column not in {"OpenVINO node", "MNN packed"})
ONNX_KINDS = {"roi_align avg", "roi_align tapmax", "roi_pool max"}


@dataclass(frozen=True)
class Level:
    """One map and the boxes that go to it."""

    job: Job
    features: Array
    scale: float
    rows: Array

    @property
    def boxes(self) -> Array:
        return self.job.boxes[self.rows]

    @property
    def grad(self) -> Array:
        return aligned_copy(self.job.grad[self.rows]) if self.job.is_pyramid else self.job.grad


def by_level(job: Job, prepare: Callable[[Level], Entry], rules: Mapping[str, str]) -> Entry:
    """Runs a pyramid's levels one by one. The split and the merge are not timed."""
    workload = job.workload
    numbers = workload.levels(job.boxes)
    levels = [
        Level(job, features, 1.0 if job.is_normalised else scale, np.flatnonzero(numbers == number))
        for number, (features, scale) in enumerate(zip(job.maps, workload.scales, strict=True))
    ]
    entries = {number: prepare(level) for number, level in enumerate(levels) if len(level.rows)}

    def result() -> Any:
        parts = {number: entry.result() for number, entry in entries.items() if entry.result}
        if job.direction == "backward":
            return [parts.get(number, np.zeros_like(x)) for number, x in enumerate(job.maps)]
        if not job.is_pyramid:
            return parts[0]
        merged = np.empty(workload.output_shape, np.float32)
        for number, part in parts.items():
            merged[levels[number].rows] = part
        return merged

    runs = [entry.run for entry in entries.values()]
    return Entry(SelfTimed(lambda: sum(map(time_once, runs))), result, rules)
