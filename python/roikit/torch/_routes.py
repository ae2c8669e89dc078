"""The routes that a call can take. The extension's torch_route.c tells them apart.

A call is plain if its tensors are ordinary ones, which nothing traces or transforms.
"""

from collections.abc import Callable

import torch

DISPATCHED = 0  # not plain
PROFILED = 1  # plain, but a profile shows only what the dispatcher runs
RECORDED = 2  # plain, as a node of the autograd graph
DIRECT = 3  # plain, straight to the kernel

DEVICES = ("CPU", "CUDA")

is_profiling = torch._C._autograd._profiler_enabled
is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]
