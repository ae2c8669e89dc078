"""Registers the kernels and rules of every operator with PyTorch's dispatcher."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKeySet
from torch._subclasses.functional_tensor import FunctionalTensor

from . import _kernels, _onnx, _vmap
from ._autograd import Kernel, record
from ._call import FORWARD, LIBRARY, OPERATORS, PASSES, Call
from ._eager import DEVICES, PLAIN_KEYS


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
    if keys.raw_repr() in PLAIN_KEYS:
        return record(_kernels.compute, call, operands, boxes, batch_indices)
    # The ONNX exporter comes by here when it decomposes a program, however that was captured.
    if isinstance(boxes, FunctionalTensor) and torch.onnx.is_in_onnx_export():
        return [_onnx.standard_nodes(call, operands, boxes, batch_indices)]
    return record(partial(_redispatch, keys), call, operands, boxes, batch_indices)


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
