"""roikit as a contestant, through NumPy, in each layout."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

import roikit
from bench.job import EIGHT_BIT, Entry, Job
from bench.workloads import Array, aligned_copy, aligned_empty


@dataclass(frozen=True)
class Layout:
    axes: str  # roikit's name for their meaning
    block: int = 0

    def shape(self, channels_first: tuple[int, ...]) -> tuple[int, ...]:
        count, channels, *sides = channels_first
        if not self.block:
            return channels_first if self.axes == "NCHW" else (count, *sides, channels)
        blocks = -(-channels // self.block)
        return (*((count, blocks) if self.axes == "NCHWc" else (blocks, count)), *sides, self.block)

    def arrange(self, array: Array) -> Array:
        if not self.block:
            return array if self.axes == "NCHW" else aligned_copy(np.moveaxis(array, 1, -1))
        padding = [(0, 0), (0, -array.shape[1] % self.block)] + [(0, 0)] * (array.ndim - 2)
        blocks = np.pad(array, padding).reshape(len(array), -1, self.block, *array.shape[2:])
        blocks = np.moveaxis(blocks, 2, -1)
        return aligned_copy(blocks if self.axes == "NCHWc" else blocks.swapaxes(0, 1))

    def restore(self, array: Array, channels: int) -> Array:
        if not self.block:
            return array if self.axes == "NCHW" else np.moveaxis(array, -1, 1)
        blocks = np.moveaxis(array if self.axes == "NCHWc" else array.swapaxes(0, 1), -1, 2)
        return blocks.reshape(len(blocks), -1, *blocks.shape[3:])[:, :channels]


LAYOUTS = {
    "NHWC": Layout("NHWC"),
    "NCHW": Layout("NCHW"),
    "nChw8c": Layout("NCHWc", 8),
    "nChw16c": Layout("NCHWc", 16),
    "NC4HW4": Layout("CNHWc", 4),
}


def unchanged(array: Any) -> Any:
    return array


class Operands:
    """A job's arrays in one layout."""

    def __init__(self, job: Job, layout: str) -> None:
        self.job, self.layout = job, LAYOUTS[layout]
        self.map_shapes = [self.layout.shape(shape) for shape in job.workload.map_shapes]
        self.keywords = job.keywords | {"layout": self.layout.axes}
        if self.layout.block:
            self.keywords["channels"] = job.workload.channels
        if job.dtype in EIGHT_BIT:
            self.keywords["quantization"] = EIGHT_BIT[job.dtype]
        if job.to_float:
            self.keywords["dtype"] = "float32"

    @cached_property
    def maps(self) -> list[Array]:
        return [self.layout.arrange(features) for features in self.job.maps]

    @cached_property
    def grad(self) -> Array:
        return self.layout.arrange(self.job.grad)

    @cached_property
    def indices(self) -> Array:
        """Of a max RoIPool's forward pass."""
        return np.asarray(self._forward(unchanged)(return_indices=True)[1])

    @cached_property
    def out(self) -> list[Array]:
        job = self.job
        if job.direction == "backward":
            return [aligned_empty(shape, job.map_type) for shape in self.map_shapes]
        if job.direction == "boxes":
            dtype = np.result_type(job.boxes, np.float64 if job.dtype == "float64" else np.float32)
            return [aligned_empty(job.box_arguments()[0].shape, dtype)]
        return [aligned_empty(self.layout.shape(job.workload.output_shape), job.output_type)]

    def entry(
        self,
        *,
        allocate: bool = False,
        send: Callable[[Array], Any] = unchanged,
        fetch: Callable[[Any], Array] = unchanged,
        **keywords: object,
    ) -> Entry:
        """`send` and `fetch` convert to and from another kind of array, outside the timed call."""
        job = self.job
        call = self._forward(send) if job.direction == "forward" else self._backward(send)
        many = job.is_pyramid and job.direction == "backward"
        if not allocate:
            keywords["out"] = self.out if many else self.out[0]
        run = partial(call, **keywords)

        def result() -> Any:
            if not allocate:
                self.spoil_out()
            return self.channels_first([fetch(x) for x in (run() if many else [run()])])

        return Entry(run, result)

    def spoil_out(self) -> None:
        """So that a check never passes on an earlier call's result."""
        for array in self.out:
            array.view(np.uint8).fill(0xFF)

    def channels_first(self, results: list[Array]) -> Any:
        workload = self.job.workload
        if self.job.direction == "backward":
            return [self.layout.restore(grad, workload.channels) for grad in results]
        if self.job.direction == "boxes":
            return results[0]
        return self.layout.restore(results[0], workload.output_shape[1])

    def _maps(self, send: Callable[[Array], Any]) -> Any:
        return list(map(send, self.maps)) if self.job.is_pyramid else send(self.maps[0])

    def _forward(self, send: Callable[[Array], Any]) -> Callable[..., Any]:
        job = self.job
        operands = (self._maps(send), *map(send, job.box_arguments()), job.workload.output_size)
        return partial(getattr(roikit, job.function), *operands, *job.arguments, **self.keywords)

    def _backward(self, send: Callable[[Array], Any]) -> Callable[..., Any]:
        job, keywords = self.job, dict(self.keywords)
        if job.direction == "boxes":
            keywords["wrt"] = "boxes"
        if job.backward_reads == "maps":
            keywords["inputs" if job.is_pyramid else "input"] = self._maps(send)
        elif job.backward_reads == "indices":
            keywords["indices"] = send(self.indices)
        shapes = self.map_shapes if job.is_pyramid else self.map_shapes[0]
        operands = (send(self.grad), *map(send, job.box_arguments()), shapes)
        function = getattr(roikit, f"{job.function}_backward")
        return partial(function, *operands, *job.arguments, **keywords)
