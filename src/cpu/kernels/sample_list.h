/* The sample-list family: a bin as a list of terms, `taps` to a sample. The sum of such a list is
 * sum_terms. A bin's state is whole vectors in scratch memory; pixels hold `length` channels. */
#ifndef RK_CPU_KERNELS_SAMPLE_LIST_H
#define RK_CPU_KERNELS_SAMPLE_LIST_H

#include "cpu/kernels/window_max.h"

enum { MOST_TAPS = 8 };

/* What the offsets of terms count from. */
typedef struct {
    const char *data;
    roikit_dtype dtype;
    quantization quant;
} elements;

RK_INLINE elements from_channel(elements from, ptrdiff_t c) {
    from.data += c * rk_dtype_size(from.dtype);
    return from;
}

RK_INLINE void sample_vectors(int vectors, int lanes, int taps, elements from, terms list,
                              int first, vreal *value) {
    RK_UNROLL for (int i = 0; i < taps; i++) {
        add_term(i == 0, vectors, lanes, from.dtype, from.data + list.offset[first + i],
                 list.weight[first + i], value, from.quant);
    }
}

/* As with windows, the quick way is wrong only for a lane that ends at -infinity, or began as NaN.
 */
RK_INLINE bool max_of_samples(bool is_careful, int vectors, int lanes, int taps, elements from,
                              terms list, bool resumes, rk_real *best) {
    vreal most[4];
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        most[v] = resumes ? vload(best + v * RK_LANES) : vsplat(is_careful ? NAN : -INFINITY);
    }
    for (int first = 0; first < list.count; first += taps) {
        vreal value[4];
        sample_vectors(vectors, lanes, taps, from, list, first, value);
        RK_UNROLL for (int v = 0; v < vectors; v++) {
            most[v] = is_careful ? vselect(beats(value[v], most[v]), value[v], most[v])
                                 : vmax(value[v], most[v]);
        }
    }
    vreal sum = most[0];
    RK_UNROLL for (int v = 1; v < vectors; v++) { sum += most[v]; }
    if (!is_careful && __builtin_expect(vany(~(vint)(sum > -INFINITY)), 0)) {
        return false;
    }
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) { vstore(best + v * RK_LANES, most[v]); }
    return true;
}

/* Sets `best` to the largest sample, or carries it on if it `resumes`. */
RK_INLINE void max_samples(int taps, elements from, terms list, int length, bool resumes,
                           rk_real *best) {
    for (ptrdiff_t c = 0; c < length;) {
        elements channel = from_channel(from, c);
        int left = length - (int)c;
        if (left >= 4 * RK_LANES &&
            max_of_samples(false, 4, RK_LANES, taps, channel, list, resumes, best + c)) {
            c += (ptrdiff_t)4 * RK_LANES;
        } else {
            max_of_samples(true, 1, rk_min(left, RK_LANES), taps, channel, list, resumes, best + c);
            c += RK_LANES;
        }
    }
}

RK_INLINE vint claim_vector(int lanes, int taps, elements from, terms list, int first,
                            const rk_real *best, vint *open, vint *won) {
    vreal value;
    sample_vectors(1, lanes, taps, from, list, first, &value);
    *won = *open & ~beats(vload(best), value);
    *open &= ~*won;
    return *won;
}

/* Sets `won` in the lanes that are still `open` and whose maximum is the sample at term `first`,
 * and closes them. Says whether there were any. */
RK_INLINE bool claim_lanes(int taps, elements from, terms list, int first, int length,
                           const rk_real *best, vint *open, vint *won) {
    vint any = {0};
    int c = 0;
    for (; c + RK_LANES <= length; c += RK_LANES, from = from_channel(from, RK_LANES)) {
        any |= claim_vector(RK_LANES, taps, from, list, first, best + c, open++, won++);
    }
    if (c < length) {
        any |= claim_vector(length - c, taps, from, list, first, best + c, open, won);
    }
    return vany(any);
}

RK_INLINE void spread_vector(int taps, rk_real *const *pixel, const rk_real *weight, int c,
                             vreal grad) {
    RK_UNROLL for (int i = 0; i < taps; i++) {
        vstore(pixel[i] + c, vfma(vsplat(weight[i]), grad, vload(pixel[i] + c)));
    }
}

/* pixel += weight * grad for the sample at term `first`, in the lanes of `mask` or, if that is
 * NULL, in all. These pixels are whole vectors. A negative offset stands for the spare pixel that
 * follows them. */
RK_INLINE void spread_sample(int taps, const pixels *sums, terms list, int first,
                             const rk_real *grad, const vint *mask, int length) {
    rk_real *pixel[MOST_TAPS];
    rk_real weight[MOST_TAPS];
    RK_UNROLL for (int i = 0; i < taps; i++) {
        ptrdiff_t offset = list.offset[first + i];
        pixel[i] = (rk_real *)(sums->data + (offset >= 0 ? offset : sums->plane_stride));
        weight[i] = list.weight[first + i];
    }
    int c = 0;
    for (; c + RK_LANES <= length; c += RK_LANES) {
        vreal part = vload(grad + c);
        spread_vector(taps, pixel, weight, c, mask != NULL ? masked(*mask++, part) : part);
    }
    if (c < length) {
        vreal part = load_reals(grad + c, length - c);
        spread_vector(taps, pixel, weight, c, mask != NULL ? masked(*mask, part) : part);
    }
}

#endif
