import numpy as np
import openvino
from exchange import serve
from openvino.utils.node_factory import NodeFactory

ALIGNED_MODES = {"after_scale": "half_pixel_for_nn", "centres": "half_pixel"}


def run_node(kind, opset, arrays, **attributes):
    inputs = [openvino.opset13.parameter(array.shape, array.dtype) for array in arrays]
    node = NodeFactory(f"opset{opset}").create(kind, inputs, attributes)
    model = openvino.Model([node.output(0)], inputs)
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return {"output": compiled(arrays)[0].copy()}


def run_align(kind, opset, maps, boxes, bins, spatial_scale, sampling_ratio, **attributes):
    return run_node(
        kind,
        opset,
        [maps[0], boxes[:, 1:].copy(), boxes[:, 0].astype(np.int32)],
        pooled_h=bins[0],
        pooled_w=bins[1],
        spatial_scale=float(spatial_scale),
        sampling_ratio=sampling_ratio or 0,
        **attributes,
    )


def roi_align(maps, boxes, bins, grad, aligned=False, half_pixel="after_scale", **options):
    shift = ALIGNED_MODES[half_pixel] if aligned else "asymmetric"
    options.setdefault("mode", "avg")
    return run_align("ROIAlign", 9, maps, boxes, bins, aligned_mode=shift, **options)


def roi_align_rotated(maps, boxes, bins, grad, clockwise, **options):
    return run_align("ROIAlignRotated", 15, maps, boxes, bins, clockwise_mode=clockwise, **options)


def roi_pool(maps, boxes, bins, grad, spatial_scale=1, mode="max"):
    attributes = {"output_size": bins, "spatial_scale": float(spatial_scale), "method": mode}
    return run_node("ROIPooling", 2, [maps[0], boxes], **attributes)


def multiscale_roi_align(maps, boxes, bins, grad, spatial_scales, sampling_ratio, aligned):
    return run_node(
        "ExperimentalDetectronROIFeatureExtractor",
        6,
        [boxes[:, 1:].copy(), *maps],
        output_size=bins[0],
        sampling_ratio=sampling_ratio or 0,
        pyramid_scales=[round(1 / scale) for scale in spatial_scales],
        aligned=bool(aligned),
    )


version = f"OpenVINO {openvino.__version__.partition('-')[0]}"
serve(version, roi_align, roi_align_rotated, roi_pool, multiscale_roi_align)
