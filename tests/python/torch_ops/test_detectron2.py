"""detectron2 after enable()."""

import pytest
import torch
from torch.testing import assert_close

import roikit.torch as rt

from .examples import (
    EXAMPLES,
    assert_enable_may_come_first,
    assert_taken_over,
    proposals,
    pyramid,
    roikit_calls,
)

pytest.importorskip("detectron2")

from detectron2 import layers, model_zoo
from detectron2.modeling import build_model
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import BitMasks, Boxes, Instances, RotatedBoxes
from detectron2.utils.events import EventStorage

SCALES = [1 / 4, 1 / 8, 1 / 16, 1 / 32]
OPERATORS = {
    "ROIAlign": "multiscale_roi_align",
    "ROIAlignV2": "multiscale_roi_align",
    "ROIPool": "multiscale_roi_pool",
    "ROIAlignRotated": "multiscale_roi_align_rotated",
}


def box_list(count, kind="ROIAlign"):
    corners = proposals(count, 512, 640)
    if kind != "ROIAlignRotated":
        return Boxes(corners)
    low, high = corners.split(2, 1)
    return RotatedBoxes(torch.cat([(low + high) / 2, high - low, torch.randn(count, 1) * 90], 1))


@pytest.mark.parametrize("kind", OPERATORS)
@pytest.mark.parametrize("levels", [1, 4])
@pytest.mark.parametrize("counts", [(30, 50), (0, 0)], ids=str)
def test_the_pooler_is_fused(kind, levels, counts):
    maps = [level.to(memory_format=torch.channels_last) for level in pyramid()[:levels]]
    boxes = [box_list(count, kind) for count in counts]
    pooler = ROIPooler(3, SCALES[:levels], 0, kind, canonical_box_size=100, canonical_level=3)
    name = OPERATORS[kind]
    assert_taken_over(lambda: pooler(maps, boxes), maps, [name, f"{name}_backward"])


def test_a_pooler_with_a_hook_on_a_level_goes_level_by_level():
    maps, boxes = pyramid(), [box_list(30), box_list(20)]
    pooler = ROIPooler(3, SCALES, 2, "ROIAlignV2")
    pooler.level_poolers[1].register_forward_hook(lambda module, args, result: result * 2)
    calls = ["roi_align"] * 4 + ["roi_align_backward"] * 4
    assert_taken_over(lambda: pooler(maps, boxes), maps, calls)


@pytest.mark.parametrize("form", ["module", "function"])
def test_rotated_roi_align_is_taken_over(form):
    boxes, level = EXAMPLES["rotated"].inputs(requires_grad=True)
    settings = (2, 3), 0.25, 2
    function = layers.roi_align_rotated

    def pool():
        if form == "module":
            return layers.ROIAlignRotated(*settings)(level, boxes)
        return function(level, boxes, *settings)

    assert_taken_over(pool, [level], ["roi_align_rotated", "roi_align_rotated_backward"])


def test_the_pooler_can_still_be_scripted():
    maps, boxes = pyramid(), [box_list(30), box_list(20)]
    pooler = ROIPooler(3, SCALES, 2, "ROIAlignV2")
    stock = pooler(maps, boxes)
    rt.enable()
    scripted = torch.jit.script(pooler)
    assert_close(scripted(maps, boxes), stock, rtol=1e-4, atol=1e-4)


def test_enable_may_come_before_the_import():
    script = """
from detectron2.modeling.poolers import ROIPooler
from detectron2.layers import roi_align_rotated
from detectron2.structures import Boxes
level = torch.ones(1, 1, 4, 4)
ROIPooler(1, [1], 0, "ROIAlignV2")([level], [Boxes(torch.ones(1, 4))])
roi_align_rotated(level, torch.zeros(1, 6), (1, 1), 1.0, 0)
"""
    assert_enable_may_come_first(script, ["multiscale_roi_align", "roi_align_rotated"])


def test_mask_r_cnn_gives_stocks_detections_and_gradients():
    config = model_zoo.get_config("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml")
    small = {
        "DEVICE": "cpu",
        "PIXEL_STD": [255.0] * 3,
        "RESNETS.DEPTH": 18,
        "RESNETS.RES2_OUT_CHANNELS": 64,
        "FPN.OUT_CHANNELS": 8,
        "RPN.POST_NMS_TOPK_TRAIN": 100,
        "RPN.POST_NMS_TOPK_TEST": 100,
        "ROI_HEADS.NUM_CLASSES": 2,
        "ROI_BOX_HEAD.FC_DIM": 16,
        "ROI_MASK_HEAD.CONV_DIM": 8,
    }
    config.merge_from_list([item for key, v in small.items() for item in (f"MODEL.{key}", v)])
    config.TEST.DETECTIONS_PER_IMAGE = 8
    model = build_model(config)
    objects = Instances(
        (192, 256),
        gt_boxes=Boxes(torch.tensor([[20.0, 30, 90, 100], [5, 5, 250, 180]])),
        gt_classes=torch.tensor([0, 1]),
        gt_masks=BitMasks(torch.rand(2, 192, 256) > 0.5),
    )
    data = [{"image": torch.rand(3, 192, 256) * 255, "instances": objects}]
    weights = [weight for weight in model.parameters() if weight.requires_grad]

    def run():
        torch.manual_seed(1)
        with EventStorage():
            grads = torch.autograd.grad(sum(model.train()(data).values()), weights)
        with torch.no_grad():
            (found,) = model.eval().inference(data, do_postprocess=False)
        assert len(found) == 8
        return grads, found.pred_boxes.tensor, found.scores, found.pred_masks

    stock = run()
    rt.enable()
    with roikit_calls() as names:
        assert_close(run(), stock, rtol=1e-4, atol=1e-4)
    assert names.count("multiscale_roi_align") == 4
    assert names.count("multiscale_roi_align_backward") == 2
