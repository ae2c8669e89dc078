"""The same bits on every run, whatever the number of threads and the addresses."""

import numpy as np
import pytest

import roikit

from .backends import Cpu
from .cases import Problem, Scene
from .layouts import LAYOUTS, NCHW, NHWC, VIEWS
from .variants import FAMILIES

UNALIGNED = {layout.axes: layout for layout in VIEWS if layout.view == "unaligned"}
PROBLEMS = [
    Problem(FAMILIES[0], Scene(f"{c}_channels", (16, 16), (2, 2), c, batch=1, count=2000))
    for c in (3, 64, 200)
] + [Problem(kind, Scene("overlapping", bins=(2, 3), channels=35, count=300)) for kind in FAMILIES]


@pytest.fixture(autouse=True)
def restore_threads():
    threads = roikit.get_num_threads()
    yield
    roikit.set_num_threads(threads)


def every_pass(call, grad, backend, layout):
    results, indices = [call.forward(backend, layout)], None
    if call.variant.has_indices:
        _, indices = call.forward(backend, layout, return_indices=True)
        results.append(indices)
    results += call.backward(backend, grad, layout, indices)
    if call.variant.has_box_gradient:
        results.append(call.box_backward(backend, grad, layout))
    return [result.view(np.uint32) for result in results]


@pytest.mark.parametrize("layout", [NCHW, NHWC, LAYOUTS[3]], ids=str)
@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_same_bits(problem, layout, backend):
    call = problem.call()
    grad = np.random.default_rng(0).standard_normal(call.output_shape, np.float32)
    roikit.set_num_threads(1)
    first = every_pass(call, grad, backend, layout)
    for threads in (2, 3, 17) if isinstance(backend, Cpu) else (2,):
        roikit.set_num_threads(threads)
        moved = UNALIGNED.get(layout.axes, layout) if threads == 3 else layout
        for a, b in zip(first, every_pass(call, grad, backend, moved), strict=True):
            np.testing.assert_array_equal(a, b, err_msg=f"{threads} threads")
