"""torch.jit.script, in the versions of PyTorch that have it."""

import io

import pytest
import torch
from torch.testing import assert_close

import roikit.torch as rt

from .examples import EXAMPLES, roikit_calls, with_gradients

pytestmark = [
    pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript"),
    pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:RCNN always returns"),
]


def scripted_and_reloaded(module):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(module), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_every_module_scripts_and_trains(example):
    boxes, *maps = example.inputs(requires_grad=True)
    tensors = [*maps, boxes.requires_grad_()]
    scripted = scripted_and_reloaded(example.as_module(boxes, *maps)[0])
    expected = with_gradients(lambda: example(boxes, *maps), tensors)
    for _ in range(3):  # the later runs are optimised
        result = with_gradients(lambda: scripted(*example.as_module(boxes, *maps)[1]), tensors)
        assert_close(result, expected, rtol=0, atol=0)


def test_options_of_any_type_are_kept():
    frame, boxes = torch.randint(256, (1, 3, 9, 9), dtype=torch.uint8), [torch.rand(2, 4) * 9]
    module = rt.RoIAlign(2, 1, (1, 2), quantization=(0.5, 100), dtype=torch.float32)
    assert torch.equal(scripted_and_reloaded(module)(frame, boxes), module(frame, boxes))
    with pytest.raises(NotImplementedError, match="return_indices"):
        torch.jit.script(rt.RoIPool(2, return_indices=True))


class Functions(torch.nn.Module):
    def forward(self, level, boxes):
        return [
            rt.roi_align(level, boxes, 2, 0.125, 2, aligned=True),
            rt.roi_align(level, [boxes[:1, 1:], boxes[1:, 1:]], (2, 3)),
            rt.roi_pool(level, boxes, (2, 3), 0.125),
            rt.ps_roi_align(level, boxes, 2, 0.125, sampling_ratio=1),
            rt.ps_roi_pool(level, boxes, 2, 0.125),
        ]


def test_torchvisions_four_functions_script():
    boxes, level = EXAMPLES["ps-align"].inputs()
    result = scripted_and_reloaded(Functions())(level, boxes)
    assert_close(result, Functions()(level, boxes), rtol=0, atol=0)


@pytest.mark.parametrize("pooler", ["ours", "stock, enabled"])
def test_a_detector_scripts(pooler):
    pytest.importorskip("torchvision")
    from .detectors import batch, detector

    images, _ = batch()
    stock = detector("FasterRCNN").eval()(images)
    if pooler == "ours":
        options = {"box_roi_pool": rt.MultiScaleRoIAlign(["0", "1", "2", "3"], 7, 2)}
    else:
        options = {}
        rt.enable()
    scripted = torch.jit.script(detector("FasterRCNN", **options).eval())
    with torch.no_grad(), roikit_calls() as names:
        _, found = scripted(images)
    assert names[-1] == ("multiscale_roi_align" if pooler == "ours" else "roi_align")
    assert_close(found, stock, rtol=1e-4, atol=1e-4)
