/* Rotated RoIAlign over one tile, forward and backward. */
#ifndef RK_CPU_PASSES_ROTATED_H
#define RK_CPU_PASSES_ROTATED_H

#include "cpu/passes/samples.h"

typedef struct {
    worker *w;
    rk_area area; /* the map, or the region */
    int length;
    /* Forward */
    reader from;
    rk_real *sum;
    bool is_unset;
    /* Backward */
    pixels sums;
    block region;
    const rk_real *grad;
} rotated_walk;

RK_INLINE void sum_batch_as(roikit_dtype dtype, const rotated_walk *walk, elements from,
                            terms list) {
    if (walk->is_unset) {
        sum_terms(MANY_TERMS, dtype, OVERWRITE, from.data, list, walk->sum, walk->length,
                  from.quant);
    } else {
        sum_terms(MANY_TERMS, dtype, ACCUMULATE, from.data, list, walk->sum, walk->length,
                  from.quant);
    }
}

static RK_NOINLINE void sum_batch(rotated_walk *walk, int count) {
    sample_batch *batch = walk->w->batch;
    elements from = read_terms(walk->w, &walk->from, batch->offset, count, walk->w->fetched);
    terms list = {batch->offset, batch->weight, count};
    RK_FOR_DTYPE(from.dtype, sum_batch_as, walk, from, list);
    walk->is_unset = false;
}

/* Takes some rows of the samples of bin (q,p). */
RK_INLINE void walk_rotated_rows(bool is_forward, const rk_rules *rules, const placed_box *box,
                                 rotated_walk *walk, int q, int p, rk_span rows) {
    const rk_axis *axis = box->axis;
    const rk_area area = walk->area;
    sample_batch *batch = walk->w->batch;
    rk_real weight = rk_rotated_weight(axis[RK_X], axis[RK_Y]);
    int count = 0;
    for (int ky = rows.first; ky < rows.end; ky++) {
        rk_real ty = rk_grid_position(*rules, axis[RK_Y], p, ky);
        rk_span columns = rk_rotated_columns(*rules, box->rotation, axis[RK_X], q, ty, area);
        for (int kx = columns.first; kx < columns.end; kx++) {
            rk_point point =
                rk_turn(box->rotation, rk_grid_position(*rules, axis[RK_X], q, kx), ty);
            if (!rk_touches(*rules, point, area)) {
                continue;
            }
            axis_taps along[RK_AXES];
            RK_UNROLL for (int i = RK_X; i <= RK_Y; i++) {
                rk_taps taps = rk_taps_at(*rules, i == RK_X ? point.x : point.y, axis[i].size);
                along[i] = is_forward ? taps_in_memory(&walk->from.at, i, taps)
                                      : taps_in_region(&walk->sums, &walk->region, i, taps);
            }
            along[RK_Y].weight[0] *= weight;
            along[RK_Y].weight[1] *= weight;
            if (!is_forward) {
                held_terms held;
                list_sample(2, along, held.offset, held.weight);
                spread_sample(4, &walk->sums, (terms){held.offset, held.weight, 4}, 0, walk->grad,
                              NULL, walk->length);
                continue;
            }
            if (count == BATCH_TERMS) {
                sum_batch(walk, count);
                count = 0;
            }
            list_sample(2, along, batch->offset + count, batch->weight + count);
            count += 4;
        }
    }
    if (is_forward) {
        sum_batch(walk, count);
    }
}

static void rotated_tile(worker *w, const placed_box *box, const channel_group *group,
                         const block *reach, const destination *to) {
    const rk_rules rules = w->plan->job->rules;
    const placed_box placed = *box;
    rotated_walk walk = {.w = w, .area = {{0, box->axis[RK_X].size}, {0, box->axis[RK_Y].size}}};
    open_reader(w, box, group, reach, &walk.from);
    walk.length = walk.from.length;
    /* One running sum of millions of samples would lose the later ones to rounding. */
    int rows_in_sum = rk_max(1024 / rk_max(placed.axis[RK_X].grid, 1), 1);
    for (int p = to->bins.along[RK_Y].first; p < to->bins.along[RK_Y].end; p++) {
        rk_span rows = rk_rotated_rows(rules, placed.rotation, placed.axis[RK_Y], p, walk.area);
        for (int q = to->bins.along[RK_X].first; q < to->bins.along[RK_X].end; q++) {
            rk_real *bin = pixel_at(&to->at, q, p, 0);
            for (int ky = rows.first; ky == rows.first || ky < rows.end; ky += rows_in_sum) {
                walk.sum = ky == rows.first ? bin : w->best;
                walk.is_unset = true;
                walk_rotated_rows(true, &rules, &placed, &walk, q, p,
                                  rk_span_of(ky, rk_min(ky + rows_in_sum, rows.end)));
                for (int c = 0; ky > rows.first && c < walk.length; c++) {
                    bin[c] += w->best[c];
                }
            }
        }
        row_is_done(w, to, p, 0);
    }
}

static void spread_rotated_tile(worker *w, const placed_box *box, const channel_group *group,
                                const block *bins, const block *region, const pixels *sums) {
    const rk_rules rules = w->plan->job->rules;
    const placed_box placed = *box;
    slice patch = patch_slice(w->plan, &w->plan->job->patches, box->row, group);
    pixels grad = read_patch(w, &patch, bins, w->tile[0], false);
    rotated_walk walk = {.w = w,
                         .area = {region->along[RK_X], region->along[RK_Y]},
                         .length = group->count,
                         .sums = *sums,
                         .region = *region};
    pace_by_bins(w, bins);
    for (int p = bins->along[RK_Y].first; p < bins->along[RK_Y].end; p++) {
        rk_span rows = rk_rotated_rows(rules, placed.rotation, placed.axis[RK_Y], p, walk.area);
        for (int q = bins->along[RK_X].first; q < bins->along[RK_X].end; q++) {
            look_ahead(w->next);
            walk.grad = pixel_at(&grad, q, p, 0);
            walk_rotated_rows(false, &rules, &placed, &walk, q, p, rows);
        }
    }
}

#endif
