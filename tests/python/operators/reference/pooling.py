"""One call of an operator: all its boxes, and every pass."""

import numpy as np

from .pyramid import NONE


class Pooling:
    """`describe(coordinates, level, map size)` gives a box's patch, or None for zeros.

    Boxes are [K, 1 + coordinates]. An image index of -1 ends the list.
    """

    def __init__(self, maps, boxes, bins, describe, levels=None, channels=None, y_first=False):
        self.pyramid = isinstance(maps, list | tuple)
        self.maps = list(maps) if self.pyramid else [maps]
        self.shape = (len(boxes), channels or self.maps[0].shape[1], *bins)
        self.box_shape, self.y_first = boxes.shape, y_first
        self.rows = []
        for row, box in enumerate(boxes):
            level, image = 0 if levels is None else levels[row], int(box[0])
            if image == -1:
                break
            if level != NONE and (patch := describe(box[1:], level, self.maps[level].shape[2:])):
                self.rows.append((row, level, image, patch))

    def _collect(self, initial, method, *arguments):
        result = np.full(self.shape, initial)
        for row, level, image, patch in self.rows:
            result[row] = getattr(patch, method)(self.maps[level][image], *arguments)
        return result

    def output(self):
        """[K, C, *bins]. An average is not finite if any of its taps is not, even at weight 0."""
        return self._collect(0.0, "output")

    def indices(self):
        """Of a max RoIPool."""
        return self._collect(np.int32(-1), "indices")

    def close_calls(self, margin):
        """Of a maximum: the outputs where another sample is within `margin` of the winner."""
        return self._collect(False, "close_calls", margin)

    def map_gradient(self, grad):
        """Shaped as the map; for a pyramid, a list."""
        totals = [np.zeros(features.shape) for features in self.maps]
        for row, level, image, patch in self.rows:
            features, total = self.maps[level][image], totals[level][image]
            patch.add_gradient(grad[row].astype(np.float64), features, total)
        return totals if self.pyramid else totals[0]

    def box_gradient(self, grad):
        """Shaped as the boxes. Sample counts and pyramid levels are constants."""
        result = np.zeros(self.box_shape)
        for row, level, image, patch in self.rows:
            ends = patch.box_gradient(grad[row].astype(np.float64), self.maps[level][image])
            result[row, 1:] = (ends if self.y_first else ends[:, ::-1]).ravel()
        return result[:, 1:] if self.y_first else result

    def reach(self):
        """[K, 1, ...]: a bound on the sum of the weights behind any one output of a box."""
        result = np.zeros(self.shape[:1] + (1,) * len(self.shape[1:]))
        for row, _, _, patch in self.rows:
            result[row] = patch.reach()
        return result

    def box_gradient_size(self, grad):
        """[K, 1]: the sum of the sizes of the terms in a box's gradient, per unit of pixel."""
        result = np.zeros((self.shape[0], 1))
        for row, _, _, patch in self.rows:
            result[row] = np.abs(grad[row].astype(np.float64)).sum() * patch.steepness()
        return result

    def has_kink(self):
        """[K]: whether the patch has two one-sided derivatives by the box."""
        result = np.zeros(self.shape[0], bool)
        for row, _, _, patch in self.rows:
            result[row] = any(axis.kink for axis in patch.axes)
        return result
