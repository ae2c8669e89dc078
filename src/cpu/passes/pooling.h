/* Max RoIPool over one tile, forward and backward. */
#ifndef RK_CPU_PASSES_POOLING_H
#define RK_CPU_PASSES_POOLING_H

#include "cpu/kernels/loops.h"
#include "cpu/passes/destination.h"
#include "cpu/passes/slab.h"

/* Fills the worker's bins, with the samples that can touch `pixels`. */
static void list_bins(worker *w, const placed_box *box, const block *bins, const block *pixels) {
    const rk_rules rules = w->plan->job->rules;
    for (int i = 0; i < rules.dims; i++) {
        const rk_axis axis = box->axis[i];
        const rk_span span = bins->along[i];
        rk_bin *listed = w->bins[i];
        for (int p = span.first; p < span.end; p++) {
            *listed++ = rk_bin_of(rules, axis, p, pixels->along[i]);
        }
    }
    for (int i = rules.dims; i < RK_AXES; i++) {
        w->bins[i][0] = (rk_bin){0, {0, 1}, 1};
    }
}

RK_INLINE void pace_by_bins(worker *w, const block *bins) {
    int count =
        length_of(bins->along[RK_X]) * length_of(bins->along[RK_Y]) * length_of(bins->along[RK_Z]);
    set_pace(&w->next[0], count);
    set_pace(&w->next[1], count);
}

static void max_window(worker *w, const pixels *from, int width, int length, bool resumes,
                       const destination *values, const destination *indices) {
    const rk_span *bins = values->bins.along;
    bin_row row = {.from = *from,
                   .quant = w->plan->quant,
                   .x = w->bins[RK_X],
                   .count = length_of(bins[RK_X]),
                   .width = width,
                   .length = length,
                   .best_step = values->at.stride[RK_X],
                   .where_step = indices != NULL ? indices->at.stride[RK_X] : 0};
    for (int y = bins[RK_Y].first; y < bins[RK_Y].end; y++) {
        row.y = w->bins[RK_Y][y - bins[RK_Y].first].samples;
        row.best = pixel_at(&values->at, bins[RK_X].first, y, 0);
        row.where = indices != NULL ? pixel_at(&indices->at, bins[RK_X].first, y, 0) : NULL;
        if (!resumes) {
            (indices != NULL ? max_values_and_indices : max_values)(&row, values->mode);
        }
        for (int i = 0; resumes && i < row.count; i++) {
            resume_max(&row, row.x[i].samples, rk_span_of(0, length),
                       (rk_real *)(row.best + i * row.best_step),
                       (rk_real *)(row.where + i * row.where_step));
        }
        row_is_done(w, values, y, 0);
        if (indices != NULL) {
            row_is_done(w, indices, y, 0);
        }
    }
}

static void max_tile(worker *w, const placed_box *box, const channel_group *group,
                     const block *bins, windows all) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    bool resumes = !is_only_window(&all);
    if (all.now.along[RK_X].end < all.reach.along[RK_X].end) {
        /* The first of equals has to be seen first. */
        all.size[RK_Y] = 1;
        start_window(&all, RK_Y, all.reach.along[RK_Y].first);
    }
    slice map = map_slice(p, &job->maps[box->level], box->image, group);
    slice patch = patch_slice(p, &job->patches, box->row, group);
    slice index_patch = patch_slice(p, &job->indices, box->row, group);
    destination values = destination_for(w, patch, bins, w->tile[0], resumes ? BY_TILE : IN_PLACE);
    destination indices = {.at = dense_pixels(w->tile[1], bins, p->pitch), .bins = *bins};
    if (job->has_indices) {
        indices = destination_for(w, index_patch, bins, w->tile[1], resumes ? BY_TILE : IN_PLACE);
        /* The kernel has one mode, and any scratch memory can take a plain store. */
        if (indices.mode != values.mode) {
            values = destination_for(w, patch, bins, w->tile[0], BY_ROW);
            indices = destination_for(w, index_patch, bins, w->tile[1], BY_ROW);
        }
    }
    if (resumes) {
        fill_tile(w, &values, vsplat(0));
        fill_tile(w, &indices, (vreal)vsplat_int(-1));
    }
    bool is_exact =
        p->maps_in_place || values.how == IN_PLACE || (job->has_indices && indices.how == IN_PLACE);
    do {
        pixels from = fetch_window(w, &map, box->level, &all.now);
        list_bins(w, box, bins, &all.now);
        max_window(w, &from, job->has_indices ? map.view->size[RK_X] : 0,
                   is_exact ? group->count : group->length, resumes, &values,
                   job->has_indices || resumes ? &indices : NULL);
    } while (next_window(&all));
    tile_is_done(w, &values);
    tile_is_done(w, &indices);
}

/* Adds a tile's gradient to the sums of a region, which is whole rows or a part of one. */
static void spread_max_tile(worker *w, const placed_box *box, const channel_group *group,
                            const block *bins, const block *region, const pixels *sums) {
    const plan *p = w->plan;
    slice patch = patch_slice(p, &p->job->patches, box->row, group);
    slice index_patch = patch_slice(p, &p->job->indices, box->row, group);
    pixels grad = read_patch(w, &patch, bins, w->tile[0], false);
    pixels index = read_patch(w, &index_patch, bins, w->tile[1], false);
    pace_by_bins(w, bins);
    int width = p->job->map_grads[box->level].size[RK_X];
    rk_span held = {region->along[RK_Y].first * width + region->along[RK_X].first,
                    (region->along[RK_Y].end - 1) * width + region->along[RK_X].end};
    for (int y = bins->along[RK_Y].first; y < bins->along[RK_Y].end; y++) {
        for (int x = bins->along[RK_X].first; x < bins->along[RK_X].end; x++) {
            look_ahead(&w->next[0]);
            look_ahead(&w->next[1]);
            scatter_by_index(pixel_at(&grad, x, y, 0), pixel_at(&index, x, y, 0),
                             2 * grad.stride[RK_X], group->count, (rk_real *)sums->data, p->pitch,
                             held);
        }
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
            pixels index = read_patch(w, &patch, &bins, w->tile[1], false);
            for (int y = bins.along[RK_Y].first; y < bins.along[RK_Y].end; y++) {
                for (int x = bins.along[RK_X].first; x < bins.along[RK_X].end; x++) {
                    bound_indices(pixel_at(&index, x, y, 0), group.count, &least, &most);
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
