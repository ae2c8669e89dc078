/* Listing a batch of samples: their positions, their weights, and where their pixels lie in memory.
 */
#ifndef RK_CPU_PASSES_LISTING_H
#define RK_CPU_PASSES_LISTING_H

#include "cpu/kernels/sample_lanes.h"
#include "cpu/passes/boxes.h"
#include "cpu/passes/lane_geometry.h"

/* Each sample's place in its bin, and its bin's in the batch, for a batch of this shape. */
typedef struct {
    int samples[RK_AXES], columns, count;
    _Alignas(CACHE_LINE) rk_lane_int k[RK_AXES][BATCH], p[2][BATCH];
} sample_pattern;

/* Tap i of a sample is the high pixel along the axes whose bit i has. */
typedef struct {
    rk_real position[RK_AXES][BATCH], share[BATCH]; /* `share` is of its bin */
    rk_lane_int pixel[RK_AXES][2][BATCH];
    sample_list list;
    sample_pattern pattern;
    int count, dims;
} sample_batch;

/* Gives number / divisor, for numbers below 2 * BATCH. */
RK_INLINE vint quotients(vreal number, int divisor) {
    return vint_of((number + 0.5f) * (1 / (rk_real)divisor));
}

static RK_NOINLINE void make_pattern(sample_pattern *pattern) {
    for (int first = 0; first < pattern->count; first += RK_LANES) {
        vint rest = vlane_numbers() + first;
        vreal number = vreal_of(rest);
        int step = 1;
        RK_UNROLL for (int i = 0; i <= RK_AXES; i++) {
            int length = i < RK_AXES ? pattern->samples[i] : pattern->columns;
            step *= length;
            vint above = quotients(number, step);
            vstore(i < RK_AXES ? &pattern->k[i][first] : &pattern->p[RK_X][first],
                   (vreal)(rest - above * length));
            rest = above;
        }
        vstore(&pattern->p[RK_Y][first], (vreal)rest);
    }
}

RK_INLINE void fit_pattern(const block *bins, const block *samples, int count,
                           sample_pattern *pattern) {
    const int columns = length_of(bins->along[RK_X]);
    const bool is_start_of_row = length_of(bins->along[RK_Y]) == 1 && columns < pattern->columns;
    bool fits = count <= pattern->count && (columns == pattern->columns || is_start_of_row);
    RK_UNROLL for (int i = 0; i < RK_AXES; i++) {
        fits = fits && length_of(samples->along[i]) == pattern->samples[i];
    }
    if (!fits) {
        RK_UNROLL for (int i = 0; i < RK_AXES; i++) {
            pattern->samples[i] = length_of(samples->along[i]);
        }
        pattern->columns = columns;
        pattern->count = count;
        make_pattern(pattern);
    }
}

RK_INLINE block grid_block(const placed_box *box) {
    return (block){
        {{0, box->axis[RK_X].grid}, {0, box->axis[RK_Y].grid}, {0, box->axis[RK_Z].grid}}};
}

/* The same samples of some bins in one plane: at least one, and at most BATCH in all. */
RK_INLINE void list_samples_as(int form, const rk_job *job, const placed_box *restrict box,
                               const block *restrict bins, const block *restrict samples,
                               sample_batch *restrict batch) {
    const rk_rules rules = rules_of(form, job);
    const int per_bin = (int)block_volume(samples);
    const int bin_count = length_of(bins->along[RK_X]) * length_of(bins->along[RK_Y]);
    const int count = per_bin * bin_count;

    rk_real grid = 1;
    RK_UNROLL for (int i = 0; i < RK_AXES; i++) { grid *= (rk_real)box->axis[i].grid; }
    const vreal share = vsplat(rules.reduce == RK_AVG ? 1 / grid : 1);
    fit_pattern(bins, samples, count, &batch->pattern);
    for (ptrdiff_t first = 0; first < count; first += RK_LANES) {
        vreal position[RK_AXES] = {{0}, {0}, {0}};
        RK_UNROLL for (int i = 0; i < RK_AXES; i++) {
            vint k = (vint)vload(&batch->pattern.k[i][first]) + samples->along[i].first;
            vint p = (i < RK_Z ? (vint)vload(&batch->pattern.p[i][first]) : (vint){0}) +
                     bins->along[i].first;
            if (i < rules.dims) {
                position[i] = axis_positions(&rules, box->axis[i], NULL, p, k);
            }
        }
        if (rules.rotated) {
            const rk_rotation by = box->rotation;
            turn_positions((lane_rotations){{vsplat(by.centre.x), vsplat(by.centre.y)},
                                            vsplat(by.cosine),
                                            vsplat(by.sine)},
                           &position[RK_X], &position[RK_Y]);
        }
        RK_UNROLL for (int i = 0; i < RK_AXES; i++) {
            vstore(&batch->position[i][first], position[i]);
        }
        vstore(&batch->share[first], share);
    }
    for (int i = 0; i < bin_count; i += RK_LANES) {
        vstore(&batch->list.first[i + 1], (vreal)((vlane_numbers() + i + 1) * per_bin));
    }
    batch->count = count;
}

static RK_NOINLINE void list_samples(const rk_job *job, const placed_box *box, const block *bins,
                                     const block *samples, sample_batch *batch) {
    if (job->rules.sampling == RK_RANGE) {
        __builtin_unreachable();
    }
    RK_FOR_FORM(job->rules, list_samples_as, job, box, bins, samples, batch);
}

RK_INLINE void weigh_samples_in(int dims, const rk_rules *restrict rules, const int size[RK_AXES],
                                sample_batch *restrict batch) {
    const int count = batch->count;
    const int sizes[RK_AXES] = {size[RK_X], size[RK_Y], size[RK_Z]};
    for (int first = 0; first < count; first += RK_LANES) {
        /* Lanes past the end hold anything. */
        const vint is_listed = (vint)(vlane_numbers() < count - first);
        vint is_on_map = is_listed;
        vreal weights[MOST_TAPS] = {masked(is_listed, vload(&batch->share[first]))};
        RK_UNROLL for (int i = 0; i < dims; i++) {
            lane_samples along =
                samples_at(rules, masked(is_listed, vload(&batch->position[i][first])), sizes[i]);
            is_on_map &= along.is_on_map;
            vstore(&batch->pixel[i][0][first], (vreal)along.low);
            vstore(&batch->pixel[i][1][first], (vreal)along.high);
            RK_UNROLL for (int tap = 0; tap < 1 << i; tap++) {
                weights[tap + (1 << i)] = weights[tap] * along.high_weight;
                weights[tap] *= along.low_weight;
            }
        }
        vstore(&batch->list.is_on_map[first], (vreal)is_on_map);
        RK_UNROLL for (int tap = 0; tap < 1 << dims; tap++) {
            vstore(&batch->list.weight[tap][first], weights[tap]);
        }
    }
}

/* From positions to pixels and weights, on a map of this size. */
static RK_NOINLINE void weigh_samples(const rk_rules *rules, const int size[RK_AXES],
                                      sample_batch *batch) {
    const rk_rules usual = {.sampling = RK_GRID};
    batch->dims = rules->dims;
    batch->list.taps = rules->nearest ? 1 : 1 << rules->dims;
    batch->list.reduce = rules->reduce;
    if (rules->dims == 2 && rules->sampling == usual.sampling && rules->border == usual.border) {
        weigh_samples_in(2, &usual, size, batch);
    } else if (rules->dims == 2) {
        weigh_samples_in(2, rules, size, batch);
    } else if (rules->dims == 1) {
        weigh_samples_in(1, rules, size, batch);
    } else {
        weigh_samples_in(3, rules, size, batch);
    }
}

/* Negative whatever the other axes add. */
enum { NOWHERE = -(1 << 29) };

/* Needs offsets that fit in 32 bits. With a region, taps that add nothing there go NOWHERE. */
RK_INLINE void locate_in(int dims, bool is_for_lanes, const pixels *restrict at,
                         const block *restrict region, sample_batch *restrict batch) {
    for (int first = 0, count = batch->count; first < count; first += RK_LANES) {
        vint is_on_map = (vint)vload(&batch->list.is_on_map[first]);
        vint along[RK_AXES][2];
        RK_UNROLL for (int i = 0; i < 2 * dims; i++) {
            int axis = i / 2;
            vint pixel = (vint)vload(&batch->pixel[axis][i % 2][first]);
            vint slot = pixel - at->origin[axis];
            vint counts = is_on_map;
            if (region != NULL) {
                counts &= (vint)(slot >= 0) & (vint)(pixel < region->along[axis].end);
            } else if (axis != RK_X) {
                slot -= (vint)(slot >= at->wrap[axis]) & at->wrap[axis];
            }
            along[axis][i % 2] = (slot & counts) * (rk_lane_int)at->stride[axis];
            along[axis][i % 2] |= region != NULL ? ~counts & NOWHERE : (vint){0};
        }
        RK_UNROLL for (int tap = 0; tap < 1 << dims; tap++) {
            vint sum = {0};
            RK_UNROLL for (int axis = 0; axis < dims; axis++) {
                sum += along[axis][tap >> axis & 1];
            }
            if (region != NULL) {
                sum |= (vint)(vload(&batch->list.weight[tap][first]) == 0);
            }
            if (is_for_lanes) {
                vstore(&batch->list.lane_offset[tap][first], (vreal)sum);
                continue;
            }
            store_offsets(&batch->list.offset[tap][first], sum);
        }
    }
}

RK_INLINE void locate(const pixels *at, const block *region, sample_batch *batch) {
    if (batch->dims == 2) {
        locate_in(2, false, at, region, batch);
    } else if (batch->dims == 1) {
        locate_in(1, false, at, region, batch);
    } else {
        locate_in(3, false, at, region, batch);
    }
}

static RK_NOINLINE void locate_in_sums(const gradient_sums *sums, sample_batch *batch) {
    locate(&sums->at, &sums->region, batch);
}

static RK_NOINLINE void locate_near(const pixels *at, sample_batch *batch) {
    locate(at, NULL, batch);
}

static RK_NOINLINE void locate_for_lanes(const pixels *at, sample_batch *batch) {
    locate_in(2, true, at, NULL, batch);
}

/* For a map whose pixels lie too far apart for that. */
static RK_NOINLINE void locate_far(const pixels *at, sample_batch *batch) {
    for (int s = 0; s < batch->count; s++) {
        for (int tap = 0; batch->list.is_on_map[s] && tap < 1 << batch->dims; tap++) {
            ptrdiff_t sum = 0;
            for (int axis = 0; axis < batch->dims; axis++) {
                sum += pixel_offset(at, axis, (int)batch->pixel[axis][tap >> axis & 1][s]);
            }
            batch->list.offset[tap][s] = sum;
        }
    }
}

#endif
