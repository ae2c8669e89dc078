"""One rank of a Faster R-CNN under torchrun. DistributedDataParallel fails or hangs if a rank
leaves a weight without a gradient."""

import torch
import torch.distributed as dist
from detectors import batch, detector, train
from torch.nn.parallel import DistributedDataParallel

import roikit.torch


class Pooled(torch.nn.Module):
    """Here nothing but the pooler reaches the levels' weights."""

    def __init__(self, model, boxes):
        super().__init__()
        self.backbone, self.pooler, self.boxes = model.backbone, model.roi_heads.box_roi_pool, boxes

    def forward(self, images, targets):
        patches = self.pooler(self.backbone(torch.stack(images)), [self.boxes] * 2, [(256, 320)])
        return {"loss": patches.square().sum() / 1000}


def assert_in_step(model, objects):
    before = train(model, 0)
    torch.manual_seed(rank)
    weights = train(DistributedDataParallel(model), 3, lambda: batch(objects))
    everyones = [torch.empty_like(weights) for _ in range(2)]
    dist.all_gather(everyones, weights)
    assert weights.isfinite().all()
    assert torch.equal(*everyones)
    assert not torch.equal(weights, before)


roikit.torch.enable()
dist.init_process_group("gloo")
rank = dist.get_rank()
objects = [] if rank else [[20.0, 30, 60, 70]]  # no boxes, or just one for the finest level
assert_in_step(detector("FasterRCNN"), objects)
assert_in_step(Pooled(detector("FasterRCNN"), torch.tensor(objects).view(-1, 4)), objects)
dist.destroy_process_group()
print("trained in step")
