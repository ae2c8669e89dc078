"""The ways into roikit that the sweep goes through. Each imports its framework on first use."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench import c_api
from bench.job import EIGHT_BIT, Entry, Job
from bench.ours import LAYOUTS, Operands
from bench.peers import ONNX_KINDS, by_level
from bench.workloads import Array


def _to_torch(array: Array) -> Any:
    torch = importlib.import_module("torch")
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _through_torch(job: Job, layout: str, threads: int) -> Entry:
    """With allocation, and backward through autograd."""
    torch = importlib.import_module("torch")
    torch.set_num_threads(threads)
    operands = Operands(job, layout)
    # PyTorch's users keep the axes, and choose a memory format.
    axes = "NHWC" if job.operator == "crop_and_resize" else "NCHW"

    def tensor(array: Array) -> Any:
        ends = {"NCHW": 1, "NHWC": -1}
        return _to_torch(array).movedim(ends[layout], ends[axes])

    def array(result: Any) -> Array:
        return LAYOUTS[axes].restore(result.double().numpy(), 0)

    maps = [tensor(x).requires_grad_(job.direction == "backward") for x in operands.maps]
    forward = partial(
        getattr(importlib.import_module("roikit.torch"), job.function),
        maps if job.is_pyramid else maps[0],
        *map(_to_torch, job.box_arguments()),
        job.workload.output_size,
        *job.arguments,
        **job.keywords,
    )
    if job.direction == "forward":
        return Entry(forward, lambda: array(forward()))
    run = partial(torch.autograd.grad, forward(), maps, tensor(operands.grad), retain_graph=True)
    return Entry(run, lambda: list(map(array, run())))


def _through_onnx(job: Job, _layout: str, threads: int) -> Entry:
    session = importlib.import_module("roikit.onnx").InferenceSession
    enter = importlib.import_module("bench.peers.onnxruntime").enter
    return by_level(job, partial(enter, session, threads), {})


def _through_numpy(job: Job, layout: str, _threads: int) -> Entry:
    return Operands(job, layout).entry()


def _through_c(job: Job, layout: str, threads: int) -> Entry:
    return c_api.entry(Operands(job, layout), threads)


def _torch_takes(job: Job, layout: str) -> bool:
    return job.direction != "boxes" and job.dtype not in EIGHT_BIT and not LAYOUTS[layout].block


def _onnx_takes(job: Job, layout: str) -> bool:
    plain = (job.direction, job.dtype, layout) == ("forward", "float32", "NCHW")
    return plain and not job.is_pyramid and job.kind in ONNX_KINDS


class Route(NamedTuple):
    enter: Callable[[Job, str, int], Entry]  # takes the job, the layout and the threads
    takes: Callable[[Job, str], bool] = lambda _job, _layout: True


ROUTES = {
    "C": Route(_through_c),
    "NumPy": Route(_through_numpy),
    "PyTorch": Route(_through_torch, _torch_takes),
    "ONNX Runtime": Route(_through_onnx, _onnx_takes),
}
