"""The operators for PyTorch, with autograd, and `enable()` for models that are already written."""

from typing import TYPE_CHECKING

import torch

if torch.__version__ < "2.10.0.dev0":
    raise ImportError(f"roikit.torch needs PyTorch 2.10 or later, not {torch.__version__}")

from . import _dispatch  # noqa: F401 (registers the operators)
from ._functions import (
    crop_and_resize,
    multiscale_roi_align,
    multiscale_roi_align_rotated,
    multiscale_roi_pool,
    precise_roi_pool,
    ps_roi_align,
    ps_roi_pool,
    roi_align,
    roi_align_1d,
    roi_align_3d,
    roi_align_rotated,
    roi_pool,
)
from ._modules import (
    CropAndResize,
    MultiScaleRoIAlignRotated,
    MultiScaleRoIPool,
    PreciseRoIPool,
    PSRoIAlign,
    PSRoIPool,
    RoIAlign,
    RoIAlign1d,
    RoIAlign3d,
    RoIAlignRotated,
    RoIPool,
)
from ._takeover import disable, enable, is_enabled

if TYPE_CHECKING:
    from ._pooler import MultiScaleRoIAlign
else:

    def __getattr__(name: str) -> type:
        if name != "MultiScaleRoIAlign":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._pooler import MultiScaleRoIAlign

        return MultiScaleRoIAlign


__all__ = [
    "CropAndResize",
    "MultiScaleRoIAlign",
    "MultiScaleRoIAlignRotated",
    "MultiScaleRoIPool",
    "PSRoIAlign",
    "PSRoIPool",
    "PreciseRoIPool",
    "RoIAlign",
    "RoIAlign1d",
    "RoIAlign3d",
    "RoIAlignRotated",
    "RoIPool",
    "crop_and_resize",
    "disable",
    "enable",
    "is_enabled",
    "multiscale_roi_align",
    "multiscale_roi_align_rotated",
    "multiscale_roi_pool",
    "precise_roi_pool",
    "ps_roi_align",
    "ps_roi_pool",
    "roi_align",
    "roi_align_1d",
    "roi_align_3d",
    "roi_align_rotated",
    "roi_pool",
]
