/* Making a plan, from a job's shapes alone. Nothing that sets the order of additions may depend on
 * the threads or on an address. */
#ifndef RK_CPU_PASSES_PLANNER_H
#define RK_CPU_PASSES_PLANNER_H

#include "cpu/passes/kernel_choice.h"
#include "cpu/passes/padding.h"

/* The widest group with which a slab of `bytes` holds the rows under most boxes. */
static int slab_group(const plan *p, int bytes) {
    const rk_view *map = rk_job_levels(p->job);
    int64_t wanted = (int64_t)rk_min(map->size[RK_X], MOST_SLAB_COLUMNS) * p->set_size *
                     rk_min(map->size[RK_Y], 56 + 44 * (p->job->levels == 1)) *
                     rk_min(map->size[RK_Z], 16);
    /* Wider groups share the work on each box among more channels, but crowd the caches. */
    bool can_be_wide = wanted <= 1024 || p->job->pass == ROIKIT_BOX_BACKWARD;
    int group = volume_of(p->job->patches.size) <= (can_be_wide ? 64 : 16) ? 128 : 64;
    while (group > 16 && wanted * group * (int64_t)sizeof(rk_real) > bytes) {
        group /= 2;
    }
    return group;
}

static int widest_group(const plan *p, int slab_bytes) {
    const rk_job *job = p->job;
    bool patches_are_wide = has_contiguous_channels(&job->patches);
    if (job->pass == ROIKIT_BACKWARD) {
        bool is_wide = patches_are_wide && has_contiguous_channels(job->map_grads) &&
                       !job->rules.position_sensitive && p->maps_in_place == job->reads_maps;
        return is_wide ? MOST_GROUP : (job->rules.position_sensitive ? 32 : GRADIENT_GROUP);
    }
    if (p->maps_in_place) {
        return patches_are_wide ? MOST_GROUP : 128;
    }
    return slab_group(p, slab_bytes);
}

static void plan_channels(plan *p, int slab_bytes) {
    int channels = p->job->patches.channels;
    if (p->is_narrow) {
        /* Fewer planes at once leave long rows in L1, and more of a volume in L3. */
        bool is_bulky = p->job->rules.dims == 3 || p->job->patches.size[RK_X] >= 128;
        int most = is_bulky && channels >= 8 ? 4 : 8;
        p->group = pieces(channels, pieces(channels, most));
        p->groups = pieces(channels, p->group);
        p->planes = p->group / p->pitch;
        return;
    }
    /* Even groups that start on cache lines. */
    int even = rk_max(pieces(channels, pieces(channels, widest_group(p, slab_bytes))), 1);
    p->group = even < channels ? pieces(even, 16) * 16 : even;
    p->groups = pieces(channels, p->group);
    p->pitch = whole_vectors(p->group);
}

/* Up to `columns` pixels of up to `rows` rows, shared out between y and z. */
static void fit_block(const int size[RK_AXES], int columns, int rows, int fit[RK_AXES]) {
    rows = rk_clamp(rows, 1, MOST_ROWS);
    fit[RK_X] = rk_clamp(size[RK_X], 1, columns);
    fit[RK_Z] = size[RK_Z] > 1 ? rk_min(size[RK_Z], (int)sqrtf((float)rows)) : 1;
    fit[RK_Y] = rk_clamp(size[RK_Y], 1, rows / fit[RK_Z]);
    fit[RK_Z] = size[RK_Z] > 1 ? rk_min(size[RK_Z], rows / fit[RK_Y]) : 1;
}

/* A set is a row of bins, whose pixels a slab can hold for whole boxes. A region need not hold
 * whole boxes, and a slab holds all of a small map, so there a set is all of a small patch. */
static void plan_sets(plan *p) {
    const rk_view *patches = &p->job->patches;
    int most = p->job->pass == ROIKIT_BACKWARD ? 64 : 16 * (rk_view_pixels(p->job->maps) <= 4096);
    bool is_whole = rk_view_pixels(patches) <= most;
    p->set[RK_X] = p->set[RK_Y] = p->set[RK_Z] = 1;
    if (p->job->rules.position_sensitive && (is_whole || patches->size[RK_X] <= 16)) {
        p->set[RK_X] = patches->size[RK_X];
        p->set[RK_Y] = is_whole ? patches->size[RK_Y] : 1;
    }
    p->set_size = p->set[RK_X] * p->set[RK_Y];
}

static void plan_tiles(plan *p) {
    const rk_view *patches = &p->job->patches;
    const int *bins = p->job->rules.position_sensitive ? p->set : patches->size;
    int most = TILE_BYTES / pixel_bytes(p);
    p->bin_sets = p->job->rules.position_sensitive ? rk_view_pixels(patches) / p->set_size : 1;
    p->tiles = 1;
    int rows = MOST_ROWS;
    for (int axis = 0; axis < RK_AXES; axis++) {
        int side = rk_min(rk_min(most, MOST_TILE_SIDE), rows);
        p->tile[axis] = rk_min(bins[axis], axis == RK_X && side > 16 ? side / 16 * 16 : side);
        p->tiles *= pieces(bins[axis], p->tile[axis]);
        most /= p->tile[axis];
        rows /= axis == RK_X ? 1 : p->tile[axis];
    }
}

/* A few large boxes are cut up among the threads, where no tables make the bits depend on that. */
static void plan_more_tiles(plan *p, int threads) {
    const rk_job *job = p->job;
    const int64_t tasks = job->patches.count * p->tiles * p->groups;
    const double pixels = (double)rk_view_pixels(&job->patches) +
                          (p->direct == WINDOWS ? (double)rk_view_pixels(job->maps) / 16 : 0);
    if (job->pass == ROIKIT_FORWARD && !p->has_tables && !job->rules.position_sensitive &&
        tasks > 0 && tasks < threads && pixels * p->group > 16384) {
        const int rows = job->patches.size[RK_Y];
        p->tiles /= pieces(rows, p->tile[RK_Y]);
        p->tile[RK_Y] = pieces(p->tile[RK_Y], 2 * threads / (int)tasks);
        p->tiles *= pieces(rows, p->tile[RK_Y]);
    }
}

static void plan_window(const plan *p, const rk_view *map, int slab_bytes, int window[RK_AXES]) {
    int columns = p->is_narrow ? MOST_NARROW_COLUMNS : SLOT_BYTES / pixel_bytes(p);
    if (!p->maps_in_place) {
        columns = rk_max(rk_min(columns, MOST_SLAB_COLUMNS) / p->set_size / SLAB_RUN, 4) * SLAB_RUN;
        int row_bytes = rk_clamp(map->size[RK_X], 1, columns) * map_pixel_bytes(p);
        fit_block(map->size, columns, slab_bytes / row_bytes, window);
    } else if (p->has_tables) {
        fit_block(map->size, rk_min(columns, MOST_NARROW_COLUMNS), MOST_ROWS, window);
    } else {
        memcpy(window, map->size, sizeof map->size);
    }
}

static int count_banks(const plan *p, int level, int slab_bytes) {
    const int *window = p->window[level];
    int wanted = pieces(p->job->maps[level].size[RK_X], window[RK_X]);
    if (p->maps_in_place || wanted == 1) {
        return !p->maps_in_place;
    }
    int most = rk_min(slab_bytes / ((int)volume_of(window) * map_pixel_bytes(p)),
                      MOST_ROWS / (window[RK_Y] * window[RK_Z]));
    return rk_clamp(most, 1, wanted);
}

/* A region's height has no bearing on the sums, so it may shrink to give each thread work. */
static void plan_region(const plan *p, const rk_view *map, int slab_bytes, int threads,
                        int region[RK_AXES]) {
    bool is_wide = p->pitch > 64;
    int columns = p->is_narrow ? MOST_NARROW_COLUMNS : rk_max(MOST_SLAB_COLUMNS / p->set_size, 64);
    if (p->job->has_indices) {
        columns = slab_bytes / pixel_bytes(p);
    } else if (is_wide && p->job->rules.dims == 1) {
        columns = 256;
    } else if (is_wide) {
        columns =
            pieces(rk_max(map->size[RK_X], 1), pieces(map->size[RK_X], p->pitch > 256 ? 32 : 64));
    }
    int row_bytes = rk_clamp(map->size[RK_X], 1, columns) * map_pixel_bytes(p);
    /* A range of indices is whole rows, or a part of one. */
    bool is_one_row = p->job->has_indices && map->size[RK_X] > columns;
    fit_block(map->size, columns, is_one_row ? 1 : slab_bytes / row_bytes, region);
    int64_t others = (int64_t)rk_max(map->count, 1) * p->groups * p->bin_sets *
                     pieces(map->size[RK_X], region[RK_X]);
    int major = map->size[RK_Z] > 1 ? RK_Z : RK_Y;
    int size = rk_max(map->size[major], 1);
    /* A scatter by index reads all of a box's gradient for each band that it touches, samples of
     * few channels take longer to list than to add, and each band over a bin has to find its
     * maximum. */
    bool repeats_much = p->job->has_indices || p->order == BY_MAP ||
                        (p->job->rules.rotated && p->pitch <= RK_LANES) ||
                        (p->job->reads_maps && p->job->patches.size[major] <= 2);
    int tasks = threads == 1 || repeats_much
                    ? threads
                    : (is_wide || (p->is_narrow && p->tiles > 1) ? 6 : 2) * threads;
    int wanted = (int)((tasks + others - 1) / others);
    int bands = rk_max(pieces(size, region[major]), rk_min(wanted, size / 2));
    region[major] = pieces(size, bands);
}

static void note_extent(const rk_view *map, plan *p) {
    double elements = 0;
    for (int axis = 0; axis < RK_AXES; axis++) {
        elements += fabs((double)map->stride[axis]) * map->size[axis];
    }
    p->has_near_pixels &= elements * rk_dtype_size(map->dtype) < INT32_MAX;
    elements += fabs((double)map->image_stride) * map->count +
                fabs((double)map->lane_stride) * map->block +
                fabs((double)map->block_stride) * pieces(map->channels, map->block);
    p->has_compact_maps &= elements * rk_dtype_size(map->dtype) < INT32_MAX;
}

static bool is_worth_streaming(const rk_job *job) {
    const rk_view *views = job->pass == ROIKIT_BACKWARD ? job->map_grads : &job->patches;
    int64_t bytes = 0;
    for (int i = 0; i < (job->pass == ROIKIT_BACKWARD ? job->levels : 1); i++) {
        int size = rk_dtype_size(views[i].dtype) + (job->has_indices && rk_writes_patches(job)) * 4;
        bytes += rk_view_pixels(&views[i]) * views[i].count * views[i].channels * size;
    }
    return bytes >= RK_STREAMED_BYTES;
}

/* Kernels write these faster in place than they could stage them for streaming. */
static bool has_ragged_results(const plan *p) {
    const rk_view *patches = &p->job->patches;
    return rk_writes_patches(p->job) && !p->is_narrow && has_contiguous_channels(patches) &&
           patches->channels * (int64_t)rk_dtype_size(patches->dtype) % RK_VECTOR_BYTES != 0;
}

static void plan_notes(plan *p) {
    const rk_job *job = p->job;
    bool is_simple = p->has_tables && job->rules.dims < 3 && job->fill == 0 && p->tiles == 1;
    bool is_wide = pixel_bytes(p) >= WIDE_PIXEL_BYTES;
    bool is_forward = job->pass == ROIKIT_FORWARD;
    p->keeps_notes = is_simple && p->groups > 2 && !is_wide &&
                     volume_of(p->tile) * pixel_bytes(p) <= 64 << 10 &&
                     (job->pass == ROIKIT_BACKWARD || (is_forward && !p->maps_in_place));
    p->sweeps = is_simple && is_forward && is_wide && p->maps_in_place && p->groups == 1 &&
                job->rules.dims == 2 && job->patches.count >= 32 && !has_padding(p, &job->patches);
    /* Backward, these maps have no more than a GRADIENT_GROUP at a time, whatever the patches'
     * layout. */
    bool has_short_groups =
        job->patches.channels <= GRADIENT_GROUP || !has_contiguous_channels(rk_job_levels(job));
    p->keeps_rows = p->has_tables && job->rules.dims == 2 &&
                    (job->pass == ROIKIT_BACKWARD ? has_short_groups : p->is_narrow);
    p->note_bytes = p->keeps_notes || p->sweeps ? NOTE_BYTES : 0;
}

/* Positions matter unless the maps stay in L2, or the boxes are less work than sorting them. A
 * slab, and a shared batch, keep to one map. Backward, this is the order of the additions. */
static void plan_order(plan *p) {
    const rk_job *job = p->job;
    const rk_view *map = rk_job_levels(job);
    bool shares = places_boxes_together(p);
    p->strip = 0;
    if (job->pass == ROIKIT_BACKWARD) {
        bool has_many = p->direct == SAMPLE_LISTS && job->patches.count / 256 >= map->count;
        bool is_small =
            (double)rk_view_pixels(map) * map->channels <= (has_many ? 131072 : 16384) &&
            p->taps_in_tile <= 64;
        p->order = is_small && (p->is_always_light || !p->has_tables) ? BY_MAP : BY_POSITION;
        return;
    }
    double bytes = (double)rk_view_pixels(map) * map->count * map_pixel_bytes(p) * job->levels;
    bool is_slight = shares && p->maps_in_place && p->direct == SAMPLE_LISTS &&
                     p->is_always_light && pixel_bytes(p) <= CACHE_LINE && p->taps_in_tile <= 64;
    bool switches_maps =
        p->maps_in_place ? shares && job->levels > 1 : job->levels > 1 || map->count > 1;
    p->order = switches_maps ? BY_MAP : UNSORTED;
    if (p->sweeps || (bytes > 256 << 10 && !is_slight)) {
        p->order = BY_POSITION;
        p->strip = p->maps_in_place && pixel_bytes(p) >= WIDE_PIXEL_BYTES ? 24 : MOST_SLAB_COLUMNS;
    }
}

static void make_plan(const rk_job *given, int threads, plan *p) {
    const bool is_large = is_worth_streaming(given);
    const rk_job *job = p->job = take_padding(given, is_large, p);
    plan_kernels(p);
    plan_light_boxes(p);
    bool dequantizes = job->patches.dtype == RK_REAL_DTYPE;
    p->quant = (quantization){job->zero_point, dequantizes ? (rk_real)job->quant_scale : 1};
    p->pitch = narrow_pitch(p);
    p->is_narrow = p->pitch > 0;
    p->planes = 1;
    p->maps_in_place = job->reads_maps;
    p->has_near_pixels = p->has_compact_maps = true;
    for (int level = 0; job->reads_maps && level < job->levels; level++) {
        const rk_view *map = &job->maps[level];
        /* A part of a vector is slow to convert, so the slab does that once. */
        bool is_plain = map->channels >= RK_LANES || map->dtype == RK_REAL_DTYPE;
        p->maps_in_place &= p->is_narrow || (!job->rules.position_sensitive &&
                                             has_contiguous_channels(map) && is_plain);
        note_extent(map, p);
    }
    p->streams = is_large && p->padding == 0 && !has_ragged_results(p);
    bool is_backward = job->pass == ROIKIT_BACKWARD;
    bool has_two_slabs = is_backward && job->reads_maps && !p->maps_in_place;
    int slab_bytes = p->is_narrow ? NARROW_SLAB_BYTES : SLAB_BYTES / (1 + has_two_slabs);
    plan_sets(p);
    plan_channels(p, slab_bytes);
    plan_tiles(p);
    plan_more_tiles(p, threads);
    plan_notes(p);
    plan_sharing(p);
    plan_lane_batches(p);
    plan_order(p);
    for (int level = 0; level < job->levels; level++) {
        p->banks[level] = 0;
        memset(p->window[level], 0, sizeof p->window[level]);
        memset(p->region[level], 0, sizeof p->region[level]);
        if (job->reads_maps) {
            plan_window(p, &job->maps[level], slab_bytes, p->window[level]);
            p->banks[level] = count_banks(p, level, slab_bytes);
        }
        if (is_backward) {
            plan_region(p, &job->map_grads[level], slab_bytes, threads, p->region[level]);
        }
    }
}

#endif
