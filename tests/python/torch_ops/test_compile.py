"""opcheck, torch.compile, torch.export and tracing."""

import io

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import roikit.torch as rt

from .examples import EXAMPLES, proposals, pyramid, with_gradients

every_example = pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "roikit":
            self.calls.append((operator, args))
        return operator(*args, **(kwargs or {}))


@every_example
def test_opcheck(example, device):
    boxes, *maps = example.inputs(device, requires_grad=True)
    maps = [level.movedim(1, -1).contiguous().movedim(-1, 1) for level in maps]
    with Recorder() as recorder:
        example(boxes.requires_grad_(example.box_gradients), *maps).square().sum().backward()
    assert len(recorder.calls) == 2 + example.box_gradients
    for number, (operator, (operands, boxes, indices, *settings)) in enumerate(recorder.calls):
        # Second derivatives have tests of their own.
        operands = [tensor.detach().requires_grad_(number == 0) for tensor in operands]
        boxes = boxes.detach().requires_grad_(number == 0 and example.box_gradients)
        arguments = (operands, boxes, None if indices is None else indices.detach(), *settings)
        results = torch.library.opcheck(operator, arguments)
        assert set(results.values()) == {"SUCCESS"}


@every_example
def test_every_function_compiles_to_one_graph(example):
    boxes, *maps = example.inputs(requires_grad=True)
    compiled = torch.compile(example, fullgraph=True, dynamic=True, backend="aot_eager")
    expected = with_gradients(lambda: example(boxes, *maps), maps)
    assert_close(with_gradients(lambda: compiled(boxes, *maps), maps), expected)


@torch._dynamo.config.patch(error_on_recompile=True)
def test_the_pooler_compiles_once_for_any_number_of_boxes(device):
    maps = pyramid(device)
    levels = {str(i): level.to(memory_format=torch.channels_last) for i, level in enumerate(maps)}
    maps = list(levels.values())
    pooler = rt.MultiScaleRoIAlign(list(levels), 3, 2)
    compiled = torch.compile(pooler, fullgraph=True, dynamic=True)
    for counts in [(5, 9), (30, 2), (7, 7)]:
        arguments = levels, [proposals(count, 512, 640, device) for count in counts], [(512, 640)]
        expected = with_gradients(lambda: pooler(*arguments), maps)  # noqa: B023
        result = with_gradients(lambda: compiled(*arguments), maps)  # noqa: B023
        assert_close(result, expected, rtol=0, atol=0, check_stride=True)


def test_the_poolers_first_call_may_be_compiled():
    levels = {str(i): level for i, level in enumerate(pyramid())}
    pooler = rt.MultiScaleRoIAlign(list(levels), 3, 2)
    compiled = torch.compile(pooler, fullgraph=True, dynamic=True, backend="eager")
    compiled(levels, [proposals(4, 500, 600)] * 2, [(500, 600), (470, 640)])
    assert pooler.scales == [1 / 4, 1 / 8, 1 / 16, 1 / 32]


def test_the_number_of_boxes_may_depend_on_data():
    def large_ones(level, boxes):
        return rt.roi_align(level, [boxes[boxes[:, 2] - boxes[:, 0] > 4]], 2)

    level, boxes = torch.randn(1, 3, 16, 16), proposals(20, 16, 16)
    compiled = torch.compile(large_ones, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(level, boxes), large_ones(level, boxes))


@pytest.mark.parametrize("name", ["align", "pool", "align-pyramid"])
def test_compiled_autograd_follows_each_calls_settings(name):
    example = EXAMPLES[name]
    boxes, *maps = example.inputs(requires_grad=True)
    for convention in ("torchvision", "mmcv"):
        losses = [example(boxes, *maps, convention=convention).square().sum() for _ in range(2)]
        expected = torch.autograd.grad(losses[0], maps)
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
            assert_close(torch.autograd.grad(losses[1], maps), expected)


def test_eight_bit_calls_compile():
    def crop(frame, boxes):
        return rt.roi_align(frame, [boxes], 3, quantization=(0.5, 100), dtype="float32")

    frame, boxes = torch.randint(256, (1, 3, 16, 16), dtype=torch.uint8), proposals(5, 16, 16)
    compiled = torch.compile(crop, fullgraph=True, dynamic=True, backend="aot_eager")
    assert torch.equal(compiled(frame, boxes), crop(frame, boxes))


class Model(torch.nn.Module):
    def __init__(self, example):
        super().__init__()
        self.example = example

    def forward(self, boxes, maps):
        return self.example(boxes, *maps)


@every_example
def test_an_exported_program_takes_any_number_of_boxes_and_trains(example):
    boxes, *maps = example.inputs()
    shapes = ({0: torch.export.Dim("boxes")}, [None] * len(maps))
    program = torch.export.export(Model(example), (boxes, maps), dynamic_shapes=shapes)
    file = io.BytesIO()
    torch.export.save(program, file)
    loaded = torch.export.load(file).module()
    boxes, maps = boxes.repeat(3, 1), [level.requires_grad_() for level in maps]
    expected = with_gradients(lambda: example(boxes, *maps), maps)
    assert_close(with_gradients(lambda: loaded(boxes, maps), maps), expected)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", ["jit", "fx", "make_fx"])
def test_tracing(tracer):
    boxes, level = EXAMPLES["align"].inputs()
    module = rt.RoIAlign(2, 0.25, 2, True)
    if tracer == "jit":
        if not hasattr(torch.jit, "trace"):
            pytest.skip("this PyTorch has no TorchScript")
        traced = torch.jit.trace(module, (level, boxes))
    else:
        traced = (
            torch.fx.symbolic_trace(module) if tracer == "fx" else make_fx(module)(level, boxes)
        )
    assert torch.equal(traced(level * 2, boxes[:2]), module(level * 2, boxes[:2]))
