"""The least time that a job's memory traffic takes. It runs in a worker, as the peers do."""

import ctypes
import itertools
import math
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from bench.footprint import touched_elements
from bench.job import Entry, Job
from bench.timing import time_once
from bench.workloads import normal

# Unbound threads can wake on one core, where the one that spins holds up the one that works.
os.environ.setdefault("OMP_PROC_BIND", "spread")

VERSION = ""
LINE = 64


def _compile() -> ctypes.CDLL:
    source = Path(__file__).with_suffix(".c")
    flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/floor.so"
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        return ctypes.CDLL(library)


_move_lines = _compile().move_lines
_move_lines.argtypes = (
    [ctypes.c_void_p, ctypes.c_size_t] * 2 + [ctypes.c_size_t] + [ctypes.c_int] * 2
)


def traffic(job: Job) -> tuple[int, int]:
    """The bytes that the job has to read, and to write."""
    workload, size = job.workload, job.map_type.itemsize
    touched = size * touched_elements(workload, workload.boxes(job.seed))
    outputs = math.prod(workload.output_shape)
    if job.direction == "forward":
        return touched, outputs * job.output_type.itemsize
    read = outputs * size + {"maps": touched, "indices": 4 * outputs, "": 0}[job.backward_reads]
    if job.direction == "boxes":
        return read, job.boxes.nbytes
    return read, size * sum(map(math.prod, workload.map_shapes))


def prepare(job: Job, threads: int) -> dict[str, Entry]:
    """Tries each way of moving the bytes, and enters the fastest."""
    read, written = (-(-size // LINE) for size in traffic(job))
    source, target = (normal((lines, LINE // 4), job.seed) for lines in (read, written))
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (source, target)]
    ways = [
        partial(_move_lines, pointers[0], read, pointers[1], written, pieces, team, streaming)
        for team, streaming in itertools.product({1, threads}, (0, 1))
        for pieces in (team, team + (read + written) // 16)
    ]
    return {"floor": Entry(min(ways, key=lambda way: min(map(time_once, [way] * 4))), None)}
