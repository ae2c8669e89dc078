"""roikit.torch beside torchvision, and torchvision after enable()."""

import io
import warnings

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

import roikit.torch as rt

from .examples import (
    assert_enable_may_come_first,
    assert_taken_over,
    proposals,
    pyramid,
    roikit_calls,
    with_gradients,
    with_index,
)

ops = pytest.importorskip("torchvision.ops")

# The arguments after the output size and the scale.
OPERATORS = {"roi_align": (2, True), "roi_pool": (), "ps_roi_align": (-1,), "ps_roi_pool": ()}
every_operator = pytest.mark.parametrize("name", OPERATORS)
FUSED = ["multiscale_roi_align", "multiscale_roi_align_backward"]
deprecated_jit = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")


def inputs(device="cpu"):
    # Stock ps_roi_pool's gradient is wrong at the far edges, so the boxes keep clear of them.
    boxes = [proposals(count, 50, 70, device) for count in (9, 14)]
    return torch.randn(2, 12, 16, 20).to(device).requires_grad_(), with_index(boxes)


def pooler_inputs(device="cpu", counts=(30, 50)):
    levels = {str(number): level for number, level in enumerate(pyramid(device))}
    return levels, [proposals(count, 500, 640, device) for count in counts], [(500, 640)] * 2


def stock_pooler(**options):
    return ops.MultiScaleRoIAlign(["0", "1", "2", "3"], 3, 2, **options)


@every_operator
@pytest.mark.parametrize("defaults", [False, True])
def test_changing_the_import_changes_no_result(name, defaults):
    level, boxes = inputs()
    arguments = (
        (boxes / torch.tensor([1, 4, 4, 4, 4]), 2)
        if defaults
        else (boxes, (2, 3), 0.25, *OPERATORS[name])
    )
    expected = with_gradients(lambda: getattr(ops, name)(level, *arguments), [level])
    assert_close(with_gradients(lambda: getattr(rt, name)(level, *arguments), [level]), expected)


@pytest.mark.parametrize("names", [["0", "1", "2", "3"], ["2"], ["3", "1"]], ids="".join)
def test_our_pooler_is_torchvisions(names, device):
    levels, *rest = pooler_inputs(device)
    results = [
        with_gradients(lambda: pooler(levels, *rest), [levels[name] for name in names])  # noqa: B023
        for pooler in (
            kind(names, 3, 2, canonical_scale=100, canonical_level=3)
            for kind in (rt.MultiScaleRoIAlign, ops.MultiScaleRoIAlign)
        )
    ]
    assert_close(*results, rtol=1e-4, atol=1e-4)


@every_operator
@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last], ids=str)
def test_operators_are_taken_over(name, form, device):
    level, boxes = inputs(device)
    level = level.to(memory_format=form)
    assert_taken_over(
        lambda: getattr(ops, name)(level, boxes, (2, 3), 0.25, *OPERATORS[name]),
        [level],
        [name, f"{name}_backward"],
    )


@every_operator
@pytest.mark.parametrize("lists", [1, 2])
def test_a_function_that_was_imported_earlier_takes_lists_and_keywords(name, lists):
    level, boxes = inputs()
    function, boxes = getattr(ops, name), [boxes[:9, 1:], boxes[9:, 1:]][:lists]
    assert_taken_over(
        lambda: function(boxes=boxes, input=level, output_size=[2, 3], spatial_scale=0.25),
        [level],
        [name, f"{name}_backward"],
    )


def test_what_torchvision_refuses_stays_refused():
    level, boxes = inputs()
    rt.enable()
    with pytest.raises(AssertionError, match="shape is not correct"):
        ops.roi_align(level[:1], boxes[:, 1:], 2)
    with pytest.raises(TypeError, match="aligned"):
        ops.roi_pool(level, boxes, 2, aligned=True)


@pytest.mark.parametrize("tracer", ["compile", "fx"])
def test_a_layer_may_be_traced_before_and_after_each_switch(tracer):
    torch.compiler.reset()
    level, boxes = inputs()
    layer = ops.RoIAlign(2, 0.25, 2)
    stock = layer(level, boxes)
    compiled = torch.compile(layer, fullgraph=True, backend="eager")
    for switch in (rt.disable, rt.enable, rt.disable):
        switch()
        traced = compiled if tracer == "compile" else torch.fx.symbolic_trace(layer)
        traced(level, boxes)
        with roikit_calls() as names:
            assert_close(traced(level, boxes), stock, rtol=1e-4, atol=1e-4)
        assert names == ["roi_align"] * rt.is_enabled()


@every_operator
def test_second_results_and_backward_kernels(name, device):
    """Compiled code calls these, with no autograd in between."""
    level, boxes = inputs(device)
    sizes, sampling = (0.25, 2, 3), OPERATORS[name]

    def both_passes():
        results = getattr(torch.ops.torchvision, name)(level, boxes, *sizes, *sampling)
        backward = getattr(torch.ops.torchvision, f"_{name}_backward")
        if name == "roi_align":
            return results, backward(results, boxes, *sizes, *level.shape, *sampling)
        return *results, backward(results[0], boxes, results[1], *sizes, *sampling, *level.shape)

    with torch.inference_mode():
        stock = both_passes()
        rt.enable()
        with roikit_calls() as names:
            both_passes()
        assert names == [name, f"{name}_backward"]
        assert_close(both_passes(), stock, rtol=1e-4, atol=1e-4, check_stride=True)


@pytest.mark.parametrize("counts", [(30, 50), (0, 3), (0, 0)], ids=str)
@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last], ids=str)
def test_the_pooler_is_fused(counts, form, device):
    levels, *rest = pooler_inputs(device, counts)
    levels = {name: level.to(memory_format=form) for name, level in levels.items()}
    pooler = stock_pooler(canonical_scale=150)
    assert_taken_over(lambda: pooler(levels, *rest), list(levels.values()), FUSED)


@pytest.mark.parametrize("change", ["fewer lists than images", "adjusted mapper"])
def test_a_pooler_that_cannot_be_fused_goes_level_by_level(change):
    levels, boxes, shapes = pooler_inputs()
    pooler = stock_pooler()
    pooler(levels, boxes, shapes)
    if change == "adjusted mapper":
        pooler.map_levels.k_min = 1
    else:
        boxes = boxes[:1]
    calls = ["roi_align"] * 4 + ["roi_align_backward"] * 4
    assert_taken_over(lambda: pooler(levels, boxes, shapes), list(levels.values()), calls)


@pytest.mark.parametrize("arguments", [(1, 0.25, 1025), (2, -0.25, 2), (2, 0.0, 2)], ids=str)
def test_a_call_that_is_not_covered_goes_to_the_stock_kernel(arguments):
    level, boxes = inputs()
    level = level[:, :1]
    assert_taken_over(lambda: ops.roi_align(level, boxes[:1], *arguments), [level], [], tolerance=0)


def test_autocast_keeps_half_maps(device):
    level, boxes = inputs(device)
    level = level.bfloat16()

    def pool():
        with torch.autocast(device, torch.bfloat16):
            return ops.roi_align(level, boxes, 3, 0.25)

    assert_taken_over(pool, [level], ["roi_align", "roi_align_backward"], tolerance=1e-2)
    with torch.autograd.profiler.profile() as profile:
        pool()
    assert "aten::_to_copy" not in {event.name for event in profile.function_events}


@every_operator
def test_deterministic_mode_runs_the_same_kernels(name, device):
    level, boxes = inputs(device)
    rt.enable()

    def run():
        return with_gradients(lambda: getattr(ops, name)(level, boxes, 2, 0.25), [level])

    usual = run()
    torch.use_deterministic_algorithms(True)
    with roikit_calls() as names:
        assert_close(run(), usual, rtol=0, atol=0)
    assert names == [name, f"{name}_backward"]


@every_operator
def test_traced_gpu_calls_skip_stock_autograd_only_in_deterministic_mode(name):
    """Fake tensors need no device."""
    rt.enable()
    for deterministic, expected in [(False, []), (True, [name])]:
        torch.use_deterministic_algorithms(deterministic)
        with FakeTensorMode(), roikit_calls() as names:
            level, boxes = (torch.empty(size, device="cuda") for size in [(1, 4, 8, 8), (2, 5)])
            getattr(ops, name)(level, boxes, 2)
        assert sorted(set(names)) == expected


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_quantized_tensors():
    level, boxes = inputs()
    level = torch.quantize_per_tensor(level[:1].detach(), 0.05, 120, torch.quint8)
    boxes = torch.quantize_per_tensor(boxes[:9], 0.5, 3, torch.quint8)
    stock = ops.roi_align(level, boxes, 3, 0.25)
    rt.enable()
    with roikit_calls() as names:
        results = [library.roi_align(level, boxes, 3, 0.25) for library in (ops, rt)]
    assert names == ["roi_align"] * 2
    for result in results:
        assert (result.dtype, result.q_scale(), result.q_zero_point()) == (torch.quint8, 0.05, 120)
        assert_close(result.int_repr(), stock.int_repr(), rtol=0, atol=1)


@every_operator
@pytest.mark.parametrize("row", [[10**6, 1, 1, 3, 3], [0, 1, torch.nan, 3, 3]], ids=str)
def test_a_bad_box_raises(name, row):
    level, boxes = inputs()
    boxes[4] = torch.tensor(row)
    rt.enable()
    with pytest.raises(ValueError, match="row 4"):
        getattr(ops, name)(level, boxes, 2)


def test_enable_and_disable_may_be_repeated():
    level, boxes = inputs()
    stock, code = ops.poolers._multiscale_roi_align, ops.roi_align.__code__
    for _ in range(2):
        with warnings.catch_warnings(action="error"):
            rt.enable()
            rt.enable()
        assert rt.is_enabled()
        pending = ops.roi_align(level, boxes, 2)
        rt.disable()
        with roikit_calls() as names:
            ops.roi_align(level, boxes, 2)
            pending.sum().backward()
        assert names == ["roi_align_backward"]
        assert ops.poolers._multiscale_roi_align is stock
        assert ops.roi_align.__code__ is code
        assert not rt.is_enabled()
        rt.disable()


def test_enable_may_come_before_the_import():
    script = """
from torchvision.ops import roi_align
roi_align(torch.ones(1, 1, 4, 4), torch.zeros(1, 5), 1)
"""
    assert_enable_may_come_first(script, ["roi_align"])


def test_the_stock_pooler_compiles_to_one_graph(device):
    torch.compiler.reset()
    levels, *rest = pooler_inputs(device)
    pooler, maps = stock_pooler(), list(levels.values())
    stock = with_gradients(lambda: pooler(levels, *rest), maps)
    rt.enable()
    compiled = torch.compile(pooler, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(levels, *rest)
    with roikit_calls() as names:
        result = with_gradients(lambda: compiled(levels, *rest), maps)
    assert names == FUSED
    assert_close(result, stock, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("deterministic", [False, True])
def test_compiled_operators_run_on_roikit(deterministic, device):
    torch.compiler.reset()
    level, boxes = inputs(device)
    stock = with_gradients(lambda: ops.roi_align(level, boxes, 2, 0.25), [level])
    rt.enable()
    torch.use_deterministic_algorithms(deterministic)
    compiled = torch.compile(ops.roi_align, fullgraph=True, backend="aot_eager")
    with_gradients(lambda: compiled(level, boxes, 2, 0.25), [level])
    with roikit_calls() as names:
        result = with_gradients(lambda: compiled(level, boxes, 2, 0.25), [level])
    assert names == ["roi_align", "roi_align_backward"]
    assert_close(result, stock, rtol=1e-4, atol=1e-4)


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pooler = stock_pooler()

    def forward(self, levels: dict[str, torch.Tensor], boxes: list[torch.Tensor]):
        return self.pooler(levels, boxes, [(500, 640)])


@deprecated_jit
@pytest.mark.parametrize("route", ["script", "trace", "export"])
def test_saved_models_run_on_roikit_and_do_not_need_it(route):
    if route != "export" and not hasattr(torch.jit, route):
        pytest.skip("this PyTorch has no TorchScript")
    levels, boxes, _ = pooler_inputs()
    head = Head()
    stock = head(levels, boxes)
    rt.enable()
    if route == "export":
        program = torch.export.export(head, (levels, boxes))
        saved, code = program.module(), str(program.run_decompositions().graph)
    else:
        file = io.BytesIO()
        made = (
            torch.jit.script(head) if route == "script" else torch.jit.trace(head, (levels, boxes))
        )
        torch.jit.save(made, file)
        saved = torch.jit.load(io.BytesIO(file.getvalue()))
        code = str(saved.inlined_graph)
    assert "roikit::" not in code
    assert "ops.roikit" not in code
    with roikit_calls() as names:
        assert_close(saved(levels, boxes), stock, rtol=1e-4, atol=1e-4)
    assert names == ["roi_align"] * 4
