/* One thread's scratch memory, carved out of the workspace. */
#ifndef RK_CPU_PASSES_WORKER_H
#define RK_CPU_PASSES_WORKER_H

#include "cpu/kernels/patch_lanes.h"
#include "cpu/kernels/row_lanes.h"
#include "cpu/kernels/slopes.h"
#include "cpu/passes/padding.h"
#include "cpu/passes/shared_listing.h"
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
    pixels at;          /* of the open window */
    rk_span whole_rows; /* some that it holds from end to end */
} slab;

/* See notes.h. */
typedef struct {
    arena pages;
    uint64_t read; /* bytes of them */
    int64_t subject;
    int position;
    bool is_open;
} notebook;

/* One channel of a bin that takes several batches. */
typedef struct {
    double value;
    int batch, winner;
} bin_total;

typedef struct {
    const plan *plan;
    const box_list *boxes;
    slab slab;
    rk_real *region;  /* backward: the sums of a part of the gradient */
    rk_real *tile[2]; /* patch values; and indices, or a second set of values */
    char *staging[2]; /* for values and indices; NULL unless the plan streams */
    background next;
    /* The weighted sum */
    table tables[RK_AXES], transposed[RK_AXES];
    rk_real *zeros, *slots;
    char *kept;
    ptrdiff_t *column_offset, *row_offset, *volume_offset;
    rk_real *column_weight, *volume_weight;
    int *needs, *places;
    notebook notes;
    line_batch lines;
    lane_group *groups;
    lane_taps *lanes[FACTORS];
    /* Box gradients: the tables' slopes by each end, and where x's taps have their bins */
    table slopes[2][RK_AXES];
    ptrdiff_t *bin_offset;
    /* Windows and sample lists */
    channels reader;
    struct {
        const rk_view *view;
        int image;
        int64_t group;
        uint64_t era;
    } served; /* if the reader serves any box there */
    bin_list *bins;
    window_batch *windows;
    sample_batch *samples;
    placed_lanes *placed;
    patch_lanes *patches;
    vreal *patch_results;
    rk_real *best, *winners;
    bin_total *totals;
    ptrdiff_t *channel_offset; /* for this view, from this channel: */
    const rk_view *offsets_view;
    int offsets_first;
} worker;

static void carve_table(arena *from, int results, int taps, table *t) {
    t->first = take(from, (uint64_t)results + 2, sizeof *t->first);
    t->source = take(from, (uint64_t)taps, sizeof *t->source);
    t->weight = take(from, (uint64_t)taps, sizeof *t->weight);
}

/* A pixel of the second pass. */
RK_INLINE size_t zeros_in(const plan *p) {
    return (size_t)(p->is_narrow ? rk_max(p->pitch * RK_LANES, MOST_LINES) : p->pitch);
}

/* The most that lines_for asks for, with each line rounded up to whole vectors. */
RK_INLINE uint64_t line_batch_reals(uint64_t pixels, uint64_t pitch) {
    uint64_t reals = pixels * pitch * MOST_LINES;
    return (reals < MOST_LINE_REALS ? reals : MOST_LINE_REALS) + (uint64_t)RK_LANES * MOST_LINES;
}

static void carve_weighted_sum(const plan *p, const int pixels[RK_AXES], arena *from, worker *w) {
    bool is_backward = p->job->pass == ROIKIT_BACKWARD;
    bool has_slopes = p->job->pass == ROIKIT_BOX_BACKWARD;
    for (int axis = 0; axis < RK_AXES; axis++) {
        int taps = most_taps(pixels[axis], p->tile[axis]);
        carve_table(from, p->tile[axis], taps, &w->tables[axis]);
        if (is_backward) {
            carve_table(from, pixels[axis], taps, &w->transposed[axis]);
        }
        for (int end = 0; has_slopes && end < 2; end++) {
            carve_table(from, p->tile[axis], taps, &w->slopes[end][axis]);
        }
    }
    uint64_t taps = (uint64_t)most_taps(pixels[RK_X], p->tile[RK_X]);
    uint64_t sources = (uint64_t)(is_backward ? p->tile[RK_X] : pixels[RK_X]);
    uint64_t results = (uint64_t)(is_backward ? pixels[RK_X] : p->tile[RK_X]);
    uint64_t pitch = (uint64_t)p->pitch + (p->is_narrow ? 0 : CACHE_LINE / sizeof(rk_real));
    w->notes.pages.memory = take(from, p->note_bytes, 1);
    uint64_t row = (sources * pitch + RK_LANES) * (uint64_t)p->planes;
    uint64_t lines = p->is_narrow && !has_slopes
                         ? line_batch_reals(sources > results ? sources : results, pitch)
                         : 0;
    w->zeros = take(from, zeros_in(p), sizeof(rk_real));
    w->slots = take(from, (row > lines ? row : lines) + RK_PICK_WINDOW, sizeof(rk_real));
    w->lines.columns = take(from, lines, sizeof(rk_real));
    w->lines.results = take(from, lines, sizeof(rk_real));
    w->column_offset = take(from, taps + results * FEW_TERMS, sizeof(ptrdiff_t));
    w->column_weight = take(from, taps + results * FEW_TERMS, sizeof(rk_real));
    w->places = take(from, results, sizeof(int));
    w->kept = take(from, p->keeps_rows ? FEW_TERMS : 0,
                   KEPT_ROW_BYTES + RK_VECTOR_BYTES * (size_t)p->planes);
    w->row_offset = take(from, (uint64_t)most_taps(pixels[RK_Y], p->tile[RK_Y]), sizeof(ptrdiff_t));
    w->volume_offset = take(from, p->job->rules.dims == 3 ? MOST_ROWS : 0, sizeof(ptrdiff_t));
    w->volume_weight = take(from, p->job->rules.dims == 3 ? MOST_ROWS : 0, sizeof(rk_real));
    if (p->is_narrow) {
        /* A group has as many taps as its longest result, and a result lies in two at most.
         * Forward, a group of bins reads no more pixels than one wide bin would. */
        int groups = (int)(results * pitch / RK_LANES + 1);
        taps = is_backward ? taps : (uint64_t)most_taps(pixels[RK_X], groups);
        w->groups = take(from, (uint64_t)groups, sizeof(lane_group));
        for (int i = 0; i < (has_slopes ? FACTORS : 1); i++) {
            w->lanes[i] = take(from, 2 * taps + 2, sizeof(lane_taps));
        }
    } else {
        w->bin_offset = take(from, has_slopes ? taps : 0, sizeof(ptrdiff_t));
        w->needs = take(from, results, sizeof(int));
    }
}

static void carve_direct(const plan *p, arena *from, worker *w) {
    w->channel_offset = take(from, (uint64_t)p->group * (uint64_t)p->set_size, sizeof(ptrdiff_t));
    w->bins = take(from, 1, sizeof(bin_list));
    w->placed = take(from, places_boxes_together(p), sizeof(placed_lanes));
    w->patches = take(from, p->lane_patch_length > 0, sizeof(patch_lanes));
    w->patch_results = take(from, (uint64_t)p->lane_patch_length, sizeof(vreal));
    if (p->direct == WINDOWS) {
        w->windows = take(from, 1, sizeof(window_batch));
        return;
    }
    uint64_t length = (uint64_t)whole_vectors(p->group);
    uint64_t bins = p->job->rules.reduce == RK_AVG
                        ? 0
                        : (uint64_t)rk_min((int)volume_of(p->tile) * p->boxes_in_batch, BATCH);
    w->samples = take(from, 1, sizeof(sample_batch));
    w->best = take(from, length, sizeof(rk_real));
    w->winners = take(from, bins * length, sizeof(rk_real));
    w->totals = take(from, length, sizeof(bin_total));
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
    if (p->has_tables) {
        carve_weighted_sum(p, pixels, from, w);
    }
    if (p->direct != NO_DIRECT) {
        carve_direct(p, from, w);
    }
    size_t bytes = (size_t)pixel_bytes(p);
    for (int i = 0; p->streams && i <= job->has_indices; i++) {
        w->staging[i] = take(from, STAGING_BYTES, 1);
    }
    uint64_t bins = (uint64_t)(volume_of(p->tile) * p->boxes_in_batch);
    w->tile[0] = take(from, bins, bytes);
    w->tile[1] = take(from, job->has_indices ? bins : 0, bytes);
    w->slab.rows = take(from, (uint64_t)w->slab.row_count, sizeof(slab_row));

    w->slab.reals = take(from, (uint64_t)slab_pixels, (size_t)map_pixel_bytes(p));
    w->region = take(from, (uint64_t)region_pixels * (uint64_t)p->set_size + 1, bytes);
}

static void start_worker(const plan *p, const box_list *boxes, char *memory, worker *w) {
    arena from = {memory, 0};
    carve_worker(p, &from, w);
    w->boxes = boxes;
    memset(w->slab.rows, 0, (size_t)w->slab.row_count * sizeof(slab_row));
    if (w->samples != NULL) {
        w->samples->list.first[0] = 0;
        memset(&w->samples->pattern, 0, offsetof(sample_pattern, k));
    }
    if (!p->has_tables) {
        return;
    }
    memset(w->zeros, 0, zeros_in(p) * sizeof(rk_real));
    for (int axis = p->job->rules.dims; axis < RK_AXES; axis++) {
        make_unit_table(&w->tables[axis]);
        w->transposed[axis] = w->tables[axis];
    }
}

#endif
