"""Tells plain calls: those on ordinary tensors, which nothing traces or transforms.

They go straight to the kernel, as the dispatcher would take twice as long as a small call does.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product

import torch
from torch import Tensor
from torch._C import (
    DispatchKey,
    DispatchKeySet,
    _are_functorch_transforms_active,
    _dispatch_isTensorSubclassLike,
    _has_torch_function,
    _is_tracing,
)
from torch.compiler import is_dynamo_compiling

DEVICES = ("CPU", "CUDA")

is_profiling = torch._C._autograd._profiler_enabled
is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]


def _key_sets(always: str, *optional: str) -> set[int]:
    first = DispatchKeySet(getattr(DispatchKey, always))
    choices = product(*([(), (getattr(DispatchKey, name),)] for name in optional))
    return {reduce(DispatchKeySet.add, sum(keys, ()), first).raw_repr() for keys in choices}


PLAIN_KEYS = {
    keys
    for device in DEVICES
    for keys in _key_sets(device, f"Autograd{device}", f"Autocast{device}", "ADInplaceOrView")
}


def is_plain(tensors: Sequence[Tensor]) -> bool:
    """Asks many quick questions, as fetching dispatch keys would take half as long as the call."""
    if (
        is_dynamo_compiling()
        or _has_torch_function(tensors)
        or _is_tracing()
        or _are_functorch_transforms_active()
    ):
        return False
    for tensor in tensors:
        if (
            _dispatch_isTensorSubclassLike(tensor)  # also under any dispatch mode
            or not (tensor.is_cpu or tensor.is_cuda)
            or tensor.is_quantized
            or tensor.is_neg()
            or tensor._is_zerotensor()
        ):
            return False
    return True
