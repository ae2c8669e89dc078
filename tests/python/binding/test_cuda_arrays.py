"""PyTorch and CuPy arrays on a GPU: kinds, streams and the status word."""

import numpy as np
import pytest

import roikit

from .calls import ALIGN, IMAGE_OF_BOX, assert_close, channels_last, every_call, per_image
from .test_arrays import OnlyDLPack

pytestmark = pytest.mark.skipif("cuda:0" not in roikit.info()["devices"], reason="no CUDA device")


class PyTorch:
    def __init__(self):
        self.torch = pytest.importorskip("torch")
        self.array_type = self.torch.Tensor
        self.new_stream = self.torch.cuda.Stream
        self.use = self.torch.cuda.stream

    def upload(self, array):
        return self.torch.from_numpy(array).cuda()

    def download(self, array):
        return array.cpu().numpy()

    def keep_busy(self):
        self.torch.cuda._sleep(1 << 30)

    def is_idle(self, stream):
        return stream.query()


class CuPy:
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.array_type = self.cupy.ndarray
        self.sleep = self.cupy.RawKernel(
            'extern "C" __global__ void spin() {'
            "  for (long long end = clock64() + (1 << 30); clock64() < end;) {}"
            "}",
            "spin",
        )

    def new_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def use(self, stream):
        return stream

    def upload(self, array):
        order = np.argsort(array.strides, kind="stable")[::-1]
        return self.cupy.array(array.transpose(order), order="C").transpose(*np.argsort(order))

    def download(self, array):
        return array.get()

    def keep_busy(self):
        self.sleep((1,), (1,), ())

    def is_idle(self, stream):
        return stream.done


@pytest.fixture(params=[PyTorch, CuPy])
def library(request):
    return request.param()


def uploaded(library, call, view=np.asarray):
    return [library.upload(view(level)) for level in call.maps()], library.upload(call.boxes())


@every_call
@pytest.mark.parametrize("view", [np.asarray, channels_last])
def test_results_are_of_the_same_kind_and_format(library, call, view):
    results = call.both(*uploaded(library, call, view))
    assert_close(map(library.download, results), call.expected())
    for result in results:
        assert type(result) is library.array_type
        steps = result.stride() if isinstance(library, PyTorch) else result.strides
        assert np.argmin(steps) == (1 if view is channels_last else result.ndim - 1)


def test_box_forms(library):
    maps, boxes = uploaded(library, ALIGN)
    host = ALIGN.boxes()
    for rows, options in [
        (per_image(boxes), {}),
        ([table.tolist() for table in per_image(host)], {}),
        (host.tolist(), {}),
        (library.upload(host.astype(np.int16)), {}),
        (boxes[:, 1:], {"batch_indices": IMAGE_OF_BOX}),
    ]:
        assert_close(map(library.download, ALIGN.both(maps, rows, **options)), ALIGN.expected())
    assert ALIGN.forward(maps, []).shape == (0, 12, 2, 3)


def test_arrays_must_share_a_device(library):
    maps, boxes = uploaded(library, ALIGN)
    with pytest.raises(ValueError, match="boxes is on cpu:0, but input is on cuda:0"):
        ALIGN.forward(maps, ALIGN.boxes())
    with pytest.raises(ValueError, match="boxes is on cuda:0, but input is on cpu:0"):
        ALIGN.forward(ALIGN.maps(), boxes)
    with pytest.raises(ValueError, match="device is 'opencl:0', but input is on cuda:0"):
        ALIGN.forward(maps, boxes, device="opencl:0")


@pytest.mark.parametrize("explicit", [False, True], ids=["current", "stream="])
def test_calls_queue_behind_the_streams_work_and_do_not_wait(library, explicit):
    (x,), boxes = uploaded(library, ALIGN)
    late = library.upload(np.zeros(x.shape, np.float32))
    stream = library.new_stream()
    with library.use(stream):  # loading kernels and growing memory pools may wait
        library.keep_busy()
        late += 0 * x
        ALIGN.both([late], per_image(boxes))
    stream.synchronize()

    with library.use(stream):
        library.keep_busy()
        late += x
        if not explicit:
            results = ALIGN.both([late], per_image(boxes))
    if explicit:
        results = ALIGN.both([late], per_image(boxes), stream=stream)
    assert not library.is_idle(stream)
    stream.synchronize()
    assert_close(map(library.download, results), ALIGN.expected())


def test_a_bad_box_gives_nan_and_its_row(library):
    maps, boxes = uploaded(library, ALIGN)
    bad_row = library.upload(np.int32([99]))
    ALIGN.forward(maps, boxes, bad_row=bad_row)
    assert library.download(bad_row).tolist() == [-1]
    boxes[3, 0] = 7
    patches = library.download(ALIGN.forward(maps, boxes, bad_row=bad_row))
    assert library.download(bad_row).tolist() == [3]
    assert np.isnan(patches[3]).all()
    assert_close([patches[:3]], [ALIGN.expected()[0][:3]])


def test_an_unknown_library_needs_out_and_stream(library):
    (x,), boxes = uploaded(library, ALIGN)
    out = library.upload(np.zeros((5, 12, 2, 3), np.float32))
    arguments = ([OnlyDLPack(x)], OnlyDLPack(boxes))
    with pytest.raises(TypeError, match="stream is needed"):
        ALIGN.forward(*arguments, out=OnlyDLPack(out))
    with pytest.raises(TypeError, match="out is needed"):
        ALIGN.forward(*arguments, stream=0)
    ALIGN.forward(*arguments, out=OnlyDLPack(out), stream=0)
    assert_close([library.download(out)], ALIGN.expected()[:1])


def test_pytorch_maps_with_cupy_boxes():
    pytorch, cupy = PyTorch(), CuPy()
    results = ALIGN.both(uploaded(pytorch, ALIGN)[0], cupy.upload(ALIGN.boxes()))
    assert_close(map(pytorch.download, results), ALIGN.expected())


def test_pinned_memory_is_host_memory():
    x = PyTorch().torch.from_numpy(ALIGN.maps()[0]).pin_memory()
    assert_close(ALIGN.both([x], ALIGN.boxes()), ALIGN.expected())


def test_a_call_can_be_captured_in_a_graph():
    library = PyTorch()
    (x,), boxes = uploaded(library, ALIGN)
    static = library.torch.zeros_like(x)
    ALIGN.both([static], per_image(boxes))
    graph = library.torch.cuda.CUDAGraph()
    with library.torch.cuda.graph(graph):
        results = ALIGN.both([static], per_image(boxes))
    static.copy_(x)
    graph.replay()
    assert_close(map(library.download, results), ALIGN.expected())
