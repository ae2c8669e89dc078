"""NumPy arrays, buffers and DLPack: strides, types, memory formats and `out`."""

import ctypes
import tracemalloc
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import roikit

from .calls import ALIGN, CALLS, POOL, PYRAMID, assert_close, channels_last, every_call, noise


class OnlyDLPack:
    """An array of a library that roikit does not know."""

    def __init__(self, array):
        self.array = array
        self.shape = array.shape

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def spread(array):
    wide = np.full([2 * side + 1 for side in array.shape], np.nan, array.dtype)
    view = wide[(slice(1, None, 2),) * array.ndim]
    view[...] = array
    return view


def reversed_in_memory(array):
    return np.flip(np.flip(array).copy())


VIEWS = [channels_last, np.asfortranarray, spread, reversed_in_memory]


def test_the_table_of_calls_holds_every_operator():
    operators = {name for name in roikit.__all__ if f"{name}_backward" in roikit.__all__}
    assert operators == {call.name for call in CALLS}


@every_call
@pytest.mark.parametrize("view", VIEWS)
def test_any_strides_in(call, view):
    maps, boxes = [view(level) for level in call.maps()], view(call.boxes())
    patches = call.forward(maps, boxes)
    assert_close([patches, *call.backward(maps, boxes, view(patches))], call.expected())


@every_call
@pytest.mark.parametrize("view", [np.array, *VIEWS])
def test_any_strides_out(call, view):
    maps, boxes, expected = call.maps(), call.boxes(), call.expected()
    outs = [view(np.full_like(result, np.nan)) for result in expected]
    results = [
        call.forward(maps, boxes, out=outs[0]),
        *call.backward(maps, boxes, expected[0], out=outs[1:]),
    ]
    assert all(result is out for result, out in zip(results, outs, strict=True))
    assert_close(outs, expected)


def test_broadcast_input_and_gradient():
    maps = [np.broadcast_to(noise((9, 11)), (3, 12, 9, 11))]
    grad = np.broadcast_to(np.float32(1), (5, 12, 2, 3))
    boxes = ALIGN.boxes()
    results = [ALIGN.forward(maps, boxes), *ALIGN.backward(maps, boxes, grad)]
    copies = [maps[0].copy()]
    assert_close(results, [ALIGN.forward(copies, boxes), *ALIGN.backward(maps, boxes, grad.copy())])
    assert all(result.flags.c_contiguous for result in results)


@every_call
def test_results_keep_the_memory_format(call):
    boxes = call.boxes()
    assert all(result.flags.c_contiguous for result in call.expected())
    for result in call.both([channels_last(level) for level in call.maps()], boxes):
        assert np.moveaxis(result, 1, -1).flags.c_contiguous


@every_call
@pytest.mark.parametrize("copy", [np.asarray, np.ascontiguousarray], ids=["planar", "dense"])
def test_nhwc_layout(call, copy):
    maps = [copy(np.moveaxis(level, 1, -1)) for level in call.maps()]
    results = call.both(maps, call.boxes(), layout="NHWC")
    assert_close([np.moveaxis(result, -1, 1) for result in results], call.expected())
    assert all(result.flags.c_contiguous == maps[0].flags.c_contiguous for result in results)


@every_call
@pytest.mark.parametrize("layout", ["NCHWc", "CNHWc"])
def test_blocked_layouts(call, layout):
    def pack(array, padding):
        width = [(0, 0), (0, -array.shape[1] % 8)] + [(0, 0)] * call.axes
        array = np.pad(array, width, constant_values=padding)
        array = np.moveaxis(array.reshape(len(array), -1, 8, *array.shape[2:]), 2, -1)
        return np.ascontiguousarray(array.swapaxes(0, 1) if layout == "CNHWc" else array)

    maps = [pack(level, 7) for level in call.maps()]
    results = call.both(maps, call.boxes(), layout=layout, channels=12)
    assert_close(results, [pack(result, 0) for result in call.expected()])


def test_a_slice_of_channels_last_maps_gives_channels_last():
    result = roikit.roi_align(channels_last(noise((1, 8, 9, 9)))[:, 2:6, :1], [[0, 1, 0, 5, 1]], 2)
    assert np.moveaxis(result, 1, -1).flags.c_contiguous


def test_backward_follows_the_input_where_it_is_given():
    (x,), boxes = ALIGN.maps(), ALIGN.boxes()
    grad = roikit.roi_align_backward(noise((5, 12, 2, 2)), boxes, x.shape, input=channels_last(x))
    assert np.moveaxis(grad, 1, -1).flags.c_contiguous


@every_call
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("view", [np.asarray, channels_last])
def test_results_keep_the_type(call, dtype, view):
    maps = [view(level.astype(dtype)) for level in call.maps()]
    results = call.both(maps, call.boxes())
    assert {result.dtype for result in results} == {np.dtype(dtype)}
    expected = call.forward([level.astype(np.float32) for level in maps], call.boxes())
    rounding = float(ml_dtypes.finfo(dtype).eps)
    np.testing.assert_allclose(results[0].astype(np.float32), expected, rounding, 1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("float32", ["float32", np.float32, np.dtype("float32")])
def test_8_bit_input_keeps_its_type_or_becomes_float32(dtype, float32):
    image = np.full((1, 4, 4, 3), 30, dtype)
    arguments = (image, [[0, 0, 1, 1]], [0], 2)
    same = roikit.crop_and_resize(*arguments, quantization=(0.5, 10))
    np.testing.assert_array_equal(same, np.full((1, 2, 2, 3), 30, dtype), strict=True)
    real = roikit.crop_and_resize(*arguments, quantization=(0.5, 10), dtype=float32)
    np.testing.assert_array_equal(real, np.full((1, 2, 2, 3), 10, np.float32), strict=True)


def test_indices_come_in_the_format_of_the_patches_or_go_into_out():
    maps, boxes = [channels_last(POOL.maps()[0])], POOL.boxes()
    patches, indices = POOL.forward(maps, boxes, return_indices=True)
    assert (indices.dtype, indices.strides) == (np.int32, patches.strides)
    assert patches[0, 3, 1, 2] == maps[0][0, 3].flat[indices[0, 3, 1, 2]]
    pair = (np.empty_like(patches), np.empty_like(indices))
    for out in (pair, pair[0]):
        pair[0][...] = 0
        results = POOL.forward(maps, boxes, return_indices=True, out=out)
        assert results[0] is pair[0]
        assert (results[1] is pair[1]) == (out is pair)
        assert_close(results, [patches, indices])


@every_call
@pytest.mark.parametrize("wrap", [memoryview, OnlyDLPack, OldDLPack])
def test_other_kinds_of_array(call, wrap):
    maps = [wrap(spread(level)) for level in call.maps()]
    expected = call.expected()[0]
    result = np.empty_like(expected)
    out = wrap(result)
    assert call.forward(maps, wrap(call.boxes()), out=out) is out
    assert_close([result], [expected])
    with pytest.raises(TypeError, match="out is needed"):
        call.forward(maps, call.boxes())


def test_a_ctypes_array():
    values = (ctypes.c_float * 2 * 2 * 1 * 1)((((1, 2), (3, 4)),))
    out = np.empty((1, 1, 1, 1), np.float32)
    assert roikit.roi_align(values, [[0, 0, 0, 1, 1]], 1, out=out).item() == 2.5


def test_read_only_input():
    maps, boxes = ALIGN.maps(), ALIGN.boxes()
    maps[0].flags.writeable = boxes.flags.writeable = False
    assert_close(ALIGN.both(maps, boxes), ALIGN.expected())


@pytest.mark.parametrize("view", [np.asarray, channels_last, spread])
def test_the_input_is_not_copied(view):
    x = view(noise((1, 8, 64, 64)))
    tracemalloc.start()
    roikit.roi_align(x, [[0, 1, 1, 5, 5]], 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 8


@pytest.mark.parametrize("view", [np.asarray, channels_last])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_large_results_start_on_a_cache_line(view, dtype):
    x = view(np.ones((1, 64, 8, 8), dtype))
    results = [roikit.roi_align(x, [[0, 1, 1, 5, 5]] * count, 7) for count in range(20, 28)]
    for result in results:
        assert result.ctypes.data % 64 == 0
        assert result.flags.writeable
        assert result.strides == view(result.copy()).strides
        assert (result == 1).all()


def test_very_large_results_start_on_a_huge_page():
    result = roikit.roi_align(np.ones((1, 64, 8, 8), np.float32), [[0, 1, 1, 5, 5]] * 2700, 7)
    assert result.ctypes.data % (2 << 20) == 0
    assert result.base.nbytes < result.nbytes + (4 << 20)
    assert np.allclose(result, 1)


def test_host_arrays_run_on_an_opencl_device():
    if "opencl:0" not in roikit.info()["devices"]:
        pytest.skip("no OpenCL device")
    results = PYRAMID.both(PYRAMID.maps(), PYRAMID.boxes(), device="opencl:0")
    assert_close(results, PYRAMID.expected())


def address_in(capsule):
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")


class OnDevice(OldDLPack):
    """Claims to be in device memory, for calls that are refused before anything is read."""

    def __init__(self, array, device_type=2, device=0):
        super().__init__(array)
        self.device = (device_type, device)

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        self.stream = stream
        capsule = self.array.__dlpack__()
        device = address_in(capsule) + ctypes.sizeof(ctypes.c_void_p)
        (ctypes.c_int32 * 2).from_address(device)[:] = self.device
        return capsule


class UnsignedStrides(OldDLPack):
    """Divides strides in bytes as unsigned numbers, as CuPy 14.2 does."""

    def __dlpack__(self, stream=None):
        capsule = self.array.__dlpack__()
        address = (ctypes.c_uint64 * 5).from_address(address_in(capsule))[4]
        strides = [stride % 2**64 // self.array.itemsize for stride in self.array.strides]
        (ctypes.c_uint64 * len(strides)).from_address(address)[:] = strides
        return capsule


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_negative_strides_exported_as_unsigned(dtype):
    x = np.arange(64, dtype=dtype).reshape(1, 1, 8, 8)[:, :, ::-1, ::-1]
    out = np.empty((1, 1, 2, 2), dtype)
    roikit.roi_align(UnsignedStrides(x), [[0, 1, 1, 3, 3]], 2, aligned=True, out=out)
    assert out.ravel().tolist() == [54, 53, 46, 45]


def test_arrays_on_the_wrong_device():
    (x,), boxes = ALIGN.maps(), ALIGN.boxes()
    with pytest.raises(ValueError, match="boxes is on cuda:0, but input is on cpu:0"):
        ALIGN.forward([x], OnDevice(boxes))
    with pytest.raises(ValueError, match="boxes is on cuda:1, but input is on cuda:0"):
        ALIGN.forward([OnDevice(x)], OnDevice(boxes, device=1), stream=0)
    with pytest.raises(ValueError, match="input is neither in host nor in CUDA memory"):
        ALIGN.forward([OnDevice(x, device_type=10)], boxes)


@pytest.mark.parametrize(
    ("stream", "handle"),
    [
        (0, 1),  # DLPack's name for the default stream
        (4096, 4096),
        (SimpleNamespace(cuda_stream=4096), 4096),
        (SimpleNamespace(ptr=4096), 4096),
        (SimpleNamespace(__cuda_stream__=lambda: (0, 4096)), 4096),
    ],
)
def test_an_unknown_library_is_told_the_stream(stream, handle):
    x, boxes = OnDevice(ALIGN.maps()[0]), OnDevice(ALIGN.boxes())
    with pytest.raises(TypeError, match="stream is needed"):
        ALIGN.forward([x], boxes)
    with pytest.raises(TypeError, match="out is needed"):
        ALIGN.forward([x], boxes, stream=stream)
    assert x.stream == boxes.stream == handle
