"""What TorchScript compiles in place of the functions that torchvision has too.

It is imported only then, as later versions of PyTorch have no TorchScript.
"""
# mypy: disable-error-code="valid-type"

from typing import Any

from torch import Tensor
from torch.jit.annotations import BroadcastingList2

from ._script import call_by_name

Boxes = Tensor | list[Tensor]


def _common(input: Tensor, boxes: Boxes, size: list[int], scale: float) -> dict[str, Any]:
    common: dict[str, Any] = {"input": input, "boxes": boxes}
    common["output_size"] = size
    common["spatial_scale"] = scale
    return common


def roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int | None = None,
    aligned: bool | None = None,
) -> Tensor:
    arguments = _common(input, boxes, output_size, spatial_scale)
    arguments["sampling_ratio"] = sampling_ratio
    arguments["aligned"] = aligned
    return call_by_name("roi_align", "{}", arguments)


def ps_roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int | None = None,
) -> Tensor:
    arguments = _common(input, boxes, output_size, spatial_scale)
    arguments["sampling_ratio"] = sampling_ratio
    return call_by_name("ps_roi_align", "{}", arguments)


def roi_pool(
    input: Tensor, boxes: Boxes, output_size: BroadcastingList2[int], spatial_scale: float = 1.0
) -> Tensor:
    return call_by_name("roi_pool", "{}", _common(input, boxes, output_size, spatial_scale))


def ps_roi_pool(
    input: Tensor, boxes: Boxes, output_size: BroadcastingList2[int], spatial_scale: float = 1.0
) -> Tensor:
    return call_by_name("ps_roi_pool", "{}", _common(input, boxes, output_size, spatial_scale))
