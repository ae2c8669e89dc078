/* A job's views as kernels take them, and what their strides allow. */
#include "gpu/planner.h"

_Static_assert((int)RK_F32 == ROIKIT_FLOAT32 && (int)RK_F16 == ROIKIT_FLOAT16 &&
                   (int)RK_BF16 == ROIKIT_BFLOAT16 && (int)RK_F64 == ROIKIT_FLOAT64 &&
                   (int)RK_U8 == ROIKIT_UINT8 && (int)RK_I8 == ROIKIT_INT8 &&
                   (int)RK_I32 == ROIKIT_INT32 && (int)RK_I64 == ROIKIT_INT64,
               "device code has roikit_dtype's values");

rk_layout rk_layout_of(const rk_view *view) {
    int64_t size = view->is_image ? (int)sizeof(float) : rk_dtype_size(view->dtype);
    rk_layout layout = {
        .offset = view->byte_offset,
        .image_stride = view->image_stride * size,
        .block_stride = view->block_stride * size,
        .lane_stride = view->lane_stride * size,
        .stride = {view->stride[RK_X] * size, view->stride[RK_Y] * size, view->stride[RK_Z] * size},
        .block = view->block,
        .stored_channels = view->stored_channels,
        .dtype = view->dtype,
        .is_image = view->is_image};
    if (view->is_image) {
        /* A kernel reads texels as float32, and takes the row from the upper half of an offset. */
        layout.dtype = RK_F32;
        layout.offset = 0;
        layout.stride[RK_Y] = INT64_C(1) << 32;
        layout.image_stride = view->size[RK_Y] * layout.stride[RK_Y];
    }
    return layout;
}

rk_rows rk_rows_of(const rk_list *list) {
    int64_t size = rk_dtype_size(list->dtype);
    rk_rows rows = {.offset = list->byte_offset,
                    .row_stride = list->row_stride * size,
                    .columns = list->columns,
                    .dtype = list->dtype};
    for (int i = 0; i < list->columns; i++) {
        rows.column[i] = list->column[i] * size;
    }
    return rows;
}

rk_column rk_column_of(const rk_list *list) {
    rk_rows rows = rk_rows_of(list);
    return (rk_column){rows.offset + rows.column[0], rows.row_stride, rows.columns, rows.dtype};
}

bool rk_has_channels_last(const rk_view *view) {
    int64_t step = view->block > 1 ? view->lane_stride : view->block_stride;
    return step == 1 || step == -1;
}

bool rk_is_packable(const rk_view *view) {
    bool has_quads =
        view->block == 1
            ? view->block_stride == 1 && view->stored_channels % RK_QUAD == 0
            : view->lane_stride == 1 && (view->block | view->block_stride) % RK_QUAD == 0;
    int64_t strides =
        view->image_stride | view->stride[RK_X] | view->stride[RK_Y] | view->stride[RK_Z];
    return has_quads && strides % RK_QUAD == 0 && view->dtype != ROIKIT_FLOAT64;
}

bool rk_is_packed(const rk_queue *queue, const rk_view *view) {
    uintptr_t address = (queue->has_addresses ? (uintptr_t)view->data : 0) + view->byte_offset;
    return rk_is_packable(view) &&
           (view->is_image || address % ((size_t)RK_QUAD * rk_dtype_size(view->dtype)) == 0);
}

int64_t rk_repacked_bytes(const rk_view *views, int count) {
    int64_t pixels = 0;
    for (int i = 0; i < count; i++) {
        pixels += rk_round_up(views[i].count * rk_view_pixels(&views[i]), RK_REPACK_SIDE);
    }
    return pixels * rk_round_up(views->channels, RK_QUAD) * rk_dtype_size(views->dtype);
}

bool rk_can_repack(const rk_view *views, int count) {
    enum { LEAST_CHANNELS = 16, SPARE_BYTES = 2 << 20 };
    double pixels = 0;
    for (int i = 0; i < count; i++) {
        if (views[i].block > 1 || rk_has_channels_last(&views[i])) {
            return false;
        }
        pixels += (double)views[i].count * (double)rk_view_pixels(&views[i]);
    }
    /* Padding may not take the workspace past its promised size. */
    double bytes = pixels * views->channels * rk_dtype_size(views->dtype);
    return views->channels >= LEAST_CHANNELS && views->dtype != ROIKIT_FLOAT64 && pixels > 0 &&
           pixels <= INT32_MAX && bytes < 0x1p40 &&
           (double)rk_repacked_bytes(views, count) <= bytes + SPARE_BYTES;
}
