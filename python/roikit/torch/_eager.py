"""Tells plain calls: those on ordinary tensors, which nothing traces or transforms.

They go straight to the kernel, as the dispatcher would take twice as long as a small call does.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet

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
_PLAIN_THREAD_KEYS = _key_sets("BackendSelect", "ADInplaceOrView")


def is_plain(tensors: Sequence[Tensor]) -> bool:
    if (
        torch.compiler.is_compiling()
        or torch.overrides.has_torch_function(tensors)
        or torch._C._dispatch_tls_local_include_set().raw_repr() not in _PLAIN_THREAD_KEYS
    ):
        return False
    for tensor in tensors:  # noqa: SIM110 (all() is slower)
        if torch._C._dispatch_keys(tensor).raw_repr() not in PLAIN_KEYS:
            return False
    return True
