"""roikit's benchmarks. `python -m bench --help` lists the suites."""

import os

# Unless told otherwise, both peers send usage statistics from the moment they are imported.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
