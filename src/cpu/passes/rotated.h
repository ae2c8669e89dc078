/* Rotated RoIAlign over one tile, forward and backward. */
#ifndef RK_CPU_PASSES_ROTATED_H
#define RK_CPU_PASSES_ROTATED_H

#include "cpu/passes/samples.h"

/* Forward, with `from`: sums bin (q,p) into `bin`. Backward, with `to`: spreads its gradient. */
RK_INLINE void walk_rotated_bin(const rk_rules *rules, const placed_box *box, rk_area area, int q,
                                int p, const reader *from, rk_real *bin, const gradient *to) {
    const rk_axis *axis = box->axis;
    rk_real weight = rk_rotated_weight(axis[RK_X], axis[RK_Y]);
    rk_span rows = rk_rotated_rows(*rules, box->rotation, axis[RK_Y], p, area);
    bool is_first = true;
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
                take_sample(SET, 4, taps, from->length, bin);
            } else {
                take_sample(ADD, 4, taps, from->length, bin);
            }
            is_first = false;
        }
    }
    if (from != NULL && is_first) {
        fill_reals(bin, whole_vectors(from->length), vsplat(0), OVERWRITE);
    }
}

static void rotated_tile(worker *w, const placed_box *box, const channel_group *group,
                         const block *reach, const destination *to) {
    const rk_rules rules = w->plan->job->rules;
    const reader from = open_reader(w, box, group, reach);
    const placed_box placed = *box;
    rk_area map = {{0, box->axis[RK_X].size}, {0, box->axis[RK_Y].size}};
    for (int p = to->bins.along[RK_Y].first; p < to->bins.along[RK_Y].end; p++) {
        for (int q = to->bins.along[RK_X].first; q < to->bins.along[RK_X].end; q++) {
            walk_rotated_bin(&rules, &placed, map, q, p, &from, pixel_at(&to->at, q, p, 0), NULL);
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
    for (int p = bins->along[RK_Y].first; p < bins->along[RK_Y].end; p++) {
        for (int q = bins->along[RK_X].first; q < bins->along[RK_X].end; q++) {
            gradient to = {pixel_at(&grad, q, p, 0), group->count, region, sums};
            walk_rotated_bin(&rules, &placed, area, q, p, NULL, NULL, &to);
        }
    }
}

#endif
