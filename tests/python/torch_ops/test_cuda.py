"""What only CUDA has: streams, graphs, waiting, and bad boxes that cannot raise."""

import pytest
import torch
from torch.testing import assert_close

import roikit.torch as rt

from .conftest import needs_cuda
from .examples import EXAMPLES, proposals, pyramid, with_gradients

pytestmark = needs_cuda


def pooling(library=rt):
    maps = pyramid("cuda", channels=32)
    boxes = [proposals(count, 512, 640, "cuda") for count in (60, 90)]
    levels = {str(number): level for number, level in enumerate(maps)}
    pooler = library.MultiScaleRoIAlign(list(levels), 7, 2)
    return boxes, lambda: with_gradients(lambda: pooler(levels, boxes, [(512, 640)]), maps)


@pytest.mark.filterwarnings("ignore:.*prototype feature")
@pytest.mark.parametrize("pooler", ["ours", "stock, enabled"])
def test_the_pooler_never_waits_for_the_device(pooler):
    rt.enable()
    _, both_passes = pooling(rt if pooler == "ours" else pytest.importorskip("torchvision.ops"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        first = both_passes()
        both_passes()  # leaves the allocator with blocks for the next call
    finally:
        torch.cuda.set_sync_debug_mode("default")
    # That mode sees only PyTorch's own waits. Any other would outlast the work queued here.
    torch.cuda._sleep(1_000_000_000)
    queued = torch.cuda.current_stream().record_event()
    second = both_passes()
    assert not queued.query()
    assert_close(second, first, rtol=0, atol=0)


def test_work_is_queued_on_the_current_stream():
    boxes, level = EXAMPLES["align"].inputs("cuda")
    expected = rt.roi_align(level, boxes, 2)
    late = torch.zeros_like(level)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        result = rt.roi_align(late.copy_(level), boxes, 2)
    torch.cuda.synchronize()
    assert torch.equal(result, expected)


def test_both_passes_replay_in_a_cuda_graph():
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        boxes, both_passes = pooling()
        both_passes()
        with torch.cuda.graph(graph, stream=stream):
            captured = both_passes()
        boxes[0].copy_(proposals(60, 512, 640, "cuda"))
        graph.replay()
        assert_close(captured, both_passes(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["align", "pool", "align-pyramid"])
def test_a_bad_box_gives_nan_and_no_gradient(name):
    example = EXAMPLES[name]
    boxes, *maps = example.inputs("cuda", requires_grad=True)
    good, *expected_grads = with_gradients(lambda: example(boxes[:2], *maps), maps)
    boxes[2, 0] = 10**6
    result, *grads = with_gradients(lambda: example(boxes, *maps), maps)
    assert result[2].isnan().all()
    assert_close([result[:2], *grads], [good, *expected_grads])


def test_boxes_on_another_device_are_refused():
    boxes, level = EXAMPLES["align"].inputs()
    with pytest.raises(ValueError, match="boxes"):
        rt.roi_align(level.cuda(), boxes, 2)
