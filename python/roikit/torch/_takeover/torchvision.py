"""torchvision's functions, its operators in the dispatcher, and its pyramid pooler."""

import math
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ... import _core
from ..._boxes import join
from .._autograd import record, run
from .._call import BACKWARD, FORWARD, POSITION_SENSITIVE, Call
from .._functions import pool_pyramid
from .._kernels import DISPATCHER, compute
from .._routes import DEVICES, DISPATCHED, PROFILED, RECORDED, is_profiling
from .patching import FLOATS, ahead_of, covers, intercept, pair, replace, within_limits

_TYPES = {*FLOATS, torch.quint8, torch.qint8}


@lru_cache
def _call(
    name: str,
    size: tuple[int, int],
    scale: float,
    ratio: int,
    aligned: bool | None,
    with_indices: bool = False,
) -> Call | None:
    """The forward call, if roikit covers it."""
    if not within_limits(size, scale, ratio):
        return None
    call = Call(name, FORWARD, size, (scale,), (ratio, ratio), aligned, channels_last=False)
    return call._replace(mode="max", return_indices=with_indices) if name == "roi_pool" else call


def _function(
    name: str,
    input: Any,
    boxes: Any,
    size: Any,
    scale: float,
    ratio: int = 0,
    aligned: bool | None = None,
) -> Tensor | None:
    """A plain call of torchvision.ops, without autocast's copies or the unused second result."""
    if is_dynamo_compiling():
        return None
    listed = type(boxes) is list
    route = _core.route(boxes if listed else (boxes,), input, None)  # in any order
    if route == DISPATCHED or input.dtype not in FLOATS:
        return None
    call = _call(name, pair(size), scale, ratio, aligned)
    if call is None or (len(boxes) != len(input) if listed else boxes.shape[1] != 5):
        return None
    if listed:
        boxes, batch_indices, counts = join(DISPATCHER, input, boxes)
        return run(call, [input], boxes, batch_indices, {"box_counts": counts})[0]
    if route == PROFILED:
        return call.dispatch([input], boxes, None)[0]
    if route == RECORDED:
        return record(compute, call, [input], boxes, None)[0]
    return compute(call, [input], boxes, None)[0]


def _channel_numbers(shape: Sequence[int], device: torch.device) -> Tensor:
    numbers = torch.arange(math.prod(shape[1:]), dtype=torch.int32, device=device)
    return numbers.view(shape[1:]).expand(shape)


# Not for CUDA, where a tensor belongs to a stream or a graph.
_kept_channel_numbers = lru_cache(_channel_numbers)


# Each of the next three takes the arguments of torchvision's operator, and gives its results or,
# where roikit does not cover the call, None.


def _forward(
    name: str,
    below_autograd: bool,
    input: Tensor,
    rois: Tensor,
    scale: float,
    height: int,
    width: int,
    ratio: int = 0,
    aligned: bool | None = None,
) -> Any:
    call = _call(name, (height, width), scale, ratio, aligned, True)
    if call is None or input.dtype not in _TYPES:
        return None
    results = (compute if below_autograd and not is_profiling() else run)(call, [input], rois, None)
    if name not in POSITION_SENSITIVE:
        return results[0] if name == "roi_align" else tuple(results)
    # The second result names the input channel behind each output.
    (patches,) = results
    numbers = _kept_channel_numbers if input.is_cpu else _channel_numbers
    channels = numbers(patches.shape, input.device)
    return patches, channels.clone(memory_format=torch.contiguous_format)


def _backward(name: str, grad: Tensor, rois: Tensor, *rest: Any) -> Tensor | None:
    operands, aligned = [grad], None
    if name == "roi_align":
        scale, height, width, *shape, ratio, aligned = rest
    else:
        second_result, scale, height, width = rest[:4]
        shape, ratio = list(rest[-4:]), rest[4] if name == "ps_roi_align" else 0
        operands += [second_result] if name == "roi_pool" else []
    call = _call(name, (height, width), scale, ratio, aligned)
    if call is None or grad.dtype not in FLOATS:
        return None
    return run(call, operands, rois, None, {"direction": BACKWARD, "sizes": shape})[0]


def _qroi_align(input: Tensor, rois: Tensor, *rest: Any) -> Tensor | None:
    input_scale, zero_point, rois_scale, rois_zero_point = rest[:4]
    scale, height, width, ratio, aligned = rest[4:]
    call = _call("roi_align", (height, width), scale, ratio, aligned)
    if call is None or input.element_size() != 1:
        return None
    call = call._replace(quantization=(input_scale, zero_point))
    return run(call, [input], (rois.float() - rois_zero_point) * rois_scale, None)[0]


def _override(library: Any, name: str, key: str, attempt: Callable[..., Any]) -> None:
    """For calls that come through the dispatcher: from compiled, exported or scripted code."""
    stock: Any = torch.library.get_kernel(f"torchvision::{name}", key)
    only_key = torch.DispatchKeySet(getattr(torch.DispatchKey, key))

    def kernel(*args: Any) -> Any:
        result = attempt(*args)
        return stock.call_boxed(only_key, *args) if result is None else result

    library.impl(name, kernel, key, allow_override=True)


def _override_cuda_autograd(library: Any, name: str) -> None:
    """Only in deterministic mode, where the stock rule would raise.

    Otherwise a compiler has to trace the stock rule, as its caches outlive enable().
    """
    stock: Any = torch.library.get_kernel(f"torchvision::{name}", "AutogradCUDA")

    def kernel(keys: Any, *args: Any) -> Any:
        ours = torch.are_deterministic_algorithms_enabled()
        result = _forward(name, False, *args) if ours else None
        return stock.call_boxed(keys, *args) if result is None else result

    library.impl(name, kernel, "AutogradCUDA", with_keyset=True, allow_override=True)


def _take_over_operators(ops: Any, undo: ExitStack) -> None:
    library: Any = torch.library.Library("torchvision", "IMPL")  # type: ignore[no-untyped-call]
    undo.callback(library._destroy)
    for name in ("roi_align", "roi_pool", *POSITION_SENSITIVE):
        intercept(getattr(ops, name), _function, undo)
        has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, f"torchvision::{name}")
        _override_cuda_autograd(library, name)
        for key in filter(has_kernel, [*DEVICES, "QuantizedCPU"]):
            _override(library, name, key, partial(_forward, name, key in DEVICES))
        for key in filter(has_kernel, DEVICES):
            _override(library, f"_{name}_backward", key, partial(_backward, name))
    if hasattr(torch.ops.torchvision, "qroi_align"):
        _override(library, "qroi_align", "CPU", _qroi_align)


def _take_over_pooler(poolers: Any, undo: ExitStack) -> None:
    def fused(
        x_filtered: list[Tensor],
        boxes: list[Tensor],
        output_size: Sequence[int],
        sampling_ratio: int,
        scales: list[float] | None,
        mapper: Any,
    ) -> Any:
        if (
            scales is None
            or type(mapper) is not poolers.LevelMapper
            or not covers(x_filtered, output_size, scales, sampling_ratio)
            or len(boxes) != x_filtered[0].shape[0]
            # A mapper that has been adjusted follows another rule than the scales imply.
            or (2.0**-mapper.k_min, 2.0**-mapper.k_max, mapper.eps) != (scales[0], scales[-1], 1e-6)
        ):
            return None
        settings = {
            "sampling_ratio": sampling_ratio,
            "channels_last": False,
            "canonical_scale": mapper.s0,
            "canonical_level": mapper.lvl0,
        }
        name = "multiscale_roi_align"
        return pool_pyramid(name, x_filtered, boxes, output_size, scales, settings)[0]

    replace(poolers, "_multiscale_roi_align", ahead_of(poolers._multiscale_roi_align, fused), undo)


def take_over(torchvision: Any, undo: ExitStack) -> None:
    _take_over_pooler(torchvision.ops.poolers, undo)
    if not torchvision.extension._has_ops():
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        _take_over_operators(torchvision.ops, undo)
    # In deterministic mode on CUDA, roi_align leaves the dispatcher if it can compile instead.
    wrapper = sys.modules["torchvision.ops.roi_align"]
    supported = wrapper.is_compile_supported
    replace(wrapper, "is_compile_supported", lambda kind: kind != "cuda" and supported(kind), undo)
