"""Every form that boxes can take gives what the [K,5] array gives."""

import ml_dtypes
import numpy as np
import pytest

import roikit

from .calls import ALIGN, IMAGE_OF_BOX, assert_close, every_call, noise, per_image


def packed(boxes):
    return np.pad(boxes, [(0, 0), (0, 8 - boxes.shape[1])]).reshape(-1, 2, 1, 1, 4)


FORMS = {
    "nested lists": lambda boxes: boxes.tolist(),
    "tuples": lambda boxes: tuple(map(tuple, boxes.tolist())),
    "list of row arrays": list,
    "arrays per image": per_image,
    "lists per image": lambda boxes: [table.tolist() for table in per_image(boxes)],
    "mixed per image": lambda boxes: (boxes[:2, 1:].tolist(), np.array([]), boxes[2:, 1:]),
    "caffe": lambda boxes: boxes[:, :, None, None],
    "caffe as lists": lambda boxes: boxes[:, :, None, None].tolist(),
}


@every_call
@pytest.mark.parametrize("form", FORMS)
def test_forms(call, form):
    assert_close(call.both(call.maps(), FORMS[form](call.boxes())), call.expected())


def test_boxes_packed_in_fours():
    assert_close(ALIGN.both(ALIGN.maps(), packed(ALIGN.boxes())), ALIGN.expected())


def test_packed_boxes_have_the_block_axis_first_in_mnn_layout():
    x, boxes = noise((2, 3, 9, 11, 4)), ALIGN.boxes()
    result = roikit.roi_pool(x, packed(boxes).swapaxes(0, 1), 2, layout="CNHWc")
    assert_close([result], [roikit.roi_pool(x, boxes, 2, layout="CNHWc")])


@every_call
@pytest.mark.parametrize("convert", [list, np.int32, np.int64, np.uint16, np.float32])
def test_separate_image_indices(call, convert):
    results = call.both(call.maps(), call.boxes()[:, 1:], batch_indices=convert(IMAGE_OF_BOX))
    assert_close(results, call.expected())


def test_a_range_of_image_indices():
    result = roikit.crop_and_resize(np.arange(3.0).reshape(3, 1, 1, 1), [[0] * 4] * 3, range(3), 1)
    assert result.ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize("dtype", [*np.typecodes["AllInteger"], *"efdg", ml_dtypes.bfloat16])
def test_any_real_type(dtype):
    assert_close(ALIGN.both(ALIGN.maps(), ALIGN.boxes().astype(dtype)), ALIGN.expected())


def test_lists_keep_double_precision():
    ramp = np.arange(8.0).reshape(1, 1, 8)
    result = roikit.roi_align_1d(ramp, [[0, 2 + 2**-40, 3 + 2**-40]], 1, sampling_ratio=1)
    assert result.item() == 2 + 2**-40


@every_call
def test_one_image_needs_no_index(call):
    maps, boxes = [level[:1] for level in call.maps()], call.boxes()[:2]
    expected = [call.expected()[0][:2]]
    assert_close([call.forward(maps, boxes[:, 1:])], expected)
    assert_close([call.forward(maps, [boxes[:, 1:]])], expected)


@every_call
@pytest.mark.parametrize("form", [np.asarray, *FORMS.values()], ids=["array", *FORMS])
def test_no_boxes(call, form):
    patches, *grads = call.both(call.maps(), form(call.boxes()[:0]))
    assert patches.shape == (0, *call.expected()[0].shape[1:])
    for grad, level in zip(grads, call.maps(), strict=True):
        np.testing.assert_array_equal(grad, np.zeros_like(level), strict=True)


@pytest.mark.parametrize(
    ("dtype", "grad_dtype"),
    [(np.float16, np.float32), (np.float32, np.float32), (np.float64, np.float64)],
)
def test_the_gradient_of_boxes_is_shaped_as_they_are(dtype, grad_dtype):
    x, boxes, grad = ALIGN.maps()[0].astype(dtype), ALIGN.boxes(), noise((5, 12, 2, 2), 0, dtype)

    def gradient(boxes, **options):
        return roikit.precise_roi_pool_backward(
            grad, boxes, x.shape, input=x, wrt="boxes", **options
        )

    rows = gradient(boxes)
    assert (rows.shape, rows.dtype) == ((5, 5), grad_dtype)
    assert not rows[:, 0].any()
    assert_close([gradient(boxes[:, 1:], batch_indices=IMAGE_OF_BOX)], [rows[:, 1:]])
    assert_close([gradient(boxes[:, :, None, None])], [rows[:, :, None, None]])
    assert_close([gradient(packed(boxes))], [rows])
    for part, expected in zip(gradient(per_image(boxes)), per_image(rows), strict=True):
        np.testing.assert_array_equal(part, expected, strict=True)
    out = np.empty_like(rows)
    assert gradient(boxes, out=out) is out
    assert_close([out], [rows])
