"""torchvision's pyramid pooler and detectors as ONNX models. The benchmark uses these too."""

import io
import warnings

import onnx
import torch

STRIDES = (4, 8, 16, 32)
MAPS = [f"map{level}" for level in range(len(STRIDES))]


class Pooler(torch.nn.Module):
    """Gives a MultiScaleRoIAlign over MAPS its arguments from lists of tensors."""

    def __init__(self, image, pool):
        super().__init__()
        self.image = image
        self.pool = pool

    def forward(self, maps, boxes):
        return self.pool(dict(zip(MAPS, maps, strict=False)), boxes, [self.image] * len(boxes))


def export(module, inputs, names, *, dynamo=False, **keywords):
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        module.eval()
        if dynamo:
            module(*inputs)  # the pooler finds its scales in the first call
            return torch.onnx.export(
                module, inputs, input_names=names, dynamo=True, verbose=False, **keywords
            ).model_proto
        file = io.BytesIO()
        torch.onnx.export(module, inputs, file, input_names=names, dynamo=False, **keywords)
        return onnx.load_from_string(file.getvalue())


def pooler_feed(maps, boxes):
    """`boxes` holds an array for each image."""
    return dict(zip(MAPS, maps, strict=False)) | {f"boxes{i}": b for i, b in enumerate(boxes)}


def export_pooler(pooler, maps, boxes, *, dynamo=False, dynamic=True, **keywords):
    """With `dynamic`, the model takes any number of boxes."""
    names = list(pooler_feed(maps, boxes))
    if dynamic and dynamo:
        any_rows = [{0: torch.export.Dim.DYNAMIC}] * len(boxes)
        keywords["dynamic_shapes"] = ([None] * len(maps), any_rows)
    elif dynamic:
        keywords["dynamic_axes"] = {name: {0: f"rows_{name}"} for name in names[len(maps) :]}
    inputs = tuple([torch.from_numpy(array) for array in arrays] for arrays in (maps, boxes))
    return export(pooler, inputs, names, dynamo=dynamo, output_names=["patches"], **keywords)


def export_detector(detector, image):
    """torch.export stops at torchvision's NMS, so only the TorchScript exporter can do this."""
    return export(detector, ([torch.from_numpy(image)],), ["image"], opset_version=17)
