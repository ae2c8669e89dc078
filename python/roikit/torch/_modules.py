"""The operators as modules. Keyword options go to the function of the same name."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

import torch
from torch import Tensor, nn

from .._types import CropMethod, PerAxis
from . import _functions as functions
from ._script import call_by_name, spell_options

# TorchScript reads the annotations of `forward`, and takes only concrete types.
if TYPE_CHECKING:
    from ._functions import Boxes

    Maps = Mapping[str, Tensor]
    Shapes = Sequence[Sequence[int]]
    Result = Any
else:
    Boxes = Tensor | list[Tensor]
    Maps = dict[str, Tensor]
    Shapes = list[tuple[int, int]]
    Result = Tensor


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

    def _call(self, *leading: Any, **named: Any) -> Any:
        return type(self).function(*leading, **named, **self._arguments())

    def __prepare_scriptable__(self) -> Self:
        self._name = type(self).function.__name__
        self._options = spell_options(self._arguments())
        return self

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._arguments().items())


class _SingleMap(_Layer):
    def forward(self, input: Tensor, rois: Boxes) -> Result:
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            named: dict[str, Any] = {"input": input, "boxes": rois}
            return call_by_name(self._name, self._options, named)
        return self._call(input, rois)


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

    function = functions.crop_and_resize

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

    def forward(self, image: Tensor, boxes: Boxes, box_indices: Tensor | None = None) -> Result:
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            named: dict[str, Any] = {"image": image, "boxes": boxes, "box_indices": box_indices}
            return call_by_name(self._name, self._options, named)
        return self._call(image, boxes, box_indices)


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
    scales: list[float] | None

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
        self.scales = None if spatial_scales is None else list(spatial_scales)

    def forward(self, x: Maps, boxes: Boxes, image_shapes: Shapes | None = None) -> Result:
        maps: list[Tensor] = []
        for name, level in x.items():
            if name in self.featmap_names:
                maps.append(level)
        if self.scales is None:
            if image_shapes is None or len(image_shapes) == 0:
                raise ValueError("image_shapes is needed to work out the scales")
            height = max([shape[0] for shape in image_shapes])
            axis = 1 if getattr(self, "layout", "NCHW") == "NHWC" else 2
            self.scales = [_nearest_power_of_two(level.shape[axis], height) for level in maps]
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            named: dict[str, Any] = {"inputs": maps, "boxes": boxes, "spatial_scales": self.scales}
            return call_by_name(self._name, self._options, named)
        return self._call(maps, boxes, spatial_scales=self.scales)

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
