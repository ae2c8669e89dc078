"""MultiScaleRoIAlign. It is imported on first use, because torchvision is slow to import."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from . import _functions as functions
from ._modules import SampledPyramid

# torchvision's detectors take a pooler only if it is an instance of their own class.
_Stock: Any = (
    import_module("torchvision.ops").MultiScaleRoIAlign if find_spec("torchvision") else object
)


class MultiScaleRoIAlign(SampledPyramid, _Stock):  # type: ignore[misc]
    """torchvision's pooler as one call of `multiscale_roi_align`, which never waits for a GPU.

    Unless `spatial_scales` is given, the first call sets each scale to the power of two that is
    nearest to the map's height over the largest image's, as torchvision does.
    """

    function = functions.multiscale_roi_align
