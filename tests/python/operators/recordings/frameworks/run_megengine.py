import megengine
from exchange import given, serve
from megengine.autodiff import GradManager
from megengine.functional import vision

MODES = {"avg": "average", "max": "max"}


def both_passes(operator, features, boxes, bins, grad, **attributes):
    features = megengine.Tensor(features)
    with GradManager().attach([features]) as manager:
        output = operator(features, megengine.Tensor(boxes), tuple(bins), **given(**attributes))
        manager.backward(output, megengine.Tensor(grad))
    return {"output": output.numpy(), "map_gradients": [features.grad.numpy()]}


def roi_align(maps, boxes, bins, grad, sampling_ratio, mode="avg", **options):
    options.update(mode=MODES[mode], sample_points=sampling_ratio)
    return both_passes(vision.roi_align, maps[0], boxes, bins, grad, **options)


def roi_pool(maps, boxes, bins, grad, spatial_scale, mode="max"):
    options = {"mode": MODES[mode], "scale": spatial_scale}
    return both_passes(vision.roi_pooling, maps[0], boxes, bins, grad, **options)


serve(f"MegEngine {megengine.__version__}", roi_align, roi_pool)
