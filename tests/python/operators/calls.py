"""One call of an operator, in plain NCHW arrays, to be made in any layout on any back end."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

import roikit

from . import reference
from .layouts import NCHW, holds_only_filler
from .variants import Variant


@dataclass
class Call:
    variant: Variant
    maps: list  # one, unless the operator takes a pyramid
    boxes: np.ndarray  # the image index comes first, for crop_and_resize too
    bins: tuple
    options: dict = field(default_factory=dict)  # scales and sampling ratio
    quantization: tuple | None = None
    to_float32: bool = False

    @property
    def dtype(self):
        return self.maps[0].dtype

    @property
    def real(self):
        """The type of coordinates and sums."""
        return np.dtype(np.float64 if self.dtype == np.float64 else np.float32)

    @property
    def channels(self):
        return self.maps[0].shape[1]

    @property
    def output_shape(self):
        shared = int(np.prod(self.bins)) if self.variant.is_position_sensitive else 1
        return (len(self.boxes), self.channels // shared, *self.bins)

    @cached_property
    def values(self):
        """The maps, dequantised."""
        if self.quantization is None:
            return self.maps
        scale, zero = self.quantization
        return [(codes.astype(np.float32) - zero) * np.float32(scale) for codes in self.maps]

    @cached_property
    def reference(self):
        return getattr(reference, self.variant.operator)(
            self._levels(self.values), *self._boxes, self.bins, **self._options
        )

    @cached_property
    def grad(self):
        """A random gradient of the output: 0 where rounding could change a maximum's winner."""
        grad = np.random.default_rng(1).standard_normal(self.output_shape)
        if self.variant.is_align and self.variant.mode == "max":
            grad[self.reference.close_calls(64 * np.finfo(self.real).eps)] = 0
        return grad.astype(self.dtype)

    @property
    def _options(self):
        return self.variant.options | self.options

    @property
    def _boxes(self):
        if self.variant.operator != "crop_and_resize":
            return (self.boxes,)
        indices = self.boxes[:, 0]
        with np.errstate(invalid="ignore"):
            whole = indices.astype(np.int32)
        return self.boxes[:, 1:], whole if np.array_equal(whole, indices) else indices

    def _levels(self, items):
        return list(items) if self.variant.is_pyramid else items[0]

    def _run(self, backend, suffix, first, last, layout, outputs, **keywords):
        """`outputs` are pairs of an array and its memory, which must otherwise stay as it is."""
        function = getattr(roikit, self.variant.operator + suffix)
        keywords = self._options | layout.keywords(self.channels) | keywords
        if suffix:
            keywords.pop("extrapolation_value", None)
        try:
            result = backend.run(function, first, *self._boxes, last, **keywords)
        except ValueError:
            assert all(holds_only_filler(memory) for _, memory in outputs), "wrote, then failed"
            raise
        written = [array.copy() for array, _ in outputs]
        for array, memory in outputs:
            array[...] = memory[0]
            assert holds_only_filler(memory), "wrote outside the output"
        return written, result

    def _inputs(self, layout):
        key = "inputs" if self.variant.is_pyramid else "input"
        return {key: self._levels([layout.pack(features) for features in self.maps])}

    def _shapes(self, layout):
        return self._levels([layout.shape(features.shape) for features in self.maps])

    def forward(self, backend, layout=NCHW, **keywords):
        if self.quantization:
            keywords["quantization"] = self.quantization
        if self.to_float32:
            keywords["dtype"] = "float32"
        out = layout.allocate(self.output_shape, np.float32 if self.to_float32 else self.dtype)
        (maps,) = self._inputs(layout).values()
        (output,), result = self._run(
            backend, "", maps, self.bins, layout, [out], out=out[0], **keywords
        )
        channels = self.output_shape[1]
        if keywords.get("return_indices"):
            return layout.unpack(output, channels), layout.unpack(result[1], channels, padding=-1)
        return layout.unpack(output, channels)

    def backward(self, backend, grad, layout=NCHW, indices=None, **keywords):
        """The maps' gradients, always as a list."""
        if self.variant.has_indices:
            indices = self.reference.indices() if indices is None else indices
            keywords["indices"] = layout.pack(indices)
        elif self.variant.mode == "max":
            keywords |= self._inputs(layout)
        outs = [layout.allocate(features.shape, self.dtype) for features in self.maps]
        keywords["out"] = self._levels([array for array, _ in outs])
        totals, _ = self._run(
            backend, "_backward", layout.pack(grad), self._shapes(layout), layout, outs, **keywords
        )
        return [layout.unpack(total, self.channels) for total in totals]

    def box_backward(self, backend, grad, layout=NCHW, **keywords):
        out = NCHW.allocate(self._boxes[0].shape, self.real)
        keywords |= self._inputs(layout) | {"wrt": "boxes", "out": out[0]}
        (gradient,), _ = self._run(
            backend, "_backward", layout.pack(grad), self._shapes(layout), layout, [out], **keywords
        )
        return gradient
