"""First and second derivatives, for the maps and the boxes, also under torch.func."""

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close

import roikit.torch as rt

from .examples import EXAMPLES

every_example = pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
MOVABLE = {name: example for name, example in EXAMPLES.items() if example.box_gradients}


@every_example
def test_gradcheck(example, device):
    inputs = example.inputs(device, torch.float64, requires_grad=True)
    assert gradcheck(example, inputs, fast_mode=device == "cuda", check_batched_grad=True)


@every_example
def test_gradgradcheck(example, device):
    inputs = example.inputs(device, torch.float64, requires_grad=True)
    assert gradgradcheck(example, inputs, fast_mode=True)


def _moving(example, device="cpu"):
    """The example as a function of the boxes' coordinates and the maps, and those."""
    boxes, *maps = example.inputs(device, torch.float64, requires_grad=True)

    def function(coordinates, *maps):
        return example(torch.cat([boxes[:, :1], coordinates], 1), *maps)

    return function, boxes[:, 1:].clone().requires_grad_(), maps


@pytest.mark.parametrize("example", MOVABLE.values(), ids=MOVABLE)
def test_box_gradients(example, device):
    function, coordinates, maps = _moving(example, device)
    assert gradcheck(lambda coordinates: function(coordinates, *maps), [coordinates])


@pytest.mark.parametrize("example", MOVABLE.values(), ids=MOVABLE)
def test_the_gradient_of_the_maps_has_a_derivative_for_the_boxes(example):
    function, coordinates, maps = _moving(example)
    grad = torch.randn_like(function(coordinates, *maps))

    def map_gradients(coordinates):
        return torch.autograd.grad(function(coordinates, *maps), maps, grad, create_graph=True)

    assert gradcheck(map_gradients, [coordinates], fast_mode=True)


def test_the_gradient_of_the_boxes_refuses_a_derivative():
    function, coordinates, maps = _moving(EXAMPLES["precise"])
    (grad,) = torch.autograd.grad(
        function(coordinates, *maps).sum(), coordinates, create_graph=True
    )
    with pytest.raises(NotImplementedError, match="gradient of the boxes"):
        grad.sum().backward()


def test_box_gradients_reach_lists_and_packed_boxes():
    table, level = EXAMPLES["precise"].inputs()
    table = table[[1, 0, 2]].requires_grad_()

    def gradient(boxes):
        return torch.autograd.grad(rt.precise_roi_pool(level, boxes, 2, 0.25).sum(), table)[0]

    expected = gradient(table)
    assert expected[:, 1:].all()
    assert torch.equal(gradient([table[:1, 1:], table[1:, 1:]]), expected)
    packed = torch.nn.functional.pad(table, (0, 3)).view(3, 2, 1, 1, 4)
    assert torch.equal(gradient(packed), expected)


def test_roi_align_gives_the_boxes_a_gradient_only_on_request():
    boxes, level = EXAMPLES["align"].inputs(requires_grad=True)
    rt.roi_align(level, boxes.requires_grad_(), 2).sum().backward()
    assert boxes.grad is None
    with pytest.raises(ValueError, match="box_gradients"):
        rt.roi_align(level, boxes, 2, mode="max", box_gradients=True)


def test_the_maps_are_not_kept_for_a_linear_backward():
    boxes, level = EXAMPLES["align"].inputs(requires_grad=True)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.shape) or t, lambda t: t):
        rt.roi_align(level, boxes, 2)
    assert kept == [boxes.shape]


def test_forward_mode_is_refused():
    boxes, level = EXAMPLES["align"].inputs()
    with pytest.raises(NotImplementedError, match="forward mode"):
        torch.func.jvp(lambda level: rt.roi_align(level, boxes, 2), (level,), (level,))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        rt.roi_align(forward_ad.make_dual(level, level), boxes, 2)


@every_example
@pytest.mark.parametrize("over", ["maps", "boxes", "both"])
def test_vmap(example, over):
    boxes, *maps = example.inputs()
    samples = [[boxes, *maps], [boxes.flip(0), *example.inputs()[1:]]]
    dims = [None if over == "maps" else 0] + [None if over == "boxes" else -1] * len(maps)
    samples[1] = [old if dim is None else new for dim, old, new in zip(dims, *samples, strict=True)]
    batched = [
        pair[0] if dim is None else torch.stack(pair, dim)
        for dim, *pair in zip(dims, *samples, strict=True)
    ]
    expected = torch.stack([example(*sample) for sample in samples])
    assert_close(torch.vmap(example, tuple(dims))(*batched), expected)


def test_vmap_over_no_samples():
    boxes, level = EXAMPLES["align"].inputs()
    result = torch.vmap(lambda level: rt.roi_align(level, boxes, 2))(
        level.expand(0, -1, -1, -1, -1)
    )
    assert result.shape == (0, 3, 3, 2, 2)


@pytest.mark.parametrize("name", ["align", "pool", "align-max", "crop"])
def test_per_sample_gradients(name, device):
    example = EXAMPLES[name]
    boxes, level = example.inputs(device)
    samples = torch.stack([level, level.flip(0)]).requires_grad_()

    def loss(level):
        return example(boxes, level).square().sum()

    (expected,) = torch.autograd.grad(loss(samples[0]) + loss(samples[1]), samples)
    assert_close(torch.vmap(torch.func.grad(loss))(samples), expected)
    assert_close(torch.func.grad(lambda x: torch.vmap(loss)(x).sum())(samples), expected)


@pytest.mark.parametrize("name", ["align", "pool-pyramid", "align-max"])
def test_vectorized_hessian(name):
    boxes, level, *others = EXAMPLES[name].inputs(dtype=torch.float64)

    def loss(gains):
        return EXAMPLES[name](boxes, level * gains, *others).square().sum()

    gains = torch.ones(3, 1, 1, dtype=torch.float64)
    hessian = torch.autograd.functional.hessian
    assert_close(hessian(loss, gains, vectorize=True), hessian(loss, gains))


def test_nested_grad():
    boxes, level = EXAMPLES["align"].inputs(dtype=torch.float64)

    def loss(factor):
        return rt.roi_align(level * factor, boxes, 2, 0.25).square().sum()

    one = torch.ones((), dtype=torch.float64)
    assert_close(torch.func.grad(torch.func.grad(loss))(one), 2 * loss(one))
