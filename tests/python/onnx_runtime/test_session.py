"""roikit.onnx.InferenceSession's arguments."""

import inspect
import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import roikit.onnx
from roikit.onnx import PROVIDER, InferenceSession

from .sessions import LEVELS, RAMP, align_feed, kernels, one_node, options

CPU, AZURE = "CPUExecutionProvider", "AzureExecutionProvider"
FEED = align_feed(RAMP, [[0, 1, 1, 3, 3]])
MODEL = one_node("RoiAlign", FEED).SerializeToString()

pytestmark = pytest.mark.filterwarnings("error")


def assert_runs_on_roikit(session):
    assert kernels(session) == [["RoiAlign"]]
    assert session.run(None, FEED)[0].item() == 16.5


def test_has_onnxruntimes_arguments():
    def arguments(session_type):
        return [(p.name, p.default) for p in inspect.signature(session_type).parameters.values()]

    assert arguments(InferenceSession) == arguments(onnxruntime.InferenceSession)


@pytest.mark.parametrize(
    ("given", "settings", "expected"),
    [
        (None, None, [PROVIDER, CPU]),
        ([CPU], None, [PROVIDER, CPU]),
        ([AZURE], None, [AZURE, PROVIDER, CPU]),
        ((AZURE, CPU), [{}, {}], [AZURE, PROVIDER, CPU]),
        ([(CPU, {}), AZURE], None, [PROVIDER, CPU, AZURE]),
        ([AZURE, CPU, PROVIDER], [{}, {}, {}], [AZURE, PROVIDER, CPU]),
        ([PROVIDER, AZURE, CPU], None, [PROVIDER, AZURE, CPU]),
    ],
)
def test_provider_order(given, settings, expected):
    session = InferenceSession(MODEL, options(), given, settings)
    assert session.get_providers() == expected
    session = InferenceSession(MODEL, options())
    session.set_providers(given, settings)
    assert session.get_providers() == expected
    assert_runs_on_roikit(session)


def test_options_stay_with_their_providers():
    given = [AZURE, CPU], [{"a": 1}, {"b": 2}]
    expected = [AZURE, PROVIDER, CPU], [{"a": 1}, {"threads": 3}, {"b": 2}]
    assert roikit.onnx._with_provider(*given, options(threads=3)) == expected
    assert given == ([AZURE, CPU], [{"a": 1}, {"b": 2}])


@pytest.mark.parametrize("threads", ["-1", "two", "2.5", "", "9" * 30])
def test_bad_thread_count(threads):
    with pytest.raises(RuntimeError, match="threads must be a count"):
        InferenceSession(MODEL, options(), [(PROVIDER, {"threads": threads})], enable_fallback=0)


def test_starts_no_threads_of_its_own():
    feed = align_feed(np.ones((1, 64, 32, 32), np.float32), [[0, 1, 1, 30, 30]] * 2000)
    session = InferenceSession(MODEL, options(threads=4))
    before = set(os.listdir("/proc/self/task"))
    session.run(None, feed)
    assert set(os.listdir("/proc/self/task")) <= before


def test_bad_arguments_get_onnxruntimes_errors():
    with pytest.raises(ValueError, match="same length"):
        InferenceSession(MODEL, None, [CPU], [{}, {}], enable_fallback=0)
    with pytest.raises(TypeError, match="Unable to load"):
        InferenceSession(7)


def test_providers_held_by_the_options():
    held = options()
    cpu = [device for device in onnxruntime.get_ep_devices() if device.ep_name == CPU]
    held.add_provider_for_devices(cpu, {})
    for _ in range(2):
        session = InferenceSession(MODEL, held)
        assert session.get_providers() == [PROVIDER, CPU]
        assert_runs_on_roikit(session)


def test_stays_when_another_provider_fails():
    with pytest.warns(UserWarning, match="not in available provider names"):
        session = InferenceSession(MODEL, options(), ["MissingExecutionProvider", CPU])
    assert_runs_on_roikit(session)


def test_logs_nothing(capfd):
    InferenceSession(one_node("Neg", {"x": RAMP}).SerializeToString())
    assert capfd.readouterr() == ("", "")


def test_file_is_untouched(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(MODEL)
    assert_runs_on_roikit(InferenceSession(path, options()))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == MODEL


def test_saved_graph_holds_standard_nodes(tmp_path):
    saving = options(LEVELS.ORT_ENABLE_BASIC)
    saving.optimized_model_filepath = path = str(tmp_path / "optimized.onnx")
    assert_runs_on_roikit(InferenceSession(MODEL, saving))
    assert saving.optimized_model_filepath == path
    assert [node.op_type for node in onnx.load(path).graph.node] == ["RoiAlign"]


def test_takes_nothing_while_kernels_are_being_stored(tmp_path):
    storing = options()
    storing.add_session_config_entry("ep.context_enable", "1")
    storing.add_session_config_entry("ep.context_file_path", str(tmp_path / "context.onnx"))
    assert kernels(InferenceSession(MODEL, storing)) == []


def test_profile_shows_the_provider(tmp_path):
    profiling = options()
    profiling.enable_profiling = True
    profiling.profile_file_prefix = str(tmp_path / "profile")
    session = InferenceSession(MODEL, profiling)
    session.run(None, FEED)
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["args"]["provider"] for event in events if event["cat"] == "Node"] == [PROVIDER]


def test_model_without_roi_nodes_keeps_its_graph(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 16]>
        graph (float[1,16,8,8] x) => (float[1,16,8,8] y) {
            shape = Constant<value = int64[4] {16,16,1,1}>()
            weights = ConstantOfShape<value = float[1] {0.25}>(shape)
            a = Conv(x, weights)
            y = Relu(a)
        }""").SerializeToString()
    InferenceSession(model)  # registers the provider
    graphs = []
    for providers in ([CPU], [PROVIDER, CPU]):
        saving = options()
        saving.optimized_model_filepath = str(tmp_path / "optimized.onnx")
        session = onnxruntime.InferenceSession(model, saving, providers)
        assert session.get_providers() == providers
        np.testing.assert_array_equal(session.run(None, {"x": np.ones((1, 16, 8, 8), "f")})[0], 4)
        graphs.append(onnx.load(saving.optimized_model_filepath).graph)
    assert graphs[0] == graphs[1]


def test_old_onnxruntime(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.24.4")
    with pytest.raises(RuntimeError, match=r"needs ONNX Runtime 1\.25 or later, not 1\.24\.4"):
        InferenceSession(MODEL)


def test_build_without_the_provider(monkeypatch, tmp_path):
    monkeypatch.setattr(roikit._core, "__file__", str(tmp_path / "_core.so"))
    with pytest.raises(RuntimeError, match="onnxruntime-cpp"):
        roikit.onnx.library_path()
