/* Takes a job through its levels, a group at a time, and launches kernels for the passes. */
#include "gpu/planner.h"

#include <string.h>

#include "core/status.h"

#define KERNEL_ROW(body, type, packed, width, blocks)                                              \
    {#body, "roikit_" #body "_" #type "_" #packed, type, packed, width},

const rk_kernel rk_kernels[] = {RK_ALL_KERNELS(KERNEL_ROW)};

rk_real_bits rk_real_bits_of(const rk_job *job, double value) {
    float narrow = (float)value;
    uint32_t narrow_bits = 0;
    rk_real_bits wide_bits = 0;
    memcpy(&narrow_bits, &narrow, sizeof narrow);
    memcpy(&wide_bits, &value, sizeof value);
    return job->is_float64 ? wide_bits : narrow_bits;
}

static void fill_slot(rk_launch *launch, int index, const rk_view *view) {
    launch->handles.slot[index] = view->data;
    launch->call.slot[index].layout = rk_layout_of(view);
    memcpy(launch->call.slot[index].size, view->size, sizeof view->size);
}

void rk_fill_slots(rk_planner *planner, int first, const rk_view *views) {
    rk_call *call = &planner->next.call;
    for (int i = 0; i < call->level_count; i++) {
        int level = call->first_level + i;
        fill_slot(&planner->next, first + i, &views[level]);
        for (int axis = 0; axis < RK_AXES; axis++) {
            call->slot[first + i].scale[axis] =
                rk_real_bits_of(planner->job, planner->job->scale[level][axis]);
        }
    }
}

bool rk_choose(rk_planner *planner, const char *body, roikit_dtype dtype, bool is_packed) {
    int type = dtype == ROIKIT_INT8 ? RK_U8 : (int)dtype;
    rk_launch *launch = &planner->next;
    for (int i = 0; i < RK_KERNEL_COUNT; i++) {
        const rk_kernel *kernel = &rk_kernels[i];
        if ((kernel->type == type || kernel->type == RK_ANY) && kernel->is_packed == is_packed &&
            strcmp(kernel->body, body) == 0) {
            launch->kernel = i;
            if (kernel->type == type) {
                break;
            }
        }
    }
    return planner->queue->load(planner->queue, launch, planner->status);
}

static rk_flavour buffer_flavour(const rk_job *job) {
    return job->is_float64 ? RK_FOR_FLOAT64 : RK_PLAIN;
}

bool rk_choose_auxiliary(rk_planner *planner, const char *body) {
    planner->next.flavour = buffer_flavour(planner->job);
    return rk_choose(planner, body, ROIKIT_INT32, false);
}

void rk_limit_threads(rk_planner *planner, int threads) {
    if (!planner->queue->is_cpu) {
        planner->next.threads = rk_min(planner->next.threads, threads);
    }
}

bool rk_enqueue(rk_planner *planner, int64_t blocks, int64_t shared_bytes) {
    rk_launch *launch = &planner->next;
    rk_queue *queue = planner->queue;
    launch->shared_bytes = (int)shared_bytes;
    for (int64_t first = 0; first < blocks; first += queue->most_blocks) {
        launch->call.first_block = first;
        launch->blocks = blocks - first < queue->most_blocks ? blocks - first : queue->most_blocks;
        if (!queue->launch(queue, launch, planner->status)) {
            return false;
        }
    }
    return true;
}

bool rk_repack_views(const rk_planner *planner, rk_view *views, int count, int64_t offset) {
    rk_planner copier = *planner;
    rk_call *call = &copier.next.call;
    int64_t pitch = rk_round_up(views->channels, RK_QUAD);
    call->level_count = count;
    call->images = views->count;
    call->map_channels = views->channels;
    call->plan.repack = (rk_repack_plan){offset, (int)rk_divide_up(pitch, RK_REPACK_SIDE)};
    int64_t tiles = 0;
    for (int i = 0; i < count; i++) {
        rk_view *view = &views[i];
        fill_slot(&copier.next, i, view);
        call->slot[i].first_tile = (int)tiles;
        view->data = planner->queue->workspace;
        view->byte_offset = offset + tiles * RK_REPACK_SIDE * pitch * rk_dtype_size(view->dtype);
        view->stored_channels = (int)pitch;
        view->block_stride = 1;
        view->stride[RK_X] = pitch;
        view->stride[RK_Y] = view->stride[RK_X] * view->size[RK_X];
        view->stride[RK_Z] = view->stride[RK_Y] * view->size[RK_Y];
        view->image_stride = view->stride[RK_Z] * view->size[RK_Z];
        tiles += rk_divide_up(view->count * rk_view_pixels(view), RK_REPACK_SIDE);
    }
    roikit_dtype same_size = views->dtype == ROIKIT_BFLOAT16 ? ROIKIT_FLOAT16 : views->dtype;
    return rk_choose(&copier, "repack", same_size, false) &&
           rk_enqueue(&copier, tiles * call->plan.repack.chunks,
                      (int64_t)sizeof(uint32_t) * RK_REPACK_SIDE * (RK_REPACK_SIDE + 1));
}

static void start_call(rk_planner *planner) {
    const rk_job *job = planner->job;
    rk_call *call = &planner->next.call;
    call->rules = job->rules;
    call->boxes = job->patches.count;
    call->images = rk_job_levels(job)->count;
    call->levels = job->levels;
    call->map_channels = rk_job_levels(job)->channels;
    call->patch_channels = job->patches.channels;
    memcpy(call->bins, job->patches.size, sizeof call->bins);
    call->zero_point = job->zero_point;
    for (int i = 0; i < RK_MAX_LEVELS; i++) {
        call->threshold[i] = rk_real_bits_of(job, job->threshold[i]);
    }
    call->coordinates = rk_rows_of(&job->boxes);
    call->box_images = rk_column_of(&job->box_images);
    call->box_levels = rk_column_of(&job->box_levels);
    call->patches = rk_layout_of(&job->patches);

    void **buffer = planner->next.handles.buffer;
    buffer[RK_PATCHES] = job->patches.data;
    buffer[RK_BOXES] = job->boxes.data;
    buffer[RK_BOX_IMAGES] = job->box_images.data;
    buffer[RK_BOX_LEVELS] = job->box_levels.data;
    buffer[RK_WORKSPACE] = planner->queue->workspace;
    planner->next.flavour = job->maps->is_image ? RK_FOR_IMAGES : buffer_flavour(job);
}

static bool survey(rk_planner *planner) {
    const roikit_tensor *bad_row = planner->queue->bad_row;
    if (bad_row == NULL && !planner->job->rules.ends_at_minus_one) {
        return true;
    }
    rk_planner surveyor = *planner;
    surveyor.next.call.extra.bad_row = bad_row != NULL ? bad_row->byte_offset : 0;
    surveyor.next.call.has_extra = bad_row != NULL;
    surveyor.next.handles.buffer[RK_EXTRA] = bad_row != NULL ? bad_row->data : NULL;
    return rk_choose_auxiliary(&surveyor, "survey") &&
           rk_enqueue(&surveyor, 1, 2 * sizeof(uint32_t));
}

static const struct {
    int64_t (*bytes)(const rk_job *job);
    bool (*plan)(rk_planner *planner);
} passes[] = {
    [ROIKIT_FORWARD] = {rk_forward_bytes, rk_plan_forward},
    [ROIKIT_BACKWARD] = {rk_backward_bytes, rk_plan_backward},
    [ROIKIT_BOX_BACKWARD] = {rk_box_backward_bytes, rk_plan_box_backward},
    [ROIKIT_TANGENT] = {rk_forward_bytes, rk_plan_forward},
};

size_t rk_gpu_workspace_size(const rk_job *job) {
    int64_t bytes = passes[job->pass].bytes(job);
    return bytes > 0 || job->rules.ends_at_minus_one ? RK_WORKSPACE_HEAD + (size_t)bytes : 0;
}

bool rk_gpu_check_workspace(const roikit_context *context, size_t needed, roikit_status *status) {
    return context->workspace == NULL || context->workspace_size >= needed ||
           rk_fail(status, ROIKIT_NO_MEMORY, "workspace: has %zu bytes, where %zu are needed",
                   context->workspace_size, needed);
}

bool rk_gpu_run(const rk_job *job, rk_queue *queue, roikit_status *status) {
    bool has_pairs =
        job->pass == ROIKIT_TANGENT || (job->pass == ROIKIT_BACKWARD && job->reads_maps);
    int group = job->maps->is_image ? 1 : queue->slots / (has_pairs ? 2 : 1);
    for (int first = 0; first < job->levels; first += group) {
        rk_planner planner = {.job = job, .queue = queue, .status = status};
        start_call(&planner);
        rk_call *call = &planner.next.call;
        call->first_level = first;
        call->level_count = rk_min(group, job->levels - first);
        rk_fill_slots(&planner, 0, rk_job_levels(job));
        if (!survey(&planner)) {
            return false;
        }
        if (job->has_indices) {
            call->has_extra = true;
            call->extra.indices = rk_layout_of(&job->indices);
            planner.next.handles.buffer[RK_EXTRA] = job->indices.data;
        }
        if (!passes[job->pass].plan(&planner)) {
            return false;
        }
    }
    return true;
}
