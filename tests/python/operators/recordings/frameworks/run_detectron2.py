import detectron2
from autograd import both_passes, one_map
from detectron2.layers import ROIAlign, ROIAlignRotated
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes, RotatedBoxes
from exchange import given, serve


def roi_align(maps, boxes, bins, grad, spatial_scale, sampling_ratio, aligned=None, mode=None):
    layer = ROIAlign(bins, spatial_scale, sampling_ratio or 0, **given(aligned=aligned))
    return both_passes(one_map(layer), maps, boxes, grad)


def roi_align_rotated(maps, boxes, bins, grad, spatial_scale, sampling_ratio):
    layer = ROIAlignRotated(bins, spatial_scale, sampling_ratio or 0)
    return both_passes(one_map(layer), maps, boxes, grad)


def run_pooler(kind, maps, boxes, bins, grad, spatial_scales, sampling_ratio=None):
    """Every box is on image 0."""
    pooler = ROIPooler(tuple(bins), spatial_scales, sampling_ratio or 0, kind)
    wrap = RotatedBoxes if kind == "ROIAlignRotated" else Boxes
    return both_passes(lambda levels, rows: pooler(levels, [wrap(rows[:, 1:])]), maps, boxes, grad)


def multiscale_roi_align(aligned, **call):
    return run_pooler("ROIAlign" if aligned is False else "ROIAlignV2", **call)


def multiscale_roi_pool(**call):
    return run_pooler("ROIPool", **call)


def multiscale_roi_align_rotated(**call):
    return run_pooler("ROIAlignRotated", **call)


serve(
    f"detectron2 {detectron2.__version__}",
    roi_align,
    roi_align_rotated,
    multiscale_roi_align,
    multiscale_roi_pool,
    multiscale_roi_align_rotated,
)
