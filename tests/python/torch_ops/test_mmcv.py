"""mmcv and mmdetection after enable()."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import roikit.torch as rt

from .examples import (
    EXAMPLES,
    assert_enable_may_come_first,
    assert_taken_over,
    proposals,
    pyramid,
    roikit_calls,
    with_gradients,
    with_index,
)

mmcv = pytest.importorskip("mmcv")
# mmdet's last release refuses mmcv 2.2 by its number alone, and no earlier one has a recent build.
mmcv.__version__ = "2.1.0"
mmdet = pytest.importorskip("mmdet")

from mmcv import ops  # noqa: E402
from mmdet.models.roi_heads import SingleRoIExtractor  # noqa: E402


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("aligned", [False, True])
def test_roi_align_is_taken_over(mode, aligned):
    boxes, level = EXAMPLES["align"].inputs(requires_grad=True)
    layer = ops.RoIAlign((2, 3), 0.25, 0, mode, aligned)
    assert_taken_over(lambda: layer(level, boxes), [level], ["roi_align", "roi_align_backward"])


def test_a_function_that_was_imported_earlier_is_taken_over():
    boxes, level = EXAMPLES["align"].inputs(requires_grad=True)
    function, calls = ops.roi_align, ["roi_align", "roi_align_backward"]
    assert_taken_over(lambda: function(level, boxes, 2), [level], calls)


@pytest.mark.parametrize("clockwise", [False, True])
@pytest.mark.parametrize("aligned", [False, True])
def test_rotated_roi_align_is_taken_over(aligned, clockwise):
    boxes, level = EXAMPLES["rotated"].inputs(requires_grad=True)
    layer = ops.RoIAlignRotated((2, 3), 0.25, 2, aligned, clockwise)
    calls = ["roi_align_rotated", "roi_align_rotated_backward"]
    assert_taken_over(lambda: layer(level, boxes), [level], calls)


@pytest.mark.parametrize(
    ("layer", "function"), [(ops.RoIPool, rt.roi_pool), (ops.PrRoIPool, rt.precise_roi_pool)]
)
def test_operators_with_no_stock_cpu_kernel_run(layer, function):
    tensors = boxes, level = [tensor.requires_grad_() for tensor in EXAMPLES["pool"].inputs()]
    expected = with_gradients(lambda: function(level, boxes, 2, 0.25, convention="mmcv"), tensors)
    rt.enable()
    assert_close(with_gradients(lambda: layer(2, 0.25)(level, boxes), tensors), expected)


@pytest.mark.parametrize("switches", [(rt.enable, rt.disable), (rt.disable, rt.enable)])
def test_backward_belongs_to_the_forward_that_ran(switches):
    boxes, level = EXAMPLES["align"].inputs(requires_grad=True)

    def pool():
        switches[0]()
        result = ops.roi_align(level, boxes, 2, 0.25, 2, "max")
        switches[1]()
        return result

    stock = with_gradients(lambda: ops.roi_align(level, boxes, 2, 0.25, 2, "max"), [level])
    assert_close(with_gradients(pool, [level]), stock)


def test_a_compiled_layer_runs_on_roikit():
    boxes, level = EXAMPLES["align"].inputs(requires_grad=True)
    layer = torch.compile(ops.RoIAlign(2, 0.25), backend="eager")
    assert_taken_over(lambda: layer(level, boxes), [level], ["roi_align", "roi_align_backward"])


FUSED = ["multiscale_roi_align", "multiscale_roi_align_backward"]


def extractor_inputs(counts=(40, 60)):
    maps = pyramid()
    return maps, with_index([proposals(count, 512, 640) for count in counts])


def extractor(**layer):
    layer = {"type": "RoIAlign", "output_size": 3} | layer
    return SingleRoIExtractor(layer, 4, [4, 8, 16, 32], finest_scale=30)


@pytest.mark.parametrize(
    "layer", [{}, {"pool_mode": "max", "sampling_ratio": 2}, {"aligned": False}], ids=str
)
@pytest.mark.parametrize("levels", [1, 3, 4])
def test_the_extractor_is_fused(layer, levels):
    maps, rois = extractor_inputs()
    maps, module = maps[:levels], extractor(**layer)
    assert_taken_over(lambda: module(maps, rois), maps, FUSED)


@pytest.mark.parametrize("factor", [None, 0.7])
def test_an_extractor_of_roi_pool_gives_what_its_levels_do(factor):
    maps, rois = extractor_inputs()
    module = extractor(type="RoIPool")
    rt.enable()
    with roikit_calls() as names:
        fused = with_gradients(lambda: module(maps, rois, factor), maps)
    assert names == ["multiscale_roi_pool", "multiscale_roi_pool_backward"]
    stock_forward = SingleRoIExtractor.forward.__wrapped__
    assert_close(fused, with_gradients(lambda: stock_forward(module, maps, rois, factor), maps))


@pytest.mark.parametrize("layer", [{}, {"pool_mode": "max"}], ids=str)
@pytest.mark.parametrize("levels", [1, 4])
def test_rescaled_boxes_are_fused(layer, levels):
    maps, rois = extractor_inputs()
    maps, module = maps[:levels], extractor(**layer)
    assert_taken_over(lambda: module(maps, rois, roi_scale_factor=1.3), maps, FUSED)


def test_an_extractor_with_its_own_level_rule_is_fused():
    class RoundRobin(SingleRoIExtractor):
        def map_roi_levels(self, rois, num_levels):
            return torch.arange(len(rois)) % (num_levels + 2) - 1  # some name no level

    maps, rois = extractor_inputs()
    module = RoundRobin({"type": "RoIAlign", "output_size": 3}, 4, [4, 8, 16, 32])
    assert_taken_over(lambda: module(maps, rois), maps, FUSED)


def test_enable_may_come_before_the_import():
    script = """
import mmcv
mmcv.__version__ = "2.1.0"
from mmdet.models.roi_heads import SingleRoIExtractor
level, rois = torch.ones(1, 1, 4, 4), torch.zeros(1, 5)
SingleRoIExtractor({"type": "RoIAlign", "output_size": 1}, 1, [1])([level], rois)
mmcv.ops.roi_pool(level, rois, 1)
"""
    assert_enable_may_come_first(script, ["multiscale_roi_align", "roi_pool"])


def test_faster_r_cnn_gives_stocks_detections_and_gradients():
    from mmdet.registry import MODELS
    from mmdet.testing import demo_mm_inputs
    from mmengine import Config, init_default_scope

    init_default_scope("mmdet")
    file = Path(mmdet.__file__).parent / ".mim/configs/_base_/models/faster-rcnn_r50_fpn.py"
    config = Config.fromfile(file).model
    config.backbone.update(depth=18, base_channels=8, init_cfg=None)
    config.neck.update(in_channels=[8, 16, 32, 64], out_channels=8)
    config.rpn_head.update(in_channels=8, feat_channels=8)
    config.roi_head.bbox_roi_extractor.out_channels = 8
    config.roi_head.bbox_head.update(in_channels=8, fc_out_channels=16, num_classes=2)
    config.test_cfg.rcnn.max_per_img = 8
    model = MODELS.build(config)
    data = model.data_preprocessor(demo_mm_inputs(2, [[3, 256, 320]] * 2, num_classes=2), True)
    weights = [weight for weight in model.parameters() if weight.requires_grad]

    def run():
        torch.manual_seed(1)
        loss, _ = model.parse_losses(model.train()(**data, mode="loss"))
        with torch.no_grad():
            found = model.eval()(**data, mode="predict")[0].pred_instances
        assert len(found) == 8
        return torch.autograd.grad(loss, weights), found.bboxes, found.scores

    stock = run()
    rt.enable()
    with roikit_calls() as names:
        assert_close(run(), stock, rtol=1e-4, atol=1e-4)
    assert names == ["multiscale_roi_align"] * 2 + ["multiscale_roi_align_backward"]
