"""Whole exported detectors, with a light backbone and random weights."""

import numpy as np
import pytest
import torch
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from .exports import export_detector
from .sessions import levels_per_kernel, ours, stock


def make_detector(model_type):
    torch.manual_seed(0)
    detector = model_type(
        resnet_fpn_backbone(backbone_name="resnet18", weights=None),
        num_classes=3,
        min_size=256,
        max_size=320,
        image_mean=[0, 0, 0],
        rpn_post_nms_top_n_test=40,
        box_detections_per_img=6,
        box_score_thresh=0.35,
    )
    # A black image then gives each class a third, and any other favours class 1.
    heads = detector.roi_heads.requires_grad_(False)
    for layer in (heads.box_head.fc6, heads.box_head.fc7, heads.box_predictor.cls_score):
        layer.bias.zero_()
    heads.box_predictor.cls_score.weight[1].abs_()
    return detector


@pytest.mark.parametrize(
    ("model_type", "poolers"), [(detection.FasterRCNN, 1), (detection.MaskRCNN, 2)]
)
def test_gives_stocks_detections(model_type, poolers):
    rng = np.random.default_rng(0)
    traced, image = rng.random((2, 3, 256, 320), np.float32)
    model = export_detector(make_detector(model_type), traced).SerializeToString()
    session, plain = ours(model), stock(model)
    assert levels_per_kernel(session) == [4] * poolers
    for pixels, detections in ((image, 6), (0 * image, 0)):
        actual, expected = (each.run(None, {"image": pixels}) for each in (session, plain))
        assert len(expected[0]) == detections
        for output, wanted in zip(actual, expected, strict=True):
            np.testing.assert_allclose(output, wanted, rtol=1e-4, atol=1e-4, strict=True)
