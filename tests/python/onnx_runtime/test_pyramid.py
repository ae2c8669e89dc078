"""Fusing an exported pyramid pooler."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import (
    Fail,
    InvalidArgument,
    InvalidGraph,
    RuntimeException,
)
from torchvision.ops import MultiScaleRoIAlign

import roikit.torch
from roikit.onnx import PROVIDER

from .exports import MAPS, Pooler, export_pooler
from .pyramids import IMAGE, Editor, exported, random_boxes, random_feed, set_attribute
from .sessions import LEVELS, assert_close, kernels, levels_per_kernel, options, ours, stock

ERRORS = (Fail, InvalidArgument, InvalidGraph, RuntimeException)
EXPORTS = {
    "torchscript": {"opset_version": 17},
    "torchscript, opset 11": {"opset_version": 11},
    "torchscript, fixed rows": {"opset_version": 17, "dynamic": False},
    "torchscript, two images": {"opset_version": 17, "images": 2},
    "torchscript, two levels": {"opset_version": 17, "levels": 2},
    "dynamo": {"dynamo": True},
    "dynamo, fixed rows, two images": {"dynamo": True, "dynamic": False, "images": 2},
}

both_exporters = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
both_levels = pytest.mark.parametrize(
    "level", [LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL], ids=["plain", "optimised"]
)


def assert_is_stock(model, feed, **settings):
    session = ours(model, **settings)
    results = session.run(None, feed), stock(model, **settings).run(None, feed)
    for actual, expected in zip(*results, strict=True):
        assert actual.dtype == expected.dtype
        if actual.dtype.kind == "f":
            assert_close(actual, expected)
        else:
            np.testing.assert_array_equal(actual, expected)
    return session


@both_levels
@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_fuses_split_and_merge(export, level):
    model, levels = exported(**export), export.get("levels", 4)
    session = assert_is_stock(model, random_feed(export.get("images", 1), levels), level=level)
    assert levels_per_kernel(session) == [levels]
    everything = [
        node.op_type
        for group in session.get_provider_graph_assignment_info()
        for node in group.get_nodes()
    ]
    for operator in ("NonZero", "ScatterElements", "ScatterND"):
        assert everything.count(operator) == kernels(session)[0].count(operator)


@both_levels
@both_exporters
def test_fuses_the_export_of_roikits_own_pooler(dynamo, level):
    model = exported(images=2, levels=3, pooler=roikit.torch.MultiScaleRoIAlign, dynamo=dynamo)
    for count in (12, 0):
        session = assert_is_stock(model, random_feed(2, 3, count=count), level=level)
        assert levels_per_kernel(session) == [3]


@pytest.mark.parametrize("pooler", [MultiScaleRoIAlign, roikit.torch.MultiScaleRoIAlign])
def test_maps_of_unknown_shape(pooler):
    feed = random_feed()
    *maps, boxes = feed.values()
    axes = {name: list(range(array.ndim)) for name, array in feed.items()} | {"boxes0": [0]}
    module = Pooler(IMAGE, pooler(MAPS, 3, 2))
    model = export_pooler(module, maps, [boxes], dynamic=False, dynamic_axes=axes)
    narrow = feed | {name: feed[name][:, :2, 1:].copy() for name in MAPS}
    assert levels_per_kernel(assert_is_stock(model, narrow)) == [4]


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_types(dtype):
    feed = random_feed(dtype=dtype)
    if dtype == np.float16:
        feed["boxes0"] /= 3  # or an area overflows float16
    session = assert_is_stock(exported(dtype=dtype, opset_version=17), feed)
    assert levels_per_kernel(session) == [4]


@both_exporters
def test_boxes_on_the_threshold_of_a_level(dynamo):
    steps = np.arange(-40, 41, dtype=np.int32)
    sides = np.concatenate(
        [(np.float32(side).view(np.int32) + steps).view(np.float32) for side in (112, 224, 448)]
    )
    boxes = np.column_stack([0 * sides, 0 * sides, sides, sides])
    feed = random_feed() | {"boxes0": boxes}
    for level in range(4):
        feed[f"map{level}"][...] = level + 1
    model = Editor(dynamo).model
    picked = ours(model).run(None, feed)[0][:, 0, 0, 0].round()
    np.testing.assert_array_equal(picked, stock(model).run(None, feed)[0][:, 0, 0, 0].round())
    assert set(picked[:81]) == {1, 2}


@both_exporters
@pytest.mark.parametrize(
    "boxes",
    [
        [],
        [[10, 10, 40, 40]],
        [[9, 9, 9, 9], [9, 9, 9, 300], [90, 9, 9, 300], [300, 200, 9, 9], [-900, -900, -600, -600]],
    ],
    ids=["none", "empty levels", "degenerate"],
)
def test_odd_boxes_do_as_in_the_graph(dynamo, boxes):
    feed = random_feed() | {"boxes0": np.array(boxes, np.float32).reshape(-1, 4)}
    assert levels_per_kernel(assert_is_stock(Editor(dynamo).model, feed)) == [4]


@both_exporters
@pytest.mark.parametrize("bad", [np.nan, np.inf, 3e9])
def test_bad_box_fails_that_run_only(dynamo, bad):
    session, feed = ours(Editor(dynamo).model), random_feed()
    (before,) = session.run(None, feed)
    boxes = feed["boxes0"].copy()
    boxes[7, 2] = bad
    with pytest.raises(ERRORS, match=r"roikit.*row 7\b"):
        session.run(None, feed | {"boxes0": boxes})
    np.testing.assert_array_equal(session.run(None, feed)[0], before)


def other_scales(edit):
    for node, scale in zip(edit.aligns, (0.1, 0.3, 0.02, 0.05), strict=True):
        set_attribute(node, "spatial_scale", scale)


def other_sampling(edit):
    for node in edit.aligns:
        set_attribute(node, "mode", "max")
        set_attribute(node, "sampling_ratio", 0)
        set_attribute(node, "coordinate_transformation_mode", "half_pixel")


def other_level_rule(edit):
    edit.wrap(edit.nodes("Log")[0], 0, "Reciprocal")


def levels_in_another_order(edit):
    for level, number in enumerate((2, 0, 3, 1)):
        edit.renumber(level, number)


def boxes_of_no_level(edit):
    edit.wrap(edit.upstream(edit.equals(0)[0].input[0], "Sub"), 0, "Add", edit.constant(1))


def spare_rows(edit):
    edit.scatters[0].input[0] = edit.constant(np.zeros((15, 5, 3, 4), np.float32))


def spare_boxes(edit):
    table = edit.row_gather(0).input[0]
    padded = edit.add("Pad", table, edit.constant([0, 0, 3, 2]))
    for level in range(4):
        edit.row_gather(level).input[0] = padded


FUSED = [
    other_scales,
    other_sampling,
    other_level_rule,
    levels_in_another_order,
    boxes_of_no_level,
    spare_rows,
    spare_boxes,
]


@both_exporters
@pytest.mark.parametrize("change", FUSED)
def test_follows_the_graph(dynamo, change):
    edit = Editor(dynamo)
    change(edit)
    assert levels_per_kernel(assert_is_stock(edit.model, random_feed())) == [4]


@both_exporters
def test_rows_beyond_the_result_fail(dynamo):
    edit = Editor(dynamo)
    spare_rows(edit)
    with pytest.raises(ERRORS, match="row 15 lies beyond"):
        ours(edit.model).run(None, random_feed(count=16))


def reverse(edit, node, position):
    edit.wrap(node, position, "Slice", *(edit.constant([n]) for n in (-1, -(2**62), 0, -1)))


def swap_columns(edit):
    rows = edit.row_gather(1).output[0]
    edit.aligns[1].input[1] = edit.add("Gather", rows, edit.constant([2, 1, 4, 3]), axis=1)


def compare_by_order(edit):
    for equal in edit.equals(2):
        equal.op_type = "GreaterOrEqual"


def compare_other_levels(edit):
    other = edit.add("Sub", edit.constant(3), edit.equals(1)[0].input[0])
    for equal in edit.equals(1):
        equal.input[0] = other


NEAR_MISSES = {
    "one ratio": lambda e: set_attribute(e.aligns[3], "sampling_ratio", 1),
    "one mode": lambda e: set_attribute(e.aligns[0], "mode", "max"),
    "one alignment": lambda e: set_attribute(
        e.aligns[1], "coordinate_transformation_mode", "half_pixel"
    ),
    "background of ones": lambda e: e.wrap(e.scatters[0], 0, "Exp"),
    "scatter that adds": lambda e: set_attribute(e.scatters[2], "reduction", "add"),
    "patches changed": lambda e: e.wrap(e.scatters[3], 2, "Neg"),
    "patches rounded": lambda e: [e.wrap(e.scatters[3], 2, "Cast", to=to) for to in (6, 1)],
    "rows reversed": lambda e: reverse(e, e.scatters[0], 1),
    "boxes reversed": lambda e: reverse(e, e.row_gather(0), 1),
    "other boxes": lambda e: e.wrap(e.row_gather(2), 0, "Abs"),
    "other images": lambda e: e.wrap(e.aligns[2], 2, "Neg"),
    "columns swapped": swap_columns,
    "level twice": lambda e: e.renumber(3, 1),
    "level skipped": lambda e: e.renumber(1, 5),
    "not an equality": compare_by_order,
    "other levels": compare_other_levels,
    "patches are an output": lambda e: e.expose(e.aligns[1].output[0]),
    "partial merge is an output": lambda e: e.expose(e.scatters[2].output[0]),
    "rows are read": lambda e: e.expose(
        e.add("Neg", e.row_gather(0).input[1]), onnx.TensorProto.INT64
    ),
}


@both_exporters
@pytest.mark.parametrize("change", NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_near_miss_runs_node_by_node(dynamo, change):
    edit = Editor(dynamo)
    change(edit)
    assert kernels(assert_is_stock(edit.model, random_feed())) == [["RoiAlign"]] * 4


def test_result_with_spare_channels_is_not_fused():
    edit = Editor(False, roikit.torch.MultiScaleRoIAlign)
    edit.upstream(edit.scatters[0].input[0], "Concat").input[1] = edit.constant([6])
    assert kernels(assert_is_stock(edit.model, random_feed())) == [["RoiAlign"]] * 4


def test_indices_of_another_shape_fail_as_in_the_graph():
    edit = Editor(dynamo=False)
    expand = edit.producer(edit.scatters[1].input[1])
    sizes = edit.upstream(edit.producer(expand.input[1]).input[2], "Concat")
    sizes.input[1] = edit.constant([2])
    session = ours(edit.model)
    assert kernels(session) == [["RoiAlign"]] * 4
    with pytest.raises(ERRORS, match="ScatterElements"):
        session.run(None, random_feed())


@both_exporters
def test_inside_a_branch(dynamo):
    edit = Editor(dynamo)
    graph = edit.graph
    branch = helper.make_graph(graph.node, "pooler", [], graph.output)
    other = helper.make_node("Identity", ["map0"], ["same"])
    any_floats = helper.make_tensor_value_info("same", onnx.TensorProto.FLOAT, None)
    skip = helper.make_graph([other], "skip", [], [any_floats])
    del graph.node[:]
    graph.input.append(helper.make_tensor_value_info("pool", onnx.TensorProto.BOOL, []))
    graph.output[0].name = edit.add("If", "pool", then_branch=branch, else_branch=skip)
    session = assert_is_stock(edit.model, random_feed() | {"pool": np.array(True)})
    assert levels_per_kernel(session) == [4]


def mutate(edit, rng):
    """Changes one integer, or one edge, anywhere in the graph."""
    nodes = list(edit.graph.node)
    constants = {tensor.name: tensor for tensor in edit.graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in edit.nodes("Constant")}
    node = rng.choice([node for node in nodes if node.op_type != "Constant"])
    position = int(rng.integers(len(node.input)))
    name = node.input[position]
    integers = [attribute for attribute in node.attribute if attribute.type == attribute.INT]
    if integers and rng.random() < 0.3:
        integers[rng.integers(len(integers))].i += int(rng.choice([-1, 1]))
    elif name in constants:
        value = numpy_helper.to_array(constants[name]).copy()
        value.flat[rng.integers(value.size)] += rng.choice([-1, 1])
        node.input[position] = edit.constant(value)
    else:
        twins = [other for other in edit.nodes(node.op_type) if len(other.input) > position]
        node.input[position] = rng.choice(twins).input[position]


@pytest.mark.parametrize(
    "pooler", [MultiScaleRoIAlign, roikit.torch.MultiScaleRoIAlign], ids=["torchvision", "roikit"]
)
@both_exporters
def test_any_small_change_is_still_right(dynamo, pooler):
    rng = np.random.default_rng(11)
    # With three boxes on each level, rows of the wrong level have the right shape.
    boxes = random_boxes(12)
    boxes[:, 2:] = boxes[:, :2] + np.tile([60, 150, 300, 500], 3)[:, None]
    feed = random_feed() | {"boxes0": boxes}
    fused = []
    for _ in range(120):
        edit = Editor(dynamo, pooler)
        mutate(edit, rng)
        level = LEVELS.ORT_ENABLE_BASIC if rng.random() < 0.5 else LEVELS.ORT_DISABLE_ALL
        try:
            stock(edit.model, level=level).run(None, feed)
        except ERRORS:
            continue
        fused.append(levels_per_kernel(assert_is_stock(edit.model, feed, level=level)) == [4])
    assert min(fused.count(True), fused.count(False)) >= 10


def test_leaves_the_nodes_of_an_earlier_provider(capfd):
    model = Editor(dynamo=False).model.SerializeToString()
    assert levels_per_kernel(ours(model)) == [4]
    logging = options()
    logging.log_severity_level = 2
    session = onnxruntime.InferenceSession(model, logging, ["CPUExecutionProvider", PROVIDER])
    assert PROVIDER in session.get_providers()
    assert kernels(session) == []
    assert capfd.readouterr().err == ""
