"""TensorFlow's crop and resize: one sample for each output."""

from typing import Any, Unpack

from ._call import backward, forward
from ._core import operator
from ._types import Array, Boxes, Convention, CropMethod, Options, PerAxis, Shape, Wrt


def _with_indices(options: Options, box_indices: Any) -> Options:
    if box_indices is not None:
        if options.get("batch_indices") is not None:
            raise TypeError("box_indices and batch_indices are the same thing: give only one")
        options["batch_indices"] = box_indices
    return options


def crop_and_resize(
    image: Array,
    boxes: Boxes,
    box_indices: Any,
    crop_size: PerAxis,
    method: CropMethod = "bilinear",
    extrapolation_value: float = 0.0,
    *,
    convention: Convention = "torchvision",
    **options: Unpack[Options],
) -> Array:
    """Crops [N,H,W,C] images into [K,Ph,Pw,C] patches, one for each box (y1, x1, y2, x2).

    Boxes are normalised: 0 and 1 are the centres of the first and last pixel. A sample off the
    image gives `extrapolation_value`. `box_indices` is None if the boxes carry their images, as an
    index column or a list per image. The default layout is "NHWC" here.
    """
    op = operator("crop_and_resize", convention, method, 1.0, fill=extrapolation_value)
    return forward(op, image, boxes, crop_size, _with_indices(options, box_indices))


def crop_and_resize_backward(
    grad: Array,
    boxes: Boxes,
    box_indices: Any,
    image_shape: Shape,
    method: CropMethod = "bilinear",
    *,
    convention: Convention = "torchvision",
    input: Array | None = None,
    wrt: Wrt = "input",
    **options: Unpack[Options],
) -> Any:
    """The gradient of the image or, with the image as `input` and wrt="boxes", of the boxes."""
    op = operator("crop_and_resize", convention, method, 1.0)
    return backward(
        op, grad, boxes, image_shape, _with_indices(options, box_indices), input, None, wrt
    )
