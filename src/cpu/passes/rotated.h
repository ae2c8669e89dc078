/* Rotated RoIAlign over one tile, forward and backward. */
#ifndef RK_CPU_PASSES_ROTATED_H
#define RK_CPU_PASSES_ROTATED_H

#include "cpu/passes/samples.h"

/* Forward, with `from`: sets `sum` to that of some rows of samples of bin (q,p), if any touch the
 * area, and says whether they do. Backward, with `to`: spreads the bin's gradient over them. */
RK_INLINE bool walk_rotated_rows(const rk_rules *rules, const placed_box *box, rk_area area, int q,
                                 int p, rk_span rows, const reader *from, rk_real *sum,
                                 const gradient *to) {
    bool is_first = true;
    const rk_axis *axis = box->axis;
    rk_real weight = rk_rotated_weight(axis[RK_X], axis[RK_Y]);
    for (int ky = rows.first; ky < rows.end; ky++) {
        rk_real ty = rk_grid_position(*rules, axis[RK_Y], p, ky);
        rk_span columns = rk_rotated_columns(*rules, box->rotation, axis[RK_X], q, ty, area);
        for (int kx = columns.first; kx < columns.end; kx++) {
            rk_point point =
                rk_turn(box->rotation, rk_grid_position(*rules, axis[RK_X], q, kx), ty);
            if (!rk_touches(*rules, point, area)) {
                continue;
            }
            stencil at = {{rk_taps_at(*rules, point.x, axis[RK_X].size),
                           rk_taps_at(*rules, point.y, axis[RK_Y].size), rk_pixel_taps(0)}};
            at.along[RK_Y].low_weight *= weight;
            at.along[RK_Y].high_weight *= weight;
            if (from == NULL) {
                spread_sample(to, &at, 2, 0, 4, NULL);
                continue;
            }
            sample taps = read_sample(from, &at, 2, 0, 4);
            if (is_first) {
                take_sample(SET, 4, taps, from->length, sum);
            } else {
                take_sample(ADD, 4, taps, from->length, sum);
            }
            is_first = false;
        }
    }
    return !is_first;
}

static void rotated_tile(worker *w, const placed_box *box, const channel_group *group,
                         const block *reach, const destination *to) {
    const rk_rules rules = w->plan->job->rules;
    const reader from = open_reader(w, box, group, reach);
    const placed_box placed = *box;
    rk_area map = {{0, box->axis[RK_X].size}, {0, box->axis[RK_Y].size}};
    
/* One running sum of millions of samples would lose the later ones to rounding. */
    int rows_in_sum = rk_max(1024 / rk_max(placed.axis[RK_X].grid, 1), 1);
    for (int p = to->bins.along[RK_Y].first; p < to->bins.along[RK_Y].end; p++) {
        rk_span rows = rk_rotated_rows(rules, placed.rotation, placed.axis[RK_Y], p, map);
        for (int q = to->bins.along[RK_X].first; q < to->bins.along[RK_X].end; q++) {
            rk_real *bin = pixel_at(&to->at, q, p, 0);
            bool is_unset = true;
            for (int ky = rows.first; ky < rows.end; ky += rows_in_sum) {
                rk_span some = {ky, rk_min(ky + rows_in_sum, rows.end)};
                rk_real *sum = is_unset ? bin : w->best;
                if (walk_rotated_rows(&rules, &placed, map, q, p, some, &from, sum, NULL)) {
                    if (!is_unset) {
                        take_sample(ADD, 1, (sample){{sum}, {1}}, from.length, bin);
                    }
                    is_unset = false;
                }
            }
            if (is_unset) {
                fill_reals(bin, group->length, vsplat(0), OVERWRITE);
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
    rk_area area = {region->along[RK_X], region->along[RK_Y]};
    pace_by_bins(w, bins);
gradient to = {NULL, group->count, *region, *sums};
    for (int p = bins->along[RK_Y].first; p < bins->along[RK_Y].end; p++) {
        rk_span rows = rk_rotated_rows(rules, placed.rotation, placed.axis[RK_Y], p, area);
        for (int q = bins->along[RK_X].first; q < bins->along[RK_X].end; q++) {
            look_ahead(w->next);
to.grad = pixel_at(&grad, q, p, 0);
            walk_rotated_rows(&rules, &placed, area, q, p, rows, NULL, NULL, &to);
        }
    }
}

#endif
