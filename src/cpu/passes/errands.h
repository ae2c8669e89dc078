/* Setting a worker's errands: streaming a run of results out, and prefetching a patch. */
#ifndef RK_CPU_PASSES_ERRANDS_H
#define RK_CPU_PASSES_ERRANDS_H

#include "cpu/passes/worker.h"

/* Where a run of a slice lies, if that is in equal pieces; else the count is 0. */
RK_INLINE strided_range range_of(const slice *part, pixel_run run) {
    const rk_view *view = part->view;
    ptrdiff_t size = rk_dtype_size(view->dtype);
    strided_range range = {element_at(part, 0, run.x, run.y, run.z), 0, 0, 0};
    int block = view->block;
    bool has_whole_blocks =
        block == 1 || (is_in_blocks(part) && part->first % block == 0 && part->count % block == 0);
    if (contiguous_channels(part, 0) == part->count) {
        range.step = (ptrdiff_t)view->stride[RK_X] * size;
        range.bytes = part->count * (int)size;
        range.count = run.length;
    } else if (view->stride[RK_X] == block && has_whole_blocks) {
        range.step = (ptrdiff_t)(view->block_stride * part->step) * size;
        range.bytes = run.length * block * (int)size;
        range.count = block == 1 ? part->count : part->count / block;
    }
    if (range.step == range.bytes) {
        range.bytes *= range.count;
        range.count = 1;
    }
    range.count = range.bytes >= 4 * CACHE_LINE ? range.count : 0;
    return range;
}

/* Leaves a run that fits the staging buffer as an errand. */
static void stream_piece(errand *out, char *staging, const slice *to, pixel_run run) {
    strided_range range = range_of(to, run);
    if (range.count == 0) {
        store_run(to, run);
        return;
    }
    bool is_interleaved = contiguous_channels(to, 0) == to->count;
    int block = is_interleaved ? 1 : to->view->block;
    rk_view packed = *to->view;
    packed.data = staging;
    packed.byte_offset = 0;
    packed.block = block;

    packed.block_stride = is_interleaved ? 1 : (int64_t)run.length * block;
    packed.stride[RK_X] = is_interleaved ? to->count : block;
    finish_errand(out);
    store_run(&(slice){&packed, 0, 0, 1, to->count, to->quant},
              (pixel_run){0, 0, 0, run.length, run.reals, run.pitch});
    start_errand(out, range, staging);
}

/* A longer run goes in pieces that stay in L1. */
static void stream_run(worker *w, const slice *to, pixel_run run) {
    enum { PIECE_BYTES = 16 << 10, PIECE_CHANNELS = 16 };
    bool is_index = to->view->dtype == ROIKIT_INT32;
    errand *out = &w->next.errands[is_index];
    int size = rk_dtype_size(to->view->dtype);
    bool is_interleaved = contiguous_channels(to, 0) == to->count;
    strided_range whole = range_of(to, run);
    bool is_in_order =
        is_interleaved && whole.count > 0 && run.pitch == to->count && size == sizeof(rk_real);
    bool fits = run.length * to->count * size <= STAGING_BYTES;
    /* A gradient's finished rows stay as they are, where a tile is soon written over. */
    bool stays = w->plan->job->pass == ROIKIT_BACKWARD;
    if (is_in_order && (stays || !fits)) {
        finish_errand(out);
        start_errand(out, whole, (const char *)run.reals);
        if (!stays) {
            finish_errand(out);
        }
        return;
    }
    if (fits) {
        stream_piece(out, w->staging[is_index], to, run);
        return;
    }
    int channels = is_interleaved ? to->count : rk_min(to->count, PIECE_CHANNELS);
    int length = PIECE_BYTES / (channels * size);
    length = length > 64 ? length / 64 * 64 : length;
    for (int x = 0; x < run.length; x += length) {
        for (int c = 0; c < to->count; c += channels) {
            slice part = *to;
            part.first += c * to->step;
            part.count = rk_min(channels, to->count - c);
            stream_piece(out, w->staging[is_index], &part,
                         (pixel_run){run.x + x, run.y, run.z, rk_min(length, run.length - x),
                                     run.reals + (ptrdiff_t)x * run.pitch + c, run.pitch});
        }
    }
}

/* Prefetches the gradient of a patch that is one tile and one run, with its indices. */
RK_INLINE void look_at_patch(worker *w, int row, const channel_group *group) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    int64_t bytes = volume_of(p->tile) * pixel_bytes(p);
    /* The hardware prefetches whole pixels by itself. */
    bool is_whole = has_contiguous_channels(&job->patches) && p->groups == 1;
    if (is_whole || p->tiles * p->bin_sets > 1 || bytes > 64 << 10 || bytes < 4 * CACHE_LINE) {
        return;
    }
    for (int i = 0; i <= job->has_indices; i++) {
        slice patch = patch_slice(p, i == 0 ? &job->patches : &job->indices, row, group);
        pixel_run whole = {.length = (int)volume_of(p->tile)};
        start_errand(&w->next.errands[1 - i], range_of(&patch, whole), NULL);
    }
}

#endif
