"""One small call of every operator, for tests of how arrays get in and out."""

import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field

import numpy as np
import pytest

import roikit

IMAGES = 3
IMAGE_OF_BOX = [0, 0, 2, 2, 2]  # in order, and image 1 has none, so that lists can express it


def noise(shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@dataclass(frozen=True)
class Call:
    name: str
    sizes: tuple = ((9, 11),)
    keywords: dict = field(default_factory=dict)
    box_unit: float = 1.0

    @property
    def pyramid(self):
        return self.name.startswith("multiscale")

    @property
    def axes(self):
        return len(self.sizes[0])

    def maps(self):
        """A list, also where there is one map."""
        return [noise((IMAGES, 12, *size), level) for level, size in enumerate(self.sizes)]

    def boxes(self):
        """Whole numbers, so that every real type holds them exactly."""
        rng = np.random.default_rng(1)
        low = rng.integers(0, 4, (5, self.axes))
        columns = [IMAGE_OF_BOX, low, low + rng.integers(1, 5, low.shape)]
        if "rotated" in self.name:
            columns.append(rng.integers(0, 3, 5))
        boxes = np.column_stack(columns).astype(np.float32)
        boxes[:, 1:] *= self.box_unit
        return boxes

    def _apply(self, name, leading, size, options):
        options = {"layout": "NCHW", **self.keywords, **options}
        if self.name == "crop_and_resize":
            leading.append(options.pop("batch_indices", None))
        return getattr(roikit, name)(*leading, size, **options)

    def forward(self, maps, boxes, **options):
        size = (4, 2, 3)[-self.axes :]
        return self._apply(self.name, [maps if self.pyramid else maps[0], boxes], size, options)

    def backward(self, maps, boxes, grad, **options):
        """A list of the maps' gradients; `out` is a list too."""
        if self.name.endswith("roi_pool") and not self.name.startswith(("ps", "precise")):
            shared = {key: value for key, value in options.items() if key != "out"}
            options["indices"] = self.forward(maps, boxes, return_indices=True, **shared)[1]
        shapes = [level.shape for level in maps]
        if self.pyramid:
            return self._apply(f"{self.name}_backward", [grad, boxes], shapes, options)
        if "out" in options:
            options["out"] = options["out"][0]
        return [self._apply(f"{self.name}_backward", [grad, boxes], shapes[0], options)]

    def both(self, maps, boxes, **options):
        """The patches, and then each map's gradient, with the patches as theirs."""
        patches = self.forward(maps, boxes, **options)
        return [patches, *self.backward(maps, boxes, patches, **options)]

    def expected(self):
        return self.both(self.maps(), self.boxes())


_LEVELS = ((9, 11), (5, 6))
_PYRAMID = {"spatial_scales": [1, 0.5], "canonical_scale": 3, "canonical_level": 1}
CALLS = [
    Call("roi_align"),
    Call("multiscale_roi_align", _LEVELS, _PYRAMID),
    Call("roi_pool"),
    Call("multiscale_roi_pool", _LEVELS, {**_PYRAMID, "convention": "detectron2"}),
    Call("crop_and_resize", box_unit=1 / 8),
    Call("ps_roi_align"),
    Call("ps_roi_pool"),
    Call("roi_align_rotated", keywords={"convention": "mmcv"}),
    Call("multiscale_roi_align_rotated", _LEVELS, {**_PYRAMID, "convention": "detectron2"}),
    Call("precise_roi_pool"),
    Call("roi_align_1d", ((11,),)),
    Call("roi_align_3d", ((8, 9, 11),)),
]
ALIGN, PYRAMID, POOL = CALLS[:3]
every_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call.name)


def per_image(boxes):
    return [boxes[:2, 1:], boxes[:0, 1:], boxes[2:, 1:]]


def channels_last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def assert_close(results, expected):
    """Layouts and devices may add in different orders."""
    for result, value in zip(results, expected, strict=True):
        assert np.any(value != 0)
        result = np.asarray(result)
        assert (result.shape, result.dtype) == (value.shape, value.dtype)
        np.testing.assert_allclose(result, value, rtol=1e-5, atol=1e-5)


def run_python(source, **variables):
    """Runs a script in a new interpreter, which must end cleanly. Returns what it printed."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("ROIKIT_")}
    environment["PYTHONPATH"] = os.path.dirname(roikit.__path__[0])
    process = subprocess.run(
        [sys.executable, "-c", "import numpy as np, roikit\n" + textwrap.dedent(source)],
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()
