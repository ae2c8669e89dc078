"""Region-of-interest operators for NumPy, PyTorch and CuPy arrays.

roikit.torch adds autograd, and roikit.onnx speeds up ONNX Runtime. Neither is imported here.
"""

from . import _core
from ._align import (
    multiscale_roi_align,
    multiscale_roi_align_backward,
    ps_roi_align,
    ps_roi_align_backward,
    roi_align,
    roi_align_1d,
    roi_align_1d_backward,
    roi_align_3d,
    roi_align_3d_backward,
    roi_align_backward,
)
from ._crop import crop_and_resize, crop_and_resize_backward
from ._library import get_num_threads, info, set_num_threads
from ._pool import (
    multiscale_roi_pool,
    multiscale_roi_pool_backward,
    precise_roi_pool,
    precise_roi_pool_backward,
    ps_roi_pool,
    ps_roi_pool_backward,
    roi_pool,
    roi_pool_backward,
)
from ._rotated import (
    multiscale_roi_align_rotated,
    multiscale_roi_align_rotated_backward,
    roi_align_rotated,
    roi_align_rotated_backward,
)
from ._types import Options

__version__ = _core.version()

__all__ = [
    "Options",
    "crop_and_resize",
    "crop_and_resize_backward",
    "get_num_threads",
    "info",
    "multiscale_roi_align",
    "multiscale_roi_align_backward",
    "multiscale_roi_align_rotated",
    "multiscale_roi_align_rotated_backward",
    "multiscale_roi_pool",
    "multiscale_roi_pool_backward",
    "precise_roi_pool",
    "precise_roi_pool_backward",
    "ps_roi_align",
    "ps_roi_align_backward",
    "ps_roi_pool",
    "ps_roi_pool_backward",
    "roi_align",
    "roi_align_1d",
    "roi_align_1d_backward",
    "roi_align_3d",
    "roi_align_3d_backward",
    "roi_align_backward",
    "roi_align_rotated",
    "roi_align_rotated_backward",
    "roi_pool",
    "roi_pool_backward",
    "set_num_threads",
]
