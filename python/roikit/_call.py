"""From a public function to the extension: finds the arrays' library, and joins box lists."""

import sys
from collections.abc import Mapping
from typing import Any

from numpy import ndarray

from . import _boxes, _core
from ._arrays import LISTS, Kind, stream_handle


class _Kinds(dict[type, Kind]):
    """The kind of each type of array. PyTorch and CuPy are never imported for their own sake."""

    def __missing__(self, array_type: type) -> Kind:
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        if torch and issubclass(array_type, torch.Tensor):
            from ._torch_arrays import TORCH

            self[array_type] = TORCH
        elif cupy and issubclass(array_type, cupy.ndarray):
            from ._cupy_arrays import CUPY

            self[array_type] = CUPY
        else:
            # NumPy's stream only lets a stray GPU array through, to be refused for its device.
            self[array_type] = Kind(stream=0 if issubclass(array_type, ndarray) else None)
        return self[array_type]


_KINDS = _Kinds()
_NUMPY = _KINDS[ndarray]


def _join(kind: Kind, like: Any, boxes: Any, options: Mapping[str, Any]) -> tuple[Any, Any]:
    if not _boxes.is_per_image(boxes):
        return boxes, options
    boxes, indices, counts = _boxes.join(kind, like, boxes, options.get("batch_indices"))
    return boxes, {**options, "batch_indices": indices, "_box_counts": counts}


def _mark_written(out: Any) -> None:
    for array in out if isinstance(out, LISTS) else (out,):
        _KINDS[type(array)].mark_written(array)


def forward(
    op: bytes,
    maps: Any,
    boxes: Any,
    output_size: object,
    options: Mapping[str, Any],
    return_indices: bool = False,
    kind: Kind | None = None,
) -> Any:
    if type(maps) is type(boxes) is type(options.get("out", maps)) is ndarray:  # a short cut
        return _core.forward(op, _NUMPY, maps, boxes, output_size, options, return_indices)
    like = maps[0] if isinstance(maps, LISTS) and maps else maps
    if kind is None:
        kind = _KINDS[type(like)]
        if options.get("stream") is not None:
            with kind.on_stream(like, stream_handle(options["stream"])) as kind:
                return forward(op, maps, boxes, output_size, options, return_indices, kind)
    if isinstance(boxes, LISTS):
        boxes, options = _join(kind, like, boxes, options)
    result = _core.forward(op, kind, maps, boxes, output_size, options, return_indices)
    if "out" in options:
        _mark_written(options["out"])
    return result


def backward(
    op: bytes,
    grad: Any,
    boxes: Any,
    shapes: object,
    options: Mapping[str, Any],
    maps: object = None,
    indices: object = None,
    wrt: str = "input",
    kind: Kind | None = None,
) -> Any:
    if kind is None:
        kind = _KINDS[type(grad)]
        if options.get("stream") is not None:
            with kind.on_stream(grad, stream_handle(options["stream"])) as kind:
                return backward(op, grad, boxes, shapes, options, maps, indices, wrt, kind)
    if isinstance(boxes, LISTS):
        boxes, options = _join(kind, grad, boxes, options)
    result = _core.backward(op, kind, grad, boxes, shapes, options, maps, indices, wrt)
    if options.get("out") is not None:
        _mark_written(options["out"])
    elif wrt == "boxes" and "_box_counts" in options:
        return _boxes.split(result, options["_box_counts"])
    return result
