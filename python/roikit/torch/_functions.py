"""The operators as functions. Their arguments are those of the NumPy functions."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias, TypedDict, Unpack

import torch
from torch import Tensor

from .. import _boxes
from .._arrays import LISTS
from .._types import AlignMode, Convention, CropMethod, HalfPixel, Layout, PerAxis, PoolMode
from ._autograd import run
from ._call import AXES, FORWARD, Call
from ._kernels import DISPATCHER

Boxes: TypeAlias = Tensor | Sequence[Tensor]

_DEFAULTS = {name: Call(name, FORWARD, (), ()) for name in AXES}


class _TensorOptions(TypedDict, total=False):
    layout: Layout
    channels: int | None
    batch_indices: Tensor | None
    quantization: tuple[float, int] | None
    dtype: torch.dtype | str | None


class _LevelOptions(TypedDict, total=False):
    canonical_scale: float | None
    canonical_level: int | None


class Options(_TensorOptions, total=False):
    convention: Convention


class AlignOptions(Options, total=False):
    mode: AlignMode
    half_pixel: HalfPixel
    box_gradients: bool


class RotatedOptions(_TensorOptions, total=False):
    clockwise: bool
    half_pixel: HalfPixel


class MultiscaleOptions(Options, _LevelOptions): ...


class MultiscaleAlignOptions(AlignOptions, _LevelOptions): ...


class MultiscaleRotatedOptions(RotatedOptions, _LevelOptions): ...


def _settings(kind: Any, options: Mapping[str, Any], **arguments: Any) -> dict[str, Any]:
    """A Call has the fields of every operator, so it would take another's option in silence."""
    for key, value in options.items():
        if key not in kind.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {key!r}")
        if value is not None:
            arguments[key] = value
    return arguments


def pool(
    name: str, maps: Sequence[Tensor], boxes: Any, output_size: Any, scales: Any, settings: Any
) -> list[Tensor]:
    """Runs an operator on boxes in any form. It may change `settings`."""
    if not isinstance(maps[0], Tensor):
        raise TypeError(f"input must be a tensor, not {type(maps[0]).__name__}")
    batch_indices = settings.pop("batch_indices", None)
    if not isinstance(boxes, Tensor):
        if isinstance(boxes, LISTS) and _boxes.is_per_image(boxes):
            boxes, batch_indices, counts = _boxes.join(DISPATCHER, maps[0], boxes, batch_indices)
            settings["box_counts"] = counts
        if not isinstance(boxes, Tensor):
            boxes = DISPATCHER.numbers(boxes, maps[0], "boxes")
    if batch_indices is not None and not isinstance(batch_indices, Tensor):
        batch_indices = DISPATCHER.numbers(batch_indices, maps[0], "batch_indices")
    settings["sizes"], settings["scales"] = output_size, scales
    return run(_DEFAULTS[name], maps, boxes, batch_indices, settings)


def pool_pyramid(
    name: str, maps: Sequence[Tensor], boxes: Any, output_size: Any, scales: Any, settings: Any
) -> list[Tensor]:
    """As `pool`. Autocast can leave levels of different types; the result has the first one's."""
    if not isinstance(maps, LISTS):
        raise TypeError("inputs must be a list with a tensor for each level")
    dtypes = set()
    for level in maps:
        if not isinstance(level, Tensor):
            raise TypeError("inputs must be a list with a tensor for each level")
        dtypes.add(level.dtype)
    if not maps:
        raise ValueError("inputs must have at least one level")
    dtype = maps[0].dtype
    if len(dtypes) == 1 or not dtype.is_floating_point:
        return pool(name, maps, boxes, output_size, scales, settings)
    widest = reduce(torch.promote_types, [level.dtype for level in maps])
    maps = [level.to(widest) for level in maps]
    patches, *indices = pool(name, maps, boxes, output_size, scales, settings)
    return [patches.to(dtype), *indices]


torch.fx.wrap("pool")
torch.fx.wrap("pool_pyramid")


def roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    **options: Unpack[AlignOptions],
) -> Tensor:
    """`roikit.roi_align` with autograd. The boxes get a gradient with `box_gradients=True`."""
    settings = _settings(AlignOptions, options, sampling_ratio=sampling_ratio, aligned=aligned)
    return pool("roi_align", [input], boxes, output_size, [spatial_scale], settings)[0]


def roi_align_1d(
    input: Tensor,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    **options: Unpack[AlignOptions],
) -> Tensor:
    """`roikit.roi_align_1d` with autograd. The boxes get a gradient with `box_gradients=True`."""
    settings = _settings(AlignOptions, options, sampling_ratio=sampling_ratio, aligned=aligned)
    return pool("roi_align_1d", [input], boxes, output_size, [spatial_scale], settings)[0]


def roi_align_3d(
    input: Tensor,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float | Sequence[float] = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    **options: Unpack[AlignOptions],
) -> Tensor:
    """`roikit.roi_align_3d` with autograd. The boxes get a gradient with `box_gradients=True`."""
    scales = spatial_scale if isinstance(spatial_scale, LISTS) else [spatial_scale]
    settings = _settings(AlignOptions, options, sampling_ratio=sampling_ratio, aligned=aligned)
    return pool("roi_align_3d", [input], boxes, output_size, scales, settings)[0]


def multiscale_roi_align(
    inputs: Sequence[Tensor],
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scales: Sequence[float],
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    **options: Unpack[MultiscaleAlignOptions],
) -> Tensor:
    """`roikit.multiscale_roi_align` with autograd. A level with no boxes gets zero gradients."""
    settings = _settings(
        MultiscaleAlignOptions, options, sampling_ratio=sampling_ratio, aligned=aligned
    )
    name = "multiscale_roi_align"
    return pool_pyramid(name, inputs, boxes, output_size, spatial_scales, settings)[0]


def roi_align_rotated(
    input: Tensor,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    convention: Convention,
    **options: Unpack[RotatedOptions],
) -> Tensor:
    """`roikit.roi_align_rotated` with autograd."""
    settings = _settings(
        RotatedOptions,
        options,
        sampling_ratio=sampling_ratio,
        aligned=aligned,
        convention=convention,
    )
    return pool("roi_align_rotated", [input], boxes, output_size, [spatial_scale], settings)[0]


def multiscale_roi_align_rotated(
    inputs: Sequence[Tensor],
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scales: Sequence[float],
    sampling_ratio: PerAxis | None = None,
    aligned: bool | None = None,
    *,
    convention: Convention,
    **options: Unpack[MultiscaleRotatedOptions],
) -> Tensor:
    """`roikit.multiscale_roi_align_rotated` with autograd."""
    settings = _settings(
        MultiscaleRotatedOptions,
        options,
        sampling_ratio=sampling_ratio,
        aligned=aligned,
        convention=convention,
    )
    name = "multiscale_roi_align_rotated"
    return pool_pyramid(name, inputs, boxes, output_size, spatial_scales, settings)[0]


def roi_pool(
    input: Tensor,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    *,
    mode: PoolMode = "max",
    return_indices: bool = False,
    **options: Unpack[Options],
) -> Any:
    """`roikit.roi_pool` with autograd. In bilinear mode the boxes have a gradient too."""
    settings = _settings(Options, options, mode=mode, return_indices=return_indices)
    if mode == "bilinear":
        settings["box_gradients"] = True
    results = pool("roi_pool", [input], boxes, output_size, [spatial_scale], settings)
    return (results[0], results[1]) if return_indices else results[0]


def multiscale_roi_pool(
    inputs: Sequence[Tensor],
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scales: Sequence[float],
    *,
    mode: PoolMode = "max",
    return_indices: bool = False,
    **options: Unpack[MultiscaleOptions],
) -> Any:
    """`roikit.multiscale_roi_pool` with autograd."""
    settings = _settings(MultiscaleOptions, options, mode=mode, return_indices=return_indices)
    results = pool_pyramid(
        "multiscale_roi_pool", inputs, boxes, output_size, spatial_scales, settings
    )
    return (results[0], results[1]) if return_indices else results[0]


def ps_roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    sampling_ratio: PerAxis | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`roikit.ps_roi_align` with autograd."""
    settings = _settings(Options, options, sampling_ratio=sampling_ratio)
    return pool("ps_roi_align", [input], boxes, output_size, [spatial_scale], settings)[0]


def ps_roi_pool(
    input: Tensor,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    **options: Unpack[Options],
) -> Tensor:
    """`roikit.ps_roi_pool` with autograd."""
    settings = _settings(Options, options)
    return pool("ps_roi_pool", [input], boxes, output_size, [spatial_scale], settings)[0]


def precise_roi_pool(
    input: Tensor,
    boxes: Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    **options: Unpack[Options],
) -> Tensor:
    """`roikit.precise_roi_pool` with autograd, for the boxes too."""
    settings = _settings(Options, options, box_gradients=True)
    return pool("precise_roi_pool", [input], boxes, output_size, [spatial_scale], settings)[0]


def crop_and_resize(
    image: Tensor,
    boxes: Boxes,
    box_indices: Tensor | None,
    crop_size: PerAxis,
    method: CropMethod = "bilinear",
    extrapolation_value: float = 0.0,
    **options: Unpack[Options],
) -> Tensor:
    """`roikit.crop_and_resize` with autograd, for the boxes too. The default layout is NHWC."""
    settings = _settings(
        Options,
        options,
        batch_indices=box_indices,
        mode=method,
        extrapolation_value=extrapolation_value,
        box_gradients=True,
        layout="NHWC",
    )
    return pool("crop_and_resize", [image], boxes, crop_size, [1.0], settings)[0]
