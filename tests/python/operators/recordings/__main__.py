"""Records each framework's outputs, in an environment of its own that micromamba builds.

cd tests/python && python -m operators.recordings [--environments DIR] [FRAMEWORK ...]
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from .frameworks import exchange
from .plan import pairs_for, recording

HERE = Path(__file__).parent
CPU_PYTORCH = ["python>=3.11", "pytorch=*=cpu*", "pytorch>=2.10", "torchvision"]

# conda-forge's packages, then PyPI's
ENVIRONMENTS = {
    "onnxruntime": (["python=3.11", "pip"], ["onnxruntime==1.32.0", "onnx"]),
    "openvino": (["python=3.11", "pip"], ["openvino==2026.5.1"]),
    "tvm": (["python=3.11", "pip"], ["apache-tvm==0.27.0.post1"]),
    "mnn": (["python=3.11", "pip"], ["mnn==3.6.1", "numpy"]),
    "megengine": (["python=3.9", "pip"], ["megengine==1.13.0", "numpy<2"]),
    "tensorflow": (["python=3.11", "pip"], ["tensorflow-cpu==2.22.1"]),
    "mmcv": ([*CPU_PYTORCH, "mmcv=2.2.0=cpu*", "mmdet=3.3.0"], []),
    "detectron2": ([*CPU_PYTORCH, "detectron2=0.6=cpu*"], []),
}
NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}
# MegEngine's RoIAlign adds its gradient to uninitialised memory. With these, glibc hands out zeros.
ZEROED_MEMORY = {"MALLOC_PERTURB_": "255", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


def run(*command):
    subprocess.run(command, check=True, env=os.environ | NO_TELEMETRY | ZEROED_MEMORY)


def environment(framework, folder):
    conda, pypi = ENVIRONMENTS[framework]
    python = folder / framework / "bin" / "python"
    if not python.exists():
        run("micromamba", "create", "-qy", "-p", folder / framework, "-c", "conda-forge", *conda)
    if pypi:
        run(python, "-m", "pip", "install", "--quiet", *pypi)
    return python


def record(framework, python):
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch, "inputs.npz")
        exchange.save(inputs, None, [recording(*pair) for pair in pairs_for(framework)])
        run(python, HERE / "frameworks" / f"run_{framework}.py", inputs, HERE / f"{framework}.npz")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", help=f"of {', '.join(ENVIRONMENTS)}; default: all")
    parser.add_argument("--environments", type=Path, default=HERE.parents[3] / "build/frameworks")
    arguments = parser.parse_args()
    for framework in arguments.frameworks or ENVIRONMENTS:
        record(framework, environment(framework, arguments.environments.resolve()))


main()
