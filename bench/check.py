"""Holds a result against the tests' float64 reference before it is timed."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path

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
        if peer:  # several give NaN or the lowest float for an empty bin
            sample = np.where((expected == 0) & ~(abs(sample) < 1e30), 0, sample)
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
        job = self.job
        maps, rows = job.maps, job.sampled_rows
        if job.dtype in EIGHT_BIT:
            scale, zero_point = EIGHT_BIT[job.dtype]
            maps = [(features.astype(np.float32) - zero_point) * scale for features in maps]
        if job.direction == "backward":
            maps = [features[:, job.sampled_channels[1]] for features in maps]
            rows = np.arange(len(job.boxes))
        pooling = getattr(reference, job.function)(
            maps if job.is_pyramid else maps[0],
            *job.box_arguments(rows),
            job.workload.output_size,
            *job.arguments,
            **job.keywords | dict(rules),
        )
        if job.direction == "forward":
            return np.asarray(pooling.output())
        if job.direction == "boxes":
            return np.asarray(pooling.box_gradient(job.grad[rows]))
        grads = pooling.map_gradient(job.grad[:, job.sampled_channels[0]])
        return np.concatenate([grad.ravel() for grad in (grads if job.is_pyramid else [grads])])
