/* One thread's scratch memory, carved out of the workspace. */
#ifndef RK_CPU_PASSES_WORKER_H
#define RK_CPU_PASSES_WORKER_H

#include "cpu/kernels/sample_list.h"
#include "cpu/passes/boxes.h"
#include "cpu/passes/lookahead.h"
#include "cpu/passes/tables.h"

/* Hands out pieces on cache lines. Without memory it only counts. */
typedef struct {
    char *memory;
    uint64_t used;
} arena;

RK_INLINE void *take(arena *from, uint64_t count, size_t size) {
    void *piece = from->memory != NULL ? from->memory + from->used : NULL;
    from->used += (count * size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    return piece;
}

/* Which pixels a row of the slab holds. */
typedef struct {
    uint64_t era;
    int y, z, first_x;
    uint64_t runs; /* a bit for each SLAB_RUN pixels */
} slab_row;

typedef struct {
    rk_real *reals;
    slab_row *rows, *bank; /* all, and those of the open window */
    int row_count;
    uint64_t era; /* counts the slices that it has held */
    slice held;
} slab;

/* See notes.h. */
typedef struct {
    arena pages;
    uint64_t read; /* bytes of them */
    int64_t subject;
    int position;
    bool is_open;
} notebook;

/* A sample's low and high tap along one axis, as bytes. */
typedef struct {
    ptrdiff_t offset[2];
    rk_real weight[2];
} axis_taps;

enum { KEPT_SAMPLES = 256, BATCH_TERMS = 64 };

typedef struct {
    ptrdiff_t offset[BATCH_TERMS];
    rk_real weight[BATCH_TERMS];
} sample_batch;

typedef struct {
    const plan *plan;
    const box_list *boxes;
    slab slab;
    rk_real *region;   /* backward: the sums of a part of the gradient */
    rk_real *tile[2];  /* patch values; and indices, or a second set of values */
    char *staging;     /* NULL unless the plan streams */
    lookahead next[2]; /* values and indices */
                       /* The weighted sum */
    table tables[RK_AXES], transposed[RK_AXES];
    rk_real *zeros, *slots;
    ptrdiff_t *column_offset, *row_offset, *volume_offset;
    rk_real *column_weight, *volume_weight;
    int *needs;
    notebook notes;
    lane_group *groups;
    lane_taps *lanes;
    /* The other families */
    rk_bin *bins[RK_AXES];
    /* Two of each: for the maps, and for their gradient or tangent */
    axis_taps *kept_taps;
    sample_batch *batch;
    ptrdiff_t *channel_offset;
    rk_real *fetched; /* the pixels of a batch and of one more sample, where no slab holds them */
    rk_real *best;
    vint *open, *won;
} worker;

static void carve_table(arena *from, int results, int taps, table *t) {
    t->first = take(from, (uint64_t)results + 2, sizeof *t->first);
    t->source = take(from, (uint64_t)taps, sizeof *t->source);
    t->weight = take(from, (uint64_t)taps, sizeof *t->weight);
}

static void carve_weighted_sum(const plan *p, const int pixels[RK_AXES], arena *from, worker *w) {
    bool is_backward = p->job->pass == ROIKIT_BACKWARD;
    for (int axis = 0; axis < RK_AXES; axis++) {
        int taps = most_taps(pixels[axis], p->tile[axis]);
        carve_table(from, p->tile[axis], taps, &w->tables[axis]);
        if (is_backward) {
            carve_table(from, pixels[axis] * p->set_size, taps, &w->transposed[axis]);
        }
    }
    uint64_t taps = (uint64_t)most_taps(pixels[RK_X], p->tile[RK_X]);
    uint64_t sources =
        is_backward ? (uint64_t)p->tile[RK_X] : (p->set_size > 1 ? taps : (uint64_t)pixels[RK_X]);
    uint64_t results = (uint64_t)(is_backward ? pixels[RK_X] * p->set_size : p->tile[RK_X]);
    uint64_t pitch = (uint64_t)p->pitch + (p->is_narrow ? 0 : CACHE_LINE / sizeof(rk_real));
    w->notes.pages.memory = take(from, p->note_bytes, 1);
    w->zeros = take(from, pitch, sizeof(rk_real));
    w->slots = take(from, sources * pitch + RK_PICK_WINDOW, sizeof(rk_real));
    w->row_offset = take(from, (uint64_t)most_taps(pixels[RK_Y], p->tile[RK_Y]), sizeof(ptrdiff_t));
    w->volume_offset = take(from, p->job->rules.dims == 3 ? MOST_ROWS : 0, sizeof(ptrdiff_t));
    w->volume_weight = take(from, p->job->rules.dims == 3 ? MOST_ROWS : 0, sizeof(rk_real));
    if (p->is_narrow) {
        /* A group has as many taps as its longest result, and a result lies in two at most. */
        w->groups = take(from, results * pitch / RK_LANES + 1, sizeof(lane_group));
        w->lanes = take(from, 2 * taps + 2, sizeof(lane_taps));
    } else {
        w->column_offset = take(from, taps + results * FEW_TERMS, sizeof(ptrdiff_t));
        w->column_weight = take(from, taps + results * FEW_TERMS, sizeof(rk_real));
        w->needs = take(from, results, sizeof(int));
    }
}

static void carve_bins(const plan *p, arena *from, worker *w) {
    for (int axis = 0; axis < RK_AXES; axis++) {
        w->bins[axis] = take(from, (uint64_t)p->tile[axis], sizeof(rk_bin));
    }
    if (p->family == SAMPLE_LIST) {
        size_t bytes = (size_t)pixel_bytes(p);
        w->kept_taps = take(from, (uint64_t)2 * RK_AXES * KEPT_SAMPLES, sizeof(axis_taps));
        w->batch = take(from, 2, sizeof(sample_batch));
        w->channel_offset = take(from, (uint64_t)2 * p->pitch, sizeof(ptrdiff_t));
        w->fetched = take(from, MOST_TAPS + (p->maps_in_place ? 0 : BATCH_TERMS), bytes);
        w->best = take(from, 1, bytes);
        w->open = take(from, 1, bytes);
        w->won = take(from, 1, bytes);
    }
}

static void carve_worker(const plan *p, arena *from, worker *w) {
    const rk_job *job = p->job;
    int pixels[RK_AXES] = {1, 1, 1};
    int slab_pixels = 0;
    int region_pixels = 0;
    *w = (worker){.plan = p};
    for (int level = 0; level < job->levels; level++) {
        const int *window = p->window[level];
        for (int axis = 0; axis < RK_AXES; axis++) {
            pixels[axis] = rk_max(pixels[axis], rk_max(window[axis], p->region[level][axis]));
        }
        if (p->banks[level] > 0) {
            slab_pixels = rk_max(slab_pixels, (int)volume_of(window) * p->banks[level]);
            w->slab.row_count =
                rk_max(w->slab.row_count, window[RK_Y] * window[RK_Z] * p->banks[level]);
        }
        region_pixels = rk_max(region_pixels, (int)volume_of(p->region[level]));
    }
    if (p->family == WEIGHTED_SUM) {
        carve_weighted_sum(p, pixels, from, w);
    } else {
        carve_bins(p, from, w);
    }
    size_t bytes = (size_t)pixel_bytes(p);
    bool has_two_tiles = p->family == WINDOW_MAX || job->pass == ROIKIT_BOX_BACKWARD;
    w->staging = p->streams ? take(from, STAGING_BYTES, 1) : NULL;
    w->tile[0] = take(from, (uint64_t)volume_of(p->tile), bytes);
    w->tile[1] = take(from, has_two_tiles ? (uint64_t)volume_of(p->tile) : 0, bytes);
    w->slab.rows = take(from, (uint64_t)w->slab.row_count, sizeof(slab_row));

    w->slab.reals = take(from, (uint64_t)slab_pixels, (size_t)map_pixel_bytes(p));
    w->region = take(from, (uint64_t)region_pixels * (uint64_t)p->set_size + 1, bytes);
}

RK_INLINE void look_at_patch(worker *w, int row, const channel_group *group) {
    const rk_job *job = w->plan->job;
    slice patch = patch_slice(w->plan, &job->patches, row, group);
    w->next[0] = look_at(&patch);
    if (job->has_indices) {
        patch.view = &job->indices;
        w->next[1] = look_at(&patch);
    }
}

static void start_worker(const plan *p, const box_list *boxes, char *memory, worker *w) {
    arena from = {memory, 0};
    carve_worker(p, &from, w);
    w->boxes = boxes;
    memset(w->slab.rows, 0, (size_t)w->slab.row_count * sizeof(slab_row));
    if (p->family != WEIGHTED_SUM) {
        return;
    }
    memset(w->zeros, 0, (size_t)p->pitch * sizeof(rk_real));
    for (int axis = p->job->rules.dims; axis < RK_AXES; axis++) {
        make_unit_table(&w->tables[axis]);
        w->transposed[axis] = w->tables[axis];
    }
}

#endif
