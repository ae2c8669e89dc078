"""Without a driver the package still works, and asking for the device says what to install."""

import os
import subprocess
import sys

import pytest

import roikit

SCRIPT = """
import numpy as np, roikit
call = (np.ones((1, 1, 4, 4), np.float32), [[0, 0, 0, 2, 2]], 1)
devices = [name for name in roikit.info()["devices"] if "opencl" in name]
print(roikit.roi_align(*call).item(), devices)
try:
    roikit.roi_align(*call, device="opencl:0")
except RuntimeError as error:
    print(error)
"""


@pytest.mark.skipif("opencl" not in roikit.info()["built"], reason="built without OpenCL")
def test_opencl_without_a_driver(tmp_path):
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    assert output.startswith("1.0 []\nno OpenCL device: install")
