"""torchvision's detectors, unmodified, on a backbone and heads that are cheap to run."""

import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator

WIDTH = 8
KINDS = ("FasterRCNN", "MaskRCNN", "KeypointRCNN")


class Backbone(nn.Module):
    """Each level has weights of its own, which go unused if no box needs that level."""

    out_channels = WIDTH

    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList(nn.Conv2d(3, WIDTH, s, s) for s in (4, 8, 16, 32))

    def forward(self, images):
        maps: dict[str, torch.Tensor] = {}
        for number, level in enumerate(self.levels):
            maps[str(number)] = level(images)
        return maps


def detector(kind, **options):
    torch.manual_seed(0)
    heads = {
        "FasterRCNN": lambda: {},
        "MaskRCNN": lambda: {
            "mask_head": detection.mask_rcnn.MaskRCNNHeads(WIDTH, [WIDTH], 1),
            "mask_predictor": detection.mask_rcnn.MaskRCNNPredictor(WIDTH, WIDTH, 2),
        },
        "KeypointRCNN": lambda: {
            "keypoint_head": detection.keypoint_rcnn.KeypointRCNNHeads(WIDTH, [WIDTH]),
            "keypoint_predictor": detection.keypoint_rcnn.KeypointRCNNPredictor(WIDTH, 2),
        },
    }
    return getattr(detection, kind)(
        Backbone(),
        min_size=256,
        max_size=320,
        rpn_anchor_generator=AnchorGenerator([[32], [64], [128], [256]], [[0.5, 1, 2]] * 4),
        rpn_post_nms_top_n_train=100,
        rpn_post_nms_top_n_test=100,
        box_head=detection.faster_rcnn.TwoMLPHead(WIDTH * 49, 16),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(16, 2),
        box_batch_size_per_image=64,
        box_detections_per_img=8,
        **heads[kind](),
        **options,
    )


def batch(boxes=((20.0, 30, 90, 100), (10, 5, 300, 250))):
    """Two images, each with these objects."""
    boxes = torch.tensor(boxes).view(-1, 4)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    target = {
        "boxes": boxes,
        "labels": torch.ones(len(boxes), dtype=torch.int64),
        "masks": (torch.rand(len(boxes), 256, 320) > 0.5).to(torch.uint8),
        "keypoints": nn.functional.pad(centres, (0, 1), value=1)[:, None].repeat(1, 2, 1),
    }
    return [torch.rand(3, 256, 320) for _ in range(2)], [target, target]


def loss(model, images, targets):
    return sum(model(images, targets).values())


def train(model, steps, make_batch=batch):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        loss(model, *make_batch()).backward()
        optimizer.step()
    return nn.utils.parameters_to_vector(model.parameters()).detach()
