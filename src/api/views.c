#include "api/views.h"

#include "api/memory.h"
#include "core/status.h"

/* Nothing bounds the stride of an axis that is never stepped along. */
static int64_t stride_of(const roikit_tensor *tensor, int axis, bool is_empty) {
    return !is_empty && tensor->shape[axis] > 1 ? tensor->strides[axis] : 0;
}

static void read_image(const roikit_tensor *tensor, rk_view *view) {
    int64_t width = tensor->shape[3];
    int64_t row = (tensor->shape[1] + 3) / 4 * width * 4;
    view->count = (int)tensor->shape[0];
    view->channels = (int)tensor->shape[1];
    view->stored_channels = (int)(((unsigned)view->channels + 3) / 4 * 4);
    view->block = 4;
    view->size[RK_X] = (int)width;
    view->size[RK_Y] = (int)tensor->shape[2];
    view->image_stride = tensor->shape[2] * row;
    view->block_stride = width * 4;
    view->lane_stride = 1;
    view->stride[RK_X] = 4;
    view->stride[RK_Y] = row;
}

/* Channels that are evenly spaced need no blocks, whatever the layout calls them. */
static void merge_blocks(rk_view *view) {
    if (view->stored_channels <= view->block ||
        view->block_stride == view->block * view->lane_stride) {
        view->block_stride = view->block > 1 ? view->lane_stride : view->block_stride;
        view->block = 1;
    }
}

bool rk_read_view(const roikit_tensor *tensor, const char *name, roikit_layout layout, int dims,
                  rk_view *view, roikit_status *status) {
    static const char *const names[] = {"NCHW", "NHWC", "NCHWc", "CNHWc"};
    *view = (rk_view){.data = tensor->data,
                      .byte_offset = tensor->byte_offset,
                      .dtype = tensor->dtype,
                      .is_image = tensor->storage == ROIKIT_IMAGE2D,
                      .size = {1, 1, 1}};
    bool is_blocked = layout >= ROIKIT_NCHWC && !view->is_image;
    int ndim = 2 + dims + is_blocked;
    if (tensor->ndim != ndim) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "%s: has %d axes, where %dD %s needs %d", name,
                       (int)tensor->ndim, dims, names[layout], ndim);
    }
    int image_axis = layout == ROIKIT_CNHWC;
    int channel_axis = layout == ROIKIT_NHWC ? ndim - 1 : 1 - image_axis;
    int64_t block = is_blocked ? tensor->shape[ndim - 1] : 1;
    int64_t channels = view->is_image ? tensor->shape[1] + 3 : tensor->shape[channel_axis] * block;
    if (block == 0 || channels > ROIKIT_MAX_COUNT) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "%s: has empty blocks or more than %d channels",
                       name, ROIKIT_MAX_COUNT);
    }
    if (view->is_image) {
        read_image(tensor, view);
        return true;
    }
    bool is_empty = rk_has_no_elements(tensor);
    view->count = (int)tensor->shape[image_axis];
    view->channels = view->stored_channels = (int)channels;
    view->block = (int)block;
    view->image_stride = stride_of(tensor, image_axis, is_empty);
    view->block_stride = stride_of(tensor, channel_axis, is_empty);
    view->lane_stride = is_blocked ? stride_of(tensor, ndim - 1, is_empty) : 0;
    for (int axis = 0; axis < dims; axis++) {
        int position = (layout == ROIKIT_NHWC ? dims : dims + 1) - axis;
        view->size[axis] = (int)tensor->shape[position];
        view->stride[axis] = stride_of(tensor, position, is_empty);
    }
    merge_blocks(view);
    return true;
}

/* Any table is a view whose rows are its images. */
static bool view_table(const roikit_tensor *tensor, const char *name, roikit_layout layout,
                       rk_view *view, roikit_status *status) {
    if (tensor->ndim == 5) {
        roikit_layout packing = layout == ROIKIT_CNHWC ? ROIKIT_CNHWC : ROIKIT_NCHWC;
        return rk_read_view(tensor, name, packing, 2, view, status);
    }
    if (tensor->ndim != 2 && tensor->ndim != 4) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "%s: needs one row per box, but has %d axes", name,
                       (int)tensor->ndim);
    }
    return rk_read_view(tensor, name, ROIKIT_NCHW, tensor->ndim - 2, view, status);
}

bool rk_read_list(const roikit_tensor *tensor, const char *name, roikit_layout layout, int columns,
                  int packed_columns, rk_list *list, int *rows, roikit_status *status) {
    rk_view view = {0};
    if (!view_table(tensor, name, layout, &view, status)) {
        return false;
    }
    int64_t pixels = rk_view_pixels(&view);
    int64_t found = view.channels * pixels;
    if (tensor->ndim == 5 && pixels == 1 && found > packed_columns &&
        found - tensor->shape[4] < packed_columns) {
        found = packed_columns;
    }
    int along = view.size[RK_X] > 1 ? RK_X : RK_Y;
    bool is_flat = pixels == 1 || (view.channels == 1 && pixels == view.size[along]);
    if (!is_flat || (found != columns && found != columns + 1)) {
        return rk_fail(status, ROIKIT_BAD_VALUE,
                       "%s: a row holds %lld numbers, where it needs an image index and %d "
                       "coordinates, or the coordinates alone",
                       name, (long long)found, columns);
    }
    *rows = view.count;
    *list = (rk_list){.data = view.data,
                      .byte_offset = view.byte_offset,
                      .dtype = view.dtype,
                      .is_image = view.is_image,
                      .columns = (int)found,
                      .image_width = view.stride[RK_Y],
                      .row_stride = view.image_stride};
    for (int j = 0; j < found; j++) {
        list->column[j] = pixels == 1 ? rk_channel_offset(&view, j) : j * view.stride[along];
    }
    return true;
}
