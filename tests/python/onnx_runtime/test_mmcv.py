"""mmcv's private nodes."""

import ml_dtypes
import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from operators import reference

import roikit.onnx

from .sessions import RAMP, assert_close, one_node, options, ours, random_rows, run, stock

COMMON = {"output_height": 3, "output_width": 4, "spatial_scale": 0.5, "sampling_ratio": 0}
TYPES = [np.float32, np.float16, ml_dtypes.bfloat16, np.float64]


def random_feed(dtype, rotated=False):
    rng = np.random.default_rng(3)
    rows = random_rows(rng, 10)
    if rotated:
        rows = np.column_stack([rows[:, :3], rows[:, 3:] - rows[:, 1:3], rng.uniform(-3, 3, 10)])
    return {"x": rng.standard_normal((2, 5, 18, 22)).astype(dtype), "boxes": rows.astype(dtype)}


def upright(feed, **attributes):
    settings = COMMON | {"aligned": 1, "mode": "avg"} | attributes
    return one_node("MMCVRoiAlign", feed, 11, "mmcv", **settings)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("aligned", "mode", "ratio"), [(1, "avg", 0), (0, "avg", 2), (1, "max", -1)]
)
def test_roi_align(aligned, mode, ratio, dtype):
    feed = random_feed(dtype)
    session = ours(upright(feed, aligned=aligned, mode=mode, sampling_ratio=ratio))
    pooling = reference.roi_align(
        *feed.values(), (3, 4), 0.5, ratio, bool(aligned), convention="mmcv", mode=mode
    )
    assert_close(run(session, feed), pooling.output())


@pytest.mark.parametrize("domain", ["mmcv", "mmdeploy"])
@pytest.mark.parametrize(("aligned", "clockwise"), [(1, 0), (1, 1), (0, 0)])
def test_roi_align_rotated(aligned, clockwise, domain):
    feed = random_feed(np.float32, rotated=True)
    settings = COMMON | {"aligned": aligned, "clockwise": clockwise}
    session = ours(one_node("MMCVRoIAlignRotated", feed, 11, domain, **settings))
    pooling = reference.roi_align_rotated(
        *feed.values(), (3, 4), 0.5, 0, bool(aligned), convention="mmcv", clockwise=bool(clockwise)
    )
    assert_close(run(session, feed), pooling.output())


def test_stock_refuses_them_and_options_can_be_used_twice():
    feed = random_feed(np.float32)
    model = upright(feed).SerializeToString()
    with pytest.raises(Fail, match="not a registered"):
        stock(model)
    shared = options()
    first, second = (roikit.onnx.InferenceSession(model, shared) for _ in range(2))
    second.set_providers(["CPUExecutionProvider"])
    np.testing.assert_array_equal(run(first, feed), run(second, feed))


def test_no_boxes_and_bad_boxes():
    feed = {"x": RAMP, "boxes": np.array([[0, 2, 2, 6, 6], [0.7, 2, 2, 6, 6]], np.float32)}
    session = ours(upright(feed))
    with pytest.raises((InvalidArgument, Fail), match=r"row 1\b"):
        session.run(None, feed)
    for count in (0, 1):
        (patches,) = session.run(None, feed | {"boxes": feed["boxes"][:count]})
        assert patches.shape == (count, 1, 3, 4)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"mode": "median"}, "mode must be avg or max"),
        ({"aligned": None}, "aligned"),
        ({"output_width": 0}, "output size"),
        ({"sampling_ratio": 2**32 + 1}, "sampling.ratio"),
    ],
)
def test_bad_attributes_fail_to_load(attributes, message):
    with pytest.raises(Exception, match=message):
        ours(upright(random_feed(np.float32), **attributes))
