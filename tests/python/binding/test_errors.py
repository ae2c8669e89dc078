"""Bad input raises an error that names the Python argument, and writes nothing."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import roikit

from .calls import ALIGN, PYRAMID, every_call, noise, per_image

(X,), BOXES = ALIGN.maps(), ALIGN.boxes()
GRAD = noise((5, 12, 2, 2))
BYTES = X.astype(np.uint8)


def misaligned(array):
    return np.frombuffer(bytearray(array.nbytes + 1), array.dtype, offset=1).reshape(array.shape)


def split_strides(array):
    return np.zeros(array.shape, [("value", array.dtype), ("tag", np.uint8)])["value"]


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def swapped(array):
    return array.view(array.dtype.newbyteorder())


def ids(value):
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"input": None}, TypeError, "^input must be an array"),
        ({"input": X.tolist()}, TypeError, "^input must be an array"),
        ({"input": X[0]}, ValueError, "^input must have 4 axes"),
        ({"input": X[None, None, None]}, ValueError, "^input has too many axes"),
        ({"input": X.astype(np.int32)}, TypeError, "^input"),
        ({"input": X.astype(np.int16)}, TypeError, "^input.*int16"),
        ({"input": X.astype(np.complex64)}, TypeError, "^input.*complex64"),
        ({"input": X.astype(object)}, TypeError, "^input.*object"),
        ({"input": X > 0}, TypeError, "^input.*bool"),
        ({"input": BYTES.astype("datetime64[s]")}, TypeError, "^input.*datetime64"),
        ({"input": X.astype(ml_dtypes.float8_e5m2)}, TypeError, "^input.*float8"),
        ({"input": swapped(X)}, ValueError, "^input is byte-swapped"),
        ({"input": swapped(X.astype(ml_dtypes.bfloat16))}, ValueError, "^input is byte-swapped"),
        ({"input": misaligned(X)}, ValueError, "^input.*align"),
        ({"input": split_strides(X)}, ValueError, "^input is misaligned"),
        ({"boxes": None}, TypeError, "^boxes must be an array"),
        ({"boxes": np.float32(1)}, ValueError, "^boxes"),
        ({"boxes": BOXES[0]}, ValueError, "^boxes"),
        ({"boxes": BOXES[:, :3]}, ValueError, "^boxes"),
        ({"boxes": BOXES[:, 1:]}, ValueError, "^boxes"),
        ({"boxes": swapped(BOXES)}, ValueError, "^boxes is byte-swapped"),
        ({"boxes": misaligned(BOXES)}, ValueError, "^boxes.*align"),
        ({"boxes": BOXES + 1j}, TypeError, "^boxes must hold real numbers"),
        ({"boxes": BOXES > 0}, TypeError, "^boxes must hold real numbers"),
        ({"boxes": [["0"] * 5]}, TypeError, "^boxes must hold real numbers"),
        ({"boxes": [[0, 1, 1, 3, None]]}, TypeError, "^boxes must hold real numbers"),
        ({"boxes": [[0, 1, 1, 3, 3], [0, 1]]}, ValueError, "^boxes must have rows of equal"),
        ({"boxes": per_image(BOXES)[:2]}, ValueError, "list for 2 images, but the batch has 3"),
        ({"boxes": [BOXES[:, 1:]]}, ValueError, "list for 1 images, but the batch has 3"),
        ({"boxes": [BOXES] * 3}, ValueError, r"must each be \[L,4\], not \[L,5\]"),
        ({"boxes": [BOXES[:, 1:], BOXES, []]}, ValueError, r"^boxes\[1\] has 5 columns"),
        ({"boxes": [BOXES[:, 1:], [], None]}, ValueError, r"^boxes\[2\] must have a row"),
        ({"boxes": per_image(BOXES), "batch_indices": [0] * 5}, ValueError, "^boxes is a list"),
        ({"boxes": BOXES[:, 1:], "batch_indices": [0] * 4}, ValueError, "^batch_indices"),
        ({"boxes": BOXES[:, 1:], "batch_indices": 0}, TypeError, "^batch_indices"),
        ({"output_size": 0}, ValueError, "^output_size"),
        ({"output_size": (2, -1)}, ValueError, "^output_size"),
        ({"output_size": 65537}, ValueError, "^output_size"),
        ({"output_size": 2**32 + 2}, ValueError, "^output_size"),
        ({"output_size": 10**30}, ValueError, "^output_size"),
        ({"output_size": (2, 2, 2)}, ValueError, "^output_size"),
        ({"output_size": 2.0}, TypeError, "^output_size"),
        ({"output_size": None}, TypeError, "^output_size"),
        ({"spatial_scale": float("nan")}, ValueError, "^spatial_scale"),
        ({"spatial_scale": -1}, ValueError, "^spatial_scale"),
        ({"spatial_scale": "1"}, TypeError, "^spatial_scale"),
        ({"sampling_ratio": 1025}, ValueError, "^sampling_ratio"),
        ({"sampling_ratio": 1.5}, TypeError, "^sampling_ratio"),
        ({"aligned": "no"}, TypeError, "^aligned"),
        ({"convention": "onnx"}, ValueError, "align"),
        ({"convention": "caffe"}, ValueError, "^convention must be one of 'torchvision', "),
        ({"convention": 0}, TypeError, "^convention"),
        ({"mode": "bilinear"}, ValueError, "mode"),
        ({"mode": "avg\0"}, ValueError, "^mode"),
        ({"half_pixel": "centres"}, ValueError, "^half_pixel='centres' needs aligned=True"),
        ({"half_pixel": "centers", "aligned": True}, ValueError, "^half_pixel must be one of"),
        ({"layout": "nchw"}, ValueError, "^layout"),
        ({"layout": "NCHWc"}, ValueError, "^input must have 5 axes in layout NCHWc"),
        ({"channels": 0}, ValueError, "^channels"),
        ({"input": X[..., None], "layout": "NCHWc", "channels": 13}, ValueError, "12 channels.*13"),
        ({"out": GRAD[1:]}, ValueError, r"^out must have shape \(5, 12, 2, 2\), not \(4, 12, "),
        ({"out": noise((5, 12, 3, 3))}, ValueError, "^out must have shape"),
        ({"out": GRAD.astype(np.float64)}, TypeError, "^out must be float32, not float64"),
        ({"out": read_only(GRAD)}, ValueError, "^out is read-only"),
        ({"out": misaligned(GRAD)}, ValueError, "^out.*align"),
        ({"out": as_strided(GRAD, strides=(16, 16, 8, 4))}, ValueError, "^out.*overlap"),
        ({"out": X.ravel()[: GRAD.size].reshape(GRAD.shape)}, ValueError, "^out.*overlap"),
        ({"dtype": "float64"}, TypeError, "^dtype"),
        ({"dtype": "real"}, TypeError, "^dtype"),
        ({"input": BYTES, "quantization": 0.5}, TypeError, "^quantization"),
        ({"input": BYTES, "quantization": (0, 0)}, ValueError, "^quantization"),
        ({"input": BYTES, "quantization": (-1, 0)}, ValueError, "^quantization"),
        ({"input": BYTES, "quantization": (1, 256)}, ValueError, "^quantization"),
        ({"quantization": (0.5, 3)}, ValueError, "^quantization"),
        ({"device": "gpu"}, ValueError, "^device"),
        ({"device": "opencl:"}, ValueError, "^device"),
        ({"device": "cuda:0"}, ValueError, "^device is 'cuda:0', but input is on cpu"),
        ({"device": "opencl:999"}, RuntimeError, "OpenCL"),
        ({"stream": 0}, ValueError, "^stream is for arrays on a GPU"),
        ({"stream": "default", "boxes": []}, TypeError, "^stream"),
        ({"bad_row": np.zeros(1, np.int32)}, ValueError, "^bad_row is for arrays on a GPU"),
        ({"lay_out": "NHWC"}, TypeError, "unexpected keyword argument 'lay_out'"),
    ],
    ids=ids,
)
def test_forward(changes, error, message):
    with pytest.raises(error, match=message):
        roikit.roi_align(**{"input": X, "boxes": BOXES, "output_size": 2, **changes})


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"grad": GRAD[0]}, ValueError, "^grad must have 4 axes"),
        ({"grad": GRAD[1:]}, ValueError, "5 rows, but grad has 4"),
        ({"grad": GRAD[:, 1:]}, ValueError, "^grad"),
        ({"grad": GRAD.astype(np.uint8)}, TypeError, "^grad"),
        ({"input_shape": 3}, TypeError, "^input_shape"),
        ({"input_shape": (12, 9, 11)}, ValueError, "^input_shape"),
        ({"input_shape": (3, 12, -9, 11)}, ValueError, "^input_shape"),
        ({"input_shape": (3, 12, 9.0, 11)}, TypeError, "^input_shape"),
        ({"input_shape": (3, 12, 2**62, 2**62)}, ValueError, "^input_shape"),
        ({"input_shape": (3, 12, 2**24 + 1, 2**20)}, ValueError, "^input_shape"),
        ({"input": X[:, :, 1:]}, ValueError, "^input must have shape"),
        ({"mode": "max"}, ValueError, "^input"),
        ({"wrt": "boxes"}, ValueError, "^input"),
        ({"wrt": "scale"}, ValueError, "^wrt"),
        ({"out": X[1:]}, ValueError, "^out must have shape"),
        ({"dtype": "float32"}, TypeError, "^dtype"),
    ],
    ids=ids,
)
def test_backward(changes, error, message):
    with pytest.raises(error, match=message):
        roikit.roi_align_backward(
            **{"grad": GRAD, "boxes": BOXES, "input_shape": X.shape, **changes}
        )


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"inputs": X}, TypeError, "^inputs must be a list"),
        ({"inputs": []}, ValueError, "^inputs has 0 levels, but spatial_scales has 2"),
        ({"inputs": [X, X[:, 1:]]}, ValueError, "^inputs: level 1"),
        ({"inputs": [X, X.astype(np.float16)]}, TypeError, "^inputs.*float16"),
        ({"spatial_scales": 0.5}, TypeError, "^spatial_scales"),
        ({"spatial_scales": [1, 0]}, ValueError, "^spatial_scales"),
        ({"inputs": [X] * 9, "spatial_scales": [1] * 9}, ValueError, "^spatial_scales.*1 to 8"),
        ({"spatial_scales": range(10**15)}, ValueError, "^spatial_scales.*1 to 8"),
        ({"canonical_scale": 0}, ValueError, "^canonical_scale"),
        ({"canonical_level": 0.5}, TypeError, "^canonical_level"),
    ],
    ids=ids,
)
def test_pyramid(changes, error, message):
    arguments = {"inputs": PYRAMID.maps(), "spatial_scales": [1, 0.5], **changes}
    with pytest.raises(error, match=message):
        roikit.multiscale_roi_align(boxes=BOXES, output_size=2, **arguments)


def test_crops_use_their_own_argument_names():
    boxes = [[0, 0, 1, 1]]
    with pytest.raises(ValueError, match=r"^image must have 4 axes"):
        roikit.crop_and_resize(X[0], boxes, [0], 2)
    with pytest.raises(ValueError, match=r"^box_indices"):
        roikit.crop_and_resize(X, boxes, [0, 0], 2)
    with pytest.raises(ValueError, match=r"^crop_size"):
        roikit.crop_and_resize(X, boxes, [0], 0)
    with pytest.raises(ValueError, match=r"^method"):
        roikit.crop_and_resize(X, boxes, [0], 2, "cubic")
    with pytest.raises(ValueError, match=r"^input.*missing"):
        roikit.crop_and_resize_backward(noise((1, 2, 2, 11)), boxes, [0], X.shape, wrt="boxes")
    with pytest.raises(TypeError, match="give only one"):
        roikit.crop_and_resize(X, boxes, [0], 2, batch_indices=[0])


def test_pooling_arguments():
    with pytest.raises(ValueError, match=r"^indices"):
        roikit.roi_pool_backward(GRAD, BOXES, X.shape)
    with pytest.raises(ValueError, match=r"^return_indices"):
        roikit.roi_pool(X, BOXES, 2, mode="avg", convention="megengine", return_indices=True)
    with pytest.raises(ValueError, match=r"^spatial_scale"):
        roikit.roi_pool(X, BOXES, 2, 0.5, mode="bilinear", convention="openvino")
    with pytest.raises(ValueError, match=r"12.*25"):
        roikit.ps_roi_align(X, BOXES, 5)


def test_a_bad_call_is_refused_before_a_huge_result_is_allocated():
    boxes = np.broadcast_to(BOXES[0], (10**6, 5))
    with pytest.raises(ValueError, match=r"^sampling_ratio"):
        roikit.roi_align(X, boxes, 65536, sampling_ratio=2000)


def test_a_result_that_cannot_fit_in_memory():
    with pytest.raises(MemoryError):
        roikit.roi_align(X, np.broadcast_to(BOXES[0], (10**4, 5)), 65536)


@every_call
@pytest.mark.parametrize(
    ("column", "value"), [(0, 3), (0, -1), (0, 0.7), (0, np.nan), (1, np.nan), (2, np.inf)]
)
def test_a_bad_box_is_named_and_nothing_is_written(call, column, value):
    maps, boxes, expected = call.maps(), call.boxes(), call.expected()
    boxes[3:, column] = value
    outs = [np.full_like(result, 7) for result in expected]
    with pytest.raises(ValueError, match=r"row 3\b"):
        call.forward(maps, boxes, out=outs[0])
    with pytest.raises(ValueError, match=r"row 3\b"):
        call.backward(maps, boxes, expected[0], out=outs[1:])
    assert all((out == 7).all() for out in outs)


def test_a_bad_box_is_located_in_a_list_per_image():
    boxes = BOXES.copy()
    boxes[3, 2] = np.nan
    with pytest.raises(ValueError, match=r"boxes\[2\]\[1\]"):
        roikit.roi_align(X, per_image(boxes), 2)
