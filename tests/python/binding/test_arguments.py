"""Each argument reaches the library, with its axes in the right order."""

import inspect

import numpy as np
import pytest

import roikit

RAMP = (10 * np.arange(8)[:, None] + np.arange(8)).astype(np.float32)[None, None]  # 10y + x


def test_defaults_are_torchvisions():
    assert roikit.roi_align(RAMP, [[0, 1, 1, 3, 3]], 2).tolist() == [[[[16.5, 17.5], [26.5, 27.5]]]]


@pytest.mark.parametrize(
    ("size", "shape"),
    [(3, (3, 3)), ((2, 5), (2, 5)), (np.int8(3), (3, 3)), (np.array([2, 5]), (2, 5))],
)
def test_output_size(size, shape):
    assert roikit.roi_align(RAMP, [[0, 1, 1, 3, 3]], size).shape == (1, 1, *shape)


@pytest.mark.parametrize(
    ("options", "x"),
    [
        ({}, 3),
        ({"aligned": True}, 2.5),
        ({"aligned": True, "half_pixel": "before_scale"}, 2.75),
        ({"aligned": True, "half_pixel": "centres"}, 2.75),
        ({"aligned": True, "half_pixel": "none"}, 3),
        ({"convention": "mmcv"}, 2.5),
        ({"convention": "mmcv", "half_pixel": "none"}, 3),
        ({"convention": "mmcv", "aligned": np.False_}, 3),
    ],
)
def test_alignment(options, x):
    assert roikit.roi_align(RAMP, [[0, 4, 4, 8, 8]], 1, 0.5, **options).item() == 11 * x


def test_sampling_ratio_per_axis_is_in_array_order():
    def largest(ratio):
        return roikit.roi_align(RAMP, [[0, 0, 0, 4, 4]], 1, 1, ratio, mode="max").item()

    assert (largest((2, 1)), largest((1, 2))) == (32, 23)


def test_scale_per_axis_is_in_array_order():
    volume = (RAMP[0, 0] + 100 * np.arange(8, dtype=np.float32)[:, None, None])[None, None]
    result = roikit.roi_align_3d(volume, [[0, 1, 1, 1, 2, 2, 2]], 1, (1, 2, 3))
    assert result.item() == pytest.approx(100 * 1 + 10 * 2.5 + 4)


@pytest.mark.parametrize("pool", [roikit.multiscale_roi_align, roikit.multiscale_roi_pool])
def test_canonical_scale_and_level(pool):
    maps = [np.full((1, 1, 16, 16), level, np.float32) for level in range(3)]

    def level(**options):
        return pool(maps, [[0, 0, 0, 8, 8]], 1, [1, 0.5, 0.25], **options).item()

    assert level() == 0
    assert level(canonical_scale=64) == 1
    assert level(canonical_level=7) == 2


def test_a_positive_angle_turns_anticlockwise_on_the_screen():
    def ends(angle, **options):
        box = [[0, 4.5, 4.5, 4, 1, angle]]
        return roikit.roi_align_rotated(RAMP, box, (1, 2), **options).ravel().tolist()

    assert ends(90, convention="detectron2") == pytest.approx([54, 34])
    assert ends(np.pi / 2, convention="mmcv") == pytest.approx([54, 34])
    assert ends(np.pi / 2, convention="openvino") == pytest.approx([54, 34])
    assert ends(np.pi / 2, convention="mmcv", clockwise=True) == pytest.approx([34, 54])


def test_crops_are_nhwc_with_y_first():
    crop = roikit.crop_and_resize(RAMP[0, ..., None], [[0, 1, 1, 2]], [0], 2, "nearest", -3)
    assert crop[0, ..., 0].tolist() == [[7, -3], [77, -3]]


def test_none_is_the_same_as_leaving_a_keyword_out():
    keywords = dict.fromkeys(roikit.Options.__annotations__)
    assert roikit.roi_align(RAMP, [[0, 1, 1, 3, 3]], 1, **keywords).item() == 22


@pytest.mark.parametrize("name", roikit.__all__)
def test_public_names_are_documented(name):
    assert inspect.getdoc(getattr(roikit, name))
