/* A bin with more samples than a batch holds. It takes several, and only its samples that can touch
 * the map. */
#ifndef RK_CPU_PASSES_LONG_BINS_H
#define RK_CPU_PASSES_LONG_BINS_H

#include "cpu/passes/batch.h"

typedef struct {
    const batch_task *task;
    const placed_box *box;
    const block *tile, *bin;
    bin_grid to; /* where each batch has its value */
    int batch;   /* counts them */
} long_bin;

typedef void (*batch_function)(const long_bin *walk);

static void walk_block(long_bin *walk, const block *samples, batch_function take) {
    worker *w = walk->task->w;
    if (block_is_empty(samples)) {
        return;
    }
    windows batches = first_piece(samples, BATCH);
    do {
        list_samples(w->plan->job, walk->box, walk->bin, &batches.now, w->samples);
        list_bins(w, walk->tile, walk->bin, walk->box->image, &walk->to, NULL);
        weigh_batch(walk->task);
        take(walk);

        walk->batch++;
    } while (next_window(&batches));
}

static void walk_rotated_bin(long_bin *walk, const block *pixels, batch_function take) {
    const rk_rules *rules = &walk->task->w->plan->job->rules;
    const block *bin = walk->bin;
    const placed_box *box = walk->box;
    if (!reaches(rules, box, bin, pixels)) {
        return;
    }
    rk_area area = {pixels->along[RK_X], pixels->along[RK_Y]};
    int p = bin->along[RK_Y].first;
    block samples = grid_block(box);
    rk_span rows = samples.along[RK_Y] =
        rk_rotated_rows(*rules, box->rotation, box->axis[RK_Y], p, area);
    if (box->axis[RK_X].grid <= BATCH) {
        walk_block(walk, &samples, take);
        return;
    }
    for (int k = rows.first; k < rows.end; k++) {
        samples.along[RK_Y] = rk_span_of(k, k + 1);
        samples.along[RK_X] =
            rk_rotated_columns(*rules, box->rotation, box->axis[RK_X], bin->along[RK_X].first,
                               rk_grid_position(*rules, box->axis[RK_Y], p, k), area);
        walk_block(walk, &samples, take);
    }
}

/* Takes, in their order, the samples of a bin that can touch `pixels`. Under a maximum it adds one
 * more at each end, so that the 0 of those off the map has its place among equals. */
static void walk_long_bin(long_bin *walk, const block *pixels, batch_function take) {
    const rk_rules *rules = &walk->task->w->plan->job->rules;
    const block *bin = walk->bin;
    walk->batch = 0;
    if (rules->rotated) {
        walk_rotated_bin(walk, pixels, take);
        return;
    }
    block samples = grid_block(walk->box);
    int margin = rules->reduce != RK_AVG;
    for (int axis = 0; axis < rules->dims; axis++) {
        rk_span span = rk_grid_samples(*rules, walk->box->axis[axis], bin->along[axis].first,
                                       pixels->along[axis]);
        samples.along[axis] =
            rk_overlap(samples.along[axis], rk_span_of(span.first - margin, span.end + margin));
    }
    walk_block(walk, &samples, take);
}

/* The totals are doubles: a float would lose the later ones of a million samples. */
static void add_to_totals(const long_bin *walk) {
    worker *w = walk->task->w;
    const rk_job *job = w->plan->job;
    bool needs_winners = job->pass != ROIKIT_FORWARD;
    evaluate_samples(walk->task, true, needs_winners);
    for (int c = 0; c < walk->task->group->count; c++) {
        bin_total *total = &w->totals[c];
        double value = w->best[c];
        if (job->rules.reduce == RK_AVG) {
            total->value += value;
        } else if (walk->batch == 0 || (!(value <= total->value) && !isnan(value))) {
            rk_lane_int winner = needs_winners ? winner_at((char *)w->winners, c) : 0;
            *total = (bin_total){value, walk->batch, (int)winner};
        }
    }
}

static void reward_all(const long_bin *walk) { reward_samples(walk->task); }

static void reward_winners(const long_bin *walk) {
    const worker *w = walk->task->w;
    for (int c = 0; c < walk->task->group->count; c++) {
        rk_lane_int winner = w->totals[c].batch == walk->batch ? w->totals[c].winner : NO_WINNER;
        memcpy(w->winners + c, &winner, sizeof winner);
    }
    w->bins->index[0] = (char *)w->winners;
    reward_samples(walk->task);
}

/* `patch` is the bin's result, or its gradient. */
static void take_long_bin(const batch_task *task, const placed_box *box, const block *tile,
                          const block *bin, const bin_grid *patch) {
    const worker *w = task->w;
    const rk_job *job = w->plan->job;
    long_bin walk = {task, box, tile, bin, *patch, 0};
    if (!job->reads_maps) {
        walk_long_bin(&walk, &task->sums->region, reward_all);
        return;
    }
    const block map = block_of_size(job->maps[box->level].size);
    memset(w->totals, 0, (size_t)task->group->count * sizeof *w->totals);
    walk.to = (bin_grid){.data = (char *)w->best, .format.channel_step = sizeof(rk_real)};
    walk_long_bin(&walk, &map, add_to_totals);
    if (job->pass != ROIKIT_FORWARD) {
        walk.to = *patch;
        walk_long_bin(&walk, &map, reward_winners);
        return;
    }
    for (int c = 0; c < task->group->count; c++) {
        *(rk_real *)(patch->data + c * patch->format.channel_step) = (rk_real)w->totals[c].value;
    }
}

#endif
