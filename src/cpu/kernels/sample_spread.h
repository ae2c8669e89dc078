/* The gradient of the sample-list family, and the winners that a maximum's gradient goes to. */
#ifndef RK_CPU_KERNELS_SAMPLE_SPREAD_H
#define RK_CPU_KERNELS_SAMPLE_SPREAD_H

#include "cpu/kernels/sample_list.h"
#include "cpu/kernels/sums.h"

/* A winner is MOST_TAPS times its sample's number in the bin, plus its tap's under RK_TAP_MAX. */
enum { NO_WINNER = -1 };

RK_INLINE void contend(bool is_quick, int vectors, const vreal *value, vint number, vreal *best,
                       vreal *winner) {
    RK_UNROLL for (int v = 0; v < vectors; v++) {
        challenge(is_quick, value[v], number, &best[v], &winner[v]);
    }
}

/* Takes the quick way if given a check. `best_bin` may be NULL. */
RK_INLINE void find_in_bin(chunk part, int taps, const sample_list *list, rk_span samples,
                           const bin_format *to, char *best_bin, char *winner_bin, vreal *check) {
    bool has_zero = list->reduce == RK_MAX_AND_ZERO;
    vreal best[4];
    vreal winner[4];
    vreal value[4];
    RK_UNROLL for (int v = 0; v < part.vectors; v++) {
        best[v] = vsplat(has_zero ? 0 : (check != NULL ? -INFINITY : NAN));
        winner[v] = (vreal)vsplat_int(has_zero ? NO_WINNER : 0);
    }
    vint number = {0};
    for (ptrdiff_t s = samples.first; s < samples.end; s++, number += MOST_TAPS) {
        if (list->reduce == RK_TAP_MAX) {
            _Pragma("GCC unroll 4") for (int tap = 0; tap < taps; tap++) {
                sample_value(part, list, tap, 1, s, value);
                contend(check != NULL, part.vectors, value, number + tap, best, winner);
            }
        } else {
            sample_value(part, list, 0, taps, s, value);
            contend(check != NULL, part.vectors, value, number, best, winner);
        }
    }
    if (check != NULL) {
        add_to_check(part.vectors, best, check);
    }
    if (best_bin != NULL) {
        store_chunk(part, best, to, best_bin);
    }
    store_chunk(part, winner, &(bin_format){.channel_step = sizeof(rk_real)}, winner_bin);
}

RK_INLINE void find_in_chunk(chunk part, int taps, const sample_list *list, const bin_list *bins,
                             rk_span some, bool keeps_best, vreal *check) {
    const bin_format to = bins->values;
    for (ptrdiff_t i = some.first; i < some.end; i++) {
        find_in_bin(moved_chunk(part, bins->offset[i]), taps, list, samples_of(list, i), &to,
                    keeps_best ? bins->value[i] : NULL, bins->index[i], check);
    }
}

RK_INLINE void find_in_bins(int taps, int widest, roikit_dtype dtype, const channels *given,
                            const sample_list *list, const bin_list *bins, bool keeps_best,
                            vreal *check) {
    const channels from = *given;
    for (int i = 0, count = bins->count, at_once = bins_at_once(&from, bins); i < count;
         i += at_once) {
        const bin_channels own = channels_of_bins(dtype, &from, bins, i);
        RK_FOR_CHUNKS(widest, own, find_in_chunk, taps, list, bins,
                      rk_span_of(i, rk_min(i + at_once, count)), keeps_best, check);
    }
}

/* 8-bit maps have no gradient, and need winners only if their values overflow. */
RK_INLINE bool find_winners_quickly(roikit_dtype dtype, const channels *from,
                                    const sample_list *list, const bin_list *bins,
                                    bool keeps_best) {
    vreal check = vsplat(0);
    if (dtype > ROIKIT_FLOAT64 || list->taps != 4) {
        return false;
    }
    if (is_single(dtype, from)) {
        find_in_bins(4, SINGLY, dtype, from, list, bins, keeps_best, &check);
    } else if (is_gathered(from)) {
        find_in_bins(4, GATHERING, dtype, from, list, bins, keeps_best, &check);
    } else {
        find_in_bins(4, 4, dtype, from, list, bins, keeps_best, &check);
    }
    return passes_check(check);
}

/* The first sample or tap that has each bin's maximum by the full rules, and that too if asked. */
static RK_NOINLINE void find_winners(const channels *from, const sample_list *list,
                                     const bin_list *bins, bool keeps_best) {
    if (!RK_FOR_DTYPE(from->at.dtype, find_winners_quickly, from, list, bins, keeps_best)) {
        find_in_bins(list->taps, 1, from->at.dtype, from, list, bins, keeps_best, NULL);
    }
}

RK_INLINE rk_lane_int winner_at(const char *bin, int channel) {
    return index_at(bin, (bin_format){.channel_step = sizeof(rk_real)}, channel);
}

RK_INLINE rk_span winning_taps(int reduce, int taps, rk_lane_int winner) {
    int tap = (int)(winner % MOST_TAPS);
    return reduce == RK_TAP_MAX ? rk_span_of(tap, tap + 1) : rk_span_of(0, taps);
}

/* Rounds as spread_vectors does, so that the layout has no bearing on the bits. */
RK_INLINE void spread_taps(const sample_list *list, ptrdiff_t s, rk_span taps, rk_real grad,
                           char *sums) {
    _Pragma("GCC unroll 4") for (int tap = taps.first; tap < taps.end; tap++) {
        if (__builtin_expect(list->offset[tap][s] >= 0, 1)) {
            rk_real *sum = (rk_real *)(sums + list->offset[tap][s]);
            *sum = vfma((vreal){list->weight[tap][s]}, (vreal){grad}, (vreal){*sum})[0];
        }
    }
}

/* Adds a bin's gradient to every sample, or to those in `winners`. Its sums are whole vectors. */
RK_INLINE void spread_vectors(int vectors, int lanes, int first, int taps, int reduce,
                              const sample_list *list, rk_span samples, const char *grad,
                              const char *winners, char *sums) {
    vreal whole[4];
    vreal winner[4];
    load_vectors(vectors, lanes, grad, first, whole);
    load_vectors(vectors, lanes, reduce != RK_AVG ? winners : grad, first, winner);
    sums += first * sizeof(rk_real);
    vint number = {0};
    for (ptrdiff_t s = samples.first; s < samples.end; s++, number += MOST_TAPS) {
        _Pragma("GCC unroll 4") for (int tap = 0; tap < taps; tap++) {
            if (__builtin_expect(list->offset[tap][s] < 0, 0)) {
                continue;
            }
            rk_real *pixel = (rk_real *)(sums + list->offset[tap][s]);
            vreal weight = vsplat(list->weight[tap][s]);
            vint own = number + (reduce == RK_TAP_MAX ? tap : 0);
            RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
                vreal share =
                    reduce != RK_AVG ? masked((vint)((vint)winner[v] == own), whole[v]) : whole[v];
                vstore(pixel + v * RK_LANES, vfma(weight, share, vload(pixel + v * RK_LANES)));
            }
        }
    }
}

RK_INLINE void spread_bins(int taps, int reduce, const sample_list *list, const bin_list *bins,
                           const gradient_sums *to, background *next) {
    const bin_format grad = bins->values;
    const gradient_sums sums = *to;
    /* One channel at a time finds its winner at once, where a vector has to try them all. */
    int most_by_vector = reduce == RK_AVG ? BATCH : 2 * rk_min(sums.count, RK_LANES);
    most_by_vector = sums.is_tight || sums.count == 1 ? 0 : most_by_vector;

    for (ptrdiff_t i = 0, count = bins->count; i < count; i++) {
        const char *bin = bins->value[i];
        const char *won = reduce == RK_AVG ? NULL : bins->index[i];
        char *first = sums.at.data + bins->in_set[i] * sums.bin_step;
        const rk_span samples = samples_of(list, i);
        step_background(next);
        if (length_of(samples) <= most_by_vector) {
            RK_FOR_VECTORS(sums.count, spread_vectors, taps, reduce, list, samples, bin, won,
                           first);
            continue;
        }
        for (int c = 0; c < sums.count; c++, first += sums.channel_step) {
            rk_real share = real_at(bin, grad, c);
            rk_lane_int winner = reduce == RK_AVG ? NO_WINNER : winner_at(won, c);
            if (winner >= 0) {
                spread_taps(list, samples.first + (ptrdiff_t)(winner / MOST_TAPS),
                            winning_taps(reduce, taps, winner), share, first);
            }
            for (ptrdiff_t s = samples.first; reduce == RK_AVG && s < samples.end; s++) {
                spread_taps(list, s, rk_span_of(0, taps), share, first);
            }
        }
    }
}

/* The gradient of reduce_samples. The bins of a maximum have their winners. */
static RK_NOINLINE void spread_samples(const sample_list *list, const bin_list *bins,
                                       const gradient_sums *to, background *next) {
    if (list->reduce == RK_AVG && list->taps == 1) {
        spread_bins(1, RK_AVG, list, bins, to, next);
    } else if (list->reduce == RK_AVG) {
        RK_FOR_TAPS(list->taps, spread_bins, RK_AVG, list, bins, to, next);
    } else if (list->reduce == RK_TAP_MAX) {
        spread_bins(4, RK_TAP_MAX, list, bins, to, next);
    } else {
        RK_FOR_TAPS(list->taps, spread_bins, RK_MAX, list, bins, to, next);
    }
}

#endif
