"""mmcv's RoI operators, and the extractor that mmdetection builds from them."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from .patching import ahead_of, fuse_layers, replace, replace_function


def _align(ratio: int = 0, mode: str = "avg", aligned: bool = True) -> dict[str, Any]:
    return {"name": "roi_align", "mode": mode, **_sampling(ratio, aligned)}


def _rotated(ratio: int = 0, aligned: bool = True, clockwise: bool = False) -> dict[str, Any]:
    return {"name": "roi_align_rotated", "clockwise": clockwise, **_sampling(ratio, aligned)}


def _sampling(ratio: int, aligned: bool) -> dict[str, Any]:
    return {"convention": "mmcv", "sampling_ratio": [ratio] * 2, "aligned": aligned}


def _pool() -> dict[str, Any]:
    return {"name": "roi_pool", "convention": "mmcv", "mode": "max"}


def _precise() -> dict[str, Any]:
    return {"name": "precise_roi_pool", "convention": "mmcv", "box_gradients": True}


def take_over_operators(ops: Any, undo: ExitStack) -> None:
    replace_function(sys.modules["mmcv.ops.roi_align"].RoIAlignFunction, _align, undo)
    replace_function(sys.modules["mmcv.ops.roi_pool"].RoIPoolFunction, _pool, undo)
    replace_function(sys.modules["mmcv.ops.prroi_pool"].PrRoIPoolFunction, _precise, undo)
    rotated = sys.modules["mmcv.ops.roi_align_rotated"].RoIAlignRotatedFunction
    replace_function(rotated, _rotated, undo)


def take_over_extractor(module: Any, undo: ExitStack) -> None:
    ops, extractor = sys.modules["mmcv.ops"], module.SingleRoIExtractor
    stock_levels = extractor.map_roi_levels
    operators = {
        ops.RoIAlign: ("multiscale_roi_align", ("sampling_ratio", "aligned", "pool_mode")),
        ops.RoIPool: ("multiscale_roi_pool", ()),
    }

    def forward(
        self: Any, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None
    ) -> Tensor | None:
        layers = list(self.roi_layers)[: len(feats)]
        if any(
            getattr(layer, "use_torchvision", 0) and layer.pool_mode == "max" for layer in layers
        ):
            return None  # such a layer averages
        settings = {"convention": "mmcv", "canonical_scale": self.finest_scale}
        own_rule = type(self).map_roi_levels is not stock_levels
        if len(feats) > 1 and (own_rule or roi_scale_factor is not None):
            # Rescaled boxes keep the levels of the original ones.
            levels = self.map_roi_levels(rois, len(feats))
            if roi_scale_factor is not None:
                rois = self.roi_rescale(rois, roi_scale_factor)
            settings["batch_indices"] = torch.stack(
                [rois[:, 0].detach().float(), levels.float()], 1
            )
            settings["with_levels"], rois = True, rois[:, 1:]
        return fuse_layers(layers, operators, feats, rois, settings)

    replace(extractor, "forward", ahead_of(extractor.forward, forward), undo)
