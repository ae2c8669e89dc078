"""Gradients that a GPU adds up as scaled integers."""

import math

import numpy as np
import pytest
from operators.backends import PRESENT

import roikit

pytestmark = pytest.mark.parametrize(
    "backend", [each for each in PRESENT if each.name.startswith(("cuda", "opencl"))], ids=str
)


def scatter(backend, terms, pixels, size):
    """Sends each term to a pixel of one plane, wherever its box may be."""
    shape = (len(terms), 1, 1, 1)
    boxes = np.zeros((len(terms), 5), terms.dtype)
    indices = np.array(pixels, np.int32).reshape(shape)
    arguments = (terms.reshape(shape), boxes, (1, 1, *size))
    return backend.run(roikit.roi_pool_backward, *arguments, indices=indices).ravel()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_pixel_keeps_its_own_precision(backend, dtype):
    limits = np.finfo(dtype)
    scales = np.array([limits.smallest_normal * 2.0**30, 1e-20, 1, 1e20, limits.max / 1024], dtype)
    terms = np.random.default_rng(0).uniform(-1, 2, (100, len(scales))).astype(dtype) * scales
    found = scatter(backend, terms.ravel(), np.tile(range(len(scales)), 100), (1, len(scales)))
    np.testing.assert_allclose(found, [math.fsum(column) for column in terms.T], rtol=limits.eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_terms_that_are_not_finite(backend, dtype):
    pairs = [(np.inf, 1), (-np.inf, 1), (np.inf, -np.inf), (np.nan, np.inf), (2, 3), (0, 0)]
    found = scatter(backend, np.array(pairs, dtype).ravel(), np.repeat(range(6), 2), (2, 3))
    np.testing.assert_array_equal(found, [np.inf, -np.inf, np.nan, np.nan, 5, 0])


def test_indices_may_lie_anywhere_on_a_map_of_many_tiles(backend):
    size = (300, 400)
    pixels = np.random.default_rng(0).integers(-1000, math.prod(size) + 1000, 2000)
    pixels[:4] = 0, math.prod(size) - 1, -(2**31), 2**31 - 1
    on_map = pixels[(pixels >= 0) & (pixels < math.prod(size))]
    found = scatter(backend, np.ones(len(pixels), np.float32), pixels, size)
    np.testing.assert_array_equal(found, np.bincount(on_map, minlength=math.prod(size)))
