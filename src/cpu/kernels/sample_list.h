/* The sample-list family: a bin is a run of samples, each a few weighted pixels. */
#ifndef RK_CPU_KERNELS_SAMPLE_LIST_H
#define RK_CPU_KERNELS_SAMPLE_LIST_H

#include "cpu/kernels/chunks.h"
#include "geometry/rules.h"

enum { MOST_TAPS = 8 };

/* The samples of a list of bins, bin after bin. */
typedef struct {
    rk_lane_int is_on_map[BATCH]; /* one that is not is worth 0 */
    rk_real weight[MOST_TAPS][BATCH];
    ptrdiff_t offset[MOST_TAPS][BATCH]; /* in gradient_sums, negative for a tap that adds nothing */
    rk_lane_int lane_offset[4][BATCH];  /* the same, for sample_lanes.h */
    rk_lane_int first[BATCH_ROOM];      /* each bin's, and then the number of samples */
    int taps, reduce;
} sample_list;

RK_INLINE rk_span samples_of(const sample_list *list, ptrdiff_t bin) {
    return rk_span_of((int)list->first[bin], (int)list->first[bin + 1]);
}

/* Calls an inline function with the usual number of taps as a constant, its first argument. */
#define RK_FOR_TAPS(taps, function, ...)                                                           \
    ((taps) == 4 ? function(4, __VA_ARGS__) : function(taps, __VA_ARGS__))

RK_INLINE void add_tap(chunk part, bool is_first, const sample_list *list, int tap, ptrdiff_t s,
                       vreal *value) {
    vreal weight = vsplat(list->weight[tap][s]);
    ptrdiff_t offset = list->offset[tap][s];
    RK_UNROLL for (int v = 0; v < part.vectors; v++) {
        vreal pixel = load_chunk(part, offset, v);
        value[v] = is_first ? weight * pixel : vfma(weight, pixel, value[v]);
    }
}

/* Taps [first, first + count) of sample s. */
RK_INLINE void sample_value(chunk part, const sample_list *list, int first, int count, ptrdiff_t s,
                            vreal *value) {
    if (__builtin_expect(!list->is_on_map[s], 0)) {
        RK_UNROLL for (int v = 0; v < part.vectors; v++) { value[v] = vsplat(0); }
        return;
    }
    add_tap(part, true, list, first, s, value);
    if (__builtin_constant_p(count)) {
        RK_UNROLL for (int i = 1; i < count; i++) { add_tap(part, false, list, i, s, value); }
        return;
    }
    for (int i = 1; i < count; i++) {
        add_tap(part, false, list, i, s, value);
    }
}

RK_INLINE void raise_to(int vectors, const vreal *value, vreal *best) {
    RK_UNROLL for (int v = 0; v < vectors; v++) { best[v] = vmax(value[v], best[v]); }
}

/* `reduce` is RK_AVG, RK_MAX or RK_TAP_MAX. */
RK_INLINE void reduce_bin(chunk part, int reduce, int taps, const sample_list *list,
                          rk_span samples, vreal start, const bin_format *to, char *bin,
                          vreal *check) {
    vreal result[4];
    vreal value[4];
    RK_UNROLL for (int v = 0; v < part.vectors; v++) { result[v] = start; }
    for (ptrdiff_t s = samples.first; s < samples.end; s++) {
        if (reduce == RK_TAP_MAX) {
            RK_UNROLL for (int tap = 0; tap < 4; tap++) {
                sample_value(part, list, tap, 1, s, value);
                raise_to(part.vectors, value, result);
            }
            continue;
        }
        sample_value(part, list, 0, taps, s, value);
        RK_UNROLL for (int v = 0; v < part.vectors; v++) {
            result[v] = reduce == RK_AVG ? result[v] + value[v] : vmax(value[v], result[v]);
        }
    }
    if (reduce != RK_AVG) {
        add_to_check(part.vectors, result, check);
    }
    store_chunk(part, result, to, bin);
}

RK_INLINE void reduce_chunk(chunk part, int reduce, int taps, const sample_list *list,
                            const bin_list *bins, rk_span some, vreal start, const bin_format *to,
                            vreal *check, background *next) {
    for (ptrdiff_t i = some.first; i < some.end; i++) {
        reduce_bin(moved_chunk(part, bins->offset[i]), reduce, taps, list, samples_of(list, i),
                   start, to, bins->value[i], check);
        step_background(next);
    }
}

/* Wide pixels come from memory faster if each is read from end to end. So a bin's samples take
 * turns on results that stay in L1, and the last writes them out. */
RK_INLINE void add_wide_sample(int reduce, int taps, bool streams, bin_channels from,
                               const sample_list *list, ptrdiff_t s, const rk_real *so_far,
                               rk_real *to, vreal *check) {
    const char *pixel[4];
    vreal weight[4];
    RK_UNROLL for (int tap = 0; tap < taps; tap++) {
        pixel[tap] = from.data + list->offset[tap][s];
        weight[tap] = vsplat(list->weight[tap][s]);
    }
    _Pragma("GCC unroll 4") for (ptrdiff_t c = 0; c < from.done; c += RK_LANES) {
        vreal value = {0};
        RK_UNROLL for (int tap = 0; tap < taps; tap++) {
            vreal part =
                load_vector(from.dtype, pixel[tap] + c * rk_dtype_size(from.dtype), from.quant);
            value = reduce == RK_TAP_MAX
                        ? vmax(weight[tap] * part, tap == 0 ? vload(so_far + c) : value)
                        : (tap == 0 ? weight[tap] * part : vfma(weight[tap], part, value));
        }
        if (reduce != RK_TAP_MAX) {
            value = reduce == RK_AVG ? vload(so_far + c) + value : vmax(value, vload(so_far + c));
        }
        if (check != NULL) {
            *check += value;
        }
        if (streams) {
            vstream(to + c, value);
        } else {
            vstore(to + c, value);
        }
    }
}

RK_INLINE int reduce_wide_bin_by(int reduce, int taps, bin_channels from, const sample_list *list,
                                 rk_span samples, const rk_real *start, const bin_format *to,
                                 char *bin, vreal *check) {
    vreal result[MOST_GROUP / RK_LANES];
    const rk_real *so_far = start;
    from.done = from.count / RK_LANES * RK_LANES;
    ptrdiff_t s = samples.first;
    for (; s < samples.end - 1 && list->is_on_map[s]; s++, so_far = (rk_real *)result) {
        add_wide_sample(reduce, taps, false, from, list, s, so_far, (rk_real *)result, NULL);
    }
    if (!list->is_on_map[s]) {
        return 0;
    }
    if (from.dtype == RK_REAL_DTYPE && to->streams) {
        add_wide_sample(reduce, taps, true, from, list, s, so_far, (rk_real *)bin, check);
    } else {
        add_wide_sample(reduce, taps, false, from, list, s, so_far, (rk_real *)bin, check);
    }
    return from.done;
}

RK_INLINE int reduce_wide_bin_as(roikit_dtype dtype, bin_channels from, const sample_list *list,
                                 rk_span samples, const rk_real *start, const bin_format *to,
                                 char *bin, vreal *check) {
    from.dtype = dtype;
    if (list->taps == 1) {
        return reduce_wide_bin_by(RK_AVG, 1, from, list, samples, start, to, bin, check);
    }
    if (list->reduce == RK_AVG) {
        return reduce_wide_bin_by(RK_AVG, 4, from, list, samples, start, to, bin, check);
    }
    return list->reduce == RK_TAP_MAX
               ? reduce_wide_bin_by(RK_TAP_MAX, 4, from, list, samples, start, to, bin, check)
               : reduce_wide_bin_by(RK_MAX, 4, from, list, samples, start, to, bin, check);
}

/* Gives the number of channels that it has done. `start` is a pixel of starting values. A function
 * of its own, so that it has all the registers. */
static RK_NOINLINE int reduce_wide_bin(const bin_channels *from, const sample_list *list,
                                       const bin_list *bins, ptrdiff_t i, const rk_real *start,
                                       vreal *check) {
    bin_channels own = *from;
    vreal sum = *check;
    own.data += bins->offset[i];
    int done = RK_FOR_DTYPE(own.dtype, reduce_wide_bin_as, own, list, samples_of(list, i), start,
                            &bins->values, bins->value[i], &sum);
    *check = sum;
    return done;
}

RK_INLINE bool reduce_bins(int taps, int reduce, int widest, roikit_dtype dtype,
                           const channels *given, const sample_list *list, const bin_list *bins,
                           background *next) {
    const channels from = *given;
    const bin_format to = bins->values;
    vreal start = vsplat(reduce == RK_AVG || list->reduce == RK_MAX_AND_ZERO ? 0 : -INFINITY);
    vreal check = vsplat(0);
    bool is_wide = widest > 1 && (taps == 4 || taps == 1) && from.offset == NULL &&
                   from.count * (int)sizeof(rk_real) >= WIDE_PIXEL_BYTES;
    vreal starts[MOST_GROUP / RK_LANES];
    for (int v = 0; is_wide && v < from.count / RK_LANES; v++) {
        starts[v] = start;
    }
    for (int i = 0, count = bins->count, at_once = is_wide ? 1 : bins_at_once(&from, bins);
         i < count; i += at_once) {
        bin_channels own = channels_of_bins(dtype, &from, bins, i);
        if (is_wide) {
            const bin_channels whole = own;
            vreal sum = check;
            own.done = reduce_wide_bin(&whole, list, bins, i, (rk_real *)starts, &sum);
            check = sum;
            for (int c = 0; c < own.done; c += 4 * RK_LANES) {
                step_background(next);
            }
        }
        RK_FOR_CHUNKS(widest, own, reduce_chunk, reduce, taps, list, bins,
                      rk_span_of(i, rk_min(i + at_once, count)), start, &to, &check, next);
    }
    return reduce == RK_AVG || passes_check(check);
}

RK_INLINE bool reduce_bins_by(int reduce, roikit_dtype dtype, const channels *from,
                              const sample_list *list, const bin_list *to, background *next) {
    int taps = reduce == RK_TAP_MAX ? 4 : list->taps;
    if (is_single(dtype, from) && taps == 4) {
        return reduce_bins(4, reduce, SINGLY, dtype, from, list, to, next);
    }
    if (is_gathered(from)) {
        return reduce_bins(taps, reduce, GATHERING, dtype, from, list, to, next);
    }
    if (taps == 4) {
        return reduce_bins(4, reduce, 4, dtype, from, list, to, next);
    }
    return reduce_bins(taps, reduce, 4, dtype, from, list, to, next);
}

RK_INLINE bool reduce_samples_as(roikit_dtype dtype, const channels *from, const sample_list *list,
                                 const bin_list *to, background *next) {
    if (list->reduce == RK_AVG) {
        return reduce_bins_by(RK_AVG, dtype, from, list, to, next);
    }
    if (list->reduce == RK_TAP_MAX) {
        return reduce_bins_by(RK_TAP_MAX, dtype, from, list, to, next);
    }
    return reduce_bins_by(RK_MAX, dtype, from, list, to, next);
}

/* Each bin's sum, or its maximum the quick way. False if that may be wrong. */
static RK_NOINLINE bool reduce_samples(const channels *from, const sample_list *list,
                                       const bin_list *to, background *next) {
    return RK_FOR_DTYPE(from->at.dtype, reduce_samples_as, from, list, to, next);
}

#endif
