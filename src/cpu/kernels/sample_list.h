/* The sample-list family: what one sample of several taps does to a bin, for all channels. A bin's
 * state is whole vectors in scratch memory; pixels hold exactly `length` channels. */
#ifndef RK_CPU_KERNELS_SAMPLE_LIST_H
#define RK_CPU_KERNELS_SAMPLE_LIST_H

#include "cpu/kernels/window_max.h"

enum { MOST_TAPS = 8 };

typedef struct {
    rk_real *pixel[MOST_TAPS];
    rk_real weight[MOST_TAPS];
} sample;

RK_INLINE vreal sample_value(int taps, const sample *at, int c, int lanes) {
    vreal value = at->weight[0] * load_reals(at->pixel[0] + c, lanes);
    RK_UNROLL for (int i = 1; i < taps; i++) {
        value = vfma(vsplat(at->weight[i]), load_reals(at->pixel[i] + c, lanes), value);
    }
    return value;
}

typedef enum { SET, ADD, MAXIMISE } sample_step;

RK_INLINE void take_lanes(sample_step step, int taps, const sample *at, int c, int lanes,
                          rk_real *bin) {
    vreal value = sample_value(taps, at, c, lanes);
    if (step == ADD) {
        value += vload(bin + c);
    } else if (step == MAXIMISE) {
        value = vselect(beats(value, vload(bin + c)), value, vload(bin + c));
    }
    vstore(bin + c, value);
}

RK_INLINE void take_sample(sample_step step, int taps, sample at, int length, rk_real *bin) {
    int c = 0;
    _Pragma("GCC unroll 2") for (; c + RK_LANES <= length; c += RK_LANES) {
        take_lanes(step, taps, &at, c, RK_LANES, bin);
    }
    if (c < length) {
        take_lanes(step, taps, &at, c, length - c, bin);
    }
}

RK_INLINE vint claim_vector(int taps, const sample *at, int c, int lanes, const rk_real *best,
                            vint *open, vint *won) {
    vint wins = *open & ~beats(vload(best + c), sample_value(taps, at, c, lanes));
    *open &= ~wins;
    return *won = wins;
}

/* Sets `won` in the lanes that are still `open` and whose maximum this sample is, and closes them.
 * Says whether there were any. */
RK_INLINE bool claim_lanes(int taps, sample at, int length, const rk_real *best, vint *open,
                           vint *won) {
    vint any = {0};
    int c = 0;
    for (; c + RK_LANES <= length; c += RK_LANES) {
        any |= claim_vector(taps, &at, c, RK_LANES, best, open++, won++);
    }
    if (c < length) {
        any |= claim_vector(taps, &at, c, length - c, best, open, won);
    }
    return vany(any);
}

RK_INLINE void spread_vector(int taps, const sample *to, int c, vreal grad) {
    RK_UNROLL for (int i = 0; i < taps; i++) {
        vstore(to->pixel[i] + c, vfma(vsplat(to->weight[i]), grad, vload(to->pixel[i] + c)));
    }
}

/* pixel += weight * grad for each tap, in the lanes of `mask` or, if that is NULL, in all. These
 * pixels are whole vectors. */
RK_INLINE void spread(int taps, sample to, const rk_real *grad, const vint *mask, int length) {
    int c = 0;
    for (; c + RK_LANES <= length; c += RK_LANES) {
        vreal part = vload(grad + c);
        spread_vector(taps, &to, c, mask != NULL ? masked(*mask++, part) : part);
    }
    if (c < length) {
        vreal part = load_reals(grad + c, length - c);
        spread_vector(taps, &to, c, mask != NULL ? masked(*mask, part) : part);
    }
}

#endif
