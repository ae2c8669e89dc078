"""The suites. Each is a function from Options to Tables, imported only when it is picked."""

from typing import NamedTuple


class Suite(NamedTuple):
    function: str  # module:name
    help: str
    by_default: bool = True


SUITES = {
    "pytorch": Suite("bench.pytorch:tables", "roikit.torch beside stock torchvision"),
    "onnx": Suite("bench.onnx_runtime:tables", "roikit.onnx beside stock ONNX Runtime"),
    "gpu": Suite("bench.gpu:tables", "CUDA and OpenCL beside torchvision"),
}
