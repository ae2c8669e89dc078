/* One tile through the sample-list kernels, in every pass. A batch holds whole bins where it can. A
 * longer bin takes several, and only its samples that can touch the map. */
#ifndef RK_CPU_PASSES_SAMPLES_H
#define RK_CPU_PASSES_SAMPLES_H

#include "cpu/passes/reader.h"

typedef struct {
    worker *w;
    const placed_box *box;
    const channel_group *group;
    const block *tile;
    const pixels *patch;       /* the output, or its gradient */
    const gradient_sums *sums; /* backward */
    int batch;                 /* counts those of a long bin */
} sample_walk;

RK_INLINE block grid_block(const placed_box *box) {
    return (block){
        {{0, box->axis[RK_X].grid}, {0, box->axis[RK_Y].grid}, {0, box->axis[RK_Z].grid}}};
}

/* Scratch memory for a grid of bins. */
RK_INLINE bin_grid scratch_grid(const plan *p, rk_real *memory, const block *bins) {
    ptrdiff_t step = whole_vectors(p->group) * (ptrdiff_t)sizeof(rk_real);
    int columns = length_of(bins->along[RK_X]);
    return (bin_grid){.data = (char *)memory,
                      .columns = columns,
                      .rows = length_of(bins->along[RK_Y]),
                      .x_step = step,
                      .y_step = step * columns,
                      .channel_step = sizeof(rk_real)};
}

RK_INLINE rk_real read_element(roikit_dtype dtype, const char *at) {
    return load_lanes(dtype, at, 1, (quantization){0})[0];
}

/* Gives each channel of each bin the tangent's value at its winner. */
static void read_tangent(const sample_walk *walk, const bin_grid *winners, const bin_grid *to) {
    const plan *p = walk->w->plan;
    const sample_list *list = &walk->w->batch->list;
    const placed_box *box = walk->box;
    slice tangent = map_slice(p, &p->job->map_grads[box->level], box->image, walk->group);
    pixels at = pixels_in_place(&tangent);
    locate_far(&at, walk->w->batch);
    for (int i = 0; i < to->rows * to->columns; i++) {
        char *bin = bin_at(to, i % to->columns, i / to->columns);
        const char *won = bin_at(winners, i % to->columns, i / to->columns);
        for (int c = 0; c < tangent.count; c++) {
            rk_lane_int winner = index_at(won, winners, c);
            ptrdiff_t s = (ptrdiff_t)i * list->per_bin + (ptrdiff_t)(winner / MOST_TAPS);
            if (winner < 0 || !list->is_on_map[s]) {
                continue;
            }
            const char *first = element_at(&tangent, c, 0, 0, 0);
            rk_span taps = winning_taps(list, winner);
            for (int tap = taps.first; tap < taps.end; tap++) {
                *(rk_real *)(bin + c * to->channel_step) +=
                    list->weight[tap][s] *
                    RK_FOR_DTYPE(at.dtype, read_element, first + list->offset[tap][s]);
            }
        }
    }
}

/* Passes the gradient to the listed samples, or takes the tangent from them. */
RK_INLINE void reward_samples(const sample_walk *walk, const block *bins, const bin_grid *winners) {
    worker *w = walk->w;
    bin_grid patch = grid_of(w->plan, walk->patch, bins, false);
    if (walk->sums == NULL) {
        read_tangent(walk, winners, &patch);
        return;
    }
    gradient_sums sums = *walk->sums;
    for (int i = RK_X; i <= RK_Y; i++) {
        sums.at.data += (bins->along[i].first - walk->tile->along[i].first) * sums.bin_step[i];
    }
    locate_in_sums(&sums, w->batch);
    spread_samples(&w->batch->list, &patch, winners, &sums, &w->next);
}

/* The listed bins' results, and for a maximum their winners if asked. */
RK_INLINE void evaluate_samples(const sample_walk *walk, const block *bins, const bin_grid *to,
                                bool needs_winners) {
    worker *w = walk->w;
    const channels *from = &w->reader;
    (w->plan->has_near_pixels || from->is_in_slab ? locate_near : locate_far)(&from->at, w->batch);
    w->reader.first_bin = bins->along[RK_X].first - walk->tile->along[RK_X].first;
    if (needs_winners || !reduce_samples(from, &w->batch->list, to, &w->next)) {
        bin_grid winners = scratch_grid(w->plan, w->winners, bins);
        find_winners(from, &w->batch->list, to, &winners);
    }
}

/* Backward and tangent, for the bins of one batch. */
static void differentiate_bins(const sample_walk *walk, const block *bins) {
    const worker *w = walk->w;
    if (w->plan->job->rules.reduce == RK_AVG) {
        reward_samples(walk, bins, NULL);
        return;
    }
    bin_grid best = scratch_grid(w->plan, w->best, bins);
    bin_grid winners = scratch_grid(w->plan, w->winners, bins);
    best.x_step = best.y_step = 0; /* not kept */
    evaluate_samples(walk, bins, &best, true);
    reward_samples(walk, bins, &winners);
}

typedef void (*batch_function)(sample_walk *walk, const block *bin);

RK_INLINE void walk_block(sample_walk *walk, const block *bin, const block *samples,
                          batch_function take) {
    if (block_is_empty(samples)) {
        return;
    }
    windows batches = first_piece(samples, BATCH);
    do {
        list_samples(&walk->w->plan->job->rules, walk->box, bin, &batches.now, walk->w->batch);
        take(walk, bin);
        walk->batch++;
    } while (next_window(&batches));
}

static void walk_rotated_bin(sample_walk *walk, const block *bin, const block *pixels,
                             batch_function take) {
    const rk_rules *rules = &walk->w->plan->job->rules;
    const placed_box *box = walk->box;
    block reach = reach_of(rules, box, bin);
    reach = block_overlap(&reach, pixels);
    if (block_is_empty(&reach)) {
        return;
    }
    rk_area area = {pixels->along[RK_X], pixels->along[RK_Y]};
    int p = bin->along[RK_Y].first;
    block samples = grid_block(box);
    rk_span rows = samples.along[RK_Y] =
        rk_rotated_rows(*rules, box->rotation, box->axis[RK_Y], p, area);
    if (box->axis[RK_X].grid <= BATCH) {
        walk_block(walk, bin, &samples, take);
        return;
    }
    for (int k = rows.first; k < rows.end; k++) {
        samples.along[RK_Y] = rk_span_of(k, k + 1);
        samples.along[RK_X] =
            rk_rotated_columns(*rules, box->rotation, box->axis[RK_X], bin->along[RK_X].first,
                               rk_grid_position(*rules, box->axis[RK_Y], p, k), area);
        walk_block(walk, bin, &samples, take);
    }
}

/* Takes, in their order, the samples of a bin that can touch `pixels`. Under a maximum it adds one
 * more at each end, so that the 0 of those off the map has its place among equals. */
static void walk_long_bin(sample_walk *walk, const block *bin, const block *pixels,
                          batch_function take) {
    const rk_rules *rules = &walk->w->plan->job->rules;
    walk->batch = 0;
    if (rules->rotated) {
        walk_rotated_bin(walk, bin, pixels, take);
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
    walk_block(walk, bin, &samples, take);
}

/* The totals are doubles: a float would lose the later ones of a million samples. */
static void add_to_totals(sample_walk *walk, const block *bin) {
    const worker *w = walk->w;
    const rk_job *job = w->plan->job;
    bin_grid part = scratch_grid(w->plan, w->best, bin);
    bool needs_winners = job->pass != ROIKIT_FORWARD;
    evaluate_samples(walk, bin, &part, needs_winners);
    for (int c = 0; c < walk->group->count; c++) {
        bin_total *total = &w->totals[c];
        double value = w->best[c];
        if (job->rules.reduce == RK_AVG) {
            total->value += value;
        } else if (walk->batch == 0 || (!(value <= total->value) && !isnan(value))) {
            rk_lane_int winner = needs_winners ? index_at((char *)w->winners, &part, c) : 0;
            *total = (bin_total){value, walk->batch, (int)winner};
        }
    }
}

static void find_totals(sample_walk *walk, const block *bin) {
    const worker *w = walk->w;
    block map = block_of_size(w->plan->job->maps[walk->box->level].size);
    memset(w->totals, 0, (size_t)walk->group->count * sizeof *w->totals);
    walk_long_bin(walk, bin, &map, add_to_totals);
}

static void reward_all(sample_walk *walk, const block *bin) { reward_samples(walk, bin, NULL); }

static void reward_winners(sample_walk *walk, const block *bin) {
    const worker *w = walk->w;
    for (int c = 0; c < walk->group->count; c++) {
        rk_lane_int winner = w->totals[c].batch == walk->batch ? w->totals[c].winner : NO_WINNER;
        memcpy(w->winners + c, &winner, sizeof winner);
    }
    bin_grid winners = scratch_grid(w->plan, w->winners, bin);
    reward_samples(walk, bin, &winners);
}

static void take_long_bin(sample_walk *walk, const block *bin) {
    const plan *p = walk->w->plan;
    if (!p->job->reads_maps) {
        walk_long_bin(walk, bin, &walk->sums->region, reward_all);
        return;
    }
    find_totals(walk, bin);
    if (p->job->pass != ROIKIT_FORWARD && p->job->rules.reduce != RK_AVG) {
        block map = block_of_size(p->job->maps[walk->box->level].size);
        walk_long_bin(walk, bin, &map, reward_winners);
        return;
    }
    bin_grid to = grid_of(p, walk->patch, bin, false);
    for (int c = 0; c < walk->group->count; c++) {
        *(rk_real *)(to.data + c * to.channel_step) = (rk_real)walk->w->totals[c].value;
    }
}

/* Bins of one batch, or one long bin. `to` is NULL in a backward pass. */
RK_INLINE void take_bins(sample_walk *walk, const block *bins, const destination *to) {
    worker *w = walk->w;
    const plan *p = w->plan;
    const block samples = grid_block(walk->box);
    if (samples_in_bin(walk->box) > BATCH) {
        take_long_bin(walk, bins);
        return;
    }
    list_samples(&p->job->rules, walk->box, bins, &samples, w->batch);
    if (to != NULL && p->job->pass == ROIKIT_FORWARD) {
        bin_grid results = grid_in(p, to, bins);
        evaluate_samples(walk, bins, &results, false);
    } else {
        differentiate_bins(walk, bins);
    }
}

static void take_batches(sample_walk *walk, const block *bins, const destination *to) {
    int most = rk_max((int)(BATCH / samples_in_bin(walk->box)), 1);
    bool is_by_row = to != NULL && to->how == BY_ROW;
    windows batches =
        first_piece(bins, is_by_row ? rk_min(most, length_of(bins->along[RK_X])) : most);
    batches.size[RK_Z] = 1;
    start_window(&batches, RK_Z, bins->along[RK_Z].first);
    do {
        const rk_span *now = batches.now.along;
        take_bins(walk, &batches.now, to);
        if (is_by_row && now[RK_X].end == bins->along[RK_X].end) {
            row_is_done(walk->w, to, now[RK_Y].first, now[RK_Z].first);
        }
    } while (next_window(&batches));
}

RK_INLINE void walk_bins(sample_walk *walk, const block *bins, const destination *to) {
    int count = (int)block_volume(bins);
    set_pace(&walk->w->next, count);
    if (count * samples_in_bin(walk->box) <= BATCH && length_of(bins->along[RK_Z]) == 1 &&
        (to == NULL || to->how != BY_ROW)) {
        take_bins(walk, bins, to);
    } else {
        take_batches(walk, bins, to);
    }
}

/* Forward, or the tangent of a maximum, which needs BY_TILE. False if the bins read nothing. */
RK_INLINE bool sample_tile(worker *w, const placed_box *box, const channel_group *group,
                           const destination *to) {
    sample_walk walk;
    if (samples_in_bin(box) == 0 || !open_reader(w, box, group, &to->bins, to->how == IN_PLACE)) {
        return false;
    }
    walk.w = w;
    walk.box = box;
    walk.group = group;
    walk.tile = &to->bins;
    walk.patch = &to->at;
    walk.sums = NULL;
    if (w->plan->job->pass == ROIKIT_TANGENT) {
        fill_tile(w, to, vsplat(0));
    }
    walk_bins(&walk, &to->bins, to);
    return true;
}

/* The bins of a tile, from the first to the last, that can touch a region. */
static block bins_over(const worker *w, const placed_box *box, const block *bins,
                       const block *region) {
    const rk_rules *rules = &w->plan->job->rules;
    const block *reach = &w->boxes->records[box->row].reach;
    block over = *bins;
    for (int axis = 0; !rules->rotated && axis < rules->dims; axis++) {
        rk_span pixels = region->along[axis];
        rk_span *span = &over.along[axis];
        while (reach->along[axis].first < pixels.first || reach->along[axis].end > pixels.end) {
            if (rk_is_empty(*span)) {
                return over;
            }
            if (rk_is_empty(rk_bin_of(*rules, box->axis[axis], span->first, pixels).samples)) {
                span->first++;
            } else if (rk_is_empty(
                           rk_bin_of(*rules, box->axis[axis], span->end - 1, pixels).samples)) {
                span->end--;
            } else {
                break;
            }
        }
    }
    return over;
}

static void spread_sample_tile(worker *w, const placed_box *box, const channel_group *group,
                               const block *tile, const gradient_sums *sums) {
    const plan *p = w->plan;
    block bins = bins_over(w, box, tile, &sums->region);
    sample_walk walk = {.w = w, .box = box, .group = group, .tile = tile, .sums = sums};
    if (block_is_empty(&bins) || samples_in_bin(box) == 0 ||
        (p->job->reads_maps && !open_reader(w, box, group, &bins, false))) {
        return;
    }
    slice patch = patch_slice(p, &p->job->patches, box->row, group);
    block rows = bins;
    rows.along[RK_X] = tile->along[RK_X]; /* whole rows load as one run */
    pixels grad = read_patch(w, &patch, &rows, w->tile[0], false);
    walk.patch = &grad;
    walk_bins(&walk, &bins, NULL);
}

#endif
