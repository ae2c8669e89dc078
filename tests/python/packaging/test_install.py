"""Installs the package as users do and runs it outside the checkout, and tries a fresh clone.

These tests need a package index and take minutes. Set WHEEL to the path of a wheel to test that
one; otherwise it is built from the source package.
"""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

# The wheel's build covers the GPU back ends; the other builds leave them out to save time.
CPU_ONLY = "-DROIKIT_GPU=OFF"

MAIN_JOB = """
import importlib.metadata, sys
import numpy as np
import roikit

assert roikit.__file__.startswith(sys.prefix), roikit.__file__
assert roikit.info()["version"] == importlib.metadata.version("roikit")
ramp = (10 * np.arange(8)[:, None] + np.arange(8)).astype(np.float32)[None, None]
boxes = [[0, 4, 4, 12, 12]]
patches = roikit.multiscale_roi_align([ramp, -ramp], boxes, 2, [1 / 4, 1 / 8], 1, True)
print(patches.ravel().tolist())
"""

needs_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")


def run(*command, cwd=None, **variables):
    ours = ("PYTHONPATH", "MAKEFLAGS")
    environment = {key: value for key, value in os.environ.items() if key not in ours}
    process = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout.strip()


def install_and_run(folder, *requirement, **variables):
    run(sys.executable, "-m", "venv", folder)
    python = folder / "bin" / "python"
    run(python, "-m", "pip", "install", *requirement, cwd=folder, **variables)
    assert run(python, "-I", "-c", MAIN_JOB, cwd=folder, **variables) == "[11.0, 12.0, 21.0, 22.0]"


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, ROOT, cwd=folder)
    (path,) = folder.iterdir()
    return path


@pytest.fixture(scope="module")
def wheel(request, tmp_path_factory):
    if "WHEEL" in os.environ:
        return Path(os.environ["WHEEL"]).resolve()
    folder = tmp_path_factory.mktemp("wheel")
    source = request.getfixturevalue("sdist")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", source, cwd=folder)
    (path,) = folder.iterdir()
    return path


def test_the_wheel_needs_no_compiler(wheel, tmp_path):
    install_and_run(tmp_path, "--only-binary=:all:", wheel, PATH=str(tmp_path / "bin"))


def test_the_wheel_is_typed_serves_every_python_and_holds_only_the_package(wheel):
    assert "-cp311-abi3-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {"roikit/_core.abi3.so", "roikit/_core.pyi", "roikit/py.typed"} <= names
    assert any(name.endswith("licenses/LICENSE") for name in names)
    assert all(name.startswith(("roikit/", "roikit-", "roikit.libs/")) for name in names)
    assert not any(name.endswith((".pyc", ".a", ".c", ".h")) for name in names)


@pytest.mark.skipif("WHEEL" not in os.environ, reason="only `make wheel` requires every part")
def test_the_release_holds_every_part(wheel, tmp_path):
    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    script = "import roikit; print(roikit.__file__, *roikit.info()['built'])"
    found = run(sys.executable, "-c", script, cwd=tmp_path)
    assert found == f"{tmp_path / 'roikit' / '__init__.py'} cpu cuda opencl"
    # Code from a newer toolkit, such as the machine's own, would not load on a CUDA 12 driver.
    assert b"for CUDA 12 or later" in (tmp_path / "roikit" / "_core.abi3.so").read_bytes()
    exports = {
        "_core.abi3.so": ["PyInit__core"],
        "libroikit_onnxruntime.so": ["CreateEpFactories", "RegisterCustomOps", "ReleaseEpFactory"],
    }
    for name, symbols in exports.items():
        listed = run("nm", "-D", "--defined-only", "-j", tmp_path / "roikit" / name)
        assert listed.split() == symbols


def test_the_source_package(sdist, tmp_path):
    with tarfile.open(sdist) as archive:
        assert not any(name.endswith((".so", ".o", ".pyc")) for name in archive.getnames())
    install_and_run(tmp_path, sdist, CMAKE_ARGS=CPU_ONLY)


@needs_git
def test_a_git_url(tmp_path):
    install_and_run(tmp_path, f"git+{ROOT.as_uri()}", CMAKE_ARGS=CPU_ONLY)


@needs_git
def test_make_demo_on_a_fresh_clone(tmp_path):
    run("git", "clone", ROOT, tmp_path)
    assert "The results agree." in run("make", "demo", cwd=tmp_path)
    assert (tmp_path / "demo.png").exists()
    assert run("git", "status", "--porcelain", cwd=tmp_path) == ""
