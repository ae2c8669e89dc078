"""Whole calls of roikit.onnx sessions beside stock ONNX Runtime's, output allocation included."""

import importlib
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import roikit.onnx
from bench.table import Ratio, Table, cpu_name
from bench.timing import Options, UnavailableError, WrongResultError, alternate
from bench.workloads import WORKLOADS, Array, Workload

sys.path.append(str(Path(__file__).parents[1] / "tests" / "python"))  # the tests' models

STOCK, OURS = "ONNX Runtime", "roikit.onnx"


def make_table(name: str, title: str, options: Options, note: str) -> Table:
    ratio = Ratio("speed-up", over=[STOCK], under=OURS)
    machine = f"{cpu_name(options.threads)}, ONNX Runtime {onnxruntime.__version__}"
    return Table(name, title, machine, [ratio], notes=[note])


def compare(
    model: Any, feed: dict[str, Array], options: Options, tolerance: float = 2e-5
) -> dict[str, float]:
    try:
        roikit.onnx.library_path()
    except RuntimeError as error:
        raise UnavailableError(str(error)) from error
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    settings.log_severity_level = 3  # torchvision's loop over masks warns at every step
    # Idle threads of one session would spin during the other's turn.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    serialized = model.SerializeToString()
    calls = {
        name: partial(session_type(serialized, settings).run, None, feed)
        for name, session_type in (
            (STOCK, onnxruntime.InferenceSession),
            (OURS, roikit.onnx.InferenceSession),
        )
    }
    for expected, actual in zip(calls[STOCK](), calls[OURS](), strict=True):
        if actual.shape != expected.shape or not np.allclose(
            actual, expected, tolerance, tolerance
        ):
            raise WrongResultError("the outputs differ from stock ONNX Runtime's")
    return alternate(calls, options.turns)


def time_node(workload: Workload, options: Options) -> dict[str, float]:
    sessions = importlib.import_module("onnx_runtime.sessions")
    (features,), rows = workload.maps(options.seed), workload.boxes(options.seed)
    if workload.operator == "roi_pool":
        operator, feed = "MaxRoiPool", {"x": features, "boxes": rows}
        attributes: dict[str, Any] = {"pooled_shape": workload.output_size}
    else:
        operator, feed = "RoiAlign", sessions.align_feed(features, rows)
        attributes = {"output_height": workload.output, "output_width": workload.output}
        attributes["sampling_ratio"] = workload.sampling_ratio
    model = sessions.one_node(operator, feed, spatial_scale=workload.scales[0], **attributes)
    return compare(model, feed, options)


def time_pooler(workload: Workload, options: Options, dynamo: bool) -> dict[str, float]:
    exports = importlib.import_module("onnx_runtime.exports")
    maps, boxes = workload.maps(options.seed), workload.boxes(options.seed)[:, 1:].copy()
    module = importlib.import_module("torchvision.ops").MultiScaleRoIAlign
    pooler = exports.Pooler(
        workload.image, module(exports.MAPS, workload.output, workload.sampling_ratio)
    )
    model = exports.export_pooler(pooler, maps, [boxes[:8]], dynamo=dynamo)
    return compare(model, exports.pooler_feed(maps, [boxes]), options)


def tables(options: Options) -> Iterator[Table]:
    table = make_table("onnx-node", "One node", options, "The target is 10x on single.")
    for name in filter(options.wants, ("single", "c4", "small", "crops", "vgg-pool")):
        table.rows[name] = time_node(WORKLOADS[name], options)
    yield table

    table = make_table(
        "onnx-pooler", "An exported pyramid pooler", options, "The target is 15x on fpn-box."
    )
    for name in filter(options.wants, ("fpn-box", "fpn-mask")):
        for exporter, dynamo in (("TorchScript", False), ("torch.export", True)):
            table.rows[f"{name}, {exporter}"] = time_pooler(WORKLOADS[name], options, dynamo)
    yield table


def detector_tables(options: Options) -> Iterator[Table]:
    torch = importlib.import_module("torch")
    models = importlib.import_module("torchvision.models")
    torch.manual_seed(options.seed)
    # The exported loop that pastes masks takes time quadratic in the detections.
    detector = models.detection.maskrcnn_resnet50_fpn(
        weights_backbone=None, box_score_thresh=0, box_detections_per_img=20
    )
    # Otherwise random weights blow the features up, and the proposals with them.
    for block in detector.modules():
        if isinstance(block, models.resnet.Bottleneck):
            torch.nn.init.zeros_(block.bn3.weight)
    image = np.random.default_rng(options.seed).random((3, *WORKLOADS["fpn-box"].image), np.float32)
    model = importlib.import_module("onnx_runtime.exports").export_detector(detector, image)

    note = (
        "ResNet-50 FPN on an 800x1216 image, with 1000 proposals and 20 detections. The weights "
        "are random, which puts every box on the finest level."
    )
    table = make_table("onnx-detector", "A whole exported detector", options, note)
    table.rows["Mask R-CNN"] = compare(model, {"image": image}, options, tolerance=1e-3)
    yield table
