/* The gradient of the boxes. A patch is linear in each axis' weights, so its derivative by an end
 * of the box has that axis' slopes in their place. One task owns a box, and adds its parts in
 * order. */
#ifndef RK_CPU_PASSES_BOX_BACKWARD_H
#define RK_CPU_PASSES_BOX_BACKWARD_H

#include "cpu/passes/crew.h"
#include "cpu/passes/separable.h"

RK_INLINE rk_real factor_of(const worker *w, int factor, int axis, int tap) {
    return (factor == WEIGHT ? &w->tables[axis] : &w->slopes[factor - BY_START][axis])->weight[tap];
}

static void list_slope_row(worker *w, const channel_group *group, const pixels *from,
                           const pixels *grad, slope_row *row) {
    table *x = &w->tables[RK_X];
    if (w->plan->is_narrow) {
        start_row_recipe(w, x, from, group, w->plan->pitch, &(destination){.at = *grad},
                         &row->narrow[WEIGHT]);
        for (int i = 0; i < FACTORS; i++) {
            row->narrow[i] = row->narrow[WEIGHT];
            list_lanes(w, i == WEIGHT ? x : &w->slopes[i - BY_START][RK_X], w->lanes[i],
                       &row->narrow[i]);
        }
        return;
    }
    for (int i = 0; i < length_of(x->results); i++) {
        for (int tap = x->first[i]; tap < x->first[i + 1]; tap++) {
            w->column_offset[tap] = pixel_offset(from, RK_X, x->source[tap]);
            w->bin_offset[tap] = pixel_offset(grad, RK_X, x->results.first + i);
        }
    }
    row->count = taps_in(x);
    row->pixel_offset = w->column_offset;
    row->bin_offset = w->bin_offset;
    row->factor[WEIGHT] = x->weight;
    row->factor[BY_START] = w->slopes[0][RK_X].weight;
    row->factor[BY_END] = w->slopes[1][RK_X].weight;
    row->dtype = from->dtype;
    row->length = group->count;
}

/* The rows are given by their offsets. */
RK_INLINE void dot_rows(const worker *w, const slope_row *row, const pixels *from,
                        ptrdiff_t pixel_row, const pixels *grad, ptrdiff_t grad_row,
                        rk_real dots[FACTORS]) {
    if (!w->plan->is_narrow) {
        dot_row(row, from->data + pixel_row, grad->data + grad_row, dots);
        return;
    }
    const rk_real one = 1;
    pixel_row += pixel_offset(from, RK_X, row->narrow->first_source);
    grad_row += pixel_offset(grad, RK_X, w->tables[RK_X].results.first);
    fill_slots(row->narrow, from->data, &(terms){&pixel_row, &one, 1, 0}, w->slots);
    dot_slots(row, grad->data + grad_row, dots);
}

/* Adds what one row of pixels, taps[RK_Y] of plane taps[RK_Z], gives each end of each axis. */
RK_INLINE void add_row_slopes(const worker *w, const int taps[RK_AXES], const rk_real dots[FACTORS],
                              double sums[RK_AXES][2]) {
    for (int axis = 0; axis < w->plan->job->rules.dims; axis++) {
        for (int end = 0; end < 2; end++) {
            sums[axis][end] +=
                (double)dots[axis == RK_X ? BY_START + end : WEIGHT] *
                factor_of(w, axis == RK_Y ? BY_START + end : WEIGHT, RK_Y, taps[RK_Y]) *
                factor_of(w, axis == RK_Z ? BY_START + end : WEIGHT, RK_Z, taps[RK_Z]);
        }
    }
}

static void add_window_slopes(worker *w, const slope_row *row, const pixels *from,
                              const pixels *grad, double sums[RK_AXES][2]) {
    const table *y = &w->tables[RK_Y];
    const table *z = &w->tables[RK_Z];
    for (int k = 0; k < length_of(z->results); k++) {
        for (int j = 0; j < length_of(y->results); j++) {
            ptrdiff_t grad_row = pixel_offset(grad, RK_Y, y->results.first + j) +
                                 pixel_offset(grad, RK_Z, z->results.first + k);
            int taps[RK_AXES];
            for (taps[RK_Z] = z->first[k]; taps[RK_Z] < z->first[k + 1]; taps[RK_Z]++) {
                for (taps[RK_Y] = y->first[j]; taps[RK_Y] < y->first[j + 1]; taps[RK_Y]++) {
                    rk_real dots[FACTORS] = {0};
                    ptrdiff_t pixel_row = pixel_offset(from, RK_Y, y->source[taps[RK_Y]]) +
                                          pixel_offset(from, RK_Z, z->source[taps[RK_Z]]);
                    dot_rows(w, row, from, pixel_row, grad, grad_row, dots);
                    add_row_slopes(w, taps, dots, sums);
                }
            }
        }
    }
}

static void add_tile_slopes(worker *w, const placed_box *box, const channel_group *group,
                            const block *bins) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    block reach = reach_of(&job->rules, box, bins);
    if (block_is_empty(&reach)) {
        return;
    }
    slice patch = patch_slice(p, &job->patches, box->row, group);
    slice map = map_slice(p, &job->maps[box->level], box->image, group);
    pixels grad = read_patch(w, &patch, bins, w->tile[0], false);
    double sums[RK_AXES][2] = {{0}};
    windows all = first_window(p, box->level, &reach);
    do {
        if (!build_tables(w, box, bins, &all.now)) {
            continue;
        }
        for (int i = 0; i < 2 * job->rules.dims; i++) {
            build_table(&job->rules, &box->axis[i / 2], bins->along[i / 2], all.now.along[i / 2],
                        i % 2, &w->slopes[i % 2][i / 2]);
        }
        const pixels *from =
            fetch_rows(w, &map, box->level, &all.now, &w->tables[RK_Y], &w->tables[RK_Z]);
        slope_row row;
        list_slope_row(w, group, from, &grad, &row);
        add_window_slopes(w, &row, from, &grad, sums);
    } while (next_window(&all));
    for (int i = 0; i < 2 * job->rules.dims; i++) {
        int column = rk_coordinate_of(job->rules, i / 2, i % 2);
        *(rk_real *)list_entry(&job->box_grads, box->row, column) += (rk_real)sums[i / 2][i % 2];
    }
}

static void box_backward_task(worker *w, const void *details, size_t task) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    int64_t parts = *(const int64_t *)details;
    int64_t first = part_start(job->patches.count, parts, (int64_t)task);
    int64_t end = part_start(job->patches.count, parts, (int64_t)task + 1);
    for (int64_t i = first; i < end; i++) {
        for (int column = 0; column < job->box_grads.columns; column++) {
            *(rk_real *)list_entry(&job->box_grads, w->boxes->order[i], column) = 0;
        }
    }
    for (int number = 0; job->patches.channels > 0 && number < p->groups; number++) {
        channel_group group = nth_group(p, number);
        for (int64_t i = first; i < end; i++) {
            placed_box box;
            bool is_placed = place_box(job, w->boxes, w->boxes->order[i], &box);
            for (int64_t tile = 0; is_placed && tile < p->tiles; tile++) {
                block bins = nth_tile(p, &group, tile);
                add_tile_slopes(w, &box, &group, &bins);
            }
        }
    }
}

static void run_box_backward(const crew *team) {
    if (team->plan->order != UNSORTED) {
        sort_boxes(team->plan->job, team->boxes);
    }
    int64_t parts =
        parts_for(team, team->plan->job->patches.count, 1, team->plan->maps_in_place ? 8 : 2);
    run_tasks(team, box_backward_task, &parts, parts, IN_ORDER);
}

#endif
