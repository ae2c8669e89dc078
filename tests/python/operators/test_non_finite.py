"""Which outputs a NaN or infinite pixel reaches."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from . import boxes
from .cases import Problem, Scene
from .checks import Expected, as_double
from .layouts import NCHW, NHWC
from .variants import FAMILIES

AVERAGES = [kind for kind in FAMILIES if kind.mode != "max"]
POOLS = [kind for kind in FAMILIES if kind.has_indices]
MAXIMA = [kind for kind in FAMILIES if kind.mode == "max" and kind.is_align]
SCENES = [
    Scene("three_channels", draw=boxes.awkward, channels=3, bins=(2, 9), ratio=1),
    Scene("many_bins", draw=boxes.awkward, channels=3, bins=(9, 10), ratio=1),
    Scene("many_channels", draw=boxes.awkward, channels=19, ratio=0),
]


def sprinkle(call, share, values):
    rng = np.random.default_rng(0)
    for features in call.maps:
        chosen = rng.uniform(size=features.shape) < share
        # Other libraries read the first pixel, at weight 0, for a sample that is off the map.
        chosen.reshape(*chosen.shape[:2], -1)[:, ::2, 0] = True
        features[chosen] = rng.choice(values, chosen.sum())
    return call


@lru_cache(maxsize=1)
def poisoned(problem):
    """The expected outputs, and those that give weight to a pixel that is not finite."""
    call = sprinkle(problem.call(), 0.02, [np.nan, np.inf, -np.inf])
    marks = [~np.isfinite(features) for features in call.maps]
    marked, blank = (
        replace(call, maps=[(mark * value).astype(call.dtype) for mark in marks]).reference.output()
        for value in (1, 0)
    )
    return Expected(call), marked > blank


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.name)
@pytest.mark.parametrize("kind", AVERAGES, ids=str)
def test_a_pixel_reaches_the_sums_that_have_it_as_a_tap_and_no_others(kind, scene, backend):
    expected, weighted = poisoned(Problem(kind, scene))
    untouched = np.isfinite(expected.output)
    assert weighted.any()
    for layout in (NCHW, NHWC):
        output = expected.call.forward(backend, layout)
        assert not np.isfinite(output[weighted]).any()
        expected.check_output(output, untouched)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize("channels", [4, 19])
@pytest.mark.parametrize("kind", POOLS, ids=str)
def test_a_pooled_maximum_skips_nan_and_takes_the_first_of_equals(kind, channels, dtype, backend):
    problem = Problem(kind, Scene("ties", channels=channels), dtype)
    call = sprinkle(problem.call(), 0.8, [np.nan, np.nan, np.nan, -np.inf, -np.inf, 1, np.inf])
    for features in call.maps:
        features[0, 0], features[0, 1], features[0, 2] = np.nan, -np.inf, 1
    for layout in (NCHW, NHWC):
        output, indices = call.forward(backend, layout, return_indices=True)
        assert_array_equal(as_double(output), call.reference.output())
        assert_array_equal(indices, call.reference.indices())
        assert_array_equal(as_double(call.forward(backend, layout)), as_double(output))


@pytest.mark.parametrize("channels", [3, 19])
@pytest.mark.parametrize("kind", MAXIMA, ids=str)
def test_a_sampled_maximum_skips_nan_unless_there_is_nothing_else(kind, channels, backend):
    # Inside the map no tap has weight 0, so it is certain which samples are NaN.
    call = Problem(kind, Scene("inside", draw=boxes.inside, channels=channels)).call()
    expected = Expected(sprinkle(call, 0.15, [np.nan]))
    numbers = ~np.isnan(expected.output)
    for layout in (NCHW, NHWC):
        output = call.forward(backend, layout)
        assert np.isnan(output[~numbers]).all()
        expected.check_output(output, numbers)
    grad = call.grad
    grad[~numbers] = 0
    expected.check("backward", backend)
