"""What a call computes, and the dispatcher operators that carry it.

Every operator and pass has the same arguments, so that each rule is written once:

    roikit::NAME(operands, boxes, batch_indices, *settings) -> Tensor[]

    operator            operands                        results
    NAME                the maps                        the patches and, on request, the indices
    NAME_backward       grad, then what a maximum       the gradient of each map
                        needs: its indices or maps
    NAME_box_backward   grad, then the maps             the gradient of the boxes
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

FORWARD, BACKWARD, BOX_BACKWARD = "", "_backward", "_box_backward"

# Each operator's number of spatial axes.
AXES = {
    "roi_align": 2,
    "multiscale_roi_align": 2,
    "roi_pool": 2,
    "multiscale_roi_pool": 2,
    "ps_roi_align": 2,
    "ps_roi_pool": 2,
    "roi_align_rotated": 2,
    "multiscale_roi_align_rotated": 2,
    "precise_roi_pool": 2,
    "crop_and_resize": 2,
    "roi_align_1d": 1,
    "roi_align_3d": 3,
}
PYRAMIDS = {name for name in AXES if name.startswith("multiscale_")}
POSITION_SENSITIVE = {"ps_roi_align", "ps_roi_pool"}
_WITHOUT_BOX_GRADIENTS = (*POSITION_SENSITIVE, "rotated", "multiscale_roi_pool")


class Call(NamedTuple):
    """The fields from `sizes` on are the operator's settings, the commonest first.

    The extension's torch_call.c lists them too. Saved programs know them by position, so add new
    ones at the end.
    """

    name: str
    direction: str
    sizes: Sequence[int]  # forward: the output size; else the maps' shapes, end to end
    scales: Sequence[float]
    sampling_ratio: Sequence[int] | None = None
    aligned: bool | None = None
    mode: str = "avg"
    convention: str = "torchvision"
    channels_last: bool | None = None  # the results' memory format; None follows the first operand
    box_counts: Sequence[int] | None = None  # set if the boxes came as a list per image
    canonical_scale: float | None = None
    canonical_level: int | None = None
    return_indices: bool = False
    box_gradients: bool = False
    half_pixel: str = "after_scale"
    clockwise: bool = False
    layout: str = "NCHW"
    channels: int | None = None
    extrapolation_value: float = 0.0
    quantization: tuple[float, int] | None = None
    dtype: torch.dtype | None = None
    tangent: bool = False  # max RoIAlign: the maps pick the winners, and as many more are read
    with_levels: bool = False  # batch_indices is [K,2]: each box's image, and its map's position

    def changed(self, fields: Mapping[str, Any]) -> "Call":
        """As `_replace`, in less time."""
        values: list[Any] = list(self)
        for field, value in fields.items():
            values[_POSITIONS[field]] = value
        return Call(*values)

    def has_indices(self) -> bool:
        return self.mode == "max" and self.name.endswith("roi_pool")

    def axes(self) -> tuple[int, int, int]:
        """Where the layout has the batch, the channels and the first spatial axis."""
        if self.layout == "NHWC":
            return 0, -1, 1
        return (1, 0, 2) if self.layout == "CNHWc" else (0, 1, 2)

    def is_channels_last(self, like: Tensor) -> bool:
        """The memory format that the extension gives results that follow `like`."""
        if self.channels_last is not None:
            return self.channels_last
        if not like.is_contiguous() and like.ndim == AXES[self.name] + 2:
            _, channel, spatial = self.axes()
            shape, steps = like.shape, like.stride()
            if shape[channel] > 1 and steps[channel] > 0:
                for axis in reversed(range(spatial, spatial + AXES[self.name])):
                    if shape[axis] > 1 and steps[axis] > 0:
                        return bool(steps[channel] < steps[axis])
        return self.layout == "NHWC"

    def levels(self) -> int:
        return len(self.scales) if self.name in PYRAMIDS else 1

    def shapes(self) -> list[Sequence[int]]:
        """The maps' shapes in a backward pass."""
        ndim = len(self.sizes) // self.levels()
        return [self.sizes[start : start + ndim] for start in range(0, len(self.sizes), ndim)]

    def spelt_out(self) -> "Call":
        """The same call without the shorthands that the extension takes and the schema does not."""

        def per_axis(value: Any) -> Any:
            return value if isinstance(value, list | tuple | None) else [value] * AXES[self.name]

        dtype = getattr(torch, self.dtype) if isinstance(self.dtype, str) else self.dtype
        sizes, ratio = per_axis(self.sizes), per_axis(self.sampling_ratio)
        return self._replace(sizes=sizes, sampling_ratio=ratio, dtype=dtype)

    def dispatch(
        self, operands: Sequence[Tensor], boxes: Tensor, batch_indices: Tensor | None
    ) -> list[Tensor]:
        operator = OPERATORS[self.name + self.direction]
        results: list[Tensor] = operator(operands, boxes, batch_indices, *self.spelt_out()[2:])
        return results


_POSITIONS = {field: position for position, field in enumerate(Call._fields)}

_SCHEMA_TYPES: dict[object, str] = {
    bool: "bool",
    bool | None: "bool?",
    float: "float",
    float | None: "float?",
    int | None: "int?",
    str: "str",
    torch.dtype | None: "ScalarType?",
    Sequence[float]: "float[]",
    tuple[float, int] | None: "Scalar[]?",
    Sequence[int]: "SymInt[]",
    Sequence[int] | None: "SymInt[]?",
}


def _declare(field: str) -> str:
    default = f"={Call._field_defaults[field]!r}" if field in Call._field_defaults else ""
    return f"{_SCHEMA_TYPES[Call.__annotations__[field]]} {field}{default}"


_SETTINGS = ", ".join(_declare(field) for field in Call._fields[2:])
_SCHEMA = f"(Tensor[] operands, Tensor boxes, Tensor? batch_indices, {_SETTINGS}) -> Tensor[]"

LIBRARY: Any = torch.library.Library("roikit", "DEF")  # type: ignore[no-untyped-call]
PASSES = [(name, direction) for name in AXES for direction in (FORWARD, BACKWARD)] + [
    (name, BOX_BACKWARD) for name in AXES if not name.endswith(_WITHOUT_BOX_GRADIENTS)
]


def _define(name: str) -> Any:
    LIBRARY.define(name + _SCHEMA, tags=[torch.Tag.pt2_compliant_tag])
    return getattr(torch.ops.roikit, name).default


OPERATORS = {name + direction: _define(name + direction) for name, direction in PASSES}
