"""The library's settings, and what it finds on this machine."""

from typing import TypedDict

from . import _core


class Info(TypedDict):
    version: str
    built: list[str]
    isa: str | None
    threads: int
    devices: dict[str, str]


def info() -> Info:
    """The version, the back ends built, the instruction set, the thread count and the devices.

    `devices` maps names such as "cuda:0" and "opencl:0" to the hardware's own. Listing them opens
    the GPU drivers, and CUDA does not survive a later fork. `isa` is None while ROIKIT_ISA names
    no instruction set.
    """
    found = {backend: _core.device_names(backend) for backend in ("cpu", "cuda", "opencl")}
    return {
        "version": _core.version(),
        "built": [backend for backend, names in found.items() if names is not None],
        "isa": _core.isa(),
        "threads": _core.get_num_threads(),
        "devices": {
            f"{backend}:{index}": name
            for backend in ("cuda", "opencl")
            for index, name in enumerate(found[backend] or ())
        },
    }


def get_num_threads() -> int:
    """The most CPU threads that a call uses. PyTorch tensors follow PyTorch's count instead."""
    return _core.get_num_threads()


def set_num_threads(n: int) -> None:
    """Sets the most CPU threads that a call uses; 0 restores the default.

    The default is ROIKIT_NUM_THREADS, or else what the affinity mask and the CPU quota allow.
    """
    _core.set_num_threads(n)
