/* Listing a batch of samples: their weights, and where their pixels lie in memory. */
#ifndef RK_CPU_PASSES_LISTING_H
#define RK_CPU_PASSES_LISTING_H

#include "cpu/kernels/sample_spread.h"
#include "cpu/passes/boxes.h"
#include "cpu/passes/lane_geometry.h"

/* Each sample's place in its bin, and its bin's in the batch, for a batch of this shape. */
typedef struct {
    int samples[RK_AXES], columns, count;
    _Alignas(CACHE_LINE) rk_lane_int k[RK_AXES][BATCH], p[2][BATCH];
} sample_pattern;

/* Tap i of a sample is the high pixel along the axes whose bit i has. */
typedef struct {
    rk_lane_int pixel[RK_AXES][2][BATCH];
    sample_list list;
    sample_pattern pattern;
    int count, dims;
} sample_batch;

/* Gives number / step % length, for numbers below 2 * BATCH. */
RK_INLINE vreal digit_of(vreal number, int step, int length) {
    vint digit = __builtin_convertvector((number + 0.5f) * (1 / (rk_real)step), vint);
    vint above = __builtin_convertvector((number + 0.5f) * (1 / (rk_real)(step * length)), vint);
    return (vreal)(digit - above * length);
}

static RK_NOINLINE void make_pattern(sample_pattern *pattern) {
    for (int first = 0; first < pattern->count; first += RK_LANES) {
        vreal number = __builtin_convertvector(vlane_numbers() + first, vreal);
        int step = 1;
        RK_UNROLL for (int i = 0; i < RK_AXES; i++) {
            vstore(&pattern->k[i][first], digit_of(number, step, pattern->samples[i]));
            step *= pattern->samples[i];
        }
        vstore(&pattern->p[RK_X][first], digit_of(number, step, pattern->columns));
        vstore(&pattern->p[RK_Y][first], digit_of(number, step * pattern->columns, BATCH));
    }
}

RK_INLINE void fit_pattern(const block *bins, const block *samples, int count,
                           sample_pattern *pattern) {
    bool fits = count <= pattern->count && length_of(bins->along[RK_X]) == pattern->columns;
    RK_UNROLL for (int i = 0; i < RK_AXES; i++) {
        fits &= length_of(samples->along[i]) == pattern->samples[i];
        pattern->samples[i] = length_of(samples->along[i]);
    }
    if (!fits) {
        pattern->columns = length_of(bins->along[RK_X]);
        pattern->count = count;
        make_pattern(pattern);
    }
}

RK_INLINE void list_vector(int dims, bool is_rotated, const rk_rules *rules, const placed_box *box,
                           const block *bins, const block *samples, rk_real weight, int first,
                           sample_batch *batch) {
    vint k[RK_AXES];
    vint p[RK_AXES];
    RK_UNROLL for (int i = 0; i < dims; i++) {
        k[i] = (vint)vload(&batch->pattern.k[i][first]) + samples->along[i].first;
        p[i] = (i < RK_Z ? (vint)vload(&batch->pattern.p[i][first]) : (vint){0}) +
               bins->along[i].first;
    }
    vreal turned[2];
    if (is_rotated) {
        RK_UNROLL for (int i = RK_X; i <= RK_Y; i++) {
            turned[i] = grid_positions(rules, box->axis[i], p[i], k[i]);
        }
        turn_positions(box->rotation, &turned[RK_X], &turned[RK_Y]);
    }
    vint is_on_map = vsplat_int(-1);
    vreal weights[MOST_TAPS] = {vsplat(weight)};
    RK_UNROLL for (int i = 0; i < dims; i++) {
        lane_samples along = is_rotated ? samples_at(rules, turned[i], box->axis[i].size)
                                        : axis_samples(rules, box->axis[i], p[i], k[i]);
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

RK_INLINE void list_samples_in(int dims, bool is_rotated, const rk_rules *restrict rules,
                               const placed_box *restrict box, const block *restrict bins,
                               const block *restrict samples, sample_batch *restrict batch) {
    rk_real grid = 1;
    RK_UNROLL for (int i = 0; i < dims; i++) { grid *= (rk_real)box->axis[i].grid; }
    rk_real weight = rules->reduce == RK_AVG ? 1 / grid : 1;
    batch->dims = dims;
    batch->list.taps = rules->nearest ? 1 : 1 << dims;
    batch->list.reduce = rules->reduce;
    batch->list.per_bin = (int)block_volume(samples);
    int count = batch->count = batch->list.per_bin * (int)block_volume(bins);
    fit_pattern(bins, samples, count, &batch->pattern);
    for (int first = 0; first < count; first += RK_LANES) {
        list_vector(dims, is_rotated, rules, box, bins, samples, weight, first, batch);
    }
}

/* The same samples of some bins in one plane: at least one, and at most BATCH in all. */
static RK_NOINLINE void list_samples(const rk_rules *rules, const placed_box *box,
                                     const block *bins, const block *samples, sample_batch *batch) {
    const rk_rules usual = {.sampling = RK_GRID, .reduce = rules->reduce};
    const rk_rules point = {.sampling = RK_POINT, .nearest = rules->nearest};
    if (rules->rotated) {
        list_samples_in(2, true, rules, box, bins, samples, batch);
    } else if (rules->sampling == RK_POINT) {
        list_samples_in(2, false, &point, box, bins, samples, batch);
    } else if (rules->dims == 2 && rules->spacing == usual.spacing &&
               rules->border == usual.border) {
        list_samples_in(2, false, &usual, box, bins, samples, batch);
    } else if (rules->dims == 2) {
        list_samples_in(2, false, rules, box, bins, samples, batch);
    } else if (rules->dims == 1) {
        list_samples_in(1, false, rules, box, bins, samples, batch);
    } else {
        list_samples_in(3, false, rules, box, bins, samples, batch);
    }
}

typedef ptrdiff_t voffset __attribute__((vector_size(RK_LANES * sizeof(ptrdiff_t))));

/* Negative whatever the other axes add. */
enum { NOWHERE = -(1 << 29) };

/* Needs offsets that fit in 32 bits. With a region, taps that add nothing there go NOWHERE. */
RK_INLINE void locate_in(int dims, const pixels *restrict at, const block *restrict region,
                         sample_batch *restrict batch) {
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
            voffset offsets = __builtin_convertvector(sum, voffset);
            memcpy(&batch->list.offset[tap][first], &offsets, sizeof offsets);
        }
    }
}

RK_INLINE void locate(const pixels *at, const block *region, sample_batch *batch) {
    if (batch->dims == 2) {
        locate_in(2, at, region, batch);
    } else if (batch->dims == 1) {
        locate_in(1, at, region, batch);
    } else {
        locate_in(3, at, region, batch);
    }
}

static RK_NOINLINE void locate_in_sums(const gradient_sums *sums, sample_batch *batch) {
    locate(&sums->at, &sums->region, batch);
}

static RK_NOINLINE void locate_near(const pixels *at, sample_batch *batch) {
    locate(at, NULL, batch);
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
