"""The manual's C function, in a program that links the C library in ONNX Runtime's wheel."""

import os
import re
import subprocess
from pathlib import Path

import onnx.parser
import onnxruntime
import pytest

HERE = Path(__file__).parent
MANUAL = HERE.parents[2] / "docs" / "onnxruntime.md"

# The map's centre is 2.5 by a standard node, 2.5 by mmcv's, and 2.5 again inside a branch.
MODEL = """
    <ir_version: 9, opset_import: ["": 16, "mmcv": 1]>
    graph (int64[1] images) => (float[1,1,1,1] y)
    <float[1,1,2,2] x = {1,2,3,4}, float[1,4] box = {0,0,2,2}, float[1,5] row = {0,0,0,2,2}> {
        standard = RoiAlign(x, box, images)
        private = mmcv.MMCVRoiAlign<aligned=1, mode="avg", output_height=1, output_width=1,
                                    sampling_ratio=1, spatial_scale=1.0>(x, row)
        later = Cast<to=9>(images)
        branch = If(later) <
            then_branch = one () => (float[1,1,1,1] a) { a = RoiAlign<mode="max">(x, box, images) },
            else_branch = two () => (float[1,1,1,1] a) { a = RoiAlign(x, box, images) }>
        y = Sum(standard, private, branch)
    }"""


def test_manuals_c_function(library, tmp_path):
    if "ONNXRUNTIME_ROOT" not in os.environ:
        pytest.skip("ONNXRUNTIME_ROOT does not name ONNX Runtime's C headers")
    root = Path(os.environ["ONNXRUNTIME_ROOT"]).absolute()
    snippet, program, model = (tmp_path / name for name in ("manual.c", "program", "model.onnx"))
    snippet.write_text(re.search(r"```c\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    onnx.save(onnx.parser.parse_model(MODEL), model)
    headers = next(root.rglob("onnxruntime_c_api.h")).parent
    compiler = ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-isystem", headers]
    runtime = tmp_path / "libonnxruntime.so.1"
    runtime.symlink_to(next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")))
    libraries = [runtime, f"-Wl,-rpath,{tmp_path}"]
    subprocess.run([*compiler, HERE / "from_c.c", snippet, "-o", program, *libraries], check=True)

    def run(image):
        result = subprocess.run([program, library, model, image], capture_output=True, text=True)
        return result.returncode, result.stdout

    assert run("0") == (0, "7.5\n")
    code, message = run("1")
    assert code == 1
    assert "roikit" in message
