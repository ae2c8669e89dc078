"""Random calls against torchvision itself: outputs, indices and gradients."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from . import boxes
from .backends import PRESENT
from .cases import AWKWARD, EDGES, GRAZING, THRESHOLDS, Problem
from .checks import Expected
from .layouts import NCHW, NHWC
from .strategies import scenes
from .variants import variant

torch = pytest.importorskip("torch")
ops = pytest.importorskip("torchvision.ops")

KINDS = [
    variant("roi_align"),
    variant("roi_align", aligned=True),
    variant("roi_pool"),
    variant("ps_roi_align"),
    variant("ps_roi_pool"),
    variant("multiscale_roi_align"),
    variant("multiscale_roi_align", canonical_scale=100, canonical_level=3),
]


def without_accidents(call):
    """Leaves out what docs/conventions.md lists as torchvision's accidents."""
    kind, rows = call.variant, call.boxes
    shifted = kind.options.get("aligned") or kind.operator == "ps_roi_align"
    if shifted and not call.options["sampling_ratio"]:
        scaled = rows[:, 1:] * call.real.type(call.options["spatial_scale"]) - 0.5
        rows = rows[np.all(scaled[:, 2:] > scaled[:, :2], axis=1)]
    # The module takes a list of boxes for each image.
    call = replace(call, boxes=rows[np.argsort(rows[:, 0], kind="stable")])
    if kind.operator == "ps_roi_pool":
        near_edge = np.array(call.maps[0].shape[:1:-1]) - 3
        far = np.maximum(call.boxes[:, 1:3], call.boxes[:, 3:]) * call.options["spatial_scale"]
        call.grad[np.any(far > near_edge, axis=1)] = 0
    return call


def run_torchvision(call, maps, rows):
    options = call.variant.options | call.options
    if call.variant.is_align:
        options["sampling_ratio"] = options["sampling_ratio"] or -1
    if not call.variant.is_pyramid:
        return getattr(ops, call.variant.operator)(maps[0], rows, call.bins, **options)
    scales, names = options.pop("spatial_scales"), list(map(str, range(len(maps))))
    pooler = ops.MultiScaleRoIAlign(names, call.bins, **options)
    # The scales that it would infer are wrong for maps of a few pixels.
    levels = -np.log2([scales[0], scales[-1]]).astype(int)
    pooler.scales = list(scales)
    pooler.map_levels = ops.poolers.LevelMapper(
        *levels.tolist(), pooler.canonical_scale, pooler.canonical_level
    )
    lists = [rows[rows[:, 0] == image, 1:] for image in range(len(maps[0]))]
    return pooler(dict(zip(names, maps, strict=True)), lists, [(1, 1)])


def compare(problem, layout=NCHW):
    call = without_accidents(problem.call())
    maps = [torch.tensor(features, requires_grad=True) for features in call.maps]
    rows = torch.tensor(call.boxes)
    output = run_torchvision(call, maps, rows)
    totals = torch.autograd.grad(output, maps, torch.tensor(call.grad), materialize_grads=True)

    expected, computed = Expected(call, roundings=2), Expected(call)
    expected.output = output.detach().numpy().astype(np.float64)
    expected.map_gradients = [total.numpy() for total in totals]
    if call.variant.has_indices:
        arguments = (maps[0].detach(), rows, call.options["spatial_scale"], *call.bins)
        expected.indices = torch.ops.torchvision.roi_pool(*arguments)[1].numpy()

    expected.check_output(computed.output)
    expected.check_map_gradients(computed.map_gradients)
    for backend in PRESENT:
        for stage in ("indices" if call.variant.has_indices else "forward", "backward"):
            expected.check(stage, backend, layout)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(
    scene=scenes,
    dtype=st.sampled_from(["float32", "float64"]),
    layout=st.sampled_from([NCHW, NHWC]),
)
def test_random_calls(kind, scene, dtype, layout):
    compare(Problem(kind, replace(scene, draw=boxes.scattered, count=12), dtype), layout)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_borders_edges_and_thresholds(kind):
    special = [THRESHOLDS] if kind.is_pyramid else [GRAZING] if kind.is_align else EDGES
    for scene in [AWKWARD, replace(AWKWARD, ratio=2), *special]:
        compare(Problem(kind, scene))
