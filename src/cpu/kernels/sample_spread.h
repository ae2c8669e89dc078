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

/* Takes the quick way if given a check. */
RK_INLINE void find_in_chunk(chunk part, int taps, const sample_list *list, rk_span samples,
                             const bin_grid grids[2], int x, int y, vreal *check) {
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
        for (int tap = 0; list->reduce == RK_TAP_MAX && tap < taps; tap++) {
            sample_value(part, list, tap, 1, s, value);
            contend(check != NULL, part.vectors, value, number + tap, best, winner);
        }
        if (list->reduce != RK_TAP_MAX) {
            sample_value(part, list, 0, taps, s, value);
            contend(check != NULL, part.vectors, value, number, best, winner);
        }
    }
    if (check != NULL) {
        add_to_check(part.vectors, best, check);
    }
    store_chunk(part, best, &grids[0], bin_at(&grids[0], x, y));
    store_chunk(part, winner, &grids[1], bin_at(&grids[1], x, y));
}

RK_INLINE void find_in_bins(int taps, int widest, roikit_dtype dtype, const channels *given,
                            const sample_list *list, const bin_grid *best, const bin_grid *winners,
                            vreal *check) {
    const channels from = *given;
    const bin_grid grids[2] = {*best, *winners};
    rk_span samples = {0, 0};
    for (int y = 0; y < grids->rows; y++) {
        for (int x = 0; x < grids->columns; x++) {
            bin_channels own = channels_of_bin(dtype, &from, x);
            samples = rk_span_of(samples.end, samples.end + list->per_bin);
            RK_FOR_CHUNKS(widest, own, find_in_chunk, taps, list, samples, grids, x, y, check);
        }
    }
}

/* 8-bit maps have no gradient, and need winners only if their values overflow. */
RK_INLINE bool find_winners_quickly(roikit_dtype dtype, const channels *from,
                                    const sample_list *list, const bin_grid *best,
                                    const bin_grid *winners) {
    vreal check = vsplat(0);
    if (dtype > ROIKIT_FLOAT64 || list->taps != 4) {
        return false;
    }
    if (is_single(dtype, from)) {
        find_in_bins(4, SINGLY, dtype, from, list, best, winners, &check);
    } else if (is_gathered(from)) {
        find_in_bins(4, GATHERING, dtype, from, list, best, winners, &check);
    } else {
        find_in_bins(4, 4, dtype, from, list, best, winners, &check);
    }
    return passes_check(check);
}

/* Each bin's maximum by the full rules, and the first sample or tap that has it. */
static RK_NOINLINE void find_winners(const channels *from, const sample_list *list,
                                     const bin_grid *best, const bin_grid *winners) {
    if (!RK_FOR_DTYPE(from->at.dtype, find_winners_quickly, from, list, best, winners)) {
        find_in_bins(list->taps, 1, from->at.dtype, from, list, best, winners, NULL);
    }
}

/* The taps of a winner. */
RK_INLINE rk_span winning_taps(const sample_list *list, rk_lane_int winner) {
    int tap = (int)(winner % MOST_TAPS);
    return list->reduce == RK_TAP_MAX ? rk_span_of(tap, tap + 1) : rk_span_of(0, list->taps);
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
RK_INLINE void spread_vectors(int vectors, int lanes, int first, int taps, bool by_tap,
                              const sample_list *list, rk_span samples, const char *grad,
                              const char *winners, char *sums) {
    vreal whole[4];
    vreal winner[4];
    load_vectors(vectors, lanes, grad, first, whole);
    load_vectors(vectors, lanes, winners != NULL ? winners : grad, first, winner);
    sums += first * sizeof(rk_real);
    vint number = {0};
    for (ptrdiff_t s = samples.first; s < samples.end; s++, number += MOST_TAPS) {
        _Pragma("GCC unroll 4") for (int tap = 0; tap < taps; tap++) {
            if (__builtin_expect(list->offset[tap][s] < 0, 0)) {
                continue;
            }
            rk_real *pixel = (rk_real *)(sums + list->offset[tap][s]);
            vreal weight = vsplat(list->weight[tap][s]);
            vint own = number + (by_tap ? tap : 0);
            RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
                vreal share =
                    winners != NULL ? masked((vint)((vint)winner[v] == own), whole[v]) : whole[v];
                vstore(pixel + v * RK_LANES, vfma(weight, share, vload(pixel + v * RK_LANES)));
            }
        }
    }
}

RK_INLINE void spread_bins(int taps, bool by_tap, const sample_list *list, const bin_grid *given,
                           const bin_grid *winners, const gradient_sums *to, background *next) {
    const bin_grid grad = *given;
    const gradient_sums sums = *to;
    /* One channel at a time finds its winner at once, where a vector has to try them all. */
    bool is_by_channel = sums.is_tight || sums.count == 1 ||
                         (winners != NULL && list->per_bin > 2 * rk_min(sums.count, RK_LANES));
    rk_span samples = {0, 0};
    for (int y = 0; y < grad.rows; y++) {
        for (int x = 0; x < grad.columns; x++) {
            const char *bin = bin_at(&grad, x, y);
            const char *won = winners != NULL ? bin_at(winners, x, y) : NULL;
            char *first = sums.at.data + x * sums.bin_step[RK_X] + y * sums.bin_step[RK_Y];
            samples = rk_span_of(samples.end, samples.end + list->per_bin);
            step_background(next);
            if (!is_by_channel) {
                RK_FOR_VECTORS(sums.count, spread_vectors, taps, by_tap, list, samples, bin, won,
                               first);
                continue;
            }
            for (int c = 0; c < sums.count; c++, first += sums.channel_step) {
                rk_real share = real_at(bin, &grad, c);
                rk_lane_int winner = winners != NULL ? index_at(won, winners, c) : NO_WINNER;
                if (winner >= 0) {
                    spread_taps(list, samples.first + (ptrdiff_t)(winner / MOST_TAPS),
                                winning_taps(list, winner), share, first);
                }
                for (ptrdiff_t s = samples.first; winners == NULL && s < samples.end; s++) {
                    spread_taps(list, s, rk_span_of(0, taps), share, first);
                }
            }
        }
    }
}

/* The gradient of reduce_samples; for a maximum, given its winners. */
static RK_NOINLINE void spread_samples(const sample_list *list, const bin_grid *grad,
                                       const bin_grid *winners, const gradient_sums *to,
                                       background *next) {
    if (winners == NULL) {
        RK_FOR_TAPS(list->taps, spread_bins, false, list, grad, NULL, to, next);
    } else if (list->reduce == RK_TAP_MAX) {
        spread_bins(4, true, list, grad, winners, to, next);
    } else {
        RK_FOR_TAPS(list->taps, spread_bins, false, list, grad, winners, to, next);
    }
}

#endif
