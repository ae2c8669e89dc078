"""Which calls roikit covers, and how a library's Python code is replaced."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial, update_wrapper
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn.modules.utils import _pair

from ..._core import MAX_LEVELS, MAX_OUTPUT_SIZE, MAX_SAMPLING_RATIO, route
from .._autograd import Kernel, RoikitOp, run
from .._call import FORWARD, Call
from .._functions import pool_pyramid
from .._kernels import compute
from .._routes import DIRECT, is_tracing

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


def pair(size: Any) -> tuple[int, int]:
    """PyTorch's `_pair` takes a microsecond."""
    if isinstance(size, int):
        return size, size
    height, width, *_ = size if isinstance(size, tuple) else _pair(size)
    return height, width


def is_float_map(level: Tensor) -> bool:
    return level.dtype in FLOATS and (level.is_cpu or level.is_cuda)


def within_limits(output_size: Sequence[int], scale: float, ratio: int = 0) -> bool:
    height, width = output_size
    return (
        0 < height <= MAX_OUTPUT_SIZE
        and 0 < width <= MAX_OUTPUT_SIZE
        and ratio <= MAX_SAMPLING_RATIO
        and scale > 0
    )


def covers(
    maps: Sequence[Tensor], output_size: Sequence[int], scales: Sequence[float], ratio: int = 0
) -> bool:
    return (
        0 < len(maps) == len(scales) <= MAX_LEVELS
        and all(is_float_map(level) for level in maps)
        and within_limits(output_size, min(scales), ratio)
    )


def is_exporting() -> bool:
    """What leaves the process keeps the stock operators, so that it loads without roikit."""
    return is_tracing() or torch.compiler.is_exporting() or torch.onnx.is_in_onnx_export()


def replace(owner: Any, name: str, value: object, undo: ExitStack) -> None:
    undo.callback(setattr, owner, name, vars(owner)[name])
    setattr(owner, name, value)


def ahead_of(stock: Any, attempt: Callable[..., Any]) -> Any:
    """A function that tries `attempt`, and calls `stock` if that gives None."""
    # This makes torch.compile ask for real: PyTorch 2.10's would take itself for an export.
    exporting = torch.compiler.assume_constant_result(is_exporting)  # type: ignore[no-untyped-call]

    def either(*args: Any, **kwargs: Any) -> Any:
        result = None if exporting() else attempt(*args, **kwargs)
        return stock(*args, **kwargs) if result is None else result

    # TorchScript reads the wrapped function's source, and looks its names up in these globals.
    disguised = FunctionType(either.__code__, stock.__globals__, closure=either.__closure__)
    return update_wrapper(disguised, stock)


def intercept(function: Any, attempt: Callable[..., Any], undo: ExitStack) -> None:
    """As `ahead_of`, for a function that callers may hold already: its code is changed in place.

    `attempt` gets the function's name, and then every argument by position.
    """
    if function.__closure__ or hasattr(function, "__wrapped__"):
        return  # another library's wrapper
    stock = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    stock.__annotations__ = function.__annotations__
    # The parameters have to stay as they are, since torch.compile remembers them.
    name, parameters = function.__name__, ", ".join(inspect.signature(stock).parameters)
    source = f"""def {name}({parameters}):
        result = _roikit_attempt_{name}({name!r}, {parameters})
        return _roikit_stock_{name}({parameters}) if result is None else result"""
    # These two stay after disable(), for a thread that has just entered the function.
    function.__globals__[f"_roikit_attempt_{name}"] = attempt
    function.__globals__[f"_roikit_stock_{name}"] = stock
    function.__wrapped__ = stock  # where TorchScript finds the source
    undo.callback(delattr, function, "__wrapped__")
    undo.callback(setattr, function, "__code__", stock.__code__)
    function.__code__ = compile(source, __file__, "exec").co_consts[0]


def replace_function(
    function: Any, describe: Callable[..., dict[str, Any]], undo: ExitStack
) -> None:
    """Takes over an autograd.Function of (input, boxes, output_size, spatial_scale, ...).

    Callers may hold its `apply` already, so the class is changed in place. `describe` turns the
    arguments after the scale into the fields of a Call.
    """

    @lru_cache
    def call_for(size: tuple[int, int], scale: float = 1.0, *rest: Any) -> Call | None:
        fields = describe(*rest)
        if not within_limits(size, scale, fields.get("sampling_ratio", [0])[0]):
            return None
        return Call(direction=FORWARD, sizes=size, scales=[scale], channels_last=False, **fields)

    def attempt(
        kernel: Kernel, ctx: Any, input: Tensor, boxes: Tensor, size: Any, *rest: Any
    ) -> Tensor | None:
        call = call_for(pair(size), *rest)
        if call is None or not is_float_map(input):
            return None
        # The node looks up its backward here. Set on the node, this outlives disable().
        ctx._forward_cls = RoikitOp
        return RoikitOp.forward(ctx, input, boxes, (None, call, kernel))[0]

    # The stock kernels stop torch.compile too, and it would pair this with the stock backward.
    untraced = torch.compiler.disable(ahead_of(function.forward, partial(attempt, run)))  # type: ignore[no-untyped-call]

    def forward(ctx: Any, input: Tensor, boxes: Tensor, *rest: Any) -> Any:
        # A plain call needs neither of those two wrappers, which would double its time.
        if not is_dynamo_compiling() and route((input,), boxes, None) == DIRECT:
            result = attempt(compute, ctx, input, boxes, *rest)
            if result is not None:
                return result
        return untraced(ctx, input, boxes, *rest)

    replace(function, "forward", staticmethod(update_wrapper(forward, function.forward)), undo)


def fuse_layers(
    layers: Sequence[Any],
    operators: Mapping[type, tuple[str, Sequence[str]]],
    maps: Sequence[Tensor],
    boxes: Any,
    settings: dict[str, Any],
) -> Tensor | None:
    """One call for a pooler's layers, if they are known ones that differ only in scale.

    `operators` gives the operator for each type of layer, and the attributes that it takes.
    """
    if not layers or type(layers[0]) not in operators:
        return None
    first = layers[0]
    name, attributes = operators[type(first)]
    for layer in layers:
        if type(layer) is not type(first) or layer._forward_hooks or layer._forward_pre_hooks:
            return None
        if any(getattr(layer, key) != getattr(first, key) for key in ("output_size", *attributes)):
            return None
    settings = {**settings, "mode": "max" if name.endswith("pool") else "avg"}
    settings.update({key.removeprefix("pool_"): getattr(first, key) for key in attributes})
    scales = [layer.spatial_scale for layer in layers]
    if not covers(maps, first.output_size, scales, settings.get("sampling_ratio", 0)):
        return None
    settings["channels_last"] = False
    return pool_pyramid(name, maps, boxes, first.output_size, scales, settings)[0]
