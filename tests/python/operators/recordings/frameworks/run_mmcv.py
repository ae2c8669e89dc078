import importlib
from unittest import mock

import mmcv
import mmcv.ops
from autograd import both_passes, one_map
from exchange import given, serve

# mmdet 3.3.0 was released before mmcv 2.2.0, and its import refuses any later than 2.1.
with mock.patch.object(mmcv, "__version__", "2.1.0"):
    mmdet = importlib.import_module("mmdet")
    extractors = importlib.import_module("mmdet.models.roi_heads.roi_extractors")


def roi_align(maps, boxes, bins, grad, mode=None, **options):
    layer = mmcv.ops.RoIAlign(tuple(bins), **given(pool_mode=mode, **options))
    return both_passes(one_map(layer), maps, boxes, grad)


def roi_align_rotated(maps, boxes, bins, grad, **options):
    layer = mmcv.ops.RoIAlignRotated(tuple(bins), **given(**options))
    return both_passes(one_map(layer), maps, boxes, grad)


def multiscale_roi_align(
    maps, boxes, bins, grad, spatial_scales, canonical_scale=None, mode=None, **options
):
    extractor = extractors.SingleRoIExtractor(
        given(type="RoIAlign", output_size=tuple(bins), pool_mode=mode, **options),
        out_channels=maps[0].shape[1],
        featmap_strides=[round(1 / scale) for scale in spatial_scales],
        **given(finest_scale=canonical_scale),
    )
    return both_passes(extractor, maps, boxes, grad)


version = f"mmcv {mmcv.__version__} with mmdet {mmdet.__version__}"
serve(version, roi_align, roi_align_rotated, multiscale_roi_align)
