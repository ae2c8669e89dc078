"""roikit as a C program calls it: roikit_run on structs filled beforehand, with a workspace."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_double, c_int32, c_int64, c_size_t, c_void_p
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.job import EIGHT_BIT, Entry
from bench.ours import Operands
from bench.timing import UnavailableError, WrongResultError
from bench.workloads import Array
from roikit import _core

LIBRARY = Path(__file__).parents[1] / "build" / "libroikit.so"

# The enumerations and structs of roikit.h.
PASSES = ("forward", "backward", "boxes")
LAYOUTS = ("NCHW", "NHWC", "NCHWc", "CNHWc")
TYPES = ("float32", "float16", "bfloat16", "float64", "uint8", "int8", "int32", "int64")


class Status(ctypes.Structure):
    _fields_ = (("code", c_int32), ("row", c_int32), ("message", ctypes.c_char * 248))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("byte_offset", c_int64),
        *((name, c_int32) for name in ("dtype", "storage", "ndim")),
        *((name, c_int64 * 6) for name in ("shape", "strides")),
    )


class OperandsStruct(ctypes.Structure):
    TENSORS = ("maps", "boxes", "box_images", "patches", "indices", "map_grads", "box_grads")
    _fields_ = (
        ("struct_size", c_size_t),
        ("layout", c_int32),
        ("levels", c_int32),
        *((name, POINTER(Tensor)) for name in TENSORS),
        ("channels", c_int64),
        ("quant_scale", c_double),
        ("zero_point", c_int32),
    )


class Context(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("backend", c_int32),
        ("device", c_int32),
        ("stream", c_void_p),
        ("threads", c_int32),
        *((name, c_void_p) for name in ("parallel_for", "parallel_state", "workspace")),
        ("workspace_size", c_size_t),
        *((name, c_void_p) for name in ("bad_row", "events")),
    )


@cache
def _library() -> ctypes.CDLL:
    if not LIBRARY.exists():
        raise UnavailableError(f"there is no {LIBRARY}: run `make build`")
    library = ctypes.CDLL(str(LIBRARY))
    library.roikit_run.restype = library.roikit_workspace_size.restype = Status
    return library


def _tensors(arrays: list[Array], place: Callable[[Array], int]) -> Any:
    views = (Tensor * len(arrays))()
    for view, array in zip(views, arrays, strict=True):
        view.data, view.dtype = place(array), TYPES.index(array.dtype.name)
        view.ndim = array.ndim
        view.shape[: array.ndim] = array.shape
        view.strides[: array.ndim] = [stride // array.itemsize for stride in array.strides]
    return views


def _parameters(operands: Operands) -> Any:
    """The binding's own call of roikit_init fills the struct."""
    job = operands.job
    convention = job.keywords.get("convention", "torchvision")
    arguments = job.arguments
    if job.operator == "crop_and_resize":
        arguments = (1.0,)
    filled = _core.operator(job.function, convention, job.full_mode, *arguments)
    return ctypes.create_string_buffer(filled)


def entry(
    operands: Operands,
    threads: int = 0,
    *,
    place: Callable[[Array], int] = lambda array: array.ctypes.data,
    fetch: Callable[[Array], object] = lambda array: None,
    **context_fields: int,
) -> Entry:
    """For a device, `place` uploads an array and gives its handle, and `fetch` downloads it."""
    job = operands.job
    boxes, *images = job.box_arguments()
    arrays = {"boxes": [boxes], "box_images": images}
    if job.direction == "forward":
        arrays |= {"maps": operands.maps, "patches": operands.out}
    else:
        written = "map_grads" if job.direction == "backward" else "box_grads"
        arrays |= {"patches": [operands.grad], written: operands.out}
        if job.backward_reads == "maps":
            arrays["maps"] = operands.maps
        elif job.backward_reads == "indices":
            arrays["indices"] = [operands.indices]
    struct = OperandsStruct(
        ctypes.sizeof(OperandsStruct),
        LAYOUTS.index(operands.layout.axes),
        len(job.workload.strides),
        channels=operands.keywords.get("channels", 0),
        **{name: _tensors(some, place) for name, some in arrays.items() if some},
    )
    struct.quant_scale, struct.zero_point = EIGHT_BIT.get(job.dtype, (0, 0))
    context = Context(ctypes.sizeof(Context), threads=threads, **context_fields)
    call = (
        PASSES.index(job.direction),
        _parameters(operands),
        *map(ctypes.byref, (struct, context)),
    )
    size = c_size_t()
    _succeed(_library().roikit_workspace_size(*call, ctypes.byref(size)))
    arrays["workspace"] = [np.empty(size.value, np.uint8)]
    context.workspace, context.workspace_size = place(arrays["workspace"][0]), size.value
    struct.arrays = arrays  # it holds bare addresses
    run = partial(_library().roikit_run, *call)

    def result() -> Any:
        operands.spoil_out()
        for array in operands.out:
            place(array)
        _succeed(run())
        for array in operands.out:
            fetch(array)
        return operands.channels_first(operands.out)

    return Entry(run, result)


def _succeed(status: Status) -> None:
    if status.code:
        raise WrongResultError(status.message.decode())
