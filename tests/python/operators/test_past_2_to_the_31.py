"""Tensors of more than 2^31 elements. Each test takes up to 9 GB and some seconds.

They run on the default instruction set and on CUDA, or on whatever ROIKIT_TEST_BACKENDS selects.
OpenCL on a CPU takes minutes, so OpenCL runs only when it is selected alone.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import roikit

from .backends import DEFAULT_ISA, PRESENT, SELECTED

ON = [item for item in PRESENT if SELECTED or item.name in (DEFAULT_ISA, "cuda")]
ON = [item for item in ON if len(ON) == 1 or not str(item).startswith("opencl")]
pytestmark = pytest.mark.parametrize("on", ON, ids=str)

OPERATORS = {"roi_align": {"sampling_ratio": 1, "aligned": True}, "roi_pool": {}}
PIXEL = [2, 2, 3, 3]  # aligned, this box holds just the pixel (2, 2)


@pytest.mark.parametrize(
    ("operator", "layout"), [("roi_align", "NCHW"), ("roi_align", "NHWC"), ("roi_pool", "NCHW")]
)
def test_output(operator, layout, on):
    shape = (2, 256, 8, 8) if layout == "NCHW" else (2, 8, 8, 256)
    features = np.ones(shape, np.float16)
    features[1] = 2
    boxes = np.tile(np.array([0, 1, 1, 6, 6], np.float32), (172_000, 1))
    boxes[-1, 0] = 1
    function = getattr(roikit, operator)
    patches = on.run(function, features, boxes, 7, layout=layout, **OPERATORS[operator])
    assert patches.size > 2**31
    assert np.all(patches[-1] == 2)
    assert np.all(patches[-2::-1000] == 1)


def test_gradient_of_the_output(on):
    grad = np.zeros((172_000, 256, 7, 7), np.float16)
    grad[-1, :, 3, 3] = 1
    # All but the last box are off the map, which spares the time to add their zeros.
    boxes = np.tile(np.array([0, 20, 20, 30, 30], np.float32), (len(grad), 1))
    boxes[-1, 1:] = PIXEL
    total = on.run(roikit.roi_align_backward, grad, boxes, (1, 256, 8, 8), 1, 1, True)
    assert np.all(total[0, :, 2, 2] == 1)
    assert total.sum(dtype=np.float64) == 256


@pytest.mark.parametrize("operator", OPERATORS)
def test_input(operator, on):
    features = np.zeros((32769, 1, 256, 256), np.float16)
    features[-1, 0, 2, 2] = 3
    boxes = np.array([[0, *PIXEL], [32768, *PIXEL]], np.float32)
    patches = on.run(getattr(roikit, operator), features, boxes, 1, **OPERATORS[operator])
    assert_array_equal(patches.ravel(), [0, 3])


def test_gradient_of_the_input(on):
    grad, boxes = np.ones((1, 1, 1, 1), np.float16), np.array([[32768, *PIXEL]], np.float32)
    total = on.run(roikit.roi_align_backward, grad, boxes, (32769, 1, 256, 256), 1, 1, True)
    assert np.argwhere(total[-1]).tolist() == [[0, 2, 2]]
    assert not total[:-1:1024].any()
