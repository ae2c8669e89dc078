"""Every operator, in every mode and convention that it has."""

from dataclasses import dataclass

CONVENTIONS = ("torchvision", "onnx", "openvino", "tvm", "mnn", "megengine", "mmcv", "detectron2")
PYRAMID_CONVENTIONS = ("torchvision", "openvino", "mmcv", "detectron2")
ROTATED_CONVENTIONS = ("openvino", "mmcv", "detectron2")


@dataclass(frozen=True)
class Variant:
    operator: str
    keywords: tuple

    def __str__(self):
        words = [
            value if isinstance(value, str) else f"{key}={value}" for key, value in self.keywords
        ]
        return "-".join([self.operator, *words])

    @property
    def options(self):
        return dict(self.keywords)

    @property
    def mode(self):
        if self.operator == "crop_and_resize":
            return self.options.get("method", "bilinear")
        pools = ("roi_pool", "multiscale_roi_pool")
        return self.options.get("mode", "max" if self.operator in pools else "avg")

    @property
    def convention(self):
        return self.options.get("convention", "torchvision")

    @property
    def rank(self):
        return {"roi_align_1d": 1, "roi_align_3d": 3}.get(self.operator, 2)

    @property
    def is_pyramid(self):
        return self.operator.startswith("multiscale")

    @property
    def is_rotated(self):
        return self.operator.endswith("rotated")

    @property
    def is_position_sensitive(self):
        return self.operator.startswith("ps_")

    @property
    def is_normalised(self):
        return self.mode in ("bilinear", "nearest")

    @property
    def is_align(self):
        return "align" in self.operator

    @property
    def has_indices(self):
        return self.mode == "max" and not self.is_align

    @property
    def has_box_gradient(self):
        if self.is_rotated or self.is_position_sensitive:
            return False
        averaged = self.is_align and self.mode == "avg"
        return averaged or self.is_normalised or self.operator == "precise_roi_pool"

    @property
    def has_8_bit(self):
        return self.operator.removeprefix("multiscale_") in (
            "roi_align",
            "roi_pool",
            "crop_and_resize",
        )

    @property
    def ends_at_minus_one(self):
        return self.convention == "openvino" and self.operator in ("roi_align", "roi_pool")


def variant(operator, **options):
    return Variant(operator, tuple(options.items()))


# One of each kind of arithmetic. These meet every layout, type and shape.
FAMILIES = [
    variant("roi_align", aligned=True),
    variant("roi_align", convention="megengine"),
    variant("roi_align", mode="max", aligned=True),
    variant("roi_align", mode="max", convention="onnx", aligned=True),
    variant("roi_align", mode="max", convention="openvino"),
    variant("multiscale_roi_align"),
    variant("multiscale_roi_align", mode="max", convention="mmcv"),
    variant("roi_pool"),
    variant("roi_pool", mode="avg", convention="megengine"),
    variant("roi_pool", mode="bilinear", convention="openvino"),
    variant("multiscale_roi_pool", convention="detectron2"),
    variant("crop_and_resize", extrapolation_value=-1.5),
    variant("crop_and_resize", method="nearest", extrapolation_value=0.75),
    variant("ps_roi_align"),
    variant("ps_roi_pool"),
    variant("roi_align_rotated", convention="detectron2"),
    variant("multiscale_roi_align_rotated", convention="mmcv"),
    variant("precise_roi_pool"),
    variant("roi_align_1d"),
    variant("roi_align_1d", mode="max"),
    variant("roi_align_3d"),
    variant("roi_align_3d", mode="max"),
]


def _others():
    for convention in CONVENTIONS:
        yield variant("roi_pool", convention=convention)
        for mode in ("avg", "max"):
            for aligned in (False, True):
                yield variant("roi_align", mode=mode, convention=convention, aligned=aligned)
        if convention != "onnx":
            yield variant("roi_align", convention=convention)
    for convention, shift in (("tvm", "none"), ("tvm", "before_scale"), ("openvino", "centres")):
        for mode in ("avg", "max"):
            options = {"convention": convention, "aligned": True, "half_pixel": shift}
            yield variant("roi_align", mode=mode, **options)
    for convention in PYRAMID_CONVENTIONS:
        for aligned in (None, False, True):
            yield variant("multiscale_roi_align", convention=convention, aligned=aligned)
    yield variant("multiscale_roi_align", mode="max")
    yield variant("multiscale_roi_align", mode="max", convention="detectron2")
    yield variant("multiscale_roi_align", canonical_scale=100, canonical_level=3)
    yield variant("multiscale_roi_align", convention="mmcv", canonical_scale=32)
    yield variant("multiscale_roi_pool")
    yield variant("multiscale_roi_pool", convention="mmcv")
    yield variant("ps_roi_align", convention="detectron2")
    yield variant("ps_roi_pool", convention="detectron2")
    yield variant("precise_roi_pool", convention="mmcv")
    yield variant("crop_and_resize")
    yield variant("crop_and_resize", method="nearest")
    for convention in ("openvino", "mmcv"):
        for clockwise in (False, True):
            yield variant("roi_align_rotated", convention=convention, clockwise=clockwise)
    yield variant("roi_align_rotated", convention="mmcv", aligned=False)
    yield variant("multiscale_roi_align_rotated", convention="detectron2")
    yield variant("multiscale_roi_align_rotated", convention="mmcv", clockwise=True, aligned=False)
    yield variant("roi_align_1d", aligned=False)
    yield variant("roi_align_3d", aligned=False)
    yield variant("roi_align_3d", aligned=True, half_pixel="centres")


VARIANTS = list(dict.fromkeys([*FAMILIES, *_others()]))
