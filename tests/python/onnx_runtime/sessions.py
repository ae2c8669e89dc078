"""Small models, and sessions that tell which nodes roikit took."""

import ctypes

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import roikit.onnx

LEVELS = onnxruntime.GraphOptimizationLevel
RAMP = (10 * np.arange(8)[:, None] + np.arange(8)).astype(np.float32)[None, None]


def describe(name, array, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def one_node(operator, feed, opset=16, domain="", **attributes):
    """A model that takes arrays of the types in `feed`, of any shape."""
    node = helper.make_node(operator, list(feed), ["y"], name="pool", domain=domain, **attributes)
    inputs = [describe(name, array, None) for name, array in feed.items()]
    graph = helper.make_graph([node], "one", inputs, [describe("y", feed["x"], None)])
    opsets = [
        helper.make_opsetid(name, version) for name, version in {domain: 1, "": opset}.items()
    ]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def align_feed(features, rows):
    rows = np.asarray(rows)
    boxes = rows[:, 1:].astype(features.dtype)
    return {"x": features, "boxes": boxes, "images": rows[:, 0].astype(np.int64)}


def random_rows(rng, count, images=2, side=40):
    """The image index and corners. Some boxes reach off the image."""
    corner = rng.uniform(-0.2 * side, side, (count, 2))
    far = corner + rng.uniform(0.5, 0.7 * side, (count, 2))
    return np.column_stack([rng.integers(images, size=count), corner, far]).astype(np.float32)


def options(level=LEVELS.ORT_ENABLE_ALL, threads=2):
    result = onnxruntime.SessionOptions()
    result.graph_optimization_level = level
    result.intra_op_num_threads = threads
    result.log_severity_level = 4
    result.add_session_config_entry("session.intra_op.allow_spinning", "0")
    result.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return result


def serialized(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def stock(model, **settings):
    return onnxruntime.InferenceSession(serialized(model), options(**settings))


def ours(model, **settings):
    return roikit.onnx.InferenceSession(serialized(model), options(**settings))


def kernels(session):
    """For each of roikit's kernels, the types of the nodes that it replaces."""
    return [
        [node.op_type for node in group.get_nodes()]
        for group in session.get_provider_graph_assignment_info()
        if group.ep_name == roikit.onnx.PROVIDER
    ]


def levels_per_kernel(session):
    return [kernel.count("RoiAlign") for kernel in kernels(session)]


def run(session, feed):
    """The first output. OrtValues carry bfloat16, which `run` does not take."""
    values = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(
            array, helper.np_dtype_to_tensor_dtype(array.dtype)
        )
        for name, array in feed.items()
    }
    output = session.run_with_ort_values(None, values)[0]
    data = ctypes.string_at(output.data_ptr(), output.tensor_size_in_bytes())
    dtype = helper.tensor_dtype_to_np_dtype(output.element_type())
    return np.frombuffer(data, dtype).reshape(output.shape())


def assert_close(actual, expected):
    """To the rounding of `actual`'s type, for values of about 1."""
    step = {"float64": 1e-12, "float32": 2e-5, "float16": 2**-10, "bfloat16": 2**-7}
    tolerance = step[actual.dtype.name]
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance)
