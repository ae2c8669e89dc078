"""Compares each pass of a call with the reference, allowing for rounding and nothing else."""

from functools import cached_property

import ml_dtypes
import numpy as np

from .layouts import NCHW

EPSILONS = 8  # the error of a sum, in epsilons of the sum of its terms' sizes


def as_double(array):
    return np.asarray(array).astype(np.float64)


def assert_close(actual, expected, tolerance):
    """`actual` may also be rounded once to its own type."""
    assert actual.shape == expected.shape
    if np.all(np.abs(as_double(actual) - expected) <= tolerance):
        return
    if actual.dtype.kind in "iu":
        limits, step = np.iinfo(actual.dtype), 1
        expected = np.clip(expected, limits.min, limits.max)
    else:
        limits = ml_dtypes.finfo(actual.dtype)
        size = np.maximum(np.abs(expected) + tolerance, float(limits.smallest_normal))
        step = np.exp2(np.floor(np.log2(size))) * float(limits.eps)
    allowed = np.broadcast_to(tolerance + step / 2, actual.shape)
    wrong = ~(np.abs(as_double(actual) - expected) <= allowed)
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        rows = np.unique(np.nonzero(wrong)[0]).tolist()
        raise AssertionError(
            f"{wrong.sum()} of {wrong.size} values are wrong, in rows {rows[:12]}. At {first}: "
            f"{actual[first]}, not {expected[first]} within {allowed[first]:.3g}"
        )


def largest(array, keep):
    """The largest size over all but the first `keep` axes."""
    axes = tuple(range(keep, array.ndim))
    return np.abs(array).max(axis=axes, keepdims=True, initial=0, where=np.isfinite(array))


class Expected:
    """What a call should give, and how closely.

    To compare with another library, assign its results and allow for the roundings of both.
    """

    def __init__(self, call, roundings=1):
        self.call, self.reference = call, call.reference
        self.largest_pixel = max(largest(as_double(values), 0).item() for values in call.values)
        self.epsilon = roundings * EPSILONS * float(np.finfo(call.real).eps)
        if call.variant.is_rotated:
            # The last bit of a sine moves a sample in proportion to its distance from the centre.
            self.epsilon *= 1 + max(call.maps[0].shape[2:]) / EPSILONS

    @cached_property
    def output(self):
        return self.reference.output()

    @cached_property
    def output_tolerance(self):
        variant = self.call.variant
        if variant.has_indices or variant.mode == "nearest":
            return self.epsilon * self.largest_pixel if self.call.quantization else 0.0
        return self.epsilon * self.largest_pixel * self.reference.reach()

    @cached_property
    def indices(self):
        return self.reference.indices()

    def _map_gradients(self, grad):
        totals = self.reference.map_gradient(grad)
        return totals if self.call.variant.is_pyramid else [totals]

    @cached_property
    def map_gradients(self):
        return self._map_gradients(self.call.grad)

    @cached_property
    def map_tolerances(self):
        sizes = np.abs(as_double(self.call.grad))
        one_term = largest(sizes * self.reference.reach(), 0).item()
        sums = self._map_gradients(sizes)
        return [self.epsilon * np.maximum(largest(total, 2), one_term) for total in sums]

    @cached_property
    def box_gradient(self):
        return self.reference.box_gradient(self.call.grad)

    @cached_property
    def box_tolerance(self):
        return self.epsilon * self.largest_pixel * self.reference.box_gradient_size(self.call.grad)

    def check_output(self, actual, where=slice(None)):
        expected, tolerance = self.output, self.output_tolerance
        if actual.dtype.kind in "iu":
            scale, zero = self.call.quantization
            expected, tolerance = expected / scale + zero, tolerance / scale
        assert_close(
            actual[where], expected[where], np.broadcast_to(tolerance, actual.shape)[where]
        )

    def check_map_gradients(self, totals):
        for level in zip(totals, self.map_gradients, self.map_tolerances, strict=True):
            assert_close(*level)

    def check_box_gradient(self, actual):
        # A RoIAlign sample exactly on a pixel has two one-sided derivatives.
        rows = ~self.reference.has_kink() if self.call.variant.is_align else slice(None)
        assert_close(actual[rows], self.box_gradient[rows], self.box_tolerance[rows])

    def check(self, stage, backend, layout=NCHW):
        call = self.call
        if stage == "forward":
            self.check_output(call.forward(backend, layout))
        elif stage == "indices":
            output, indices = call.forward(backend, layout, return_indices=True)
            self.check_output(output)
            np.testing.assert_array_equal(indices, self.indices, strict=True)
        elif stage == "backward":
            indices = self.indices if call.variant.has_indices else None
            self.check_map_gradients(call.backward(backend, call.grad, layout, indices))
        else:
            self.check_box_gradient(call.box_backward(backend, call.grad, layout))


def stages(variant, dtype="float32"):
    """The passes that an operator has for a type."""
    names = ["forward", "indices"] if variant.has_indices else ["forward"]
    if "int8" in dtype:
        return names
    return (
        [*names, "backward", "box_backward"] if variant.has_box_gradient else [*names, "backward"]
    )
