/* How a job is cut up, from its shapes alone.
 *
 * Channels go in groups and bins in tiles. Maps whose channels are contiguous are read in place;
 * others pass through a slab. A tile whose pixels do not fit at once takes several windows.
 * Nothing that sets the order of additions may depend on the threads or on an address. */
#ifndef RK_CPU_PASSES_PLAN_H
#define RK_CPU_PASSES_PLAN_H

#include "cpu/kernels/loops.h"
#include "cpu/kernels/store.h"
#include "cpu/passes/lookahead.h"

/* These add up to less than the 4 MB that a thread may have. */
enum {
    SLAB_BYTES = 2400 << 10,
    NARROW_SLAB_BYTES = 1 << 20,
    TILE_BYTES = 400 << 10,
    SLOT_BYTES = 256 << 10,
    NOTE_BYTES = 1000 << 10, /* only where tiles and slots are small, or there is no slab */
    MOST_TILE_SIDE = 256,
    MOST_ROWS = 1024, /* of a window or a tile */
    MOST_NARROW_COLUMNS = 1024,
    SLAB_RUN = 16, /* pixels that a slab loads at a time */
    MOST_SLAB_COLUMNS = 512
};

enum {
    WIDE_PIXEL_BYTES = 512,  /* from here on, the weighted sum's two passes take turns */
    STREAMED_BYTES = 8 << 20 /* an output that would push its own input out of the cache */
};

typedef enum { WEIGHTED_SUM, WINDOW_MAX, SAMPLE_LIST } kernel_family;

typedef struct {
    const rk_job *job;
    kernel_family family;
    quantization quant;
    /* With under a vector of channels, vectors run along the rows. Either `pitch` channels are
     * interleaved, or each is one of `planes`. */
    bool is_narrow;
    int planes;
    int group, groups; /* channels of a patch in a group, and groups in a patch */
    int pitch;         /* reals to a pixel in scratch memory */
    /* Position-sensitive: each bin reads its own channels. A map's pixel in scratch memory then
     * holds those of a set of neighbouring bins, as if they were so many pixels. Else both are 1.
     */
    int set_size;
    int64_t bin_sets;
    int tile[RK_AXES];
    int64_t tiles; /* in one bin set */
    bool maps_in_place;
    bool streams, prefetches_patches, keeps_notes, sweeps;
    uint64_t note_bytes;
    int strip; /* boxes are sorted in strips of this many columns */
    /* For each level: the most pixels that a window, and so the slab, holds, and the same for the
     * regions of a gradient. */
    int window[RK_MAX_LEVELS][RK_AXES];
    int region[RK_MAX_LEVELS][RK_AXES];
    int banks[RK_MAX_LEVELS]; /* how many windows side by side the slab holds */
} plan;

RK_INLINE int pieces(int whole, int piece) { return whole <= piece ? 1 : (whole - 1) / piece + 1; }

RK_INLINE int64_t volume_of(const int size[RK_AXES]) {
    return (int64_t)size[RK_X] * size[RK_Y] * size[RK_Z];
}

RK_INLINE int pixel_bytes(const plan *p) { return p->pitch * p->planes * (int)sizeof(rk_real); }

RK_INLINE int map_pixel_bytes(const plan *p) { return pixel_bytes(p) * p->set_size; }

RK_INLINE bool has_contiguous_channels(const rk_view *view) {
    return view->block == 1 && (view->block_stride == 1 || view->channels == 1);
}

/* Whether a kernel can work on the view itself; only on rk_real, unless it `converts`. */
RK_INLINE bool can_read_in_place(const plan *p, const rk_view *view, bool converts) {
    return (p->is_narrow || has_contiguous_channels(view)) &&
           (converts || rk_dtype_size(view->dtype) == sizeof(rk_real));
}

/* The distance of neighbouring pixels if a row of them is one run of elements, else 0. */
static int row_pitch(const rk_view *view) {
    bool is_interleaved = view->block_stride == 1 && view->stride[RK_X] == view->channels;
    return view->block == 1 && (is_interleaved || view->stride[RK_X] == 1) ? (int)view->stride[RK_X]
                                                                           : 0;
}

static bool is_narrow(const plan *p) {
    const rk_job *job = p->job;
    int pitch = row_pitch(&job->patches);
    bool is_narrow = p->family == WEIGHTED_SUM && !job->rules.position_sensitive && pitch > 0 &&
                     job->patches.channels < rk_min(8, RK_LANES) && job->patches.channels > 0;
    for (int level = 0; level < job->levels; level++) {
        is_narrow &= row_pitch(&rk_job_levels(job)[level]) == pitch;
    }
    return is_narrow;
}

/* The widest group with which a slab of `bytes` holds the rows under most boxes. */
static int slab_group(const plan *p, int bytes) {
    const rk_view *map = rk_job_levels(p->job);
    int64_t wanted = (int64_t)rk_min(map->size[RK_X], MOST_SLAB_COLUMNS) * p->set_size *
                     rk_min(map->size[RK_Y], 56 + 44 * (p->job->levels == 1)) *
                     rk_min(map->size[RK_Z], 16);
    int group = 64;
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
        return is_wide ? MOST_GROUP : 64;
    }
    if (p->maps_in_place) {
        return patches_are_wide ? MOST_GROUP : 128;
    }
    return slab_group(p, slab_bytes);
}

static void plan_channels(plan *p, int slab_bytes) {
    int channels = p->job->patches.channels;
    if (p->is_narrow) {
        p->pitch = row_pitch(&p->job->patches);
        p->planes = channels / p->pitch;
        p->group = channels;
        p->groups = 1;
        return;
    }
    /* Even groups that start on cache lines. */
    int even = rk_max(pieces(channels, pieces(channels, widest_group(p, slab_bytes))), 1);
    p->group = even < channels ? pieces(even, 16) * 16 : even;
    p->groups = pieces(channels, p->group);
    p->pitch = whole_vectors(p->group);
    p->planes = 1;
}

/* Up to `columns` pixels of up to `rows` rows, shared out between y and z. */
static void fit_block(const int size[RK_AXES], int columns, int rows, int fit[RK_AXES]) {
    rows = rk_clamp(rows, 1, MOST_ROWS);
    fit[RK_X] = rk_clamp(size[RK_X], 1, columns);
    fit[RK_Z] = size[RK_Z] > 1 ? rk_min(size[RK_Z], (int)sqrtf((float)rows)) : 1;
    fit[RK_Y] = rk_clamp(size[RK_Y], 1, rows / fit[RK_Z]);
    fit[RK_Z] = size[RK_Z] > 1 ? rk_min(size[RK_Z], rows / fit[RK_Y]) : 1;
}

static void plan_tiles(plan *p) {
    const rk_view *patches = &p->job->patches;
    const int one_set[RK_AXES] = {p->set_size, 1, 1};
    const int *bins = p->job->rules.position_sensitive ? one_set : patches->size;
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

static void plan_window(const plan *p, const rk_view *map, int slab_bytes, int window[RK_AXES]) {
    int columns = p->is_narrow ? MOST_NARROW_COLUMNS : SLOT_BYTES / pixel_bytes(p);
    if (!p->maps_in_place) {
        columns = rk_max(rk_min(columns, MOST_SLAB_COLUMNS) / p->set_size / SLAB_RUN, 4) * SLAB_RUN;
        int row_bytes = rk_clamp(map->size[RK_X], 1, columns) * map_pixel_bytes(p);
        fit_block(map->size, columns, slab_bytes / row_bytes, window);
    } else if (p->family == WEIGHTED_SUM) {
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
    if (p->family == WINDOW_MAX) {
        columns = slab_bytes / pixel_bytes(p);
    } else if (is_wide) {
        columns =
            pieces(rk_max(map->size[RK_X], 1), pieces(map->size[RK_X], p->pitch > 256 ? 32 : 64));
    }
    int row_bytes = rk_clamp(map->size[RK_X], 1, columns) * map_pixel_bytes(p);
    /* A range of indices is whole rows, or a part of one. */
    bool is_one_row = p->family == WINDOW_MAX && map->size[RK_X] > columns;
    fit_block(map->size, columns, is_one_row ? 1 : slab_bytes / row_bytes, region);
    int64_t others = (int64_t)rk_max(map->count, 1) * p->groups * p->bin_sets *
                     pieces(map->size[RK_X], region[RK_X]);
    int major = map->size[RK_Z] > 1 ? RK_Z : RK_Y;
    int size = rk_max(map->size[major], 1);
    /* A scatter by index reads all of a box's gradient for each band that it touches. */
    int tasks = threads == 1 || p->family == WINDOW_MAX ? threads : 2 * threads;
    int wanted = (int)((tasks + others - 1) / others);
    int bands = rk_max(pieces(size, region[major]), rk_min(wanted, size / 4));
    region[major] = pieces(size, bands);
}

static kernel_family family_of(const rk_rules *rules) {
    if (rules->reduce == RK_AVG) {
        return rules->rotated ? SAMPLE_LIST : WEIGHTED_SUM;
    }
    return rules->sampling == RK_RANGE ? WINDOW_MAX : SAMPLE_LIST;
}

static bool is_worth_streaming(const rk_job *job) {
    const rk_view *views = job->pass == ROIKIT_BACKWARD ? job->map_grads : &job->patches;
    int64_t bytes = 0;
    for (int i = 0; i < (job->pass == ROIKIT_BACKWARD ? job->levels : 1); i++) {
        int size = rk_dtype_size(views[i].dtype) + (job->has_indices && rk_writes_patches(job)) * 4;
        bytes += rk_view_pixels(&views[i]) * views[i].count * views[i].channels * size;
    }
    /* A patch's blocks may lie apart, and then short ones cannot be streamed whole. */
    const rk_view *patches = &job->patches;
    int64_t block_length = rk_view_pixels(patches) * patches->block;
    int64_t block_bytes = block_length * rk_dtype_size(patches->dtype);
    bool is_ragged = rk_writes_patches(job) && patches->block > 1 &&
                     patches->block_stride != block_length && block_bytes % RK_VECTOR_BYTES != 0 &&
                     block_bytes < 32 * CACHE_LINE;
    return bytes >= STREAMED_BYTES && !is_ragged;
}

static void plan_notes(plan *p) {
    const rk_job *job = p->job;
    bool is_simple = p->family == WEIGHTED_SUM && job->rules.dims < 3 && job->fill == 0 &&
                     p->tiles * p->bin_sets * p->set_size == 1;
    bool is_wide = pixel_bytes(p) >= WIDE_PIXEL_BYTES;
    bool is_forward = job->pass == ROIKIT_FORWARD;
    p->keeps_notes = is_simple && p->groups > 2 && !is_wide &&
                     volume_of(p->tile) * pixel_bytes(p) <= 64 << 10 &&
                     (job->pass == ROIKIT_BACKWARD || (is_forward && !p->maps_in_place));
    p->sweeps = is_simple && is_forward && is_wide && p->maps_in_place && p->groups == 1 &&
                job->rules.dims == 2 && job->patches.count >= 32 &&
                job->patches.stored_channels == job->patches.channels;
    p->note_bytes = p->keeps_notes || p->sweeps ? NOTE_BYTES : 0;
    p->strip = p->sweeps ? 24 : MOST_SLAB_COLUMNS;
}

static void make_plan(const rk_job *job, int threads, plan *p) {
    p->job = job;
    p->family = family_of(&job->rules);
    bool dequantizes = job->patches.dtype == RK_REAL_DTYPE;
    p->quant = (quantization){job->zero_point, dequantizes ? (rk_real)job->quant_scale : 1};
    p->is_narrow = is_narrow(p);
    p->maps_in_place = job->reads_maps && !job->rules.position_sensitive;
    for (int level = 0; level < job->levels; level++) {
        p->maps_in_place &= can_read_in_place(p, &job->maps[level], true);
    }
    p->streams = is_worth_streaming(job);
    bool is_backward = job->pass == ROIKIT_BACKWARD;
    bool has_two_slabs = is_backward && job->reads_maps && !p->maps_in_place;
    int slab_bytes = p->is_narrow ? NARROW_SLAB_BYTES : SLAB_BYTES / (1 + has_two_slabs);
    int row_bins = job->patches.size[RK_X];
    p->set_size = job->rules.position_sensitive && row_bins <= 16 ? row_bins : 1;
    plan_channels(p, slab_bytes);
    plan_tiles(p);
    plan_notes(p);
    slice first = {&job->patches, 0, 0, 1, p->group, {0, 0}};
    p->prefetches_patches = is_backward && p->tiles * p->bin_sets == 1 && packed_bytes(&first) > 0;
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

/* Block number `index` of those, each `piece` in size, that cover `size`; x runs fastest. */
RK_INLINE block nth_block(const int size[RK_AXES], const int piece[RK_AXES], int64_t index) {
    block part;
    for (int axis = 0; axis < RK_AXES; axis++) {
        int first = 0;
        if (index > 0) {
            int count = pieces(size[axis], piece[axis]);
            first = (int)(index % count) * piece[axis];
            index /= count;
        }
        part.along[axis] = rk_span_of(first, rk_min(first + piece[axis], size[axis]));
    }
    return part;
}

/* One group of channels, in one bin set. */
typedef struct {
    int64_t bin_set;
    int first, count;
    int length; /* what a kernel walks in each pixel, where all lie in scratch memory */
} channel_group;

RK_INLINE channel_group nth_group(const plan *p, int64_t index) {
    int64_t bin_set = index < p->groups ? 0 : index / p->groups;
    channel_group group = {bin_set, (int)(index - bin_set * p->groups) * p->group, 0, 0};
    group.count = rk_min(p->group, p->job->patches.channels - group.first);
    group.length = p->is_narrow ? p->pitch : whole_vectors(group.count);
    return group;
}

/* What a kernel walks where it touches the caller's memory. */
RK_INLINE int exact_length(const plan *p, const channel_group *group) {
    return p->is_narrow ? p->pitch : group->count;
}

RK_INLINE block nth_tile(const plan *p, const channel_group *group, int64_t index) {
    return nth_block(p->job->patches.size, p->tile, index + group->bin_set);
}

RK_INLINE slice patch_slice(const plan *p, const rk_view *view, int row,
                            const channel_group *group) {
    return (slice){view, row, group->first, 1, group->count, p->quant};
}

RK_INLINE slice map_slice(const plan *p, const rk_view *view, int image,
                          const channel_group *group) {
    int step = (int)p->bin_sets * p->set_size;
    return (slice){view, image,        group->first * step + (int)group->bin_set * p->set_size,
                   step, group->count, p->quant};
}

#endif
