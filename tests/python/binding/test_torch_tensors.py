"""The plain functions on PyTorch's CPU tensors. roikit.torch has its own tests."""

import os

import numpy as np
import pytest

import roikit

from .calls import ALIGN, POOL, assert_close, channels_last, every_call, per_image, run_python

torch = pytest.importorskip("torch")


def tensors(call, view=np.asarray):
    return [torch.from_numpy(view(level)) for level in call.maps()], torch.from_numpy(call.boxes())


@every_call
@pytest.mark.parametrize("view", [np.asarray, channels_last])
def test_tensors_give_tensors_in_their_memory_format(call, view):
    results = call.both(*tensors(call, view))
    assert_close(results, call.expected())
    for result in results:
        assert type(result) is torch.Tensor
        assert (result if view is np.asarray else result.movedim(1, -1)).is_contiguous()


@pytest.mark.parametrize(
    "form",
    [
        per_image,
        lambda boxes: [boxes[:2, 1:].half(), [], boxes[2:, 1:].int()],
        lambda boxes: per_image(boxes.numpy()),
        list,
        torch.Tensor.tolist,
        torch.Tensor.numpy,
        torch.Tensor.short,
        torch.Tensor.bfloat16,
        lambda boxes: boxes.t().contiguous().t(),
    ],
)
@pytest.mark.parametrize("convert", [torch.as_tensor, np.asarray], ids=["tensor", "numpy"])
def test_box_forms(form, convert):
    (x,), boxes = tensors(ALIGN)
    assert_close(ALIGN.both([convert(x)], form(boxes)), ALIGN.expected())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_types(dtype):
    (x,), boxes = tensors(POOL)
    patches, indices = POOL.forward([x.to(dtype)], boxes, return_indices=True)
    assert indices.dtype == torch.int32
    torch.testing.assert_close(patches, POOL.forward([x], boxes).to(dtype), rtol=0, atol=0)


def test_8_bit_to_float32():
    image = torch.full((1, 4, 4, 3), 30, dtype=torch.uint8)
    crop = roikit.crop_and_resize(image, [[0, 0, 1, 1]], [0], 2, dtype=torch.float32)
    torch.testing.assert_close(crop, torch.full((1, 2, 2, 3), 30.0))


def test_a_tensor_that_is_recording_gradients_is_refused():
    (x,), boxes = tensors(ALIGN)
    weights, learnt = torch.nn.Parameter(x), boxes.clone().requires_grad_()
    for maps, rows, name in [
        ([weights], boxes, "input"),
        ([x], learnt, "boxes"),
        ([x], per_image(learnt), "boxes"),
        ([x], list(learnt), "boxes"),
        ([x.numpy()], learnt, "boxes"),
    ]:
        with pytest.raises(ValueError, match=f"^{name} is recording gradients.*roikit.torch"):
            ALIGN.forward(maps, rows)
        with torch.no_grad():
            assert_close(ALIGN.both(maps, rows), ALIGN.expected())


@pytest.mark.parametrize(
    ("convert", "error"),
    [
        (torch.Tensor.to_sparse, TypeError),
        (lambda x: x.to("meta"), TypeError),
        (lambda x: x.to(torch.complex64), TypeError),
        (lambda x: torch.complex(x, x).conj().imag, ValueError),
    ],
    ids=["sparse", "meta", "complex", "lazily negated"],
)
def test_tensors_whose_memory_is_not_their_values(convert, error):
    (x,), boxes = tensors(ALIGN)
    with pytest.raises(error, match=r"^input"):
        ALIGN.forward([convert(x)], boxes)


@pytest.mark.parametrize("convert", [torch.as_tensor, np.asarray], ids=["tensor", "numpy"])
def test_autograd_notices_that_out_was_overwritten(convert):
    out = torch.ones(5, 12, 2, 3)
    loss = (torch.ones(1, requires_grad=True) * out).sum()
    assert ALIGN.forward([convert(ALIGN.maps()[0])], convert(ALIGN.boxes()), out=out) is out
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode():
    with torch.inference_mode():
        assert_close(
            [ALIGN.forward(*tensors(ALIGN), out=torch.empty(5, 12, 2, 3))], ALIGN.expected()[:1]
        )


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_large_results_in_deterministic_mode(memory_format):
    x = torch.ones(1, 64, 8, 8).contiguous(memory_format=memory_format)
    torch.use_deterministic_algorithms(True)
    try:
        result = roikit.roi_align(x, [[0, 1, 1, 5, 5]] * 30, 7)
    finally:
        torch.use_deterministic_algorithms(False)
    assert result.is_contiguous(memory_format=memory_format)
    torch.testing.assert_close(result, torch.ones(30, 64, 7, 7))


def test_work_runs_on_pytorchs_threads_and_results_ask_for_huge_pages():
    script = """
        import os, re, torch
        def count_threads():
            return len(os.listdir("/proc/self/task"))
        x = torch.from_numpy(np.ones((1, 256, 64, 64), np.float32))
        boxes = [[0, 3, 3, 60, 60]] * 200
        torch.set_num_threads(3)
        before = count_threads()
        result = roikit.roi_align(x, boxes, 7)
        during = count_threads()
        assert (result * 2).mean().isclose(torch.tensor(2.0))
        print(during - before, count_threads() - during)
        middle = result[100].data_ptr()
        mappings = re.findall(
            r"^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$", open("/proc/self/smaps").read(), re.M | re.S
        )
        flags = next(f for low, high, f in mappings if int(low, 16) <= middle < int(high, 16))
        assert "hg" in flags or not os.path.exists("/sys/kernel/mm/transparent_hugepage")
    """
    # The call starts PyTorch's two workers, which PyTorch's own next operation then finds running.
    assert run_python(script, ROIKIT_NUM_THREADS="8") == "2 0"


def test_the_librarys_own_threads_stand_in_when_pytorchs_have_to_share_a_core():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("OpenMP spins only if it has found a core for each thread")
    script = """
        import os, torch
        x, boxes = torch.ones(1, 64, 64, 64), torch.tensor([[0.0, 3, 3, 60, 60]] * 8)
        torch.set_num_threads(2)
        (x * 2).sum()
        threads = os.listdir("/proc/self/task")
        for thread in threads:
            os.sched_setaffinity(int(thread), [min(os.sched_getaffinity(0))])
        for _ in range(50):
            assert np.allclose(roikit.roi_align(x, boxes, 7), 1)
        print(len(os.listdir("/proc/self/task")) - len(threads))
    """
    assert run_python(script, OMP_WAIT_POLICY="active") == "1"
