#include "gpu/opencl/images.h"

#include "gpu/planner.h"

/* Texels that are all full keep their order. Others become planes, which need no padding. */
static void stage_view(rk_staging *staging, rk_view *view, bool is_written) {
    if (!view->is_image) {
        return;
    }
    rk_layout texels = rk_layout_of(view);
    view->is_image = false;
    if (view->channels < view->stored_channels) {
        view->stored_channels = view->channels;
        view->block = 1;
        view->stride[RK_X] = 1;
        view->stride[RK_Y] = view->size[RK_X];
        view->block_stride = rk_view_pixels(view);
        view->image_stride = view->channels * view->block_stride;
    }
    staging->images[staging->count++] =
        (rk_staged_image){view->data, texels, *view, is_written, &view->data, &view->byte_offset};
}

/* As rk_layout_of gives an image's offsets. */
static int64_t texel_offset(const rk_list *list, int64_t element) {
    return element / list->image_width << 32 | element % list->image_width * (int)sizeof(float);
}

/* The columns in an image are evenly spaced, and become a row of pixels. */
static void stage_list(rk_staging *staging, rk_list *list, int rows) {
    if (!list->is_image) {
        return;
    }
    int64_t step = list->columns > 1 ? list->column[1] - list->column[0] : 0;
    rk_layout texels = {.offset = texel_offset(list, list->column[0]),
                        .image_stride = texel_offset(list, list->row_stride),
                        .stride = {texel_offset(list, step)},
                        .is_image = true};
    rk_view copy = {.dtype = list->dtype,
                    .count = rows,
                    .channels = 1,
                    .block = 1,
                    .size = {list->columns, 1, 1},
                    .image_stride = list->columns,
                    .stride = {1}};
    staging->images[staging->count++] =
        (rk_staged_image){list->data, texels, copy, false, &list->data, &list->byte_offset};
    list->is_image = false;
    list->row_stride = list->columns;
    for (int i = 0; i < list->columns; i++) {
        list->column[i] = i;
    }
}

size_t rk_stage_images(rk_job *job, rk_staging *staging) {
    staging->count = 0;
    /* The tangent pass reads maps and tangents from the same kind of memory. */
    bool is_tangent = job->pass == ROIKIT_TANGENT;
    bool is_mixed = is_tangent && job->maps->is_image != job->map_grads->is_image;
    for (int level = 0; level < job->levels; level++) {
        if (is_mixed) {
            stage_view(staging, &job->maps[level], false);
        }
        if (is_mixed || job->pass == ROIKIT_BACKWARD) {
            stage_view(staging, &job->map_grads[level], !is_tangent);
        }
    }
    stage_view(staging, &job->patches, rk_writes_patches(job));
    stage_list(staging, &job->boxes, job->patches.count);
    stage_list(staging, &job->box_images, job->patches.count);
    int64_t bytes = (int64_t)rk_gpu_workspace_size(job);
    for (int i = 0; i < staging->count; i++) {
        rk_view *copy = &staging->images[i].copy;
        bytes = rk_round_up(bytes, RK_WORKSPACE_HEAD);
        *staging->images[i].byte_offset = copy->byte_offset = bytes;
        bytes += copy->count * copy->image_stride * rk_dtype_size(copy->dtype);
    }
    return (size_t)bytes;
}

static bool copy_images(const rk_staging *staging, bool is_back, rk_queue *queue,
                        roikit_status *status) {
    for (const rk_staged_image *staged = staging->images; staged < staging->images + staging->count;
         staged++) {
        if (staged->is_written != is_back) {
            continue;
        }
        const rk_view *copy = &staged->copy;
        rk_planner planner = {
            .queue = queue,
            .status = status,
            .next = {
                .flavour = is_back ? RK_FOR_IMAGE_RESULT : RK_FOR_IMAGES,
                .call = {.images = copy->count,
                         .map_channels = copy->channels,
                         .patches = rk_layout_of(copy),
                         .slot = {{staged->texels, .size = {copy->size[RK_X], copy->size[RK_Y]}}}},
                .handles = {{staged->image}, {[RK_WORKSPACE] = queue->workspace}}}};
        int64_t texels = copy->count * rk_divide_up(copy->channels, RK_QUAD) * rk_view_pixels(copy);
        if (!rk_choose(&planner, is_back ? "copy_to_image" : "copy_from_image", copy->dtype,
                       false) ||
            !rk_enqueue(&planner, rk_divide_up(texels, planner.next.threads), sizeof(uint32_t))) {
            return false;
        }
    }
    return true;
}

bool rk_run_staged(rk_job *job, const rk_staging *staging, rk_queue *queue, roikit_status *status) {
    for (int i = 0; i < staging->count; i++) {
        *staging->images[i].data = queue->workspace;
    }
    return copy_images(staging, false, queue, status) && rk_gpu_run(job, queue, status) &&
           copy_images(staging, true, queue, status);
}
