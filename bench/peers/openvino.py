"""Fed by a model input, OpenVINO's RoIAlign stays in NCHW. Behind a convolution it gets its best
layout, and the profiling counters give the node's own time."""

from functools import partial
from typing import Any

import numpy as np
import openvino
from openvino import opset15

from bench.job import Entry, Job
from bench.peers import Level, by_level
from bench.timing import SelfTimed

VERSION = f"OpenVINO {openvino.__version__.partition('-')[0]}"
# Its rotated RoIAlign is not entered: at about 50 ms a box, one call would take minutes.
KINDS = {"roi_align avg", "roi_align max", "roi_pool max", "roi_pool bilinear"}
_core = openvino.Core()


def _node(level: Level, features: Any, boxes: Any) -> Any:
    job, size = level.job, level.job.workload.output
    if job.operator == "roi_pool":
        return opset15.roi_pooling(features, boxes, [size, size], level.scale, job.full_mode)
    images = level.boxes[:, 0].astype(np.int32)
    shared = (features, boxes, images, size, size, job.workload.sampling_ratio, level.scale)
    return opset15.roi_align(*shared, job.full_mode, "half_pixel_for_nn")


def _enter(threads: int, level: Level, *, node_alone: bool) -> Entry:
    boxes = level.boxes if level.job.operator == "roi_pool" else level.boxes[:, 1:].copy()
    arrays = [level.features, boxes]
    inputs = [opset15.parameter(array.shape, np.float32) for array in arrays]
    features = inputs[0]
    if node_alone:
        identity = np.eye(level.features.shape[1], dtype=np.float32)[:, :, None, None]
        features = opset15.convolution(features, identity, [1, 1], [0, 0], [0, 0], [1, 1])
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERF_COUNT": node_alone,
    }
    model = openvino.Model([_node(level, features, inputs[1])], inputs)
    request = _core.compile_model(model, "CPU", settings).create_infer_request()
    run = partial(request.infer, arrays, share_inputs=True, share_outputs=True)
    totals = [0.0]

    def node_seconds() -> float:
        run()
        # The counter holds the mean of all runs so far, in whole microseconds.
        (mean,) = (n.real_time for n in request.profiling_info if n.node_type.startswith("ROI"))
        totals.append(mean.total_seconds() * len(totals))
        return max(totals[-1] - totals[-2], 1e-6)

    contestant = SelfTimed(node_seconds) if node_alone else run

    def result() -> Any:
        node_seconds() if node_alone else run()
        return request.get_output_tensor().data

    return Entry(contestant, result)


def prepare(job: Job, threads: int) -> dict[str, Entry]:
    if job.kind not in KINDS or job.direction != "forward":
        return {}
    rules = {"convention": "openvino"} if job.mode == "max" or job.operator == "roi_pool" else {}
    return {
        column: by_level(job, partial(_enter, threads, node_alone=alone), rules)
        for column, alone in (("OpenVINO", False), ("OpenVINO node", True))
    }
