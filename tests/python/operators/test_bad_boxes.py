"""A bad box is an error that names its row or, in device memory, a NaN patch and a status word."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from .cases import Problem, Scene
from .checks import Expected, as_double, stages
from .layouts import NCHW
from .variants import FAMILIES, VARIANTS, variant

SCENE = Scene("bad_boxes", batch=1, count=10, channels=3)
BAD_ROWS = [3, 7]
ENDING = [kind for kind in VARIANTS if kind.ends_at_minus_one]


def faults(kind, columns):
    """Each is {column: value}."""
    indices = [1, -2, 0.7, np.nan, np.inf, 2.0**32] + [-1] * (not kind.ends_at_minus_one)
    yield from ({0: index} for index in indices)
    for column in range(1, columns):
        is_angle = kind.is_rotated and column == 5
        values = [np.nan, np.inf, -np.inf] + [1e10, -1e10] * (not is_angle)
        yield from ({column: value} for value in values)
    yield {1: -3e38, 1 + columns // 2: 3e38}


def run(call, stage, backend, good, **keywords):
    """`good` is the same call with good boxes, which supplies backward's inputs."""
    if stage in ("forward", "indices"):
        more = {"return_indices": True} if stage == "indices" else {}
        return call.forward(backend, **keywords, **more)
    if stage == "backward":
        indices = good.indices if call.variant.has_indices else None
        return call.backward(backend, good.call.grad, NCHW, indices, **keywords)
    return call.box_backward(backend, good.call.grad, **keywords)


def check_on_device(call, stage, backend, good):
    bad_row = np.full(1, 99, np.int32)
    result = run(call, stage, backend, good, bad_row=bad_row)
    assert bad_row == BAD_ROWS[0]
    if stage == "indices":
        result, indices = result
        assert np.all(indices[BAD_ROWS] == -1)
        indices[BAD_ROWS] = good.indices[BAD_ROWS]
        np.testing.assert_array_equal(indices, good.indices)
    if stage in ("forward", "indices"):
        blank = call.quantization[1] if result.dtype.kind in "iu" else np.nan
        np.testing.assert_array_equal(as_double(result[BAD_ROWS]), blank)
        good.check_output(result, np.delete(np.arange(len(result)), BAD_ROWS))
        return
    without = copy.copy(good.call)
    without.grad = good.call.grad.copy()
    without.grad[BAD_ROWS] = 0
    if stage == "backward":
        Expected(without).check_map_gradients(result)
    else:
        Expected(without).check_box_gradient(result)


def check_refusal(good, fault, dtype, backend):
    boxes = good.call.boxes.copy()
    for column, value in fault.items():
        boxes[BAD_ROWS, column] = value
    call = replace(good.call, boxes=boxes)
    for stage in stages(call.variant, dtype):
        if backend.checks_boxes:
            with pytest.raises(ValueError, match=rf"\brow {BAD_ROWS[0]}\b"):
                run(call, stage, backend, good)
        else:
            check_on_device(call, stage, backend, good)


@pytest.mark.parametrize("kind", FAMILIES, ids=str)
def test_every_kind_of_bad_box(kind, backend):
    good = Expected(Problem(kind, SCENE).call())
    for fault in faults(kind, good.call.boxes.shape[1]):
        check_refusal(good, fault, "float32", backend)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "uint8", "int8_to_float32"])
@pytest.mark.parametrize("operator", ["roi_align", "roi_pool", "crop_and_resize"])
def test_bad_boxes_in_other_types(operator, dtype, backend):
    good = Expected(Problem(variant(operator), SCENE, dtype).call())
    for fault in ({0: 1}, {2: np.nan}):
        check_refusal(good, fault, dtype, backend)


@pytest.mark.parametrize("operator", ["roi_align", "roi_pool", "precise_roi_pool"])
def test_the_limit_applies_to_scaled_coordinates_and_sizes(operator, backend):
    call = Problem(variant(operator), replace(SCENE, scale=0.5)).call()
    call.boxes[0, 1:] = [0, 0, 2**25, 8]
    good = Expected(call)
    good.check("forward", backend)
    for fault in ({1: 2**25, 3: 2**25 + 4}, {1: 2, 3: 6e7}, {2: -2e7, 4: 2e7}):
        check_refusal(good, fault, "float32", backend)


def ending_at(kind, row):
    call = Problem(kind, SCENE).call()
    call.boxes[row:, 1] = np.nan
    call.boxes[row, 0], call.boxes[-1, 0] = -1, 5
    return call


@pytest.mark.parametrize("row", [0, 8])
@pytest.mark.parametrize("kind", ENDING, ids=str)
def test_index_minus_one_ends_the_list(kind, row, backend):
    expected = Expected(ending_at(kind, row))
    assert not expected.output[row:].any()
    for stage in stages(kind):
        expected.check(stage, backend)
    if not backend.checks_boxes:
        bad_row = np.full(1, 99, np.int32)
        expected.call.forward(backend, bad_row=bad_row)
        assert bad_row == -1


@pytest.mark.parametrize("kind", [kind for kind in ENDING if kind in FAMILIES], ids=str)
def test_a_bad_box_before_the_end_of_the_list(kind, backend):
    check_refusal(Expected(ending_at(kind, 8)), {1: np.inf}, "float32", backend)
