"""TorchScript cannot compile the functions, so scripted code calls them through one operator."""

import json
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from . import _functions as functions
from ._call import AXES, LIBRARY


def spell_options(options: Mapping[str, Any]) -> str:
    """A module's options as a string, which a saved model can hold whatever their types."""

    def plain(value: Any) -> Any:
        is_type = isinstance(value, torch.dtype)
        return str(value).removeprefix("torch.") if is_type else value.tolist()

    if options.get("return_indices"):
        raise NotImplementedError("a scripted module has one result, so no return_indices")
    return json.dumps(options, default=plain)


def call_by_name(name: str, options: str, arguments: dict[str, Any]) -> Tensor:
    result: Tensor = torch.ops.roikit.call_by_name(name, options, arguments)
    return result


def _kernel(name: str, options: str, arguments: dict[str, Any]) -> Any:
    if name not in AXES:
        raise ValueError(f"roikit has no operator {name!r}")
    return getattr(functions, name)(**arguments, **json.loads(options))


def _stand_in(name: str) -> Any:
    return getattr(import_module("._script_functions", __package__), name)


LIBRARY.define("call_by_name(str name, str options, Dict(str, Any) arguments) -> Tensor")
LIBRARY.impl("call_by_name", _kernel, "CompositeImplicitAutograd")

for _name in ("roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"):
    getattr(functions, _name).__prepare_scriptable__ = partial(_stand_in, _name)
