"""The same bits on every run, whatever the threads, the addresses and earlier calls."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import roikit

from .backends import Cpu
from .cases import Problem, Scene
from .layouts import LAYOUTS, NCHW, NHWC, VIEWS
from .variants import FAMILIES

UNALIGNED = {layout.axes: layout for layout in VIEWS if layout.view == "unaligned"}
# The CPU has kernels for few samples and kernels for many.
PROBLEMS = [
    Problem(FAMILIES[0], Scene(f"{c}_channels_{count}_boxes", size, bins, c, batch=1, count=count))
    for c in (3, 64, 200)
    for size, bins, count in [((16, 16), (2, 2), 2000), ((60, 40), (7, 7), 100)]
]
PROBLEMS += [
    Problem(kind, Scene(f"overlapping_{c}", bins=(2, 3), channels=c, count=300, ratio=ratio))
    for kind in FAMILIES
    for c, ratio in [(1, 0), (35, 2)]
]


@pytest.fixture(autouse=True)
def restore_threads():
    threads = roikit.get_num_threads()
    yield
    roikit.set_num_threads(threads)


def every_pass(call, grad, backend, layout, before_each=lambda: None):
    def run(method, *arguments, **keywords):
        before_each()
        return method(backend, *arguments, layout=layout, **keywords)

    results, indices = [run(call.forward)], None
    if call.variant.has_indices:
        _, indices = run(call.forward, return_indices=True)
        results.append(indices)
    results += run(call.backward, grad, indices=indices)
    if call.variant.has_box_gradient:
        results.append(run(call.box_backward, grad))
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


@pytest.mark.parametrize("layout", [NCHW, NHWC], ids=str)
@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_a_patch_does_not_depend_on_the_other_boxes(problem, layout):
    call = problem.call()
    alone = replace(call, boxes=call.boxes[:2])
    cpu = Cpu(roikit.info()["isa"])
    np.testing.assert_array_equal(alone.forward(cpu, layout), call.forward(cpu, layout)[:2])


def channels_last(array):
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


@pytest.mark.parametrize("bins", [1, 3, 7])
@pytest.mark.parametrize("channels", [2, 3, 19, 200])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_the_layout_of_the_gradient_changes_no_bit(mode, channels, bins):
    """torch.compile may hand it over in another memory format than eager code does."""
    call = Problem(FAMILIES[0], Scene("", (60, 90), (bins, bins), channels, count=60)).call()
    (features,) = call.maps
    grad = np.random.default_rng(0).standard_normal(call.output_shape, np.float32)

    for maps in (features, channels_last(features)):
        keywords = {"mode": mode} | ({"input": maps} if mode == "max" else {})
        plain, moved = (
            roikit.roi_align_backward(
                one, call.boxes, maps.shape, 0.5, 2, out=np.empty_like(maps), **keywords
            )
            for one in (grad, channels_last(grad))
        )
        np.testing.assert_array_equal(plain, moved)


def test_the_layout_of_a_pooled_gradient_changes_no_bit():
    """On a map this large, the boxes are sorted by their indices."""
    rng = np.random.default_rng(0)
    features = channels_last(rng.standard_normal((1, 256, 110, 110), np.float32))
    corners = rng.uniform(30, 40, (60, 2))
    boxes = np.column_stack([np.zeros(60), corners, corners + 20])
    _, indices = roikit.roi_pool(features, boxes, 3, return_indices=True)
    grad = rng.standard_normal(indices.shape, np.float32)
    plain, moved = (
        roikit.roi_pool_backward(
            one, boxes, features.shape, indices=indices, out=np.empty_like(features)
        )
        for one in (grad, channels_last(grad))
    )
    np.testing.assert_array_equal(plain, moved)


def fill_scratch(backend, value):
    """A call that leaves `value` in whatever working memory the library keeps for the next."""
    features = np.full((1, 64, 32, 64), value, np.float32)
    backend.run(roikit.roi_align, features, np.array([[0, 0, 0, 64, 32]] * 4, np.float32), 16)


@pytest.mark.parametrize("kind", FAMILIES, ids=str)
def test_nothing_is_left_over_from_the_call_before(kind, backend):
    """Few boxes, so that a pixel which one of them fails to load is not loaded for another."""
    roikit.set_num_threads(1)
    for seed in range(24):
        call = Problem(kind, Scene("sparse", (9, 37), channels=9, batch=1, count=3)).call(seed)
        grad = np.ones(call.output_shape, np.float32)
        after = [
            every_pass(call, grad, backend, NCHW, partial(fill_scratch, backend, value))
            for value in (0, np.nan)
        ]
        for a, b in zip(*after, strict=True):
            np.testing.assert_array_equal(a, b, err_msg=f"seed {seed}")
