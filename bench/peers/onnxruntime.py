import ctypes
import os
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from bench.job import Entry, Job
from bench.peers import ONNX_KINDS, Level, by_level
from bench.timing import SelfTimed, time_once
from bench.workloads import aligned_empty

VERSION = f"ONNX Runtime {onnxruntime.__version__}"

_CPUS = sorted(os.sched_getaffinity(0))
_current_cpu = ctypes.CDLL(None).sched_getcpu


def _time_off_the_pool(run: Callable[[], object]) -> float:
    """From the one CPU that has no pinned thread. A short turn could stay on another throughout."""
    if _current_cpu() != _CPUS[0]:
        os.sched_setaffinity(0, _CPUS[:1])
        os.sched_setaffinity(0, _CPUS)
    return time_once(run)


def enter(open_session: Callable[..., Any], threads: int, level: Level) -> Entry:
    """A model of one node, run into an existing output."""
    job, boxes = level.job, level.boxes
    workload = job.workload
    attributes: dict[str, Any] = {"spatial_scale": level.scale}
    if job.operator == "roi_pool":
        operator, feed = "MaxRoiPool", {"x": level.features, "boxes": boxes}
        attributes["pooled_shape"] = workload.output_size
    else:
        operator, images = "RoiAlign", boxes[:, 0].astype(np.int64)
        feed = {"x": level.features, "boxes": boxes[:, 1:].copy(), "images": images}
        attributes |= {
            "mode": job.full_mode,
            "output_height": workload.output,
            "output_width": workload.output,
            "sampling_ratio": workload.sampling_ratio,
        }
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    node = helper.make_node(operator, list(feed), ["y"], **attributes)
    graph = helper.make_graph([node], "one", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # a pool for each level
    # Pinned, as they are with the default count. Processors are numbered from 1.
    cpus = list(islice(cycle(_CPUS), 1, threads))
    if cpus:
        pins = ";".join(str(cpu + 1) for cpu in cpus)
        options.add_session_config_entry("session.intra_op_thread_affinities", pins)
    session = open_session(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    result = aligned_empty((len(boxes), *workload.output_shape[1:]))
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("y", "cpu", 0, result.dtype, result.shape, result.ctypes.data)
    binding.arrays = feed, result  # it holds bare addresses
    run = partial(session.run_with_iobinding, binding)
    return Entry(SelfTimed(partial(_time_off_the_pool, run)), lambda: (run(), result)[-1])


def prepare(job: Job, threads: int) -> dict[str, Entry]:
    if job.kind not in ONNX_KINDS or job.direction != "forward":
        return {}
    return {
        "ONNX Runtime": by_level(job, partial(enter, onnxruntime.InferenceSession, threads), {})
    }
