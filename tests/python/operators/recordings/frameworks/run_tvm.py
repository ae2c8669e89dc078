import tvm
from exchange import given, serve
from tvm import relax


def run_operator(operator, features, boxes, **attributes):
    arrays = {"features": features, "boxes": boxes}
    inputs = [relax.Var(name, relax.TensorType(a.shape, "float32")) for name, a in arrays.items()]
    builder = relax.BlockBuilder()
    with builder.function("main", inputs):
        builder.emit_func_output(builder.emit(operator(*inputs, **given(**attributes))))
    machine = relax.VirtualMachine(tvm.compile(builder.get(), "llvm"), tvm.cpu())
    return {"output": machine["main"](*map(tvm.runtime.tensor, arrays.values())).numpy()}


def roi_align(
    maps, boxes, bins, grad, spatial_scale, sampling_ratio, aligned=None, mode=None, half_pixel=None
):
    if half_pixel == "before_scale":  # what Relax's ONNX importer puts before the operator
        boxes = (boxes - [0, 0.5, 0.5, 0.5, 0.5]).astype(boxes.dtype)
    return run_operator(
        relax.op.vision.roi_align,
        maps[0],
        boxes,
        pooled_size=bins,
        spatial_scale=spatial_scale,
        sample_ratio=sampling_ratio,
        aligned=aligned,
        mode=mode,
    )


def roi_pool(maps, boxes, bins, grad, **options):
    return run_operator(relax.op.vision.roi_pool, maps[0], boxes, pooled_size=bins, **options)


serve(f"TVM {tvm.__version__}", roi_align, roi_pool)
