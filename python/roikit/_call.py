"""From a public function to the extension: finds the arrays' library, and joins box lists."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _boxes, _core
from ._arrays import Kind, NumPy, is_tensor, stream_handle

_LISTS = (list, tuple)


class _Kinds(dict[type, Kind]):
    """The kind of each type of array. PyTorch and CuPy are never imported for their own sake."""

    def of(self, array: object) -> Kind:
        kind = self.get(type(array))
        if kind is None:
            kind = self[type(array)] = self._find(array)
        return kind

    @staticmethod
    def _find(array: object) -> Kind:
        if is_tensor(array):
            from ._torch_arrays import TORCH

            return TORCH
        if "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray):
            from ._cupy_arrays import CUPY

            return CUPY
        return NumPy() if isinstance(array, np.ndarray) else Kind()


_kind_of = _Kinds().of


def _join(kind: Kind, like: Any, boxes: Any, options: Mapping[str, Any]) -> tuple[Any, Any]:
    if not _boxes.is_per_image(boxes):
        return boxes, options
    if options.get("batch_indices") is not None:
        raise ValueError("boxes is a list per image, so it takes no separate image indices")
    boxes, whose = _boxes.join(kind, like, boxes)
    return boxes, {**options, **whose}


def _mark_written(out: Any) -> None:
    for array in out if isinstance(out, _LISTS) else (out,):
        _kind_of(array).mark_written(array)


def forward(
    op: bytes,
    maps: Any,
    boxes: Any,
    output_size: object,
    options: Mapping[str, Any],
    return_indices: bool = False,
    kind: Kind | None = None,
) -> Any:
    like = maps[0] if isinstance(maps, _LISTS) and maps else maps
    if kind is None:
        kind = _kind_of(like)
        if options.get("stream") is not None:
            with kind.on_stream(like, stream_handle(options["stream"])) as kind:
                return forward(op, maps, boxes, output_size, options, return_indices, kind)
    if isinstance(boxes, _LISTS):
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
        kind = _kind_of(grad)
        if options.get("stream") is not None:
            with kind.on_stream(grad, stream_handle(options["stream"])) as kind:
                return backward(op, grad, boxes, shapes, options, maps, indices, wrt, kind)
    if isinstance(boxes, _LISTS):
        boxes, options = _join(kind, grad, boxes, options)
    result = _core.backward(op, kind, grad, boxes, shapes, options, maps, indices, wrt)
    if options.get("out") is not None:
        _mark_written(options["out"])
    elif wrt == "boxes" and "_box_counts" in options:
        return _boxes.split(result, options["_box_counts"])
    return result
