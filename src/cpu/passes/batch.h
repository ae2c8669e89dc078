/* Filling a worker's batch of bins, and running it through the window or sample-list kernels. */
#ifndef RK_CPU_PASSES_BATCH_H
#define RK_CPU_PASSES_BATCH_H

#include "cpu/kernels/window_lanes.h"
#include "cpu/kernels/window_spread.h"
#include "cpu/passes/reader.h"

/* What a batch's bins have in common. */
typedef struct {
    worker *w;
    const channel_group *group;
    const gradient_sums *sums; /* NULL unless backward */
    int level;
    int image; /* only for a tangent */
} batch_task;

/* Rows of bins in one plane of a patch. */
typedef struct {
    char *data;
    ptrdiff_t x_step, y_step; /* bytes */
    bin_format format;
} bin_grid;

RK_INLINE bin_grid grid_of(const plan *p, const pixels *at, const block *bins, bool streams) {
    const rk_span *along = bins->along;
    return (bin_grid){pixel_at(at, along[RK_X].first, along[RK_Y].first, along[RK_Z].first),
                      at->stride[RK_X],
                      at->stride[RK_Y],
                      {channel_step_of(p, at), streams && !p->is_narrow,
                       rk_dtype_size(at->dtype) != sizeof(rk_real)}};
}

/* May write up to a vector past the last. */
RK_INLINE void list_places(const bin_grid *grid, int columns, int rows, char **places) {
    const bin_grid at = *grid;
    ptrdiff_t steps[RK_LANES];
    RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) { steps[lane] = lane * at.x_step; }
    for (ptrdiff_t y = 0; y < rows; y++, places += columns) {
        for (ptrdiff_t x = 0; x < columns; x += RK_LANES) {
            char *first = at.data + y * at.y_step + x * at.x_step;
            RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) {
                places[x + lane] = first + steps[lane];
            }
        }
    }
}

/* Some bins of a tile, at the first of which the grids start. `indices` may be NULL. */
RK_INLINE void list_bins(worker *w, const block *tile, const block *bins, int image,
                         const bin_grid *values, const bin_grid *indices) {
    bin_list *list = w->bins;
    const int columns = length_of(bins->along[RK_X]);
    const int rows = length_of(bins->along[RK_Y]);
    const int set_columns = w->plan->set[RK_X];
    list->count = columns * rows;
    list->values = values->format;
    list_places(values, columns, rows, list->value);
    if (indices != NULL) {
        list->indices = indices->format;
        list_places(indices, columns, rows, list->index);
    }
    for (int i = 0; i < columns * rows; i += RK_LANES) {
        vstore(&list->image[i], (vreal)vsplat_int(image));
        vstore(&list->in_set[i], vsplat(0));
    }
    for (int y = 0; w->plan->set_size > 1 && y < rows; y++) {
        int first = (span_within(bins, tile, RK_Y).first + y) * set_columns +
                    span_within(bins, tile, RK_X).first;
        for (int x = 0; x < columns; x += RK_LANES) {
            vstore(&list->in_set[y * columns + x], (vreal)(vlane_numbers() + first + x));
        }
    }
}

RK_INLINE rk_real read_element(roikit_dtype dtype, const char *at) {
    return load_lanes(dtype, at, 1, (quantization){0})[0];
}

/* Gives each channel of each bin the tangent's value at its winner. */
static void read_tangent(const batch_task *task) {
    const worker *w = task->w;
    const sample_list *list = &w->samples->list;
    slice tangent =
        map_slice(w->plan, &w->plan->job->map_grads[task->level], task->image, task->group);
    pixels at = pixels_in_place(&tangent);
    locate_far(&at, w->samples);
    for (int i = 0; i < w->bins->count; i++) {
        for (int c = 0; c < tangent.count; c++) {
            rk_lane_int winner = winner_at(w->bins->index[i], c);
            ptrdiff_t s = (ptrdiff_t)list->first[i] + (ptrdiff_t)(winner / MOST_TAPS);
            if (winner < 0 || !list->is_on_map[s]) {
                continue;
            }
            const char *first = element_at(&tangent, c, 0, 0, 0);
            rk_span taps = winning_taps(list->reduce, list->taps, winner);
            for (int tap = taps.first; tap < taps.end; tap++) {
                *(rk_real *)(w->bins->value[i] + c * w->bins->values.channel_step) +=
                    list->weight[tap][s] *
                    RK_FOR_DTYPE(at.dtype, read_element, first + list->offset[tap][s]);
            }
        }
    }
}

/* Passes the gradient to the samples, or takes the tangent from them. */
RK_INLINE void reward_samples(const batch_task *task) {
    worker *w = task->w;
    if (task->sums == NULL) {
        read_tangent(task);
    } else {
        locate_in_sums(task->sums, w->samples);
        spread_samples(&w->samples->list, w->bins, task->sums, &w->next);
    }
}

RK_INLINE void list_winners(worker *w) {
    const ptrdiff_t step = whole_vectors(w->plan->group);
    char **index = w->bins->index;
    for (ptrdiff_t i = 0, count = w->bins->count; i < count; i++) {
        index[i] = (char *)(w->winners + i * step);
    }
}

/* The bins' results, their winners, or both. */
static void evaluate_samples(const batch_task *task, bool needs_results, bool needs_winners) {
    worker *w = task->w;
    const channels *from = &w->reader;
    const sample_list *list = &w->samples->list;
    const int count = task->group->count;
    locate_bins(from, w->bins);
    if (w->samples->dims == 2 &&
        samples_suit_lanes(from, count, w->samples->count, w->bins->count)) {
        if (needs_winners) {
            list_winners(w);
        }
        locate_for_lanes(&from->at, w->samples);
        if (reduce_by_samples(from, count, list, w->bins, needs_results, needs_winners)) {
            return;
        }
    }
    (w->plan->has_near_pixels || from->is_in_slab ? locate_near : locate_far)(&from->at,
                                                                              w->samples);
    if (!needs_winners && reduce_samples(from, list, w->bins, &w->next)) {
        return;
    }
    list_winners(w);
    find_winners(from, list, w->bins, needs_results);
}

RK_INLINE void weigh_batch(const batch_task *task) {
    const rk_job *job = task->w->plan->job;
    weigh_samples(&job->rules, rk_job_levels(job)[task->level].size, task->w->samples);
}

static void run_samples(const batch_task *task) {
    worker *w = task->w;
    const rk_job *job = w->plan->job;
    weigh_batch(task);
    if (job->reads_maps) {
        evaluate_samples(task, job->pass == ROIKIT_FORWARD, job->pass != ROIKIT_FORWARD);
    }
    if (job->pass != ROIKIT_FORWARD) {
        reward_samples(task);
    }
}

static void run_windows(const batch_task *task) {
    worker *w = task->w;
    const rk_job *job = w->plan->job;
    window_list *windows = &w->windows->list;
    windows->has_indices = job->has_indices;
    windows->width = job->has_indices ? rk_job_levels(job)[task->level].size[RK_X] : 0;
    if (task->sums == NULL) {
        reduce_windows(job->rules.reduce == RK_AVG, &w->reader, windows, w->bins, &w->next);
    } else {
        (job->has_indices ? spread_maxima : spread_means)(windows, w->bins, task->sums, &w->next);
    }
}

/* The kernels take a step for each chunk of each bin. Spreading, or on windows in place, it is for
 * each bin. */
RK_INLINE void pace_by_bins(const batch_task *task, int bins) {
    const plan *p = task->w->plan;
    int chunk_channels =
        p->direct == WINDOWS ? (p->maps_in_place ? MOST_GROUP : 8 * RK_LANES) : 4 * RK_LANES;
    set_pace(&task->w->next,
             task->sums != NULL ? bins : bins * pieces(task->group->count, chunk_channels));
}

RK_INLINE void run_batch(const batch_task *task) {
    (task->w->plan->direct == WINDOWS ? run_windows : run_samples)(task);
}

#endif
