"""Every operator as a function and a module: values, types, memory formats and bad input."""

import copy
import pickle
import sys
from itertools import permutations, product

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import roikit
import roikit.torch as rt

from .examples import EXAMPLES, PLAIN, proposals, roikit_calls, with_gradients

every_example = pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)


def test_every_function_and_module_has_an_example():
    covered = {name for example in EXAMPLES.values() for name in (example.name, example.module)}
    assert covered == set(rt.__all__) - {"enable", "disable", "is_enabled"}


@every_example
def test_values_are_those_from_numpy(example, device):
    inputs = example.inputs()
    expected = example(*(tensor.numpy() for tensor in inputs), library=roikit)
    result = example(*(tensor.to(device) for tensor in inputs))
    assert result.device.type == device
    assert_close(result.cpu(), torch.from_numpy(expected))


@every_example
def test_module_is_the_function(example):
    boxes, *maps = example.inputs()
    module, arguments = example.as_module(boxes, *maps)
    module = pickle.loads(pickle.dumps(copy.deepcopy(module)))
    assert torch.equal(module(*arguments), example(boxes, *maps))
    assert f"size={example.size}" in repr(module)


@every_example
def test_a_profile_names_the_operator(example):
    boxes, *maps = example.inputs(requires_grad=True)
    with roikit_calls() as names:
        example(boxes, *maps).sum().backward()
    assert names == [example.name, f"{example.name}_backward"]


@every_example
def test_calls_keep_no_references(example):
    boxes, *maps = example.inputs(requires_grad=True)
    watched = [boxes, *maps, example.size, *example.options.values()]
    watched = [item for item in watched if isinstance(item, torch.Tensor | float | list | tuple)]

    def counts_after_a_call():
        grads = torch.autograd.grad(example(boxes, *maps).square().sum(), maps, create_graph=True)
        torch.autograd.grad(grads[0].sum(), maps, allow_unused=True)
        del grads
        return [sys.getrefcount(item) for item in watched]

    assert counts_after_a_call() == counts_after_a_call()


@every_example
def test_memory_format_is_kept(example, device):
    boxes, *maps = example.inputs(device, requires_grad=True)
    # For the crop, whose channel axis is last, the other format is channels-first.
    axes = (-1, 1) if example.name == "crop_and_resize" else (1, -1)
    others = [level.movedim(*axes).contiguous().movedim(*axes[::-1]) for level in maps]
    usual = with_gradients(lambda: example(boxes, *maps), maps)
    other = with_gradients(lambda: example(boxes, *others), others)
    assert_close(other, usual)
    assert all(tensor.is_contiguous() for tensor in usual)
    assert all(tensor.movedim(*axes).is_contiguous() for tensor in other)


@every_example
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_takes_half_maps_with_float32_boxes(example, dtype, device):
    boxes, *maps = example.inputs(device, dtype, requires_grad=True)
    with torch.autocast(device, dtype):
        result = example(boxes, *maps)
    grad = torch.randn_like(result)
    wide = [level.float() for level in maps]
    expected = example(boxes, *wide)
    assert_close(result, expected.to(dtype))
    expected_grads = torch.autograd.grad(expected, wide, grad.float())
    assert_close(torch.autograd.grad(result, maps, grad), [g.to(dtype) for g in expected_grads])


def test_levels_of_different_types_give_the_first_ones():
    example = EXAMPLES["align-pyramid"]
    boxes, fine, coarse = example.inputs(requires_grad=True)
    half = fine.bfloat16()
    result, *grads = with_gradients(lambda: example(boxes, half, coarse), [half, coarse])
    assert torch.equal(result, example(boxes, half.float(), coarse).bfloat16())
    assert [grad.dtype for grad in grads] == [torch.bfloat16, torch.float32]


@every_example
def test_no_boxes_give_zero_gradients(example, device):
    boxes, *maps = example.inputs(device, requires_grad=True)
    result, *grads = with_gradients(lambda: example(boxes[:0], *maps), maps)
    assert result.shape == (0, *example(boxes, *maps).shape[1:])
    assert_close(grads, [torch.zeros_like(level) for level in maps])


@pytest.mark.parametrize("name", ["align", "pool", "precise", "ps-align"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHWc", "CNHWc"])
def test_other_layouts(name, layout):
    def convert(tensor):
        if layout == "NHWC":
            return tensor.movedim(1, -1)
        padded = torch.nn.functional.pad(tensor, (0, 0, 0, 0, 0, -tensor.shape[1] % 8))
        blocked = padded.unflatten(1, (-1, 8)).movedim(2, -1)
        return blocked if layout == "NCHWc" else blocked.transpose(0, 1)

    def in_layout(level):
        channels = None if layout == "NHWC" else level.shape[1]
        return example(boxes.to(level.device), convert(level), layout=layout, channels=channels)

    def derivatives(function):
        result = function(level)
        (grad,) = torch.autograd.grad(result.square().sum(), level, create_graph=True)
        return result, grad, torch.autograd.grad(grad.square().sum(), level)

    example = EXAMPLES[name]
    boxes, level = example.inputs(dtype=torch.float64, requires_grad=True)
    assert_close(derivatives(in_layout), derivatives(lambda x: convert(example(boxes, x))))
    assert in_layout(level.to("meta")).shape == in_layout(level).shape


def test_lazy_views_and_subclasses_go_through_the_dispatcher():
    class Tagged(torch.Tensor):
        pass

    boxes, level = EXAMPLES["align"].inputs()
    expected = rt.roi_align(level, boxes, 2)
    assert torch.equal(rt.roi_align(level._neg_view(), boxes, 2), -expected)
    assert not rt.roi_align(torch._efficientzerotensor(level.shape), boxes, 2).any()
    assert type(rt.roi_align(level.as_subclass(Tagged), boxes, 2)) is Tagged


@pytest.mark.parametrize("kind", [TorchFunctionMode, TorchDispatchMode])
def test_a_mode_sees_the_operator(kind):
    seen = []

    class Mode(kind):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

        __torch_dispatch__ = __torch_function__

    with Mode():
        rt.roi_align(MAP, BOXES, 2)
    assert torch.ops.roikit.roi_align.default in seen


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_the_compiler_is_told_the_true_strides(layout):
    for shape, order in product(product([1, 3], repeat=3), permutations([1, 2, 3])):
        level = torch.empty_permuted((2, *shape), (0, *order)).zero_()
        for view in (level, level[..., ::2], level[:, :1].expand(-1, 3, -1, -1)):
            fake = torch.empty_strided(view.shape, view.stride(), device="meta")
            real, told = (
                rt.roi_align(x, BOXES.to(x.device), 2, layout=layout) for x in (view, fake)
            )
            assert real.stride() == told.stride(), (view.shape, view.stride())


def test_forms_of_boxes(device):
    level = torch.randn(3, 2, 9, 11, device=device)
    table = torch.tensor(PLAIN, device=device)[[1, 0, 2]]
    expected = rt.roi_align(level, table, 2, 0.25)
    per_image = [table[:1, 1:], table[1:, 1:], table[:0, 1:]]
    assert torch.equal(rt.roi_align(level, per_image, 2, 0.25), expected)
    assert torch.equal(rt.roi_align(level, table.tolist(), 2, 0.25), expected)
    assert torch.equal(rt.roi_align(level, table[:, :, None, None], 2, 0.25), expected)
    indices = table[:, 0].long()
    assert torch.equal(rt.roi_align(level, table[:, 1:], 2, 0.25, batch_indices=indices), expected)


def test_half_boxes_in_a_list_reach_image_257():
    level = torch.arange(258.0).view(-1, 1, 1, 1).expand(-1, 1, 2, 2)
    boxes = [torch.tensor([[0, 0, 1, 1]], dtype=torch.bfloat16)] * 258
    assert torch.equal(rt.roi_align(level, boxes, 1).flatten(), torch.arange(258.0))


def test_roi_pool_indices(device):
    boxes, level = EXAMPLES["pool"].inputs(device, requires_grad=True)
    patches, indices = EXAMPLES["pool"](boxes, level, return_indices=True)
    read = level[boxes[:, 0].long()].flatten(2).gather(2, indices.flatten(2).long())
    assert indices.dtype == torch.int32
    assert torch.equal(patches.flatten(2), read)


@pytest.mark.parametrize("name", ["align", "pool", "crop"])
@pytest.mark.parametrize("output", [None, "float32", torch.float32], ids=repr)
def test_eight_bit_maps(name, output, device):
    example = EXAMPLES[name]
    boxes, level = example.inputs(device)
    codes = (level * 30 + 100).clamp(0, 255).to(torch.uint8)
    result = example(boxes, codes, quantization=(0.5, 100), dtype=output)
    expected = example(boxes, (codes.float() - 100) * 0.5)
    if output is None:
        assert result.dtype == torch.uint8
        assert_close(result.float(), expected / 0.5 + 100, rtol=0, atol=0.501)
    else:
        assert_close(result, expected, rtol=0, atol=1e-4)
    described = example(boxes.to("meta"), codes.to("meta"), quantization=(0.5, 100), dtype=output)
    assert described.dtype == result.dtype


MAP, BOXES = torch.zeros(2, 4, 8, 8), torch.tensor(PLAIN)
BAD_CALLS = {
    "image index": ("roi_align", MAP, torch.tensor([[0, 1, 1, 3, 3], [2, 1, 1, 3, 3.0]]), 2),
    "NaN": ("roi_pool", MAP, torch.tensor([[0, 1, torch.nan, 3, 3]]), 2),
    "NaN in a list": ("roi_align", MAP, [BOXES[:, 1:], torch.full((1, 4), torch.nan)], 2),
    "short list": ("roi_align", MAP, [BOXES[:, 1:]], 2),
    "list with indices": ("roi_align", MAP, [BOXES, BOXES], 2),
    "columns": ("roi_align", MAP, BOXES[:, :3], 2),
    "axes": ("roi_align", MAP[0], BOXES, 2),
    "integer map": ("roi_align", MAP.long(), BOXES, 2),
    "no bins": ("roi_align", MAP, BOXES, 0),
    "sampling ratio": ("roi_align", MAP, BOXES, 2, 1.0, 10**6),
    "scale": ("precise_roi_pool", MAP, BOXES, 2, torch.nan),
    "channels": ("ps_roi_align", MAP, BOXES, 3),
    "levels": ("multiscale_roi_align", [MAP, MAP], BOXES, 2, [0.25]),
}


def _as_numpy(value):
    if isinstance(value, list):
        return [_as_numpy(item) for item in value]
    return value.numpy() if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_input_raises_what_numpy_input_does(call):
    name, *arguments = call
    with pytest.raises((ValueError, TypeError)) as expected:
        getattr(roikit, name)(*_as_numpy(arguments))
    with pytest.raises(expected.type) as raised:
        getattr(rt, name)(*arguments)
    assert str(raised.value) == str(expected.value)


@pytest.mark.parametrize(
    ("arguments", "error", "name"),
    [
        ({"output_size": 2.5}, TypeError, "output_size"),
        ({"output_size": (2, 2, 2)}, ValueError, "output_size"),
        ({"spatial_scale": "half"}, TypeError, "spatial_scale"),
        ({"input": MAP.numpy()}, TypeError, "input"),
        ({"boxes": "all"}, TypeError, "boxes"),
        ({"convention": "caffe"}, ValueError, "convention"),
        ({"dtype": "real"}, TypeError, "dtype"),
        ({"clockwise": True}, TypeError, "clockwise"),
        ({"out": MAP}, TypeError, "out"),
    ],
)
def test_a_bad_argument_is_named(arguments, error, name):
    with pytest.raises(error, match=name):
        rt.roi_align(**{"input": MAP, "boxes": BOXES, "output_size": 2} | arguments)


def test_gradients_have_the_same_bits_on_any_threads_and_in_deterministic_mode(device):
    level = torch.randn(1, 70, 16, 16, device=device, requires_grad=True)
    boxes = [proposals(2000, 16, 16, device)]
    threads = torch.get_num_threads()
    runs = []
    try:
        for count, deterministic in [(1, False), (2, False), (3, True)]:
            torch.set_num_threads(count)
            torch.use_deterministic_algorithms(deterministic)
            runs.append(with_gradients(lambda: rt.roi_align(level, boxes, 3), [level]))
    finally:
        torch.set_num_threads(threads)
    assert_close(runs[1:], [runs[0]] * 2, rtol=0, atol=0)
