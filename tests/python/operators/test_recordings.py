"""roikit and the reference against outputs and gradients recorded from the real frameworks."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from .calls import Call
from .checks import Expected
from .recordings import plan
from .recordings.frameworks import exchange
from .variants import variant

FOLDER = Path(__file__).parent / "recordings"
FILES = {name: exchange.load(FOLDER / f"{name}.npz")[1] for name in plan.FRAMEWORKS}
RECORDINGS = {item["name"]: item for recordings in FILES.values() for item in recordings}


@cache
def recorded(name):
    """The recording, less the accidents that docs/conventions.md lists."""
    item = RECORDINGS[name]
    kind = variant(item["operator"], **item["options"])
    call = Call(kind, item["maps"], item["boxes"], tuple(item["bins"]))
    call.grad = item["grad"]
    expected = Expected(call, roundings=2)
    expected.output = item["output"].astype(np.float64)
    expected.map_gradients = item.get("map_gradients")
    expected.box_gradient = item.get("box_gradient")
    if kind.mode == "nearest":
        expected.box_gradient = np.zeros_like(item["box_gradient"])
    if kind.operator == "roi_align" and kind.convention in ("openvino", "tvm", "mnn"):
        adaptive = kind.options["sampling_ratio"] is None and kind.options.get("aligned", False)
        expected.output[adaptive & np.any(call.boxes[:, 1:3] == call.boxes[:, 3:], axis=1)] = 0
    return expected


@pytest.mark.parametrize("name", RECORDINGS)
def test_roikit_gives_the_recorded_numbers(name, backend):
    expected = recorded(name)
    expected.check("forward", backend)
    if expected.map_gradients is not None:
        expected.check("backward", backend)
    if expected.box_gradient is not None:
        expected.check("box_backward", backend)


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_reference_gives_the_recorded_numbers(name):
    expected = recorded(name)
    computed = Expected(expected.call)
    expected.check_output(computed.output)
    if expected.map_gradients is not None:
        expected.check_map_gradients(computed.map_gradients)
    if expected.box_gradient is not None:
        expected.check_box_gradient(computed.box_gradient)


@pytest.mark.parametrize("framework", plan.FRAMEWORKS)
def test_every_variant_that_a_framework_has_is_recorded(framework):
    planned = [plan.name_of(*pair) for pair in plan.pairs_for(framework)]
    assert [item["name"] for item in FILES[framework]] == planned


@pytest.mark.parametrize("framework", plan.FRAMEWORKS)
def test_the_docs_name_the_recorded_version(framework):
    version, _ = exchange.load(FOLDER / f"{framework}.npz")
    assert version in (FOLDER.parents[3] / "docs/conventions.md").read_text(encoding="utf-8")
