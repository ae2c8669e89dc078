"""detectron2's rotated RoIAlign and its pooler. Its other operators are torchvision's."""

from contextlib import ExitStack
from typing import Any

from torch import Tensor

from .patching import ahead_of, fuse_layers, replace, replace_function


def take_over_rotated(module: Any, undo: ExitStack) -> None:
    def describe(ratio: int) -> dict[str, Any]:
        return {
            "name": "roi_align_rotated",
            "convention": "detectron2",
            "sampling_ratio": [ratio] * 2,
        }

    replace_function(module._ROIAlignRotated, describe, undo)


def take_over_pooler(module: Any, undo: ExitStack) -> None:
    operators = {
        module.ROIAlign: ("multiscale_roi_align", ("sampling_ratio", "aligned")),
        module.ROIAlignRotated: ("multiscale_roi_align_rotated", ("sampling_ratio",)),
        module.RoIPool: ("multiscale_roi_pool", ()),
    }

    def forward(self: Any, x: list[Tensor], box_lists: list[Any]) -> Tensor | None:
        if not (isinstance(x, list) and x and 0 < len(box_lists) == x[0].shape[0]):
            return None
        settings = {
            "convention": "detectron2",
            "canonical_scale": self.canonical_box_size,
            "canonical_level": self.canonical_level,
        }
        boxes = [boxes.tensor for boxes in box_lists]
        return fuse_layers(list(self.level_poolers), operators, x, boxes, settings)

    replace(module.ROIPooler, "forward", ahead_of(module.ROIPooler.forward, forward), undo)
