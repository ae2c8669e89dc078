"""Both of PyTorch's exporters write standard nodes that give roikit's numbers."""

import io
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import roikit.torch as rt

from .examples import EXAMPLES, QUARTER
from .test_compile import Model

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)


def align(**options):
    return replace(EXAMPLES["align"], options=QUARTER | options)


EXPRESSIBLE = [
    *(EXAMPLES[name] for name in ("align", "align-pyramid", "align-1d", "ps-align")),
    *(EXAMPLES[name] for name in ("pool", "pool-pyramid")),
    align(),
    align(aligned=True, half_pixel="before_scale"),
    align(aligned=True, half_pixel="centres", convention="openvino"),
    align(aligned=True, mode="max", convention="onnx"),
    replace(align(layout="NHWC"), shapes=[(2, 9, 11, 3)]),
    replace(EXAMPLES["align-1d"], options=QUARTER | {"aligned": False}),
]


class All(torch.nn.Module):
    """One export is far quicker than a dozen."""

    def forward(self, inputs):
        return [example(*tensors) for example, tensors in zip(EXPRESSIBLE, inputs, strict=True)]


def export(model, arguments, dynamo, dynamic_shapes=None, **options):
    if dynamo:
        return torch.onnx.export(
            model, arguments, dynamic_shapes=dynamic_shapes, verbose=False
        ).model_proto
    file = io.BytesIO()
    torch.onnx.export(model, arguments, file, dynamo=False, **{"opset_version": 17} | options)
    return onnx.load_from_string(file.getvalue())


def run(proto, tensors):
    assert {node.domain for node in proto.graph.node} == {""}
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    feeds = {
        i.name: tensor.numpy() for i, tensor in zip(session.get_inputs(), tensors, strict=True)
    }
    return [torch.from_numpy(result) for result in session.run(None, feeds)]


@pytest.mark.parametrize("dynamo", [False, True])
def test_standard_nodes_give_the_same_numbers(dynamo):
    proto = export(All().eval(), ([example.inputs() for example in EXPRESSIBLE],), dynamo)
    fresh = [example.inputs() for example in EXPRESSIBLE]
    for inputs in fresh:
        inputs[0] = inputs[0].roll(1, 0)
    results = run(proto, [tensor for inputs in fresh for tensor in inputs])
    assert_close(results, All()(fresh))


class Pooler(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pooler = rt.MultiScaleRoIAlign(["0", "1"], 2, 2, canonical_scale=40)

    def forward(self, first, second, fine, coarse):
        return self.pooler({"0": fine, "1": coarse}, [first, second], [(36, 44)])


@pytest.mark.parametrize("route", ["torchscript", "dynamo", "exported program"])
def test_the_pooler_takes_any_number_of_boxes(route):
    boxes, *maps = EXAMPLES["align-pyramid"].inputs()
    boxes = boxes[:, 1:]
    model, arguments = Pooler().eval(), (boxes.clone(), boxes[:2].clone(), *maps)
    shapes = ({0: torch.export.Dim("a")}, {0: torch.export.Dim("b")}, None, None)
    if route == "exported program":
        model = torch.export.export(model, arguments, dynamic_shapes=shapes)
    axes = {"input_names": ["a", "b"], "dynamic_axes": {"a": {0: "a"}, "b": {0: "b"}}}
    proto = export(model, arguments, route != "torchscript", shapes, **axes)
    for lists in [(boxes[:1], boxes.repeat(2, 1)), (boxes[:0], boxes[:0])]:
        assert_close(run(proto, [*lists, *maps])[0], Pooler()(*lists, *maps))


@pytest.mark.parametrize(
    "example",
    [
        *(EXAMPLES[name] for name in ("align-max", "rotated", "pool-avg", "precise", "crop")),
        align(sampling_ratio=(1, 2)),
        align(convention="megengine"),
        replace(EXAMPLES["pool"], options={"convention": "mmcv"}),
    ],
)
def test_what_no_node_expresses_is_refused(example):
    boxes, *maps = example.inputs()
    with pytest.raises(NotImplementedError, match="no standard ONNX node"):
        export(Model(example), (boxes, maps), dynamo=False)


def test_an_old_opset_takes_only_unaligned_boxes():
    boxes, *maps = align().inputs()
    proto = export(Model(align()), (boxes, maps), dynamo=False, opset_version=11)
    assert_close(run(proto, [boxes, *maps])[0], align()(boxes, *maps))
    with pytest.raises(NotImplementedError, match="opset 16"):
        export(Model(align(aligned=True)), (boxes, maps), dynamo=False, opset_version=11)


@pytest.mark.parametrize("dynamo", [False, True])
def test_enable_leaves_torchvisions_export_as_it_was(dynamo):
    torchvision = pytest.importorskip("torchvision")
    boxes, *maps = EXAMPLES["align-pyramid"].inputs()
    arguments = (boxes[:, 1:].clone(), boxes[:2, 1:].clone(), *maps)
    model = Pooler().eval()
    model.pooler = torchvision.ops.MultiScaleRoIAlign(["0", "1"], 2, 2, canonical_scale=40)
    expected = model(*arguments)
    rt.enable()
    assert_close(run(export(model, arguments, dynamo), arguments)[0], expected)
