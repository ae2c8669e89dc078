/* The max modes of RoIAlign over one tile. Backward finds each bin's maximum again, then walks the
 * samples once more and gives each channel's gradient to the first that equals it. */
#ifndef RK_CPU_PASSES_SAMPLE_MAX_H
#define RK_CPU_PASSES_SAMPLE_MAX_H

#include "cpu/passes/samples.h"

/* Each sample is listed in the maps, and to reward it, in their gradient or tangent. */
enum { IN_MAPS, IN_OTHER };

typedef struct {
    worker *w;
    const placed_box *box;
    const rk_rules *rules;
    reader from;
    int kept[RK_AXES]; /* samples to a bin in the worker's kept_taps; 0 if they did not fit */
    /* The present bin: its number in the tile, its samples and their maximum */
    int number[RK_AXES];
    const rk_bin *bin[RK_AXES];
    rk_real *best;
    bool has_best;
    /* Backward: a winning sample takes the bin's gradient */
    const block *region;
    pixels sums;
    const rk_real *grad;
    /* Tangent: it gives the bin its value there */
    reader tangent;
    rk_real *tangent_bin;
} max_walk;

static axis_taps compute_taps(const max_walk *walk, int where, int axis, const rk_bin *bin, int k) {
    rk_taps taps = rk_taps_of(*walk->rules, walk->box->axis[axis], *bin, k);
    if (where == IN_OTHER && walk->region != NULL) {
        return taps_in_region(&walk->sums, walk->region, axis, taps);
    }
    return taps_in_memory(where == IN_MAPS ? &walk->from.at : &walk->tangent.at, axis, taps);
}

RK_INLINE axis_taps *kept_taps(const max_walk *walk, int where, int axis, int number) {
    return walk->w->kept_taps +
           ((where * RK_AXES + axis) * KEPT_SAMPLES + number * walk->kept[axis]);
}

/* Needs the walk's region and sums, or its tangent, unless the pass is ROIKIT_FORWARD. */
static void start_walk(max_walk *walk, const channel_group *group, const block *bins,
                       const block *reach) {
    worker *w = walk->w;
    const rk_job *job = w->plan->job;
    open_reader(w, walk->box, group, reach, &walk->from);
    block map = block_of_size(job->maps[walk->box->level].size);
    list_bins(w, walk->box, bins, &map);
    pace_by_bins(w, bins);
    for (int axis = 0; axis < job->rules.dims; axis++) {
        int count = length_of(bins->along[axis]);
        int grid = walk->box->axis[axis].grid;
        walk->kept[axis] = grid <= KEPT_SAMPLES / count ? grid : 0;
        for (int i = 0; walk->kept[axis] > 0 && i < count; i++) {
            const rk_bin *bin = &w->bins[axis][i];
            for (int k = bin->samples.first; k < bin->samples.end; k++) {
                for (int where = IN_MAPS; where <= (job->pass != ROIKIT_FORWARD); where++) {
                    kept_taps(walk, where, axis, i)[k] = compute_taps(walk, where, axis, bin, k);
                }
            }
        }
    }
}

/* Lanes whose maximum is 0 are no longer open: a 0 that is no sample came first. */
static void close_zeros(const max_walk *walk) {
    for (int c = 0, v = 0; c < walk->from.length; c += RK_LANES, v++) {
        walk->w->open[v] &= (vint)(vload(walk->best + c) != 0);
    }
}

RK_INLINE void reward_sample_of(int taps, const max_walk *walk, int first) {
    const worker *w = walk->w;
    ptrdiff_t *offset = w->batch[IN_OTHER].offset + first;
    rk_real *weight = w->batch[IN_OTHER].weight + first;
    if (walk->region != NULL) {
        spread_sample(taps, &walk->sums, (terms){offset, weight, taps}, 0, walk->grad, w->won,
                      walk->from.map.count);
        return;
    }
    rk_real *spare = w->fetched + (w->plan->maps_in_place ? 0 : BATCH_TERMS * w->plan->pitch);
    elements from = {read_terms(w, &walk->tangent, offset, taps, spare).data, RK_REAL_DTYPE, {0}};
    for (ptrdiff_t v = 0; v * RK_LANES < walk->from.length; v++) {
        vreal value;
        rk_real *to = walk->tangent_bin + v * RK_LANES;
        sample_vectors(1, RK_LANES, taps, from_channel(from, v * RK_LANES),
                       (terms){offset, weight, taps}, 0, &value);
        vstore(to, vselect(w->won[v], value, vload(to)));
    }
}

static RK_NOINLINE void reward_sample(const max_walk *walk, int first, int taps) {
    if (taps == 4) {
        reward_sample_of(4, walk, first);
    } else if (taps == 1) {
        reward_sample_of(1, walk, first);
    } else if (taps == 2) {
        reward_sample_of(2, walk, first);
    } else {
        reward_sample_of(8, walk, first);
    }
}

RK_INLINE void take_batch_of(int taps, bool claims, max_walk *walk, elements from, int count) {
    const worker *w = walk->w;
    terms list = {w->batch->offset, w->batch->weight, count};
    if (!claims) {
        max_samples(taps, from, list, walk->from.length, walk->has_best, walk->best);
        walk->has_best = true;
    }
    for (int first = 0; claims && first < count; first += taps) {
        held_terms held;
        terms sample = {list.offset + first, list.weight + first, taps};
        sample = hold_terms(taps <= FEW_TERMS ? taps : MANY_TERMS, sample, &held);
        if (claim_lanes(taps, from, sample, 0, walk->from.length, walk->best, w->open, w->won)) {
            reward_sample(walk, first, taps);
        }
    }
}

RK_INLINE void take_batch_as(roikit_dtype dtype, bool claims, max_walk *walk, elements from,
                             int count) {
    from.dtype = dtype;
    if (claims && dtype > ROIKIT_FLOAT64) {
        return; /* 8-bit maps have no gradient */
    }
    if (walk->rules->reduce == RK_TAP_MAX) {
        take_batch_of(1, claims, walk, from, count);
    } else if (walk->rules->dims == 2) {
        take_batch_of(4, claims, walk, from, count);
    } else if (walk->rules->dims == 1) {
        take_batch_of(2, claims, walk, from, count);
    } else {
        take_batch_of(8, claims, walk, from, count);
    }
}

RK_INLINE void take_batch(bool claims, max_walk *walk, int count) {
    elements from =
        read_terms(walk->w, &walk->from, walk->w->batch->offset, count, walk->w->fetched);
    RK_FOR_DTYPE(from.dtype, take_batch_as, claims, walk, from, count);
}

static RK_NOINLINE void maximise_batch(max_walk *walk, int count) {
    take_batch(false, walk, count);
}
static RK_NOINLINE void claim_batch(max_walk *walk, int count) { take_batch(true, walk, count); }

/* Sample k of the present bin along an axis: in the maps and, if it `claims`, in the other. */
RK_INLINE void find_taps(bool claims, const max_walk *walk, int axis, int k,
                         axis_taps along[2][RK_AXES]) {
    RK_UNROLL for (int where = IN_MAPS; where <= claims; where++) {
        along[where][axis] = __builtin_expect(walk->kept[axis] > 0, 1)
                                 ? kept_taps(walk, where, axis, walk->number[axis])[k]
                                 : compute_taps(walk, where, axis, walk->bin[axis], k);
    }
}

/* Lists a row of samples after `count` terms, and gives the new count. */
RK_INLINE int list_row(bool claims, int dims, max_walk *walk, axis_taps along[2][RK_AXES],
                       int count) {
    sample_batch *batch = walk->w->batch;
    const rk_span samples = walk->bin[RK_X]->samples;
    for (int k = samples.first; k < samples.end; k++) {
        if (count == BATCH_TERMS) {
            (claims ? claim_batch : maximise_batch)(walk, count);
            count = 0;
        }
        find_taps(claims, walk, RK_X, k, along);
        RK_UNROLL for (int where = IN_MAPS; where <= claims; where++) {
            list_sample(dims, along[where], batch[where].offset + count,
                        batch[where].weight + count);
        }
        count += 1 << dims;
    }
    return count;
}

RK_INLINE void walk_samples_as(bool claims, int dims, max_walk *walk) {
    const rk_bin *const *bin = walk->bin;
    const rk_axis *axis = walk->box->axis;
    const rk_span rows = dims > 1 ? bin[RK_Y]->samples : rk_span_of(0, 1);
    const rk_span planes = dims > 2 ? bin[RK_Z]->samples : rk_span_of(0, 1);
    axis_taps along[2][RK_AXES];
    int count = 0;
    for (int kz = planes.first; kz < planes.end; kz++) {
        if (dims > 2) {
            find_taps(claims, walk, RK_Z, kz, along);
        }
        for (int ky = rows.first; ky < rows.end; ky++) {
            if (dims > 1) {
                find_taps(claims, walk, RK_Y, ky, along);
            }
            if (claims && rk_outside_is_first(axis[RK_X], *bin[RK_X], axis[RK_Y], *bin[RK_Y],
                                              *bin[RK_Z], ky, kz)) {
                claim_batch(walk, count);
                count = 0;
                close_zeros(walk);
            }
            count = list_row(claims, dims, walk, along, count);
        }
    }
    (claims ? claim_batch : maximise_batch)(walk, count);
}

RK_INLINE void walk_samples(bool claims, max_walk *walk) {
    if (walk->rules->dims == 2) {
        walk_samples_as(claims, 2, walk);
    } else if (walk->rules->dims == 1) {
        walk_samples_as(claims, 1, walk);
    } else {
        walk_samples_as(claims, 3, walk);
    }
}

/* Makes bin (x,y,z) of the tile the present one, and finds its maximum. */
static void find_max(max_walk *walk, int x, int y, int z, rk_real *best) {
    const int number[RK_AXES] = {x, y, z};
    bool has_zero = walk->rules->reduce == RK_MAX_AND_ZERO;
    RK_UNROLL for (int axis = 0; axis < RK_AXES; axis++) {
        const rk_bin *bin = walk->bin[axis] = &walk->w->bins[axis][number[axis]];
        walk->number[axis] = number[axis];
        has_zero |= rk_has_outside(walk->box->axis[axis], *bin);
    }
    if (has_zero) {
        fill_reals(best, whole_vectors(walk->from.length), vsplat(0));
    }
    walk->best = best;
    walk->has_best = has_zero;
    walk_samples(false, walk);
}

/* Rewards, in each channel, the first sample of the present bin that is its maximum. */
static void reward_winners(max_walk *walk) {
    for (int c = 0, v = 0; c < walk->from.length; c += RK_LANES, v++) {
        walk->w->open[v] = (vint)(vlane_numbers() + c < walk->from.map.count);
    }
    if (walk->rules->reduce == RK_MAX_AND_ZERO) {
        close_zeros(walk);
    }
    walk_samples(true, walk);
}

/* ROIKIT_FORWARD and ROIKIT_TANGENT. The reach is not empty, so neither is any grid. */
static void sample_max_tile(worker *w, const placed_box *box, const channel_group *group,
                            const block *reach, const destination *to) {
    const plan *p = w->plan;
    const rk_span *bins = to->bins.along;
    bool is_tangent = p->job->pass == ROIKIT_TANGENT;
    max_walk walk = {.w = w, .box = box, .rules = &p->job->rules};
    if (is_tangent) {
        walk.tangent.map = map_slice(p, &p->job->map_grads[box->level], box->image, group);
        read_pixel_by_pixel(&walk.tangent, w->channel_offset + p->pitch);
    }
    start_walk(&walk, group, &to->bins, reach);
    for (int z = 0; z < length_of(bins[RK_Z]); z++) {
        for (int y = 0; y < length_of(bins[RK_Y]); y++) {
            char *bin =
                pixel_at(&to->at, bins[RK_X].first, bins[RK_Y].first + y, bins[RK_Z].first + z);
            for (int x = 0; x < length_of(bins[RK_X]); x++, bin += to->at.stride[RK_X]) {
                find_max(&walk, x, y, z, is_tangent ? w->best : (rk_real *)bin);
                if (is_tangent) {
                    walk.tangent_bin = (rk_real *)bin;
                    fill_reals(walk.tangent_bin, group->length, vsplat(0));
                    reward_winners(&walk);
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
    max_walk walk = {.w = w, .box = box, .rules = &job->rules, .region = region, .sums = *sums};
    start_walk(&walk, group, &over, &reach);
    for (int z = 0; z < length_of(bins[RK_Z]); z++) {
        for (int y = 0; y < length_of(bins[RK_Y]); y++) {
            for (int x = 0; x < length_of(bins[RK_X]); x++) {
                look_ahead(w->next);
                walk.grad = pixel_at(&grad, bins[RK_X].first + x, bins[RK_Y].first + y,
                                     bins[RK_Z].first + z);
                find_max(&walk, x, y, z, w->best);
                reward_winners(&walk);
            }
        }
    }
}

#endif
