/* The gradient of the boxes: for each coordinate, the forward pass with slopes for weights, dotted
 * with the output's gradient. One task owns a box and adds its groups and tiles in order. */
#ifndef RK_CPU_PASSES_BOX_BACKWARD_H
#define RK_CPU_PASSES_BOX_BACKWARD_H

#include "cpu/passes/forward.h"

static rk_real dot_tiles(const plan *p, const channel_group *group, const pixels *a,
                         const pixels *b) {
    int length = exact_length(p, group);
    int count = (int)(a->plane_stride / a->stride[RK_X]) * p->planes;
    if (length == p->pitch) {
        return dot((const rk_real *)a->data, (const rk_real *)b->data, count * length);
    }
    rk_real sum = 0;
    for (int i = 0; i < count; i++) {
        sum += dot((const rk_real *)(a->data + i * a->stride[RK_X]),
                   (const rk_real *)(b->data + i * b->stride[RK_X]), length);
    }
    return sum;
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
    pixels grad = dense_pixels(w->tile[1], bins, p->pitch);
    transfer(w, LOAD, &patch, bins, &grad);
    destination slopes = destination_for(w, patch, bins, w->tile[0], BY_TILE);
    for (int i = 0; i < 2 * job->rules.dims; i++) {
        derivative by = {i / 2, i % 2};
        sum_tile(w, box, group, first_window(p, box->level, &reach), by, slopes);
        rk_real *sum =
            list_entry(&job->box_grads, box->row, rk_coordinate_of(job->rules, by.axis, by.end));
        *sum += dot_tiles(p, group, &slopes.at, &grad);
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
    sort_boxes(team->plan->job, team->boxes);
    int64_t parts = parts_for(team, team->plan->job->patches.count, 1, 8);
    run_tasks(team, box_backward_task, &parts, parts);
}

#endif
