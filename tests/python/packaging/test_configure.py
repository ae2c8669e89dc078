"""What CMake builds and leaves out on machines with other cards and tools, here made up."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

NVCC = """
if [ "$1" = --version ]; then echo release 12.4; else printf 'sm_%s\\n' 70 75 80 86 89 90; fi
"""


def configure(folder, *options, cards="", required=""):
    """With a CUDA 12.4 that has no libraries, and OpenCL's headers without its loader."""
    for name, text in {
        "bin/nvcc": NVCC,
        "bin/nvidia-smi": f"printf '%s\\n' {cards}",
        "include/cuda.h": "",
        "include/CL/cl.h": "",
    }.items():
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
    options = [
        f"-DCMAKE_PREFIX_PATH={folder}",
        "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON",
        "-DCMAKE_DISABLE_FIND_PACKAGE_OpenCL=ON",
        "-DROIKIT_CUDA_ARCHITECTURES=native",
        "-DROIKIT_TESTS=ON",
        *options,
    ]
    variables = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "ROIKIT_REQUIRE": required}
    return subprocess.run(
        ["cmake", "-G", "Ninja", "-S", ROOT, "-B", folder / "build", *options],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("cards", "codes"),
    [
        ("", None),
        ("6.1", None),
        ("9.0 6.1 8.6 9.0", "compute_86,sm_86,sm_90"),
        ("12.0", "compute_90"),
    ],
)
def test_cards_that_are_missing_too_old_or_too_new(tmp_path, cards, codes):
    process = configure(tmp_path, cards=cards)
    assert process.returncode == 0, process.stderr
    assert ("leaving out cuda" in process.stdout) == (codes is None)
    commands = (tmp_path / "build" / "build.ninja").read_text()
    assert set(re.findall(r" -code=(\S+)", commands)) == ({codes} if codes else set())


@pytest.mark.parametrize(
    ("part", "option"),
    [
        ("cuda", "-DROIKIT_CUDA_ARCHITECTURES=native"),
        ("opencl", "-DROIKIT_GPU=OFF"),
        ("onnxruntime", "-DROIKIT_ONNXRUNTIME=OFF"),
    ],
)
def test_a_required_part_may_not_be_left_out(tmp_path, part, option):
    process = configure(tmp_path, option, required=f"cpu,{part}")
    assert process.returncode != 0
    assert f"ROIKIT_REQUIRE names {part}, which this build leaves out" in process.stderr
