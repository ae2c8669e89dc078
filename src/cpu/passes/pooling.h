/* One tile through the window kernels, forward and backward. */
#ifndef RK_CPU_PASSES_POOLING_H
#define RK_CPU_PASSES_POOLING_H

#include "cpu/kernels/window_spread.h"
#include "cpu/passes/reader.h"

/* Fills the worker's bins, with their pixels that lie in `pixels`. */
static void list_bins(worker *w, const placed_box *box, const block *bins, const block *pixels) {
    const rk_rules rules = w->plan->job->rules;
    RK_UNROLL for (int i = RK_X; i <= RK_Y; i++) {
        rk_axis axis = box->axis[i];
        const rk_span span = bins->along[i];
        const rk_span within = pixels->along[i];
        rk_bin *listed = w->bins[i];
        axis.sampling = RK_RANGE;
        for (int p = span.first; p < span.end; p++) {
            *listed++ = rk_bin_of(rules, axis, p, within);
        }
    }
    set_pace(&w->next, (int)block_volume(bins));
}

/* `indices` may be NULL. False if the bins read nothing. */
RK_INLINE bool window_tile(worker *w, const placed_box *box, const channel_group *group,
                           const destination *values, const destination *indices) {
    const plan *p = w->plan;
    const rk_view *map = &p->job->maps[box->level];
    const block *bins = &values->bins;
    bool is_exact = values->how == IN_PLACE || (indices != NULL && indices->how == IN_PLACE);
    if (!open_reader(w, box, group, bins, is_exact)) {
        return false;
    }
    block whole = block_of_size(map->size);
    list_bins(w, box, bins, &whole);
    window_row row;
    row.x = w->bins[RK_X];
    row.width = indices != NULL ? map->size[RK_X] : 0;
    row.values = grid_in(p, values, bins);
    row.indices.data = NULL;
    if (indices != NULL) {
        row.indices = grid_in(p, indices, bins);
    }
    for (int y = bins->along[RK_Y].first; y < bins->along[RK_Y].end; y++) {
        row.y = w->bins[RK_Y][y - bins->along[RK_Y].first];
        (p->job->rules.reduce == RK_AVG ? mean_of_windows : max_of_windows)(&w->reader, &row,
                                                                            &w->next);
        row_is_done(w, values, y, 0);
        row.values.data = advance(row.values.data, row.values.y_step);
        if (indices != NULL) {
            row_is_done(w, indices, y, 0);
            row.indices.data = advance(row.indices.data, row.indices.y_step);
        }
    }
    return true;
}

static void spread_window_tile(worker *w, const placed_box *box, const channel_group *group,
                               const block *bins, const gradient_sums *sums) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    list_bins(w, box, bins, &sums->region);
    window_row row;
    row.x = w->bins[RK_X];
    row.width = job->map_grads[box->level].size[RK_X];
    slice patch = patch_slice(p, &job->patches, box->row, group);
    pixels at = read_patch(w, &patch, bins, w->tile[0], false);
    row.values = row.indices = grid_of(p, &at, bins, false);
    if (job->has_indices) {
        patch.view = &job->indices;
        at = read_patch(w, &patch, bins, w->tile[1], false);
        row.indices = grid_of(p, &at, bins, false);
    }
    for (int y = 0; y < length_of(bins->along[RK_Y]); y++) {
        row.y = w->bins[RK_Y][y];
        row.number = y;
        (job->has_indices ? spread_maxima : spread_means)(&row, sums, &w->next);
        row.values.data = advance(row.values.data, row.values.y_step);
        row.indices.data = advance(row.indices.data, row.indices.y_step);
    }
}

/* The rows of its map that a box's indices name. They come from the caller and can be anywhere. */
static rk_span indexed_rows(worker *w, int row, const rk_view *map) {
    const plan *p = w->plan;
    vint least = vsplat_int(INT_MAX);
    vint most = vsplat_int(-1);
    for (int i = 0; i < p->groups; i++) {
        channel_group group = nth_group(p, i);
        slice patch = patch_slice(p, &p->job->indices, row, &group);
        for (int64_t tile = 0; tile < p->tiles; tile++) {
            block bins = nth_tile(p, &group, tile);
            pixels at = read_patch(w, &patch, &bins, w->tile[1], false);
            bin_grid index = grid_of(p, &at, &bins, false);
            int length = exact_length(p, &group);
            /* A row is one run, unless the pixels have gaps. */
            int run = index.x_step == length * (ptrdiff_t)sizeof(rk_real) ? index.columns : 1;
            for (int y = 0; y < index.rows * p->planes; y++) {
                for (int x = 0; x < index.columns; x += run) {
                    const char *first = bin_at(&index, x, y / p->planes);
                    bound_indices((const rk_real *)(first + y % p->planes * index.channel_step),
                                  run * length, &least, &most);
                }
            }
        }
    }
    rk_span rows = {map->size[RK_Y], 0};
    for (int lane = 0; lane < RK_LANES; lane++) {
        if (most[lane] >= 0) {
            int last = rk_min((int)most[lane] / map->size[RK_X], map->size[RK_Y] - 1);
            rows = rk_span_of(rk_min(rows.first, (int)least[lane] / map->size[RK_X]),
                              rk_max(rows.end, last + 1));
        }
    }
    return rows;
}

#endif
