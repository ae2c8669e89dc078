"""Backward against forward itself: finite differences in float64, and the adjoint property."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from .cases import AWKWARD, Problem, Scene
from .variants import VARIANTS

SCENES = [Scene("fixed", channels=3), Scene("adaptive", channels=2, bins=(1, 3), ratio=0)]
STEP = 1e-7


def dot(first, second):
    return sum(np.sum(a.astype(np.float64) * b) for a, b in zip(first, second, strict=True))


def backward(call, backend, grad):
    indices = call.forward(backend, return_indices=True)[1] if call.variant.has_indices else None
    return call.backward(backend, grad, indices=indices)


def smooth_call(kind, scene):
    """Without the boxes that lie exactly on a pyramid's thresholds."""
    call = Problem(kind, scene, "float64").call()
    return replace(call, boxes=call.boxes[: scene.count])


@pytest.mark.parametrize("kind", VARIANTS, ids=str)
def test_map_gradient_against_finite_differences(kind, backend):
    call, rng = smooth_call(kind, SCENES[0]), np.random.default_rng(0)
    grad = rng.standard_normal(call.output_shape)
    direction = [rng.standard_normal(features.shape) for features in call.maps]
    ahead, behind = (
        replace(call, maps=[x + step * d for x, d in zip(call.maps, direction, strict=True)])
        for step in (STEP, -STEP)
    )
    slope = np.sum(grad * (ahead.forward(backend) - behind.forward(backend))) / (2 * STEP)
    assert abs(slope) > 1e-3
    assert dot(backward(call, backend, grad), direction) == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.name)
@pytest.mark.parametrize("kind", [kind for kind in VARIANTS if kind.has_box_gradient], ids=str)
def test_box_gradient_against_finite_differences(kind, scene, backend):
    call = smooth_call(kind, scene)
    grad = np.random.default_rng(0).standard_normal(call.output_shape)
    slopes = np.zeros(call.boxes.shape)
    for column in range(1, slopes.shape[1]):
        step = STEP * (np.arange(slopes.shape[1]) == column)
        ahead, behind = (
            replace(call, boxes=call.boxes + s).forward(backend) for s in (step, -step)
        )
        slopes[:, column] = (grad * (ahead - behind)).reshape(len(grad), -1).sum(1) / (2 * STEP)
    gradient = call.box_backward(backend, grad)
    assert slopes.any() == (kind.mode != "nearest")
    assert_allclose(gradient, slopes[:, -gradient.shape[1] :], rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize("kind", VARIANTS, ids=str)
def test_backward_is_the_adjoint_of_forward(kind, backend):
    """A maximum is linear in its winners, so this holds for it too. A crop's fill is a constant."""
    call = Problem(kind, AWKWARD).call()
    grad = np.random.default_rng(0).standard_normal(call.output_shape, np.float32)
    constant = replace(call, maps=[0 * features for features in call.maps]).forward(backend)
    output = call.forward(backend).astype(np.float64) - constant
    rounding = 8 * np.finfo(np.float32).eps * np.linalg.norm(output * grad)
    inner = dot(backward(call, backend, grad), call.maps)
    assert inner == pytest.approx(np.sum(output * grad), abs=rounding)
