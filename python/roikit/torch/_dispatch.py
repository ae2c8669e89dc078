"""Registers the kernels and rules of every operator with PyTorch's dispatcher."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch._functorch.utils import enable_single_level_autograd_function
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad

from . import _kernels, _onnx, _vmap
from ._autograd import Kernel, record
from ._call import FORWARD, LIBRARY, OPERATORS, PASSES, Call
from ._routes import DEVICES


def _key_sets(always: str, *optional: str) -> set[int]:
    first = DispatchKeySet(getattr(DispatchKey, always))
    choices = product(*([(), (getattr(DispatchKey, name),)] for name in optional))
    return {reduce(DispatchKeySet.add, sum(keys, ()), first).raw_repr() for keys in choices}


# With these, nothing lies between autograd and the kernel.
_PLAIN_KEYS = {
    keys
    for device in DEVICES
    for keys in _key_sets(device, f"Autograd{device}", f"Autocast{device}", "ADInplaceOrView")
}


def _kernel(rule: Kernel, name: str, direction: str) -> Callable[..., list[Tensor]]:
    def kernel(
        operands: list[Tensor], boxes: Tensor, batch_indices: Tensor | None, *settings: Any
    ) -> list[Tensor]:
        return rule(Call(name, direction, *settings), operands, boxes, batch_indices)

    return kernel


def _redispatch(
    keys: DispatchKeySet,
    call: Call,
    operands: Sequence[Tensor],
    boxes: Tensor,
    batch_indices: Tensor | None,
) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return OPERATORS[call.name + call.direction].redispatch(
            keys & torch._C._after_autograd_keyset, operands, boxes, batch_indices, *call[2:]
        )


def _autograd_kernel(
    name: str,
    direction: str,
    keys: DispatchKeySet,
    operands: list[Tensor],
    boxes: Tensor,
    batch_indices: Tensor | None,
    *settings: Any,
) -> list[Tensor]:
    call = Call(name, direction, *settings)
    # The ONNX exporter comes by here when it decomposes a program, however that was captured.
    if isinstance(boxes, FunctionalTensor) and torch.onnx.is_in_onnx_export():
        return [_onnx.standard_nodes(call, operands, boxes, batch_indices)]
    kernel = _kernels.compute if keys.raw_repr() in _PLAIN_KEYS else partial(_redispatch, keys)
    needed = torch.is_grad_enabled() and torch._C._any_requires_grad(*operands, boxes)
    if not needed and forward_ad._current_level < 0:
        return kernel(call, operands, boxes, batch_indices)
    if not torch._C._are_functorch_transforms_active():
        return record(kernel, call, operands, boxes, batch_indices)

    def for_outer_transforms(*arguments: Any) -> list[Tensor]:
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            return kernel(*arguments)

    with enable_single_level_autograd_function():
        return record(for_outer_transforms, call, operands, boxes, batch_indices)


def _register(name: str, direction: str) -> None:
    operator = OPERATORS[name + direction]
    for device in DEVICES:
        LIBRARY.impl(operator, _kernel(_kernels.compute, name, direction), device)
    if direction == FORWARD:
        LIBRARY.impl(operator, _kernel(_kernels.compute_quantized, name, direction), "QuantizedCPU")
    LIBRARY.impl(operator, partial(_autograd_kernel, name, direction), "Autograd", with_keyset=True)
    fake = _kernel(_kernels.describe_results, name, direction)
    torch.library.register_fake(operator, fake, lib=LIBRARY)
    torch.library.register_vmap(operator, partial(_vmap.each_sample, operator), lib=LIBRARY)
    LIBRARY.impl(operator, partial(_vmap.each_gradient, operator), "Batched")


for _name, _direction in PASSES:
    _register(_name, _direction)
