"""How one box's patch depends on one image, [C, *size]. Everything here is float64."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

ABSENT = -1  # in place of a pixel: the tap is off the map and reads 0


@dataclass
class Taps:
    """The taps of one axis. The arrays are [bins, samples, taps of a sample]."""

    pixels: np.ndarray
    weights: np.ndarray
    slopes: tuple = ()  # the weights' derivatives by the box's two ends
    steepness: float = 0.0  # the size of the terms that make up those derivatives
    reach: np.ndarray | float | None = None  # bounds the weights, and scales their rounding
    kink: bool = False  # the derivatives are one-sided

    @property
    def span(self):
        present = self.pixels[self.pixels != ABSENT]
        return slice(present.min(), present.max() + 1) if present.size else slice(0, 0)

    def matrix(self, values):
        """Adds up one value per tap into [bins, pixels of the span]."""
        span, present = self.span, self.pixels != ABSENT
        matrix = np.zeros((len(self.pixels), span.stop - span.start))
        values = np.broadcast_to(values, present.shape)[present]
        np.add.at(matrix, (np.nonzero(present)[0], self.pixels[present] - span.start), values)
        return matrix


def apply(matrices, array):
    """Multiplies each axis after the first by its matrix."""
    for matrix in matrices:
        array = np.tensordot(array, matrix, (1, 1))
    return array


class WeightedSum:
    """A sum whose weights are a product of one factor per axis."""

    def __init__(self, axes, fill=0.0):
        self.axes, self.fill = axes, fill
        self.matrices = [axis.matrix(axis.weights) for axis in axes]
        self.window = (slice(None), *(axis.span for axis in axes))

    def output(self, image):
        pixels = image[self.window].astype(np.float64)
        finite = np.isfinite(pixels)
        patch = apply(self.matrices, np.where(finite, pixels, 0))
        if not finite.all():
            patch[apply([axis.matrix(1) for axis in self.axes], ~finite) > 0] = np.nan
        if self.fill != 0:
            inside = reduce(np.logical_and.outer, [m.any(axis=1) for m in self.matrices])
            patch[:, ~inside] = self.fill
        return patch

    def add_gradient(self, grad, image, total):
        total[self.window] += apply([matrix.T for matrix in self.matrices], grad)

    def box_gradient(self, grad, image):
        """[2 ends, axes]"""
        pixels = image[self.window].astype(np.float64)
        result = np.zeros((2, len(self.axes)))
        for number, axis in enumerate(self.axes):
            for end, slope in enumerate(axis.slopes):
                matrices = list(self.matrices)
                matrices[number] = axis.matrix(slope)
                result[end, number] = np.sum(grad * apply(matrices, pixels))
        return result

    def reach(self):
        matrices = [a.matrix(a.weights if a.reach is None else a.reach) for a in self.axes]
        return np.prod([matrix.sum(axis=1).max() for matrix in matrices])

    def steepness(self):
        return self.reach() * max(axis.steepness for axis in self.axes)


class PositionSensitive:
    """Bin b of channel c is that bin of channel c * bins + b of a plain patch."""

    def __init__(self, plain):
        self.plain, self.reach = plain, plain.reach

    def output(self, image):
        full = self.plain.output(image)
        return np.einsum("cyxyx->cyx", full.reshape(-1, *full.shape[1:], *full.shape[1:]))

    def add_gradient(self, grad, image, total):
        full = np.zeros(grad.shape + grad.shape[1:])
        np.einsum("cyxyx->cyx", full)[...] = grad
        self.plain.add_gradient(full.reshape(-1, *grad.shape[1:]), image, total)


def join(offsets, pixels, length):
    """Extends row-major pixel offsets by one more axis."""
    return np.where((offsets == ABSENT) | (pixels == ABSENT), ABSENT, offsets * length + pixels)


def grid(axes, size):
    """Every combination of the axes' taps: offsets and weights, [*bins, samples, taps]."""
    rank, offsets, weights = len(axes), np.int64(0), 1.0
    for number, (axis, length) in enumerate(zip(axes, size, strict=True)):
        shape = [1] * (3 * rank)
        shape[number::rank] = axis.pixels.shape
        offsets = join(offsets, axis.pixels.reshape(shape), length)
        weights = weights * axis.weights.reshape(shape)
    shape = (*offsets.shape[:rank], -1, np.prod(offsets.shape[2 * rank :]))
    return offsets.reshape(shape), weights.reshape(shape)


def gather(image, offsets):
    # Flat, because NumPy 2.4's unravel_index goes wrong on long arrays whose last axis is 1.
    coordinates = np.unravel_index(np.maximum(offsets, 0).ravel(), image.shape[1:])
    pixels = image[:, *coordinates].astype(np.float64).reshape(len(image), *offsets.shape)
    return np.where(offsets == ABSENT, 0, pixels)


def scatter(total, offsets, values):
    """Adds values, [C, ...], at offsets that broadcast to them."""
    offsets = np.broadcast_to(offsets, values.shape)
    present = offsets != ABSENT
    planes = total.reshape(len(total), -1)
    np.add.at(planes, (np.nonzero(present)[0], offsets[present]), values[present])


class SampleSum:
    """The sum of each bin's samples. Offsets and weights are [*bins, samples, taps]."""

    def __init__(self, offsets, weights):
        self.offsets, self.weights = offsets, weights

    def samples(self, image):
        with np.errstate(invalid="ignore"):
            return np.sum(gather(image, self.offsets) * self.weights, axis=-1)

    def output(self, image):
        with np.errstate(invalid="ignore"):
            return self.samples(image).sum(axis=-1)

    def add_gradient(self, grad, image, total):
        scatter(total, self.offsets, grad[..., None, None] * self.weights)

    def reach(self):
        return np.where(self.offsets == ABSENT, 0, self.weights).sum(axis=(-2, -1)).max()


class SampleMaximum(SampleSum):
    """The first largest of each bin's samples. NaN is skipped unless there is nothing else."""

    def output(self, image):
        return np.fmax.reduce(self.samples(image), axis=-1)

    def winning_taps(self, image):
        """Offsets and weights, [C, *bins, 1, taps]."""
        samples = self.samples(image)
        first = np.argmax(samples == np.fmax.reduce(samples, axis=-1, keepdims=True), axis=-1)
        return [
            np.take_along_axis(array[None], first[..., None, None], axis=-2)
            for array in (self.offsets, self.weights)
        ]

    def indices(self, image):
        return self.winning_taps(image)[0][..., 0, 0]

    def add_gradient(self, grad, image, total):
        offsets, weights = self.winning_taps(image)
        scatter(total, offsets, grad[..., None, None] * weights)

    def reach(self):
        return 1.0

    def close_calls(self, image, margin):
        offsets, weights = self.winning_taps(image)
        other = np.any((self.offsets != offsets) | (self.weights != weights), axis=-1)
        close = self.samples(image) >= self.output(image)[..., None] - margin
        return np.any(other & close, axis=-1)
