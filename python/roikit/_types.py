"""The types in the public signatures."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

Array = TypeVar("Array")
"""A NumPy, PyTorch or CuPy array, or any other that has a buffer or DLPack."""

Boxes: TypeAlias = Any
"""An array or a nested list of rows, or a list of those with one item for each image."""

PerAxis: TypeAlias = int | Sequence[int]
Shape: TypeAlias = Sequence[int]

Convention: TypeAlias = Literal[
    "torchvision", "onnx", "openvino", "tvm", "mnn", "megengine", "mmcv", "detectron2"
]
HalfPixel: TypeAlias = Literal["after_scale", "before_scale", "centres", "none"]
Layout: TypeAlias = Literal["NCHW", "NHWC", "NCHWc", "CNHWc"]
AlignMode: TypeAlias = Literal["avg", "max"]
PoolMode: TypeAlias = Literal["max", "avg", "bilinear"]
CropMethod: TypeAlias = Literal["bilinear", "nearest"]
Wrt: TypeAlias = Literal["input", "boxes"]


class Options(TypedDict, total=False):
    """The keywords that every operator takes. None is the same as leaving one out.

    layout: the meaning of the axes of the input and of the result.
    channels: the true channel count of a blocked layout, so that padding lanes come out 0.
    batch_indices: [K] image indices, for boxes that have no index column.
    out: the array to write the result into.
    device: "opencl:N" runs host arrays on that device.
    stream: the CUDA stream to run on, in place of the arrays' current one.
    bad_row: one int32 on the GPU, which gets the row of the first bad box, or -1.
    quantization: (scale, zero_point) of 8-bit input.
    dtype: "float32" turns 8-bit input into float32 patches.
    """

    layout: Layout | None
    channels: int | None
    batch_indices: Any
    out: Any
    device: str | None
    stream: Any
    bad_row: Any
    quantization: tuple[float, int] | None
    dtype: Any
