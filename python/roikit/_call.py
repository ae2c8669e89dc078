"""From a public function to the extension: finds the arrays' library, and joins box lists."""

import sys
from collections.abc import Callable, Mapping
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


def _join(kind: Kind, like: Any, boxes: Any, options: Any) -> Any:
    """The boxes as one table. Joining a list per image adds to `options`."""
    if isinstance(boxes, LISTS) and _boxes.is_per_image(boxes):
        joined = _boxes.join(kind, like, boxes, options.get("batch_indices"))
        boxes, options["batch_indices"], options["_box_counts"] = joined
    return boxes


def _run(
    function: Callable[..., Any], op: bytes, options: Any, arrays: Any, boxes: Any, *rest: Any
) -> Any:
    """Calls the extension on arrays of any kind."""
    like = arrays[0] if isinstance(arrays, LISTS) and arrays else arrays
    kind = _KINDS[type(like)]
    if options.get("stream") is None:
        return function(op, options, kind, arrays, _join(kind, like, boxes, options), *rest)
    with kind.on_stream(like, stream_handle(options["stream"])) as kind:
        return function(op, options, kind, arrays, _join(kind, like, boxes, options), *rest)


def forward(
    op: bytes,
    maps: Any,
    boxes: Any,
    output_size: object,
    options: Mapping[str, Any],
    return_indices: bool = False,
) -> Any:
    like = maps[0] if type(maps) is list and maps else maps
    if type(like) is type(boxes) is ndarray:  # a short cut
        return _core.forward(op, options, _NUMPY, maps, boxes, output_size, return_indices)
    return _run(_core.forward, op, options, maps, boxes, output_size, return_indices)


def backward(
    op: bytes,
    grad: Any,
    boxes: Any,
    shapes: object,
    options: Mapping[str, Any],
    maps: object = None,
    indices: object = None,
    wrt: str = "input",
) -> Any:
    if type(grad) is type(boxes) is ndarray:
        return _core.backward(op, options, _NUMPY, grad, boxes, shapes, maps, indices, wrt)
    result = _run(_core.backward, op, options, grad, boxes, shapes, maps, indices, wrt)
    if wrt == "boxes" and "_box_counts" in options and options.get("out") is None:
        return _boxes.split(result, options["_box_counts"])
    return result
