"""MNN's kernels work on packed channels. "MNN" has the conversions from and to NCHW in its time."""

import tempfile
from functools import partial
from importlib import metadata

import MNN
import numpy as np
from MNN import expr

from bench.job import Entry, Job
from bench.peers import Level, by_level
from bench.workloads import Array

VERSION = f"MNN {metadata.version('mnn')}"


def _tensor(array: Array) -> MNN.Tensor:
    return MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, MNN.Tensor_DimensionType_Caffe)


def _enter(threads: int, level: Level, *, packed: bool) -> Entry:
    job, size = level.job, level.job.workload.output
    backward = job.direction == "backward"
    arrays = {"x": level.features} | ({"grad": level.grad} if backward else {})
    inputs = {}
    for name, array in arrays.items():
        given = expr.placeholder(list(array.shape), expr.NC4HW4 if packed else expr.NCHW)
        given.name = name
        inputs[name] = expr.convert(given, expr.NC4HW4)
    boxes = expr.const(level.boxes, list(level.boxes.shape), expr.NCHW)
    shared = (inputs["x"], boxes, size, size, level.scale)
    if job.operator == "roi_pool":
        output = expr.roi_pooling(*shared, backward, inputs.get("grad"))
    else:
        mode = expr.Pooling_Mode.MAXPOOL if job.mode == "max" else expr.Pooling_Mode.AVEPOOL
        ratio = job.workload.sampling_ratio
        output = expr.roi_align(*shared, ratio, True, mode, backward, inputs.get("grad"))
    with tempfile.NamedTemporaryFile(suffix=".mnn") as file:
        expr.save([output if packed else expr.convert(output, expr.NCHW)], file.name)
        model = MNN.Interpreter(file.name)
    session = model.createSession({"numThread": threads, "precision": "high"})
    for name, array in arrays.items():
        model.getSessionInput(session, name).copyFrom(_tensor(array))
    run = partial(model.runSession, session)

    def result() -> Array:
        run()
        output = model.getSessionOutput(session)
        host = _tensor(np.empty(output.getShape(), np.float32))
        output.copyToHostTensor(host)
        return np.array(host.getNumpyData())

    return Entry(run, result)


def prepare(job: Job, threads: int) -> dict[str, Entry]:
    kinds = {"roi_align avg", "roi_pool max"}
    if job.direction == "forward":  # its backward ended in a segmentation fault
        kinds.add("roi_align max")
    if job.kind not in kinds or job.direction == "boxes":
        return {}
    rules = {"convention": "mnn"} if job.operator == "roi_pool" else {}
    expr.lazy_eval(True)
    return {
        column: by_level(job, partial(_enter, threads, packed=packed), rules)
        for column, packed in (("MNN", False), ("MNN packed", True))
    }
