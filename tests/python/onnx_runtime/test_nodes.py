"""RoiAlign and MaxRoiPool, one node at a time."""

import importlib
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx.backend.test.case.node
import onnx.parser
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from operators import reference

from .sessions import (
    RAMP,
    align_feed,
    assert_close,
    kernels,
    one_node,
    ours,
    random_rows,
    run,
    stock,
)

SIZE = {"output_height": 3, "output_width": 5}


def random_input(dtype=np.float32, count=60):
    rng = np.random.default_rng(7)
    return rng.standard_normal((2, 19, 18, 22)).astype(dtype), random_rows(rng, count).astype(dtype)


def test_onnx_node_tests():
    # Importing an operator's module records its cases. Collecting all operators takes a minute.
    importlib.import_module("onnx.backend.test.case.node.roialign")
    cases = [case for case in onnx.backend.test.case.node._NodeTestCases if "roialign" in case.name]
    assert len(cases) >= 3
    for case in cases:
        session = ours(case.model)
        assert kernels(session) == [["RoiAlign"]]
        for inputs, (expected,) in case.data_sets:
            feed = {value.name: x for value, x in zip(case.model.graph.input, inputs, strict=True)}
            (actual,) = session.run(None, feed)
            np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol)


@pytest.mark.parametrize("ratio", [0, 1, 3])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(
    ("opset", "coordinates"),
    [(10, None), (16, None), (16, "output_half_pixel"), (19, "half_pixel")],
)
def test_roi_align_is_stock(opset, coordinates, mode, ratio):
    feed = align_feed(*random_input())
    settings = {"mode": mode, "sampling_ratio": ratio, "spatial_scale": 0.45, **SIZE}
    model = one_node(
        "RoiAlign", feed, opset, coordinate_transformation_mode=coordinates, **settings
    )
    session = ours(model)
    assert kernels(session) == [["RoiAlign"]]
    assert_close(run(session, feed), run(stock(model), feed))


@pytest.mark.parametrize("opset", [10, 16])
def test_max_roi_pool_is_stock(opset):
    features, rows = random_input()
    feed = {"x": features, "boxes": rows}
    model = one_node("MaxRoiPool", feed, opset, pooled_shape=(7, 3), spatial_scale=0.45)
    session = ours(model)
    assert kernels(session) == [["MaxRoiPool"]]
    np.testing.assert_array_equal(run(session, feed), run(stock(model), feed))


TYPES = [(o, t) for o in (10, 16, 22) for t in (np.float16, np.float32, np.float64)]
TYPES.append((22, ml_dtypes.bfloat16))


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("opset", "dtype"), TYPES)
def test_roi_align_types(opset, dtype, mode):
    features, rows = random_input(dtype, 12)
    feed = align_feed(features, rows)
    session = ours(one_node("RoiAlign", feed, opset, mode=mode, spatial_scale=0.5, **SIZE))
    assert kernels(session) == [["RoiAlign"]]
    actual = run(session, feed)
    assert actual.dtype == dtype
    pooling = reference.roi_align(
        features, rows, (3, 5), 0.5, 0, opset >= 16, convention="onnx", mode=mode
    )
    assert_close(actual, pooling.output())


@pytest.mark.parametrize(("opset", "dtype"), TYPES)
def test_max_roi_pool_types(opset, dtype):
    features, rows = random_input(dtype, 12)
    feed = {"x": features, "boxes": rows}
    session = ours(one_node("MaxRoiPool", feed, opset, pooled_shape=(3, 5)))
    assert kernels(session) == [["MaxRoiPool"]]
    actual = run(session, feed)
    assert actual.dtype == dtype
    expected = reference.roi_pool(features, rows, (3, 5), convention="onnx").output()
    np.testing.assert_array_equal(actual.astype(np.float64), expected)


@pytest.mark.parametrize(
    ("opset", "expected"),
    [(10, [[16.5, 17.5], [26.5, 27.5]]), (16, [[11, 12], [21, 22]]), (22, [[11, 12], [21, 22]])],
)
def test_each_opset_has_its_own_alignment(opset, expected):
    feed = align_feed(RAMP, [[0, 1, 1, 3, 3]])
    model = one_node("RoiAlign", feed, opset, output_height=2, output_width=2)
    assert_close(run(ours(model), feed), [[expected]])


def test_omitted_sampling_ratio_is_adaptive():
    features = np.zeros((1, 1, 8, 8), np.float32)
    features[0, 0, 0, 0] = 16
    feed = align_feed(features, [[0, 0, 0, 4, 4]])
    assert_close(run(ours(one_node("RoiAlign", feed)), feed), [[[[1]]]])


def test_huge_box_returns_at_once():
    feed = align_feed(np.ones((1, 1, 32, 32), np.float32), [[0, 0, 0, 70000, 70000]])
    patch = run(ours(one_node("RoiAlign", feed, output_height=7, output_width=7)), feed)[0, 0]
    assert patch[0, 0] == pytest.approx(1.089e-5, rel=1e-3)
    assert np.count_nonzero(patch) == 1


def make_feed(operator, rows):
    rows = np.array(rows, np.float32).reshape(-1, 5)
    return align_feed(RAMP, rows) if operator == "RoiAlign" else {"x": RAMP, "boxes": rows}


def ramp_session(operator):
    attributes = SIZE if operator == "RoiAlign" else {"pooled_shape": (3, 5)}
    return ours(one_node(operator, make_feed(operator, []), **attributes))


@pytest.mark.parametrize("operator", ["RoiAlign", "MaxRoiPool"])
def test_no_boxes(operator):
    assert ramp_session(operator).run(None, make_feed(operator, []))[0].shape == (0, 1, 3, 5)


@pytest.mark.parametrize("operator", ["RoiAlign", "MaxRoiPool"])
@pytest.mark.parametrize(
    "bad",
    [
        (1, 1, 1, 3, 3),
        (-1, 1, 1, 3, 3),
        (0, 1, np.nan, 3, 3),
        (0, 1, 1, np.inf, 3),
        (0, 1, 1, 3e7, 3),
        (0, -3e38, 0, 3e38, 4),
    ],
)
def test_bad_box_fails_that_run_only(operator, bad):
    session = ramp_session(operator)
    good = (0, 1, 1, 5, 5)
    (before,) = session.run(None, make_feed(operator, good))
    with pytest.raises((InvalidArgument, Fail), match=r"roikit, in pool: .*row 1\b"):
        session.run(None, make_feed(operator, [good, bad]))
    np.testing.assert_array_equal(session.run(None, make_feed(operator, good))[0], before)
    assert kernels(session) == [[operator]]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("x", (1, 8, 8)),
        ("x", (1,) * 7),
        ("boxes", (2, 5)),
        ("boxes", (8,)),
        ("boxes", ()),
        ("images", (3,)),
        ("images", (2, 2)),
    ],
)
def test_bad_shape(name, shape):
    feed = make_feed("RoiAlign", [(0, 1, 1, 5, 5)] * 2)
    feed[name] = np.zeros(shape, feed[name].dtype)
    with pytest.raises((InvalidArgument, Fail), match="roikit"):
        ramp_session("RoiAlign").run(None, feed)


def test_attributes_past_the_limits_stay_with_stock():
    feed = make_feed("RoiAlign", (0, 1, 1, 3, 3))
    for attributes in ({"sampling_ratio": 1025}, {"output_width": 65537}):
        model = one_node("RoiAlign", feed, **attributes)
        session = ours(model)
        assert kernels(session) == []
        np.testing.assert_array_equal(run(session, feed), run(stock(model), feed))


def parse(body):
    return onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 16]>
        graph (float[1,1,8,8] x, float[K,4] boxes, int64[K] images) => (float[K,1,1,1] y) {{
            {body}
        }}""")


GRAPHS = {
    "other nodes": ("a = Sqrt(x) b = RoiAlign(a, boxes, images) y = Neg(b)", 1),
    "chained": ("a = RoiAlign<output_width=4>(x, boxes, images) y = RoiAlign(a, boxes, images)", 2),
    "unread result": (
        "a = RoiAlign<output_width=2>(x, boxes, images) y = RoiAlign(x, boxes, images)",
        1,
    ),
    "constant operands": (
        "b = Constant<value = float[1,4] {0,0,4,4}>() i = Constant<value = int64[1] {0}>() "
        "y = RoiAlign(x, b, i)",
        1,
    ),
    "branches": (
        """top = ReduceMax<keepdims=0>(boxes) wide = Cast<to=9>(top)
        y = If(wide) <
            then_branch = one () => (float[K,1,1,1] a) {
                a = RoiAlign<spatial_scale=0.5>(x, boxes, images) },
            else_branch = two () => (float[K,1,1,1] a) { a = RoiAlign(x, boxes, images) }>""",
        2,
    ),
}


@pytest.mark.parametrize(("body", "count"), GRAPHS.values(), ids=GRAPHS)
def test_takes_its_nodes_alone(body, count):
    model, feed = parse(body), make_feed("RoiAlign", (0, 0, 0, 3, 2))
    session = ours(model)
    assert kernels(session) == [["RoiAlign"]] * count
    assert_close(run(session, feed), run(stock(model), feed))


def test_same_bits_on_any_threads_and_in_concurrent_runs():
    feed = align_feed(*random_input(count=500))
    model = one_node("RoiAlign", feed, spatial_scale=0.5, **SIZE)
    expected = run(ours(model, threads=1), feed)
    session = ours(model, threads=3)
    with ThreadPoolExecutor(4) as pool:
        for (actual,) in pool.map(lambda _: session.run(None, feed), range(16)):
            np.testing.assert_array_equal(actual, expected)
