"""A small call of every operator, and ways to watch what a call does."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

import roikit
import roikit.torch

# Two images of 36x44. No edge is a round number, where an operator would have a kink.
PLAIN = [[1, 2.3, 3.1, 13.7, 11.9], [0, -3.3, 5.2, 20.6, 38.9], [1, 8.7, 1.3, 41.1, 30.2]]
UNIT = [[1, 0.13, 0.21, 0.77, 0.92], [0, 0.61, -0.17, 0.07, 0.83], [1, 0.33, 0.41, 0.52, 0.73]]
ROTATED = [[1, 9.3, 8.1, 10.7, 7.9, 0.4], [0, 20.6, 21.2, 31.3, 26.9, -1.1], [1, 30, 9, 17, 19, 2]]
SEGMENTS = [[1, 2.3, 13.7], [0, -3.3, 20.6], [1, 8.7, 41.1]]
CUBOIDS = [[1, 2.3, 3.1, 0.7, 13.7, 11.9, 4.3], [0, -3.3, 5.2, 1.1, 17.6, 14.9, 6.1]]

ONE_MAP = [(2, 3, 9, 11)]
PYRAMID = [(2, 3, 9, 11), (2, 3, 5, 6)]
LEVELS = {"spatial_scales": [0.25, 0.125], "canonical_scale": 20, "canonical_level": 3}
QUARTER = {"spatial_scale": 0.25}


@dataclass
class Example:
    name: str
    module: str
    shapes: list
    rows: list
    options: dict = field(default_factory=dict)
    size: tuple = (2, 3)
    box_gradients: bool = False

    @property
    def is_pyramid(self):
        return self.name.startswith("multiscale")

    def inputs(self, device="cpu", dtype=torch.float32, requires_grad=False):
        """The boxes, then the maps."""
        geometry = torch.promote_types(dtype, torch.float32)
        boxes = torch.tensor(self.rows, dtype=geometry, device=device)
        maps = [torch.randn(shape).to(device, dtype) for shape in self.shapes]
        return [boxes, *(level.requires_grad_(requires_grad) for level in maps)]

    def arguments(self, boxes, *maps):
        if self.name == "crop_and_resize":
            return maps[0], boxes[:, 1:], boxes[:, 0]
        return list(maps) if self.is_pyramid else maps[0], boxes

    def as_module(self, boxes, *maps):
        """The module, and the arguments to call it with."""
        kind = getattr(roikit.torch, self.module)
        if not self.is_pyramid:
            return kind(self.size, **self.options), self.arguments(boxes, *maps)
        levels = {"fine": maps[0], "unused": maps[0], "coarse": maps[1]}
        return kind(["fine", "coarse"], self.size, **self.options), (levels, boxes)

    def __call__(self, boxes, *maps, library=roikit.torch, **more):
        options = {**self.options, **more}
        if library is roikit:
            options.pop("box_gradients", None)
        return getattr(library, self.name)(*self.arguments(boxes, *maps), self.size, **options)


ALIGN = {"sampling_ratio": 2, "aligned": True, "box_gradients": True}
EXAMPLES = {
    "align": Example("roi_align", "RoIAlign", ONE_MAP, PLAIN, QUARTER | ALIGN, box_gradients=True),
    "align-max": Example("roi_align", "RoIAlign", ONE_MAP, PLAIN, QUARTER | {"mode": "max"}),
    "align-pyramid": Example(
        "multiscale_roi_align", "MultiScaleRoIAlign", PYRAMID, PLAIN, LEVELS | ALIGN, (2, 3), True
    ),
    "align-1d": Example(
        "roi_align_1d", "RoIAlign1d", [(2, 3, 11)], SEGMENTS, QUARTER | ALIGN, (3,), True
    ),
    "align-3d": Example(
        "roi_align_3d",
        "RoIAlign3d",
        [(2, 2, 4, 4, 5)],
        CUBOIDS,
        {"spatial_scale": (0.5, 0.25, 0.25)} | ALIGN,
        (2, 1, 3),
        True,
    ),
    "rotated": Example(
        "roi_align_rotated",
        "RoIAlignRotated",
        ONE_MAP,
        ROTATED,
        QUARTER | {"convention": "mmcv", "clockwise": True},
    ),
    "rotated-pyramid": Example(
        "multiscale_roi_align_rotated",
        "MultiScaleRoIAlignRotated",
        PYRAMID,
        ROTATED,
        LEVELS | {"convention": "detectron2"},
    ),
    "pool": Example("roi_pool", "RoIPool", ONE_MAP, PLAIN, QUARTER),
    "pool-avg": Example(
        "roi_pool", "RoIPool", ONE_MAP, PLAIN, QUARTER | {"mode": "avg", "convention": "megengine"}
    ),
    "pool-bilinear": Example(
        "roi_pool",
        "RoIPool",
        ONE_MAP,
        UNIT,
        {"mode": "bilinear", "convention": "openvino"},
        box_gradients=True,
    ),
    "pool-pyramid": Example(
        "multiscale_roi_pool",
        "MultiScaleRoIPool",
        PYRAMID,
        PLAIN,
        LEVELS | {"convention": "detectron2"},
    ),
    "ps-align": Example(
        "ps_roi_align", "PSRoIAlign", [(2, 12, 5, 6)], PLAIN, {"spatial_scale": 0.125}
    ),
    "ps-pool": Example(
        "ps_roi_pool", "PSRoIPool", [(2, 12, 5, 6)], PLAIN, {"spatial_scale": 0.125}
    ),
    "precise": Example(
        "precise_roi_pool", "PreciseRoIPool", ONE_MAP, PLAIN, QUARTER, box_gradients=True
    ),
    "crop": Example(
        "crop_and_resize",
        "CropAndResize",
        [(2, 9, 11, 3)],
        UNIT,
        {"extrapolation_value": 0.5},
        box_gradients=True,
    ),
}


def proposals(count, height, width, device="cpu"):
    """Boxes inside an image, from tiny to nearly all of it."""
    extent = torch.tensor([width, height])
    sides = extent * 2 ** (-5 * torch.rand(count, 1)) * (0.6 + 0.4 * torch.rand(count, 2))
    corners = (extent - sides) * torch.rand(count, 2)
    return torch.cat([corners, corners + sides], 1).to(device)


def with_index(boxes):
    """A list of boxes per image as one table."""
    return torch.cat([torch.nn.functional.pad(b, (1, 0), value=i) for i, b in enumerate(boxes)])


def pyramid(device="cpu", images=2, channels=4):
    """Maps of strides 4 to 32 for images of 512x640."""
    shapes = [(images, channels, 512 // stride, 640 // stride) for stride in (4, 8, 16, 32)]
    return [torch.randn(shape).to(device).requires_grad_() for shape in shapes]


def with_gradients(function, tensors):
    """The result of function(), then the gradients of a fixed weighted sum of it."""
    result = function()
    weights = torch.arange(result.numel(), device=result.device).view(result.shape).cos()
    grads = torch.autograd.grad(result, tensors, weights.to(result.dtype), materialize_grads=True)
    return [result.detach(), *grads]


@contextmanager
def roikit_calls():
    """A list that gets the names of the roikit operators that ran, as a profile shows them."""
    names = []
    with torch.autograd.profiler.profile() as profile:
        yield names
    for event in profile.function_events:
        nested = event.cpu_parent is not None and event.cpu_parent.name == event.name
        if event.name.startswith("roikit::") and not nested:
            names.append(event.name.removeprefix("roikit::"))


def assert_taken_over(function, tensors, calls, tolerance=1e-4):
    """After enable(), function() makes just these calls and gives stock's results and strides."""
    roikit.torch.disable()
    stock = with_gradients(function, tensors)
    roikit.torch.enable()
    with roikit_calls() as names:
        profiled = with_gradients(function, tensors)
    assert names == calls
    for ours in (profiled, with_gradients(function, tensors)):
        torch.testing.assert_close(ours, stock, rtol=tolerance, atol=tolerance, check_stride=True)


def assert_enable_may_come_first(script, calls):
    """In a new process, enable() and then the script, with its imports, make these calls."""
    program = f"""
import sys, torch, roikit.torch
roikit.torch.enable()
assert "torchvision" not in sys.modules
with torch.autograd.profiler.profile() as profile:
    exec({script!r})
print(*[event.name for event in profile.function_events])
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert {f"roikit::{name}" for name in calls} <= set(run.stdout.split()), run.stderr
    assert "previously registered" not in run.stderr
