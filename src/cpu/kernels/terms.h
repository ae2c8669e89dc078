/* A weighted sum of a few runs of elements: the inner loop of both passes of the weighted-sum
 * family. */
#ifndef RK_CPU_KERNELS_TERMS_H
#define RK_CPU_KERNELS_TERMS_H

#include "cpu/kernels/pixels.h"

/* OVERRUN is for scratch memory, where a part of a vector may be written as a whole one. */
typedef enum { OVERWRITE, STREAM, ACCUMULATE, OVERRUN } write_mode;

/* Calls an inline function with the mode as a constant, its first argument. */
#define RK_FOR_MODE(mode, function, ...)                                                           \
    ((mode) == OVERWRITE ? function(OVERWRITE, __VA_ARGS__)                                        \
     : (mode) == STREAM  ? function(STREAM, __VA_ARGS__)                                           \
                         : function(ACCUMULATE, __VA_ARGS__))

/* The channels in a pixel of most slabs. */
enum { USUAL_GROUP = 32 };

/* Calls an inline function with a pixel's length, its first argument. That is a constant where a
 * loop over the channels would cost as much as they do. */
#define RK_FOR_LENGTH(length, function, ...)                                                       \
    ((length) == USUAL_GROUP ? function(USUAL_GROUP, __VA_ARGS__)                                  \
     : (length) == 24        ? function(24, __VA_ARGS__)                                           \
     : (length) == 16        ? function(16, __VA_ARGS__)                                           \
     : (length) == 8         ? function(8, __VA_ARGS__)                                            \
                             : function(length, __VA_ARGS__))

/* Up to this many terms stay in registers while a loop walks the channels. */
enum { FEW_TERMS = 4, MANY_TERMS = 0 };

typedef struct {
    const ptrdiff_t *offset; /* bytes */
    const rk_real *weight;
    int count;
    rk_real bias; /* for 8-bit elements: what takes their zero point out of the sum */
} terms;

RK_INLINE void write_lanes(write_mode mode, rk_real *to, vreal value, int lanes) {
    if (mode == STREAM && lanes == RK_LANES) {
        vstream(to, value);
    } else {
        store_reals(to, value, mode == OVERRUN ? RK_LANES : lanes);
    }
}

RK_INLINE void add_term(bool is_first, int vectors, int lanes, roikit_dtype dtype, const char *from,
                        rk_real weight, vreal *sum) {
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        vreal value = load_lanes(dtype, from + v * RK_LANES * rk_dtype_size(dtype), lanes,
                                 (quantization){0, 1});
        sum[v] = is_first ? weight * value : vfma(vsplat(weight), value, sum[v]);
    }
}

/* 8-bit elements are summed as they are, and the sum is then dequantised. */
RK_INLINE void sum_vectors(int vectors, int lanes, int few, roikit_dtype dtype, write_mode mode,
                           const char *from, terms list, rk_real *to, quantization quant) {
    const bool is_8_bit = rk_dtype_size(dtype) == 1;
    vreal sum[8];
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        sum[v] = mode == ACCUMULATE ? load_reals(to + v * RK_LANES, lanes)
                                    : vsplat(is_8_bit ? list.bias : 0);
    }
    RK_UNROLL for (int i = 0; i < few; i++) {
        add_term(i == 0 && mode != ACCUMULATE && !is_8_bit, vectors, lanes, dtype,
                 from + list.offset[i], list.weight[i], sum);
    }
    for (int i = 0; few == MANY_TERMS && i < list.count; i++) {
        add_term(false, vectors, lanes, dtype, from + list.offset[i], list.weight[i], sum);
    }
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        write_lanes(mode, to + v * RK_LANES, is_8_bit ? sum[v] * quant.gain : sum[v], lanes);
    }
}

/* A copy of a few terms that no store can alias, so that they stay in registers. */
typedef struct {
    ptrdiff_t offset[FEW_TERMS];
    rk_real weight[FEW_TERMS];
} held_terms;

RK_INLINE terms hold_terms(int few, terms list, held_terms *held) {
    RK_UNROLL for (int i = 0; i < few; i++) {
        held->offset[i] = list.offset[i];
        held->weight[i] = list.weight[i];
    }
    return few != MANY_TERMS ? (terms){held->offset, held->weight, few, list.bias} : list;
}

/* to[i] = the sum over the terms of weight * from[offset + i], for i below `length`. `few` is the
 * number of terms as a constant, or MANY_TERMS. */
RK_INLINE void sum_terms(int few, roikit_dtype dtype, write_mode mode, const char *from, terms list,
                         rk_real *to, ptrdiff_t length, quantization quant) {
    const ptrdiff_t lanes = RK_LANES;
    ptrdiff_t step = lanes * rk_dtype_size(dtype);
    const bool can_overlap = mode != ACCUMULATE && length >= lanes;
    for (; few == MANY_TERMS && length >= 8 * lanes; length -= 8 * lanes) {
        sum_vectors(8, RK_LANES, few, dtype, mode, from, list, to, quant);
        from += 8 * step;
        to += 8 * lanes;
    }
    for (; length >= 4 * lanes; length -= 4 * lanes, from += 4 * step, to += 4 * lanes) {
        sum_vectors(4, RK_LANES, few, dtype, mode, from, list, to, quant);
    }
    if (__builtin_expect(length == 0, 1)) {
        return;
    }
    for (; length >= lanes; length -= lanes, from += step, to += lanes) {
        sum_vectors(1, RK_LANES, few, dtype, mode, from, list, to, quant);
    }
    if (length > 0 && can_overlap) {
        sum_vectors(1, RK_LANES, few, dtype, OVERWRITE,
                    from + (length - lanes) * rk_dtype_size(dtype), list, to + length - lanes,
                    quant);
    } else if (length > 0) {
        sum_vectors(1, (int)length, few, dtype, mode, from, list, to, quant);
    }
}

/* Calls an inline function with a count of terms as a constant, its first argument. */
#define RK_FOR_FEW(count, function, ...)                                                           \
    ((count) == 2   ? function(2, __VA_ARGS__)                                                     \
     : (count) == 3 ? function(3, __VA_ARGS__)                                                     \
     : (count) == 4 ? function(4, __VA_ARGS__)                                                     \
     : (count) == 1 ? function(1, __VA_ARGS__)                                                     \
                    : function(MANY_TERMS, __VA_ARGS__))

#endif
