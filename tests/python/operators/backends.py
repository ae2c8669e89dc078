"""Runs a roikit function on NumPy arrays, on one back end.

By default the tests use every back end that is present. ROIKIT_TEST_BACKENDS, such as
"avx2,opencl:1,cuda", selects back ends instead, and makes it a failure if one is absent.
"""

import importlib.util
import os

import numpy as np
import pytest

import roikit

INSTRUCTION_SETS = ("scalar", "sse42", "avx2", "avx512", "neon")
SELECTED = [name for name in os.environ.get("ROIKIT_TEST_BACKENDS", "").split(",") if name]
WANTED = SELECTED or [*INSTRUCTION_SETS, "opencl", "cuda"]
DEFAULT_ISA = roikit.info()["isa"]


class Backend:
    checks_boxes = True  # a bad box raises an error

    def __init__(self, name):
        self.name = name

    def __str__(self):
        return self.name


class Cpu(Backend):
    def is_present(self):
        try:
            return self.run(roikit.info)["isa"] == self.name
        except ValueError:
            return False

    def run(self, function, *arguments, **keywords):
        roikit._core.cap_isa(self.name)
        try:
            return function(*arguments, **keywords)
        finally:
            roikit._core.cap_isa(DEFAULT_ISA)


class OpenCl(Backend):
    @property
    def device(self):
        return self.name if ":" in self.name else "opencl:0"

    def is_present(self):
        return self.device in roikit.info()["devices"]

    def run(self, function, *arguments, **keywords):
        return function(*arguments, **keywords, device=self.device)


def each(function, value):
    """Maps the arrays within nested lists, tuples and dicts."""
    if isinstance(value, dict):
        return {key: each(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(each(function, item) for item in value)
    return function(value) if hasattr(value, "__dlpack__") else value


def memory_of(array):
    """The bytes of the allocation that an array is a view of, and the array's offset in them."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    memory = owner.ravel("K").view(np.uint8)
    return memory, array.ctypes.data - memory.ctypes.data if array.size else 0


def with_torch(array, device="cuda"):
    """A device copy of an array with the same strides, and a function that copies it back."""
    import torch

    memory, offset = memory_of(array)
    copy = torch.empty(memory.size, dtype=torch.uint8, device=device)
    copy.copy_(torch.from_numpy(memory))
    strides = [stride // array.itemsize for stride in array.strides]
    dtype = getattr(torch, array.dtype.name)
    typed = copy.view(dtype) if memory.size else torch.empty(0, dtype=dtype, device=device)
    tensor = typed.as_strided(array.shape, strides, offset // array.itemsize)
    return tensor, lambda: torch.from_numpy(memory).copy_(copy)


def with_cupy(array):
    import cupy

    memory, offset = memory_of(array)
    copy = cupy.asarray(memory)
    tensor = cupy.ndarray(array.shape, array.dtype, copy.data + offset, array.strides)
    return tensor, lambda: copy.get(out=memory)


def download(tensor):
    if hasattr(tensor, "get"):
        return tensor.get()
    import torch

    if tensor.dtype == torch.bfloat16:
        return tensor.cpu().view(torch.int16).numpy().view("bfloat16")
    return tensor.cpu().numpy()


class Cuda(Backend):
    """Through PyTorch, or through CuPy where PyTorch is missing or a stride is negative."""

    checks_boxes = False

    def is_present(self):
        found = any(map(importlib.util.find_spec, ("torch", "cupy")))
        return found and "cuda:0" in roikit.info()["devices"]

    def run(self, function, *arguments, **keywords):
        strides, fetches = [], {}
        each(lambda array: strides.extend(array.strides), (arguments, keywords))
        upload = with_torch
        if min(strides) < 0 or not importlib.util.find_spec("torch"):
            pytest.importorskip("cupy")
            upload = with_cupy

        def send(array):
            tensor, fetches[id(array)] = upload(array)
            return tensor

        result = function(*each(send, arguments), **each(send, keywords))
        each(lambda array: fetches[id(array)](), [keywords.get("out"), keywords.get("bad_row")])
        return each(download, result)


def by_name(name):
    kinds = dict.fromkeys(INSTRUCTION_SETS, Cpu) | {"opencl": OpenCl, "cuda": Cuda}
    return kinds[name.partition(":")[0]](name)


PRESENT = [backend for backend in map(by_name, WANTED) if backend.is_present()]
