"""Inputs that have broken other libraries, with answers worked out without the reference."""

from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import roikit

from .calls import Call
from .checks import Expected
from .variants import variant

RAMP = np.add.outer(10 * np.arange(8), np.arange(8)).astype(np.float32)[None, None]
ONES = np.ones((1, 1, 32, 32), np.float32)


@pytest.fixture
def on(backend):
    """roikit's operators, bound to the back end."""
    names = [name for name in dir(roikit) if "roi_" in name or "crop_" in name]
    return SimpleNamespace(**{name: partial(backend.run, getattr(roikit, name)) for name in names})


def box(*coordinates, image=0, copies=1):
    return np.array([[image, *coordinates]] * copies, np.float32)


@pytest.mark.parametrize(
    ("corners", "bins", "options", "answer"),
    [
        pytest.param((1, 1, 3, 3), 2, {}, [[11, 12], [21, 22]], id="half pixel"),
        pytest.param(
            (1, 1, 3, 3), 2, {"aligned": False}, [[16.5, 17.5], [26.5, 27.5]], id="not aligned"
        ),
        pytest.param(
            (4, 4, 12, 12), 2, {"spatial_scale": 0.25}, [[11, 12], [21, 22]], id="shift after scale"
        ),
        pytest.param((2, 2, 2.5, 2.5), 1, {}, [[19.25]], id="under a pixel"),
        pytest.param((2, 2, 2, 2), 1, {}, [[16.5]], id="zero size"),
        pytest.param((2, 2, 2, 2), 1, {"sampling_ratio": 0}, [[0]], id="zero size, adaptive"),
        pytest.param((3, 3, 1, 1), 1, {}, [[16.5]], id="inverted"),
        pytest.param((3, 3, 1, 1), 1, {"aligned": False}, [[38.5]], id="inverted, not aligned"),
        pytest.param((3, 3, 1, 1), 1, {"sampling_ratio": 0}, [[0]], id="inverted, adaptive"),
        pytest.param((3, 1, 1, 3), 1, {"sampling_ratio": -1}, [[0]], id="one side inverted"),
        pytest.param((0, 0, 8, 8), 2, {}, [[16.5, 20.5], [56.5, 60.5]], id="whole image"),
    ],
)
def test_roi_align_on_a_ramp(on, corners, bins, options, answer):
    options = {"sampling_ratio": 1, "aligned": True} | options
    assert_array_equal(on.roi_align(RAMP, box(*corners), bins, **options), [[answer]])


@pytest.mark.parametrize(
    ("convention", "pixel", "answer"),
    [
        ("torchvision", 1, 1),
        ("onnx", 1, 0.25),
        ("torchvision", -1, -1),
        ("openvino", -1, 0),
        ("mmcv", -(2.0**100), -(2.0**100)),
        ("mnn", -np.inf, -np.inf),
    ],
)
def test_meaning_of_max(on, convention, pixel, answer):
    options = {"mode": "max", "convention": convention}
    assert on.roi_align(ONES * pixel, box(1, 1, 3, 3), 1, 1, 1, True, **options) == answer


def test_onnx_samples_adaptively_by_default(on):
    features = np.zeros_like(RAMP)
    features[0, 0, 0, 0] = 16
    assert on.roi_align(features, box(0, 0, 4, 4), 1, aligned=True, convention="onnx") == 1


def test_onnx_has_no_default_alignment(on):
    with pytest.raises(ValueError, match="aligned"):
        on.roi_align(RAMP, box(1, 1, 3, 3), 2, convention="onnx")


def test_a_crop_samples_the_corners(on):
    whole, image = np.array([[0, 0, 1, 1]], np.float32), np.zeros(1, np.int32)
    crop = on.crop_and_resize(RAMP.reshape(1, 8, 8, 1), whole, image, (2, 2))
    assert_array_equal(crop, [[[[0], [7]], [[70], [77]]]])


def only(bin_number, value):
    patch = np.zeros((1, 1, 7, 7))
    patch[0, 0, bin_number, bin_number] = value
    return patch


def test_huge_box(on):
    huge = box(0, 0, 70000, 70000)
    assert_allclose(on.roi_align(ONES, huge, 7, aligned=True), only(0, 1.089e-5), rtol=1e-5)
    assert_array_equal(on.roi_align(ONES, huge, 7, aligned=True, mode="max"), only(0, 1))
    assert_array_equal(on.roi_pool(ONES, huge, 7), only(0, 1))


def test_huge_rotated_box(on):
    patch = on.roi_align_rotated(ONES, box(16, 16, 70000, 70000, 30), 7, convention="detectron2")
    assert_allclose(patch, only(3, 1.088e-5), rtol=1e-5)


def test_boxes_of_the_largest_size(on):
    """Visiting each of their 2^48 samples would never end. 33 x 33 of them are on the map."""
    side = 2.0**24
    patch = on.roi_align(ONES, box(0, 0, side, side), 1, aligned=True)
    assert_allclose(patch, [[[[(33 / side) ** 2]]]], rtol=1e-6)
    assert on.roi_align(-ONES, box(0, 0, side, side), 1, aligned=True, mode="max") == 0
    assert on.roi_pool(-ONES, box(0, 0, side, side), 1) == -1
    patch = on.precise_roi_pool(ONES, box(0, 0, side, side), 1)
    assert_allclose(patch, [[[[(31.5 / side) ** 2]]]], rtol=1e-6)
    patch = on.roi_align_rotated(ONES, box(16, 16, side, side, 30), 1, convention="detectron2")
    assert_allclose(patch, [[[[(33 / side) ** 2]]]], rtol=0.05)


def test_an_image_or_a_level_without_boxes_gets_zero_gradients(on):
    shapes, scales = [(2, 3, 16, 16), (2, 3, 8, 8)], [1 / 4, 1 / 8]
    grad = np.ones((1, 3, 2, 2), np.float32)
    fine, coarse = on.multiscale_roi_align_backward(grad, box(8, 8, 24, 24), shapes, scales)
    assert_array_equal(fine.sum(axis=(2, 3)), [[4, 4, 4], [0, 0, 0]])
    assert not fine[1].any()
    assert_array_equal(coarse, np.zeros(shapes[1], np.float32), strict=True)


def test_a_level_past_the_last_map_gives_zeros(on):
    """Scales 1/4 and 1/16 span three levels, and torchvision gives the middle one the last map."""
    boxes = np.concatenate([box(0, 0, side, side) for side in (60, 120, 240)])
    maps = [np.full((1, 1, 64, 64), value, np.float32) for value in (1, 2)]
    patches = on.multiscale_roi_align(maps, boxes, 1, [1 / 4, 1 / 16], 1)
    assert_array_equal(patches.ravel(), [1, 2, 0])


def test_large_map_with_few_boxes(backend):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((1, 32, 500, 500), np.float32)
    corners = np.sort(rng.uniform(0, 8000, (80, 2, 2)), axis=1).reshape(80, 4)
    boxes = np.column_stack([np.zeros(80), corners]).astype(np.float32)
    kind = variant("roi_align", spatial_scale=1 / 16, sampling_ratio=2, aligned=True)
    Expected(Call(kind, [features], boxes, (8, 8))).check("forward", backend)


def test_half_precision_geometry(on):
    features = (np.arange(4096) % 2).astype(np.float16).reshape(1, 1, 1, -1)
    assert on.roi_align(features, box(3001, 0, 3002, 1), 1, 1, 1, True) == 1


def test_half_precision_sums_and_image_index(on):
    features = np.zeros((258, 1, 32, 32), ml_dtypes.bfloat16)
    features[257] = 1
    assert on.roi_align(features, box(0, 0, 32, 32, image=257), 1, aligned=True) == 1


def test_half_precision_gradient(on):
    grad = np.ones((2000, 1, 1, 1), ml_dtypes.bfloat16)
    total = on.roi_align_backward(grad, box(2, 2, 3, 3, copies=2000), (1, 1, 8, 8), 1, 1, True)
    assert total.dtype == grad.dtype
    assert total[0, 0, 2, 2] == 2000


def test_gradient_mass_from_a_gradient_whose_strides_are_zero(on):
    corners = np.sort(np.random.default_rng(0).uniform(1, 31, (512, 2, 2)), axis=1).reshape(-1, 4)
    boxes = np.column_stack([np.zeros(512), corners]).astype(np.float32)
    grad = np.ndarray((512, 64, 7, 7), np.float32, np.ones(1, np.float32), strides=(0,) * 4)
    totals = [
        on.roi_align_backward(ones, boxes, (1, 64, 32, 32), 1, 1, True)
        for ones in (grad, grad.copy())
    ]
    assert_allclose(totals[0].sum(dtype=np.float64), 1_605_632, rtol=1e-6)
    assert_allclose(*totals, rtol=1e-5)


@pytest.mark.parametrize(("convention", "last"), [("torchvision", 57), ("openvino", 56)])
def test_bin_edges(on, convention, last):
    features = np.arange(64, dtype=np.float32).reshape(1, 1, 1, -1)
    assert on.roi_pool(features, box(0, 0, 56, 0), (1, 7), convention=convention).flat[-1] == last


def test_bilinear_pooling_to_one_bin_takes_the_centre(on):
    assert on.roi_pool(RAMP, box(0, 0, 1, 1), 1, mode="bilinear", convention="openvino") == 38.5


@pytest.mark.parametrize(
    ("convention", "half_turn"), [("detectron2", 180), ("mmcv", np.pi), ("openvino", np.pi)]
)
def test_rotation(on, convention, half_turn):
    boxes = np.concatenate([box(4, 4, 4, 2, angle) for angle in (0, half_turn, half_turn / 2)])
    patches = on.roi_align_rotated(RAMP, boxes, (2, 4), 1, 1, convention=convention)[:, 0]
    upright = np.array([[32, 33, 34, 35], [42, 43, 44, 45]])
    assert_array_equal(patches[0], upright)
    assert_allclose(patches[1], upright[::-1, ::-1], rtol=1e-6)
    assert_allclose(patches[2], [[53, 43, 33, 23], [54, 44, 34, 24]], rtol=1e-6)


def test_one_dimension(on):
    signal = np.arange(8, dtype=np.float32).reshape(1, 1, 8)
    assert_array_equal(on.roi_align_1d(signal, box(2, 6), 4, sampling_ratio=1), [[[2, 3, 4, 5]]])


def test_three_dimensions(on):
    volume = RAMP[:, :, None] + 100 * np.arange(8, dtype=np.float32)[:, None, None]
    patch = on.roi_align_3d(volume, box(1, 1, 1, 3, 3, 3), 2, sampling_ratio=1)
    assert_array_equal(patch.ravel(), [111, 112, 121, 122, 211, 212, 221, 222])


@pytest.mark.parametrize("operator", ["ps_roi_align", "ps_roi_pool"])
def test_position_sensitive_channels_must_divide(on, operator):
    with pytest.raises(ValueError, match="10 channels do not divide"):
        getattr(on, operator)(np.ones((1, 10, 8, 8), np.float32), box(1, 1, 3, 3), 2)


def test_the_first_of_equal_samples_gets_the_gradient(on):
    grad, options = np.ones((1, 1, 1, 1), np.float32), {"mode": "max", "input": ONES}
    total = on.roi_align_backward(grad, box(2, 2, 4, 4), ONES.shape, 1, 2, True, **options)
    assert np.argwhere(total).tolist() == [[0, 0, 2, 2]]


def test_pool_backward_skips_indices_that_are_off_the_map(on):
    indices = np.array([-1, -7, 64, 2**31 - 1, 63, 63], np.int32).reshape(1, 1, 2, 3)
    grad = np.ones(indices.shape, np.float32)
    total = on.roi_pool_backward(grad, box(0, 0, 7, 7), (2, 1, 8, 8), indices=indices)
    assert np.argwhere(total).tolist() == [[0, 0, 7, 7]]
    assert total.sum() == 2


@pytest.mark.parametrize("channels", [3, 43])
def test_pool_backward_follows_indices_outside_their_bins(on, channels):
    rng = np.random.default_rng(0)
    indices = rng.integers(64, size=(1, channels, 4, 4), dtype=np.int32)
    grad = rng.integers(1, 9, indices.shape).astype(np.float32)
    total = on.roi_pool_backward(grad, box(0, 0, 7, 7), (1, channels, 8, 8), indices=indices)
    expected = [
        np.bincount(i.ravel(), g.ravel(), 64) for i, g in zip(indices[0], grad[0], strict=True)
    ]
    assert_array_equal(total.reshape(channels, 64), expected)


@pytest.mark.parametrize("first", [0.0, -0.0])
def test_the_first_of_two_zeros_is_the_maximum_of_a_wide_bin(on, first):
    features = np.full((1, 3, 2, 40), -first, np.float32)
    features[:, :, 0, :5] = -1
    features[:, :, 0, 5] = first
    patch = on.roi_pool(features, box(0, 0, 39, 1), 1)
    assert_array_equal(np.signbit(patch), np.signbit(first))


@pytest.mark.parametrize("ratio", [4, 40])
@pytest.mark.parametrize(("left", "wins"), [(0, True), (-20, False)])
def test_a_sample_off_the_map_ties_with_zeros_in_its_turn(on, ratio, left, wins):
    """The box ends beyond the map, so only a sample before the first pixel can take the maximum."""
    zeros, grad = 0 * ONES, np.ones((1, 1, 1, 1), np.float32)
    boxes = box(left, 0, 60, 60)
    total = on.roi_align_backward(grad, boxes, ONES.shape, 1, ratio, mode="max", input=zeros)
    assert_allclose(total.sum(), wins, rtol=1e-6)


def test_the_highest_sampling_ratio(on):
    """A pixel's weight adds up 1024 terms on each axis, and each addition may round."""
    average = on.roi_align(RAMP, box(1, 1, 3, 3), 1, 1, 1024, True)
    assert_allclose(average, [[[[16.5]]]], rtol=1024 * np.finfo(np.float32).eps)
    last_sample = 2.5 - 1 / 1024
    assert on.roi_align(RAMP, box(1, 1, 3, 3), 1, 1, 1024, True, mode="max") == 11 * last_sample


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16", "int32", "int64", "uint8"])
def test_boxes_of_any_type(on, dtype):
    patch = on.roi_align(RAMP, box(1, 1, 3, 3).astype(dtype), 2, 1, 1, True)
    assert_array_equal(patch, [[[[11, 12], [21, 22]]]])


@pytest.mark.parametrize(("dtype", "answer"), [("float32", 3), ("float64", 2)])
def test_the_features_decide_the_precision_of_geometry(on, dtype, answer):
    """The corner rounds down in float64, but is 2.5 in float32."""
    boxes = np.array([[0, 0, 0, 2.5 - 1e-12, 0]])
    assert on.roi_pool(RAMP.astype(dtype), boxes, 1) == answer
