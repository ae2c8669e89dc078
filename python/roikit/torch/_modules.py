"""The operators as modules. Keyword options go to the function of the same name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Unpack

from torch import Tensor, nn

from .._types import CropMethod, PerAxis
from . import _functions as functions
from ._functions import Boxes


class _Layer(nn.Module):
    """Keeps the function's arguments as attributes, and passes them by name."""

    function: ClassVar[Callable[..., Any]]

    def __init__(self, **arguments: Any) -> None:
        nn.Module.__init__(self)  # and not that of torchvision's pooler, if it is a base too
        self._names = tuple(arguments)
        for name, value in arguments.items():
            setattr(self, name, value)

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._names}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._arguments().items())


class _SingleMap(_Layer):
    def forward(self, input: Tensor, rois: Boxes) -> Any:
        return type(self).function(input, rois, **self._arguments())


class _Sampled(_SingleMap):
    def __init__(
        self,
        output_size: PerAxis,
        spatial_scale: float | Sequence[float] = 1.0,
        sampling_ratio: PerAxis | None = None,
        aligned: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init__(
            output_size=output_size,
            spatial_scale=spatial_scale,
            sampling_ratio=sampling_ratio,
            aligned=aligned,
            **options,
        )


class _Pooled(_SingleMap):
    def __init__(self, output_size: PerAxis, spatial_scale: float = 1.0, **options: Any) -> None:
        super().__init__(output_size=output_size, spatial_scale=spatial_scale, **options)


class RoIAlign(_Sampled):
    """See `roi_align`."""

    function = functions.roi_align


class RoIAlign1d(_Sampled):
    """See `roi_align_1d`."""

    function = functions.roi_align_1d


class RoIAlign3d(_Sampled):
    """See `roi_align_3d`."""

    function = functions.roi_align_3d


class RoIAlignRotated(_Sampled):
    """See `roi_align_rotated`."""

    function = functions.roi_align_rotated


class RoIPool(_Pooled):
    """See `roi_pool`."""

    function = functions.roi_pool


class PSRoIPool(_Pooled):
    """See `ps_roi_pool`."""

    function = functions.ps_roi_pool


class PreciseRoIPool(_Pooled):
    """See `precise_roi_pool`."""

    function = functions.precise_roi_pool


class PSRoIAlign(_Pooled):
    """See `ps_roi_align`."""

    function = functions.ps_roi_align

    def __init__(
        self,
        output_size: PerAxis,
        spatial_scale: float = 1.0,
        sampling_ratio: PerAxis | None = None,
        **options: Unpack[functions.Options],
    ) -> None:
        super().__init__(output_size, spatial_scale, sampling_ratio=sampling_ratio, **options)


class CropAndResize(_Layer):
    """See `crop_and_resize`."""

    def __init__(
        self,
        crop_size: PerAxis,
        method: CropMethod = "bilinear",
        extrapolation_value: float = 0.0,
        **options: Unpack[functions.Options],
    ) -> None:
        super().__init__(
            crop_size=crop_size, method=method, extrapolation_value=extrapolation_value, **options
        )

    def forward(self, image: Tensor, boxes: Boxes, box_indices: Tensor | None = None) -> Tensor:
        return functions.crop_and_resize(image, boxes, box_indices, **self._arguments())


def _nearest_power_of_two(pixels: int, image_pixels: int) -> float:
    """Of their ratio, on a log scale. torch.compile can follow comparisons, but not log2."""
    if pixels <= 0 or image_pixels <= 0:
        raise ValueError("the maps and the images must be at least one pixel high")
    scale = 1.0
    while 2 * pixels * pixels < image_pixels * image_pixels:
        pixels, scale = pixels * 2, scale / 2
    while pixels * pixels > 2 * image_pixels * image_pixels:
        image_pixels, scale = image_pixels * 2, scale * 2
    return scale


class _Pyramid(_Layer):
    def __init__(
        self,
        featmap_names: Sequence[str],
        output_size: PerAxis,
        *,
        spatial_scales: Sequence[float] | None = None,
        **options: Any,
    ) -> None:
        size = tuple(output_size) if isinstance(output_size, Sequence) else (output_size,) * 2
        super().__init__(output_size=size, **options)
        self.featmap_names = featmap_names
        self.scales = spatial_scales

    def forward(
        self, x: Mapping[str, Tensor], boxes: Boxes, image_shapes: Sequence[Sequence[int]] = ()
    ) -> Any:
        maps = [level for name, level in x.items() if name in self.featmap_names]
        if self.scales is None:
            if not image_shapes:
                raise ValueError("image_shapes is needed to work out the scales")
            height = max(shape[0] for shape in image_shapes)
            axis = 1 if getattr(self, "layout", None) == "NHWC" else 2
            self.scales = [_nearest_power_of_two(level.shape[axis], height) for level in maps]
        return type(self).function(maps, boxes, spatial_scales=self.scales, **self._arguments())

    def extra_repr(self) -> str:
        return f"featmap_names={self.featmap_names}, {super().extra_repr()}"


class SampledPyramid(_Pyramid):
    def __init__(
        self,
        featmap_names: Sequence[str],
        output_size: PerAxis,
        sampling_ratio: PerAxis | None = None,
        **options: Any,
    ) -> None:
        super().__init__(featmap_names, output_size, sampling_ratio=sampling_ratio, **options)


class MultiScaleRoIAlignRotated(SampledPyramid):
    """As `MultiScaleRoIAlign`, over `multiscale_roi_align_rotated`."""

    function = functions.multiscale_roi_align_rotated


class MultiScaleRoIPool(_Pyramid):
    """As `MultiScaleRoIAlign`, over `multiscale_roi_pool`."""

    function = functions.multiscale_roi_pool
