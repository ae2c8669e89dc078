/* The max modes of RoIAlign over one tile. Backward finds each bin's maximum again, then walks the
 * samples once more and gives each channel's gradient to the first that equals it. */
#ifndef RK_CPU_PASSES_SAMPLE_MAX_H
#define RK_CPU_PASSES_SAMPLE_MAX_H

#include "cpu/passes/samples.h"

typedef struct {
    worker *w;
    const placed_box *box;
    const rk_rules *rules;
    reader from;
    int kept[RK_AXES]; /* samples to a bin in the worker's kept_taps; 0 if they did not fit */
    /* The present bin: its number in the tile, and its samples */
    int number[RK_AXES];
    rk_bin bin[RK_AXES];
    /* What a winning sample does: takes a gradient, or else gives the value of a tangent */
    const gradient *to;
    reader tangent;
    rk_real *tangent_bin;
} max_walk;

static void start_walk(worker *w, const placed_box *box, const channel_group *group,
                       const block *bins, const block *reach, max_walk *walk) {
    const rk_job *job = w->plan->job;
    *walk = (max_walk){.w = w, .box = box, .rules = &job->rules};
    walk->from = open_reader(w, box, group, reach);
    block map = block_of_size(job->maps[box->level].size);
    list_bins(w, box, bins, &map);
pace_by_bins(w, bins);
    for (int axis = 0; axis < RK_AXES; axis++) {
        int count = length_of(bins->along[axis]);
        int grid = box->axis[axis].grid;
        walk->kept[axis] = grid <= KEPT_SAMPLES / count ? grid : 0;
        for (int i = 0; walk->kept[axis] > 0 && i < count; i++) {
            rk_bin bin = w->bins[axis][i];
            for (int k = bin.samples.first; k < bin.samples.end; k++) {
                w->kept_taps[axis * KEPT_SAMPLES + i * grid + k] =
                    rk_taps_of(job->rules, box->axis[axis], bin, k);
            }
        }
    }
}

static RK_NOINLINE rk_taps compute_taps(const max_walk *walk, int axis, int k) {
    return rk_taps_of(*walk->rules, walk->box->axis[axis], walk->bin[axis], k);
}

RK_INLINE rk_taps taps_along(const max_walk *walk, int axis, int k) {
    int kept = walk->kept[axis];
    return kept > 0 ? walk->w->kept_taps[axis * KEPT_SAMPLES + walk->number[axis] * kept + k]
                    : compute_taps(walk, axis, k);
}

/* Lanes whose maximum is 0 are no longer open: a 0 that is no sample came first. */
static void close_zeros(const max_walk *walk, const rk_real *best) {
    for (int c = 0, v = 0; c < walk->from.length; c += RK_LANES, v++) {
        walk->w->open[v] &= (vint)(vload(best + c) != 0);
    }
}

RK_INLINE void reward_sample(const max_walk *walk, const stencil *at, int dims, int first,
                             int taps) {
    const vint *won = walk->w->won;
    if (walk->to != NULL) {
        spread_sample(walk->to, at, dims, first, taps, won);
        return;
    }
    sample tangent = read_sample(&walk->tangent, at, dims, first, taps);
    for (int c = 0, v = 0; c < walk->from.length; c += RK_LANES, v++) {
        vreal value = sample_value(taps, &tangent, c, RK_LANES);
        vstore(walk->tangent_bin + c, vselect(won[v], value, vload(walk->tangent_bin + c)));
    }
}

/* Takes a stencil `taps` at a time. */
RK_INLINE void visit_stencil(const max_walk *walk, bool claims, int dims, int taps,
                             const stencil *at, bool is_first, rk_real *best) {
    int length = walk->from.length;
    for (int first = 0; first < 1 << dims; first += taps) {
        sample read = read_sample(&walk->from, at, dims, first, taps);
        if (claims) {
            if (claim_lanes(taps, read, length, best, walk->w->open, walk->w->won)) {
                reward_sample(walk, at, dims, first, taps);
            }
        } else if (is_first && first == 0) {
            take_sample(SET, taps, read, length, best);
        } else {
            take_sample(MAXIMISE, taps, read, length, best);
        }
    }
}

/* Without `claims`, `best` takes in the present bin's samples; `is_first` if it holds nothing. */
RK_INLINE void walk_samples_as(const max_walk *walk, bool claims, int dims, int taps, bool is_first,
                               rk_real *best) {
    const rk_bin *bin = walk->bin;
    const rk_axis *axis = walk->box->axis;
    stencil at;
    for (int kz = bin[RK_Z].samples.first; kz < bin[RK_Z].samples.end; kz++) {
        at.along[RK_Z] = dims > 2 ? taps_along(walk, RK_Z, kz) : rk_pixel_taps(0);
        for (int ky = bin[RK_Y].samples.first; ky < bin[RK_Y].samples.end; ky++) {
            at.along[RK_Y] = taps_along(walk, RK_Y, ky);
            if (claims && rk_outside_is_first(axis[RK_X], bin[RK_X], axis[RK_Y], bin[RK_Y],
                                              bin[RK_Z], ky, kz)) {
                close_zeros(walk, best);
            }
            for (int kx = bin[RK_X].samples.first; kx < bin[RK_X].samples.end; kx++) {
                at.along[RK_X] = taps_along(walk, RK_X, kx);
                visit_stencil(walk, claims, dims, taps, &at, is_first, best);
                is_first = false;
            }
        }
    }
}

RK_INLINE void walk_samples(const max_walk *walk, bool claims, bool is_first, rk_real *best) {
    if (walk->rules->reduce == RK_TAP_MAX) {
        walk_samples_as(walk, claims, 2, 1, is_first, best);
    } else if (walk->rules->dims == 2) {
        walk_samples_as(walk, claims, 2, 4, is_first, best);
    } else if (walk->rules->dims == 1) {
        walk_samples_as(walk, claims, 1, 2, is_first, best);
    } else {
        walk_samples_as(walk, claims, 3, 8, is_first, best);
    }
}

/* Makes bin (x,y,z) of the tile the present one, and finds its maximum. */
static void find_max(max_walk *walk, int x, int y, int z, rk_real *best) {
    const int number[RK_AXES] = {x, y, z};
look_ahead(walk->w->next);
    bool has_zero = walk->rules->reduce == RK_MAX_AND_ZERO;
    RK_UNROLL for (int axis = 0; axis < RK_AXES; axis++) {
        walk->number[axis] = number[axis];
        walk->bin[axis] = walk->w->bins[axis][number[axis]];
        has_zero |= rk_is_empty(walk->bin[axis].samples) ||
                    rk_has_outside(walk->box->axis[axis], walk->bin[axis]);
    }
    if (has_zero) {
        fill_reals(best, whole_vectors(walk->from.length), vsplat(0), OVERWRITE);
    }
    walk_samples(walk, false, !has_zero, best);
}

/* Rewards, in each channel, the first sample of the present bin that is its maximum. */
static void reward_winners(const max_walk *walk, rk_real *best) {
    for (int c = 0, v = 0; c < walk->from.length; c += RK_LANES, v++) {
        walk->w->open[v] = (vint)(vlane_numbers() + c < walk->from.map.count);
    }
    if (walk->rules->reduce == RK_MAX_AND_ZERO) {
        close_zeros(walk, best);
    }
    walk_samples(walk, true, false, best);
}

/* ROIKIT_FORWARD and ROIKIT_TANGENT. */
static void sample_max_tile(worker *w, const placed_box *box, const channel_group *group,
                            const block *reach, const destination *to) {
    const plan *p = w->plan;
    const rk_span *bins = to->bins.along;
    bool is_tangent = p->job->pass == ROIKIT_TANGENT;
    max_walk walk;
    start_walk(w, box, group, &to->bins, reach, &walk);
    if (is_tangent) {
        walk.tangent =
            (reader){.map = map_slice(p, &p->job->map_grads[box->level], box->image, group),
                     .fetched = w->fetched + (ptrdiff_t)MOST_TAPS * p->pitch,
                     .pitch = p->pitch};
    }
    for (int z = 0; z < length_of(bins[RK_Z]); z++) {
        for (int y = 0; y < length_of(bins[RK_Y]); y++) {
            for (int x = 0; x < length_of(bins[RK_X]); x++) {
                rk_real *bin = pixel_at(&to->at, bins[RK_X].first + x, bins[RK_Y].first + y,
                                        bins[RK_Z].first + z);
                find_max(&walk, x, y, z, is_tangent ? w->best : bin);
                if (is_tangent) {
                    walk.tangent_bin = bin;
                    fill_reals(bin, group->length, vsplat(0), OVERWRITE);
                    reward_winners(&walk, w->best);
                }
            }
            row_is_done(w, to, bins[RK_Y].first + y, bins[RK_Z].first + z);
        }
    }
}

/* The bins of a tile, from the first to the last, that can touch a region. */
static block bins_over(const rk_rules *rules, const placed_box *box, const block *bins,
                       const block *region) {
    block over;
    for (int axis = 0; axis < RK_AXES; axis++) {
        rk_span *span = &over.along[axis];
        *span = rk_span_of(bins->along[axis].end, 0);
        for (int p = bins->along[axis].first; p < bins->along[axis].end; p++) {
            if (!rk_is_empty(rk_bin_of(*rules, box->axis[axis], p, region->along[axis]).samples)) {
                *span = rk_span_of(rk_min(span->first, p), p + 1);
            }
        }
    }
    return over;
}

static void spread_sample_max_tile(worker *w, const placed_box *box, const channel_group *group,
                                   const block *tile, const block *region, const pixels *sums) {
    const rk_job *job = w->plan->job;
    block over = bins_over(&job->rules, box, tile, region);
    if (block_is_empty(&over)) {
        return;
    }
    const rk_span *bins = over.along;
    block reach = reach_of(&job->rules, box, &over);
    slice patch = patch_slice(w->plan, &job->patches, box->row, group);
    pixels grad = read_patch(w, &patch, &over, w->tile[0], false);
    gradient to = {NULL, group->count, *region, *sums};
    max_walk walk;
    start_walk(w, box, group, &over, &reach, &walk);
    walk.to = &to;
    for (int z = 0; z < length_of(bins[RK_Z]); z++) {
        for (int y = 0; y < length_of(bins[RK_Y]); y++) {
            for (int x = 0; x < length_of(bins[RK_X]); x++) {
                to.grad = pixel_at(&grad, bins[RK_X].first + x, bins[RK_Y].first + y,
                                   bins[RK_Z].first + z);
                find_max(&walk, x, y, z, w->best);
                reward_winners(&walk, w->best);
            }
        }
    }
}

#endif
