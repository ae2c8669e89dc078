/* One tile of one box through the window or sample-list kernels, a batch at a time. */
#ifndef RK_CPU_PASSES_DIRECT_H
#define RK_CPU_PASSES_DIRECT_H

#include "cpu/passes/long_bins.h"

/* `indices` is `values` again if the job has none. */
typedef struct {
    batch_task task;
    const placed_box *box;
    const destination *values, *indices;
    const block *region; /* NULL, or what a batch has to reach to be worth listing */
} direct_walk;

/* Bins of one batch, or one long bin. */
RK_INLINE void take_bins(const direct_walk *walk, const block *bins) {
    worker *w = walk->task.w;
    const plan *p = w->plan;
    const placed_box *box = walk->box;
    const block *tile = &walk->values->bins;
    const bin_grid values = grid_of(p, &walk->values->at, bins, walk->values->mode == STREAM);
    if (p->direct == WINDOWS) {
        list_windows(span_within(bins, tile, RK_X), span_within(bins, tile, RK_Y), 0, w->windows);
    } else if (samples_in_bin(box) > BATCH) {
        take_long_bin(&walk->task, box, tile, bins, &values);
        return;
    } else {
        const block samples = grid_block(box);
        list_samples(p->job, box, bins, &samples, w->samples);
    }
    bin_grid indices;
    if (p->job->has_indices) {
        indices = grid_of(p, &walk->indices->at, bins, walk->indices->mode == STREAM);
    }
    list_bins(w, tile, bins, box->image, &values, p->job->has_indices ? &indices : NULL);
    run_batch(&walk->task);
}

/* Some bins of the tile. Windows are clipped to `pixels`. */
static void walk_bins(const direct_walk *walk, const block *bins, const block *pixels) {
    worker *w = walk->task.w;
    const rk_rules *rules = &w->plan->job->rules;
    const destination *indices = walk->indices != walk->values ? walk->indices : NULL;
    if (w->plan->direct == WINDOWS) {
        list_tile_ranges(rules, walk->box, &walk->values->bins, pixels, w->windows);
    }
    pace_by_bins(&walk->task, (int)block_volume(bins));
    bool is_by_row = walk->values->how == BY_ROW || walk->indices->how == BY_ROW;
    if ((double)block_volume(bins) * samples_in_bin(walk->box) <= BATCH &&
        length_of(bins->along[RK_Z]) == 1 && !is_by_row) {
        take_bins(walk, bins);
        return;
    }
    int most = rk_max((int)(BATCH / samples_in_bin(walk->box)), 1);
    windows batches =
        first_piece(bins, is_by_row ? rk_min(most, length_of(bins->along[RK_X])) : most);
    batches.size[RK_Z] = 1;
    start_window(&batches, RK_Z, bins->along[RK_Z].first);
    do {
        const rk_span *now = batches.now.along;
        if (walk->region != NULL && !reaches(rules, walk->box, &batches.now, walk->region)) {
            continue;
        }
        take_bins(walk, &batches.now);
        if (is_by_row && now[RK_X].end == bins->along[RK_X].end) {
            row_is_done(w, walk->values, now[RK_Y].first, now[RK_Z].first);
            if (indices != NULL) {
                row_is_done(w, indices, now[RK_Y].first, now[RK_Z].first);
            }
        }
    } while (next_window(&batches));
}

/* Forward, or the tangent of a maximum, which needs BY_TILE. `indices` is `values` again if the job
 * has none. False if the bins read nothing, and are not yet written. */
RK_INLINE bool direct_tile(worker *w, const placed_box *box, const channel_group *group,
                           const destination *values, const destination *indices) {
    const rk_job *job = w->plan->job;
    bool is_exact = values->how == IN_PLACE || indices->how == IN_PLACE;
    if (samples_in_bin(box) == 0 || !open_reader(w, box, group, &values->bins, is_exact)) {
        return false;
    }
    if (job->pass == ROIKIT_TANGENT) {
        fill_tile(w, values, vsplat(0));
    }
    const direct_walk walk = {{w, group, NULL, box->level, box->image}, box, values, indices, NULL};
    const block map = block_of_size(job->maps[box->level].size);
    walk_bins(&walk, &values->bins, &map);
    tile_is_done(w, values);
    if (indices != values) {
        tile_is_done(w, indices);
    }
    return true;
}

/* The bins of a tile, from the first to the last, that can touch a region. */
static block bins_over(const worker *w, const placed_box *box, const block *bins,
                       const block *reach, const block *region) {
    const rk_rules *rules = &w->plan->job->rules;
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

static void spread_direct_tile(worker *w, const placed_box *box, const channel_group *group,
                               const block *tile, const gradient_sums *sums) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    const block *reach =
        p->order == BY_POSITION ? &w->boxes->reach[box->row].pixels : &sums->region;
    /* Indices come from the caller, and can name any pixel. */
    block bins = job->has_indices ? *tile : bins_over(w, box, tile, reach, &sums->region);
    if (block_is_empty(&bins) || samples_in_bin(box) == 0 ||
        (job->reads_maps && !open_reader(w, box, group, &bins, false))) {
        return;
    }
    block rows = bins;
    rows.along[RK_X] = tile->along[RK_X]; /* whole rows load as one run */
    destination sides[2];
    for (int i = 0; i <= job->has_indices; i++) {
        slice patch = patch_slice(p, i == 0 ? &job->patches : &job->indices, box->row, group);
        sides[i].at = read_patch(w, &patch, &rows, w->tile[i], false);
        sides[i].mode = OVERWRITE;
        sides[i].how = IN_PLACE;
        sides[i].bins = *tile;
    }

    const block within = block_overlap(reach, &sums->region);
    bool sticks_out = job->rules.rotated && 3 * block_volume(&within) < 2 * block_volume(reach);
    const direct_walk walk = {{w, group, sums, box->level, box->image},
                              box,
                              sides,
                              sides + job->has_indices,
                              sticks_out ? &sums->region : NULL};
    walk_bins(&walk, &bins, &sums->region);
}

#endif
