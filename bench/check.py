"""Holds a result against the tests' float64 reference before it is timed."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bench.job import EIGHT_BIT, Job
from bench.workloads import Array

sys.path.append(str(Path(__file__).parents[1] / "tests" / "python"))
reference = importlib.import_module("operators.reference")

# Fractions of the largest expected value. Half types and 8-bit get one step.
TOLERANCE = {"float64": 1e-9, "float32": 2e-5, "float16": 2**-10, "bfloat16": 2**-7}
TOLERANCE_OF_PEERS = 1e-3  # they form a sample's position in several ways


class Checker:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._expected: dict[str, Array] = {}

    def fault(self, sample: Array, rules: Mapping[str, str], *, peer: bool = False) -> str | None:
        """What is wrong with a Job.sample, if anything."""
        job = self.job
        key = repr(rules)
        if key not in self._expected:
            self._expected[key] = self._compute(rules)
        expected = self._expected[key]
        if sample.shape != expected.shape:
            return f"its shape is {sample.shape}, not {expected.shape}"
        if peer and job.direction == "forward":  # several leave anything at all in an empty bin
            sample = np.where(expected == 0, 0, sample)
        if job.output_type.name in EIGHT_BIT:
            allowed, zero_point = EIGHT_BIT[job.dtype]
            sample = (sample - zero_point) * allowed
        else:
            fraction = TOLERANCE_OF_PEERS if peer else TOLERANCE[job.output_type.name]
            allowed = fraction * max(1, abs(expected).max())
        wrong = np.count_nonzero(~(abs(sample - expected) <= allowed))
        # Where two samples all but tie, float32 may pick the other one and move its 4 to 8 taps.
        ties = job.direction == "backward" and job.mode == "max" and "align" in job.operator
        if wrong <= (16 + expected.size // 1000 if ties and np.isfinite(sample).all() else 0):
            return None
        return (
            f"{wrong} of {sample.size} values are off, by up to {abs(sample - expected).max():.3g}"
        )

    def _compute(self, rules: Mapping[str, str]) -> Array:
        """Level by level, because most peers' conventions have no pyramid of their own."""
        job = self.job
        rows = np.arange(len(job.boxes)) if job.direction == "backward" else job.sampled_rows
        levels = job.workload.levels(job.boxes[rows])
        groups = [rows[levels == level] for level in range(len(job.maps))]
        parts = [self._level(level, group, rules) for level, group in enumerate(groups)]
        if job.direction == "backward":
            return np.concatenate([part.ravel() for part in parts])
        return np.concatenate(parts)[np.argsort(np.concatenate(groups))]

    def _level(self, level: int, rows: Array, rules: Mapping[str, str]) -> Any:
        job = self.job
        features, arguments = job.maps[level], job.arguments
        if job.is_pyramid:
            arguments = (job.workload.scales[level], *arguments[1:])
        if job.dtype in EIGHT_BIT:
            scale, zero_point = EIGHT_BIT[job.dtype]
            features = (features.astype(np.float32) - zero_point) * scale
        if job.direction == "backward":
            features = features[:, job.sampled_channels[1]]
        operands = (features, *job.box_arguments(rows), job.workload.output_size)
        keywords = job.keywords | dict(rules)
        pooling = getattr(reference, job.operator)(*operands, *arguments, **keywords)
        if job.direction == "forward":
            return pooling.output()
        if job.direction == "boxes":
            return pooling.box_gradient(job.grad[rows])
        return pooling.map_gradient(job.grad[np.ix_(rows, job.sampled_channels[0])])
