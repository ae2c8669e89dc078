import numpy as np
import onnxruntime
from exchange import given, serve
from onnx import TensorProto, helper


def run_node(kind, opset, arrays, **attributes):
    feeds = {f"input{number}": array for number, array in enumerate(arrays)}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feeds.items()
    ]
    node = helper.make_node(kind, list(feeds), ["output"], **given(**attributes))
    output = helper.make_tensor_value_info("output", TensorProto.FLOAT, None)
    model = helper.make_model(
        helper.make_graph([node], kind, inputs, [output]),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=8,
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return {"output": session.run(None, feeds)[0]}


def roi_align(maps, boxes, bins, grad, spatial_scale, sampling_ratio, aligned, mode):
    """The coordinate mode is left to the opset: 16 is aligned and 10 is not."""
    return run_node(
        "RoiAlign",
        16 if aligned else 10,
        [maps[0], boxes[:, 1:].copy(), boxes[:, 0].astype(np.int64)],
        output_height=bins[0],
        output_width=bins[1],
        spatial_scale=float(spatial_scale),
        sampling_ratio=sampling_ratio,
        mode=mode,
    )


def roi_pool(maps, boxes, bins, grad, spatial_scale):
    arrays = [maps[0], boxes]
    return run_node("MaxRoiPool", 16, arrays, pooled_shape=bins, spatial_scale=float(spatial_scale))


serve(f"ONNX Runtime {onnxruntime.__version__}", roi_align, roi_pool)
