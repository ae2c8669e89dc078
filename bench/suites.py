"""The suites. Each is a function from Options to Tables, imported only when it is picked."""

from typing import NamedTuple


class Suite(NamedTuple):
    function: str  # module:name
    help: str
    by_default: bool = True


SUITES = {
    "align": Suite("bench.cpu:align", "RoIAlign on the seven workloads"),
    "shapes": Suite("bench.cpu:shapes", "RoIAlign on other box counts, channels and batches"),
    "one-box": Suite("bench.cpu:one_box", "the cost of a call"),
    "pool": Suite("bench.cpu:pool", "max RoIPool"),
    "backward": Suite("bench.cpu:backward", "RoIAlign backward"),
    "others": Suite("bench.cpu:others", "every other operator, mode and pass that a peer has"),
    "peerless": Suite("bench.cpu:peerless", "those that none has, beside the floor"),
    "layouts": Suite("bench.variants:layouts", "blocked layouts against NCHW"),
    "types": Suite("bench.variants:types", "half and 8-bit types against float32"),
    "isa": Suite("bench.variants:instruction_sets", "instruction sets against each other"),
    "growth": Suite("bench.growth:tables", "time and memory at ten times the boxes and pixels"),
    "threads": Suite("bench.variants:threads", "from one thread to all", by_default=False),
    "sweep": Suite("bench.sweep:tables", "random shapes, ranked worst first", by_default=False),
    "pytorch": Suite("bench.pytorch:layers", "roikit.torch beside stock torchvision"),
    "mask-rcnn": Suite("bench.pytorch:model", "the same in a whole model", by_default=False),
    "pytorch-cuda": Suite("bench.pytorch:on_cuda", "both of those on CUDA"),
    "onnx": Suite("bench.onnx_runtime:tables", "roikit.onnx beside stock ONNX Runtime"),
    "onnx-detector": Suite(
        "bench.onnx_runtime:detector_tables", "a whole exported Mask R-CNN", by_default=False
    ),
    "gpu": Suite("bench.gpu:tables", "CUDA and OpenCL beside torchvision"),
    "gpu-sweep": Suite("bench.gpu:swept", "the sweep on CUDA and OpenCL", by_default=False),
}
