import MNN
from exchange import serve
from MNN import expr


def constant(array):
    return expr.const(array, list(array.shape), expr.NCHW, expr.float)


def packed(array):
    return expr.convert(constant(array), expr.NC4HW4)


def run_operator(operator, features, boxes, grad, *attributes):
    def run(*backward):
        result = operator(packed(features), constant(boxes), *attributes, *backward)
        plain = expr.convert(result, expr.NCHW)
        return plain.read().copy()

    if grad is None:
        return {"output": run()}
    return {"output": run(), "map_gradients": [run(True, packed(grad))]}


def roi_align(maps, boxes, bins, grad, spatial_scale, sampling_ratio, aligned=False, mode="avg"):
    pooling = expr.AVEPOOL if mode == "avg" else expr.MAXPOOL
    attributes = (*bins, float(spatial_scale), sampling_ratio or -1, aligned, pooling)
    # The max mode has no backward pass.
    return run_operator(
        expr.roi_align, maps[0], boxes, grad if mode == "avg" else None, *attributes
    )


def roi_pool(maps, boxes, bins, grad, spatial_scale):
    return run_operator(expr.roi_pooling, maps[0], boxes, grad, *bins, float(spatial_scale))


serve(f"MNN {MNN.version()}", roi_align, roi_pool)
